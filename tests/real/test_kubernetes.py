"""kube-apiserver through `policy/kubernetes.toml`: `continue` tokens over a snapshot, behind TLS."""

from urllib.parse import urlencode

import pytest

from support.clients import COMPLETE, MORE, verdict
from support.servers.kubernetes import CONFIGMAPS, NAMES, PROXY_TOKEN

CREDENTIAL = {"KUBERNETES_TOKEN": PROXY_TOKEN}

# kubectl asks for a Table, whose records are `rows`, unless it needs whole objects.
each_format = pytest.mark.parametrize(
    "output", ["--no-headers", '--output=jsonpath={range .items[*]}{.metadata.name}{"\\n"}{end}'], ids=["rows", "items"]
)


@pytest.fixture
def serve(kubernetes, launch_proxy):
    upstream = {"url": kubernetes.url, "ca": str(kubernetes.ca)}
    return lambda **budget: launch_proxy("kubernetes", upstream=upstream, env=CREDENTIAL, budget=budget)


def after(page, url):
    """The URL of the page that follows, or None."""
    token = page.json().get("metadata", {}).get("continue")
    return token and f"{url}&{urlencode({'continue': token})}"


def follow_tokens(agent, url, first=None):
    """Follows `continue` tokens for as long as there are any, whatever the proxy advises."""
    pages = [first or agent.curl(url)]
    while following := after(pages[-1], url):
        assert len(pages) < 20, "the tokens do not end"
        pages.append(agent.curl(following))
    return pages


def names(pages):
    return [item["metadata"]["name"] for page in pages for item in page.json()["items"]]


def first_column(text):
    return [line.split()[0] for line in text.splitlines()]


def test_curl_walks_to_complete(serve, agent, kubernetes):
    pages = follow_tokens(agent, f"{serve().url}{CONFIGMAPS}?limit=50")

    assert names(pages) == NAMES
    assert [verdict(page) for page in pages] == [MORE, MORE, COMPLETE]
    assert pages[-1].headers["Pagewarden-Seen"] == "pages=3, records=120, unique=120, calls=3"
    assert len(kubernetes.take_calls()) == 3


@each_format
def test_kubectl_walks_to_complete(serve, agent, kubernetes, output):
    proxy = serve()
    kubectl = agent.kubectl(proxy, "get", "configmaps", "--namespace=demo", "--chunk-size=50", output)

    assert (kubectl.returncode, kubectl.stderr) == (0, "")
    assert first_column(kubectl.stdout) == NAMES
    assert proxy.report().items() >= {"completion": "complete", "view": "snapshot", "pages": 3, "unique": 120}.items()
    assert len(kubernetes.take_calls()) == 3


def test_curl_is_refused_past_the_budget(serve, agent, kubernetes):
    *pages, refusal = follow_tokens(agent, f"{serve(pages=2).url}{CONFIGMAPS}?limit=50")

    assert names(pages) == NAMES[:100]
    assert verdict(pages[-1]) == verdict(refusal) == ("partial", "page_budget", "stop")
    assert refusal.status_code == 403
    assert "The list is incomplete" in refusal.json()["message"]
    assert len(kubernetes.take_calls()) == 2


@each_format
def test_kubectl_shows_the_refusal(serve, agent, kubernetes, output):
    kubectl = agent.kubectl(serve(pages=2), "get", "configmaps", "--namespace=demo", "--chunk-size=50", output)

    assert kubectl.returncode == 1
    assert len(kubernetes.take_calls()) == 2
    assert "Page budget spent: 2 of 2 pages, 100 records. The list is incomplete." in kubectl.stderr


def test_the_upstream_is_reached_over_http2(serve, agent, kubernetes):
    assert kubernetes.sent_over_http2(agent.curl(f"{serve().url}{CONFIGMAPS}?limit=1", "--http1.1"))
    assert not kubernetes.sent_over_http2(kubernetes.admin.get(f"{CONFIGMAPS}?limit=1")), "the probe proves nothing"


