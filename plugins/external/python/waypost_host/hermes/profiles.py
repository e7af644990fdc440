"""Adapts a `ProviderProfile`. Its fields become a provider, and its methods edit each chat request to that provider."""

from typing import Any

from ..classes import overrides
from ..host import Host
from ..rpc import Json, current_session

OMIT_TEMPERATURE = object()

# Maps the profile's fields to their names in Waypost's catalog.
FIELDS = {"api_mode": "api_mode", "aliases": "aliases", "base_url": "base_url", "display_name": "name"}
FIELDS |= {"default_headers": "headers", "signup_url": "key_url"}
REQUEST_METHODS = ["prepare_messages", "build_extra_body", "build_api_kwargs_extras", "get_max_tokens"]


class ProviderProfile:
    """The base class when the `hermes-agent` package is not installed."""

    api_mode, auth_type, base_url, models_url = "chat_completions", "api_key", "", ""
    aliases = env_vars = fallback_models = ()
    fixed_temperature = default_max_tokens = None

    def __init__(self, name: str, **fields: Any) -> None:
        vars(self).update({"name": name, "default_headers": {}, **fields})

    def prepare_messages(self, messages: list[Json]) -> list[Json]:
        return messages

    def build_extra_body(self, **_: Any) -> Json:
        return {}

    def build_api_kwargs_extras(self, **_: Any) -> tuple[Json, Json]:
        return {}, {}

    def get_max_tokens(self, model: str | None) -> int | None:
        return self.default_max_tokens


def register(host: Host, profile: Any, omit_temperature: object) -> None:
    name = profile.name.lower()
    spec = {ours: value for theirs, ours in FIELDS.items() if (value := getattr(profile, theirs, None))}
    for variable in profile.env_vars:
        spec.setdefault("base_url_env" if variable.endswith("_URL") else "key_env", []).append(variable)
    if profile.auth_type != "api_key":
        outcome = "works only with a key" if "key_env" in spec else "is left out"
        host.registered.warn(
            f"its provider `{name}` {outcome}, since Waypost cannot do its `{profile.auth_type}` login"
        )
        if "key_env" not in spec:
            return
    quirks: Json = {"default_max_tokens": profile.default_max_tokens}
    if profile.fixed_temperature is omit_temperature:
        quirks["drop_fields"] = ["temperature"]
    elif profile.fixed_temperature is not None:
        quirks["fixed_temperature"] = {"*": profile.fixed_temperature}
    spec |= {"id": name, "default_model": next(iter(profile.fallback_models), None), "quirks": quirks}
    host.registered.add("providers", name, None, spec)
    if any(overrides(profile, method, "ProviderProfile") for method in REQUEST_METHODS):
        host.registered.add("request_preparers", name, lambda body, url: prepare(profile, body, url), name)


def prepare(profile: Any, body: Json, base_url: str) -> Json:
    model, effort = body.get("model"), body.get("reasoning_effort")
    reasoning = None if not effort else {"enabled": False} if effort == "none" else {"enabled": True, "effort": effort}
    context = {"model": model, "base_url": base_url, "reasoning_config": reasoning, "session_id": current_session.get()}
    body["messages"] = profile.prepare_messages(body["messages"])
    if not {"max_tokens", "max_completion_tokens"} & body.keys() and (limit := profile.get_max_tokens(model)):
        body["max_tokens"] = limit
    extra_body, options = profile.build_api_kwargs_extras(supports_reasoning=bool(reasoning), **context)
    # Hermes Agent passes these to the OpenAI SDK, where some are options of the call and not fields of the body.
    options = {key: value for key, value in options.items() if key not in ("extra_headers", "extra_query", "timeout")}
    added = {**options.pop("extra_body", {}), **options, **(profile.build_extra_body(**context) or {}), **extra_body}
    # A profile that handles reasoning says it in the provider's own way.
    if overrides(profile, "build_api_kwargs_extras", "ProviderProfile"):
        body.pop("reasoning_effort", None)
    # What the client asked for wins over the profile's defaults.
    return {**added, **body}
