"""Keeps callers apart in a plugin that was written for one user.

Each caller gets its own import of the plugin, its own instance, its own user id and its own home folder. The operator
gets the first instance and the real home, so that what it stored under Hermes Agent is still there.
"""

import contextlib
import hashlib
import itertools
import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import loading
from ..context import PluginContext
from ..environment import caller_home
from ..errors import describe, with_summary
from ..host import Host
from ..rpc import Function, Json, current_caller
from . import config, threads

OPERATOR = "operator"
MAX_INSTANCES = 64
# Keys in a plugin's settings file that would give every caller the same identity.
IDENTITY_KEYS = {"userid", "peername", "pinpeername", "pinuserpeer"}
import_numbers = itertools.count()


@dataclass
class Instance:
    home: Path
    # `None` for the operator.
    user_id: str | None
    module: str = ""
    plugin: Any = None
    session: str | None = None
    turns: int = 0
    lock: threading.RLock = field(default_factory=threading.RLock)


class PerCaller:
    def __init__(self, host: Host, ctx: PluginContext, first: Any, start: Callable[[Instance], None]) -> None:
        self.host, self.ctx, self.first, self.start = host, ctx, first, start
        self.operator = Instance(host.home, None)
        # Ordered from the least recently used.
        self.others: dict[str, Instance] = {}
        self.lock = threading.Lock()
        threads.inherit_callers_home()
        host.registered.on_shutdown.append(self.close_all)

    @contextlib.contextmanager
    def use(self) -> Iterator[Instance]:
        """Yields the started instance of the caller being served. A caller's calls run one at a time."""
        instance = self.find(current_caller.get())
        with instance.lock, in_home(instance):
            if instance.plugin is None:
                try:
                    instance.plugin = self.create(instance) if instance.user_id else self.first
                    self.start(instance)
                except BaseException:
                    close(instance)
                    raise
            yield instance

    def add_tools(self, call: Callable[[Any, str, Json], Any]) -> None:
        def handler(name: str) -> Function:
            def handle(arguments: Json, **_: Any) -> Any:
                with self.use() as instance:
                    return call(instance.plugin, name, arguments)

            return handle

        for schema in self.first.get_tool_schemas():
            name = schema.get("function", schema)["name"]
            self.host.registered.add_tool(name, schema, handler(name))

    def find(self, caller: str | None) -> Instance:
        if caller is None:
            raise with_summary(PermissionError("this call has no caller, so it has no data of its own"))
        if caller == OPERATOR:
            return self.operator
        digest = hashlib.sha256(caller.encode()).hexdigest()[:32]
        new = Instance(self.host.data_folder / "callers-v1" / digest, f"waypost-{digest}")
        with self.lock:
            instance = self.others[caller] = self.others.pop(caller, new)
            oldest = self.others.pop(next(iter(self.others))) if len(self.others) > MAX_INSTANCES else None
        if oldest:
            threading.Thread(target=close, args=[oldest], daemon=True).start()
        return instance

    def create(self, instance: Instance) -> Any:
        copy_settings(self.host, instance.home, self.first.name)
        instance.module = f"{loading.module_name(self.host)}__{next(import_numbers)}"
        collector = Collector(self.ctx)
        loading.register(loading.load(self.host, instance.module), collector)
        same_class = (it for it in collector.found if type(it).__qualname__ == type(self.first).__qualname__)
        plugin = next(same_class, self.first)
        # An installed package is imported only once, and may register the same object every time.
        return type(plugin)() if plugin is self.first else plugin

    def close_all(self) -> None:
        closing = [threading.Thread(target=close, args=[it]) for it in [self.operator, *self.others.values()]]
        for thread in closing:
            thread.start()
        for thread in closing:
            thread.join()


class Collector:
    """A `ctx` that collects memory providers and context engines, and ignores what else is registered again."""

    def __init__(self, ctx: PluginContext) -> None:
        self.ctx = ctx
        self.found: list[Any] = []

    def __getattr__(self, name: str) -> Any:
        if name in ("register_memory_provider", "register_context_engine"):
            return lambda *given, **named: self.found.extend([*given, *named.values()])
        return (lambda *_, **__: None) if name.startswith("register_") else getattr(self.ctx, name)


@contextlib.contextmanager
def in_home(instance: Instance) -> Iterator[None]:
    token = caller_home.set(str(instance.home))
    try:
        yield
    finally:
        caller_home.reset(token)


def close(instance: Instance) -> None:
    with instance.lock, in_home(instance):
        plugin, instance.plugin, instance.session = instance.plugin, None, None
        try:
            if hasattr(plugin, "shutdown"):
                plugin.shutdown()
        except Exception as error:
            print(f"shutdown raised {describe(error, for_log=True)}", file=sys.stderr)
        for name in [name for name in list(sys.modules) if f"{name}.".startswith(f"{instance.module}.")]:
            del sys.modules[name]


def copy_settings(host: Host, home: Path, name: str) -> None:
    """Plugins read their settings from the home, so a caller's home gets a copy of them."""
    host.data_folder.mkdir(0o700, parents=True, exist_ok=True)
    files = {}
    with contextlib.suppress(ImportError):
        files["config.yaml"] = config.written(host)
    sources = [(file, host.home / file) for file in (f"{name}.json", f"{name}/config.json")]
    # Without a copy, a plugin would fall back to its vendor's own file, and to the identity in it.
    for file, source in [*sources, (f"{name}.json", Path.home() / f".{name}" / "config.json")]:
        if file not in files and source.is_file():
            files[file] = json.loads(source.read_bytes(), object_hook=without_identity)
    home.mkdir(parents=True, exist_ok=True)
    for file, settings in files.items():
        (home / file).parent.mkdir(exist_ok=True)
        with open(home / file, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as output:
            json.dump(settings, output, default=str)


def without_identity(settings: Json) -> Json:
    return {key: value for key, value in settings.items() if key.lower().replace("_", "") not in IDENTITY_KEYS}
