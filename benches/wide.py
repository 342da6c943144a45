"""CPU per page on other pages, codings and policies than the usual ones, and at ten times their size."""

import json
from functools import partial

from codings import CODINGS, floor_us
from load import Walk
from rounds import Rounds, Rows, Start, ratio, whole
from servers import RULE, SIGV4, agents


def shapes(bench: Rounds) -> Rows:
    yield "µs of CPU a page", "bytes a page", "pagewarden", "nginx + Lua", "Lua / ours"
    for walk in map(Walk, ("indented", "escapes", "tiny", "alike", "huge", "nested")):
        ours, lua = bench.in_turns([partial(bench.cpu, walk, name) for name in ("pagewarden", "lua")])
        yield walk.size, f"{walk.mean_length(bench.site):.0f}", whole(ours), whole(lua), ratio(lua, ours)


def codings(bench: Rounds) -> Rows:
    """The floor is nginx forwarding the gzipped page, which is about as long as the others, and the decoding."""
    yield "µs of CPU a page", "pagewarden", "decoding", "floor", "ours / floor", "Lua / ours"
    for size in ("30k", "500k"):
        walks = [Walk(size, coding=coding) for coding in CODINGS]
        texts = Walk(size).pages(bench.site)
        lua, nginx, *figures = bench.in_turns(
            [partial(bench.cpu, walks[0], name) for name in ("lua", "nginx")]
            + [partial(bench.cpu, walk, "pagewarden") for walk in walks]
            + [partial(floor_us, walk.coding, walk.pages(bench.site), texts) for walk in walks]
        )
        for walk, ours, decoding in zip(walks, figures[: len(walks)], figures[len(walks) :], strict=True):
            floor = [sum(parts) for parts in zip(nginx, decoding, strict=True)]
            beside_lua = ratio(lua, ours) if walk.coding == "gzip" else "-"
            yield f"{size} {walk.coding}", whole(ours), whole(decoding), whole(floor), ratio(ours, floor), beside_lua


def features(bench: Rounds) -> Rows:
    yield "30k with", "µs a page", "/ plain"
    start, walk = bench.site.pagewarden, Walk("30k")
    key, certificate = (json.dumps(f"{bench.site.folder}/upstream.{ending}") for ending in ("key", "pem"))
    listener = f"[tls]\ncert = {certificate}\nkey.file = {key}\n"
    # Each is tried before the rule that fits.
    rules = "".join(RULE.format(format="json").replace("/json", f"/json{number}") for number in range(1000))
    cases: dict[str, tuple[Start, Walk]] = {
        "plain": (start, walk),
        "TLS to the API": (partial(start, tls=True), walk),
        "HTTP/2 to the API": (partial(start, tls=True, http2=True), walk),
        "TLS from agents": (partial(start, scheme="https", more_policy=listener), walk),
        "HTTP/2 from agents": (partial(start, scheme="https", more_policy=listener), Walk("30k", http2=True)),
        "SigV4": (partial(start, credential=SIGV4), walk),
        "1,000 rules": (partial(start, upstream_keys=rules), walk),
        "1,000 agents": (partial(start, tokens=agents(1000)), Walk("30k", agents=1000)),
    }
    costs = bench.in_turns([partial(bench.cpu, walk, start=start) for start, walk in cases.values()])
    for label, cost in zip(cases, costs, strict=True):
        yield label, whole(cost), ratio(cost, costs[0])


def links(bench: Rounds) -> Rows:
    yield "µs of CPU a page", "URLs a page", "left alone", "rewritten", "ratio"
    site, walk = bench.site, Walk("linked")
    rewriting = partial(site.pagewarden, upstream_keys='urls = ["url", "*_url"]\n')
    alone, changed = bench.in_turns(
        [partial(bench.cpu, walk), partial(bench.cpu, Walk("linked", rewritten=True), start=rewriting)]
    )
    count = walk.pages(site)[0].count(site.origin.encode())
    yield "500k", str(count), whole(alone), whole(changed), ratio(changed, alone)


def scale(bench: Rounds) -> Rows:
    """A ratio of 1 is a cost that grows just as the job does."""
    yield "ten times the", "usual, µs", "tenfold, µs", "ratio"
    for label, usual, tenfold, work in (
        ("page size", Walk("500k"), Walk("5m"), 10),
        ("walk length", Walk("long"), Walk("longer"), 1),
        ("runs", Walk("1k", agents=1000), Walk("1k", agents=10_000), 1),
    ):
        sides = [(partial(bench.site.pagewarden, tokens=agents(walk.agents)), walk) for walk in (usual, tenfold)]
        small, large = bench.in_turns([partial(bench.cpu, walk, start=start) for start, walk in sides])
        yield label, whole(small), whole(large), ratio(large, [work * each for each in small])
