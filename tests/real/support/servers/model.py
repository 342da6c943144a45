"""Serves the models in `support.models`, on loopback, to a caller that has the real credential."""

import json
import ssl
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import pytest

from support.models import ROUTES, Request
from support.process import scratch_home
from support.proxy import AGENT_TOKEN

MODEL_SECRET = "dummy-model-secret"

# Go programs never use a proxy for a loopback address, so gh needs an upstream with a name. Nothing looks this one up:
# the model is also Pagewarden's outbound proxy, and answers a CONNECT to it by starting TLS itself.
HOST = "model.example.test"


class Model(ThreadingHTTPServer):
    def __init__(self, certificate: Path, key: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.ca = certificate
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate, key)
        self.calls: list[str] = []


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Model
    scheme = "http"

    def handle(self) -> None:
        with ExitStack() as self.opened:
            super().handle()

    def do_CONNECT(self) -> None:
        self.server.calls.append(f"CONNECT {self.path}")
        self.send_response(200)
        self.end_headers()
        self.rfile.close()
        self.request = self.opened.enter_context(self.server.tls.wrap_socket(self.request, server_side=True))
        self.setup()
        self.scheme, self.close_connection = "https", False

    def do_GET(self) -> None:
        self.server.calls.append(f"{self.command} {self.path}")
        target = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        fields = dict(parse_qsl(target.query)) | (json.loads(body) if body.startswith("{") else dict(parse_qsl(body)))

        if MODEL_SECRET not in str(self.headers) or AGENT_TOKEN in f"{self.path}{self.headers}{body}":
            self._answer(401, {"message": "the model wants the real credential, and no other"})
        elif route := ROUTES.get(f"{self.command} {target.path}"):
            request = Request(f"{self.scheme}://{self.headers['Host']}{target.path}", fields)
            self._answer(200, route(request), **request.answer_headers)
        else:
            self._answer(404, {"message": "the model has no such route"})

    do_POST = do_GET

    def _answer(self, status: int, document: Any, **headers: str) -> None:
        body = json.dumps(document).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture(scope="session")
def model_server() -> Iterator[Model]:
    with scratch_home() as home:
        home.output(
            *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"),
            *("-subj", f"/CN={HOST}", "-addext", f"subjectAltName=DNS:{HOST}"),
            *("-addext", "basicConstraints=critical,CA:FALSE", "-out", "cert.pem", "-keyout", "key.pem"),
        )
        with Model(home.path / "cert.pem", home.path / "key.pem") as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            yield server
            server.shutdown()


@pytest.fixture
def model(model_server: Model) -> Model:
    """The session's server, with earlier calls forgotten."""
    model_server.calls.clear()
    return model_server
