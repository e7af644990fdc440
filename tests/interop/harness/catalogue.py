"""A local copy of the models.dev catalogue. Tests that need it are skipped if it is not beside the recordings."""

import functools
import os
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from .processes import run
from .recorded import FOLDER

CATALOGUE = FOLDER.parent / "reference/models-dev/models.json"
needs_catalogue = pytest.mark.skipif(not CATALOGUE.exists(), reason="there is no copy of the models.dev catalogue")


def update(home):
    """Runs `waypost models update` against the local copy, and returns the `models.json` that it wrote."""
    handler = functools.partial(SimpleHTTPRequestHandler, directory=CATALOGUE.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{CATALOGUE.name}"
        run([os.environ["WAYPOST_BINARY"], "models", "update", "--url", url], home)
    return (home / ".waypost/models.json").read_bytes()
