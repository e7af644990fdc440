"""`waypost acp`, driven by the official Python client and by acpx."""

import asyncio
import functools
import json
import os
import sys
from dataclasses import replace

import acp
import pytest
from acp import schema
from harness import plugins
from harness.editor import editing, obedient, streams
from harness.processes import TOOLS, run, serving
from harness.provider import Reply
from test_mcp import PYTHON_SERVER

PLUGIN = """
import os

def register(ctx):
    def shout(args, **_):
        with open(os.environ["WAYPOST_HOME"] + "/shouted", "a") as log:
            log.write(args["text"] + ";")
        return args["text"].upper()

    def guard(args, **_):
        if args.get("text") == "forbidden":
            return {"action": "block", "message": "not that word"}
        if args.get("text") == "risky":
            return {"action": "approve", "message": "it is loud"}

    ctx.register_tool("shout", "sample", {}, shout)
    ctx.register_hook("pre_tool_call", guard)
    ctx.register_command("reverse", lambda text: text[::-1], "Reverses a text", "TEXT")
"""


def awaited(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


@pytest.fixture
def config(mock):
    mock.script(a=obedient, b=obedient)
    return plugins.config(mock, "sample", routes={"both": ["a:ma", "b:mb"]})


@pytest.fixture
def home(tmp_path, config):
    plugins.write(tmp_path, "sample", PLUGIN)
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    return tmp_path


@awaited
async def test_a_chosen_route_streams_thoughts_and_text_and_tells_of_its_fallback(home, mock):
    answer = streams({"reasoning_content": "Hmm."}, {"content": "Hel"}, {"content": "lo"})
    mock.script(a=Reply.error(500, "down"), b=answer)
    async with editing(home) as editor:
        [picker] = (await editor.open()).config_options
        assert {"auto", "both", "a:ma", "b:mb"} <= {option.value for option in picker.options}
        assert (await editor.choose("both")).config_options[0].current_value == "both"

        image = schema.ImageContentBlock(type="image", data="AAAA", mime_type="image/png")
        assert await editor.prompt("hi", image) == "end_turn"
        assert [update.content.text for update in editor.shown("agent_message_chunk")] == ["Hel", "lo"]
        thoughts = editor.text("agent_thought_chunk")
        assert "a:ma server_error 500" in thoughts and "b:mb ok" in thoughts and thoughts.endswith("Hmm.")
        assert mock.calls[-1].body["messages"][-1]["content"][1]["image_url"]["url"] == "data:image/png;base64,AAAA"


@awaited
async def test_a_tool_runs_only_with_permission_and_after_its_hooks(home):
    async with editing(home) as editor:
        await editor.open()
        for choice, word, asks, status, heard in [
            ("reject_once", "refused", 1, "failed", "did not allow"),
            ("allow_once", "forbidden", 0, "failed", "not that word"),
            ("allow_once", "once", 1, "completed", "ONCE"),
            ("allow_always", "always", 1, "completed", "ALWAYS"),
            ("reject_once", "again", 0, "completed", "AGAIN"),
            ("reject_once", "risky", 1, "failed", "did not allow"),
            ("allow_once", "risky", 1, "completed", "RISKY"),
        ]:
            editor.choice, editor.asked = choice, []
            assert await editor.prompt(f'call shout {{"text": "{word}"}}') == "end_turn"
            assert [call.raw_input for call in editor.asked] == [{"text": word}] * asks
            assert editor.shown("tool_call_update")[-1].status == status and heard in editor.text()
        assert editor.asked[0].content[0].content.text == "it is loud"
    assert (home / "shouted").read_text() == "once;always;again;risky;"


@awaited
async def test_files_and_the_editors_own_mcp_servers_are_tools(home, mock):
    path = str(home / "notes.txt")
    async with editing(home) as editor:
        await editor.open(
            schema.McpServerStdio(name="sums", command=sys.executable, args=["-c", PYTHON_SERVER], env=[])
        )
        editor.files[path] = "unsaved"
        await editor.prompt('call read_text_file {"path": "notes.txt"}')
        assert editor.text() == "heard: unsaved"

        await editor.prompt('call write_text_file {"path": "notes.txt", "content": "new"}')
        [diff] = editor.asked[-1].content
        assert (diff.path, diff.old_text, diff.new_text) == (path, "unsaved", "new")
        assert editor.files == {path: "new"} and not os.path.exists(path)

        while "mcp__sums__add" not in json.dumps(mock.calls[-1].body["tools"]):
            await asyncio.sleep(0.2)
            await editor.prompt("is the server up?")
        await editor.prompt('call mcp__sums__add {"a": 40, "b": 2}')
        assert editor.text() == "heard: 42"


@awaited
async def test_a_server_that_cannot_start_is_in_the_editors_log(home, capfd):
    async with editing(home) as editor:
        await editor.open(schema.McpServerStdio(name="gone", command=str(home / "gone"), args=[], env=[]))
        assert await editor.prompt("hi") == "end_turn"
    assert "MCP server `gone`" in capfd.readouterr().err


@awaited
async def test_a_slash_command_is_announced_and_asks_no_model(home, mock):
    async with editing(home, files=False) as editor:
        await editor.open()
        await editor.until(lambda: editor.shown("available_commands_update"))
        assert "reverse" in [it.name for it in editor.shown("available_commands_update")[0].available_commands]
        await editor.prompt("/reverse abc")
        assert (editor.text(), mock.calls) == ("cba", [])

        await editor.prompt("/etc/hosts is what?")
        assert editor.text() == "heard: /etc/hosts is what?"
        assert "read_text_file" not in json.dumps(mock.calls[0].body["tools"])


@awaited
async def test_cancels_and_failures_leave_a_history_that_goes_on(home, mock):
    async with editing(home) as editor:
        await editor.open()
        editor.choice = None
        mock.answers["a"] = replace(streams(*[{"content": "on "}] * 500), pause=0.02)
        for text, has_begun in [("ramble", editor.text), ('call shout {"text": "x"}', lambda: editor.asked)]:
            prompt = asyncio.create_task(editor.prompt(text))
            await editor.until(has_begun)
            await editor.agent.cancel(session_id=editor.session)
            assert await prompt == "cancelled"
            mock.answers["a"] = obedient

        mock.answers["a"] = Reply.error(400, "no such picture")
        with pytest.raises(acp.RequestError, match="no such picture"):
            await editor.prompt("spoiled")
        mock.answers["a"] = obedient
        assert await editor.prompt("next") == "end_turn"
    roles = [message["role"] for message in mock.calls[-1].body["messages"]]
    assert roles == ["system", "user", "assistant", "user", "assistant", "tool", "user"]
    assert not (home / "shouted").exists()


@awaited
async def test_another_process_loads_a_session_with_its_model(home, mock):
    async with editing(home) as first:
        await first.open()
        await first.choose("b:mb")
        await first.prompt('call shout {"text": "kept"}')
        first.process.terminate()
        await first.process.wait()
    async with editing(home) as editor:
        with pytest.raises(acp.RequestError, match="no session `gone`"):
            await editor.agent.load_session(cwd=str(home), session_id="gone", mcp_servers=[])
        editor.session = first.session
        await editor.agent.load_session(cwd=str(home), session_id=editor.session, mcp_servers=[])
        assert editor.text("user_message_chunk").startswith("call shout") and editor.text() == "heard: KEPT"
        assert [call.status for call in editor.shown("tool_call")] == ["completed"]
        await editor.prompt("more")
    assert mock.called() == ["b"] * 3 and len(mock.calls[-1].body["messages"]) == 6
    assert json.loads(plugins.cli(home, "usage", "--json").stdout)["requests"] == 3


@awaited
async def test_it_heeds_a_cooldown_that_the_server_learned_of(home, mock, config):
    mock.answers["a"] = Reply(b"{}", 429, {"retry-after": "600"})
    with serving(home, config) as waypost:
        plugins.chat(waypost, model="both")
    async with editing(home) as editor:
        await editor.open()
        await editor.choose("both")
        await editor.prompt("hi")
    assert mock.called() == ["a", "b", "b"]


def test_acpx_completes_a_prompt(home):
    acpx = [TOOLS / "node/node_modules/.bin/acpx", "--agent", f"{os.environ['WAYPOST_BINARY']} acp", "--deny-all"]
    assert run([*acpx, "--format", "quiet", "exec", "Hello"], home, WAYPOST_HOME=str(home)).strip() == "heard: Hello"


@awaited
async def test_a_command_runs_in_the_editors_terminal_and_is_never_left_running(home):
    async with editing(home) as editor:
        await editor.open()
        await editor.prompt('call terminal {"command": "pwd; exit 3"}')
        assert json.loads(editor.text().removeprefix("heard: ")) == {
            "output": f"{home}\n",
            "exit_code": 3,
            "error": None,
        }
        assert editor.asked[0].title == "pwd; exit 3"
        await editor.prompt('call terminal {"command": "echo begun; exec sleep 60", "timeout": 1}')
        assert "begun" in editor.text() and "stopped after 1 s" in editor.text()
        await editor.until(lambda: not editor.terminals)

        prompt = asyncio.create_task(editor.prompt('call terminal {"command": "exec sleep 60"}'))
        await editor.until(lambda: editor.terminals)
        await editor.agent.cancel(session_id=editor.session)
        assert await prompt == "cancelled"
        await editor.until(lambda: not editor.terminals)


@awaited
async def test_a_session_has_the_projects_instructions_and_is_listed_and_resumed(home, mock):
    project = home / "repository/app/src"
    project.mkdir(parents=True)
    (home / "repository/.git").mkdir()
    (home / "AGENTS.md").write_text("Outside the repository.")
    (home / "repository/AGENTS.md").write_text("Use tabs.")
    (home / "repository/app/AGENTS.md").symlink_to(home / "AGENTS.md")
    (project / "AGENTS.md").write_text("Be brief.")
    async with editing(home) as editor:
        await editor.open()
        editor.session = (await editor.agent.new_session(cwd=str(project), mcp_servers=[])).session_id
        await editor.prompt("/model b:mb")
        assert editor.shown("config_option_update")[0].config_options[0].current_value == "b:mb"
        await editor.prompt("Fix the bug\nin main.rs")
    system = mock.calls[0].body["messages"][0]["content"]
    assert system.index("Use tabs.") < system.index("Be brief.") and "Outside" not in system

    async with editing(home) as editor:
        [listed] = (await editor.agent.list_sessions()).sessions
        assert (listed.title, listed.cwd) == ("Fix the bug", str(project))
        assert (await editor.agent.list_sessions(cwd=str(home))).sessions == []
        editor.session = listed.session_id
        await editor.agent.resume_session(cwd=listed.cwd, session_id=listed.session_id)
        assert editor.text("user_message_chunk") == ""
        await editor.prompt("Thanks")
    assert mock.called() == ["b", "b"] and len(mock.calls[1].body["messages"]) == 4
