"""The official MCP client, server and conformance suite, on either side of Waypost."""

import asyncio
import json
import socket
import sys

import mcp
import pytest
from harness.processes import TOOLS, eventually, free_port, run, running, serving

BIN = TOOLS / "node/node_modules/.bin"
EVERYTHING = str(BIN / "mcp-server-everything")

PYTHON_SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("sums")
@server.tool()
def add(a: int, b: int) -> int:
    "Adds two numbers."
    return a + b
server.run()
"""

# The conformance suite calls tools by these names.
PLUGIN = """
from pathlib import Path

def register(ctx):
    def tool(name, handler):
        schema = {"name": name, "description": name, "parameters": {"type": "object", "properties": {}}}
        ctx.register_tool(name, "sample", schema, handler)

    def guard(tool_name, args, **_):
        if args.get("message") == "forbidden":
            return {"action": "block", "message": "not that word"}

    tool("shout", lambda args, **_: args["text"].upper())
    tool("test_simple_text", lambda args, **_: "Some text.")
    tool("test_error_handling", lambda args, **_: 1 / 0)
    ctx.register_hook("pre_tool_call", guard)
    ctx.register_skill("review", Path(__file__).with_name("SKILL.md"), "How to review")
"""
PLUGIN_FILES = {"plugin.yaml": "name: sample", "__init__.py": PLUGIN, "SKILL.md": "Read it twice."}


@pytest.fixture(scope="module")
def waypost(tmp_path_factory):
    # server-everything listens on every interface, so it may run only where loopback is the only one.
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "start this suite with tests/interop/run"
    port, sse_port, home = free_port(), free_port(), tmp_path_factory.mktemp("mcp")
    servers = {
        "piped": {"command": EVERYTHING, "args": ["stdio"], "env": {"GIVEN": "on-purpose"}},
        "remote": {"url": f"http://127.0.0.1:{port}/mcp"},
        "older": {"url": f"http://127.0.0.1:{sse_port}/sse", "transport": "sse"},
        "narrow": {"url": f"http://127.0.0.1:{port}/mcp", "tools": {"include": ["echo"], "prompts": True}},
        "python": {"command": sys.executable, "args": ["-c", PYTHON_SERVER]},
    }
    (home / "plugins/sample").mkdir(parents=True)
    for name, text in PLUGIN_FILES.items():
        (home / "plugins/sample" / name).write_text(text)
    config = {
        "mcp_servers": servers,
        "mcp_discovery_timeout": 60,
        "plugins": {"enabled": ["sample"]},
    }
    with (
        running([EVERYTHING, "streamableHttp"], tmp_path_factory.mktemp("everything"), PORT=str(port)),
        running([EVERYTHING, "sse"], tmp_path_factory.mktemp("older"), PORT=str(sse_port)),
    ):
        eventually("its SSE form", lambda: socket.create_connection(("127.0.0.1", sse_port))).close()
        eventually("server-everything", lambda: socket.create_connection(("127.0.0.1", port))).close()
        with serving(home, config, OPENAI_API_KEY="sk-not-for-children") as waypost:
            yield waypost


def ask(waypost, mode, question):
    async def session():
        async with mcp.Client(f"{waypost.url}/mcp", mode=mode) as client:
            return await question(client)

    return asyncio.run(session())


@pytest.mark.parametrize("server", ["piped", "remote", "older"])
@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_official_client_calls_server_everything(waypost, server, mode, version):
    async def question(client):
        def call(tool, **arguments):
            return client.call_tool(f"mcp__{server}__{tool}", arguments)

        assert client.protocol_version == version
        assert f"mcp__{server}__get_sum" in [tool.name for tool in (await client.list_tools()).tools]
        assert "42" in (await call("get_sum", a=40, b=2)).content[0].text
        assert "image" in [block.type for block in (await call("get_tiny_image")).content]
        assert "temperature" in (await call("get_structured_content", location="Chicago")).structured_content
        assert (await call("get_sum", a="forty")).is_error

    ask(waypost, mode, question)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_plugin_gives_a_tool_a_prompt_and_a_guard(waypost, mode):
    async def question(client):
        assert (await client.call_tool("shout", {"text": "hi"})).content[0].text == "HI"
        assert [prompt.name for prompt in (await client.list_prompts()).prompts] == ["sample:review"]
        assert (await client.get_prompt("sample:review")).messages[0].content.text == "Read it twice."
        blocked = await client.call_tool("mcp__piped__echo", {"message": "forbidden"})
        assert (blocked.is_error, blocked.content[0].text) == (True, "not that word")

    ask(waypost, mode, question)


def test_resources_and_prompts_are_read_through_tools(waypost):
    def call(tool, **arguments):
        return waypost.call("POST", f"/v1/tools/mcp__older__{tool}", arguments)

    listed = json.loads(call("list_resources")["result"])
    assert listed["resourceTemplates"] and len(call("read_resource", uri=listed["resources"][0]["uri"])["result"]) > 50
    assert "args-prompt" in call("list_prompts")["result"]
    assert "Lima" in call("get_prompt", name="args-prompt", arguments={"city": "Lima"})["result"]
    assert "missing field `uri`" in call("read_resource")["result"]

    names = [tool.name for tool in ask(waypost, "auto", lambda client: client.list_tools()).tools]
    narrow = [name.removeprefix("mcp__narrow__") for name in names if name.startswith("mcp__narrow__")]
    assert narrow == ["echo", "get_prompt", "list_prompts"]


def test_a_server_on_the_official_python_sdk(waypost):
    result = ask(waypost, "auto", lambda client: client.call_tool("mcp__python__add", {"a": 40, "b": 2}))
    assert result.structured_content == {"result": 42}


def test_a_child_sees_only_what_it_was_given(waypost):
    seen = waypost.call("POST", "/v1/tools/mcp__piped__get_env", {})["result"]
    assert "on-purpose" in seen
    assert "sk-not-for-children" not in seen


@pytest.mark.parametrize(
    "scenario",
    [
        "server-initialize",
        "ping",
        "tools-list",
        "tools-call-simple-text",
        "tools-call-error",
        "prompts-list",
        "dns-rebinding-protection",
    ],
)
def test_conformance(waypost, scenario, tmp_path):
    printed = run([BIN / "conformance", "server", "--url", f"{waypost.url}/mcp", "--scenario", scenario], tmp_path)
    assert " 0 failed" in printed
