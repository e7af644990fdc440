"""Each gateway, started on one core in front of the mock provider."""

import contextlib
import http.client
import json
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

WAYPOST, BENCH = os.environ["WAYPOST_BINARY"], Path(__file__).parents[2] / "target/release/bench"
MOCK_PORT, TLS_PORT, PORT = 9900, 9943, 4101
MOCK, TLS_MOCK = f"http://127.0.0.1:{MOCK_PORT}", f"https://127.0.0.1:{TLS_PORT}"
SAME, TRANSLATED, KEY = "gpt-4o-mini", "claude-sonnet-4-5", "sk-the-callers-key-of-the-benchmark"
CHAT, MESSAGES = "/v1/chat/completions", "/v1/messages"
LIMITS = {"rpm": 100_000_000, "tpm": 1_000_000_000, "budget": {"usd": 1_000_000, "per": "month"}}
PATH = f"{os.environ['PATH']}:/usr/sbin"
# Every process gets these, if they are set: the mock's certificate, and where an instrumented build writes its profile.
INHERITED = ["SSL_CERT_FILE", "LLVM_PROFILE_FILE"]
NGINX = ["nginx", "-e", "stderr", "-p", ".", "-c", "nginx.conf"]


def nginx_files(listen, upstream, more=""):
    scheme, address = upstream.split("://")
    config = f"""daemon off; master_process off; pid nginx.pid;
events {{ worker_connections 4096; }}
http {{
  access_log off; {more}
  client_max_body_size 32m;
  client_body_buffer_size 1m;
  keepalive_requests 1000000;
  upstream mock {{ server {address}; keepalive 128; keepalive_requests 1000000; }}
  server {{
    listen 127.0.0.1:{listen} backlog=4096;
    location / {{
      proxy_pass {scheme}://mock; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off;
    }}
  }}
}}"""
    return {"nginx.conf": config}


@contextlib.contextmanager
def running(command, cores, files=(), **variables):
    """Runs in an empty folder that gets `files`, with none of the user's environment."""
    with tempfile.TemporaryDirectory() as home, open(Path(home, "log"), "w") as log:
        for name, content in dict(files).items():
            Path(home, name).parent.mkdir(parents=True, exist_ok=True)
            Path(home, name).write_text(content if isinstance(content, str) else json.dumps(content))
        inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
        env = {"PATH": PATH, "HOME": home, "WAYPOST_HOME": home, **inherited, **variables}
        pinned = ["taskset", "-c", str(cores), *map(str, command)]
        process = subprocess.Popen(pinned, cwd=home, env=env, stdout=log, stderr=log)
        try:
            yield process
        finally:
            if process.poll() is not None:
                print(Path(home, "log").read_text()[-2000:])
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(30)
            process.kill()


@contextlib.contextmanager
def mock_provider():
    """On the first core. nginx serves it over TLS too."""
    with tempfile.TemporaryDirectory() as folder:
        key, certificate = f"{folder}/key.pem", f"{folder}/cert.pem"
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mock"
        request += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
        subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
        os.environ["SSL_CERT_FILE"] = certificate
        tls = f"ssl_protocols TLSv1.3; ssl_certificate {certificate}; ssl_certificate_key {key};"
        files = nginx_files(f"{TLS_PORT} ssl", MOCK, tls)
        with running([BENCH, "upstream", "--port", MOCK_PORT], 0), running(NGINX, 0, files):
            yield


def call(path, body=None):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", PORT, timeout=60)) as connection:
        headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def question(model=SAME, text="Hi", **fields):
    return {"model": model, "max_tokens": 512, "messages": [{"role": "user", "content": text}], **fields}


def answers():
    with contextlib.suppress(OSError):
        return call(CHAT, question())[0] == 200


