"""Three replicas on real Redis and PostgreSQL hold one key to its limits, through crashes of each part."""

import contextlib
import itertools
import json
import os
import re
import shlex
import signal
import subprocess
import threading
import time
import urllib.error
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from harness.plugins import cli
from harness.processes import QUIET, eventually, free_port, serving
from harness.provider import Reply
from harness.stores import Postgres, Redis, started

ADMIN = {"authorization": "Bearer admin"}
QUESTION = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
CHOICE = {"index": 0, "message": {"role": "assistant", "content": "hello"}, "finish_reason": "stop"}
# Each answer costs one cent.
ANSWER = Reply.json({"choices": [CHOICE], "usage": {"prompt_tokens": 7, "completion_tokens": 10, "total_tokens": 17}})


def slowly(_call):
    time.sleep(0.2)
    return ANSWER


@pytest.fixture
def fleet(mock, tmp_path):
    mock.script(paid=slowly)
    with contextlib.ExitStack() as stack:
        redis, postgres = (stack.enter_context(started(kind)) for kind in (Redis, Postgres))
        paid = {"base_url": f"{mock.url}/paid/v1", "api_keys": ["one", "two", "six"], "cost": {"output": 1000}}
        config = {
            "model": {"provider": "paid", "default": "m"},
            "providers": {"paid": paid},
            "credential_pool_strategies": {"paid": "round_robin"},
            "server": {"admin_key": "admin"},
            "store": {"database_url": postgres.url, "redis_url": redis.url},
        }
        homes = [tmp_path / name for name in "abc"]
        replicas = [stack.enter_context(serving(home.mkdir() or home, config)) for home in homes]
        yield SimpleNamespace(replicas=replicas, redis=redis, postgres=postgres)


def issue(fleet, **grant):
    key = fleet.replicas[0].call("POST", "/admin/keys", {"name": f"k{time.time_ns()}", **grant}, ADMIN)
    headers = {"authorization": f"Bearer {key['key']}"}
    for replica in fleet.replicas:
        eventually("the key on every replica", lambda replica=replica: replica.call("GET", "/v1/models", None, headers))
    return headers


def ask(replica, headers, max_tokens=12):
    try:
        replica.call("POST", "/v1/chat/completions", QUESTION | {"max_tokens": max_tokens}, headers)
    except urllib.error.HTTPError as error:
        return error.status
    except (OSError, ValueError):
        return "unreachable"
    return 200


def ledger(fleet):
    return [replica.call("GET", "/admin/usage", None, ADMIN) for replica in fleet.replicas][-1]


def restart(store):
    store.stop()
    time.sleep(1)
    store.start()


MISHAPS = {
    "nothing": lambda fleet: None,
    "a replica killed": lambda fleet: fleet.replicas[0].process.kill(),
    "redis restarted": lambda fleet: restart(fleet.redis),
    "postgres restarted": lambda fleet: restart(fleet.postgres),
}


@pytest.mark.parametrize("rpm", [180, 60000])
@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_rate_and_a_budget_hold(mock, fleet, mishap, rpm):
    """200 clients ask until the budget is spent, which takes 230 answers.

    At the low rate the last 50 take 17 s, far longer than any outage. At the high one, all reach the end at once.
    """
    key, began, moments = issue(fleet, rpm=rpm, budget={"usd": 2.295, "per": "month"}), time.monotonic(), []
    mock.answers["paid"] = lambda call: moments.append(time.monotonic() - began) or slowly(call)

    def client(number):
        statuses = []
        for turn in itertools.takewhile(lambda _: time.monotonic() - began < 90, itertools.count(number)):
            statuses.append(ask(fleet.replicas[turn % 3], key))
            if statuses[-1] == 402:
                break
            time.sleep(0 if statuses[-1] == 200 else 0.5)
        return statuses

    with ThreadPoolExecutor(200) as clients:
        results = clients.map(client, range(200))
        eventually("midway", lambda: len(moments) > 115)
        MISHAPS[mishap](fleet)
        statuses = list(results)

    seen = Counter(itertools.chain(*statuses))
    assert all(client[-1] == 402 for client in statuses) and bool(seen[429]) == (rpm == 180), seen
    assert all(count <= rpm + rpm / 60 * at for count, at in enumerate(sorted(moments))), "the rate was passed"
    if mishap == "a replica killed":
        # The dead replica's calls in flight are charged their limit of 12 tokens, not 10, even if never sent.
        assert 200 < len(moments) <= 230, seen
        return
    assert len(moments) == seen[200] == 230, seen
    eventually("the whole ledger", lambda: ledger(fleet)["requests"] >= 230)
    totals = [ledger(fleet)[name] for name in ("requests", "input_tokens", "output_tokens", "cost_usd")]
    assert totals == [230, 1610, 2300, 2.3]


