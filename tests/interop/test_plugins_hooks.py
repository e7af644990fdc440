"""Every hook with every client, and the effect on requests when a hook fails."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.request import Request, urlopen

import pytest
from harness.clients import CLIENTS
from harness.dialects import MODELS, OWN_DIALECT, provider
from harness.plugins import chat, config, says, tool, write
from harness.processes import eventually, serving
from harness.provider import Reply
from harness.strict import STRICT
from harness.strict.base import Move

RECORDER = """
    import functools, json, os

    ANSWERS = {
        "pre_llm_call": lambda seen: {"context": "Remember the milk."},
        "llm_request": lambda seen: {"request": json.loads(json.dumps(seen["request"]).replace("PIN-1234", "PIN"))},
        "tool_request": lambda seen: {"args": {**seen["original_args"], "added": 1}},
    }

    def record(hook, **seen):
        with open(os.environ["HERMES_HOME"] + "/heard", "a") as log:
            log.write(json.dumps({"hook": hook, **seen}) + "\\n")
        return ANSWERS.get(hook, lambda _: None)(seen)

    def register(ctx):
        for hook in [*ANSWERS, "post_llm_call", "pre_tool_call", "post_tool_call", "on_session_start", "on_session_end",
                     "pre_api_request", "post_api_request", "api_request_error", "on_fallback"]:
            register = ctx.register_middleware if hook in ("llm_request", "tool_request") else ctx.register_hook
            register(hook, functools.partial(record, hook))
        ctx.register_tool("echo", "t", {}, lambda args, **_: json.dumps(args))
"""
TURN = ["pre_api_request", "api_request_error", "on_fallback", "pre_api_request", "post_api_request", "post_llm_call"]


def heard(home):
    return [json.loads(line) for line in (home / "heard").read_text().splitlines()]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("client", CLIENTS)
def test_the_hooks_of_a_turn(mock, tmp_path, client, stream):
    write(tmp_path, "recorder", RECORDER)
    for dialect in {OWN_DIALECT[client], "gemini"}:
        (tmp_path / "heard").write_text("")
        mock.script(down=Reply.error(503, "down"), up=STRICT[dialect](lambda _: Move("Hello.")))
        settings = config(mock, "recorder") | {
            "model": None,
            "providers": {name: provider(mock, name, dialect) for name in ["down", "up"]},
            "routes": {"agent": [{"provider": name, "model": MODELS[dialect]} for name in ["down", "up"]]},
        }
        with serving(tmp_path, settings) as waypost:
            conversation = CLIENTS[client](waypost, "agent", extra_headers={"x-waypost-session": "s1"})
            assert conversation.ask("My code is PIN-1234", stream).text == "Hello."

        events = heard(tmp_path)
        hooks, last = [event["hook"] for event in events], {event["hook"]: event for event in events}
        assert hooks[0] == "llm_request" and set(hooks[1:3]) == {"on_session_start", "pre_llm_call"}
        assert hooks[3:] == [*TURN, "on_session_end"]
        assert {event["session_id"] for event in events} == {"s1"}
        assert last["pre_llm_call"]["user_message"] == "My code is PIN" and last["pre_llm_call"]["is_first_turn"]
        assert last["api_request_error"]["status_code"] == 503
        assert (last["on_fallback"]["from_provider"], last["on_fallback"]["to_provider"]) == ("down", "up")
        assert last["post_api_request"]["usage"]["output_tokens"] > 0
        assert last["post_llm_call"]["assistant_response"] == "Hello."
        assert b"Remember the milk." in mock.calls[-1].raw and b"1234" not in mock.calls[-1].raw


def test_the_hooks_of_a_tool_call_and_of_an_idle_session(mock, tmp_path):
    write(tmp_path, "recorder", RECORDER)
    mock.script(a=says("hello"))
    with serving(tmp_path, config(mock, "recorder", server={"session_idle": "200ms"})) as waypost:
        assert json.loads(tool(waypost, "echo", given=1)["result"]) == {"given": 1, "added": 1}
        eventually("three hooks", lambda: len(heard(tmp_path)) == 3)
        assert [event["hook"] for event in heard(tmp_path)] == ["tool_request", "pre_tool_call", "post_tool_call"]

        # Line breaks in a client's JSON must not split the message to the plugin.
        body = json.dumps({"messages": [{"role": "user", "content": "hi"}]}, indent=1).replace("\n", "\r\n")
        urlopen(Request(f"{waypost.url}/v1/chat/completions", body.encode(), {"x-waypost-session": "s1"})).close()
        eventually("the session's end", lambda: heard(tmp_path)[-1].get("reason") == "idle")
    assert b"Remember the milk." in mock.calls[0].raw


FRAGILE = """
    import os, time

    def hook(user_message, **_):
        if user_message == "raise":
            raise KeyError("oops")
        while os.path.exists("hang"):
            time.sleep(0.05)
        return "seen"

    def register(ctx):
        ctx.register_tool("pid", "t", {}, lambda args, **_: str(os.getpid()))
        ctx.register_hook(ctx.settings["hook"], hook)
