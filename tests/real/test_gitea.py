"""Gitea through `policy/gitea.toml`: numbered pages, linked by `Link`."""

import pytest

from support.clients import COMPLETE, MORE, verdict
from support.proxy import BEARER
from support.servers.gitea import ISSUES, LABEL_NAMES, LABELS, TITLES


@pytest.fixture
def serve(gitea, launch_proxy):
    return lambda **budget: launch_proxy(
        "gitea", upstream={"url": gitea.url}, env={"GITEA_TOKEN": gitea.token}, budget=budget
    )


def follow_links(agent, url):
    """Follows `next` links for as long as there are any, whatever the proxy advises."""
    pages = [agent.curl(url)]
    while link := pages[-1].links.get("next"):
        assert len(pages) < 20, "the links do not end"
        pages.append(agent.curl(link["url"]))
    return pages


def titles(pages):
    return [issue["title"] for page in pages for issue in page.json()]


def test_curl_walks_to_complete(serve, agent, gitea):
    pages = follow_links(agent, f"{serve().url}{ISSUES}?limit=50")

    assert titles(pages) == TITLES
    assert [verdict(page) for page in pages] == [MORE, MORE, COMPLETE]
    assert pages[-1].headers["Pagewarden-Seen"] == "pages=3, records=120, unique=120, calls=3"
    assert pages[-1].headers["Pagewarden-View"] == "offset"
    assert len(gitea.take_calls()) == 3


def test_gh_walks_to_complete(serve, agent, gitea):
    proxy = serve()
    gh = agent.gh(proxy, "api", "--paginate", "--jq", ".[].title", f"{proxy.url}{ISSUES}")

    assert (gh.returncode, gh.stderr) == (0, "")
    assert gh.stdout.splitlines() == TITLES
    assert proxy.report().items() >= {"completion": "complete", "pages": 4, "unique": 120}.items()
    assert len(gitea.take_calls()) == 4


@pytest.mark.parametrize(("budget", "reason"), [({"pages": 2}, "page_budget"), ({"records": 100}, "record_budget")])
def test_curl_is_refused_past_the_budget(serve, agent, gitea, budget, reason):
    *pages, refusal = follow_links(agent, f"{serve(**budget).url}{ISSUES}?limit=50")
    again = agent.curl(pages[-1].links["next"]["url"])

    assert titles(pages) == TITLES[:100]
    assert verdict(pages[-1]) == verdict(refusal) == verdict(again) == ("partial", reason, "stop")
    assert refusal.status_code == again.status_code == 403
    assert "The list is incomplete" in refusal.json()["message"]
    assert gitea.take_calls() == [f"{ISSUES}?limit=50", f"{ISSUES}?limit=50&page=2"]


def test_gh_shows_the_refusal(serve, agent, gitea):
    proxy = serve(pages=2)
    gh = agent.gh(proxy, "api", "--paginate", f"{proxy.url}{ISSUES}")

    assert gh.returncode == 1
    assert "Page budget spent: 2 of 2 pages, 60 records. The list is incomplete." in gh.stderr
    assert len(gitea.take_calls()) == 2


def test_a_silently_cut_page_is_not_the_end(serve, agent):
    pages = follow_links(agent, f"{serve().url}{ISSUES}?limit=100")

    assert [len(page.json()) for page in pages] == [50, 50, 20]
    assert [verdict(page) for page in pages] == [MORE, MORE, COMPLETE]
    assert titles(pages) == TITLES


def test_pages_are_counted_at_the_size_served(serve, agent):
    # At the size asked for, page 3 would start at record 200, beyond this budget.
    proxy = serve(records=150)
    pages = [agent.curl(f"{proxy.url}{ISSUES}?limit=100&page={number}") for number in (1, 3, 2)]

    assert "gap" in pages[1].headers["Pagewarden-Caveats"]
    assert [verdict(page)[0] for page in pages] == ["partial", "partial", "complete"]
    assert sorted(titles(pages)) == sorted(TITLES)


def test_links_that_name_gitea_lead_back_to_the_proxy(serve, agent, gitea):
    proxy = serve()
    target = f"{ISSUES}?limit=50&page=2"
    direct, proxied = gitea.admin.get(target), agent.curl(proxy.url + target)

    assert set(direct.links) == {"first", "prev", "next", "last"}
    assert all(link["url"].startswith(f"{gitea.url}/") for link in direct.links.values())
    assert proxied.headers["Link"] == direct.headers["Link"].replace(gitea.url, proxy.url)
    assert proxied.content == direct.content


def test_a_list_without_links_ends_at_its_total(serve, agent):
    proxy = serve()
    pages = [agent.curl(f"{proxy.url}{LABELS}?limit=2&page={number}") for number in (1, 2, 3)]

    assert not any(page.links for page in pages)
    assert [label["name"] for page in pages for label in page.json()] == LABEL_NAMES
    assert [verdict(page) for page in pages] == [MORE, MORE, COMPLETE]


@pytest.mark.parametrize(("path", "size", "count"), [(ISSUES, 50, 120), (LABELS, 2, 5)], ids=["links", "no-links"])
def test_the_profile_knows_both_kinds_of_list(launch_proxy, agent, gitea, path, size, count):
    proxy = launch_proxy.before({"url": gitea.url, "profile": "gitea", "credential": BEARER}, gitea.token)
    pages = [agent.curl(f"{proxy.url}{path}?limit={size}&page={number}") for number in (1, 2, 3)]

    assert [verdict(page) for page in pages] == [MORE, MORE, COMPLETE]
    assert proxy.report()["unique"] == count


def test_links_lose_a_query_credential_and_still_work(launch_proxy, agent, gitea):
    upstream = {"url": gitea.url, "credential": {"kind": "query", "name": "token", "secret": {"env": "GITEA_TOKEN"}}}
    proxy = launch_proxy("gitea", upstream=upstream, env={"GITEA_TOKEN": gitea.token}, budget={})
    pages = follow_links(agent, f"{proxy.url}{ISSUES}?limit=50")

    assert (titles(pages), verdict(pages[-1])) == (TITLES, COMPLETE)
    assert [call.count(f"token={gitea.token}") for call in gitea.take_calls()] == [1, 1, 1]
    assert not any("token" in page.headers["Link"] for page in pages)
    assert not any(gitea.token in f"{page.headers.raw}{page.text}" for page in pages)
    direct = gitea.admin.get(ISSUES, params={"token": gitea.token})
    assert gitea.token in direct.headers["Link"], "Gitea no longer echoes the token, so this proves nothing"
