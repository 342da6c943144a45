"""A walk as an SDK makes it on a real API: under a shipped profile, by `Link`, and with dozens of headers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from load import Walk
from rounds import Rounds, Rows, ratio, whole
from servers import TOKEN, Site, free_port

# Made up, after the kinds of headers that GitHub sends and its clients do.
SENT = {
    "Accept": "application/vnd.github+json",
    "Accept-Language": "*",
    "Connection": "keep-alive",
    "Sec-Fetch-Mode": "cors",
    "User-Agent": "octokit-rest.js/22.0.0 octokit-core.js/7.0.2 Node.js/24.4.0 (linux; x64)",
    "X-GitHub-Api-Version": "2022-11-28",
}
ANSWERED = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Expose-Headers": "ETag, Link, Location, Retry-After, X-GitHub-OTP, X-RateLimit-Limit, "
    "X-RateLimit-Remaining, X-RateLimit-Used, X-RateLimit-Resource, X-RateLimit-Reset, X-OAuth-Scopes, "
    "X-Accepted-OAuth-Scopes, X-Poll-Interval, X-GitHub-Media-Type, X-GitHub-SSO, X-GitHub-Request-Id",
    "Cache-Control": "private, max-age=60, s-maxage=60",
    "Content-Security-Policy": "default-src none",
    "Referrer-Policy": "origin-when-cross-origin, strict-origin-when-cross-origin",
    "Strict-Transport-Security": "max-age=31536000; includeSubdomains; preload",
    "Vary": "Accept, Authorization, Cookie, X-GitHub-OTP, Accept-Encoding, X-Requested-With",
    "X-Accepted-OAuth-Scopes": "repo",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "deny",
    "X-GitHub-Api-Version-Selected": "2022-11-28",
    "X-GitHub-Media-Type": "github.v3; format=json",
    "X-GitHub-Request-Id": "C2F4:1B7A:3D9E10:3F2C55:6777A1B0",
    "X-OAuth-Scopes": "read:org, repo",
    "X-RateLimit-Limit": "5000",
    "X-RateLimit-Remaining": "4990",
    "X-RateLimit-Reset": "1798761600",
    "X-RateLimit-Resource": "core",
    "X-RateLimit-Used": "10",
    "X-XSS-Protection": "0",
}
UPSTREAM = """access_log off; sendfile on; tcp_nopush on; open_file_cache max=400; default_type application/json;
  map $arg_page $cursor {{{{ {cursors} }}}} map $arg_page $link {{{{ {links} }}}}
  server {{{{ listen 127.0.0.1:{{port}}; root pages; add_header Link $link; {headers}
    rewrite ^/(?:repos/acme|repositories)/(?<size>\\w+)/issues$ /$size/at-$cursor.array break; }}}}"""
QUERY = "state=open&labels={name}&per_page=100"


@dataclass(frozen=True)
class Linked(Walk):
    kind: str = "array"

    def requests(self, name: str, token: str = TOKEN) -> Iterator[tuple[str, str, str, dict[str, str]]]:
        headers = SENT | {"Accept-Encoding": self.coding, "Authorization": f"Bearer {token}"}
        query = QUERY.format(name=name)
        yield "GET", f"{self.prefix}/repos/acme/{self.size}/issues?{query}", "", headers
        for page in range(2, self.shape.pages + 1):
            yield "GET", f"{self.prefix}/repositories/{self.size}/issues?{query}&page={page}", "", headers


def profile(bench: Rounds) -> Rows:
    yield "µs of CPU a page", "pagewarden", "nginx", "ours / nginx", "ours / plain walk"
    for size in ("1k", "30k"):
        with api(bench.site, walk := Linked(size)) as site:
            linked, start = replace(bench, site=site), partial(site.pagewarden, upstream_keys='profile = "github"\n')
            sides = [partial(linked.cpu, walk, start=start), partial(linked.cpu, walk, "nginx")]
            ours, nginx, plain = bench.in_turns([*sides, partial(bench.cpu, Walk(size))])
        yield size, whole(ours), whole(nginx), ratio(ours, nginx), ratio(ours, plain)


@contextmanager
def api(site: Site, walk: Walk) -> Iterator[Site]:
    """The same site, with an upstream that links its pages."""
    site, last = replace(site, port=free_port()), walk.shape.pages
    url = f"{site.origin}/repositories/$size/issues?{QUERY.format(name='$arg_labels')}"

    def links(page: int) -> str:
        targets = {"prev": page - 1, "next": page + 1, "last": last, "first": 1}
        return ", ".join(f'<{url}&page={to}>; rel="{rel}"' for rel, to in targets.items() if page != to in pages)

    pages = {page: str(page) for page in range(1, last + 1)} | {1: '""'}
    body = UPSTREAM.format(
        cursors=" ".join(
            f"{key} '{cursor}';" for key, cursor in zip(pages.values(), walk.shape.cursors(), strict=True)
        ),
        links=" ".join(f"{key} '{links(page)}';" for page, key in pages.items()),
        headers=" ".join(f"add_header {name} '{value}';" for name, value in ANSWERED.items()),
    )
    with site.another_upstream(site.port, body):
        yield site
