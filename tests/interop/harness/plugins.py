"""Helpers that write a Python plugin for a test, and call it through Waypost."""

import json
import os
import shutil
import subprocess
import textwrap
import urllib.error
from pathlib import Path

from .processes import QUIET
from .provider import Reply

EXAMPLES = Path(__file__).parents[3] / "examples/plugins"


def write(home, name, source, **manifest):
    folder = home / "plugins" / name
    folder.mkdir(parents=True)
    (folder / "plugin.yaml").write_text(json.dumps(manifest))
    (folder / "__init__.py").write_text(textwrap.dedent(source))
    return folder


def example(home, name):
    shutil.copytree(EXAMPLES / name, home / "plugins" / name)


def config(mock, *enabled, entries=None, **more):
    """Providers `a` and `b` at the mock, with `a` as the main one."""
    return {
        "model": {"provider": "a", "default": "ma"},
        "providers": {name: {"base_url": f"{mock.url}/{name}/v1", "default_model": f"m{name}"} for name in "ab"},
        "routing": {"retries": 0},
        "plugins": {"enabled": enabled, "entries": entries},
        **more,
    }


def says(text):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 7, "completion_tokens": 2}
    return Reply.json({"id": "c", "created": 1, "model": "m", "choices": [choice], "usage": usage})


def post(waypost, path, body, headers=None):
    """The body of the answer, whatever its status."""
    try:
        return waypost.call("POST", path, body, headers)
    except urllib.error.HTTPError as error:
        return json.load(error)


def tool(waypost, name, headers=None, **arguments):
    return post(waypost, f"/v1/tools/{name}", arguments, headers)


def chat(waypost, text="hi", model="auto", headers=None):
    body = {"model": model, "messages": [{"role": "user", "content": text}]}
    return post(waypost, "/v1/chat/completions", body, headers)


def cli(home, *arguments, stdin="", **variables):
    command, env = [os.environ["WAYPOST_BINARY"], *arguments], {**QUIET, "WAYPOST_HOME": str(home), **variables}
    return subprocess.run(command, cwd=home, env=env, input=stdin, capture_output=True, text=True, timeout=60)
