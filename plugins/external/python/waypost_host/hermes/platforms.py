"""Adapts a chat platform. Its home channel, and each chat that the operator names, becomes a destination."""

import asyncio
import dataclasses
import functools
import os
import re
import threading
import time
from importlib import import_module
from typing import Any

from ..classes import drop_unknown_arguments
from ..host import Host
from ..rpc import Json, run_if_async
from . import config

MAX_MESSAGES = 10
CONNECT_TIMEOUT_SECONDS = 30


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
    if not chats:
        settings = " or ".join(filter(None, [entry.cron_deliver_env_var, f"plugins.entries.{host.name}.chats"]))
        host.registered.warn(
            f"its platform `{entry.name}` is left out, since it has no chat to send to; set {settings}"
        )


class Platform:
    def __init__(self, host: Host, entry: Any) -> None:
        self.entry, self.connecting = entry, threading.Lock()
        whole = config.visible(host)
        settings = dict((whole.get("platforms") or {}).get(entry.name) or {})
        extra = dict(settings.get("extra") or {})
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

    def is_configured(self) -> bool:
        check = self.entry.validate_config or self.entry.is_connected
        return not check or bool(check(self.config))

    def send(self, chat: str, text: str) -> None:
        split = import_module("gateway.platforms.base").BasePlatformAdapter.truncate_message
        parts = split(text, self.entry.max_message_length) if self.entry.max_message_length else [text]
        if len(parts) > MAX_MESSAGES:
            parts[MAX_MESSAGES:] = ["The rest of this message was cut."]
        try:
            # A standalone sender needs no connection, but may ignore `base_url` and send the token to the vendor.
            if self.entry.standalone_sender_fn and not self.config.extra.get("base_url"):
                run_if_async(self.send_standalone(chat, parts))
            else:
                with self.connecting:
                    run_if_async(self.send_connected(chat, parts))
        except Exception as error:
            # A platform's URL often holds its token.
            reason = re.sub(r"\w+://\S+", "URL", str(error) or type(error).__name__)
            raise RuntimeError(reason.replace(self.config.token, "***") if self.config.token else reason) from None

    async def send_standalone(self, chat: str, parts: list[str]) -> None:
        for part in parts:
            result = await self.entry.standalone_sender_fn(self.config, chat, part)
            if not result.get("success"):
                raise RuntimeError(result.get("error") or "the platform gave no reason")

    async def send_connected(self, chat: str, parts: list[str]) -> None:
        """Connects only for as long as it takes to send, since nothing here answers the messages that arrive."""
        adapter, ready_by = self.entry.adapter_factory(self.config), time.monotonic() + CONNECT_TIMEOUT_SECONDS
        try:
            connect = drop_unknown_arguments(adapter.connect)
            # On a first connection, an adapter may discard the messages that are waiting.
            if not await asyncio.wait_for(connect(is_reconnect=True), CONNECT_TIMEOUT_SECONDS):
                raise ConnectionError(adapter.fatal_error_message or "the adapter could not connect")
            for part in parts:
                result = await adapter.send(chat, part)
                # An adapter may refuse to send until its first poll has come back.
                while not result.success and result.retryable and time.monotonic() < ready_by:
                    await asyncio.sleep(1)
                    result = await adapter.send(chat, part)
                if not result.success:
                    raise RuntimeError(result.error or "the platform gave no reason")
        finally:
            await adapter.disconnect()
