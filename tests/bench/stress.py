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
from gateways import CHAT, KEY, MESSAGES, PORT, SAME, answers, everything_on, providers, question

MIB = 1 << 20
# Four times the default of server.max_buffered_bytes, as docs/http.md says to allow.
CAP_MIB = 1024
WHOLE_ANSWER = "".join(f" w{index}" for index in range(200))
RESPONSES, GEMINI = "/v1/responses", f"/v1beta/models/{SAME}"
TOOL = {"name": "look", "parameters": {"type": "object"}}
PRICED = {"cost": {"input": 1, "output": 1}, "request_timeout_seconds": 1}
FLAKY_CHAIN = {
    "providers": {name: provider | PRICED for name, provider in (providers() | providers("flaky")).items()},
    "routes": {SAME: [{"provider": name, "model": SAME} for name in ("flaky-chat", "flaky-claude", "ok-chat")]},
    "routing": {"resume": True, "retry_percent": 100, "idle_timeout": "500ms", "first_token_timeout": "500ms"}
    | {"breaker_failures": 6, "breaker_cooldown": "100ms"},
}


def post(body, header="", withheld=0):
    """Returns the status, or `held` if no response came while the body's last `withheld` bytes were not sent."""
    with socket.create_connection(("127.0.0.1", PORT), timeout=120) as connection:
        head = f"POST {CHAT} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {KEY}\r\n"
        head += f"{header}content-length: {len(body) + withheld}\r\n\r\n"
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
        with everything_on() as gateway, concurrent.futures.ThreadPoolExecutor(clients) as pool:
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
    if "candidates" in event:
        return "".join(it.get("text", "") for it in event["candidates"][0].get("content", {}).get("parts", []))
    piece = event["choices"][0]["delta"].get("content") if event.get("choices") else event.get("delta")
    return (piece.get("text") if isinstance(piece, dict) else piece) or ""


def request(dice, streams):
    """A path and a body, in any client dialect. Some offer a tool, so that the guard reads the answer."""
    path, text = dice.choice([CHAT, MESSAGES, RESPONSES, GEMINI]), f"{dice.random()} " * dice.choice([1, 1, 1, 2000])
    body = question(text=text, stream=streams)
    if path == CHAT and dice.random() < 0.5:
        body["tools"] = [{"type": "function", "function": TOOL}]
    if path == RESPONSES:
        body = {"model": SAME, "input": text, "stream": streams, "store": dice.random() < 0.5}
    if path == GEMINI:
        path += ":streamGenerateContent?alt=sse" if streams else ":generateContent"
        body = {"contents": [{"role": "user", "parts": [{"text": text}]}]}
    return path, json.dumps(body)


def ask_once(connection, dice):
    streams = dice.random() < 0.6
    headers = {"authorization": f"Bearer {KEY}", "x-waypost-user": f"u{dice.randrange(100)}", "x-waypost-tags": "soak"}
    connection.request("POST", *request(dice, streams), headers)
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
    outcomes, rows = collections.Counter(), []
    with everything_on(**FLAKY_CHAIN) as gateway, concurrent.futures.ThreadPoolExecutor(32) as pool:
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
