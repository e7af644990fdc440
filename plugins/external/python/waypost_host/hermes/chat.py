"""Keeps a platform's adapter connected for as long as Waypost asks this process for messages."""

import asyncio
import mimetypes
import threading
import time
import uuid
from collections.abc import Coroutine
from importlib import import_module
from typing import Any, TypeVar

from ..classes import drop_unknown_arguments
from ..rpc import Json

T = TypeVar("T")

CONNECT_TIMEOUT_SECONDS = 30
SEND_TIMEOUT_SECONDS = 90
POLL_SECONDS = 2
# Waypost stops asking when another replica takes over. This is shorter than the lease, so both are never connected.
IDLE_SECONDS = 10
MAX_WAITING = 1000
# With `require_mention`, these adapters drop the group messages that are not meant for the bot.
FILTERING = {"dingtalk", "discord", "feishu", "irc", "matrix", "mattermost", "slack", "telegram", "whatsapp"}


async def connect(adapter: Any) -> None:
    # On a first connection, an adapter may discard the messages that are waiting.
    if not await asyncio.wait_for(drop_unknown_arguments(adapter.connect)(is_reconnect=True), CONNECT_TIMEOUT_SECONDS):
        raise ConnectionError(adapter.fatal_error_message or "the adapter could not connect")


async def send_parts(adapter: Any, chat: str, parts: list[str], thread: str | None) -> None:
    ready_by = time.monotonic() + CONNECT_TIMEOUT_SECONDS
    options = {"metadata": {"thread_id": thread}} if thread else {}
    for part in parts:
        result = await adapter.send(chat, part, **options)
        # An adapter may refuse to send until its first poll has come back.
        while not result.success and result.retryable and time.monotonic() < ready_by:
            await asyncio.sleep(1)
            result = await adapter.send(chat, part, **options)
        if not result.success:
            raise RuntimeError(result.error or "the platform gave no reason")


class Connection:
    """The adapter has an event loop on a thread of its own, since it must keep running between Waypost's calls."""

    def __init__(self, entry: Any, config: Any, mention: str | None, connecting: threading.Lock) -> None:
        self.entry, self.config, self.mention, self.connecting = entry, config, mention, connecting
        self.loop: asyncio.AbstractEventLoop | None = None
        self.adapter: Any = None
        self.asked_at = 0.0
        # The messages that Waypost has not confirmed, each after its cursor.
        self.waiting: list[tuple[str, Json]] = []
        self.changed = threading.Condition()

    def receive(self, cursor: str | None) -> Json:
        with self.connecting:
            if self.adapter and self.adapter.has_fatal_error:
                reason = self.adapter.fatal_error_message
                self.disconnect()
                raise ConnectionError(reason or "the adapter lost its connection")
            if not self.adapter:
                self.open()
            self.asked_at = time.monotonic()
        with self.changed:
            cursors = [known for known, _ in self.waiting]
            if cursor in cursors:
                del self.waiting[: cursors.index(cursor) + 1]
            if not self.changed.wait_for(lambda: self.waiting, POLL_SECONDS):
                return {}
            return {"messages": [message for _, message in self.waiting], "cursor": self.waiting[-1][0]}

    def send(self, chat: str, parts: list[str], thread: str | None) -> bool:
        """Returns False if there is no connection to send on."""
        if adapter := self.adapter:
            self.run(asyncio.wait_for(send_parts(adapter, chat, parts, thread), SEND_TIMEOUT_SECONDS))
        return bool(adapter)

    def close(self) -> None:
        with self.connecting:
            self.disconnect()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        if not self.loop:
            self.loop = asyncio.new_event_loop()
            threading.Thread(target=self.loop.run_forever, daemon=True).start()
            threading.Thread(target=self.disconnect_when_idle, daemon=True).start()
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    def open(self) -> None:
        # The base class queues and merges messages, and runs its own sessions. Waypost does that itself.
        base: Any = import_module("gateway.platforms.base").BasePlatformAdapter
        base.handle_message = pass_to_handler

        async def start() -> Any:
            adapter = self.entry.adapter_factory(self.config)
            adapter.set_message_handler(self.add)
            try:
                await connect(adapter)
            except Exception:
                await stop(adapter)
                raise
            return adapter

        self.adapter = self.run(start())

    def disconnect(self) -> None:
        adapter, self.adapter = self.adapter, None
        if adapter:
            self.run(stop(adapter))

    def disconnect_when_idle(self) -> None:
        while True:
            time.sleep(1)
            with self.connecting:
                if time.monotonic() - self.asked_at > IDLE_SECONDS:
                    self.disconnect()

    async def add(self, event: Any) -> None:
        source = event.source
        if not source or not source.user_id or source.is_bot or event.internal:
            return
        with self.changed:
            if len(self.waiting) < MAX_WAITING:
                self.waiting.append((uuid.uuid4().hex, self.convert(event)))
                self.changed.notify_all()

    def convert(self, event: Any) -> Json:
        source, text = event.source, event.text or ""
        is_mentioned = bool(self.mention and text.lower().startswith(self.mention.lower()))
        is_filtered = self.entry.name in FILTERING
        types = dict(enumerate(event.media_types))
        attachments = [
            {"id": str(path), "content_type": content_type(str(path), types.get(at))}
            for at, path in enumerate(event.media_urls)
        ]
        return {
            "id": str(event.message_id or uuid.uuid4().hex),
            "chat": str(source.chat_id),
            "thread": str(source.thread_id) if source.thread_id else None,
            "user": str(source.user_id),
            "user_name": str(source.user_name or ""),
            "is_private": source.chat_type == "dm",
            "is_addressed": is_mentioned or is_filtered or bool(event.reply_to_is_own_message),
            "text": text[len(self.mention or "") :].lstrip(" ,:") if is_mentioned else text,
            "quoted": event.reply_to_text,
            "attachments": attachments,
        }


async def pass_to_handler(adapter: Any, event: Any) -> None:
    if adapter._message_handler:
        await adapter._message_handler(event)


async def stop(adapter: Any) -> None:
    """Ignores a failure, since the adapter is not used again."""
    await asyncio.gather(asyncio.wait_for(adapter.disconnect(), CONNECT_TIMEOUT_SECONDS), return_exceptions=True)


def content_type(path: str, given: str | None) -> str:
    return given if given and "/" in given else mimetypes.guess_type(path)[0] or "application/octet-stream"
