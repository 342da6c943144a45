"""Walks through a proxy: one to check that it does its job, and many to see what that costs."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage
from pathlib import Path

from pages import CURSORS, PAGES, SIZES
from servers import HERE, TOKEN, Server

# Replaced by text of the same width, which makes each walk a query of its own.
WALK = "WALK-NUMBER"
QUERY = """query($walk: String, $first: Int, $after: String) {
  items(walk: $walk, first: $first, after: $after) { nodes { id } pageInfo { hasNextPage endCursor } } }"""


@dataclass(frozen=True)
class Walk:
    size: str
    kind: str = "json"
    gzip: bool = False
    prefix: str = "/api"

    def requests(self, name: str) -> Iterator[tuple[str, str, str, dict[str, str]]]:
        """Method, target, body and headers, for each page."""
        headers = {"Accept-Encoding": "gzip" if self.gzip else "identity", "Authorization": f"Bearer {TOKEN}"}
        path = f"{self.prefix}/{self.size}/{self.kind}"
        for cursor in CURSORS[:PAGES]:
            if self.kind == "graphql":
                variables = {"walk": name, "first": SIZES[self.size][1], "after": cursor or None}
                body = json.dumps({"query": QUERY, "variables": variables})
                own = {"Content-Type": "application/json", "Content-Length": str(len(body)), "X-Cursor": cursor}
                yield "POST", path, body, headers | own
            else:
                yield "GET", f"{path}?walk={name}" + (cursor and f"&cursor={cursor}"), "", headers

    def files(self, folder: Path) -> list[Path]:
        """The pages, as the upstream sends them."""
        ending = ("json" if self.kind == "guessed" else self.kind) + (".gz" if self.gzip else "")
        return [folder / "pages" / self.size / f"at-{cursor}.{ending}" for cursor in CURSORS[:PAGES]]

    def take(self, connection: HTTPConnection, name: str) -> tuple[list[bytes], HTTPMessage]:
        """Every page's body, and the last one's headers."""
        bodies = []
        for method, target, body, headers in self.requests(name):
            connection.request(method, target, body or None, headers)
            reply = connection.getresponse()
            bodies.append(reply.read())
            if reply.status != 200 or reply.will_close:
                sys.exit(f"{self}: expected 200 on a kept connection, got {reply.status} {bodies[-1][:300]!r}")
        return bodies, reply.headers

    def proof(self, proxy: str) -> Mapping[str, str]:
        """The last page's headers, from a proxy that has read every page."""
        records = PAGES * SIZES[self.size][1]
        guessed = self.kind == "guessed"
        return {
            "pagewarden": {
                "Pagewarden-Completion": "unknown" if guessed else "complete",
                "Pagewarden-Reason": "guessed_end" if guessed else "end_reached",
                "Pagewarden-Seen": f"pages={PAGES}, records={records}, unique={records}, calls={PAGES}",
            },
            "lua": {"X-Complete": "true", "X-Page": str(PAGES), "X-Total": str(records), "X-Dups": "0"},
            "nginx": {},
        }[proxy]

    def check(self, connection: HTTPConnection, proxy: str, folder: Path) -> None:
        """A proxy that passed these pages on unread would be fast, and prove nothing."""
        bodies, headers = self.take(connection, "check")
        if bodies != [file.read_bytes() for file in self.files(folder)]:
            sys.exit(f"{proxy}, {self}: the pages did not arrive as the upstream sent them")
        for name, value in self.proof(proxy).items():
            if headers[name] != value:
                sys.exit(f"{proxy}, {self}: expected `{name}: {value}` on the last page, got\n{headers}")


def connect(server: Server) -> closing[HTTPConnection]:
    return closing(HTTPConnection("127.0.0.1", server.port, timeout=30))


def many_agents(server: Server, walk: Walk, seconds: int) -> float:
    """Microseconds of the server's CPU for each page, while 16 agents walk."""
    with tempfile.NamedTemporaryFile("w", newline="") as script:
        for method, target, body, headers in walk.requests(WALK):
            head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
            script.write(f"{method} {target} HTTP/1.1\r\nHost: 127.0.0.1\r\n{head}\r\n{body}\f")
        script.flush()
        wrk = ["wrk", "-t16", "-c16", f"-d{seconds}s", "--timeout=30s", "-s", str(HERE / "walk.lua")]
        before = server.cpu_us()
        output = subprocess.check_output([*wrk, f"http://127.0.0.1:{server.port}", "--", script.name])
        spent = server.cpu_us() - before
    load: dict[str, int] = json.loads(output.splitlines()[-1])
    if load["errors"] or not load["pages"]:
        sys.exit(f"{walk}: {load['errors']} errors in {load['pages']} pages; if there were no pages, raise --seconds")
    return spent / load["pages"]


def one_agent(server: Server, walk: Walk, seconds: int, connection: HTTPConnection) -> float:
    """The same for one agent on an open connection. wrk cannot send CONNECT."""
    before, end, walks = server.cpu_us(), time.monotonic() + seconds, 0
    while time.monotonic() < end:
        walk.take(connection, str(walks))
        walks += 1
    return (server.cpu_us() - before) / (walks * PAGES)
