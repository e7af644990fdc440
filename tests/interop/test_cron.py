"""Jobs and the processes that run them: replicas on real PostgreSQL and Redis, and signals."""

import contextlib
import itertools
import json
import os
import signal
import threading

from harness import plugins
from harness.processes import eventually, running, serving
from harness.provider import Reply
from harness.stores import Postgres, Redis, started

CHOICE = {"index": 0, "message": {"role": "assistant", "content": "done"}, "finish_reason": "stop"}
ANSWER = Reply.json({"choices": [CHOICE], "usage": {"prompt_tokens": 7, "completion_tokens": 1}})
JOB = {"schedule": "every 1s", "prompt": "Report", "budget": {"usd": 5, "per": "day"}}


def test_each_run_is_one_replicas_and_killing_the_holder_stops_nothing_later(mock, tmp_path):
    hang, over, hung = threading.Event(), threading.Event(), []

    def answer(call):
        if hang.is_set() and not hung:
            hung.append(call.provider)
            over.wait(120)
        return ANSWER

    mock.script(a=answer, b=answer, c=answer)
    with contextlib.ExitStack() as stack:
        redis, postgres = (stack.enter_context(started(kind)) for kind in (Redis, Postgres))
        replicas = {}
        # Each replica calls its own path at the mock, which shows which replica ran a job.
        for name in "abc":
            config = {
                "model": {"provider": "lab", "default": "m"},
                "providers": {"lab": {"base_url": f"{mock.url}/{name}/v1", "cost": {"input": 1, "output": 1}}},
                "store": {"database_url": postgres.url, "redis_url": redis.url},
                "cron": {"jobs": {"j": JOB}},
            }
            (tmp_path / name).mkdir()
            replicas[name] = stack.enter_context(serving(tmp_path / name, config))
        stack.callback(over.set)

        eventually("five runs", lambda: len(mock.calls) >= 5)
        hang.set()
        replicas.pop(eventually("a run in progress", lambda: hung)[0]).process.kill()
        before, survivor = len(mock.calls), next(iter(replicas.values()))
        eventually("three later runs", lambda: len(mock.calls) >= before + 3)
        survivor.call("POST", "/admin/cron/j/pause")

        def settled():
            runs = survivor.call("GET", "/admin/cron/j/runs")["runs"][::-1]
            return runs[-1]["status"] == "ok" and len(runs) == len(mock.calls) and runs

        runs = eventually("one call for each run", settled, 10)

    assert [run["status"] for run in runs if run["status"] != "ok"] == ["interrupted"]
    assert len({run["due"] for run in runs}) == len(runs)
    assert len({run["started"][:19] for run in runs}) == len(runs), "two runs started in one second"
    assert all((a["ended"] or "") < b["started"] for a, b in itertools.pairwise(runs))


def held_until(event):
    return lambda _: event.wait(60) and ANSWER


def outcomes(home):
    return [
        (run["status"], run["error"]) for run in json.loads(plugins.cli(home, "cron", "runs", "j", "--json").stdout)
    ]


def test_a_stopping_server_lets_a_run_end_and_starts_no_other(mock, tmp_path):
    over = threading.Event()
    mock.script(a=held_until(over))
    job = {"schedule": "every 1s", "prompt": "Report"}
    with serving(tmp_path, plugins.config(mock, cron={"jobs": {"j": job}})) as waypost:
        eventually("a run in progress", lambda: mock.calls)
        waypost.process.terminate()
        eventually("the signal taken", lambda: "stopping" in waypost.log())
        assert outcomes(tmp_path) == [("running", None)]
        over.set()
        assert waypost.process.wait(30) == 0
    assert outcomes(tmp_path) == [("ok", None)]


def test_ctrl_c_records_a_run_and_frees_its_job(mock, tmp_path):
    over = threading.Event()
    mock.script(a=held_until(over))
    (tmp_path / "config.yaml").write_text(json.dumps(plugins.config(mock)))
    plugins.cli(tmp_path, "cron", "add", "j", "every 1h", "Report")
    with running([os.environ["WAYPOST_BINARY"], "cron", "run", "j"], tmp_path, WAYPOST_HOME=str(tmp_path)) as command:
        eventually("a run in progress", lambda: mock.calls)
        command.send_signal(signal.SIGINT)
        assert command.wait(30) == 1
    over.set()
    assert plugins.cli(tmp_path, "cron", "run", "j").stdout == "done\n"
    assert outcomes(tmp_path) == [("ok", None), ("interrupted", "Waypost was stopped")]
