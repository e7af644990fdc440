"""The config as a plugin sees it through Hermes Agent's `load_config`: the file without anyone else's secrets."""

import contextvars
import copy
import functools
import os
import re
from importlib import import_module
from pathlib import Path
from typing import Any

from ..host import Host
from ..rpc import Json

# Waypost's sections that can hold a credential under any key.
PRIVATE_SECTIONS = {
    "auxiliary",
    "claude_cli",
    "cron",
    "custom_providers",
    "delegation",
    "destinations",
    "hooks",
    "keys",
}
PRIVATE_SECTIONS |= {"fallback_model", "fallback_providers", "mcp_servers", "model_aliases", "providers", "routes"}
PRIVATE_SECTIONS |= {"secrets", "server", "store", "teams", "telemetry"}
MODEL_KEYS = {"provider", "default", "context_length"}
SECRET_KEY = re.compile(r"key|token|secret|passw|credential|auth|header|webhook|cookie|env$", re.IGNORECASE)
URL_WITH_LOGIN = re.compile(r"://[^/\s]*@")

# Settings that apply only to the call being served, such as the model that it names.
call_settings: contextvars.ContextVar[Json | None] = contextvars.ContextVar("call_settings", default=None)


def visible(host: Host) -> Json:
    config = expanded(host, written(host))
    config["plugins"]["entries"] = {host.name: host.settings}
    return merged(config, call_settings.get() or {})


def written(host: Host) -> Json:
    """The visible part of the file, before variables are expanded."""
    file = host.init_params["config_file"]
    whole = parse(file, os.stat(file).st_mtime_ns) if file and os.path.exists(file) else {}
    config = {key: value for key, value in whole.items() if key not in PRIVATE_SECTIONS}
    if isinstance(model := config.get("model"), dict):
        config["model"] = {key: model[key] for key in MODEL_KEYS & model.keys()}
    plugins = config.get("plugins")
    config["plugins"] = {**plugins, "entries": {}} if isinstance(plugins, dict) else {"enabled": plugins or []}
    return dict(without_secrets(host, config))


@functools.lru_cache(maxsize=1)
def parse(file: str, _changed_at: int) -> Json:
    return import_module("yaml").safe_load(Path(file).read_bytes()) or {}


def without_secrets(host: Host, value: Any) -> Any:
    def is_secret(key: Any, item: Any) -> bool:
        is_named_so = SECRET_KEY.search(str(key)) and isinstance(item, str | list | dict)
        return bool(is_named_so or (isinstance(item, str) and URL_WITH_LOGIN.search(item)))

    if isinstance(value, list):
        return [without_secrets(host, item) for item in value if not is_secret("", item)]
    if not isinstance(value, dict):
        return value
    others = {key: without_secrets(host, item) for key, item in value.items() if not is_secret(key, item)}
    return others | {key: item for key, item in value.items() if host.is_own_name(str(key))}


def expanded(host: Host, value: Any, is_own: bool = False) -> Any:
    """Expands `${NAME}` from the plugin's variables. A missing one is reported only if its own section needs it."""

    def expand(match: re.Match[str]) -> str:
        variables = os.environ if is_own else dict(os.environ)
        return variables.get(match[1]) or match[2] or ""

    if isinstance(value, dict):
        return {key: expanded(host, item, is_own or host.is_own_name(str(key))) for key, item in value.items()}
    if isinstance(value, list):
        return [expanded(host, item, is_own) for item in value]
    return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", expand, value) if isinstance(value, str) else value


def merged(base: Json, changes: Json) -> Json:
    result = copy.deepcopy(base)
    for key, value in changes.items():
        if isinstance(result.get(key), dict) and isinstance(value, dict | None):
            result[key] = merged(result[key], value or {})
        else:
            result[key] = copy.deepcopy(value)
    return result
