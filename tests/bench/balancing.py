"""How well Waypost chooses among simulated model servers, by the time to the first token under an open-loop load."""

import asyncio
import json
import random
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from gateways import PORT, WAYPOST, running

FIRST_PORT, SECONDS, TURN_CHARS = 9920, 15, 3000


@dataclass
class Server:
    """Reads prompts one at a time at `per_turn` seconds for each uncached message, and then takes `delay`."""

    delay: Callable[[], float] = lambda: random.uniform(0.06, 0.1)
    per_turn: float = 0
    slots: int = 10**6
    failure_rate: float = 0
    cache: set = field(default_factory=set)
    busy_until: float = 0
    running: int = 0
    calls: int = 0

    async def serve(self, reader, writer):
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                length = int(head.partition(b"content-length:")[2].split()[0])
                await self.answer(json.loads(await reader.readexactly(length))["messages"], writer)
        except (OSError, EOFError, asyncio.CancelledError):
            writer.close()

    async def answer(self, messages, writer):
        self.calls += 1
        if self.running >= self.slots:
            return writer.write(b"HTTP/1.1 429 Busy\r\ncontent-length: 0\r\n\r\n")
        if random.random() < self.failure_rate:
            await asyncio.sleep(0.5)
            return writer.write(b"HTTP/1.1 500 Broken\r\ncontent-length: 0\r\n\r\n")
        # Each message's text is unique to the history before it, so it stands for its whole prefix.
        new = {message["content"][:40] for message in messages} - self.cache
        self.cache |= new
        self.busy_until = max(self.busy_until, time.monotonic()) + len(new) * self.per_turn
        first = b'data: {"choices": [{"index": 0, "delta": {"content": "Begun"}}]}\n\n'
        last = b'data: {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n'
        self.running += 1
        await asyncio.sleep(self.busy_until - time.monotonic() + self.delay())
        head = f"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {len(first + last)}\r\n\r\n"
        writer.write(head.encode() + first)
        await asyncio.sleep(0.2)
        self.running -= 1
        if not writer.is_closing():
            writer.write(last)


def questions(per_second=50):
    return [(random.uniform(0, SECONDS), [f"question {n}"]) for n in range(SECONDS * per_second)]


def bursts():
    return [(n // 36 * 1.5, [f"question {n}"]) for n in range(SECONDS * 24)]


def conversations():
    """Each has one of six long system prompts, a document of its own, and five turns."""
    requests = []
    for n in range(SECONDS * 10):
        at, history = random.uniform(0, SECONDS - 5), [f"system {n % 6} part {part}" for part in range(8)]
        history += [f"document {n} part {part}" for part in range(random.randrange(24))]
        for turn in range(5):
            history = [*history, f"conversation {n} turn {turn}"]
            requests.append((at + turn, history))
    return requests


def sometimes_stalls():
    return 3 if random.random() < 0.03 else random.uniform(0.06, 0.1)


FASTEST = {"strategy": "fastest"}
SCENARIOS = {
    "prefix caches": (lambda: [Server(lambda: 0.005, 0.009) for _ in range(4)], conversations, FASTEST),
    "one slow": (lambda: [Server(lambda: 1.2), Server(), Server()], questions, FASTEST),
    "one failing": (lambda: [Server(failure_rate=0.4), Server()], questions, FASTEST),
    "stalls": (lambda: [Server(sometimes_stalls) for _ in range(2)], questions, {"hedge": True}),
    "bursts": (lambda: [Server(slots=6) for _ in range(2)], bursts, {}),
}


async def ask(start, at, texts):
    """Returns the milliseconds to the first token, or None if the request failed."""
    messages = [{"role": "user", "content": text.ljust(TURN_CHARS, ".")} for text in texts]
    body = json.dumps({"model": "route", "stream": True, "messages": messages}).encode()
    await asyncio.sleep(start + at - time.monotonic())
    began, (reader, writer) = time.monotonic(), await asyncio.open_connection("127.0.0.1", PORT)
    writer.write(b"POST /v1/chat/completions HTTP/1.0\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body))
    try:
        await reader.readuntil(b"Begun")
        waited = (time.monotonic() - began) * 1000
        return waited if b"[DONE]" in await reader.read() else None
    except EOFError:
        return None
    finally:
        writer.close()


async def measure(servers, requests, settings):
    listeners = [await asyncio.start_server(it.serve, "127.0.0.1", FIRST_PORT + n) for n, it in enumerate(servers)]
    urls = [f"http://127.0.0.1:{FIRST_PORT + n}/v1" for n in range(len(servers))]
    targets = [{"base_url": url, "model": "m", "weight": 1} for url in urls]
    config = {"routes": {"route": {"targets": targets, **settings}}}
    with running([WAYPOST, "serve", "--listen", PORT], 1, {"config.yaml": config}):
        start = time.monotonic() + 1
        waits = await asyncio.gather(*(ask(start, *request) for request in requests))
    for listener in listeners:
        listener.close()
    waits = sorted(wait for wait in waits if wait is not None)
    calls = sum(server.calls for server in servers) / len(requests)
    return 100 * len(waits) / len(requests), statistics.mean(waits), waits[len(waits) * 99 // 100], calls


def table(rounds):
    print("| Scenario | Route | Answered, % | Mean, ms | p99, ms | Calls a request |\n|---|---|--:|--:|--:|--:|")
    for name, (servers, requests, better) in SCENARIOS.items():
        for settings in [{}, better] if better else [{}]:
            runs = []
            for seed in range(rounds):
                random.seed(seed)
                runs.append(asyncio.run(measure(servers(), requests(), settings)))
            answered, mean, p99, calls = map(statistics.median, zip(*runs, strict=True))
            route = settings.get("strategy") or ("hedge" if settings else "weights")
            print(f"| {name} | {route} | {answered:.0f} | {mean:,.0f} | {p99:,.0f} | {calls:.2f} |", flush=True)
