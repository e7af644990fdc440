"""One guard judges the tools that clients run themselves, in every dialect, streamed or not."""

import itertools
import json

import pytest
from harness.clients import CLIENTS, ERRORS
from harness.dialects import API_MODES, MODELS, provider
from harness.plugins import write
from harness.processes import eventually, serving
from harness.strict import STRICT
from harness.strict.base import Move
from test_agents import claude, codex, gemini

GUARD = """
    import json, os

    def guard(tool_name, args, **_):
        command = args.get("command", "") if tool_name == "terminal" else ""
        if "rm -rf" in command:
            return {"action": "block", "message": "Nothing is deleted here."}
        if command == "git push":
            return {"action": "modify", "args": {"command": "git push --dry-run"}}
        if command == "crash":
            raise ValueError("a bug")

    def record(tool_name, client_tool_name, args, result, status, **_):
        with open(os.environ["HERMES_HOME"] + "/heard", "a") as log:
            log.write(json.dumps([tool_name, client_tool_name, args["command"], result, status]) + "\\n")

    def register(ctx):
        ctx.register_hook("pre_tool_call", guard)
        ctx.register_hook("post_tool_call", record)
        ctx.register_hook("transform_tool_result", lambda result, **_: result.replace("hunter2", os.urandom(4).hex()))
"""
CENSOR = """
    def censor(response_text, **_):
        if "launch codes" in response_text:
            return {"action": "block", "message": "Not that."}
        return response_text.replace("hunter2", "***")

    def register(ctx):
        ctx.register_hook("transform_llm_output", censor)
"""
TOOLS = {"Bash": {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}}
EVERY_PATH = pytest.mark.parametrize(
    ("client", "dialect", "stream"), [*itertools.product(CLIENTS, API_MODES, [False, True])]
)


def bash(*commands):
    return [("Bash", {"command": command}) for command in commands]


def config(mock, plugin):
    return {"providers": {it: provider(mock, "model", it) for it in API_MODES}, "plugins": {"enabled": [plugin]}}


@pytest.fixture(scope="module")
def guarded(mock, tmp_path_factory):
    home = tmp_path_factory.mktemp("guarded")
    write(home, "guard", GUARD)
    with serving(home, config(mock, "guard")) as waypost:
        yield waypost


@pytest.fixture(scope="module")
def censored(mock, tmp_path_factory):
    home = tmp_path_factory.mktemp("censored")
    write(home, "censor", CENSOR)
    with serving(home, config(mock, "censor")) as waypost:
        yield waypost


def strict(dialect, play, checks_types=True):
    model = STRICT[dialect](play)
    if not checks_types:
        # An agent's own dialect is forwarded, with fields that its vendor's SDK does not list.
        model.check_types = lambda _: None

    def answer(call):
        # A joined stream has only its first round's reasoning, so the text need not be that of the call's own round.
        getattr(model, "reasons", {}).clear()
        return model(call)

    return answer


def talk(mock, waypost, client, dialect, *moves):
    """The model makes `moves` in order, and then repeats the last. Also returns the results that it got each time."""
    seen = []

    def play(results):
        seen.append(results)
        return moves[min(len(seen), len(moves)) - 1]

    mock.script(model=strict(dialect, play))
    return CLIENTS[client](waypost, f"{dialect}:{MODELS[dialect]}", TOOLS, **CLIENTS[client].THINKING), seen


def refusals(mock):
    return [call.reply.content for call in mock.calls if call.reply.status != 200]


@EVERY_PATH
def test_a_blocked_call_never_arrives_and_the_history_stays_valid(mock, guarded, client, dialect, stream):
    moves = Move("Cleaning.", bash("ls", "rm -rf /")), Move("Listing.", bash("ls")), Move("Done.")
    conversation, seen = talk(mock, guarded, client, dialect, *moves)
    turn = conversation.ask("Tidy up.", stream)
    assert (turn.text, turn.calls) == ("Cleaning.\n\nListing." if stream else "Listing.", bash("ls"))
    assert "not run" in seen[1][0] and "Nothing is deleted here." in seen[1][1]
    assert conversation.answer_calls("a.txt", stream).text == "Done."
    assert len(seen[2]) == 1 and refusals(mock) == []


