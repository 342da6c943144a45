"""Runs programs apart from the user's own settings, with a limit on every wait."""

import os
import pwd
import random
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

PATIENCE = 60  # seconds

# Below the ephemeral range, so that no outgoing connection takes a port before its server does.
_ports = iter(random.sample(range(20_000, 30_000), k=10_000))


def free_port() -> int:
    """A loopback port that is free now and was not handed out before."""
    for port in _ports:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise RuntimeError("no free port is left")


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE} s for {what}")
        time.sleep(0.05)


def http_client(base_url: str = "", **options: Any) -> httpx.Client:
    """A client for setting things up. It ignores proxy variables and `.netrc`."""
    return httpx.Client(base_url=base_url, trust_env=False, timeout=PATIENCE, **options)


@dataclass(frozen=True)
class Daemon:
    process: subprocess.Popen[bytes]
    log: Path

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait_until(self, condition: Callable[[], bool], what: str) -> None:
        """Fails with the end of the log if the program exits or takes too long."""
        try:
            wait_until(lambda: condition() or self.process.poll() is not None, what)
            if self.process.returncode is not None:
                raise ChildProcessError(f"exit status {self.process.returncode} while waiting for {what}")
        except OSError as error:
            error.add_note(f"{self.log.name} ends:\n{self.output()[-4000:]}")
            raise

    def wait_for_ok(self, client: httpx.Client, url: str) -> None:
        def ok() -> bool:
            try:
                return client.get(url).is_success
            except httpx.TransportError:
                return False

        self.wait_until(ok, url)


@dataclass(frozen=True)
class Home:
    """A scratch directory, and the only home and environment that the programs run in it see."""

    path: Path
    user: pwd.struct_passwd | None = None

    def run(self, *command: str | Path, env: Mapping[str, str] = {}) -> subprocess.CompletedProcess[str]:
        options = self._options(env)
        return subprocess.run(command, check=False, capture_output=True, text=True, timeout=PATIENCE, **options)

    def output(self, *command: str | Path) -> str:
        """The output of a command that has to succeed."""
        result = self.run(*command)
        assert result.returncode == 0, f"{command} failed:\n{result.stdout}{result.stderr}"
        return result.stdout

    @contextmanager
    def start(self, *command: str | Path, env: Mapping[str, str] = {}) -> Iterator[Daemon]:
        """Runs a program in the background until the block ends."""
        log = self.path / f"{Path(command[0]).name}.log"
        with log.open("wb") as sink:
            process = subprocess.Popen(command, stdout=sink, stderr=sink, **self._options(env))
        try:
            yield Daemon(process, log)
        finally:
            try:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(10)
            finally:
                process.kill()
                process.wait(PATIENCE)

    def _options(self, env: Mapping[str, str]) -> dict[str, Any]:
        env = {"PATH": os.environ["PATH"], "HOME": str(self.path), **env}
        options = {"cwd": self.path, "stdin": subprocess.DEVNULL}
        if self.user is None:
            return {**options, "env": env}
        identity = {"user": self.user.pw_uid, "group": self.user.pw_gid, "extra_groups": []}
        return {**options, **identity, "env": {**env, "USER": self.user.pw_name}}


@contextmanager
def scratch_home(*, unprivileged: bool = False) -> Iterator[Home]:
    """A home that is removed afterwards. Under root, an `unprivileged` one runs its programs as `nobody`."""
    user = pwd.getpwnam("nobody") if unprivileged and os.geteuid() == 0 else None
    # `nobody` may be unable to enter $TMPDIR.
    with tempfile.TemporaryDirectory(prefix="pagewarden-", dir="/tmp" if user else None) as path:
        if user:
            os.chown(path, user.pw_uid, user.pw_gid)
        yield Home(Path(path), user)
