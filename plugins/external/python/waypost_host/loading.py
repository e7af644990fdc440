"""Imports the plugin's code, and has it register itself."""

import importlib.util
import pkgutil
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from .classes import HermesPlugin, register_class
from .host import Host

# The base classes of plugins that Hermes Agent accepts without a `register` function, and how each is registered.
BASE_CLASSES = {"MemoryProvider": "register_memory_provider", "ContextEngine": "register_context_engine"}


def module_name(host: Host) -> str:
    return "hermes_plugins." + re.sub(r"\W", "_", host.name.replace("/", "__"))


def load(host: Host, name: str) -> Any:
    """Returns the plugin's module, class or function. A folder is imported afresh, as the package `name`."""
    if entry_point := host.init_params["entry_point"]:
        # Appended last, so that a file in the home's `plugins/` cannot shadow an installed package.
        return resolve(entry_point, host.home / "plugins")
    folder = Path(host.init_params["folder"])
    if not (folder / "__init__.py").exists():
        return resolve(project_entry_point(folder), folder / "src", folder)
    spec = importlib.util.spec_from_file_location(name, folder / "__init__.py")
    assert spec and spec.loader
    importlib.import_module("hermes_plugins")
    plugin = sys.modules[name] = importlib.util.module_from_spec(spec)
    # A plugin that is also a pip package imports itself by that package's name.
    add_to_path(folder / "src", folder)
    spec.loader.exec_module(plugin)
    return plugin


def add_to_path(*folders: Path) -> None:
    sys.path.extend(str(folder) for folder in folders if folder.is_dir() and str(folder) not in sys.path)


def resolve(entry_point: str, *folders: Path) -> Any:
    add_to_path(*folders)
    name = entry_point.partition("[")[0].replace(" ", "")
    try:
        return pkgutil.resolve_name(name)
    except AttributeError:
        # `resolve_name` hides why a submodule failed to import. Importing it again raises the real error.
        if ":" not in name:
            importlib.import_module(name.rpartition(".")[0])
        raise


def project_entry_point(folder: Path) -> str:
    import tomllib

    project = tomllib.loads((folder / "pyproject.toml").read_text("utf-8-sig")).get("project", {})
    for target in project.get("entry-points", {}).get("hermes_agent.plugins", {}).values():
        return str(target)
    raise ImportError("it has no __init__.py, and its pyproject.toml has no entry point in `hermes_agent.plugins`")


def register(plugin: Any, ctx: Any) -> bool:
    """Returns false if the plugin has nothing to call."""
    if isinstance(plugin, type):
        register_class(plugin, ctx)
    elif hasattr(plugin, "register"):
        plugin.register(ctx)
    elif callable(plugin):
        plugin(ctx)
    else:
        return any([register_subclass(kind, ctx) for kind in own_classes(plugin)])
    return True


def own_classes(module: ModuleType) -> list[type]:
    classes = [it for it in vars(module).values() if isinstance(it, type) and it.__module__.startswith(module.__name__)]
    return [kind for kind in dict.fromkeys(classes) if not any(kind in other.__mro__[1:] for other in classes)]


def register_subclass(kind: type, ctx: Any) -> bool:
    if issubclass(kind, HermesPlugin):
        register_class(kind, ctx)
        return True
    method = next((BASE_CLASSES[base.__name__] for base in kind.__mro__[1:] if base.__name__ in BASE_CLASSES), None)
    if method:
        getattr(ctx, method)(kind())
    return bool(method)