"""


def fragile(mock, home, hook, **entry):
    write(home, "fragile", FRAGILE)
    mock.script(a=says("hello"))
    return serving(home, config(mock, "fragile", entries={"fragile": {"hook": hook, **entry}}))


def slowest(waypost, count):
    def timed(_):
        started = time.monotonic()
        assert "choices" in chat(waypost)
        return time.monotonic() - started

    with ThreadPoolExecutor(8) as pool:
        return max(pool.map(timed, range(count)))


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_an_observer_that_is_killed_or_hangs_under_load_costs_nothing(mock, tmp_path, fault):
    with fragile(mock, tmp_path, "post_llm_call", timeout="5s") as waypost, ThreadPoolExecutor() as pool:
        pid = tool(waypost, "pid")["result"]
        load = pool.submit(slowest, waypost, 800)
        eventually("the load", lambda: len(mock.calls) > 50)
        os.kill(int(pid), fault)
        assert load.result() < 2
        eventually("a restart", lambda: "is up again" in waypost.log())
        assert tool(waypost, "pid")["result"] != pid


def test_a_hook_that_hangs_for_all_is_passed_over_and_its_plugin_restarted(mock, tmp_path):
    with fragile(mock, tmp_path, "pre_llm_call", hook_timeout="2s") as waypost:
        (tmp_path / "hang").touch()
        assert slowest(waypost, 4) >= 2
        assert slowest(waypost, 20) < 1.5
        eventually("a restart", lambda: "is up again" in waypost.log())
        (tmp_path / "hang").unlink()
        eventually("the hook again", lambda: chat(waypost) and b"seen" in mock.calls[-1].raw)


REDACTOR = """
    import time

    def returns(request, **_):
        if "slow" in str(request):
            time.sleep(60)
        content = "x" * 2**26 if text(request) == "huge" else text(request).replace("4111", "card")
        message = {"role": "user", "content": content}
        return {"request": {**request, "messages": [message]}}

    def edits(request, **_):
        request["messages"][0]["content"] = text(request).replace("9999", "pin")

    def text(request):
        return request["messages"][0]["content"]

    def register(ctx):
        for name in ctx.settings["callbacks"]:
            ctx.register_middleware("llm_request", globals()[name])
