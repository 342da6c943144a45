"""Each shipped profile with its API's real clients, on a list of 120 records in three pages.

Gitea, kube-apiserver and MinIO are real servers. moto is an imitation. `model` is one of our own models.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pytest

from support.aws import ISOLATED, SECRET_KEY, sigv4
from support.clients import REASON_PHRASE
from support.models import IDS
from support.proxy import AGENT_TOKEN, BEARER, SECRET
from support.servers.gitea import ISSUES, TITLES
from support.servers.kubernetes import NAMES, PROXY_TOKEN
from support.servers.minio import KEYS
from support.servers.model import HOST, MODEL_SECRET

WALKS = Path(__file__).with_name("walks")
EXPLANATION = "Page budget spent: 2 of 2 pages, 100 records. The list is incomplete."
GRAPHQL = """query($endCursor: String) {
  repository(owner: "dev", name: "demo") {
    issues(first: 50, after: $endCursor) { nodes { id } pageInfo { hasNextPage endCursor } }
  }
}"""
NAME_LINES = '--output=jsonpath={range .items[*]}{.metadata.name}{"\\n"}{end}'


def sdk(walk):
    env = {**ISOLATED, "RUNTIME__DLTHUB_TELEMETRY": "false", "DO_NOT_TRACK": "1"}
    return lambda agent, proxy: agent.home.run("python", WALKS / "sdk.py", walk, proxy.url, AGENT_TOKEN, env=env)


def octokit(agent, proxy):
    env = {"NODE_PATH": os.environ["NODE_PATH"]}
    return agent.home.run("node", WALKS / "octokit.mjs", proxy.url, AGENT_TOKEN, env=env)


def gh(path, field):
    return lambda agent, proxy: agent.gh(proxy, "api", "--paginate", "--jq", f".[].{field}", proxy.url + path)


def gh_graphql(agent, proxy):
    # gh pages a query only at its host's own endpoint, so it has to come through HTTPS_PROXY.
    query = ("graphql", "--raw-field", f"query={GRAPHQL}", "--jq", ".data.repository.issues.nodes[].id")
    return agent.gh_with({**proxy.variables(), "GH_HOST": HOST}, "api", "--paginate", *query)


def kubectl(output):
    return lambda agent, proxy: agent.kubectl(proxy, "get", "configmaps", "-n", "demo", "--chunk-size=50", output)


class Case(NamedTuple):
    profile: str
    server: str
    walk: Callable
    shows: str = EXPLANATION


CASES = {
    "gh": Case("github", "model", gh("/repos/dev/demo/issues?per_page=50", "id")),
    "gh-graphql": Case("github", "named-model", gh_graphql),
    "pygithub": Case("github", "model", sdk("pygithub")),
    "octokit": Case("github", "model", octokit),
    "python-gitlab": Case("gitlab", "model", sdk("python_gitlab")),
    "python-gitlab-keyset": Case("gitlab", "model", sdk("python_gitlab_keyset")),
    "stripe-list": Case("stripe", "model", sdk("stripe_list")),
    "stripe-search": Case("stripe", "model", sdk("stripe_search")),
    "slack": Case("slack", "model", sdk("slack")),
    "google-drive": Case("google", "model", sdk("google_drive")),
    "openai": Case("openai", "model", sdk("openai")),
    "anthropic": Case("anthropic", "model", sdk("anthropic")),
    "notion": Case("notion", "model", sdk("notion")),
    "dlt-drf": Case("drf", "model", sdk("dlt_drf"), REASON_PHRASE),
    "dlt-gitea": Case("gitea", "gitea", sdk("dlt_gitea"), REASON_PHRASE),
    "gh-gitea": Case("gitea", "gitea", gh(f"{ISSUES}?limit=50", "title")),
    "kubectl-rows": Case("kubernetes", "kubernetes", kubectl("--no-headers")),
    "kubectl-items": Case("kubernetes", "kubernetes", kubectl(NAME_LINES)),
    "kubernetes-python": Case("kubernetes", "kubernetes", sdk("kubernetes")),
    "boto3-s3": Case("s3", "minio", sdk("s3")),
    "boto3-s3-v1": Case("s3", "minio", sdk("s3_v1")),
    "boto3-dynamodb-scan": Case("dynamodb", "moto", sdk("dynamodb_scan")),
    "boto3-dynamodb-query": Case("dynamodb", "moto", sdk("dynamodb_query")),
    "boto3-iam": Case("iam", "moto", sdk("iam")),
    "boto3-ec2": Case("ec2", "moto", sdk("ec2")),
}
RECORDS = {"gitea": TITLES, "kubernetes": NAMES, "minio": KEYS}  # the other servers have IDS
KEY_HEADERS = {"gitlab": "PRIVATE-TOKEN", "anthropic": "X-Api-Key"}


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


@pytest.fixture
def serve(request, launch_proxy, case):
    server = request.getfixturevalue(case.server.removeprefix("named-"))
    credential, secret, settings = BEARER, MODEL_SECRET, {}
    if header := KEY_HEADERS.get(case.profile):
        credential = {"kind": "header", "name": header, "secret": SECRET}
    match case.server:
        case "model":
            upstream = {"url": server.url}
        case "named-model":
            upstream = {"url": f"https://{HOST}/api", "ca": str(server.ca)}
            settings = {"outbound": {"proxy": server.url}}
        case "gitea":
            upstream, secret = {"url": server.url}, server.token
        case "kubernetes":
            upstream, secret = {"url": server.url, "ca": str(server.ca)}, PROXY_TOKEN
        case "minio" | "moto":
            upstream, secret, credential = {"url": server.url}, SECRET_KEY, sigv4(case.profile)
    upstream |= {"profile": case.profile, "credential": credential}
    return lambda **budget: launch_proxy.before(upstream, secret, budget={"traversal": budget}, **settings)


def test_a_walk_within_budget_is_complete(serve, agent, case):
    proxy = serve(pages=3)
    result = case.walk(agent, proxy)

    assert (result.returncode, result.stderr) == (0, "")
    first_column = [line.split("  ")[0] for line in result.stdout.splitlines()]
    assert sorted(first_column) == sorted(RECORDS.get(case.server, IDS))
    assert proxy.report().items() >= {"completion": "complete", "pages": 3, "records": 120}.items()
    assert proxy.refusals() == []


def test_a_walk_over_budget_shows_why_after_one_refusal(serve, agent, case):
    proxy = serve(pages=2)
    result = case.walk(agent, proxy)

    assert result.returncode == 1
    assert case.shows in result.stderr
    assert proxy.refusals() == ["page_budget"]
    assert proxy.report().items() >= {"completion": "partial", "pages": 2, "records": 100}.items()
