"""Times `/admin/requests` over a million ledger entries, which are inserted by SQL so that they can be backdated."""

import contextlib
import sqlite3
import statistics
import subprocess
import time
from pathlib import Path

from figures import table
from harness.processes import serving
from harness.stores import Postgres, started
from report import DAY, REQUESTS, new_home

NOW, STEP = int(time.time() * 1000), 30 * DAY // REQUESTS
# One key has half of the requests and one user a third, so that the least selective filters are timed too.
FILL = f"""
WITH RECURSIVE numbers (n) AS (SELECT CAST(0 AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {REQUESTS})
INSERT INTO waypost_entries (
    unix_millis, request_id, key, team, end_user, outcome, surface, task, plugin, purpose, api, provider, model,
    attempts, input, cache_read, cache_write, cache_write_1h, output, reasoning, estimated, cost, duration_ms)
SELECT {NOW} - ({REQUESTS} - n) * {STEP}, 'request-' || (n * 7919 % {REQUESTS}),
    CASE WHEN n % 2 = 0 THEN 'busy' ELSE 'key-' || (n % 40) END, 'team-' || (n % 2),
    CASE WHEN n % 3 = 0 THEN 'busy' ELSE 'user-' || (n % 5000) END, CASE WHEN n % 97 = 0 THEN 'failed' ELSE 'ok' END,
    '', '', '', '', 'chat', 'mock', 'model', 1, 1000, 0, 0, 0, 100, 0, 0, 210000, 900 FROM numbers;
"""
# Each search, with how many requests it must find.
SEARCHES = [
    ("?limit=100", 100),
    ("/request-7919", 1),
    ("?key=key-7", 100),
    ("?team=team-1&until=20d", 100),
    ("?user=user-77", 100),
    ("?team=team-0&outcome=failed", 100),
    ("?outcome=broken", 0),
    (f"?key=busy&cursor={NOW - 29 * DAY}_1", 100),
    ("?key=busy&team=team-1", 0),
    ("?user=busy&outcome=broken", 0),
]
ADMIN = {"authorization": "Bearer admin"}


def milliseconds(server, search, expected):
    began = time.monotonic()
    page = server.call("GET", f"/admin/requests{search}", None, ADMIN)
    if (found := len(page.get("requests", [page]))) != expected:
        raise SystemExit(f"`{search}` found {found} requests")
    return (time.monotonic() - began) * 1000


def requests(rounds):

    def medians(home, **store):
        with serving(Path(home), {"server": {"admin_key": "admin"}, "store": store}) as server:
            return [f"{statistics.median(milliseconds(server, *it) for _ in range(rounds)):,.0f}" for it in SEARCHES]

    with new_home() as home, contextlib.closing(sqlite3.connect(Path(home, "waypost.db"))) as database:
        database.executescript(FILL)
        on_sqlite = medians(home)
    with started(Postgres) as server, new_home(database_url=server.url) as home:
        subprocess.run([server.bin / "psql", "-qX", server.url, "-c", FILL, "-c", "ANALYZE"], check=True)
        on_postgres = medians(home, database_url=server.url)
    names = [f"`{search}`" for search, _ in SEARCHES]
    table(["Milliseconds", "SQLite", "PostgreSQL"], [*zip(names, on_sqlite, on_postgres, strict=True)])
