"""Latency at a fixed rate, and the memory that the proxy holds meanwhile."""

import re
import socket
import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import count, islice
from statistics import median, quantiles

from load import Walk, connect, walking
from rounds import Rounds, Rows, ratio, whole
from servers import SECRET, TOKEN, peak_mib

LENGTH = re.compile(rb"(?is)HTTP/1.1 200 .*?\r\ncontent-length: (\d+)(?=\r\n).*?\r\n\r\n")


def latency(bench: Rounds) -> Rows:
    """What is added is a percentile through the proxy, less the same percentile of direct calls in that round."""
    yield "µs added to 30k", "pagewarden", "nginx + Lua", "nginx", "ours / Lua"
    walk = Walk("30k")
    walk.pages(bench.site)
    straight = partial(paced, bench.site.port, Walk("30k", prefix=""), 2 * bench.seconds, token=SECRET)
    proxies = [partial(through, bench, name, walk) for name in ("pagewarden", "lua", "nginx")]
    direct, *proxied = bench.in_turns([straight, *proxies])
    for rank in (50, 99):
        ours, lua, nginx = (
            [percentile(own, rank) - percentile(base, rank) for own, base in zip(side, direct, strict=True)]
            for side in proxied
        )
        yield f"p{rank}", *map(whole, (ours, lua, nginx)), ratio(ours, lua)

    # A run remembers 10,000 traversals, so memory settles only after that many: 100 seconds at the fixed rate.
    yield "peak MiB resident", "at that rate", "flat out"
    with bench.site.pagewarden() as server:
        paced(server.port, walk, 120)
        steady = peak_mib(server.pid)
    with bench.site.pagewarden() as server:
        with connect(server) as connection:
            walk.check(connection, "pagewarden", bench.site)
        pages = 0
        while pages < 12_000 * walk.shape.pages:
            with walking(server, walk, 3, connections=16, first_walk=pages) as load:
                pass
            pages += load["pages"]
        yield "12,000 walks", f"{steady:.1f}", f"{peak_mib(server.pid):.1f}"


def stall(bench: Rounds) -> Rows:
    """Without Lua, whose subrequest never ends if a page outgrows nginx's buffers."""
    yield "µs for 1k beside 20m", "pagewarden", "nginx"
    sides = bench.in_turns([partial(through, bench, name, Walk("1k"), Walk("20m")) for name in ("pagewarden", "nginx")])
    for rank in (50, 99):
        yield f"p{rank}", *(f"{median(percentile(own, rank) for own in side):.0f}" for side in sides)


def through(bench: Rounds, proxy: str, walk: Walk, beside: Walk | None = None) -> list[float]:
    with bench.site.proxy(proxy) as server:
        with connect(server) as connection:
            for each in filter(None, (walk, beside)):
                each.check(connection, proxy, bench.site)
        if not beside:
            return paced(server.port, walk, 2 * bench.seconds)
        # The large pages take most of both cores, so the small calls come at a rate that the rest can bear.
        with walking(server, beside, 2 * bench.seconds, connections=1):
            return paced(server.port, walk, 2 * bench.seconds, rate=100)


def paced(port: int, walk: Walk, seconds: int, rate: int = 1000, token: str = TOKEN) -> list[float]:
    """Microseconds for each page. One that is held up by the page before it counts from when it was due."""
    requests: Iterator[bytes] = (request for number in count() for request in walk.wire(f"paced-{number}", token))
    prepared, room, taken = list(islice(requests, rate * seconds)), bytearray(1 << 20), []
    with socket.create_connection(("127.0.0.1", port)) as connection:
        first = time.perf_counter() + 1 / rate
        for number, request in enumerate(prepared):
            start = first + number / rate
            if start > (now := time.perf_counter()):
                time.sleep(start - now)
                start = time.perf_counter()
            connection.sendall(request)
            received = connection.recv_into(room)
            if not (head := LENGTH.match(room, 0, received)):
                sys.exit(f"{walk}: expected 200 with a length, got {room[: min(received, 300)]!r}")
            left = head.end() + int(head[1]) - received
            if left and connection.recv_into(room, left, socket.MSG_WAITALL) != left:
                sys.exit(f"{walk}: a page broke off")
            taken.append((time.perf_counter() - start) * 1e6)
    return taken


def percentile(figures: list[float], rank: int) -> float:
    return quantiles(figures, n=100)[rank - 1]
