"""The `ctx` object that is passed to a plugin's `register` function."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from .host import Host
from .llm import PluginLlm
from .rpc import Function, HostError, Json, run_if_async

# Waypost's `on_session_end` fires once for a conversation, like Hermes Agent's `on_session_finalize`.
HOOK_NAMES = {"on_session_finalize": "on_session_end"}


@dataclass
class AuthProviderEntry:
    provider: Any
    cli_group: str = ""
    setup_subcommands: bool = False
    name: str = ""


@dataclass
class ModelMetadataEntry:
    name: str
    list_models: Function | None = None
    get_context_length: Function | None = None
    constants: Json | None = None


class PluginContext:
    def __init__(self, host: Host) -> None:
        self._host, self._peer, self._registered, init_params = host, host.peer, host.registered, host.init_params
        described = {field: value or "" for field, value in init_params["manifest"].items()}
        self.manifest = SimpleNamespace(**described, key=init_params["name"], path=init_params["folder"])
        self.profile_name: str = init_params["profile"]
        self.settings: Json = init_params["settings"]
        self.llm = PluginLlm(host.peer)

    def __getattr__(self, name: str) -> Function:
        if not name.startswith("register_"):
            raise AttributeError(f"ctx.{name} is not supported in Waypost")
        return lambda *_, **__: self._warn(f"ctx.{name} is not supported, so what it registers is left out")

    def dispatch_tool(self, tool_name: str, args: Json, **_: Any) -> str:
        try:
            return str(self._peer.request("tool.dispatch", name=tool_name, arguments=args)["result"])
        except HostError as error:
            return json.dumps({"error": str(error)})

    def inject_message(self, content: str, role: str = "user") -> bool:
        try:
            return bool(self._peer.request("message.inject", content=content, role=role))
        except HostError:
            return False

    def register_tool(
        self,
        name: str,
        toolset: str,
        schema: Json,
        handler: Function,
        check_fn: Function | None = None,
        requires_env: Sequence[str] | None = None,
        is_async: bool = False,
        description: str = "",
        emoji: str = "",
        override: bool = False,
        **_: Any,
    ) -> None:
        if self._registered.passes_check(f"tool `{name}`", check_fn, ", ".join(map(str, requires_env or []))):
            self._registered.add_tool(name, schema, handler, description)

    def register_hook(self, hook_name: str, callback: Function) -> None:
        callbacks = self._registered.hooks[HOOK_NAMES.get(hook_name, hook_name)]
        if callback not in callbacks:
            callbacks.append(callback)

    def register_middleware(self, kind: str, callback: Function) -> None:
        self.register_hook(kind, callback)

    def register_command(
        self, name: str, handler: Function, description: str = "", args_hint: str = "", **_: Any
    ) -> None:
        name = "-".join(name.strip().lstrip("/").lower().split())
        entry = {"name": name, "description": description, "arguments": args_hint}
        self._registered.add("commands", name, handler, entry)

    def register_cli_command(
        self, name: str, help: str, setup_fn: Function, handler_fn: Function | None = None, description: str = ""
    ) -> None:
        self._registered.add("cli_commands", name, (description or help, setup_fn, handler_fn), {"name": name})

    def register_skill(self, name: str, path: str | os.PathLike[str], description: str = "") -> None:
        if not os.path.isfile(path):
            raise FileNotFoundError(f"the skill `{name}` has no file at {path}")
        self._registered.add(
            "skills", name, None, {"name": name, "path": os.path.abspath(path), "description": description}
        )

    def register_auxiliary_task(self, key: str, *, defaults: Json | None = None, **_: str) -> None:
        self._registered.add("auxiliary_tasks", key, None, {"name": key, "timeout": (defaults or {}).get("timeout")})

    def register_provider(self, name: str, **fields: Any) -> None:
        """Takes the same fields as a provider's file in Waypost's catalog."""
        self._registered.add("providers", name, None, {"id": name, **fields})

    def register_model_metadata(self, provider: Any, source: Any = None) -> None:
        """`source.list_models()` returns model names, or metadata by name. `get_context_length` is optional."""
        if source is None:
            provider, source = provider.name, provider
        models = run_if_async(source.list_models()) if source.list_models else None
        if not models:
            return self._warn(f"its model metadata for `{provider}` is left out, since it lists no models")
        get_length = getattr(source, "get_context_length", None)
        for model in models:
            facts = dict(models[model]) if isinstance(models, dict) else {}
            if get_length and (length := run_if_async(get_length(model))):
                facts["context_length"] = length
            self._registered.model_metadata[provider][model] = facts

    def register_auth_provider(self, name: Any, provider: Any = None, **_: Any) -> None:
        """Either argument may be an `AuthProviderEntry`. Options such as `cli_group` only label Hermes Agent's help."""
        given = name if provider is None else provider
        provider = given.provider if isinstance(given, AuthProviderEntry) else given
        name = name if isinstance(name, str) else given.name or provider.name
        self._registered.add("auth_providers", name, provider, name)

    def register_credential_source(self, name: str, provider: str, fetch: Function) -> None:
        self._registered.add("credential_sources", name, fetch, {"name": name, "provider": provider})

    def register_media_provider(self, name: str, kind: str, make: Function) -> None:
        self._registered.add("media_providers", f"{name} {kind}", make, {"name": name, "kind": kind})

    def register_context_engine(self, name: Any, summarise: Function | None = None) -> None:
        if not isinstance(name, str) or not summarise:
            return self._warn("its context engine is left out; give ctx.register_context_engine a name and a function")
        self._registered.add("context_engines", name, summarise, name)

    def register_transport(self, scheme: str, send: Function) -> None:
        if not callable(send) or isinstance(send, type):
            return self._warn(f"its transport `{scheme}` is left out; give ctx.register_transport a function")
        self._registered.add("transports", scheme, send, scheme)

    def register_platform_adapter(self, name: str, send: Function) -> None:
        self._registered.add("platform_adapters", name, send, name)

    def register_terminal_backend(self, name: str, run: Function) -> None:
        self._registered.add("terminal_backends", name, run, name)

    def register_memory_provider(self, provider: Any) -> None:
        if not all(hasattr(provider, part) for part in ("name", "recall", "remember", "forget")):
            return self._warn("its memory provider is left out; it needs `name`, `recall`, `remember` and `forget`")
        self._registered.add("memory_providers", provider.name, provider, provider.name)

    def _warn(self, warning: str) -> None:
        self._registered.warn(warning)
