"""Made-up lists, with pages of many sizes and shapes, in three formats."""

import json
import random
import string
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from xml.sax.saxutils import escape

Record = dict[str, object]

# The origin of the URLs in records.
API = "https://api.example.test"

R = random.Random(1)
WORDS = ["".join(R.choices(string.ascii_lowercase, k=R.randint(2, 9))) for _ in range(600)]


def token(length: int) -> str:
    return "".join(R.choices(string.ascii_letters + string.digits, k=length))


def text(words: int) -> str:
    return " ".join(R.choices(WORDS, k=words))


def when() -> str:
    day = f"2026-{R.randint(1, 12):02}-{R.randint(1, 28):02}"
    return f"{day}T{R.randint(0, 23):02}:{R.randint(0, 59):02}:{R.randint(0, 59):02}Z"


def small() -> Record:
    return {
        "id": "rec_" + token(16),
        "object": "contact",
        "name": text(2),
        "email": f"{token(8)}@example.test",
        "active": R.random() < 0.8,
        "score": R.randint(0, 9999),
        "created_at": when(),
        "tags": R.choices(WORDS, k=2),
    }


def medium() -> Record:
    return small() | {
        "updated_at": when(),
        "amount": round(R.random() * 1e4, 2),
        "currency": "eur",
        "parent": None,
        "description": text(R.randint(14, 30)) + '\n"café" \\ {ok}',
        "address": {"line1": text(3), "city": text(1), "zip": str(R.randint(10000, 99999)), "country": "DE"},
        "owner": {"id": "usr_" + token(12), "name": text(2)},
    }


def user() -> Record:
    login = text(1) + token(3)
    api = f"{API}/users/{login}"
    return {
        "login": login,
        "id": R.randint(1, 10**8),
        "node_id": token(20),
        "gravatar_id": "",
        "url": api,
        "avatar_url": f"https://avatars.example.test/u/{R.randint(1, 10**8)}?v=4",
        "html_url": f"https://example.test/{login}",
        **{
            f"{k}_url": f"{api}/{k}{t}"
            for k, t in [
                ("followers", ""),
                ("following", "{/other_user}"),
                ("gists", "{/gist_id}"),
                ("starred", "{/owner}{/repo}"),
                ("subscriptions", ""),
                ("organizations", ""),
                ("repos", ""),
                ("events", "{/privacy}"),
                ("received_events", ""),
            ]
        },
        "type": "User",
        "site_admin": False,
    }


def large() -> Record:
    repo, n = f"{API}/repos/acme/widgets", R.randint(1, 99999)
    url = f"{repo}/issues/{n}"
    return {
        "url": url,
        "repository_url": repo,
        "labels_url": url + "/labels{/name}",
        "comments_url": url + "/comments",
        "events_url": url + "/events",
        "html_url": f"https://example.test/acme/widgets/issues/{n}",
        "id": "I_" + token(18),
        "number": n,
        "title": text(8),
        "user": user(),
        "labels": [
            {
                "id": R.randint(1, 10**9),
                "node_id": token(20),
                "url": f"{repo}/labels/{w}",
                "name": w,
                "color": token(6),
                "default": False,
                "description": text(5),
            }
            for w in R.choices(WORDS[:20], k=R.randint(1, 3))
        ],
        "state": "open",
        "locked": False,
        "assignee": user(),
        "assignees": [user()],
        "milestone": None,
        "comments": R.randint(0, 40),
        "created_at": when(),
        "updated_at": when(),
        "closed_at": None,
        "author_association": "MEMBER",
        "body": "\r\n".join(text(R.randint(6, 16)) for _ in range(R.randint(4, 12))) + ' "café" [x] \\',
        "reactions": {
            "url": url + "/reactions",
            **{
                k: R.randint(0, 3)
                for k in ["total_count", "+1", "-1", "laugh", "hooray", "confused", "heart", "rocket", "eyes"]
            },
        },
        "timeline_url": url + "/timeline",
        "state_reason": None,
    }


def escapes() -> Record:
    """Source code and other scripts than Latin, from a server that writes only ASCII."""
    pieces = ['"', "\\", "\n", "\t", "é", "漢字", "😀", " ", *WORDS[:4]]
    return small() | {"text": "".join(R.choices(pieces, k=120))}


def nested() -> Record:
    inner: object = R.randint(0, 9)
    for _ in range(200):
        inner = {"a": [inner]}
    return {"tree": inner, "id": token(16)}


@cache
def issues() -> list[Record]:
    return [large() for _ in range(200)]


def repeated() -> Record:
    """Like `large`, and quicker to make."""
    return R.choice(issues()) | {"id": "I_" + token(18)}


@dataclass(frozen=True)
class Shape:
    record: Callable[[], Record]
    records: int
    pages: int = 10
    indent: int | None = None
    only_ascii: bool = False

    def cursors(self) -> list[str]:
        """Page one has none."""
        return ["", *(f"eyJvcmRlciI6ImlkIiwicG9z{number}" for number in range(1, self.pages))]

    def bodies(self, form: str) -> Iterator[str]:
        for cursor in [*self.cursors()[1:], None]:
            records = [self.record() for _ in range(self.records)]
            page: object = {"data": records, "has_more": bool(cursor), "next_cursor": cursor}
            if form == "array":
                page = records
            if form == "graphql":
                info = {"hasNextPage": bool(cursor), "endCursor": cursor}
                page = {"data": {"items": {"nodes": records, "pageInfo": info}}}
            if form == "xml":
                yield element("page", page)
            else:
                separators = (",", ": " if self.indent else ":")
                yield json.dumps(page, ensure_ascii=self.only_ascii, indent=self.indent, separators=separators)


SHAPES = {
    "1k": Shape(small, 5),
    "30k": Shape(medium, 50),
    "500k": Shape(large, 100),
    "5m": Shape(repeated, 1000, pages=2),
    "20m": Shape(repeated, 4000, pages=1),
    "open": Shape(small, 10, pages=11),
    "long": Shape(small, 5, pages=20),
    "longer": Shape(small, 5, pages=200),
    "indented": Shape(repeated, 100, indent=2),
    "linked": Shape(repeated, 100),
    "escapes": Shape(escapes, 50, only_ascii=True),
    "tiny": Shape(lambda: {"id": R.getrandbits(44)}, 10_000),
    "alike": Shape(lambda: {"id": f"{R.getrandbits(48):064}"}, 10_000),
    "huge": Shape(lambda: {"parts": [repeated() for _ in range(100)], "id": token(16)}, 1),
    "nested": Shape(nested, 20),
}


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def element(name: str, value: object) -> str:
    if isinstance(value, list):
        return "".join(element(name, item) for item in value)
    if isinstance(value, dict):
        content = "".join(element(*member) for member in value.items())
    else:
        content = escape(value) if isinstance(value, str) else "" if value is None else compact(value)
    name = name if name[0].isalpha() else f"n{name[1:]}"
    return f"<{name}>{content}</{name}>"
