"""Prints the plugins that installed packages declare, and the folder of Hermes Agent's own. It imports none of them."""

import sys

# `python -c` imports from the current folder first. That folder is untrusted, so remove it from the path.
sys.path[:] = [folder for folder in sys.path if folder]


def main() -> None:
    import json
    from importlib.metadata import entry_points
    from importlib.util import find_spec
    from pathlib import Path

    points = {point.name: point.value for point in entry_points(group="hermes_agent.plugins")}
    hermes = find_spec("hermes_constants")
    folder = str(Path(hermes.origin).with_name("plugins")) if hermes and hermes.origin else None
    print(json.dumps({"entry_points": points, "hermes_plugins": folder}))


main()
