"""Adapts a chat platform. Its home channel, and each chat that the operator names, becomes a destination.

With `platforms.NAME.enabled`, it also receives messages.
"""

import contextlib
import dataclasses
import functools
import os
import re
import threading
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from ..host import Host
from ..rpc import Json, run_if_async
from . import config
from .chat import Connection, connect, send_parts

MAX_MESSAGES = 10
MASS_MENTION = re.compile(r"(@(?=(?:everyone|here|channel|room|all)\b)|<(?=[!@]|at\b))", re.IGNORECASE)


def register(host: Host, options: Json) -> None:
    registry = import_module("gateway.platform_registry")
    known = {field.name for field in dataclasses.fields(registry.PlatformEntry)}
    entry = registry.PlatformEntry(**{key: value for key, value in options.items() if key in known})
    # An adapter looks itself up there.
    registry.platform_registry.register(entry)
    needs = ", ".join(filter(None, [*entry.required_env, entry.install_hint and f"`{entry.install_hint}`"]))
    if not host.registered.passes_check(f"platform `{entry.name}`", entry.check_fn, needs):
        return
    platform = Platform(host, entry)
    if not host.registered.passes_check(f"platform `{entry.name}`", platform.is_configured, needs):
        return
    chats = {entry.name: platform.home_chat} if platform.home_chat else {}
    chats |= host.settings.get("chats") or {}
    for name, chat in chats.items():
        host.registered.add("platform_adapters", name, functools.partial(platform.send, str(chat)), name)
    if platform.is_enabled:
        host.registered.add("chat_platforms", entry.name, platform, entry.name)
        host.registered.on_shutdown.append(platform.connection.close)
    elif not chats:
        settings = " or ".join(filter(None, [entry.cron_deliver_env_var, f"plugins.entries.{host.name}.chats"]))
        settings += f", or platforms.{entry.name}.enabled to receive messages"
        host.registered.warn(
            f"its platform `{entry.name}` is left out, since it has no chat to send to; set {settings}"
        )


class Platform:
    def __init__(self, host: Host, entry: Any) -> None:
        self.entry, self.connecting = entry, threading.Lock()
        whole = config.visible(host)
        settings = dict((whole.get("platforms") or {}).get(entry.name) or {})
        self.is_enabled = str(settings.get("enabled")).lower() in {"true", "yes", "on", "1"}
        extra = {"require_mention": True, **(settings.get("extra") or {})}
        if entry.apply_yaml_config_fn and isinstance(whole.get(entry.name), dict):
            extra |= entry.apply_yaml_config_fn(whole, whole[entry.name]) or {}
        if entry.env_enablement_fn:
            extra |= entry.env_enablement_fn() or {}
        homes = [extra.pop("home_channel", None), settings.pop("home_channel", None)]
        chats = [os.environ.get(entry.cron_deliver_env_var or "")]
        chats += [home.get("chat_id") if isinstance(home, dict) else home for home in homes]
        self.home_chat = next(filter(None, chats), None)
        tokens = (os.environ.get(name) for name in entry.required_env if name.endswith("_TOKEN"))
        settings |= {"enabled": True, "extra": extra, "token": settings.get("token") or next(tokens, None)}
        self.config = import_module("gateway.config").PlatformConfig.from_dict(settings)
        self.connection = Connection(entry, self.config, settings.get("mention"), self.connecting)

    def is_configured(self) -> bool:
        check = self.entry.validate_config or self.entry.is_connected
        return not check or bool(check(self.config))

    def receive(self, cursor: str | None) -> Json:
        with self.scrubbed_errors():
            return self.connection.receive(cursor)

    def reply(self, chat: str, thread: str | None, text: str) -> None:
        # An adapter passes these on, and they would notify a whole channel.
        self.send(chat, MASS_MENTION.sub("\\1\u200b", text), thread)

    def download(self, path: str, max_bytes: int) -> bytes:
        """An adapter saves each file that it receives."""
        if not os.path.isfile(path):
            raise ValueError("the platform's plugin did not save it")
        if os.path.getsize(path) > max_bytes:
            raise ValueError(f"it is over {max_bytes} bytes long")
        return Path(path).read_bytes()

    def send(self, chat: str, text: str, thread: str | None = None) -> None:
        split = import_module("gateway.platforms.base").BasePlatformAdapter.truncate_message
        parts = split(text, self.entry.max_message_length) if self.entry.max_message_length else [text]
        if len(parts) > MAX_MESSAGES:
            parts[MAX_MESSAGES:] = ["The rest of this message was cut."]
        with self.scrubbed_errors():
            if self.connection.send(chat, parts, thread):
                return
            # A standalone sender needs no connection, but may ignore `base_url` and send the token to the vendor.
            if self.entry.standalone_sender_fn and not self.config.extra.get("base_url") and not thread:
                run_if_async(self.send_standalone(chat, parts))
            else:
                with self.connecting:
                    run_if_async(self.send_connected(chat, parts, thread))

    @contextlib.contextmanager
    def scrubbed_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # A platform's URL often holds its token.
            reason = re.sub(r"\w+://\S+", "URL", str(error) or type(error).__name__)
            raise RuntimeError(reason.replace(self.config.token, "***") if self.config.token else reason) from None

    async def send_standalone(self, chat: str, parts: list[str]) -> None:
        for part in parts:
            result = await self.entry.standalone_sender_fn(self.config, chat, part)
            if not result.get("success"):
                raise RuntimeError(result.get("error") or "the platform gave no reason")

    async def send_connected(self, chat: str, parts: list[str], thread: str | None) -> None:
        """Connects only for as long as it takes to send, since this process is not receiving."""
        adapter = self.entry.adapter_factory(self.config)
        try:
            await connect(adapter)
            await send_parts(adapter, chat, parts, thread)
        finally:
            await adapter.disconnect()
