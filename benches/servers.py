"""The upstream and the three proxies, each a process held to one core."""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

HERE = Path(__file__).resolve().parent
SECRET, TOKEN = "bench-secret-Zq8xW3kP0vLm7RtY", "bench-agent-2nB5cJ9hF4dS7uE1"
PROXY_CORE, LOAD_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))

# nginx is at its best on large pages when glibc keeps freed buffers.
NGINX_ENV = {"MALLOC_TRIM_THRESHOLD_": str(1 << 28), "MALLOC_MMAP_THRESHOLD_": str(1 << 24)}
NGINX = """{modules} daemon off; master_process off; pid nginx-{port}.pid; error_log stderr;
events {{ worker_connections 1024; }}
http {{
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
  uwsgi_temp_path temp; scgi_temp_path temp; keepalive_requests 100000000; map_hash_bucket_size 128;
  {body}
}}"""
# nginx does not read a POST's body, so a GraphQL request repeats its cursor in a header.
UPSTREAM = """access_log off; sendfile on; tcp_nopush on; open_file_cache max=400;
  types {{ application/xml xml; application/octet-stream bin; }} default_type application/json;
  map $http_accept_encoding $coding {{ gzip gzip; deflate deflate; br br; zstd zstd; }}
  map $http_authorization $refused {{ default 1; "Bearer {secret}" 0; "~^AWS4-HMAC-SHA256 Credential=bench/" 0; }}
  server {{ listen 127.0.0.1:{port}; listen 127.0.0.1:{tls_port} ssl; listen 127.0.0.1:{http2_port} ssl http2;
    root pages; ssl_certificate upstream.pem; ssl_certificate_key upstream.key;
    if ($refused) {{ return 401; }}
    add_header Content-Encoding $coding;
    error_page 405 =200 $uri;
    rewrite ^/(\\w+)/(json|guessed)$ /$1/at-$arg_cursor.json$coding break;
    rewrite ^/(\\w+)/(xml|graphql)$ /$1/at-$arg_cursor$http_x_cursor.$2 break; }}"""
FORWARD = """upstream up {{ server 127.0.0.1:{upstream}; keepalive 64; keepalive_requests 100000000; }}
  proxy_http_version 1.1; proxy_set_header Connection ""; proxy_set_header Authorization "Bearer {secret}";
  proxy_buffer_size 64k; proxy_buffers 16 64k; proxy_busy_buffers_size 512k; proxy_max_temp_file_size 0;
  client_max_body_size 0; proxy_request_buffering off; access_log access.log;"""
PLAIN = FORWARD + "server {{ listen 127.0.0.1:{port}; location /api/ {{ proxy_pass http://up/; }} }}"
LUA = (
    FORWARD
    + """lua_package_path "{here}/?.lua;;"; lua_shared_dict counters 4m;
  init_by_lua_block {{ require "inspect" }}
  server {{ listen 127.0.0.1:{port};
    location /api/ {{ content_by_lua_block {{ require("inspect")() }} }}
    location /_up/api/ {{ internal; proxy_pass http://up/; }} }}"""
)
LUA_MODULES = "".join(f"load_module /usr/lib/nginx/modules/{name}_module.so;" for name in ("ndk_http", "ngx_http_lua"))

POLICY = """listen = "{scheme}://127.0.0.1:{port}"
state_dir = "state"
budget.run = {{ requests = 1000000000, pages = 1000000000, records = 1000000000000 }}
budget.traversal = {{ pages = 1000, records = 1000000 }}
{agents}
[upstreams.api]
{address}
credential = {{ {credential}, secret = {{ env = "SECRET" }} }}
graphql = [{{ route = "POST /{{size}}/graphql" }}]
"""
BEARER = 'kind = "bearer"'
SIGV4 = 'kind = "aws_sigv4", access_key_id = "bench", region = "us-east-1", service = "execute-api"'
RULE = """[[upstreams.api.lists]]
route = "GET /{{size}}/{format}"
format = "{format}"
cursor = "query:cursor"
records = "body:/data"
id = "/id"
next = "body:/next_cursor"
end = "no_next"
"""
XML_PAGE = 'valid = { at = "body:/has_more", present = true }\n'


def agents(count: int) -> list[str]:
    """The tokens of that many agents besides the usual one."""
    return [f"{TOKEN}-{number:08}" for number in range(count)]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@dataclass(frozen=True)
class Server:
    pid: int
    port: int
    launched: float
    policy: Path | None = None
    scheme: str = "http"

    def cpu_us(self) -> float:
        """From the process's own clock, as clock_getcpuclockid(3) names it. /proc counts only whole ticks."""
        return time.clock_gettime_ns(~self.pid << 3 | 2) / 1000

    def resident_mib(self) -> float:
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / (1 << 20)


