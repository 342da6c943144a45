"""Command-line clients, set up as an agent would have them: with its own token and no real credential."""

import json
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from subprocess import CompletedProcess

import httpx
import pytest

from support.process import Daemon, Home, scratch_home
from support.proxy import AGENT_TOKEN, Proxy


def verdict(response: httpx.Response) -> tuple[str, ...]:
    """Completion, reason and next step."""
    return tuple(response.headers[f"Pagewarden-{name}"] for name in ("Completion", "Reason", "Next"))


MORE = ("partial", "more_available", "continue")
COMPLETE = ("complete", "end_reached", "stop")

# All of a refusal that requests shows, and the clients built on it.
REASON_PHRASE = "page budget reached; the list is incomplete"


@dataclass(frozen=True)
class Agent:
    home: Home

    def curl(self, url: str, *options: str) -> httpx.Response:
        """Makes one request with curl. httpx only holds the answer."""
        body = self.home.path / "body"
        output = self.home.output(
            *("curl", "--disable", "--silent", "--show-error", "--oauth2-bearer", AGENT_TOKEN),
            *("--output", str(body), "--write-out", "%{http_code} %{header_json}", *options, url),
        )
        status, fields = output.split(" ", 1)
        headers = [(name, value) for name, values in json.loads(fields).items() for value in values]
        return httpx.Response(int(status), headers=headers, content=body.read_bytes())

    def gh(self, proxy: Proxy, *arguments: str) -> CompletedProcess[str]:
        return self.gh_with({"GH_HOST": httpx.URL(proxy.origin).netloc.decode()}, *arguments)

    def gh_with(self, env: Mapping[str, str], *arguments: str) -> CompletedProcess[str]:
        env = {
            **env,
            "GH_ENTERPRISE_TOKEN": AGENT_TOKEN,
            "GH_NO_UPDATE_NOTIFIER": "1",
            "GH_NO_EXTENSION_UPDATE_NOTIFIER": "1",
            "GH_TELEMETRY": "false",
            "DO_NOT_TRACK": "1",
        }
        return self.home.run("gh", *arguments, env=env)

    def kubectl(self, proxy: Proxy, *arguments: str) -> CompletedProcess[str]:
        return self.home.run(*_kubectl(proxy), *arguments)

    def start_kubectl(self, proxy: Proxy, *arguments: str) -> AbstractContextManager[Daemon]:
        return self.home.start(*_kubectl(proxy), *arguments)


def _kubectl(proxy: Proxy) -> tuple[str, ...]:
    # Over plain HTTP kubectl drops `--token`, but it sends a login that is part of the URL.
    return "kubectl", "--server", str(httpx.URL(proxy.url, username="agent", password=AGENT_TOKEN))


@pytest.fixture
def agent() -> Iterator[Agent]:
    with scratch_home() as home:
        yield Agent(home)
