"""The plugin `hermes-terminal`, which offers Hermes Agent's container and hosted environments as terminal backends."""

import contextlib
import functools
import hashlib
import os
import shlex
import shutil
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from ..rpc import Json

BACKENDS = ["docker", "singularity", "modal", "daytona"]
MAX_ENVIRONMENTS = 32
TIMED_OUT = 124
COPYING = threading.Lock()


def register(ctx: Any) -> None:
    environments = Environments()
    for backend in BACKENDS:
        ctx.register_terminal_backend(backend, functools.partial(environments.run, backend))
    ctx._registered.on_shutdown.append(functools.partial(environments.close_idle, 0))


@functools.cache
def limit_shared_files() -> None:
    """Keeps private files out of the sandboxes, and a sandbox's changes out of the home."""
    files: Any = import_module("tools.credential_files")
    # The home's caches hold the files that every person has sent in chat.
    files.iter_cache_files = files.get_cache_directory_mounts = lambda *_, **__: []
    all_skill_files, container_base = files.iter_skills_files, "/root/.hermes"

    def iter_skills_files(container_base: str = container_base) -> list[dict[str, str]]:
        found = all_skill_files(container_base)
        return [it for it in found if "/." not in it["container_path"].removeprefix(container_base)]

    files.iter_skills_files, files._safe_skills_path = iter_skills_files, public_copy
    import_module("tools.environments.file_sync").FileSyncManager.sync_back = lambda *_, **__: None


def public_copy(skills: Path) -> str:
    """A fresh copy with no links, and no hidden files such as `.env`. Its folder stays, since sandboxes mount it."""

    def private(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if name.startswith(".") or Path(folder, name).is_symlink()]

    copy = Path(os.environ["WAYPOST_HOME"], "sandbox-skills", hashlib.sha256(bytes(skills)).hexdigest()[:16])
    with COPYING:
        for old in copy.glob("*"):
            shutil.rmtree(old) if old.is_dir() else old.unlink()
        return str(shutil.copytree(skills, copy, ignore=private, dirs_exist_ok=True))


@dataclass
class Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    environment: Any = None
    users: int = 0
    used_at: float = 0.0


class Environments:
    """Each caller has its own environment, which is closed after `terminal.lifetime_seconds` without a command."""

    def __init__(self) -> None:
        self.slots: dict[tuple[str, str], Slot] = {}
        self.lock = threading.Lock()
        self.lifetime_seconds = 300
        threading.Thread(target=self.keep_closing, daemon=True).start()

    def run(self, backend: str, request: Any) -> Json:
        with self.slot(backend, request.caller) as slot:
            if not slot.environment:
                slot.environment = self.create(backend, request.caller)
            started, command = time.monotonic(), f"sh -c {shlex.quote(request.script)}"
            result = slot.environment.execute(
                command, cwd=request.cwd or "", timeout=request.timeout, bounded_capture=True
            )
        is_late = result["returncode"] == TIMED_OUT and time.monotonic() - started >= request.timeout
        return {"output": result["output"], "exit_code": None if is_late else result["returncode"]}

    @contextlib.contextmanager
    def slot(self, backend: str, caller: str) -> Iterator[Slot]:
        with self.lock:
            if (backend, caller) not in self.slots and len(self.slots) >= MAX_ENVIRONMENTS:
                raise RuntimeError(f"{MAX_ENVIRONMENTS} other callers have a sandbox; try again later")
            slot = self.slots.setdefault((backend, caller), Slot())
            slot.users += 1
        try:
            with slot.lock:
                yield slot
        finally:
            with self.lock:
                slot.users, slot.used_at = slot.users - 1, time.monotonic()

    def create(self, backend: str, caller: str) -> Any:
        limit_shared_files()
        import_module("hermes_cli.config").apply_terminal_config_to_env()
        os.environ["TERMINAL_ENV"] = backend
        terminal = import_module("tools.terminal_tool")
        settings = terminal._get_env_config()
        self.lifetime_seconds = settings["lifetime_seconds"]
        return terminal._create_environment(
            env_type=backend,
            image=settings[f"{backend}_image"],
            cwd=settings["cwd"],
            timeout=settings["timeout"],
            container_config=settings,
            task_id="waypost-" + hashlib.sha256(f"{os.environ['WAYPOST_HOME']}\0{caller}".encode()).hexdigest()[:16],
        )

    def keep_closing(self) -> None:
        while True:
            time.sleep(10)
            self.close_idle(self.lifetime_seconds)

    def close_idle(self, seconds: float) -> None:
        with self.lock:
            idle = [key for key, it in self.slots.items() if not it.users and time.monotonic() - it.used_at >= seconds]
            closing = [self.slots.pop(key).environment for key in idle]
        for environment in filter(None, closing):
            with contextlib.suppress(Exception):
                environment.cleanup()