@pytest.mark.parametrize("mishap", ["nothing", "a replica killed"])
def test_twenty_keys_hold_their_teams_budget(mock, fleet, mishap):
    """60 clients ask until the team's budget is spent, which takes 230 answers."""
    fleet.replicas[0].call("POST", "/admin/teams", {"name": "search", "budget": {"usd": 2.295, "per": "week"}}, ADMIN)
    keys, began = [issue(fleet, team="search") for _ in range(20)], time.monotonic()

    def client(number):
        for turn in itertools.takewhile(lambda _: time.monotonic() - began < 90, itertools.count(number)):
            if (status := ask(fleet.replicas[turn % 3], keys[number % 20])) == 402:
                break
        return status

    with ThreadPoolExecutor(60) as clients:
        results = clients.map(client, range(60))
        eventually("midway", lambda: len(mock.calls) > 115)
        MISHAPS[mishap](fleet)
        assert set(results) == {402}

    def spent():
        return fleet.replicas[1].call("GET", "/admin/teams/search", None, ADMIN)["spent_usd"]

    print(f"{mishap}: {len(mock.calls)} calls")
    assert len(mock.calls) == 230 if mishap == "nothing" else 200 < len(mock.calls) <= 230
    eventually("every call in the team's spending", lambda: spent() >= len(mock.calls) / 100 - 1e-9, seconds=40)


def test_an_idle_end_user_is_dropped_from_memory_and_keeps_their_spending(mock, fleet):
    key = issue(fleet, user_budget={"usd": 0.035, "per": "total"}) | {"x-waypost-user": "ana"}
    assert [ask(replica, key) for replica in fleet.replicas[:2]] == [200, 200]
    # An account is idle after a minute, and idle ones are dropped every 10 s.
    time.sleep(72)
    assert [ask(fleet.replicas[0], key) for _ in range(3)] == [200, 200, 402]


def test_replicas_share_cached_answers_within_the_caches_size(mock, tmp_path):
    mock.script(paid=ANSWER)
    with contextlib.ExitStack() as stack:
        redis = stack.enter_context(started(Redis))
        config = {
            "model": {"provider": "paid", "default": "m"},
            "providers": {"paid": {"base_url": f"{mock.url}/paid/v1"}},
            "keys": {"ana": "ana", "bo": "bo"},
            "cache": {"enabled": True, "max_bytes": 8192},
            "store": {"redis_url": redis.url},
        }
        homes = [tmp_path / name for name in "ab"]
        one, two = (stack.enter_context(serving(home.mkdir() or home, config)) for home in homes)
        ana, bo = ({"x-api-key": name} for name in ("ana", "bo"))
        assert ask(one, ana) == 200
        eventually("the answer in Redis", lambda: redis.ask("ZCARD waypost:1:answers") == b":1\r\n")
        assert two.call("POST", "/v1/chat/completions", QUESTION | {"max_tokens": 12}, ana)["choices"] == [CHOICE]
        assert len(mock.calls) == 1
        assert ask(two, bo) == 200 and len(mock.calls) == 2

        assert {ask(one, ana, max_tokens) for max_tokens in range(20, 60)} == {200}
        assert 5 < redis.ask("KEYS waypost:1:answer:*").count(b"answer:") <= 8192 // 512
        redis.stop()
        assert ask(two, ana, 59) == 200 and len(mock.calls) == 43


def test_a_replica_that_dies_before_any_answer_is_paid_for(mock, fleet):
    """Five 12-token calls are charged 6 cents, and an 8,000-token call all 8 dollars. Each key has 3.5 cents left."""
    modest, greedy = (issue(fleet, budget={"usd": usd, "per": "total"}) for usd in (0.095, 8.035))
    release = threading.Event()
    mock.answers["paid"] = lambda call: release.wait(60) and ANSWER
    for key, max_tokens in [(modest, 12)] * 5 + [(greedy, 8000)]:
        threading.Thread(target=ask, args=[fleet.replicas[0], key, max_tokens]).start()
    eventually("the calls", lambda: len(mock.calls) == 6)
    fleet.replicas[0].process.kill()
    release.set()
    for key in greedy, modest:
        assert [ask(fleet.replicas[1], key) for _ in range(5)] == [200, 200, 200, 200, 402]

    def booked():
        return sorted(key["spent_usd"] for key in fleet.replicas[1].call("GET", "/admin/keys", None, ADMIN)["keys"])

    eventually("the charge in the ledger", lambda: booked() == [0.1, 8.04], seconds=30)
    # Redis has now heard of the charge twice, and must count it once.
    for key in fleet.replicas[1].call("GET", "/admin/keys", None, ADMIN)["keys"]:
        budget = {"budget": {"usd": key["spent_usd"] + 0.005}}
        fleet.replicas[1].call("PATCH", f"/admin/keys/{key['name']}", budget, ADMIN)
    for key in greedy, modest:
        assert [ask(fleet.replicas[1], key) for _ in range(2)] == [200, 402]


