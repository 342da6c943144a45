"""`import openapi` on the documents that Gitea and kube-apiserver serve, and a walk with what it drafts."""

import os
import tomllib
from urllib.parse import urlencode

import pytest

from support.clients import COMPLETE, MORE, verdict
from support.servers.gitea import ISSUES, TITLES
from support.servers.kubernetes import CONFIGMAPS, NAMES, PROXY_TOKEN

UNCONFIRMED = ("unknown", "guessed_end", "stop")


@pytest.fixture
def draft(agent):
    """The rules drafted from a server's document, once they have passed `check` as they were printed."""

    def run(server, path):
        home, binary = agent.home, os.environ["PAGEWARDEN"]
        (home.path / "document").write_bytes(server.admin.get(path).raise_for_status().content)
        imported = home.run(binary, "import", "openapi", "document", "--upstream", "api")
        print(imported.stderr)
        assert imported.returncode == 0
        policy = 'agents.agent.anonymous = true\nupstreams.api.url = "http://127.0.0.1:1"\n'
        (home.path / "pagewarden.toml").write_text(policy + imported.stdout)
        home.output(binary, "check")
        rules = tomllib.loads(imported.stdout)["upstreams"]["api"]["lists"]
        assert all(rule["confirmed"] is False for rule in rules)
        return rules

    return run


def confirm(rules):
    return [{key: value for key, value in rule.items() if key != "confirmed"} for rule in rules]


def test_gitea_issues_are_walked_with_the_drafts(draft, gitea, launch_proxy, agent):
    drafts = draft(gitea, "/swagger.v1.json")
    assert len(drafts) > 50

    for rules, end in [(drafts, UNCONFIRMED), (confirm(drafts), COMPLETE)]:
        upstream = {"url": gitea.url, "lists": rules}
        proxy = launch_proxy("gitea", upstream=upstream, env={"GITEA_TOKEN": gitea.token}, budget={})
        # The document does not mention the `Link` header, so the draft ends at an empty page.
        pages = [agent.curl(f"{proxy.url}{ISSUES}?limit=50&page={number}") for number in range(1, 5)]

        assert [issue["title"] for page in pages for issue in page.json()] == TITLES
        assert [verdict(page) for page in pages] == [MORE, MORE, MORE, end]
        assert pages[-1].headers["Pagewarden-Seen"] == "pages=4, records=120, unique=120, calls=4"


@pytest.mark.parametrize("document", ["/openapi/v2", "/openapi/v3/api/v1"])
def test_configmaps_are_walked_with_the_drafts(draft, kubernetes, launch_proxy, agent, document):
    drafts = draft(kubernetes, document)
    assert len(drafts) > 20
    assert all(rule["route"].startswith("GET ") and "/watch/" not in rule["route"] for rule in drafts)

    for rules, end in [(drafts, UNCONFIRMED), (confirm(drafts), COMPLETE)]:
        upstream = {"url": kubernetes.url, "ca": str(kubernetes.ca), "lists": rules}
        proxy = launch_proxy("kubernetes", upstream=upstream, env={"KUBERNETES_TOKEN": PROXY_TOKEN}, budget={})
        url = f"{proxy.url}{CONFIGMAPS}?limit=50"
        pages = [agent.curl(url)]
        for _ in range(2):
            pages.append(agent.curl(f"{url}&{urlencode({'continue': pages[-1].json()['metadata']['continue']})}"))

        assert [item["metadata"]["name"] for page in pages for item in page.json()["items"]] == NAMES
        assert [verdict(page) for page in pages] == [MORE, MORE, end]
        assert pages[-1].headers["Pagewarden-Seen"] == "pages=3, records=120, unique=120, calls=3"

        watch = agent.curl(f"{proxy.url}{CONFIGMAPS}?watch=true&timeoutSeconds=1")
        assert (watch.status_code, watch.headers.get("Pagewarden-Traversal")) == (200, None)
