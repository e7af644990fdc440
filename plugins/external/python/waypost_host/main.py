"""The entry point. It loads the plugin when Waypost sends `initialize`."""

import importlib.util
import pkgutil
import re
import sys
from pathlib import Path
from typing import Any

from .classes import register_class
from .context import PluginContext, Registered
from .errors import redact_printed_exceptions
from .hermes_modules import install, module
from .methods import Methods
from .rpc import Json, Peer

HERMES_PACKAGES = {"agent", "cron", "gateway", "hermes_cli", "plugins", "providers", "tools", "utils"}


def main() -> None:
    peer, registered = Peer(), Registered()

    def initialize(init_params: Json) -> Json:
        ctx = PluginContext(peer, registered, init_params)
        install(ctx, Path(init_params["home"]))
        try:
            plugin = load(init_params)
            if isinstance(plugin, type):
                register_class(plugin, ctx)
            # A model provider plugin has no `register`: it registers itself on import.
            elif hasattr(plugin, "register") or not registered.handlers:
                (plugin if callable(plugin) and not hasattr(plugin, "register") else plugin.register)(ctx)
        except ModuleNotFoundError as error:
            if (error.name or "").partition(".")[0] in HERMES_PACKAGES:
                raise ImportError(f"{error.name} is a part of Hermes Agent that Waypost does not have") from None
            raise ImportError(f"{error}; install it for {sys.executable}, or name another `python`") from None
        if not init_params["log_prompts"]:
            redact_printed_exceptions()
        return registered.describe()

    peer.methods = {"initialize": initialize, **Methods(peer, registered).table()}
    peer.serve()


def load(init_params: Json) -> Any:
    if init_params["entry_point"]:
        # Appended last, so that a file in the home's `plugins/` cannot shadow an installed package.
        sys.path.append(str(Path(init_params["home"], "plugins")))
        return pkgutil.resolve_name(init_params["entry_point"].partition("[")[0].replace(" ", ""))
    # Load the folder as a package, so that its relative imports work.
    name = "hermes_plugins." + re.sub(r"\W", "_", init_params["name"].replace("/", "__"))
    module("hermes_plugins")
    spec = importlib.util.spec_from_file_location(name, Path(init_params["folder"], "__init__.py"))
    assert spec and spec.loader
    plugin = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(plugin)
    return plugin
