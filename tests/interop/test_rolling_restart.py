"""Two replicas behind nginx are replaced in turn under streaming load, and nothing is lost."""

import contextlib
import itertools
import json
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from harness.processes import eventually, free_port, run, running, serving
from harness.provider import Reply
from harness.stores import Postgres, Redis, started

CLIENTS, WORDS = 16, 10
ADMIN = {"authorization": "Bearer admin"}
QUESTION = {"stream": True, "max_tokens": 20, "messages": [{"role": "user", "content": "hi"}]}
# nginx never retries here, so it hides no failure. Like a cluster's balancer, it sees a change only when it is told.
NGINX = """
daemon off; pid nginx.pid; error_log stderr; user root root;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    upstream replicas {{ {servers} keepalive 16; }}
    server {{
        listen 127.0.0.1:{port};
        location / {{
            proxy_pass http://replicas; proxy_next_upstream off; proxy_buffering off;
            proxy_http_version 1.1; proxy_set_header Connection ""; proxy_set_header Host $http_host;
        }}
    }}
}}
"""


def slow_stream(_call):
    """A one-cent stream that outlasts `drain_delay`, so a replica that did not drain its streams would cut it."""
    words = [{"choices": [{"delta": {"content": "word "}}]}] * WORDS
    usage = {"prompt_tokens": 7, "completion_tokens": WORDS}
    end = {"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage}
    reply = Reply.events([*words, end], end="data: [DONE]\n\n")
    reply.pause = 0.25
    return reply


def stream(url, request_id):
    headers = {"authorization": "Bearer caller", "x-request-id": request_id}
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(QUESTION).encode(), headers), timeout=30) as it:
        text = it.read().decode()
    assert text.count("word ") == WORDS and text.endswith("data: [DONE]\n\n") and '"error"' not in text, text
    return request_id


def usage(replica):
    return replica.call("GET", "/admin/usage", None, ADMIN)


def is_unready(replica):
    try:
        replica.call("GET", "/readyz")
    except urllib.error.HTTPError as error:
        return error.status == 503


def test_a_rolling_restart_loses_no_request_and_no_ledger_entry(mock, tmp_path):
    mock.script(paid=slow_stream)
    port, homes, finished, served = free_port(), itertools.count(), threading.Event(), []
    with contextlib.ExitStack() as stack:
        redis, postgres = (stack.enter_context(started(kind)) for kind in (Redis, Postgres))
        config = {
            "model": {"provider": "paid", "default": "m"},
            "providers": {"paid": {"base_url": f"{mock.url}/paid/v1", "api_key": "k", "cost": {"output": 1000}}},
            "server": {"admin_key": "admin"},
            "keys": {"caller": {"key": "caller", "budget": {"usd": 1000, "per": "total"}}},
            "store": {"database_url": postgres.url, "redis_url": redis.url},
        }

        def start():
            home = tmp_path / f"replica-{next(homes)}"
            home.mkdir()
            return stack.enter_context(serving(home, config, WAYPOST__SERVER__DRAIN_DELAY="2s"))

        def balance(replicas):
            servers = " ".join(f"server {it.url.removeprefix('http://')};" for it in replicas)
            (tmp_path / "nginx.conf").write_text(NGINX.format(servers=servers, port=port))

        def client(number):
            time.sleep(number * 0.15)
            for turn in itertools.takewhile(lambda _: not finished.is_set(), range(40)):
                served.append(stream(f"http://127.0.0.1:{port}/v1/chat/completions", f"r{number}-{turn}"))

        old = [start(), start()]
        live = list(old)
        balance(live)
        command = ["/usr/sbin/nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
        stack.enter_context(running(command, tmp_path))
        eventually("nginx", lambda: urllib.request.urlopen(f"http://127.0.0.1:{port}/readyz", timeout=5).read())

        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(client, number) for number in range(CLIENTS)]
            try:
                eventually("a steady load", lambda: len(served) >= CLIENTS)
                for at, replica in enumerate(old):
                    live[at] = start()
                    replica.process.terminate()
                    eventually("failing readiness", lambda it=replica: is_unready(it), seconds=5)
                    time.sleep(0.5)  # The balancer lags, and sends it new requests meanwhile.
                    balance(live)
                    run([*command, "-s", "reload"], tmp_path)
                    assert replica.process.wait(30) == 0
                eventually("the new replicas at work", lambda: all('"request"' in it.log() for it in live))
            finally:
                finished.set()
        for it in clients:
            it.result()

        assert len(served) == len(mock.calls) and all('"request"' in it.log() for it in old)
        eventually("the whole ledger", lambda: usage(live[0])["requests"] >= len(served))
        entries = live[0].call("GET", "/admin/requests?limit=1000", None, ADMIN)["requests"]
        assert sorted((it["id"], it["outcome"]) for it in entries) == sorted((it, "ok") for it in served)
        assert usage(live[0])["cost_usd"] == len(served) / 100
