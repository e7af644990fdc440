"""Watches `os.environ`, so that Waypost can tell the operator when a plugin reads a variable that it was not given."""

import contextlib
import contextvars
import os

from .rpc import Peer

MAX_REPORTED = 1000

# While this is set, it is the value of `HERMES_HOME`. See `hermes.callers`.
caller_home: contextvars.ContextVar[str | None] = contextvars.ContextVar("caller_home", default=None)


def watch(peer: Peer) -> None:
    reported: set[str] = set()
    process = os.getpid()

    def read(environ: "os._Environ[str]", name: str) -> str:
        if name == "HERMES_HOME" and (home := caller_home.get()):
            return home
        try:
            return os._Environ.__getitem__(environ, name)
        except KeyError:
            # A forked child must not write to the connection, and at exit the connection may be closed.
            if name not in reported and len(reported) < MAX_REPORTED and os.getpid() == process:
                reported.add(name)
                with contextlib.suppress(OSError, ValueError):
                    peer.send({"method": "variable.missing", "params": {"name": name}})
            raise

    # `os.getenv`, `get` and `in` all go through `__getitem__`.
    os.environ.__class__ = type("Environ", (os._Environ,), {"__getitem__": read})
