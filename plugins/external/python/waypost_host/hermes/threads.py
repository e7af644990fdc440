"""Follows the threads that a plugin starts while it serves a caller."""

import contextlib
import contextvars
import threading
import time
from collections.abc import Iterator
from typing import Any

from ..environment import caller_home

new_threads: contextvars.ContextVar[list[threading.Thread] | None] = contextvars.ContextVar("threads", default=None)
start_thread = threading.Thread.start


def inherit_callers_home() -> None:
    """A new thread has an empty context, so without this it would write to the operator's home."""
    thread_class: Any = threading.Thread
    thread_class.start = start


def start(thread: Any) -> None:
    if home := caller_home.get():
        run = thread.run

        def run_in_home() -> None:
            caller_home.set(home)
            run()

        thread.run = run_in_home
    start_thread(thread)
    if (started := new_threads.get()) is not None:
        started.append(thread)


@contextlib.contextmanager
def waiting_for_new_threads(seconds: float) -> Iterator[None]:
    """After the block, waits up to `seconds` in all for the threads that it started."""
    started: list[threading.Thread] = []
    token = new_threads.set(started)
    try:
        yield
    finally:
        new_threads.reset(token)
    deadline = time.monotonic() + seconds
    for thread in started:
        thread.join(max(0, deadline - time.monotonic()))