@pytest.mark.parametrize("writer_lives", [True, False])
def test_reservations_in_an_old_snapshot_are_not_charged_again(mock, fleet, writer_lives):
    key, release = issue(fleet, budget={"usd": 0.075, "per": "total"}), threading.Event()
    mock.answers["paid"] = lambda call: release.wait(60) and ANSWER
    with ThreadPoolExecutor(5) as clients:
        held = clients.map(lambda _: ask(fleet.replicas[0], key), range(5))
        eventually("the calls", lambda: len(mock.calls) == 5)
        fleet.redis.ask("SAVE")
        release.set()
        assert list(held) == [200] * 5
    eventually("their release", lambda: fleet.redis.ask("KEYS *:holds") == b"*0\r\n")
    ledger(fleet)
    if not writer_lives:
        fleet.replicas[0].process.kill()
    restart(fleet.redis)
    assert fleet.redis.ask("KEYS *:holds") != b"*0\r\n"
    # Wait until the stale holds that Redis restored from its snapshot have expired.
    time.sleep(15)
    assert [ask(fleet.replicas[1], key) for _ in range(4)] == [200, 200, 200, 402]


def test_a_dead_replicas_place_lapses_under_steady_traffic(mock, fleet):
    key, release = issue(fleet, concurrency=1), threading.Event()
    mock.answers["paid"] = lambda call: release.wait(60) and ANSWER
    threading.Thread(target=ask, args=[fleet.replicas[0], key]).start()
    eventually("the call", lambda: mock.calls)
    assert ask(fleet.replicas[1], key) == 429
    fleet.replicas[0].process.kill()
    release.set()
    eventually("a free place", lambda: ask(fleet.replicas[1], key) == 200, seconds=30)
    assert [ask(fleet.replicas[1 + turn % 2], key) for turn in range(20)] == [200] * 20


def test_a_request_keeps_one_place_while_its_images_are_described(mock, fleet, tmp_path):
    config = json.loads((fleet.replicas[0].home / "config.yaml").read_text())
    config["model"]["supports_vision"] = False
    config["auxiliary"] = {"vision": {"provider": "paid", "model": "eyes"}}
    release = threading.Event()
    mock.answers["paid"] = lambda call: release.wait(60) and ANSWER
    images = [{"type": "image_url", "image_url": {"url": f"https://images.test/{at}"}} for at in range(3)]
    question = {"messages": [{"role": "user", "content": images}]}
    key = issue(fleet, concurrency=2, budget={"usd": 1000, "per": "total"})
    with serving(tmp_path, config) as text_only, ThreadPoolExecutor(2) as clients:
        first = clients.submit(text_only.call, "POST", "/v1/chat/completions", question, key)
        eventually("three descriptions at once", lambda: len(mock.calls) == 3)
        second = clients.submit(ask, fleet.replicas[0], key)
        eventually("a second request", lambda: len(mock.calls) == 4)
        assert ask(fleet.replicas[1], key) == 429
        release.set()
        assert first.result()["choices"] and second.result() == 200
        eventually("every release", lambda: fleet.redis.ask("KEYS *:holds") == b"*0\r\n")


