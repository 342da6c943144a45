"""What a page costs when the ledger is in Valkey."""

import json
import re
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from statistics import median

from load import Walk, connect, walking
from rounds import Rounds, Rows, ratio, whole
from servers import LOAD_CORE, TOKEN, Server, Site, free_port, serving

LONG, SAMPLES = 10_000, 200
UPSTREAM = """access_log off; default_type application/json;
  server {{ listen 127.0.0.1:{port}; root long; rewrite ^ /at-$arg_cursor break; }}"""
POLICY = """[upstreams.long]
url = "http://127.0.0.1:{port}"
[[upstreams.long.lists]]
route = "GET /list"
cursor = "query:cursor"
records = "body:/data"
id = "/id"
next = "body:/next"
end = "no_next"
budget = {{ pages = 20000, records = 200000, deadline = "1h" }}
"""


def costs(bench: Rounds) -> Rows:
    yield "µs of CPU a page", "proxy", "store", "proxy / local"
    sides = bench.in_turns([partial(cpu, bench.site, bench.seconds, shared=shared) for shared in (False, True)])
    (local, _), (shared, store) = (zip(*side, strict=True) for side in sides)
    yield "local ledger", whole(local)
    yield "Valkey", whole(shared), whole(store), ratio(shared, local)

    yield "one walk, once", "page 10", f"page {LONG}", "ratio"
    with walker(bench.site) as each:
        for label, early, late in zip(("µs of wall time", "bytes to store"), *each.early_and_late(), strict=True):
            yield label, f"{early:.0f}", f"{late:.0f}", ratio([late], [early])

    yield "10 pages of 10", "store's bytes"
    for label, own_runs in (("a traversal", False), ("with its own run", True)):
        with walker(bench.site) as each:
            yield label, f"{each.memory(own_runs=own_runs):.0f}"


@dataclass(frozen=True)
class Store:
    server: Server

    @property
    def policy(self) -> str:
        return f'[ledger]\nurl = "redis://127.0.0.1:{self.server.port}"\n'

    def figure(self, name: str) -> int:
        """One from INFO, once the last page's writes have arrived."""
        time.sleep(0.005)
        with socket.create_connection(("127.0.0.1", self.server.port)) as line, line.makefile("rb") as answer:
            line.sendall(b"INFO\r\n")
            return int(re.findall(rf"\n{name}:(\d+)", answer.read(int(answer.readline()[1:])).decode())[0])


@contextmanager
def valkey(site: Site) -> Iterator[Store]:
    port = free_port()
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", str(site.folder)]
    with serving({LOAD_CORE}, port, ["valkey-server", *options], {}) as server:
        yield Store(server)


def cpu(site: Site, seconds: int, *, shared: bool) -> tuple[float, float]:
    """Microseconds of CPU a page in the proxy and in the store, while one agent walks."""
    with valkey(site) as store, site.pagewarden(more_policy=store.policy * shared) as proxy, connect(proxy) as line:
        Walk("1k").check(line, "pagewarden", site)
        before = proxy.cpu_us(), store.server.cpu_us()
        with walking(proxy, Walk("1k"), seconds, connections=1) as load:
            pass
        return (proxy.cpu_us() - before[0]) / load["pages"], (store.server.cpu_us() - before[1]) / load["pages"]


@dataclass(frozen=True)
class Walker:
    """Walks a list of over `LONG` pages of ten records, under any name."""

    site: Site
    store: Store
    proxy: Server
    line: HTTPConnection

    def page(self, name: str, number: int, token: str = TOKEN) -> float:
        """Microseconds of wall time."""
        start = time.perf_counter()
        target = f"/long/list?name={name}" + f"&cursor={number}" * (number > 1)
        self.line.request("GET", target, headers={"Pagewarden-Token": token})
        reply = self.line.getresponse()
        body = reply.read()
        spent = time.perf_counter() - start
        if not reply.headers.get("Pagewarden-Seen", "").startswith(f"pages={number}, records={number * 10},"):
            sys.exit(f"page {number} was not counted: {reply.status} {body[:300]!r}\n{reply.headers}")
        return spent * 1e6

    def through(self, name: str, last: int, token: str = TOKEN) -> None:
        for number in range(1, last + 1):
            self.page(name, number, token)

    def early_and_late(self) -> list[tuple[float, float]]:
        """Microseconds and bytes sent to the store, for page 10 of fresh walks and, in turns, pages past `LONG`."""
        self.through("long", LONG - 1)
        early, late = [], []
        for sample in range(SAMPLES):
            self.through(f"short{sample}", 9)
            early.append(self._cost(f"short{sample}", 10))
            # This one too comes straight after nine pages of its walk, or it would meet colder caches.
            first = LONG + 10 * sample
            for number in range(first, first + 9):
                self.page("long", number)
            late.append(self._cost("long", first + 9))
        return [(median(spent for spent, _ in side), median(sent for _, sent in side)) for side in (early, late)]

    def _cost(self, name: str, number: int) -> tuple[float, int]:
        before = self.store.figure("total_net_input_bytes")
        spent = self.page(name, number)
        return spent, self.store.figure("total_net_input_bytes") - before - len(b"INFO\r\n")

    def memory(self, *, own_runs: bool) -> float:
        """Bytes of the store for each open traversal of ten pages, all in one run or each in its own."""
        issue = ("issue", "bench", "--policy", str(self.proxy.policy))
        before = self.store.figure("used_memory")
        for sample in range(SAMPLES):
            self.through(f"open{sample}", 10, self.site.output(*issue).strip() if own_runs else TOKEN)
        return (self.store.figure("used_memory") - before) / SAMPLES


@contextmanager
def walker(site: Site) -> Iterator[Walker]:
    folder, port = site.folder / "long", free_port()
    if not folder.exists():
        folder.mkdir()
        for number in range(1, LONG + 10 * SAMPLES):
            page = {"data": [{"id": number * 10 + each} for each in range(10)], "next": str(number + 1)}
            (folder / f"at-{number if number > 1 else ''}").write_text(json.dumps(page))
    with (
        site.another_upstream(port, UPSTREAM),
        valkey(site) as store,
        site.pagewarden(more_policy=store.policy + POLICY.format(port=port)) as proxy,
        connect(proxy) as line,
    ):
        ready = Walker(site, store, proxy, line)
        ready.through("warm", 10)
        yield ready
