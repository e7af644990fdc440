"""Registers a plugin that is a class. Each method with the name of a hook becomes that hook."""

from .context import PluginContext
from .rpc import Function

HOOK_PREFIXES = ("on_", "pre_", "post_", "llm_request", "tool_request", "api_request_error")


def register_class(kind: type, ctx: PluginContext) -> None:
    plugin = drop_unknown_arguments(kind)(ctx=ctx)
    hooks = [name for name in dir(plugin) if name.startswith(HOOK_PREFIXES) and callable(getattr(plugin, name))]
    for name in hooks:
        ctx.register_hook(name, drop_unknown_arguments(getattr(plugin, name)))
    if hasattr(plugin, "register"):
        plugin.register(ctx)
    elif not hooks:
        raise TypeError(f"{kind.__name__} needs `register`, or a method named for a hook, such as `on_cycle_end`")


def drop_unknown_arguments(function: Function) -> Function:
    """Wraps a function so that it gets only the keyword arguments in its signature, since hooks pass many more."""
    # Imported here because it is slow to load, and only class plugins need it.
    import inspect

    parameters = inspect.signature(function).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return function
    return lambda **arguments: function(**{name: value for name, value in arguments.items() if name in parameters})
