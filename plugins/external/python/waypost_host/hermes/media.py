"""Adapts Hermes Agent's providers of speech, transcripts, images and video to OpenAI's media endpoints."""

import base64
import re
import tempfile
import time
from pathlib import Path
from typing import Any

from ..classes import drop_unknown_arguments
from ..errors import with_summary
from ..host import Host
from ..rpc import Json, run_if_async
from .config import call_settings
from .results import CONFIGURED_MODEL, is_url, model_of, present, read_file, size_of, source_images, succeeded
from .video import VideoJobs

# What is added to a provider's name to make a second name, which does not clash with a chat provider of that vendor.
SUFFIXES = {"tts": "tts", "transcription": "stt", "image_gen": "image", "video_gen": "video"}
AUDIO_TYPES = {"mp3": "audio/mpeg", "wav": "audio/wav", "ogg": "audio/ogg", "opus": "audio/ogg", "flac": "audio/flac"}
MAX_IMAGES = 10


def register(host: Host, kind: str, provider: Any) -> None:
    if not host.registered.passes_check(f"{kind} provider `{provider.name}`", provider.is_available):
        return
    serve = {"tts": speak, "transcription": transcribe, "image_gen": draw}.get(kind) or VideoJobs().serve

    def make(request: Any) -> Any:
        # Some providers ignore the `model` argument, and read their model from the config.
        model = present(model=model_of(request))
        token = call_settings.set({"stt" if kind == "transcription" else kind: {**model, provider.name: model}})
        try:
            return serve(host, provider, request)
        finally:
            call_settings.reset(token)

    name = re.sub(r"[^a-z0-9]+", "-", provider.name.lower())
    entry = {"name": name, "kind": kind, "alias": f"{name}-{SUFFIXES[kind]}", "default_model": CONFIGURED_MODEL}
    host.registered.add("media_providers", f"{name} {kind}", make, entry)


def speak(host: Host, provider: Any, request: Any) -> tuple[str, bytes]:
    fields = request.fields
    form = fields.get("response_format") or "mp3"
    if form not in AUDIO_TYPES:
        raise with_summary(ValueError(f"`response_format` must be one of {', '.join(AUDIO_TYPES)}"))
    options = present(voice=fields.get("voice"), speed=fields.get("speed"), model=model_of(request), format=form)
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/speech.{form}"
        path = str(run_if_async(drop_unknown_arguments(provider.synthesize)(fields["input"], path, **options)) or path)
        # A provider that lacks the format writes another, and changes the extension.
        return AUDIO_TYPES.get(path.rpartition(".")[2], "application/octet-stream"), read_file(host, path)


def transcribe(_: Host, provider: Any, request: Any) -> Json | tuple[str, bytes]:
    form = request.fields.get("response_format") or "json"
    if request.operation != "transcription" or form not in ("json", "text") or not request.files:
        raise with_summary(ValueError(f"{provider.name} only transcribes a `file`, to `json` or `text`"))
    upload, options = request.files[0], present(model=model_of(request), language=request.fields.get("language"))
    extension = re.search(r"\.\w{1,8}$", upload.name or "")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "recording" + (extension[0] if extension else ".wav"))
        path.write_bytes(upload.data)
        text = succeeded(drop_unknown_arguments(provider.transcribe)(str(path), **options))["transcript"]
    return {"text": text} if form == "json" else ("text/plain", text.encode())


def draw(host: Host, provider: Any, request: Any) -> Json:
    fields, (width, height) = request.fields, size_of(request) or (1, 1)
    count = int(fields.get("n") or 1)
    if not 1 <= count <= MAX_IMAGES or fields.get("stream") in (True, "true"):
        raise with_summary(ValueError(f"{provider.name} makes 1 to {MAX_IMAGES} images, and does not stream them"))
    shape = "square" if width == height else "landscape" if width > height else "portrait"
    options = present(model=model_of(request), seed=fields.get("seed")) | source_images(provider, request)
    images = []
    for _ in range(count):
        result = succeeded(drop_unknown_arguments(provider.generate)(fields["prompt"], aspect_ratio=shape, **options))
        if fields.get("response_format") == "url" and is_url(result["image"]):
            images.append({"url": result["image"]})
        else:
            images.append({"b64_json": base64.b64encode(read_file(host, result["image"])).decode()})
    return {"created": int(time.time()), "model": result.get("model"), "data": images}
