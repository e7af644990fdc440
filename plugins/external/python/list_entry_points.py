"""Prints the plugins that installed packages declare. It imports none of them."""

import sys

# `python -c` imports from the current folder first. That folder is untrusted, so remove it from the path.
sys.path[:] = [folder for folder in sys.path if folder]


def main() -> None:
    import json
    from importlib.metadata import entry_points

    print(json.dumps({point.name: point.value for point in entry_points(group="hermes_agent.plugins")}))


main()
