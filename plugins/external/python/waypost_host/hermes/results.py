"""Reads what Hermes Agent's media providers return: a dict with `success`, and a file as a path or a URL."""

import base64
import urllib.request
from pathlib import Path
from typing import Any

from ..errors import with_summary
from ..host import Host
from ..rpc import Json, run_if_async

# In base64, a larger file would not fit in one message to Waypost.
MAX_FILE_BYTES = 47 << 20
DOWNLOAD_TIMEOUT_SECONDS = 60
# The model of a request that names none. The provider then chooses, from its own settings.
CONFIGURED_MODEL = "configured"


def succeeded(result: Any) -> Json:
    result = run_if_async(result)
    if not result.get("success"):
        raise RuntimeError(result.get("error") or "the provider gave no reason")
    return dict(result)


def is_url(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def read_file(host: Host, location: str) -> bytes:
    if is_url(location) or location.startswith("data:"):
        with urllib.request.urlopen(location, timeout=DOWNLOAD_TIMEOUT_SECONDS) as response:
            data: bytes = response.read(MAX_FILE_BYTES + 1)
    else:
        path = Path(location).resolve()
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        # Hermes Agent empties its cache from time to time, and here nothing else would.
        if path.is_relative_to(host.home.resolve() / "cache"):
            path.unlink()
    if not 0 < len(data) <= MAX_FILE_BYTES:
        raise with_summary(ValueError(f"the provider's file is empty, or over {MAX_FILE_BYTES >> 20} MiB"))
    return data


def source_images(provider: Any, request: Any) -> Json:
    """Passes uploads as data URLs. A client's text is never passed as an image, since it could name a local file."""
    if any(file.field == "mask" for file in request.files):
        raise with_summary(ValueError(f"{provider.name} takes no mask"))
    urls = [
        f"data:{it.content_type or 'image/png'};base64,{base64.b64encode(it.data).decode()}" for it in request.files
    ]
    if urls and "image" not in provider.capabilities().get("modalities", []):
        raise with_summary(ValueError(f"{provider.name} cannot start from an image"))
    return present(image_url=next(iter(urls), None), reference_image_urls=urls[1:] or None)


def model_of(request: Any) -> str | None:
    return None if request.model == CONFIGURED_MODEL else str(request.model)


def size_of(request: Any) -> tuple[int, int] | None:
    width, _, height = str(request.fields.get("size")).lower().partition("x")
    return (int(width), int(height)) if width.isdecimal() and height.isdecimal() and int(height) else None


def present(**options: Any) -> Json:
    return {name: value for name, value in options.items() if value is not None}
