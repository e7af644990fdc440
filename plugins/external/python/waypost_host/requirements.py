"""Warns of packages that a plugin needs. Many plugins start without theirs, and then do nothing."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path

from .host import Host


def check(host: Host) -> None:
    if missing := missing_declared(host):
        host.registered.warn(f"it needs {', '.join(missing)}; run `waypost plugins venv {host.name}`")
    elif sdk := missing_sdk(host):
        cure = f"run `waypost plugins venv {host.name} PACKAGE` with the package that has it"
        host.registered.warn(f"it imports `{sdk}`, which is not installed; {cure}")


def missing_declared(host: Host) -> list[str]:
    # A requirement with a marker may not apply to this system.
    names = [re.split(r"[^\w.-]", it.strip())[0] for it in host.init_params["pip_dependencies"] if ";" not in it]
    if not names:
        return []
    # Imported here because it is slow to load.
    from importlib.metadata import distributions

    return [name for name in names if name and not any(distributions(name=name))]


def missing_sdk(host: Host) -> str | None:
    """Finds an undeclared import of the package that the plugin is named after, such as `langfuse`."""
    folder = host.init_params["folder"]
    if not folder or not (file := Path(folder, "__init__.py")).is_file():
        return None
    for package, member in re.findall(r"(?m)^\s*from (\w+) import (\w+)", file.read_text("utf-8", "replace")):
        # A plugin may also try to import its own files by that name.
        is_own_file = Path(folder, f"{member}.py").exists() or Path(folder, member).is_dir()
        if host.is_own_name(package) and not is_own_file and not is_importable(package):
            return str(package)
    return None


def is_importable(package: str) -> bool:
    return package in sys.modules or find_spec(package) is not None
