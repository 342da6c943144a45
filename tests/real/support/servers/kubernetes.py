"""kube-apiserver on etcd, with 120 ConfigMaps in the namespace `demo`."""

import json
import secrets
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from support.process import Daemon, Home, free_port, http_client, scratch_home

CONFIGMAPS = "/api/v1/namespaces/demo/configmaps"
NAMES = [f"map-{number:03}" for number in range(120)]

ADMIN_TOKEN = "dummy-admin-token"
PROXY_TOKEN = "dummy-proxy-token"

# One line for each call made with the proxy's credential, written before the call is served.
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["ResponseStarted", "ResponseComplete"],
    "rules": [{"level": "Metadata", "users": ["pagewarden"]}],
}


@dataclass
class Kubernetes:
    url: str
    ca: Path
    admin: httpx.Client
    _home: Home
    _daemon: Daemon
    _etcd: str
    _lines_taken: int = 0

    def create(self, names: Sequence[str], configmaps: str = CONFIGMAPS) -> None:
        for name in names:
            self.admin.post(configmaps, json={"metadata": {"name": name}}).raise_for_status()

    def create_namespace(self, name: str = "") -> str:
        """Makes a namespace, so that a test can change things without touching `demo`."""
        name = name or f"test-{secrets.token_hex(4)}"
        self.admin.post("/api/v1/namespaces", json={"metadata": {"name": name}}).raise_for_status()
        return name

    def compact(self) -> None:
        """Drops etcd's history, which expires every `continue` token issued so far."""
        newest = self.admin.get(f"/api/v1/namespaces/{self.create_namespace()}").raise_for_status()
        self._home.output("etcdctl", "--endpoints", self._etcd, "compact", newest.json()["metadata"]["resourceVersion"])

    def take_calls(self) -> list[str]:
        """The proxy's calls that the audit log has gained since this was last called, but for API discovery."""
        lines = (self._home.path / "audit.log").read_text().splitlines()
        events, self._lines_taken = map(json.loads, lines[self._lines_taken :]), len(lines)
        return [event["requestURI"] for event in events if "objectRef" in event]

    def sent_over_http2(self, response: httpx.Response) -> bool:
        """Whether the server's HTTP/2 encoder logged this response's unique `Audit-Id`."""
        lines = self._daemon.output().splitlines()
        return any("http2: server encoding header" in line and response.headers["Audit-Id"] in line for line in lines)


@contextmanager
def _etcd(home: Home) -> Iterator[str]:
    url, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    etcd = home.start(
        "etcd",
        f"--listen-client-urls={url}",
        f"--advertise-client-urls={url}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
    )
    with etcd as daemon, http_client(url) as client:
        daemon.wait_for_ok(client, "/health")
        yield url


@contextmanager
def _apiserver(home: Home, etcd: str) -> Iterator[Kubernetes]:
    port = free_port()
    url = f"https://127.0.0.1:{port}"
    home.output("openssl", "genrsa", "-out", "accounts.key", "2048")
    (home.path / "audit.json").write_text(json.dumps(AUDIT_POLICY))
    (home.path / "tokens.csv").write_text(f"{ADMIN_TOKEN},admin,1\n{PROXY_TOKEN},pagewarden,2\n")
    apiserver = home.start(
        "kube-apiserver",
        f"--etcd-servers={etcd}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        "--cert-dir=.",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        f"--service-account-issuer={url}",
        "--service-account-key-file=accounts.key",
        "--service-account-signing-key-file=accounts.key",
        "--token-auth-file=tokens.csv",
        "--anonymous-auth=false",
        "--audit-policy-file=audit.json",
        "--audit-log-path=audit.log",
        "--audit-log-mode=blocking-strict",
        "--watch-cache=false",  # The cache would go on serving a snapshot that etcd has dropped.
        env={"GODEBUG": "http2debug=1"},
    )
    with apiserver as daemon:
        # The server makes up a CA, and writes it with its own certificate just before the key.
        daemon.wait_until((home.path / "apiserver.key").exists, "a certificate")
        ca = home.path / "apiserver.crt"
        trust = ssl.create_default_context(cafile=ca)
        with http_client(url, verify=trust, headers={"Authorization": f"Bearer {ADMIN_TOKEN}"}) as admin:
            daemon.wait_for_ok(admin, "/readyz")
            yield Kubernetes(url, ca, admin, home, daemon, etcd)


@pytest.fixture(scope="session")
def kubernetes_server() -> Iterator[Kubernetes]:
    with scratch_home() as home, _etcd(home) as etcd, _apiserver(home, etcd) as server:
        server.create_namespace("demo")
        server.create(NAMES)
        yield server


@pytest.fixture
def kubernetes(kubernetes_server: Kubernetes) -> Kubernetes:
    """The session's server, with earlier calls forgotten."""
    kubernetes_server.take_calls()
    return kubernetes_server
