"""Replacements for the Hermes Agent modules that plugins commonly import."""

import copy
import json
import os
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from .context import PluginContext
from .llm import PluginLlm, PluginLlmImageInput, PluginLlmTextInput, PluginLlmUsage, Result
from .rpc import Json, PluginLlmTrustError, cancelled, current_call

# Maps the data fields of Hermes Agent's `ProviderProfile` to their names in Waypost's catalog.
PROFILE_FIELDS = {"api_mode": "api_mode", "aliases": "aliases", "base_url": "base_url"}
PROFILE_FIELDS |= {"default_headers": "headers", "signup_url": "key_url"}


def install(ctx: PluginContext, home: Path) -> None:
    def load_config() -> Json:
        """Returns only the plugin's own entry, because the rest of the config holds secrets."""
        return {"plugins": {"entries": {ctx.manifest.key: copy.deepcopy(ctx.settings)}}}

    def register_provider(profile: ProviderProfile) -> None:
        given = vars(profile)
        fields = {ours: given[theirs] for theirs, ours in PROFILE_FIELDS.items() if given.get(theirs)}
        for variable in given.get("env_vars", ()):
            fields.setdefault("base_url_env" if variable.endswith("_URL") else "key_env", []).append(variable)
        ctx.register_provider(profile.name, default_model=next(iter(given.get("fallback_models", ())), None), **fields)

    module("hermes_constants", get_hermes_home=lambda: home, display_hermes_home=lambda: str(home))
    module("hermes_cli", __version__="0.19.0")
    module("hermes_cli.plugins", PluginContext=PluginContext)
    module(
        "hermes_cli.config",
        load_config=load_config,
        cfg_get=cfg_get,
        get_env_value=os.environ.get,
        get_hermes_home=lambda: home,
    )
    module("tools.registry", tool_error=tool_error, tool_result=tool_result)
    module("tools.interrupt", is_interrupted=lambda: current_call.get() in cancelled)
    classes = PluginLlm, PluginLlmImageInput, PluginLlmTextInput, PluginLlmTrustError, PluginLlmUsage
    results = {"PluginLlmCompleteResult": Result, "PluginLlmStructuredResult": Result}
    module("agent.plugin_llm", **{kind.__name__: kind for kind in classes}, **results)
    module("providers", register_provider=register_provider, ProviderProfile=ProviderProfile)
    module("providers.base", ProviderProfile=ProviderProfile)


def module(name: str, **members: Any) -> ModuleType:
    if name not in sys.modules:
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = []
    vars(sys.modules[name]).update(members)
    if "." in name:
        parent, _, child = name.rpartition(".")
        module(parent, **{child: sys.modules[name]})
    return sys.modules[name]


class ProviderProfile(SimpleNamespace):
    name: str


def cfg_get(config: Any, *keys: str, default: Any = None) -> Any:
    try:
        return cfg_get(config[keys[0]], *keys[1:], default=default) if keys else config
    except (KeyError, TypeError):
        return default


def tool_error(message: object, **extra: Any) -> str:
    return tool_result({"error": str(message), **extra})


def tool_result(data: Any = None, **fields: Any) -> str:
    return json.dumps(fields if data is None else data, ensure_ascii=False)
