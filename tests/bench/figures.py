"""CPU and memory per request. Gateways alternate in each round, so that a slow period affects all of them."""

import collections
import concurrent.futures
import resource
import statistics
import subprocess
import time

from gateways import KEY, SAME, TRANSLATED, is_installed, litellm, nginx, smg, waypost

CPU = "cpu_us_per_request"
HOOK = 'def register(ctx):\n    ctx.register_hook("pre_llm_call", lambda **_: None)\n'


def table(head, rows):
    for row in [head, ["---"] + ["--:"] * (len(head) - 1), *rows]:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def measure(start, model, can_hold):
    with start() as gateway:
        figures = {"start to first answer, ms": gateway.ready_ms, "idle, MiB": gateway.mib()}
        held = can_hold and gateway.load("hold", model)
        figures |= {f"`{it}`, CPU µs": gateway.load(it, model)[CPU] for it in ("small", "agent", "stream")}
        # A gateway that falls behind sends tokens in batches, which takes less CPU, so such a run is left out.
        if held and held["p50_us"] < 12_000_000:
            figures |= {"`hold`, CPU µs": held[CPU], "`hold`, KiB a stream": held["rss_growth_kib_per_connection"]}
        return figures


def compare(rounds):
    columns = {"nginx": (nginx, SAME), "Waypost": (waypost, SAME), "to Anthropic": (waypost, TRANSLATED)}
    columns |= {"smg": (smg, SAME)} if is_installed("smg") else {}
    columns |= {"LiteLLM": (litellm, SAME)} if is_installed("litellm") else {}
    runs = collections.defaultdict(lambda: collections.defaultdict(list))
    for _ in range(rounds):
        for name, (start, model) in columns.items():
            try:
                figures = measure(start, model, can_hold=start is not litellm)
            except subprocess.CalledProcessError:
                raise SystemExit(f"{name} gave a wrong answer") from None
            print(name, figures, flush=True)
            for row, figure in figures.items():
                runs[row][name].append(figure)

    def cell(row, name):
        if not runs[row][name]:
            return ""
        median, floor = (statistics.median(runs[row][it] or [0]) for it in (name, "nginx"))
        return f"{median:,.0f}" + (f" ({median / floor:.1f}×)" if floor and name != "nginx" else "")

    table(["", *columns], [[row, *(cell(row, name) for name in columns)] for row in runs])


def features(rounds):
    limits = {"rpm": 100_000_000, "tpm": 1_000_000_000, "budget": {"usd": 1_000_000, "per": "month"}}
    plugin = {"plugins/idle/__init__.py": HOOK, "plugins/idle/plugin.yaml": {"name": "idle"}}
    variants = {
        "no ledger": lambda: waypost(ledger={"enabled": False}),
        "the defaults": waypost,
        "a key with rates and a budget": lambda: waypost(keys={"caller": {"key": KEY, **limits}}),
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

    # Each stream takes two file descriptors.
    streams = min(10_000, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2 - 16)
    with waypost() as gateway, concurrent.futures.ThreadPoolExecutor() as pool:
        holding, most = pool.submit(gateway.load, "hold", SAME, "--connections", streams, "--pace", 300), 0
        while not holding.done():
            most = max(most, gateway.metric("waypost_requests_in_flight"))
            time.sleep(2)
        held = holding.result()
        print(f"{most:,.0f} streams at once: {held['ok']:,} whole, {held['failed']} lost, {held['rss_kib'] >> 10} MiB")
