"""Adapts a `MemoryProvider`: its own tools, Waypost's `recall` and `remember`, and optionally every turn."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..classes import drop_unknown_arguments, overrides
from ..context import PluginContext
from ..errors import with_summary
from ..host import Host
from ..rpc import Json, current_caller, current_session
from .callers import Instance, PerCaller
from .threads import waiting_for_new_threads

CONNECT_SECONDS = 3


def register(host: Host, ctx: PluginContext, provider: Any) -> None:
    if not host.registered.passes_check(f"memory provider `{provider.name}`", provider.is_available):
        return
    memory = Memory(host, ctx, provider)
    host.registered.add("memory_providers", provider.name, memory, provider.name)
    memory.callers.add_tools(lambda plugin, name, arguments: plugin.handle_tool_call(name, arguments))
    if host.settings.get("every_turn") in (True, "true"):
        ctx.register_hook("pre_llm_call", memory.before_turn)
        ctx.register_hook("post_llm_call", memory.after_turn)


class Memory:
    def __init__(self, host: Host, ctx: PluginContext, provider: Any) -> None:
        self.host, self.name = host, provider.name
        self.callers = PerCaller(host, ctx, provider, self.start)

    def start(self, instance: Instance) -> None:
        instance.session = instance.user_id or "waypost"
        options = {"hermes_home": str(instance.home), "platform": "api", "agent_context": "primary"}
        options |= {"agent_identity": instance.user_id or self.host.init_params["profile"], "agent_workspace": "hermes"}
        if instance.user_id:
            options |= {"user_id": instance.user_id, "gateway_session_key": instance.user_id}
        # A provider may connect on a thread, and refuse calls or drop notes until it has.
        with waiting_for_new_threads(CONNECT_SECONDS):
            drop_unknown_arguments(instance.plugin.initialize)(instance.session, **options)
        if instance.user_id and self.host.settings.get("allow_shared_memory") not in (True, "true"):
            self.check_is_apart(instance)

    def check_is_apart(self, instance: Instance) -> None:
        """Refuses a provider that kept neither the caller's user id nor, if it stores locally, the caller's home."""
        texts = list(texts_in(instance.plugin, depth=4))
        # The ids of the session and the agent have the same value, but do not show whose data is read.
        has_user = any(text == instance.user_id and re.search("user|peer|owner", key) for key, text in texts)
        is_remote = any(re.match(r"(?!file|sqlite)[\w+]+://", text) for _, text in texts)
        has_home = any(str(instance.home) in text for _, text in texts)
        if not has_user and (is_remote or not has_home):
            grant = f"plugins.entries.{self.host.name}.allow_shared_memory: true"
            why = f"the memory provider `{self.name}` would give all callers the same notes, so only the operator"
            raise with_summary(PermissionError(f"{why} may use it; remove its fixed user id or path, or set {grant}"))

    def recall(self, _caller: str, query: str, limit: int) -> list[Json]:
        with self.callers.use() as instance:
            lines = prefetch(instance, query).splitlines()
        texts = [line.strip().removeprefix("- ") for line in lines if line.strip() and not line.startswith("#")]
        # A provider may answer in prose, so what is over the limit joins the last note.
        texts[limit - 1 :] = ["\n".join(texts[limit - 1 :])] if texts[limit - 1 :] else []
        return [note(text) for text in texts]

    def remember(self, _caller: str, text: str) -> list[Json]:
        with self.callers.use() as instance:
            plugin = instance.plugin
            if not any(overrides(plugin, method, "MemoryProvider") for method in ("on_memory_write", "sync_turn")):
                raise with_summary(NotImplementedError(f"`{self.name}` saves notes only through its own tools"))
            plugin.on_memory_write("add", "user", text)
            drop_unknown_arguments(plugin.sync_turn)(text, "", session_id=session_of(instance))
        return [note(text)]

    def forget(self, _caller: str, _id: str) -> bool:
        raise with_summary(NotImplementedError(f"`{self.name}` removes notes only through its own tools"))

    def before_turn(self, user_message: str, **_: Any) -> str | None:
        # Callers without a key cannot be told apart.
        if current_caller.get() == "anonymous":
            return None
        with self.callers.use() as instance:
            found = prefetch(instance, user_message)
        return f"<memory>\n{found}\n</memory>" if found.strip() else None

    def after_turn(self, user_message: str, assistant_response: str, **_: Any) -> None:
        if current_caller.get() != "anonymous":
            with self.callers.use() as instance:
                plugin, session = instance.plugin, session_of(instance)
                drop_unknown_arguments(plugin.sync_turn)(user_message, assistant_response, session_id=session)
                drop_unknown_arguments(plugin.queue_prefetch)(user_message, session_id=session)


def prefetch(instance: Instance, query: str) -> str:
    instance.turns += 1
    instance.plugin.on_turn_start(instance.turns, query)
    return drop_unknown_arguments(instance.plugin.prefetch)(query, session_id=session_of(instance)) or ""


def session_of(instance: Instance) -> str:
    """Callers choose their sessions' ids, so each gets a prefix that no other caller has."""
    return "-".join(filter(None, [instance.session, current_session.get()]))


def note(text: str) -> Json:
    return {"id": hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16], "text": text}


def texts_in(value: Any, depth: int, key: str = "") -> Iterator[tuple[str, str]]:
    """Yields the strings and paths that an object holds, each with the name of its attribute or key."""
    if isinstance(value, str | Path):
        yield key, str(value)
    elif depth and not callable(value) and not isinstance(value, PluginContext):
        fields = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        for name, item in list(fields.items()):
            yield from texts_in(item, depth - 1, str(name).lower())
