"""Closing stale issues on Gitea, behind `writes = "after_discovery"`."""

import secrets

import pytest

from support.clients import COMPLETE, verdict
from support.process import http_client
from support.proxy import AGENT_TOKEN, BEARER

ALL = set(range(1, 13))
STALE = {number for number in ALL if number % 3}
CLOSE = {"state": "closed"}
UNFINISHED = (403, "discovery_unfinished")


@pytest.fixture
def new_repository(gitea):
    """Makes a repository that lasts for one test, and gives the path of its issues."""
    made = []

    def make():
        name = f"stale-{secrets.token_hex(4)}"
        gitea.admin.post("/api/v1/user/repos", json={"name": name, "private": True}).raise_for_status()
        made.append(f"/api/v1/repos/dev/{name}")
        for number in sorted(ALL):
            title = "stale" if number in STALE else "live"
            gitea.admin.post(f"{made[-1]}/issues", json={"title": title}).raise_for_status()
        return f"{made[-1]}/issues"

    yield make
    for repository in made:
        gitea.admin.delete(repository).raise_for_status()


@pytest.fixture
def proxy(gitea, launch_proxy):
    upstream = {"url": gitea.url, "profile": "gitea", "credential": BEARER, "writes": "after_discovery"}
    return launch_proxy.before(upstream, gitea.token)


@pytest.fixture
def script(proxy):
    with http_client(proxy.url, headers={"Authorization": f"token {AGENT_TOKEN}"}) as client:
        yield client


def pages(script, issues):
    page = script.get(issues, params={"state": "open", "limit": 5})
    yield page.raise_for_status()
    while link := page.links.get("next"):
        page = script.get(link["url"])
        yield page.raise_for_status()


def stale(*pages):
    return [issue["number"] for page in pages for issue in page.json() if issue["title"] == "stale"]


def close(script, issues, number):
    answer = script.patch(f"{issues}/{number}", json=CLOSE)
    return answer.status_code, answer.headers.get("Pagewarden-Reason")


def still_open(gitea, issues):
    answer = gitea.admin.get(issues, params={"state": "open", "limit": 50}).raise_for_status()
    return {issue["number"] for issue in answer.json()}


def test_closing_while_paging_is_refused(gitea, new_repository, script):
    issues = new_repository()
    answers = [close(script, issues, number) for page in pages(script, issues) for number in stale(page)]

    # The last page's issues too: one scan by page number may have missed some.
    assert answers == [UNFINISHED] * len(STALE)
    assert still_open(gitea, issues) == ALL


def test_closing_after_two_scans_succeeds(gitea, new_repository, proxy, script):
    issues = new_repository()
    first, second = list(pages(script, issues)), list(pages(script, issues))

    assert verdict(first[-1]) == verdict(second[-1]) == COMPLETE
    assert [scan[-1].headers["Pagewarden-View"] for scan in (first, second)] == ["offset", "confirmed"]
    assert [close(script, issues, number) for number in stale(*second)] == [(201, None)] * len(STALE)
    assert still_open(gitea, issues) == ALL - STALE

    assert proxy.report()["actions"] == [f"PATCH {issues}/{number}" for number in stale(*second)]
    bases = [line["basis"]["traversal"] for line in proxy.journal("request") if line.get("write")]
    assert bases == [second[-1].headers["Pagewarden-Traversal"]] * len(STALE)


def test_a_scan_is_no_basis_for_another_repository(gitea, new_repository, script):
    issues, others = new_repository(), new_repository()
    for _ in range(2):
        list(pages(script, issues))

    assert close(script, others, 1) == UNFINISHED
    assert still_open(gitea, others) == ALL
    assert close(script, issues, 1) == (201, None)
