"""What the groups share: contenders take turns, and ratios come from within a round."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from statistics import median
from typing import TypeVar

from load import Walk, connect, many_agents, over_http2
from servers import Server, Site

Figure = TypeVar("Figure")
Rows = Iterator[Sequence[str]]
Start = Callable[[], AbstractContextManager[Server]]


@dataclass(frozen=True)
class Rounds:
    site: Site
    rounds: int
    seconds: int

    def in_turns(self, scenarios: Sequence[Callable[[], Figure]], times: int = 1) -> list[list[Figure]]:
        """Each scenario's figures. They take turns, so that a busy spell of the machine meets them all."""
        rounds = [[scenario() for scenario in scenarios] for _ in range(self.rounds * times)]
        return [list(figures) for figures in zip(*rounds, strict=True)]

    def cpu(self, walk: Walk, proxy: str = "pagewarden", start: Start | None = None) -> float:
        """`start` starts that proxy in another way than the usual."""
        with start() if start else self.site.proxy(proxy) as server:
            with connect(server) as connection:
                walk.check(connection, proxy, self.site)
            return (over_http2 if walk.http2 else many_agents)(server, walk, self.seconds)


def ratio(these: Sequence[float], those: Sequence[float]) -> str:
    ratios = [this / that for this, that in zip(these, those, strict=True) if that]
    return f"{median(ratios):.2f}" if ratios else "-"


def whole(figures: Sequence[float]) -> str:
    return f"{median(figures):.0f}"
