"""Clients that keep the API's own URL, and are given only their token and what `pagewarden env` prints."""

import json

import pytest

from support.clients import REASON_PHRASE
from support.models import IDS
from support.proxy import AGENT_TOKEN, BEARER
from support.servers.kubernetes import CONFIGMAPS, NAMES, PROXY_TOKEN
from support.servers.model import HOST, MODEL_SECRET

ISSUES = f"https://{HOST}/api/v3/repos/dev/demo/issues"
RULE = {
    "route": "GET /api/v3/repos/{owner}/{repo}/issues",
    "page": "query:page",
    "records": "body:",
    "id": "/id",
    "next_url": "link:next",
    "end": "no_next",
}

REQUESTS = """
import sys, requests
token, url = sys.argv[1:]
while url:
    page = requests.get(url, headers={"Authorization": f"Bearer {token}"})
    page.raise_for_status()
    print(page.text)
    url = page.links.get("next", {}).get("url")
"""


# Each client prints one line of JSON for each page.
def curl(agent, env, url):
    options = ("--disable", "--silent", "--show-error", "--fail-with-body", "--write-out", "\\n")
    url = f"{url}?page=[1-3]" if url == ISSUES else f"{url}?pretty=false"
    return agent.home.run("curl", *options, "--oauth2-bearer", AGENT_TOKEN, url, env=env)


def requests(agent, env, url):
    return agent.home.run("python", "-c", REQUESTS, AGENT_TOKEN, url, env=env)


def gh(agent, env, url):
    return agent.gh_with({**env, "GH_HOST": HOST}, "api", "--paginate", "--jq", "tojson", url)


each_client = pytest.mark.parametrize("client", [curl, requests, gh])


@pytest.fixture
def serve(model, launch_proxy):
    upstream = {"url": f"https://{HOST}", "ca": str(model.ca), "credential": BEARER, "lists": [RULE]}
    return lambda **budget: launch_proxy.before(
        upstream, MODEL_SECRET, outbound={"proxy": model.url}, budget={"traversal": budget}
    )


@each_client
def test_a_walk_is_complete(serve, agent, client):
    proxy = serve()
    result = client(agent, proxy.variables(), ISSUES)

    assert (result.returncode, result.stderr) == (0, "")
    assert [str(issue["id"]) for page in result.stdout.splitlines() for issue in json.loads(page)] == IDS
    assert proxy.report().items() >= {"completion": "complete", "pages": 3, "unique": 120}.items()


@each_client
def test_the_refusal_is_shown(serve, agent, model, client):
    proxy = serve(pages=2)
    result = client(agent, proxy.variables(), ISSUES)

    assert result.returncode != 0
    assert (REASON_PHRASE if client is requests else "Page budget spent") in (
        result.stdout if client is curl else result.stderr
    )
    assert proxy.refusals() == ["page_budget"]
    assert sum(call.startswith("GET") for call in model.calls) == 2


@each_client
def test_the_local_ca_is_not_trusted_unless_named(serve, agent, model, client):
    result = client(agent, {"HTTPS_PROXY": serve().origin}, ISSUES)

    assert result.returncode != 0
    assert "certificate" in result.stderr
    assert model.calls == []


@pytest.mark.parametrize("client", [curl, requests])
def test_an_upstream_on_loopback_is_left_out_of_no_proxy(launch_proxy, agent, kubernetes, client):
    upstream = {"url": kubernetes.url, "ca": str(kubernetes.ca)}
    proxy = launch_proxy("kubernetes", upstream=upstream, env={"KUBERNETES_TOKEN": PROXY_TOKEN}, budget={})
    result = client(agent, proxy.variables(), kubernetes.url + CONFIGMAPS)

    assert (result.returncode, result.stderr) == (0, "")
    assert [item["metadata"]["name"] for item in json.loads(result.stdout)["items"]] == NAMES
    assert proxy.report().items() >= {"completion": "complete", "unique": 120}.items()
