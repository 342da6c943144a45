"""Made-up lists of ten pages, at three sizes and in three formats."""

import gzip
import json
import random
import string
from collections.abc import Callable
from pathlib import Path
from xml.sax.saxutils import escape

Record = dict[str, object]

PAGES = 10
# Page one has no cursor, and neither has the page after the last.
CURSORS = ["", *(f"eyJvcmRlciI6ImlkIiwicG9z{number}" for number in range(1, PAGES)), ""]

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
    api = f"https://api.example.test/users/{login}"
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
    repo, n = "https://api.example.test/repos/acme/widgets", R.randint(1, 99999)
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


# What makes a record, and how many a page has.
SIZES: dict[str, tuple[Callable[[], Record], int]] = {"1k": (small, 5), "30k": (medium, 50), "500k": (large, 100)}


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


def formats(records: list[Record], cursor: str | None) -> dict[str, str]:
    page = {"data": records, "has_more": bool(cursor), "next_cursor": cursor}
    connection = {"nodes": records, "pageInfo": {"hasNextPage": bool(cursor), "endCursor": cursor}}
    return {"json": compact(page), "xml": element("page", page), "graphql": compact({"data": {"items": connection}})}


def write(folder: Path) -> None:
    """Writes `SIZE/at-CURSOR.FORMAT`, and JSON gzipped too. Every format holds the same records."""
    for size, (make, count) in SIZES.items():
        (folder / size).mkdir(parents=True)
        for number in range(PAGES):
            bodies = formats([make() for _ in range(count)], CURSORS[number + 1] or None)
            stem = folder / size / f"at-{CURSORS[number]}"
            for name, body in bodies.items():
                stem.with_suffix(f".{name}").write_bytes(body.encode())
            stem.with_suffix(".json.gz").write_bytes(gzip.compress(bodies["json"].encode(), 6, mtime=0))
