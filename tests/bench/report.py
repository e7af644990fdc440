"""Times `waypost usage` over a year of a team's requests, which are inserted by SQL so that they can be backdated."""

import contextlib
import json
import sqlite3
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from figures import table
from gateways import WAYPOST
from harness.stores import Postgres, started

REQUESTS, DAYS, KEYS, MODELS, REPLICAS = 1_000_000, 365, 20, 10, 3
DAY = 86_400_000
FILL = f"""
WITH RECURSIVE numbers (n) AS (SELECT CAST(0 AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {REQUESTS})
INSERT INTO waypost_entries (
    unix_millis, request_id, key, surface, task, plugin, purpose, api, provider, model, outcome, attempts,
    input, cache_read, cache_write, cache_write_1h, output, reasoning, estimated, cost, duration_ms)
SELECT {int(time.time() * 1000)} - n * {DAYS * DAY // REQUESTS}, 'request-' || n, 'key-' || (n % {KEYS}),
    'api', '', '', '', 'chat', 'mock', 'model-' || (n / {KEYS} % {MODELS}), 'ok', 1,
    1000, 0, 0, 0, 100, 0, 0, 210000, 900 FROM numbers;
INSERT INTO waypost_daily
SELECT key, unix_millis / {DAY}, id / {KEYS * MODELS} % {REPLICAS}, 'api', '', '', 'mock', model,
    COUNT(*), 0, 0, 0, SUM(input), 0, 0, 0, SUM(output), 0, SUM(cost) FROM waypost_entries GROUP BY 1, 2, 3, 8;
"""
GROUPINGS = ["model", "key", "day", "key,model"]


@contextlib.contextmanager
def new_home(**store):
    with tempfile.TemporaryDirectory() as home:
        Path(home, "config.yaml").write_text(json.dumps({"store": store}))
        waypost(home, "keys", "create", "makes-the-tables")
        yield home


def waypost(home, *arguments):
    env = {"HOME": home, "WAYPOST_HOME": home}
    return subprocess.run([WAYPOST, *arguments], env=env, capture_output=True, check=True).stdout


def milliseconds(home, by):
    began = time.monotonic()
    report = json.loads(waypost(home, "usage", "--json", "--by", by, "--since", f"{DAYS + 2}d"))
    if report["requests"] != REQUESTS:
        raise SystemExit(f"the report counted {report['requests']} requests")
    return (time.monotonic() - began) * 1000


def usage(rounds):
    def medians(home):
        return [f"{statistics.median(milliseconds(home, by) for _ in range(rounds)):,.0f}" for by in GROUPINGS]

    with new_home() as home, contextlib.closing(sqlite3.connect(Path(home, "waypost.db"))) as database:
        database.executescript(FILL)
        print(f"{database.execute('SELECT COUNT(*) FROM waypost_daily').fetchone()[0]:,} daily totals")
        rows = [["SQLite", *medians(home)]]
    with started(Postgres) as server, new_home(database_url=server.url) as home:
        subprocess.run([server.bin / "psql", "-qX", server.url, "-c", FILL, "-c", "ANALYZE"], check=True)
        rows.append(["PostgreSQL", *medians(home)])
    table(["Milliseconds, by", *(f"`{by}`" for by in GROUPINGS)], rows)
