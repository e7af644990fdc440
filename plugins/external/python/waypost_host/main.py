"""Loads the plugin when Waypost greets it."""

import importlib.util
import pkgutil
import re
import sys
from pathlib import Path
from typing import Any

from .classes import register_class
from .context import PluginContext, Registered
from .errors import redact_printed_exceptions
from .methods import Methods
from .rpc import Json, Peer
from .stand_ins import install, module

HERMES_PACKAGES = {"agent", "cron", "gateway", "hermes_cli", "plugins", "providers", "tools", "utils"}


def main() -> None:
    peer, registered = Peer(), Registered()

    def initialize(greeting: Json) -> Json:
        ctx = PluginContext(peer, registered, greeting)
        install(ctx, Path(greeting["home"]))
        try:
            plugin = load(greeting)
            if isinstance(plugin, type):
                register_class(plugin, ctx)
            # A model provider registers itself as it is imported.
            elif hasattr(plugin, "register") or not registered.handlers:
                (plugin if callable(plugin) and not hasattr(plugin, "register") else plugin.register)(ctx)
        except ModuleNotFoundError as error:
            if (error.name or "").partition(".")[0] in HERMES_PACKAGES:
                raise ImportError(f"{error.name} is a part of Hermes Agent that Waypost does not have") from None
            raise ImportError(f"{error}; install it for {sys.executable}, or name another `python`") from None
        if not greeting["log_prompts"]:
            redact_printed_exceptions()
        return registered.describe()

    peer.methods = {"initialize": initialize, **Methods(peer, registered).table()}
    peer.serve()


def load(greeting: Json) -> Any:
    if greeting["entry_point"]:
        # Last, so that a file there hides no installed package.
        sys.path.append(str(Path(greeting["home"], "plugins")))
        return pkgutil.resolve_name(greeting["entry_point"].partition("[")[0].replace(" ", ""))
    # As a package, so that its relative imports work.
    name = "hermes_plugins." + re.sub(r"\W", "_", greeting["name"].replace("/", "__"))
    module("hermes_plugins")
    spec = importlib.util.spec_from_file_location(name, Path(greeting["folder"], "__init__.py"))
    assert spec and spec.loader
    plugin = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(plugin)
    return plugin
