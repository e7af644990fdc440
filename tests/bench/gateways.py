"""Each gateway, started on one core in front of the mock provider."""

import contextlib
import http.client
import json
import os
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

RELEASE = Path(__file__).parents[2] / "target/dist"
BENCH, MOCK_PORT, PORT = RELEASE / "bench", 9900, 4101
MOCK = f"http://127.0.0.1:{MOCK_PORT}"
SAME, TRANSLATED, KEY = "gpt-4o-mini", "claude-sonnet-4-5", "sk-the-callers-key-of-the-benchmark"
PATH = f"{os.environ['PATH']}:/usr/sbin"

NGINX = f"""daemon off; master_process off; pid nginx.pid;
events {{ worker_connections 4096; }}
http {{
  access_log off;
  client_max_body_size 32m;
  client_body_buffer_size 1m;
  keepalive_requests 1000000;
  upstream mock {{ server 127.0.0.1:{MOCK_PORT}; keepalive 128; keepalive_requests 1000000; }}
  server {{
    listen 127.0.0.1:{PORT} backlog=4096;
    location / {{
      proxy_pass http://mock; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off;
    }}
  }}
}}"""


@contextlib.contextmanager
def running(command, core, files=(), **variables):
    """Runs in an empty folder that gets `files`, with none of the user's environment."""
    with tempfile.TemporaryDirectory() as home, open(Path(home, "log"), "w") as log:
        for name, content in dict(files).items():
            Path(home, name).parent.mkdir(parents=True, exist_ok=True)
            Path(home, name).write_text(content if isinstance(content, str) else json.dumps(content))
        env = {"PATH": PATH, "HOME": home, "WAYPOST_HOME": home, **variables}
        pinned = ["taskset", "-c", str(core), *map(str, command)]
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
        return call("/v1/chat/completions", question())[0] == 200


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

    def load(self, workload, model=SAME, *more):
        """Fails if any answer is wrong."""
        url = f"http://127.0.0.1:{PORT}/v1/chat/completions"
        command = [BENCH, "load", workload, "--url", url, "--model", model, "--pid", self.process.pid, *more]
        return json.loads(subprocess.check_output([*map(str, command), "-H", f"authorization: Bearer {KEY}"]))


@contextlib.contextmanager
def serving(command, files=(), **variables):
    started = time.monotonic()
    with running(command, os.cpu_count() - 1, files, **variables) as process:
        while not answers():
            if process.poll() is not None or time.monotonic() > started + 120:
                raise SystemExit(f"{command[0]} never answered")
            time.sleep(0.002)
        yield Gateway(process, (time.monotonic() - started) * 1000)


def providers(folder="ok"):
    return {
        f"{folder}-chat": {"base_url": f"{MOCK}/{folder}/v1", "api_key": "sk-mock"},
        f"{folder}-claude": {"base_url": f"{MOCK}/{folder}", "api_key": "sk-mock", "api_mode": "anthropic_messages"},
    }


def waypost(files=(), **config):
    """Its settings are the defaults, so the log, the metrics and the ledger are on."""
    priced = {"cost": {"input": 0.15, "output": 0.6}}
    routes = {
        SAME: [{"provider": "ok-chat", "model": SAME, **priced}],
        TRANSLATED: [{"provider": "ok-claude", "model": TRANSLATED, **priced}],
    }
    config = {"providers": providers(), "routes": routes, **config}
    return serving([RELEASE / "waypost", "serve", "--listen", PORT], {"config.yaml": config, **dict(files)})


def nginx():
    return serving(["nginx", "-e", "stderr", "-p", ".", "-c", "nginx.conf"], {"nginx.conf": NGINX})


def smg():
    address = ["--host", "127.0.0.1", "--port", PORT, "--prometheus-host", "127.0.0.1"]
    return serving(["smg", "launch", "--backend", "openai", "--worker-urls", MOCK, "--log-level", "warn", *address])


def litellm():
    upstreams = {SAME: ("openai", f"{MOCK}/v1"), TRANSLATED: ("anthropic", MOCK)}
    models = [
        {"model_name": name, "litellm_params": {"model": f"{kind}/{name}", "api_base": url, "api_key": "sk-mock"}}
        for name, (kind, url) in upstreams.items()
    ]
    command = ["litellm", "--config", "config.yaml", "--host", "127.0.0.1", "--port", PORT, "--telemetry", "False"]
    variables = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": KEY}
    return serving(command, {"config.yaml": {"model_list": models}}, **variables)


def is_installed(program):
    return shutil.which(program, path=PATH) is not None
