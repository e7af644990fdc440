"""Real Redis and PostgreSQL servers that a test can stop and start again."""

import contextlib
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from .processes import QUIET, eventually, free_port


class Server:
    def __init__(self, folder):
        self.folder, self.port, self.process = folder, free_port(), None

    def start(self):
        self.process = subprocess.Popen(self.command(), cwd=self.folder, env=QUIET, stdout=subprocess.DEVNULL)
        eventually(f"{type(self).__name__} ready", self.is_ready)

    def stop(self):
        """Stops the server abruptly, as a crash would."""
        self.process.send_signal(self.CRASH)
        self.process.wait(30)


class Redis(Server):
    """Persistence is off, so a restart loses everything that was not explicitly saved."""

    CRASH = signal.SIGKILL

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}"

    def command(self):
        return ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]

    def is_ready(self):
        return self.ask("PING") == b"+PONG\r\n"

    def ask(self, command):
        with socket.create_connection(("127.0.0.1", self.port), 5) as connection:
            connection.sendall(f"{command}\r\n".encode())
            return connection.recv(65536)


class Postgres(Server):
    CRASH = signal.SIGQUIT

    def __init__(self, folder):
        super().__init__(folder)
        self.bin = max(Path("/usr/lib/postgresql").glob("*/bin"))
        self.url = f"postgres://waypost@127.0.0.1:{self.port}/postgres"
        command = self.unprivileged("initdb", "--no-sync", "--auth=trust", "--username=waypost", "--encoding=UTF8")
        subprocess.run(command, cwd=folder, env=QUIET, check=True, capture_output=True)

    def unprivileged(self, program, *arguments):
        """PostgreSQL refuses to run as root."""
        return ["unshare", "--map-user=1000", "--map-group=1000", self.bin / program, "-D", "data", *arguments]

    def command(self):
        return self.unprivileged("postgres", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "--fsync=off")

    def is_ready(self):
        return subprocess.run([self.bin / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]).returncode == 0


@contextlib.contextmanager
def started(kind):
    folder = Path(tempfile.mkdtemp())
    server = kind(folder)
    try:
        server.start()
        yield server
    finally:
        server.stop()
        shutil.rmtree(folder)
