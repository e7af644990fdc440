"""A mock editor built on the official ACP client, and a mock model that its prompts control."""

import asyncio
import contextlib
import json
import os

import acp
from acp import schema

from .plugins import says
from .processes import QUIET
from .provider import Reply


class Editor:
    def __init__(self, home):
        self.home, self.updates, self.asked, self.files = home, [], [], {}
        # The kind of option to pick in a permission request. With none, the request is never answered.
        self.choice = "allow_once"
        self.terminals = {}

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call)
        if not self.choice:
            await asyncio.Future()
        chosen = next(option.option_id for option in options if option.kind == self.choice)
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen))

    async def read_text_file(self, session_id, path, **_):
        if path not in self.files:
            raise acp.RequestError.resource_not_found(path)
        return schema.ReadTextFileResponse(content=self.files[path])

    async def write_text_file(self, session_id, path, content, **_):
        self.files[path] = content
        return schema.WriteTextFileResponse()

    async def create_terminal(self, session_id, command, args, cwd, **_):
        process = await asyncio.create_subprocess_exec(command, *args, cwd=cwd, stdout=asyncio.subprocess.PIPE)
        self.terminals[str(process.pid)] = process
        return schema.CreateTerminalResponse(terminal_id=str(process.pid))

    async def wait_for_terminal_exit(self, session_id, terminal_id, **_):
        code = await self.terminals[terminal_id].wait()
        return schema.WaitForTerminalExitResponse(exit_code=code if code >= 0 else None)

    async def terminal_output(self, session_id, terminal_id, **_):
        output = await self.terminals[terminal_id].stdout.readline()
        return schema.TerminalOutputResponse(output=output.decode(), truncated=False)

    async def release_terminal(self, session_id, terminal_id, **_):
        if (process := self.terminals.pop(terminal_id)).returncode is None:
            process.kill()
        return schema.ReleaseTerminalResponse()

    async def open(self, *servers):
        opened = await self.agent.new_session(cwd=str(self.home), mcp_servers=list(servers))
        self.session = opened.session_id
        return opened

    async def prompt(self, text, *more):
        self.updates.clear()
        blocks = [schema.TextContentBlock(type="text", text=text), *more]
        return (await self.agent.prompt(session_id=self.session, prompt=blocks)).stop_reason

    async def choose(self, model):
        return await self.agent.set_config_option(config_id="model", session_id=self.session, value=model)

    async def until(self, holds):
        while not holds():
            await asyncio.sleep(0.01)

    def shown(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.shown(kind))


@contextlib.asynccontextmanager
async def editing(home, files=True):
    editor, env = Editor(home), {**QUIET, "HOME": str(home), "WAYPOST_HOME": str(home)}
    spawned = acp.spawn_agent_process(
        editor, os.environ["WAYPOST_BINARY"], "acp", env=env, transport_kwargs={"stderr": None, "shutdown_timeout": 20}
    )
    async with asyncio.timeout(90), spawned as (editor.agent, editor.process):
        offered = schema.FileSystemCapabilities(read_text_file=files, write_text_file=files)
        await editor.agent.initialize(acp.PROTOCOL_VERSION, schema.ClientCapabilities(fs=offered, terminal=files))
        yield editor
    assert editor.process.returncode == 0


def streams(*deltas, finish="stop"):
    ends = [None] * len(deltas) + [finish]
    choices = [
        {"index": 0, "delta": delta, "finish_reason": end} for delta, end in zip([*deltas, {}], ends, strict=True)
    ]
    chunks = [{"id": "c", "created": 1, "model": "m", "choices": [choice]} for choice in choices]
    return Reply.events(chunks, end="data: [DONE]\n\n")


def obedient(call):
    """Calls a tool when told `call NAME ARGUMENTS`, and otherwise repeats the last message."""
    last = call.body["messages"][-1]
    text = last["content"] if isinstance(last["content"], str) else last["content"][0]["text"]
    if last["role"] == "tool" or not text.startswith("call "):
        return says(f"heard: {text}")
    _, name, arguments = text.split(" ", 2)
    function = {"name": name, "arguments": json.dumps(json.loads(arguments))}
    wanted = {"index": 0, "id": "call_1", "type": "function", "function": function}
    return streams({"role": "assistant", "tool_calls": [wanted]}, finish="tool_calls")
