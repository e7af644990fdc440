"""The `ctx` object that is passed to a plugin's `register` function."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from .errors import describe
from .llm import PluginLlm
from .rpc import Function, HostError, Json, Peer, run_if_async

# Waypost's `on_session_end` fires once for a conversation, like Hermes Agent's `on_session_finalize`.
HOOK_NAMES = {"on_session_finalize": "on_session_end"}


class Registered:
    """What the plugin has registered: the answer to `initialize`, and the handler of each entry."""

    def __init__(self) -> None:
        self.registration: dict[str, list[Any]] = defaultdict(list)
        self.model_metadata: dict[str, Json] = defaultdict(dict)
        self.hooks: dict[str, list[Function]] = defaultdict(list)
        self.handlers: dict[tuple[str, str], Any] = {}

    def add(self, kind: str, name: str, handler: Any, entry: Json | str) -> None:
        if (kind, name) in self.handlers:
            self.registration["warnings"].append(f"it has `{name}` twice among its {kind}; the first counts")
            return
        self.handlers[kind, name] = handler
        self.registration[kind].append(entry)

    def describe(self) -> Json:
        return {"protocol": 1, **self.registration, "hooks": list(self.hooks), "model_metadata": self.model_metadata}


class PluginContext:
    def __init__(self, peer: Peer, registered: Registered, init_params: Json) -> None:
        self._peer, self._registered = peer, registered
        described = {field: value or "" for field, value in init_params["manifest"].items()}
        self.manifest = SimpleNamespace(**described, key=init_params["name"], path=init_params["folder"])
        self.profile_name: str = init_params["profile"]
        self.settings: Json = init_params["settings"]
        self.llm = PluginLlm(peer)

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
    ) -> None:
        try:
            if check_fn and not check_fn():
                needs = f"; it needs {', '.join(map(str, requires_env))}" if requires_env else ""
                return self._warn(f"its tool `{name}` is left out, since its own check fails{needs}")
        except Exception as error:
            return self._warn(f"its tool `{name}` is left out, since its own check raises {describe(error)}")
        about = {"description": schema.get("description") or description, "parameters": schema.get("parameters") or {}}
        self._registered.add("tools", name, handler, {"name": name, **about})

    def register_hook(self, hook_name: str, callback: Function) -> None:
        callbacks = self._registered.hooks[HOOK_NAMES.get(hook_name, hook_name)]
        if callback not in callbacks:
            callbacks.append(callback)

    def register_middleware(self, kind: str, callback: Function) -> None:
        self.register_hook(kind, callback)

    def register_command(self, name: str, handler: Function, description: str = "", args_hint: str = "") -> None:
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

    def register_model_metadata(self, provider: str, source: Any) -> None:
        """`source.list_models()` returns model names, or metadata by name. `get_context_length` is optional."""
        models = run_if_async(source.list_models())
        for model in models:
            facts = dict(models[model]) if isinstance(models, dict) else {}
            if hasattr(source, "get_context_length") and (length := run_if_async(source.get_context_length(model))):
                facts["context_length"] = length
            self._registered.model_metadata[provider][model] = facts

    def register_auth_provider(self, name: str, provider: Any) -> None:
        self._registered.add("auth_providers", name, provider, name)

    def register_credential_source(self, name: str, provider: str, fetch: Function) -> None:
        self._registered.add("credential_sources", name, fetch, {"name": name, "provider": provider})

    def register_media_provider(self, name: str, kind: str, make: Function) -> None:
        self._registered.add("media_providers", f"{name} {kind}", make, {"name": name, "kind": kind})

    def register_context_engine(self, name: object, summarise: Function | None = None) -> None:
        if not isinstance(name, str) or not summarise:
            return self._warn("its context engine is left out; give ctx.register_context_engine a name and a function")
        self._registered.add("context_engines", name, summarise, name)

    def register_transport(self, scheme: str, send: Function) -> None:
        self._registered.add("transports", scheme, send, scheme)

    def register_platform_adapter(self, name: str, send: Function) -> None:
        self._registered.add("platform_adapters", name, send, name)

    def register_memory_provider(self, provider: Any) -> None:
        if not all(hasattr(provider, part) for part in ("name", "recall", "remember", "forget")):
            return self._warn("its memory provider is left out; it needs `name`, `recall`, `remember` and `forget`")
        self._registered.add("memory_providers", provider.name, provider, provider.name)

    def _warn(self, warning: str) -> None:
        self._registered.registration["warnings"].append(warning)
