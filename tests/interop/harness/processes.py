"""The binary under test, and other programs that a test starts."""

import contextlib
import json
import os
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

TOOLS = Path(os.environ["WAYPOST_TOOLS"])
QUIET = {"AWS_EC2_METADATA_DISABLED": "true", "DO_NOT_TRACK": "1", "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(what, holds, seconds=60):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if found := holds():
                return found
        time.sleep(0.02)
    raise AssertionError(f"never saw: {what}")


def run(command, home, **variables):
    """Runs a program to its end in a home of its own, and returns what it printed."""
    env = {**QUIET, "HOME": str(home), **variables}
    done = subprocess.run(
        command, cwd=home, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextlib.contextmanager
def running(command, home, **variables):
    """Keeps a server running. Its output goes to `log` in its home."""
    with open(home / "log", "a") as log:
        env = {**QUIET, "HOME": str(home), **variables}
        process = subprocess.Popen(command, cwd=home, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()


class Waypost:
    def __init__(self, home, port, process):
        self.home, self.url, self.process = home, f"http://127.0.0.1:{port}", process

    def call(self, method, path, body=None, headers=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers or {}, method=method)
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.loads(response.read() or "null")

    def forget_failures(self):
        self.call("DELETE", "/admin/health")

    def log(self):
        return (self.home / "log").read_text()


@contextlib.contextmanager
def serving(home, config, port=None, **variables):
    (home / "config.yaml").write_text(json.dumps(config, indent=1))
    port = port or free_port()
    command = [os.environ["WAYPOST_BINARY"], "serve", "--listen", f"127.0.0.1:{port}"]
    with running(
        command, home, **{"WAYPOST_HOME": str(home), "WAYPOST__SERVER__DRAIN_DELAY": "0", **variables}
    ) as process:
        waypost = Waypost(home, port, process)

        def ready():
            assert process.poll() is None, waypost.log()
            return waypost.call("GET", "/readyz")

        eventually("Waypost ready", ready)
        yield waypost
