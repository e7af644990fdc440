"""Stress tests: `flood` sends more than the memory budget allows, and `soak` runs for a long time under faults."""

import collections
import concurrent.futures
import contextlib
import gzip
import http.client
import json
import random
import signal
import socket
import time

from figures import table
from gateways import KEY, PORT, SAME, answers, providers, question, waypost

CHAT, MIB = "/v1/chat/completions", 1 << 20
# Four times the default of server.max_buffered_bytes, as docs/http.md says to allow.
CAP_MIB = 1024
WHOLE_ANSWER = "".join(f" w{index}" for index in range(200))


def post(body, header="", withheld=0):
    """Returns the status, or `held` if no response came while the body's last `withheld` bytes were not sent."""
    with socket.create_connection(("127.0.0.1", PORT), timeout=120) as connection:
        head = f"POST {CHAT} HTTP/1.1\r\nhost: localhost\r\n{header}content-length: {len(body) + withheld}\r\n\r\n"
        with contextlib.suppress(ConnectionError):
            connection.sendall(head.encode())
            connection.sendall(body)
        connection.settimeout(10 if withheld else 120)
        try:
            return connection.recv(12)[9:].decode()
        except TimeoutError:
            return "held"


def flood():
    huge = json.dumps(question(text="x" * 30 * MIB)).encode()
    floods = {
        "slow, 8 MiB": (400, huge[: 8 * MIB], "", 1),
        "huge, 30 MiB": (200, huge),
        "30 MiB in gzip": (200, gzip.compress(huge), "content-encoding: gzip\r\n"),
        "over the size limit": (50, huge * 3),
        "a million deep": (400, b"[" * MIB),
        "3 million values": (100, json.dumps(question(metadata=[0] * 3_000_000), separators=",:").encode()),
    }
    rows, peaks = [], []
    for name, (clients, *request) in floods.items():
        with waypost() as gateway, concurrent.futures.ThreadPoolExecutor(clients) as pool:
            posts, small = [pool.submit(post, *request) for _ in range(clients)], []
            while not small or not all(it.done() for it in posts):
                small.append(answers())
                time.sleep(0.05)
            statuses = collections.Counter(it.result() for it in posts)
            peaks.append(gateway.mib("VmHWM"))
        told = ", ".join(f"{count} × {status}" for status, count in sorted(statuses.items()))
        rows.append([name, told, f"{sum(small)} of {len(small)}", f"{peaks[-1]:.0f}"])
    table(["Flood", "Answers", "Small requests served meanwhile", "Peak MiB"], rows)
    if max(peaks) > CAP_MIB:
        raise SystemExit(f"memory passed {CAP_MIB} MiB")


def text_of(event):
    piece = event["choices"][0]["delta"].get("content") if event.get("choices") else event.get("delta")
    return (piece.get("text") if isinstance(piece, dict) else piece) or ""


def ask_once(connection, dice):
    path, streams = dice.choice([CHAT, "/v1/messages", "/v1/responses"]), dice.random() < 0.6
    body = question(text=f"{dice.random()} " * dice.choice([1, 1, 1, 2000]), stream=streams)
    if path == "/v1/responses":
        body = {"model": SAME, "input": body["messages"], "stream": streams}
    connection.request("POST", path, json.dumps(body), {"authorization": f"Bearer {KEY}"})
    if dice.random() < 0.1:
        time.sleep(dice.random() / 200)
        connection.close()
        return "hung up"
    response = connection.getresponse()
    text = response.read().decode()
    if response.status != 200 or "stream_broken" in text:
        return "told of a failure"
    if not streams:
        return "whole" if "Paris" in text else "WRONG"
    said = "".join(text_of(json.loads(line[6:])) for line in text.splitlines() if line.startswith("data: {"))
    return "WRONG" if said != WHOLE_ANSWER else "resumed" if ": resumed" in text else "whole"


def ask_until(end):
    outcomes, dice = collections.Counter(), random.Random()
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", PORT, timeout=60)) as connection:
        while time.monotonic() < end:
            outcomes[ask_once(connection, dice)] += 1
    return outcomes


def soak(minutes):
    """Runs ten rounds of load. After each, it reloads the config and measures the idle server."""
    chain = [{"provider": name, "model": SAME} for name in ("flaky-chat", "flaky-claude", "ok-chat")]
    priced = {"cost": {"input": 1, "output": 1}, "request_timeout_seconds": 1}
    config = {
        "providers": {name: provider | priced for name, provider in (providers() | providers("flaky")).items()},
        "routes": {SAME: chain},
        "routing": {"resume": True, "retry_percent": 100, "idle_timeout": "500ms", "first_token_timeout": "500ms"}
        | {"breaker_failures": 6, "breaker_cooldown": "100ms"},
        "keys": {"caller": {"key": KEY, "budget": {"usd": 1_000_000, "per": "month"}}},
    }
    outcomes, rows = collections.Counter(), []
    with waypost(**config) as gateway, concurrent.futures.ThreadPoolExecutor(32) as pool:
        for spell in range(1, 11):
            for counted in pool.map(ask_until, [time.monotonic() + minutes * 6] * 32):
                outcomes += counted
            gateway.process.send_signal(signal.SIGHUP)
            time.sleep(3)
            at_rest = [
                gateway.open_files(),
                *(gateway.metric(f"waypost_{it}") for it in ("tasks", "requests_in_flight")),
            ]
            rows.append([f"{spell * minutes / 10:g}", outcomes.total(), round(gateway.mib(), 1), *map(int, at_rest)])
            print(rows[-1], flush=True)
    table(["Minutes", "Requests", "MiB", "Open files", "Tasks", "In flight"], rows)
    print(dict(outcomes))
    early, late = ([max(column) for column in zip(*part, strict=True)][2:] for part in (rows[1:4], rows[-3:]))
    if outcomes["WRONG"] or any(after > before * 1.25 for before, after in zip(early, late, strict=True)):
        raise SystemExit("an answer was wrong, or something grew by a quarter")
