"""JSON-RPC over standard input and output. Handlers run on worker threads, so they may block or call Waypost."""

import contextvars
import itertools
import json
import os
import re
import sys
import threading
from collections.abc import Callable, Mapping
from queue import SimpleQueue
from types import CoroutineType
from typing import Any

from .errors import describe, with_summary

Json = dict[str, Any]
Function = Callable[..., Any]

# Waypost restarts a plugin that writes a longer line, which would fail every other call too.
MAX_LINE_BYTES = 64 << 20

# These methods share one thread, so that observers get every event, in order, before `shutdown` is answered.
ORDERED = {"hook.tell", "shutdown"}

# The id of the call being served. It is sent as a request's `parent`, which tells Waypost whose key pays.
current_call: contextvars.ContextVar[int | None] = contextvars.ContextVar("current_call", default=None)
# The owner id of the caller being served, if the call has one.
current_caller: contextvars.ContextVar[str | None] = contextvars.ContextVar("current_caller", default=None)
# The id of the caller's conversation, if it has one.
current_session: contextvars.ContextVar[str | None] = contextvars.ContextVar("current_session", default=None)
cancelled: set[int] = set()
thread_state = threading.local()


class HostError(RuntimeError):
    """Waypost could not do what was asked."""


class PluginLlmTrustError(PermissionError):
    """The operator has not granted this."""


ERRORS: dict[int, type[Exception]] = {-32001: PluginLlmTrustError, -32602: ValueError}


def run_if_async(value: Any) -> Any:
    """Runs `value` if it is a coroutine. Each thread reuses one event loop, since plugins bind clients to a loop."""
    if not isinstance(value, CoroutineType):
        return value
    import asyncio

    if not hasattr(thread_state, "loop"):
        thread_state.loop = asyncio.new_event_loop()
    return thread_state.loop.run_until_complete(value)


class Peer:
    def __init__(self) -> None:
        # Move the protocol to private descriptors, so that the plugin and its children cannot print into it or read it.
        self.input, self.output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self.writing, self.ids = threading.Lock(), itertools.count(1)
        self.waiting: dict[int, SimpleQueue[Json]] = {}
        self.open_calls: set[int] = set()
        self.idle_workers: list[SimpleQueue[Json]] = []
        self.methods: Mapping[str, Function] = {}

    def request(self, method: str, **params: Any) -> Any:
        number = next(self.ids)
        mailbox = self.waiting[number] = SimpleQueue()
        try:
            self.send({"id": number, "method": method, "params": {**params, "parent": current_call.get()}})
            reply = mailbox.get()
        finally:
            del self.waiting[number]
        if error := reply.get("error"):
            raised = ERRORS.get(error["code"], HostError)(error["message"])
            summary = error.get("data", {}).get("summary")
            raise with_summary(raised, summary) if summary else raised
        return reply["result"]

    def serve(self) -> None:
        """Returns when Waypost closes the pipe."""
        in_order = self.start_worker(is_pooled=False)
        for line in self.input:
            message = decode(line)
            method = message.get("method")
            if method is None:
                if mailbox := self.waiting.get(message["id"]):
                    mailbox.put(message)
            elif "id" in message:
                self.open_calls.add(message["id"])
                if method in ORDERED:
                    in_order.put(message)
                else:
                    (self.idle_workers.pop() if self.idle_workers else self.start_worker(is_pooled=True)).put(message)
            elif method == "cancel":
                cancelled.add(message["params"]["id"])
                cancelled.intersection_update(self.open_calls)

    def start_worker(self, is_pooled: bool) -> SimpleQueue[Json]:
        """The pool needs no size limit, because Waypost limits the number of open calls."""
        inbox: SimpleQueue[Json] = SimpleQueue()

        def work() -> None:
            while True:
                line = self.answer(inbox.get())
                if is_pooled:
                    self.idle_workers.append(inbox)
                self.write(line)

        threading.Thread(target=work, daemon=True).start()
        return inbox

    def answer(self, call: Json) -> bytes:
        current_call.set(call["id"])
        try:
            if "error" in call:
                return encode({"id": call["id"], "error": call["error"]})
            if call["method"] not in self.methods:
                return encode({"id": call["id"], "error": {"code": -32601, "message": "no such method"}})
            current_caller.set(call["params"].get("caller"))
            current_session.set(call["params"].get("session_id"))
            line = encode({"id": call["id"], "result": self.methods[call["method"]](call["params"])})
            if len(line) >= MAX_LINE_BYTES:
                raise with_summary(ValueError("the answer is larger than 64 MiB"))
            return line
        except BaseException as error:
            failure = {"code": -32000, "message": describe(error), "data": {"summary": describe(error, for_log=True)}}
            return encode({"id": call["id"], "error": failure})
        finally:
            self.open_calls.discard(call["id"])

    def send(self, message: Json) -> None:
        self.write(encode(message))

    def write(self, line: bytes) -> None:
        with self.writing:
            self.output.write(line)
            self.output.flush()


def decode(line: bytes) -> Any:
    """Parses a message. If Python rejects a client's JSON, such as a 5,000-digit number, only that call fails."""
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        head = re.match(rb'{"jsonrpc":"2.0","id":(\d+),(?:"method":"([\w.]+)")?', line)
        if not head:
            raise
        refusal = {"code": -32700, "message": f"Python cannot read this JSON: {type(error).__name__}"}
        return {"id": int(head[1]), "method": head[2] and head[2].decode(), "error": refusal}


def encode(message: Json) -> bytes:
    text = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False, allow_nan=False, default=str)
    return text.encode(errors="replace") + b"\n"
