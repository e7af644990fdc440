"""Decides what a plugin gets when it imports a module of Hermes Agent.

With the `hermes-agent` package installed, it gets the real module, with the changes in `patches`. Without the package,
it gets one of the few modules in `stand_ins`. Either way, nothing is loaded until the plugin imports it.
"""

import importlib.util
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ..context import PluginContext
from ..host import Host
from ..rpc import Json
from . import patches, stand_ins

HERMES_PACKAGES = {"agent", "cron", "gateway", "hermes_cli", "hermes_constants", "hermes_state", "hermes_time"}
HERMES_PACKAGES |= {"model_tools", "plugins", "providers", "run_agent", "tools", "toolsets", "utils"}

# By module name, a function that returns the members to put in that module.
Members = Mapping[str, Callable[[Any], Json]]


def install(host: Host, ctx: PluginContext) -> bool:
    """Returns whether the package is installed."""
    has_hermes = importlib.util.find_spec("hermes_constants") is not None
    if has_hermes:
        patches.set_variables()
        finder = Finder(replaced=stand_ins.always(ctx), patched=patches.table(host, ctx))
    else:
        finder = Finder(replaced=stand_ins.always(ctx) | stand_ins.without_package(host), patched={})
    sys.meta_path.insert(0, finder)
    return has_hermes


class Finder:
    def __init__(self, replaced: Members, patched: Members) -> None:
        self.replaced, self.patched = replaced, patched

    def find_spec(self, name: str, path: Any, target: ModuleType | None = None) -> ModuleSpec | None:
        loader: Any
        if name in self.replaced:
            loader = Loader(None, self.replaced[name])
            return ModuleSpec(name, loader, is_package=True)
        if name not in self.patched:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        if spec := next(filter(None, specs), None):
            loader = Loader(spec.loader, self.patched[name])
            spec.loader = loader
        return spec


class Loader:
    def __init__(self, real: Any, members: Callable[[Any], Json]) -> None:
        self.real, self.members = real, members

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if self.real:
            self.real.exec_module(module)
        vars(module).update(self.members(module))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)
