"""Models of APIs that have no server to run offline. They show how a real client behaves, not how the API does.

Every list holds the same 120 ids, 50 to a page.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

IDS = [str(number) for number in range(1000, 1120)]
SIZE = 50
PAGES = 3


@dataclass(frozen=True)
class Request:
    url: str  # without its query
    fields: dict[str, Any]  # of the query and the body together
    answer_headers: dict[str, str] = field(default_factory=dict)

    def link(self, **changes: int) -> str:
        return f"{self.url}?{urlencode(self.fields | changes)}"


ROUTES: dict[str, Callable[[Request], Any]] = {}


def serves(*routes: str) -> Callable[[Callable[[Request], Any]], None]:
    return lambda answer: ROUTES.update(dict.fromkeys(routes, answer))


def _numbered(request: Request) -> tuple[int, list[str]]:
    """The page that was asked for, and its ids. Adds a `Link` header."""
    page = int(request.fields.get("page", 1))
    links = ({"prev": page - 1, "first": 1} if page > 1 else {}) | (
        {"next": page + 1, "last": PAGES} if page < PAGES else {}
    )
    request.answer_headers["Link"] = ", ".join(f'<{request.link(page=to)}>; rel="{rel}"' for rel, to in links.items())
    return page, IDS[(page - 1) * SIZE : page * SIZE]


@serves("GET /api/v3/repos/dev/demo/issues")
def github_issues(request: Request) -> Any:
    return [{"id": int(id), "url": f"{request.url}/{id}"} for id in _numbered(request)[1]]
