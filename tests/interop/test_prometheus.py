"""A real Prometheus scrapes mixed traffic, and everything that the dashboards and alerts ask of it has an answer."""

import contextlib
import json
import math
import re
import shutil
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness.processes import TOOLS, eventually, free_port, run, running, serving
from harness.provider import Reply

REPO = Path(__file__).parents[2]
RULES = REPO / "dashboards/prometheus"
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in (REPO / "dashboards/grafana").glob("*.json")}
SEEN = set()
USAGE = {"prompt_tokens": 90, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 40}}


def answer(call):
    message = {"role": "assistant", "content": "hello"}
    if call.body.get("stream"):
        chunks = [{"choices": [{"delta": message}]}, {"choices": [{"delta": {}, "finish_reason": "stop"}]}]
        return Reply.events([*chunks, {"choices": [], "usage": USAGE}], end="data: [DONE]\n\n")
    return Reply.json({"choices": [{"message": message, "finish_reason": "stop"}], "usage": USAGE})


def fitful(call):
    """Reports a rate limit, and is late the first time that it sees a prompt which asks for that."""
    text = call.body["messages"][0]["content"]
    if text.startswith("late") and text not in SEEN:
        SEEN.add(text)
        time.sleep(0.5)
    reply = answer(call)
    limits = {"limit-requests": "9000", "remaining-requests": "8000", "reset-requests": "60s"}
    return Reply(reply.content, 200, {**reply.headers, **{f"x-ratelimit-{name}": it for name, it in limits.items()}})


def config(mock):
    shared = {"api_key": "k", "default_model": "m", "cost": {"input": 3, "output": 15, "cache_read": 0.3}}
    return {
        "model": {"provider": "good", "default": "m"},
        "providers": {name: {"base_url": f"{mock.url}/{name}/v1", **shared} for name in mock.answers},
        "routes": {
            "rescued": ["busy:m", "down:m", "good:m"],
            "doomed": ["down:m"],
            "resumed": {"targets": ["cut:m", "good:m"], "resume": True},
            "raced": {
                "hedge": True,
                "strategy": "fastest",
                "targets": [{"base_url": f"{mock.url}/{name}/v1", "model": "m"} for name in ("fitful", "fitful2")],
            },
            "narrow": [{"provider": "fitful", "model": "one", "limits": {"concurrency": 1}}],
        },
        "auxiliary": {"title_generation": {"provider": "good"}},
        "routing": {"retries": 0, "breaker_failures": 1000},
        "server": {"admin_key": "admin", "metrics_token": "scrape"},
        "keys": {"ana": {"key": "ana", "budget": {"usd": 5, "per": "day"}}, "bo": {"key": "bo", "models": ["auto"]}},
        "cache": {"enabled": True},
        "plugins": {"enabled": ["audit-log"]},
    }


def ask(waypost, key="admin", text=None, headers=None, **fields):
    body = {"messages": [{"role": "user", "content": text or str(time.time_ns())}], "max_tokens": 20, **fields}
    headers = {"authorization": f"Bearer {key}", **(headers or {})}
    request = urllib.request.Request(f"{waypost.url}/v1/chat/completions", json.dumps(body).encode(), headers)
    try:
        with urllib.request.urlopen(request, timeout=30) as response:
            return response.read() and response.status
    except urllib.error.HTTPError as error:
        return error.status


def traffic(waypost):
    assert ask(waypost, "ana", stream=True) == ask(waypost, "ana", "the same again") == 200
    assert ask(waypost, model="rescued") == ask(waypost, headers={"x-waypost-task": "title_generation"}) == 200
    assert (ask(waypost, model="doomed"), ask(waypost, "bo", model="doomed")) == (502, 403)
    assert ask(waypost, model="resumed", stream=True) == 200
    assert [ask(waypost, model="raced") for _ in range(16)] == [200] * 16
    assert ask(waypost, text=f"late {time.time_ns()}", model="raced") == 200
    with ThreadPoolExecutor() as pool:
        assert set(pool.map(lambda n: ask(waypost, text=f"late {n} {time.time_ns()}", model="narrow"), "ab")) == {200}
    waypost.call("POST", "/v1/tools/audit_summary", {}, {"authorization": "Bearer admin"})


def page(waypost):
    request = urllib.request.Request(f"{waypost.url}/metrics", headers={"authorization": "Bearer scrape"})
    with urllib.request.urlopen(request, timeout=30) as response:
        return response.read().decode()


def overflow_the_ledger(waypost):
    for _ in range(200):
        assert ask(waypost, text="x" * 2**20) == 200
        if re.search(r"^waypost_ledger_lost_total [1-9]", page(waypost), re.M):
            return
    raise AssertionError("no entry was lost")