@dataclass
class Gateway:
    process: subprocess.Popen
    ready_ms: float

    def status(self, field):
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))

    def mib(self, field="VmRSS"):
        return self.status(field) / 1024

    def open_files(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def metric(self, name):
        return sum(float(line.split()[-1]) for line in call("/metrics")[1].splitlines() if line.startswith(name))

    def load(self, workload, model=SAME, *more, path=CHAT):
        """Fails if any answer is wrong."""
        url = f"http://127.0.0.1:{PORT}{path}"
        command = [BENCH, "load", workload, "--url", url, "--model", model, "--pid", self.process.pid, *more]
        return json.loads(subprocess.check_output([*map(str, command), "-H", f"authorization: Bearer {KEY}"]))


@contextlib.contextmanager
def serving(command, files=(), cores=1, **variables):
    started, last = time.monotonic(), os.cpu_count() - 1
    with running(command, f"{last + 1 - cores}-{last}", files, **variables) as process:
        while not answers():
            if process.poll() is not None or time.monotonic() > started + 120:
                raise SystemExit(f"{command[0]} never answered")
            time.sleep(0.002)
        yield Gateway(process, (time.monotonic() - started) * 1000)


def providers(folder="ok", mock=MOCK):
    return {
        f"{folder}-chat": {"base_url": f"{mock}/{folder}/v1", "api_key": "sk-mock"},
        f"{folder}-claude": {"base_url": f"{mock}/{folder}", "api_key": "sk-mock", "api_mode": "anthropic_messages"},
    }


def waypost(files=(), program=WAYPOST, cores=1, tls=False, **config):
    """Its settings are the defaults, so the log, the metrics and the ledger are on. `tls` also adds a budgeted key."""
    priced = {"cost": {"input": 0.15, "output": 0.6}}
    routes = {
        SAME: [{"provider": "ok-chat", "model": SAME, **priced}],
        TRANSLATED: [{"provider": "ok-claude", "model": TRANSLATED, **priced}],
    }
    production = {"providers": providers(mock=TLS_MOCK), "keys": {"caller": {"key": KEY, **LIMITS}}} if tls else {}
    config = {"providers": providers(), "routes": routes, **production, **config}
    return serving([program, "serve", "--listen", PORT], {"config.yaml": config, **dict(files)}, cores)


def everything_on(**config):
    """With a team, budgets for it, its key and its users, and a Python guard on the tools that models call."""
    guard = 'def register(ctx):\n    ctx.register_hook("pre_tool_call", lambda **_: None)\n'
    files = {"plugins/guard/__init__.py": guard, "plugins/guard/plugin.yaml": {"name": "guard"}}
    teams = {"all": {**LIMITS, "user_budget": LIMITS["budget"]}}
    keys = {"caller": {"key": KEY, "team": "all", **LIMITS}}
    return waypost(files, teams=teams, keys=keys, plugins={"enabled": ["guard"]}, **config)


def nginx(tls=False):
    return serving(NGINX, nginx_files(PORT, TLS_MOCK if tls else MOCK, "proxy_ssl_protocols TLSv1.3;"))


def busbar(cores=1):
    protocols = {SAME: "openai", TRANSLATED: "anthropic"}
    config = {
        "listen": f"127.0.0.1:{PORT}",
        "providers": {protocol: {"api_key": {"env": "KEY"}} for protocol in protocols.values()},
        "models": {model: {"provider": protocol} for model, protocol in protocols.items()},
    }
    catalog = {protocol: {"protocol": protocol, "base_url": f"{MOCK}/ok"} for protocol in protocols.values()}
    variables = {"BUSBAR_CONFIG": "busbar.yaml", "BUSBAR_PROVIDERS": "providers.yaml", "KEY": "sk-mock"}
    files = {"busbar.yaml": config, "providers.yaml": catalog}
    return serving(["busbar"], files, cores, BUSBAR_WORKER_THREADS=str(cores), **variables)


def smg():
    address = ["--host", "127.0.0.1", "--port", PORT, "--prometheus-host", "127.0.0.1"]
    return serving(["smg", "launch", "--backend", "openai", "--worker-urls", MOCK, "--log-level", "warn", *address])


def litellm():
    """Its Rust path is on. That path serves only Messages."""
    upstreams = {SAME: ("openai", f"{MOCK}/v1"), TRANSLATED: ("anthropic", MOCK)}
    models = [
        {"model_name": name, "litellm_params": {"model": f"{kind}/{name}", "api_base": url, "api_key": "sk-mock"}}
        for name, (kind, url) in upstreams.items()
    ]
    command = ["litellm", "--config", "config.yaml", "--host", "127.0.0.1", "--port", PORT, "--telemetry", "False"]
    variables = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": KEY, "LITELLM_RUST": "1"}
    return serving(command, {"config.yaml": {"model_list": models}}, **variables)