"""


def redacting(mock, home, *callbacks, **entry):
    write(home, "redactor", REDACTOR)
    mock.script(a=says("hello"))
    return serving(home, config(mock, "redactor", entries={"redactor": {"callbacks": callbacks, **entry}}))


@pytest.mark.parametrize(
    ("callbacks", "sent"),
    [(["edits"], "4111 pin"), (["returns", "edits"], "card pin"), (["edits", "returns"], "card pin")],
)
def test_no_callbacks_change_is_lost(mock, tmp_path, callbacks, sent):
    with redacting(mock, tmp_path, *callbacks) as waypost:
        chat(waypost, "4111 9999")
    assert mock.calls[0].body["messages"][0]["content"] == sent


def test_an_answer_that_is_too_large_fails_alone(mock, tmp_path):
    with redacting(mock, tmp_path, "returns") as waypost:
        assert "larger than 64 MiB" in chat(waypost, "huge")["error"]["message"]
        assert "choices" in chat(waypost) and "is down" not in waypost.log()


def test_requests_that_hang_a_guard_fail_no_other_even_while_it_is_restarted(mock, tmp_path):
    with redacting(mock, tmp_path, "returns", hook_timeout="1s") as waypost, ThreadPoolExecutor() as pool:
        slow = [pool.submit(chat, waypost, "slow") for _ in range(4)]

        def is_restarted():
            assert "choices" in chat(waypost, "4111")
            return "is up again" in waypost.log()

        eventually("a restart", is_restarted)
        assert {it.result()["error"]["code"] for it in slow} == {"hook_failed"}
    assert {call.body["messages"][0]["content"] for call in mock.calls} == {"card"}


@pytest.mark.parametrize("on_failure", ["allow", "block"])
def test_the_operator_chooses_what_a_failed_hook_does(mock, tmp_path, on_failure):
    with fragile(mock, tmp_path, "pre_llm_call", on_failure={"pre_llm_call": on_failure}) as waypost:
        assert ("error" in chat(waypost, "raise")) == (on_failure == "block")
        assert "choices" in chat(waypost)
    assert "pre_llm_call: KeyError (__init__.py:6)" in waypost.log()


QUOTING = """
    import asyncio, gc, logging, threading

    def fail(*args, **kwargs):
        raise ValueError(f"cannot handle {args} {kwargs}")

    def in_the_background(args, **_):
        async def task():
            fail(args)

        async def abandon():
            asyncio.create_task(task())
            await asyncio.sleep(0.01)

        asyncio.run(abandon())
        gc.collect()
        try:
            fail(args)
        except ValueError as error:
            logging.exception("caught %s", error)
        thread = threading.Thread(target=fail, args=[args])
        thread.start()
        thread.join()
        return "done"

    def register(ctx):
        for hook in ["pre_llm_call", "api_request_error"]:
            ctx.register_hook(hook, fail)
        ctx.register_tool("fail", "t", {}, fail)
        ctx.register_tool("background", "t", {}, in_the_background)
        ctx.register_transport("failing", fail)
"""


@pytest.mark.parametrize("prompts", [False, True])
def test_an_exceptions_text_is_logged_only_where_prompts_are(mock, tmp_path, prompts):
    write(tmp_path, "quoting", QUOTING)
    write(tmp_path, "broken", "raise RuntimeError('a dependency is missing')")
    settings = config(mock, "quoting", "broken", ledger={"prompts": prompts})
    settings["providers"]["relay"] = {"base_url": "failing://relay/v1"}
    with serving(tmp_path, settings) as waypost:
        assert "my-diagnosis" in chat(waypost, "my-diagnosis", "relay:m")["error"]["message"]
        assert "my-diagnosis" in tool(waypost, "fail", text="my-diagnosis")["result"]
        assert tool(waypost, "background", text="my-diagnosis")["result"] == "done"
    log, ledger = waypost.log(), b"".join(file.read_bytes() for file in tmp_path.glob("waypost.db*"))
    assert ("my-diagnosis" in log, b"my-diagnosis" in ledger) == (prompts, prompts)
    assert "RuntimeError: a dependency is missing (__init__.py:1)" in log
    if not prompts:
        for source in ["pre_llm_call:", "api_request_error:", "tool.call:", "transport.send:", "Uncaught", "caught"]:
            assert f"{source} ValueError (__init__.py:5)" in log
        assert "never retrieved" in log and b"ValueError (__init__.py:5)" in ledger
