"""Runs the `waypost_host` package, whose source Waypost passes in one environment variable for each module."""

import sys

# `python -c` imports from the current folder first. That folder is untrusted, so remove it from the path.
sys.path[:] = [folder for folder in sys.path if folder]

PREFIX = "WAYPOST_HOST_MODULE_"


def boot() -> None:
    import os
    from importlib import import_module
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    if sys.hexversion < 0x030B0000:
        sys.exit("Python 3.11 or later is needed; name one in plugins.python")
    variables = [name for name in os.environ if name.startswith(PREFIX)]
    sources = {"waypost_host." + name[len(PREFIX) :].replace("__", "."): os.environ.pop(name) for name in variables}
    packages = {name.rpartition(".")[0] for name in sources}

    class Importer:
        """Compiles a module when it is first imported, so a plugin pays only for the adapters that it uses."""

        def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
            if name in sources or name in packages:
                return ModuleSpec(name, importer, is_package=name in packages)
            return None

        def create_module(self, _: ModuleSpec) -> None:
            return None

        def exec_module(self, module: ModuleType) -> None:
            file = f"<{module.__name__.replace('.', '/')}.py>"
            exec(compile(sources.get(module.__name__, ""), file, "exec"), vars(module))

    importer: Any = Importer()
    sys.meta_path.insert(0, importer)
    import_module("waypost_host.main").main()


boot()
