"""What open traversals cost to keep: in memory, on disk, and in a restart."""

import os
import signal
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from load import Walk, connect, walking
from rounds import Rounds, Rows
from servers import PROXY_CORE, SECRET, TOKEN, agents, peak_mib, serving

AGENTS = 1000
CAP = int(os.environ.get("PAGEWARDEN_BENCH_TRAVERSALS", "100000"))


class Unfinished(Walk):
    """Leaves out the last page, so its traversal stays open."""

    def requests(self, name: str, token: str = TOKEN) -> Iterator[tuple[str, str, str, dict[str, str]]]:
        return islice(super().requests(name, token), self.shape.pages - 1)


def memory(bench: Rounds) -> Rows:
    """Each traversal has 10 pages of 10 records. The proxy may keep `CAP`, and is sent half as many again."""
    walk, tokens = Unfinished("open", agents=AGENTS), agents(AGENTS)
    yield "open traversals", "MB resident", "bytes each"
    with bench.site.pagewarden(tokens=tokens, more_policy=f"[limits]\ntraversals = {CAP}") as server:
        with connect(server) as connection:
            Walk("open").check(connection, "pagewarden", bench.site)
        idle, walks, spells = server.resident_mib() * 1.048576, 0, 0
        for goal in (CAP // 2, CAP, CAP * 3 // 2):
            while walks < goal:
                with walking(server, walk, 1, connections=16, first_walk=spells * 10_000) as load:
                    spells += 1
                walks += load["pages"] // 10
            resident = server.resident_mib() * 1.048576
            yield f"{walks} sent", f"{resident:.0f}", f"{(resident - idle) * 1e6 / min(walks, CAP):.0f}"

        began, peak = time.perf_counter(), 0.0
        os.kill(server.pid, signal.SIGTERM)
        while still := peak_mib(server.pid):
            peak = still
            time.sleep(0.005)
        stopping, policy = time.perf_counter() - began, Path(server.policy or "")
        stored = (policy.parent / "state" / "ledger").stat().st_size / 1e6
        env = {"SECRET": SECRET, "TOKEN": TOKEN} | {f"TOKEN{number}": token for number, token in enumerate(tokens)}
        with serving({PROXY_CORE}, server.port, [bench.site.binary, "serve", "--policy", policy], env) as again:
            with connect(again) as connection:
                Walk("open").check(connection, "pagewarden", bench.site)
            starting = time.perf_counter() - again.launched
            yield "a restart", "s to stop", "s to start", "MB on disk", "peak MB"
            most = max(peak, peak_mib(again.pid)) * 1.048576
            yield "with those", f"{stopping:.1f}", f"{starting:.1f}", f"{stored:.0f}", f"{most:.0f}"