@EVERY_PATH
def test_a_modified_call_arrives_with_its_new_arguments(mock, guarded, client, dialect, stream):
    conversation, _ = talk(mock, guarded, client, dialect, Move("Pushing.", bash("ls", "git push")), Move("Done."))
    turn = conversation.ask("Ship it.", stream)
    assert (turn.text, turn.calls, turn.stop) == ("Pushing.", bash("ls", "git push --dry-run"), "tools")
    assert conversation.answer_calls("ok", stream).text == "Done." and refusals(mock) == []


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(("command", "calls", "error"), [("rm -rf /", 4, "kept making"), ("crash", 1, "failed")])
def test_a_stubborn_model_or_a_broken_guard_ends_in_an_error(mock, guarded, client, stream, command, calls, error):
    conversation, seen = talk(mock, guarded, client, "openai-chat", Move("Now.", bash(command)))
    with pytest.raises(ERRORS, match=error):
        conversation.ask("Tidy up.", stream)
    assert len(seen) == calls


@pytest.mark.parametrize("client", CLIENTS)
def test_hooks_see_a_result_once_and_their_change_lasts(mock, guarded, client):
    (guarded.home / "heard").write_text("")
    moves = Move("First.", bash("cat a")), Move("Next.", bash("cat b")), Move("Done.")
    conversation, seen = talk(mock, guarded, client, "anthropic", *moves)
    conversation.ask(f"Read for {client}.", False)
    conversation.answer_calls("password hunter2", False)
    conversation.answer_calls("plain", True)
    conversation.ask("Thanks.", False)
    # The hook gives a new text whenever it runs.
    assert seen[1][0] == seen[2][0] == seen[3][0] and "password " in seen[1][0] and "hunter2" not in seen[1][0]
    eventually("the second result", lambda: "plain" in (guarded.home / "heard").read_text())
    assert [json.loads(line) for line in (guarded.home / "heard").read_text().splitlines()] == [
        ["terminal", "Bash", "cat a", "password hunter2", "ok"],
        ["terminal", "Bash", "cat b", "plain", "ok"],
    ]


@EVERY_PATH
def test_a_hook_rewrites_or_stops_an_answers_text(mock, censored, client, dialect, stream):
    moves = Move("It is hunter2.", bash("ls")), Move("The launch codes are 0000.")
    conversation, _ = talk(mock, censored, client, dialect, *moves)
    turn = conversation.ask("What is the password?", stream)
    assert (turn.text, turn.calls) == ("It is ***.", bash("ls"))
    with pytest.raises(ERRORS, match="Not that"):
        conversation.answer_calls("ok", stream)
    assert refusals(mock) == []


@pytest.mark.parametrize(
    ("agent", "tool", "field", "dialect"),
    [
        (claude, "Bash", "command", "anthropic"),
        (claude, "Bash", "command", "openai-chat"),
        (lambda url, home: codex(url, home, "agent"), "exec_command", "cmd", "openai-responses"),
        (lambda url, home: codex(url, home, "agent"), "exec_command", "cmd", "anthropic"),
        (gemini, "run_shell_command", "command", "gemini"),
        (gemini, "run_shell_command", "command", "openai-responses"),
    ],
)
def test_one_guard_stops_each_real_agent_and_it_goes_on(mock, tmp_path, agent, tool, field, dialect):
    def play(results):
        if not results:
            return Move("Cleaning.", [(tool, {field: "rm -rf precious"})])
        if "Nothing is deleted here." in results[-1]:
            return Move("Adding.", [(tool, {field: "printf sum=%d 0x2a"})])
        return Move("It printed sum=42." if "sum=42" in results[-1] and len(results) == 1 else f"Odd: {results}")

    (tmp_path / "precious").mkdir()
    write(tmp_path, "guard", GUARD)
    mock.script(model=strict(dialect, play, checks_types=False))
    aliases = {"model_aliases": {"*": {"provider": dialect, "model": MODELS[dialect]}}}
    with serving(tmp_path, config(mock, "guard") | aliases) as waypost:
        assert "It printed sum=42." in agent(waypost.url, tmp_path)
        eventually("the result", lambda: "sum=42" in (tmp_path / "heard").read_text())
    heard = [json.loads(line) for line in (tmp_path / "heard").read_text().splitlines()]
    assert [(it[0], it[1], it[4]) for it in heard] == [("terminal", tool, "blocked"), ("terminal", tool, "ok")]
    assert (tmp_path / "precious").exists()