def peak_mib(pid: int) -> float:
    """0 once the process has ended."""
    return sum(int(kib) / 1024 for kib in re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()))


@contextmanager
def serving(
    cores: Collection[int], port: int, command: Sequence[str | Path], env: Mapping[str, str], policy: Path | None = None
) -> Iterator[Server]:
    with tempfile.TemporaryFile() as log:
        launched = time.perf_counter()
        pinned = ["taskset", "-c", ",".join(map(str, cores)), *command]
        process = subprocess.Popen(pinned, stdout=log, stderr=log, env={"PATH": os.environ["PATH"], **env})
        try:
            while not is_listening(port):
                if process.poll() is not None or time.perf_counter() > launched + 30:
                    log.seek(0)
                    sys.exit(f"{command[0]} did not start: {log.read().decode()}")
                time.sleep(0.0005)
            yield Server(process.pid, port, launched, policy)
        finally:
            process.kill()
            process.wait()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@dataclass(frozen=True)
class Site:
    """A scratch folder that holds `pages`, and the servers that run in it."""

    binary: Path
    folder: Path
    port: int = field(default_factory=free_port)
    tls_port: int = field(default_factory=free_port)
    http2_port: int = field(default_factory=free_port)

    @property
    def origin(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def upstream(self) -> AbstractContextManager[Server]:
        certificate = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=bench"
            " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
            " -keyout upstream.key -out upstream.pem"
        )
        subprocess.run(certificate.split(), cwd=self.folder, check=True, capture_output=True)
        return self._nginx(LOAD_CORE, self.port, UPSTREAM)

    def another_upstream(self, port: int, body: str, modules: str = "") -> AbstractContextManager[Server]:
        return self._nginx(LOAD_CORE, port, body, modules)

    def proxy(self, name: str) -> AbstractContextManager[Server]:
        if name == "pagewarden":
            return self.pagewarden()
        return self._nginx(PROXY_CORE, free_port(), *((LUA, LUA_MODULES) if name == "lua" else (PLAIN,)))

    def _nginx(self, core: int, port: int, body: str, modules: str = "") -> AbstractContextManager[Server]:
        ports = {"upstream": self.port, "tls_port": self.tls_port, "http2_port": self.http2_port}
        body = body.format(port=port, secret=SECRET, here=HERE, **ports)
        config = self.folder / f"nginx-{port}.conf"
        config.write_text(NGINX.format(modules=modules, port=port, body=body))
        return serving({core}, port, ["nginx", "-e", "stderr", "-p", self.folder, "-c", config], NGINX_ENV)

    @contextmanager
    def pagewarden(
        self,
        *,
        tls: bool = False,
        http2: bool = False,
        scheme: str = "http",
        credential: str = BEARER,
        tokens: Sequence[str] = (),
        upstream_keys: str = "",
        more_policy: str = "",
        env: Mapping[str, str] = {},
        cores: Collection[int] = (PROXY_CORE,),
    ) -> Iterator[Server]:
        """`tls` and `http2` are how it reaches the upstream, and `scheme` is how agents reach it."""
        port, address = free_port(), f'url = "{self.origin}"'
        if tls:
            address = f'url = "https://127.0.0.1:{self.http2_port if http2 else self.tls_port}"'
            address += f"\nca = {json.dumps(f'{self.folder}/upstream.pem')}"
        agents = {"TOKEN": TOKEN} | {f"TOKEN{number}": token for number, token in enumerate(tokens)}
        named = "\n".join(f'agents.{name.replace("TOKEN", "bench")}.token.env = "{name}"' for name in agents)
        head = POLICY.format(scheme=scheme, port=port, agents=named, address=address, credential=credential)
        rules = "".join(RULE.format(format=name) for name in ("json", "xml")) + XML_PAGE
        with tempfile.TemporaryDirectory(dir=self.folder) as home:
            policy = Path(home, "pagewarden.toml")
            policy.write_text(head + upstream_keys + rules + more_policy)
            command: list[str | Path] = [self.binary, "serve", "--policy", policy]
            with serving(cores, port, command, {"SECRET": SECRET, **agents, **env}, policy) as server:
                yield replace(server, scheme=scheme)

    def output(self, *arguments: str) -> str:
        """What a command of the binary prints."""
        return subprocess.check_output([self.binary, *arguments], text=True, env={"SECRET": SECRET, "TOKEN": TOKEN})
