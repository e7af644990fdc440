"""Turns a `VideoGenProvider`'s one long call into a job that a client polls."""

import contextvars
import json
import math
import re
import secrets
import threading
import time
from pathlib import Path
from typing import Any

from ..classes import drop_unknown_arguments
from ..errors import with_summary
from ..host import Host
from ..rpc import Json
from .results import model_of, present, read_file, size_of, source_images, succeeded

MAX_RUNNING = 16
KEEP_SECONDS = 24 * 60 * 60
# What Waypost charges for when a request names no length.
DEFAULT_SECONDS = 4


class VideoJobs:
    def __init__(self) -> None:
        self.running: set[str] = set()
        self.slots = threading.BoundedSemaphore(MAX_RUNNING)

    def serve(self, host: Host, provider: Any, request: Any) -> Json | tuple[str, bytes]:
        folder = host.data_folder / "videos-v1"
        if request.operation == "video":
            return self.start(host, provider, request, folder)
        name = str(request.fields.get("id"))
        # Read this first, since the job may finish at any moment.
        is_running, file = name in self.running, folder / f"{name}.json"
        if not re.fullmatch(r"[0-9a-f]{32}", name) or not file.exists():
            raise with_summary(LookupError("this video was made over a day ago, or by another replica"))
        job: Json = json.loads(file.read_text())
        if job["status"] == "in_progress" and not is_running:
            job |= failure("the plugin restarted before the video was ready")
        if request.operation == "video_status":
            return job
        if job["status"] != "completed":
            raise with_summary(LookupError(f"the video's status is {job['status']}"))
        return "video/mp4", file.with_suffix(".mp4").read_bytes()

    def start(self, host: Host, provider: Any, request: Any, folder: Path) -> Json:
        seconds = int(request.fields.get("seconds") or DEFAULT_SECONDS)
        options = present(model=model_of(request), duration=seconds) | source_images(provider, request)
        if size := size_of(request):
            divisor = math.gcd(*size)
            options |= {"aspect_ratio": f"{size[0] // divisor}:{size[1] // divisor}", "resolution": f"{min(size)}p"}
        prompt, name = request.fields["prompt"], secrets.token_hex(16)
        job = {"id": name, "object": "video", "model": request.model, "created_at": int(time.time())}
        job |= {"status": "in_progress", "progress": 0, "seconds": str(seconds)}

        def run() -> None:
            try:
                result = succeeded(drop_unknown_arguments(provider.generate)(prompt, **options))
                (folder / f"{name}.mp4").write_bytes(read_file(host, result["video"]))
                save(folder, job | {"status": "completed", "progress": 100})
            except Exception as error:
                save(folder, job | failure(str(error)))
            finally:
                self.running.discard(name)
                self.slots.release()

        host.data_folder.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(exist_ok=True)
        for old in [file for file in folder.iterdir() if file.suffix != ".new" and is_expired(file)]:
            old.unlink(missing_ok=True)
        save(folder, job)
        if not self.slots.acquire(blocking=False):
            (folder / f"{name}.json").unlink()
            raise with_summary(RuntimeError(f"{provider.name} is already making {MAX_RUNNING} videos"))
        self.running.add(name)
        threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
        return job


def is_expired(file: Path) -> bool:
    try:
        return file.stat().st_mtime < time.time() - KEEP_SECONDS
    except FileNotFoundError:
        return False


def failure(message: str) -> Json:
    # A provider's message may quote a signed URL.
    return {"status": "failed", "error": {"code": "generation_failed", "message": re.sub(r"\w+://\S+", "URL", message)}}


def save(folder: Path, job: Json) -> None:
    new = folder / f"{job['id']}.new"
    new.write_text(json.dumps(job))
    new.replace(new.with_suffix(".json"))
