"""Calls that are no walk, and pages that come in chunks, beside nginx only forwarding them."""

import json
import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from http.client import HTTPConnection

from load import Walk
from pages import compact, large, medium
from rounds import Rounds, Rows, ratio, whole
from servers import LUA_MODULES, TOKEN, Site, free_port

# Under /chunked/, each line is a chunk, with any blank line after it. Events are sent in one burst.
UPSTREAM = r"""access_log off; sendfile on; open_file_cache max=40; client_max_body_size 0; root traffic;
  types {{ application/octet-stream bin; text/event-stream events; }} default_type application/json;
  server {{ listen 127.0.0.1:{port};
    if ($http_authorization != "Bearer {secret}") {{ return 401; }}
    location /sink {{ client_body_buffer_size 8m; content_by_lua_block {{
      ngx.req.read_body()
      local length = tostring(#ngx.req.get_body_data())
      ngx.header.content_length = #length
      ngx.print(length) }} }}
    location /chunked/ {{ content_by_lua_block {{
      if ngx.var.uri:find("events$") then ngx.header["X-Accel-Buffering"] = "no" end
      local file = io.open(ngx.config.prefix() .. "traffic" .. ngx.var.uri)
      local text = file:read("*a")
      file:close()
      for chunk in text:gmatch("[^\n]+\n+") do ngx.print(chunk) ngx.flush(true) end }} }} }}"""


@dataclass(frozen=True)
class Call(Walk):
    """One request, again and again. `size` is its path. Without an `answer`, that is the length of what arrived."""

    answer: bytes = field(default=b"", repr=False)
    method: str = "GET"
    body: str = field(default="", repr=False)
    closes: bool = False
    # Its query is the same each time.
    polls: bool = False

    def requests(self, name: str, token: str = TOKEN) -> Iterator[tuple[str, str, str, dict[str, str]]]:
        # The load needs the name somewhere, even if the query has none.
        headers = {"Authorization": f"Bearer {token}", "X-Call": name}
        if self.body:
            headers |= {"Content-Type": "application/json", "Content-Length": str(len(self.body))}
        if self.closes:
            headers["Connection"] = "close"
        yield self.method, f"{self.prefix}/{self.size}?call={'same' if self.polls else name}", self.body, headers

    def check(self, connection: HTTPConnection, proxy: str, site: Site) -> None:
        for method, target, body, headers in self.requests("check"):
            connection.request(method, target, body or None, headers)
            reply = connection.getresponse()
            is_judged = proxy == "pagewarden" and self.size.endswith("/json")
            expected = 200, self.answer or str(len(body)).encode(), "complete" if is_judged else None
            if (reply.status, reply.read(), reply.headers["Pagewarden-Completion"]) != expected:
                sys.exit(f"{proxy}, {self.size}: the answer is not the upstream's, or has the wrong verdict")


def calls() -> dict[str, Call]:
    record = compact(large()).encode()
    page = ('{"data":[' + ",\n".join(compact(medium()) for _ in range(50)) + "]}\n").encode()
    events = "".join(f"data: {json.dumps({'index': number, 'delta': 'word ' * 12})}\n\n" for number in range(100))
    return {
        "one record": Call("record", answer=record),
        "its own connection": Call("record", answer=record, closes=True),
        "a write": Call("sink", method="POST", body=compact(medium()).encode("ascii", "ignore").decode()),
        "a polled page": Call("polled/json", answer=page, polls=True),
        "a page, 50 chunks": Call("chunked/json", answer=page),
        "100 events": Call("chunked/chat.events", answer=events.encode()),
        "5 MB down": Call("file.bin", answer=random.Random(1).randbytes(5_000_000)),
        "5 MB up": Call("sink", method="PUT", body="x" * 5_000_000),
    }


def traffic(bench: Rounds) -> Rows:
    yield "µs of CPU a call", "pagewarden", "nginx", "ours / nginx"
    site = replace(bench.site, port=free_port())
    bench, start = replace(bench, site=site), partial(site.pagewarden, upstream_keys='writes = "allow"\n')
    with site.another_upstream(site.port, UPSTREAM, LUA_MODULES):
        for label, call in calls().items():
            if call.answer:
                file = site.folder / "traffic" / call.size
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(call.answer)
            ours, nginx = bench.in_turns([partial(bench.cpu, call, start=start), partial(bench.cpu, call, "nginx")])
            yield label, whole(ours), whole(nginx), ratio(ours, nginx)
