"""What the parts of the host share: the connection, the plugin's settings, and what the plugin has registered."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from .errors import describe
from .rpc import Function, Json, Peer


class Registered:
    """What the plugin has registered: the answer to `initialize`, and the handler of each entry."""

    def __init__(self) -> None:
        self.registration: dict[str, list[Any]] = defaultdict(list)
        self.model_metadata: dict[str, Json] = defaultdict(dict)
        self.hooks: dict[str, list[Function]] = defaultdict(list)
        self.handlers: dict[tuple[str, str], Any] = {}
        self.on_shutdown: list[Function] = []

    def add(self, kind: str, name: str, handler: Any, entry: Json | str) -> None:
        if (kind, name) in self.handlers:
            return self.warn(f"it has `{name}` twice among its {kind}; the first counts")
        self.handlers[kind, name] = handler
        self.registration[kind].append(entry)

    def add_tool(self, name: str, schema: Json, handler: Function, description: str = "") -> None:
        schema = schema.get("function", schema)
        about = {"description": schema.get("description") or description, "parameters": schema.get("parameters") or {}}
        self.add("tools", name, handler, {"name": name, **about})

    def passes_check(self, what: str, check: Function | None, needs: str = "") -> bool:
        """Runs the plugin's own test of whether something can work, and warns if it cannot."""
        try:
            if not check or check():
                return True
            self.warn(f"its {what} is left out, since its own check fails{needs and f'; it needs {needs}'}")
        except Exception as error:
            self.warn(f"its {what} is left out, since its own check raises {describe(error)}")
        return False

    def warn(self, warning: str) -> None:
        self.registration["warnings"].append(warning)

    def is_empty(self) -> bool:
        return not (self.registration or self.hooks or self.model_metadata)

    def describe(self) -> Json:
        return {"protocol": 1, **self.registration, "hooks": list(self.hooks), "model_metadata": self.model_metadata}


class Host:
    def __init__(self, peer: Peer, registered: Registered, init_params: Json) -> None:
        self.peer, self.registered, self.init_params = peer, registered, init_params
        self.name: str = init_params["name"]
        self.settings: Json = init_params["settings"]
        self.home = Path(init_params["home"])
        self.data_folder: Path = self.home / "plugin-data" / self.name.replace("/", "__")

    def is_own_name(self, name: str) -> bool:
        """Whether a key of the config or a file is named after the plugin."""
        return re.sub(r"\W", "_", name).upper().removeprefix("HERMES_") in self.init_params["families"]
