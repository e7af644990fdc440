"""Loads the `waypost_host` modules from source that Waypost passes in an environment variable, and runs them."""

import sys

# `python -c` imports from the current folder first. That folder is untrusted, so remove it from the path.
sys.path[:] = [folder for folder in sys.path if folder]


def boot() -> None:
    import json
    import os
    import types

    if sys.hexversion < 0x030B0000:
        sys.exit("Python 3.11 or later is needed; name one in plugins.python")
    sys.modules["waypost_host"] = types.ModuleType("waypost_host")
    for name, source in json.loads(os.environ.pop("WAYPOST_HOST_MODULES")):
        module = sys.modules[f"waypost_host.{name}"] = types.ModuleType(f"waypost_host.{name}")
        module.__package__ = "waypost_host"
        exec(compile(source, f"<waypost_host/{name}.py>", "exec"), module.__dict__)
    sys.modules["waypost_host.main"].main()


boot()
