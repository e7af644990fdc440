"""Adapts a `ContextEngine`. It rewrites a list of messages, and Waypost wants a summary of the leading passages."""

import hashlib
from typing import Any

from ..classes import drop_unknown_arguments
from ..context import PluginContext
from ..errors import with_summary
from ..host import Host
from ..rpc import Json, current_session
from .callers import Instance, PerCaller


def register(host: Host, ctx: PluginContext, engine: Any) -> None:
    callers = PerCaller(host, ctx, engine, start=lambda _: None)

    def summarise(passages: list[Any], room: int) -> tuple[int, str]:
        messages = [message(passage.text) for passage in passages]
        with callers.use() as instance:
            enter_session(instance, current_session.get() or hashlib.sha256(passages[0].text.encode()).hexdigest()[:32])
            drop_unknown_arguments(instance.plugin.update_model)(model="auto", context_length=room)
            # Engines expect a system message first. Waypost keeps the real one itself.
            given = [{"role": "system", "content": ""}, *map(dict, messages)]
            tokens = sum(passage.tokens for passage in passages)
            result = drop_unknown_arguments(instance.plugin.compress)(given, current_tokens=tokens, force=True)
        return summary(messages, [it for it in result if it.get("content")])

    host.registered.add("context_engines", engine.name, summarise, engine.name)
    callers.add_tools(lambda plugin, name, arguments: plugin.handle_tool_call(name, arguments))


def enter_session(instance: Instance, session: str) -> None:
    if instance.session != session:
        if instance.session:
            instance.plugin.on_session_reset()
        drop_unknown_arguments(instance.plugin.on_session_start)(
            session, hermes_home=str(instance.home), platform="api"
        )
        instance.session = session


def message(passage: str) -> Json:
    speaker, _, text = passage.partition(":")
    return {"role": "user" if speaker == "User" else "assistant", "content": text.strip() or "(empty)"}


def summary(before: list[Json], after: list[Json]) -> tuple[int, str]:
    """The messages at the end that the engine left alone are kept. All that it put before them is the summary."""
    kept = 0
    while kept < min(len(before), len(after)) and before[-1 - kept]["content"] == after[-1 - kept]["content"]:
        kept += 1
    if kept == len(before):
        raise with_summary(ValueError("the context engine left the conversation as long as it was"))
    lines = [f"{it['role'].title()}: {text_of(it['content'])}" for it in after[: len(after) - kept]]
    return len(before) - max(kept, 1), "\n\n".join(lines) or "Earlier messages were left out."


def text_of(content: Any) -> str:
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
