"""A mock provider on loopback. The first segment of a path picks the function that answers."""

import contextlib
import json
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Call:
    provider: str
    path: str
    headers: dict
    raw: bytes
    reply: "Reply | None" = None

    @property
    def body(self):
        return json.loads(self.raw)


@dataclass
class Reply:
    content: bytes
    status: int = 200
    headers: dict = field(default_factory=lambda: {"content-type": "application/json"})
    # Seconds between a stream's events.
    pause: float = 0

    @classmethod
    def json(cls, body, status=200):
        return cls(json.dumps(body).encode(), status)

    @classmethod
    def events(cls, events, named=False, end=""):
        lines = [(f"event: {event['type']}\n" if named else "") + f"data: {json.dumps(event)}\n\n" for event in events]
        return cls(("".join(lines) + end).encode(), headers={"content-type": "text/event-stream"})

    @classmethod
    def error(cls, status, message):
        return cls.json({"error": {"type": "mock_error", "message": message}}, status)


class Providers(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.calls = {}, []

    def script(self, **answers):
        self.answers, self.calls = answers, []

    def called(self):
        return [call.provider for call in self.calls]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        if "/videos/" in self.path:
            return self.do_POST()
        self.reply(Reply.error(404, "nothing is listed"))

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        call = Call(self.path.split("/")[1], self.path, headers, raw)
        self.server.calls.append(call)
        answer = self.server.answers[call.provider]
        call.reply = answer if isinstance(answer, Reply) else answer(call)
        self.reply(call.reply)

    def reply(self, reply):
        self.send_response(reply.status)
        for name, value in {**reply.headers, "content-length": len(reply.content)}.items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            for piece in re.split(rb"(?<=\n\n)(?=.)", reply.content) if reply.pause else [reply.content]:
                time.sleep(reply.pause)
                self.wfile.write(piece)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def providers():
    with Providers() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
