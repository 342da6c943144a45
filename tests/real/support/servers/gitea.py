"""Gitea, with one private repository that has 120 issues and five labels."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from support.process import free_port, http_client, scratch_home, wait_until

ISSUES = "/api/v1/repos/dev/demo/issues"
TITLES = [f"issue {number}" for number in range(120, 0, -1)]  # as listed: newest first
LABELS = "/api/v1/repos/dev/demo/labels"
LABEL_NAMES = [f"label {number}" for number in range(5)]

CONFIG = """\
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true

[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL

[security]
INSTALL_LOCK = true

[log]
ROOT_PATH = {home}
logger.access.MODE = file
ACCESS_LOG_TEMPLATE = {{{{.Ctx.Req.URL.RequestURI}}}}

[cron.update_checker]
ENABLED = false

[actions]
ENABLED = false
"""


@dataclass
class Gitea:
    url: str
    token: str
    admin: httpx.Client
    access_log: Path
    _lines_taken: int = 0

    def take_calls(self) -> list[str]:
        """The targets that Gitea's access log has gained since this was last called."""
        # The log is written in the background. Once a marker is in it, so is all that came before.
        marker = f"/api/healthz?marker={secrets.token_hex(8)}"
        self.admin.get(marker).raise_for_status()
        wait_until(lambda: marker in self.access_log.read_text(), "Gitea's access log")
        lines = self.access_log.read_text().splitlines()
        calls, self._lines_taken = lines[self._lines_taken :], len(lines)
        return [call for call in calls if call != marker]


@pytest.fixture(scope="session")
def gitea_server() -> Iterator[Gitea]:
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with scratch_home(unprivileged=True) as home:
        config = home.path / "app.ini"
        config.write_text(CONFIG.format(port=port, home=home.path))
        config.chmod(0o666)  # Gitea adds its secrets to the file, and may be another user.
        gitea = ("gitea", "--work-path", str(home.path), "--config", str(config))
        user = (*gitea, "admin", "user")

        home.output(*gitea, "migrate")
        home.output(
            *(*user, "create", "--username", "dev", "--email", "dev@example.invalid"),
            *("--random-password", "--must-change-password=false"),
        )
        token = home.output(*user, "generate-access-token", "--username", "dev", "--scopes", "all", "--raw").strip()

        login = {"Authorization": f"token {token}"}
        with home.start(*gitea, "web") as daemon, http_client(url, headers=login) as admin:
            daemon.wait_for_ok(admin, "/api/healthz")
            admin.post("/api/v1/user/repos", json={"name": "demo", "private": True}).raise_for_status()
            for title in reversed(TITLES):
                admin.post(ISSUES, json={"title": title}).raise_for_status()
            for name in LABEL_NAMES:
                admin.post(LABELS, json={"name": name, "color": "#336699"}).raise_for_status()
            yield Gitea(url, token, admin, home.path / "access.log")


@pytest.fixture
def gitea(gitea_server: Gitea) -> Gitea:
    """The session's server, with earlier calls forgotten."""
    gitea_server.take_calls()
    return gitea_server
