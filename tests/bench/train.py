"""The traffic from which scripts/pgo learns what to optimize for speed. Code that it misses is optimized for size."""

import concurrent.futures
import time

import stress
from gateways import MESSAGES, SAME, TRANSLATED, everything_on, waypost

BRIEFLY = ["--seconds", 1]


def run():
    for settings in ({}, {"tls": True}, {"cores": 2}):
        with waypost(**settings) as gateway:
            for workload in ("small", "agent", "stream"):
                for model in (SAME, TRANSLATED):
                    gateway.load(workload, model, *BRIEFLY)
            for workload in ("small", "stream"):
                gateway.load(workload, TRANSLATED, *BRIEFLY, path=MESSAGES)
            gateway.load("hold", SAME, "--pace", 10, "--connections", 300)
    # Every client dialect, with failover and a guard.
    with everything_on(**stress.FLAKY_CHAIN), concurrent.futures.ThreadPoolExecutor(32) as pool:
        list(pool.map(stress.ask_until, [time.monotonic() + 20] * 32))
