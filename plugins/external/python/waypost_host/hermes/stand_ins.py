"""Waypost's own versions of the Hermes Agent modules that plugins commonly import."""

import copy
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import llm
from ..classes import HermesPlugin
from ..context import AuthProviderEntry, ModelMetadataEntry, PluginContext
from ..host import Host
from ..rpc import Json, PluginLlmTrustError, cancelled, current_call
from . import auxiliary, profiles


def always(ctx: PluginContext) -> dict[str, Callable[[Any], Json]]:
    """The modules that the package does not have, or that make no sense outside Hermes Agent's own process."""
    inputs = by_name(llm.PluginLlm, llm.PluginLlmImageInput, llm.PluginLlmTextInput, llm.PluginLlmUsage)
    results = {"PluginLlmCompleteResult": llm.Result, "PluginLlmStructuredResult": llm.Result}
    return {
        "hermes_plugins": lambda _: {},
        "hermes": lambda _: by_name(HermesPlugin),
        "hermes.plugins": lambda _: by_name(HermesPlugin),
        "agent.plugin_llm": lambda _: inputs | results | by_name(PluginLlmTrustError),
        "agent.plugin_registries": lambda _: by_name(AuthProviderEntry, ModelMetadataEntry) | {"registries": ctx},
    }


def without_package(host: Host) -> dict[str, Callable[[Any], Json]]:
    def load_config() -> Json:
        """Returns only the plugin's own entry, because the rest of the config holds secrets."""
        return {"plugins": {"entries": {host.name: copy.deepcopy(host.settings)}}}

    def register_provider(profile: Any) -> None:
        profiles.register(host, profile, profiles.OMIT_TEMPERATURE)

    profile = by_name(profiles.ProviderProfile) | {"OMIT_TEMPERATURE": profiles.OMIT_TEMPERATURE}
    return {
        "agent": lambda _: {},
        "agent.auxiliary_client": lambda _: auxiliary.members(host),
        "hermes_constants": lambda _: by_name(get_hermes_home, display_hermes_home),
        "hermes_cli": lambda _: {"__version__": "0.19.0"},
        "hermes_cli.plugins": lambda _: by_name(PluginContext),
        "hermes_cli.config": lambda _: by_name(load_config, cfg_get, get_env_value, get_hermes_home),
        "providers": lambda _: profile | by_name(register_provider),
        "providers.base": lambda _: profile,
        "tools": lambda _: {},
        "tools.registry": lambda _: by_name(tool_error, tool_result),
        "tools.interrupt": lambda _: by_name(is_interrupted),
    }


def by_name(*members: Any) -> Json:
    return {member.__name__: member for member in members}


def get_hermes_home() -> Path:
    return Path(display_hermes_home())


def display_hermes_home() -> str:
    return os.environ["HERMES_HOME"]


def get_env_value(key: str, default: str | None = None) -> str | None:
    return os.environ.get(key, default)


def is_interrupted() -> bool:
    return current_call.get() in cancelled


def cfg_get(config: Any, *keys: str, default: Any = None) -> Any:
    try:
        return cfg_get(config[keys[0]], *keys[1:], default=default) if keys else config
    except (KeyError, TypeError):
        return default


def tool_error(message: object, **extra: Any) -> str:
    return tool_result({"error": str(message), **extra})


def tool_result(data: Any = None, **fields: Any) -> str:
    return json.dumps(fields if data is None else data, ensure_ascii=False)
