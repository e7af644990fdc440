"""Changes to Hermes Agent's real modules.

They assume that they own the home and the process. Unchanged, they would load every key from `.env`, rewrite
`config.yaml` and `auth.json`, run plugins that are not enabled, and call models outside any budget.
"""

import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..context import PluginContext
from ..errors import with_summary
from ..host import Host
from ..rpc import Json
from . import auxiliary, config, profiles
from .stand_ins import by_name, is_interrupted


def set_variables() -> None:
    # Outside a gateway session, `tools.approval` approves every dangerous command, since it has nobody to ask.
    os.environ["HERMES_GATEWAY_SESSION"] = "1"
    # Hermes Agent would otherwise download packages and a scanner while it serves a request.
    os.environ["HERMES_DISABLE_LAZY_INSTALLS"] = "1"
    os.environ.setdefault("TIRITH_ENABLED", "false")


def table(host: Host, ctx: PluginContext) -> dict[str, Callable[[Any], Json]]:
    def also_in_home(module: Any) -> Json:
        return {"__path__": [*module.__path__, str(host.home.joinpath(*module.__name__.split(".")))]}

    return {
        "agent.auxiliary_client": lambda _: auxiliary.members(host),
        "hermes_cli.auth": lambda _: own_auth_file(host),
        "hermes_cli.config": lambda module: filtered_config(host, module),
        "hermes_cli.env_loader": lambda _: {"load_hermes_dotenv": lambda **_: []},
        "hermes_cli.plugins": no_discovery,
        "providers": lambda module: forwarded_profiles(host, module),
        "tools.interrupt": lambda _: by_name(is_interrupted),
        "tools.registry": lambda module: forwarded_tools(host, ctx, module),
        **dict.fromkeys(["plugins", "plugins.context_engine", "plugins.memory", "plugins.web"], also_in_home),
    }


def filtered_config(host: Host, module: Any) -> Json:
    # In its default mode, a model may approve a dangerous command.
    defaults = config.merged(module.DEFAULT_CONFIG, {"approvals": {"mode": "manual"}})

    def load_config() -> Json:
        return config.merged(defaults, config.visible(host))

    def save_config(*_: Any, **__: Any) -> None:
        raise with_summary(
            PermissionError("a plugin sees only a part of the config, so it cannot save it; edit the file")
        )

    return by_name(load_config, save_config) | {
        "load_config_readonly": load_config,
        "read_raw_config": lambda: config.visible(host),
        "load_env": lambda: dict(os.environ),
        "reload_env": lambda: 0,
        "ensure_hermes_home": lambda: None,
    }


def own_auth_file(host: Host) -> Json:
    def _auth_file_path() -> Path:
        host.data_folder.mkdir(0o700, parents=True, exist_ok=True)
        return host.data_folder / "auth.json"

    return by_name(_auth_file_path) | {"_global_auth_file_path": lambda: None}


def no_discovery(module: Any) -> Json:
    module.PluginManager.discover_and_load = lambda *_, **__: None
    return {}


def forwarded_tools(host: Host, ctx: PluginContext, module: Any) -> Json:
    """Passes on the tools that the plugin's own files put straight into the registry, but not Hermes Agent's."""
    register, folder = module.registry.register, host.init_params["folder"]

    def register_tool(name: str, *given: Any, **named: Any) -> None:
        register(name, *given, **named)
        is_own = folder and Path(sys._getframe(1).f_code.co_filename).is_relative_to(folder)
        if is_own and ("tools", name) not in host.registered.handlers:
            ctx.register_tool(name, *given, **named)

    module.registry.register = register_tool
    return {}


def forwarded_profiles(host: Host, module: Any) -> Json:
    """Passes on the profiles that the plugin registers, but not those that Hermes Agent discovers for itself."""
    register, discover, state = module.register_provider, module._discover_providers, threading.local()

    def register_provider(profile: Any) -> None:
        register(profile)
        if not getattr(state, "is_discovering", False):
            profiles.register(host, profile, module.OMIT_TEMPERATURE)

    def _discover_providers() -> None:
        was_discovering, state.is_discovering = getattr(state, "is_discovering", False), True
        try:
            discover()
        finally:
            state.is_discovering = was_discovering

    return by_name(register_provider, _discover_providers) | {"_user_plugins_dir": lambda: None}
