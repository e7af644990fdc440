"""What features and large requests cost."""

import collections
import concurrent.futures
import resource
import statistics
import time

from gateways import KEY, LIMITS, SAME, TRANSLATED, everything_on, waypost

CPU = "cpu_us_per_request"
HOOK = 'def register(ctx):\n    ctx.register_hook("pre_llm_call", lambda **_: None)\n'


def table(head, rows):
    for row in [head, ["---"] + ["--:"] * (len(head) - 1), *rows]:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def features(rounds):
    plugin = {"plugins/idle/__init__.py": HOOK, "plugins/idle/plugin.yaml": {"name": "idle"}}
    variants = {
        "no ledger": lambda: waypost(ledger={"enabled": False}),
        "the defaults": waypost,
        "a key with rates and a budget": lambda: waypost(keys={"caller": {"key": KEY, **LIMITS}}),
        "a Python hook on every request": lambda: waypost(plugin, plugins={"enabled": ["idle"]}),
        "resume": lambda: waypost(routing={"resume": True}),
    }
    runs = collections.defaultdict(list)
    for _ in range(rounds):
        for name, start in variants.items():
            with start() as gateway:
                loads = [("small", CPU), ("stream", CPU), ("serial", "p50_us")]
                runs[name].append([gateway.load(workload)[figure] for workload, figure in loads])
    rows = [[name, *(f"{statistics.median(it):,.0f}" for it in zip(*runs[name], strict=True))] for name in runs]
    table(["With", "`small`, CPU µs", "`stream`, CPU µs", "`serial`, median µs"], rows)


def scale():
    with waypost() as gateway:
        rows = [
            [f"{turns * 4.4:,.0f} KB"]
            + [f"{gateway.load('agent', model, '--turns', turns)[CPU]:,}" for model in (SAME, TRANSLATED)]
            for turns in (45, 450, 1800, 3600)
        ]
    table(["Body", "CPU µs", "to Anthropic"], rows)

    hold_many("the defaults", waypost())
    # A guard keeps each stream's events until it ends, and they count against the memory budget.
    hold_many("a team, budgets and a guard", everything_on(server={"max_buffered_bytes": "2GiB"}))


def hold_many(name, server):
    # Each stream takes two file descriptors.
    streams = min(10_000, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2 - 20)
    with server as gateway, concurrent.futures.ThreadPoolExecutor() as pool:
        holding, most = pool.submit(gateway.load, "hold", SAME, "--connections", streams, "--pace", 300), 0
        while not holding.done():
            most = max(most, gateway.metric("waypost_requests_in_flight"))
            time.sleep(2)
        held = holding.result()
    print(f"With {name}, {most:,.0f} streams at once: {held['failed']} lost, {held['rss_kib'] >> 10} MiB", flush=True)
