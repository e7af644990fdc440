"""Registers a plugin that is a class. Each method with the name of a hook becomes that hook."""

from typing import Any

from .rpc import Function

HOOK_PREFIXES = ("on_", "pre_", "post_", "llm_request", "tool_request", "api_request_error", "transform_")


class HermesPlugin:
    """An optional base class, which plugins import from `hermes.plugins`. Its methods exist for `super()` to find."""

    def __init__(self, *_: Any, **__: Any) -> None: ...

    def on_cycle_start(self, *_: Any, **__: Any) -> None: ...

    def on_cycle_end(self, *_: Any, **__: Any) -> None: ...


def register_class(kind: type, ctx: Any) -> None:
    plugin = drop_unknown_arguments(kind)(ctx=ctx)
    hooks = [name for name in dir(plugin) if name.startswith(HOOK_PREFIXES) and overrides(plugin, name, "HermesPlugin")]
    for name in hooks:
        ctx.register_hook(name, drop_unknown_arguments(getattr(plugin, name)))
    if hasattr(plugin, "register"):
        plugin.register(ctx)
    elif not hooks:
        raise TypeError(f"{kind.__name__} needs `register`, or a method named for a hook, such as `on_cycle_end`")


def overrides(instance: Any, method: str, base: str) -> bool:
    """Whether an object has a method of its own, and not only the default from the class named `base`."""
    found = getattr(instance, method, None)
    defaults = [vars(kind).get(method) for kind in type(instance).__mro__[1:] if kind.__name__ == base]
    return callable(found) and getattr(found, "__func__", found) not in defaults


def drop_unknown_arguments(function: Function) -> Function:
    """Wraps a function so that it gets only the keyword arguments in its signature, since hooks pass many more."""
    # Imported here because it is slow to load, and most plugins don't need it.
    import inspect

    parameters = inspect.signature(function).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return function
    return lambda *given, **named: function(*given, **{name: it for name, it in named.items() if name in parameters})
