"""Waypost beside other gateways. They alternate in each round, so that a slow period affects all of them."""

import collections
import concurrent.futures
import functools
import os
import shutil
import statistics
import subprocess

from figures import CPU, table
from gateways import CHAT, MESSAGES, PATH, SAME, TRANSLATED, WAYPOST, busbar, litellm, nginx, smg, waypost

BRIEFLY = ["--seconds", 2]
CHAT_ROWS = {f"`{it}`": (it, SAME, CHAT) for it in ("small", "agent", "stream")}
TRANSLATED_ROWS = {f"`{it}`, to Anthropic": (it, TRANSLATED, CHAT) for it in ("small", "agent", "stream")}
MESSAGES_ROWS = {f"`{it}`, Messages on both sides": (it, TRANSLATED, MESSAGES) for it in ("small", "stream")}


def cpu(gateway, rows):
    loads = {row: gateway.load(workload, model, *BRIEFLY, path=path) for row, (workload, model, path) in rows.items()}
    return {f"{row}, CPU µs": figures[CPU] for row, figures in loads.items()}


def held(gateway):
    figures = gateway.load("hold")
    # A gateway that falls behind sends tokens in batches, which takes less CPU, so such a run is left out.
    if figures["p50_us"] > 12_000_000:
        return {}
    return {"`hold`, CPU µs": figures[CPU], "`hold`, KiB a stream": figures["rss_growth_kib_per_connection"]}


def beside_large(gateway):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        large = pool.submit(gateway.load, "agent", SAME, "--connections", 2, *BRIEFLY)
        figures = gateway.load("serial", SAME, *BRIEFLY)
        large.result()
    return {"`serial` beside `agent`, p99 µs": figures["p99_us"]}


def measure(start, can):
    with start() as gateway:
        figures = {"Start to first answer, ms": gateway.ready_ms, "Idle, MiB": gateway.mib()}
        figures |= held(gateway) if "hold" in can else {}
        figures |= cpu(gateway, CHAT_ROWS | (TRANSLATED_ROWS if "translate" in can else {}))
        figures |= cpu(gateway, MESSAGES_ROWS if "messages" in can else {}) | beside_large(gateway)
    if "tls" in can:
        with start(tls=True) as gateway:
            figures |= cpu(gateway, {"`small`, TLS and a budget": ("small", SAME, CHAT)})
    for cores, name in {1: "one core", 2: "two cores"}.items() if "scale" in can else ():
        with start(cores=cores) as gateway:
            load = gateway.load("small", SAME, *BRIEFLY)
        figures[f"`small` on {name}, requests a second"] = load["rps"]
        figures |= {f"`small` on {name}, CPU µs": load[CPU]} if cores > 1 else {}
    return figures


def run(rounds, baseline):
    everything = {"hold", "translate", "messages", "tls", "scale"}
    # Each has its program, the function that starts it, and the rows that apply to it.
    gateways = {
        "nginx": ("nginx", nginx, {"hold", "messages", "tls"}),
        "Waypost": (WAYPOST, waypost, everything),
        "Baseline": (baseline or "", functools.partial(waypost, program=baseline), everything),
        "Busbar": ("busbar", busbar, everything - {"tls"}),
        "smg": ("smg", smg, {"hold"}),
        "LiteLLM": ("litellm", litellm, {"translate", "messages"}),
    }
    gateways = {name: it for name, it in gateways.items() if shutil.which(it[0], path=PATH)}
    runs = collections.defaultdict(lambda: collections.defaultdict(list))
    for _ in range(rounds):
        for name, (program, start, can) in gateways.items():
            try:
                figures = measure(start, can)
            except subprocess.CalledProcessError:
                raise SystemExit(f"{name} gave a wrong answer") from None
            if name in ("Waypost", "Baseline", "Busbar"):
                figures["Binary, MiB"] = os.path.getsize(shutil.which(program, path=PATH)) / (1 << 20)
            print(name, figures, flush=True)
            for row, figure in figures.items():
                runs[row][name].append(figure)

    def cell(figures):
        return f"{statistics.median(figures):,.1f}".removesuffix(".0") if figures else ""

    table(["", *gateways], [[row, *(cell(runs[row][name]) for name in gateways)] for row in runs])