@pytest.fixture(scope="module")
def scraped(mock, tmp_path_factory):
    cut = Reply.events([{"choices": [{"delta": {"role": "assistant", "content": "Well, "}}]}])
    mock.script(good=answer, cut=cut, down=Reply.error(503, "down"), busy=Reply(b"{}", 429, {"retry-after": "600"}))
    mock.answers.update(fitful=fitful, fitful2=fitful)
    home, other, data = (tmp_path_factory.mktemp(name) for name in ("home", "other", "prometheus"))
    shutil.copytree(REPO / "examples/plugins/audit-log", home / "plugins/audit-log")
    no_database = {"database_url": f"postgres://nobody@127.0.0.1:{free_port()}/none"}
    troubled = {**config(mock), "store": no_database, "ledger": {"prompts": True}, "plugins": {}, "cache": {}}
    with contextlib.ExitStack() as stack:
        waypost = stack.enter_context(serving(home, config(mock)))
        unwell = stack.enter_context(serving(other, troubled))
        stack.callback(unwell.process.kill)  # A graceful stop would wait for its database.
        targets = [it.url.removeprefix("http://") for it in (waypost, unwell)]
        settings = {
            "global": {"scrape_interval": "500ms"},
            "rule_files": [str(RULES / "alerts.yaml")],
            "scrape_configs": [
                {
                    "job_name": "waypost",
                    "authorization": {"credentials": "scrape"},
                    "static_configs": [{"targets": targets}],
                }
            ],
        }
        (data / "prometheus.yml").write_text(json.dumps(settings))
        address = f"127.0.0.1:{free_port()}"
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
        stack.enter_context(running(["prometheus", *flags], data))

        def api(path, **parameters):
            url = f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
            with urllib.request.urlopen(url, timeout=30) as response:
                return json.load(response)["data"]

        traffic(waypost)
        overflow_the_ledger(unwell)
        (other / "config.yaml").write_text("routing: {retries: many}")

        def is_enough():
            """Prometheus can compute a rate only from scrapes with traffic between them."""
            traffic(waypost)
            time.sleep(0.3)
            signs = ["waypost_config_reloads_total", "changes(waypost_plugin_call_duration_seconds_count[5m]) > 2"]
            signs += ["changes(waypost_hedges_total[5m]) > 0", "changes(waypost_queue_duration_seconds_count[5m]) > 0"]
            return all(api("query", query=sign)["result"] for sign in signs)

        eventually("enough scrapes", is_enough)
        yield SimpleNamespace(waypost=waypost, api=api)


def has_data(scraped, query):
    return any(math.isfinite(float(it["value"][1])) for it in scraped.api("query", query=query)["result"])


def expand(query, values):
    """Substitutes variables as Grafana does. A variable that the dashboard lacks is a KeyError."""
    return re.sub(r"\$(\w+)", lambda found: {"__range": "1h", "__rate_interval": "5m", **values}[found[1]], query)


@pytest.mark.parametrize("name", ["usage", "reliability", "latency"])
def test_every_variable_and_panel_has_data(scraped, name):
    values = {}
    for variable in DASHBOARDS[name]["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            assert scraped.api(f"label/{label}/values", **{"match[]": expand(series, values)}), variable["name"]
            values[variable["name"]] = variable["allValue"]
    for panel in DASHBOARDS[name]["panels"]:
        assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"] and panel["targets"]
        for target in panel["targets"]:
            query = expand(target["expr"], values)
            assert has_data(scraped, query), panel["title"]
            labels = {label for it in scraped.api("query", query=query)["result"] for label in it["metric"]}
            assert set(re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))) <= labels, panel["title"]


def test_every_alert_watches_real_series(scraped):
    [group] = scraped.api("rules")["groups"]
    tested = set(re.findall(r"alertname: (\w+)", (RULES / "alerts.test.yaml").read_text()))
    assert {rule["name"] for rule in group["rules"]} == tested
    for rule in group["rules"]:
        assert has_data(scraped, re.fullmatch(r"(.+) (?:>|<|==) [\d.]+", rule["query"], re.S)[1]), rule["name"]


def test_promtool_passes_the_metrics(scraped):
    done = subprocess.run(["promtool", "check", "metrics"], input=page(scraped.waypost), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_promtool_passes_the_rules(tmp_path):
    assert "SUCCESS" in run(["promtool", "check", "rules", RULES / "alerts.yaml"], tmp_path)
    assert "SUCCESS" in run(["promtool", "test", "rules", RULES / "alerts.test.yaml"], tmp_path)


TYPES = """
import type {Dashboard, GraphFieldConfig, Panel} from "@grafana/schema";
// JSON has an enum's values, not its members; and Grafana fills in the options that are left out.
type Json<T> = T extends string ? `${T}` : T extends object ? {[K in keyof T]: Json<T[K]>} : T;
type Some<T> = T extends string ? `${T}` : T extends object ? {[K in keyof T]?: Some<T[K]>} : T;
"""


def test_the_dashboards_fit_grafanas_types(tmp_path):
    (tmp_path / "node_modules").symlink_to(TOOLS / "node/node_modules")
    lines = [TYPES]
    for name, dashboard in DASHBOARDS.items():
        lines.append(f"const {name}: Json<Dashboard> = {json.dumps(dashboard, indent=1)};")
        for panel in dashboard["panels"]:
            kind = panel["type"].replace("-", "")
            options = f'import("./node_modules/@grafana/schema/dist/types/raw/composable/{kind}/panelcfg/x/types.gen")'
            custom = panel["fieldConfig"]["defaults"].get("custom", {})
            lines.append(f"({json.dumps(panel['options'])}) satisfies Some<{options}.Options>;")
            lines.append(f"({json.dumps(custom)}) satisfies Some<GraphFieldConfig>;")
    # A deliberately invalid panel, to prove that the type check can fail.
    lines += ["// @ts-expect-error", '({type: "stat", gridPos: {x: "left"}}) satisfies Json<Panel>;']
    (tmp_path / "dashboards.ts").write_text("\n".join(lines))
    flags = ["--strict", "--noEmit", "--skipLibCheck", "--module", "preserve", "--lib", "es2022"]
    assert run([TOOLS / "node/node_modules/.bin/tsc", *flags, "dashboards.ts"], tmp_path) == ""
