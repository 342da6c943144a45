"""Runs the proxy with one of the example policies."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
import tomli_w

from support.process import free_port, http_client, scratch_home

POLICIES = Path(__file__).parents[3] / "policy"
AGENT_TOKEN = "dummy-agent-token"


@dataclass(frozen=True)
class Proxy:
    origin: str
    upstream: str

    @property
    def url(self) -> str:
        """The base URL that an agent gives its client."""
        return f"{self.origin}/{self.upstream}"

    def report(self) -> dict[str, Any]:
        """The boundary report of the one query that the agent has made."""
        with http_client(self.origin, headers={"Pagewarden-Token": AGENT_TOKEN}) as client:
            response = client.get("/_pagewarden/report", headers={"Accept": "application/json"})
        reports: list[dict[str, Any]] = response.raise_for_status().json()["traversals"]
        assert len(reports) == 1, reports
        return reports[0]


@dataclass(frozen=True)
class Launcher:
    running: ExitStack

    def __call__(
        self, name: str, *, upstream: Mapping[str, str], env: Mapping[str, str], budget: Mapping[str, int]
    ) -> Proxy:
        """Serves `policy/NAME.toml`, with these keys of upstream NAME and of the traversal budget replaced."""
        address = f"127.0.0.1:{free_port()}"
        policy = tomllib.loads((POLICIES / f"{name}.toml").read_text())
        policy["listen"] = address
        policy["upstreams"][name].update(upstream)
        policy["budget"]["traversal"].update(budget)

        home = self.running.enter_context(scratch_home())
        (home.path / "pagewarden.toml").write_text(tomli_w.dumps(policy))
        serve = home.start(os.environ["PAGEWARDEN"], "serve", env={"AGENT_TOKEN": AGENT_TOKEN, **env})
        daemon = self.running.enter_context(serve)
        # Pytest shows this if the test fails.
        self.running.callback(lambda: print(daemon.output()))
        with http_client(f"http://{address}") as client:
            daemon.wait_for_ok(client, "/_pagewarden/health")
        return Proxy(f"http://{address}", name)


@pytest.fixture
def launch_proxy() -> Iterator[Launcher]:
    """Starts proxies that have no state yet, and stops them after the test."""
    with ExitStack() as running:
        yield Launcher(running)