def test_the_private_ca_is_not_trusted_unless_named(launch_proxy, agent, kubernetes):
    proxy = launch_proxy("kubernetes", upstream={"url": kubernetes.url}, env=CREDENTIAL, budget={})
    answer = agent.curl(f"{proxy.url}{CONFIGMAPS}?limit=50")

    assert (answer.status_code, answer.headers["Pagewarden-Reason"]) == (502, "upstream_error")
    assert "certificate" in answer.json()["message"]
    assert kubernetes.take_calls() == []


def test_a_walk_is_a_snapshot(serve, agent, kubernetes):
    configmaps = f"/api/v1/namespaces/{kubernetes.create_namespace()}/configmaps"
    kubernetes.create(["a", "b", "c"], configmaps)
    url = f"{serve().url}{configmaps}?limit=1"

    first = agent.curl(url)
    kubernetes.admin.delete(f"{configmaps}/c").raise_for_status()
    pages = follow_tokens(agent, url, first)

    assert names(pages) == ["a", "b", "c"]
    assert verdict(pages[-1]) == COMPLETE
    assert pages[-1].headers["Pagewarden-View"] == "snapshot"
    assert names(follow_tokens(agent, url)) == ["a", "b"]


def test_compaction_expires_the_walk(serve, agent, kubernetes):
    url = f"{serve().url}{CONFIGMAPS}?limit=50"
    first = agent.curl(url)
    kubernetes.compact()
    gone = agent.curl(after(first, url))

    assert (gone.status_code, gone.json()["reason"]) == (410, "Expired")
    assert verdict(gone) == ("partial", "cursor_expired", "stop")

    # The 410 offers a token that would carry on in a newer snapshot.
    old, new = agent.curl(after(first, url)), agent.curl(after(gone, url))
    assert (old.status_code, old.headers["Pagewarden-Reason"]) == (403, "cursor_expired")
    assert (new.status_code, new.headers["Pagewarden-Reason"]) == (403, "unknown_cursor")
    assert len(kubernetes.take_calls()) == 2

    pages = follow_tokens(agent, url)
    assert (names(pages), verdict(pages[-1])) == (NAMES, COMPLETE)


def test_a_token_is_tied_to_its_query(serve, agent, kubernetes):
    # The server itself would answer with an empty last page.
    url = f"{serve().url}{CONFIGMAPS}?limit=50"
    refusal = agent.curl(after(agent.curl(url), f"{url}&labelSelector=absent"))

    assert (refusal.status_code, refusal.headers["Pagewarden-Reason"]) == (403, "query_changed")
    assert len(kubernetes.take_calls()) == 1


def test_protobuf_is_relayed_and_never_complete(serve, agent):
    page = agent.curl(f"{serve().url}{CONFIGMAPS}", "--header", "Accept: application/vnd.kubernetes.protobuf")

    assert (page.status_code, page.content[:4]) == (200, b"k8s\0")
    assert verdict(page) == ("unknown", "unreadable_page", "retry")


@pytest.mark.parametrize("value", ["false", "False", "0"])
def test_a_watch_that_is_switched_off_is_a_list(serve, agent, value):
    assert verdict(agent.curl(f"{serve().url}{CONFIGMAPS}?limit=50&watch={value}")) == MORE


def test_a_watch_streams_through(serve, agent, kubernetes):
    namespace = kubernetes.create_namespace()
    configmaps = f"/api/v1/namespaces/{namespace}/configmaps"
    kubernetes.create(["listed"], configmaps)

    # The list spends the budget. Each event must then arrive while the stream is still open.
    with agent.start_kubectl(serve(pages=1), "get", "configmaps", "-n", namespace, "--watch", "-o", "name") as kubectl:
        kubectl.wait_until(lambda: "configmap/listed" in kubectl.output(), "the list")
        for name in ("one", "two"):
            kubernetes.create([name], configmaps)
            kubectl.wait_until(lambda name=name: f"configmap/{name}" in kubectl.output(), f"event {name}")

    assert ["watch=true" in call for call in kubernetes.take_calls()] == [False, True]