def test_a_token_correction_that_is_sent_again_counts_once(fleet):
    def tokens_full_at():
        return int(redis_cli("HGET", redis_cli("KEYS", "waypost:1:key:*:account"), "tokens_full_at"))

    def redis_cli(*words):
        return subprocess.check_output(["redis-cli", "-p", str(fleet.redis.port), *words], text=True).strip()

    headers = issue(fleet, tpm=6000)
    watch = ["redis-cli", "-p", str(fleet.redis.port), "MONITOR"]
    with subprocess.Popen(watch, stdout=subprocess.PIPE, text=True) as monitor:
        try:
            monitor.stdout.readline()
            ask(fleet.replicas[0], headers)
            report = next(line for line in monitor.stdout if re.search(r'token_correction\\":-?[1-9]', line))
        finally:
            monitor.kill()
    # Redis ignored that correction while it warmed up. End the warm-up, and drain the bucket so that any change shows.
    redis_cli("SET", redis_cli("KEYS", "waypost:1:born:*"), "0")
    before = tokens_full_at() + 50_000_000
    redis_cli("HSET", redis_cli("KEYS", "waypost:1:key:*:account"), "tokens_full_at", str(before))
    command = shlex.split(report.split("] ", 1)[1])
    assert redis_cli(*command) == ""
    once = tokens_full_at()
    assert redis_cli(*command) == "" and tokens_full_at() == once != before


def test_a_lost_counter_is_rebuilt_once(fleet):
    key = issue(fleet, budget={"usd": 0.125, "per": "total"})
    assert [ask(fleet.replicas[turn % 3], key) for turn in range(10)] == [200] * 10
    ledger(fleet)
    fleet.redis.ask("FLUSHALL")
    with ThreadPoolExecutor(9) as clients:
        assert Counter(clients.map(lambda turn: ask(fleet.replicas[turn % 3], key), range(9))) == {200: 3, 402: 6}


def test_spending_that_redis_never_heard_of_is_learned_from_the_ledger(mock, fleet, tmp_path):
    key = issue(fleet, budget={"usd": 0.025, "per": "total"})
    assert ask(fleet.replicas[0], key) == 200
    config = json.loads((fleet.replicas[0].home / "config.yaml").read_text())
    config["store"] |= {"redis_url": f"redis://127.0.0.1:{free_port()}", "budgets_fail_open": True}
    with serving(tmp_path, config) as cut_off:
        assert [ask(cut_off, key) for _ in range(2)] == [200, 200]
    # A call that the provider refuses costs nothing.
    mock.answers["paid"] = Reply(b"{}", 400)
    eventually("a spent budget", lambda: ask(fleet.replicas[0], key) == 402, seconds=30)


def test_redis_keeps_only_so_many_conversations(fleet):
    fill = "for at = 1, 200000 do redis.call('ZADD', KEYS[1], at, 'old' .. at) end"
    index, key = "waypost:1:pins:86400", issue(fleet)
    fleet.redis.ask(f'EVAL "{fill}" 1 {index}')
    # A single-turn request with no session id evicts no pin.
    assert ask(fleet.replicas[0], key) == 200
    assert [ask(fleet.replicas[0], key | {"x-waypost-session": name}) for name in "ab"] == [200, 200]
    eventually("the two oldest, dropped", lambda: fleet.redis.ask(f"ZCOUNT {index} 1 2") == b":0\r\n")
    assert [fleet.redis.ask(it) for it in (f"ZCOUNT {index} 3 3", f"ZCARD {index}")] == [b":1\r\n", b":200000\r\n"]


def test_without_redis_rates_are_local_and_budgets_fail_closed(fleet):
    rated, budgeted = issue(fleet, rpm=2), issue(fleet, budget={"usd": 1, "per": "day"})
    fleet.redis.stop()
    first, second, _ = fleet.replicas
    assert [ask(replica, rated) for replica in (first, first, first, second)] == [200, 200, 429, 200]
    assert ask(first, budgeted) == 503

    config = json.loads((second.home / "config.yaml").read_text())
    config["store"]["budgets_fail_open"] = True
    (second.home / "config.yaml").write_text(json.dumps(config))
    eventually("a budget that fails open", lambda: ask(second, budgeted) == 200)
    fleet.redis.start()
    eventually("a budget that is checked again", lambda: ask(first, budgeted) == 200)


def test_a_wrong_password_is_told_at_the_start_and_by_doctor(fleet, tmp_path):
    config = json.loads((fleet.replicas[0].home / "config.yaml").read_text())
    config["store"]["redis_url"] = fleet.redis.url.replace("://", "://nobody:hunter2@")
    with serving(tmp_path, config) as waypost:
        eventually("the fault", lambda: "Redis is out of reach" in waypost.log())
    done = cli(tmp_path, "doctor", "--json")
    stores = {finding["store"]: finding["ok"] for finding in json.loads(done.stdout) if "store" in finding}
    assert (done.returncode, stores) == (1, {"store.database_url": True, "store.redis_url": False})
    assert "hunter2" not in done.stdout + done.stderr


