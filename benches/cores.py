"""What a second core brings, and what it costs."""

from functools import partial

from load import Walk, connect, walking
from rounds import Rounds, Rows, ratio, whole
from servers import LOAD_CORE, PROXY_CORE


def cores(bench: Rounds) -> Rows:
    """The upstream and the clients take part of the second core, so it can never double the pages."""
    yield "one core, then two", "pages a second", "with two", "ratio", "µs a page", "with two", "ratio"
    for walk, agents in (
        (Walk("30k"), 1),
        (Walk("30k"), 16),
        (Walk("30k", coding="gzip"), 16),
        (Walk("500k", coding="gzip"), 16),
    ):
        sides = bench.in_turns(
            [partial(load, bench, walk, agents, own) for own in ({PROXY_CORE}, {PROXY_CORE, LOAD_CORE})]
        )
        (rate, cost), (both_rate, both_cost) = (zip(*side, strict=True) for side in sides)
        rates = whole(rate), whole(both_rate), ratio(both_rate, rate)
        yield f"{agents} on {walk.size} {walk.coding}", *rates, whole(cost), whole(both_cost), ratio(both_cost, cost)


def load(bench: Rounds, walk: Walk, agents: int, own: set[int]) -> tuple[float, float]:
    """Pages a second, and microseconds of CPU for each."""
    with bench.site.pagewarden(cores=own) as server:
        with connect(server) as connection:
            walk.check(connection, "pagewarden", bench.site)
        before = server.cpu_us()
        with walking(server, walk, bench.seconds, connections=agents) as done:
            pass
        return done["pages"] / bench.seconds, (server.cpu_us() - before) / done["pages"]