def test_without_postgres_serving_goes_on_and_the_ledger_catches_up(fleet):
    known, unseen = (issue(fleet, budget={"usd": 1, "per": "day"}) for _ in range(2))
    assert ask(fleet.replicas[0], known) == 200
    fleet.postgres.stop()
    assert [ask(replica, known) for replica in fleet.replicas] == [200] * 3
    assert ask(fleet.replicas[0], unseen) == 503
    fleet.postgres.start()
    eventually("the whole ledger", lambda: ledger(fleet)["requests"] == 4)


def test_revocations_cooldowns_and_conversations_are_shared(mock, fleet):
    key = issue(fleet)

    def credentials(turns, headers):
        mock.calls.clear()
        assert all(ask(fleet.replicas[turn % 3], key | headers) == 200 for turn in range(turns))
        return {call.headers["authorization"] for call in mock.calls}

    credentials(1, {})
    assert credentials(10, {"x-waypost-session": "s"}) == {"Bearer two"}

    limited = Reply(b"{}", 429, {"retry-after": "600"})
    mock.answers["paid"] = lambda call: limited if call.headers["authorization"] == "Bearer two" else ANSWER
    credentials(1, {"x-waypost-session": "s"})
    for replica in fleet.replicas:
        eventually("the cooldown", lambda it=replica: it.call("GET", "/admin/health", None, ADMIN)["troubles"])
    assert credentials(9, {}) == {"Bearer one", "Bearer six"}
    assert len(credentials(6, {"x-waypost-session": "s"})) == 1

    [listed] = fleet.replicas[1].call("GET", "/admin/keys", None, ADMIN)["keys"]
    fleet.replicas[1].call("DELETE", f"/admin/keys/{listed['name']}", None, ADMIN)
    eventually("the revocation", lambda: [ask(replica, key) for replica in fleet.replicas] == [401] * 3)


def test_a_conversation_with_no_name_keeps_its_credential_on_every_replica(mock, fleet):
    key, messages = issue(fleet), []
    for turn in range(10):
        messages.append({"role": "user", "content": f"turn {turn}"})
        fleet.replicas[turn % 3].call("POST", "/v1/chat/completions", {"messages": messages}, key)
        messages.append(CHOICE["message"])
    assert len({call.headers["authorization"] for call in mock.calls}) == 1


def test_a_response_is_continued_on_another_replica_with_the_credential_that_made_it(mock, fleet, tmp_path):
    def respond(_call):
        time.sleep(0.2)
        return Reply.json({"id": f"resp_{len(mock.calls)}", "object": "response", "status": "completed", "output": []})

    config = json.loads((fleet.replicas[0].home / "config.yaml").read_text())
    config["providers"]["paid"]["api_mode"] = "responses"
    mock.answers["paid"], key = respond, issue(fleet)
    with serving(tmp_path, config) as one, serving(tmp_path, config) as two:
        made = [one.call("POST", "/v1/responses", {"input": f"question {at}"}, key)["id"] for at in range(3)]
        for previous in reversed(made):
            two.call("POST", "/v1/responses", {"input": "go on", "previous_response_id": previous}, key)
    shown = [call.headers["authorization"] for call in mock.calls]
    assert len(set(shown)) == 3 and shown == shown[::-1]


def test_the_database_suite_on_postgres():
    with started(Postgres) as postgres:
        env = {**QUIET, "WAYPOST_TEST_DATABASE_URL": postgres.url}
        command = [os.environ["WAYPOST_BLACK_BOX"], "databases::", "--nocapture"]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and "skipped" not in (done.stdout + done.stderr).lower(), done.stdout + done.stderr


def test_a_redis_that_stalls_past_a_lease_charges_nothing_twice(mock, fleet):
    key, release = issue(fleet, budget={"usd": 0.075, "per": "total"}), threading.Event()
    assert ask(fleet.replicas[0], key) == 200
    mock.answers["paid"] = lambda call: release.wait(60) and ANSWER
    with ThreadPoolExecutor(5) as clients:
        held = clients.map(lambda _: ask(fleet.replicas[0], key), range(5))
        eventually("the calls", lambda: len(mock.calls) == 6)
        fleet.redis.process.send_signal(signal.SIGSTOP)
        time.sleep(17)
        fleet.redis.process.send_signal(signal.SIGCONT)
        eventually("Redis again", lambda: "Redis is back" in fleet.replicas[0].log())
        release.set()
        assert list(held) == [200] * 5
    assert [ask(fleet.replicas[0], key) for _ in range(3)] == [200, 200, 402]
