"""The protocol's methods. Each one calls a handler that the plugin registered."""

import base64
import contextlib
import copy
import io
import json
import sys
from types import SimpleNamespace
from typing import Any

from .errors import with_summary
from .host import Registered
from .rpc import Function, Json, Peer, run_if_async

# Hook arguments that Hermes Agent always passes, so a callback may require them.
DEFAULT_ARGUMENTS: Json = {"telemetry_schema_version": "hermes.observer.v1", "turn_id": "", "api_request_id": ""}
# The argument that each kind of middleware may replace.
REPLACES = {"llm_request": "request", "tool_request": "args"}
# The text that a returned string replaces.
TRANSFORMS = {"transform_tool_result": "result", "transform_llm_output": "response_text"}
# Hermes Agent's hook arguments for which Waypost has no value.
ALWAYS_NONE = {"api_request_error": ["max_retries", "retryable"]}


class Methods:
    def __init__(self, peer: Peer, registered: Registered) -> None:
        self.peer, self.hooks, self.handlers = peer, registered.hooks, registered.handlers
        self.on_shutdown = registered.on_shutdown

    def table(self) -> dict[str, Function]:
        return {
            "hook.ask": self.run_hook,
            "hook.tell": self.run_hook,
            "tool.call": self.call_tool,
            "command.run": self.run_command,
            "cli.run": self.run_subcommand,
            "auth.resolve": self.resolve_auth,
            "credential.fetch": self.fetch_credential,
            "media.make": self.make_media,
            "context.summarise": self.summarise,
            "provider.prepare": lambda p: self.handlers["request_preparers", p["name"]](p["body"], p["base_url"]),
            "transport.send": self.send,
            "platform.send": self.deliver,
            "chat.receive": lambda p: self.chat(p).receive(p["cursor"]),
            "chat.reply": lambda p: self.chat(p).reply(p["chat"], p["thread"], p["text"]),
            "chat.download": lambda p: base64.b64encode(self.chat(p).download(p["id"], p["max_bytes"])).decode(),
            "terminal.run": lambda p: run_if_async(self.handlers["terminal_backends", p["name"]](SimpleNamespace(**p))),
            "memory.recall": lambda p: list(run_if_async(self.memory(p).recall(p["caller"], p["query"], p["limit"]))),
            "memory.remember": lambda p: list(run_if_async(self.memory(p).remember(p["caller"], p["text"])) or []),
            "memory.forget": lambda p: bool(run_if_async(self.memory(p).forget(p["caller"], p["id"]))),
            "ping": lambda _: None,
            "shutdown": self.shut_down,
        }

    def shut_down(self, _: Json) -> None:
        for close in self.on_shutdown:
            close()

    def run_hook(self, params: Json) -> list[Any]:
        name = params["name"]
        arguments = {
            **DEFAULT_ARGUMENTS,
            "middleware_trace": [],
            **dict.fromkeys(ALWAYS_NONE.get(name, [])),
            **params["arguments"],
        }
        if name == "pre_api_request":
            arguments["request_messages"] = arguments.get("conversation_history")
        if field := REPLACES.get(name):
            arguments[f"original_{field}"] = copy.deepcopy(arguments[field])
        is_replaced = False
        answers, errors = [], []
        for callback in self.hooks[name]:
            try:
                if (answer := run_if_async(callback(**arguments))) is not None:
                    answers.append(answer)
                if field and isinstance(answer, dict) and isinstance(answer.get(field), dict):
                    arguments[field], is_replaced = answer[field], True
                if name in TRANSFORMS and isinstance(answer, str) and (answer or name == "transform_tool_result"):
                    arguments[TRANSFORMS[name]] = answer
            except Exception as error:
                errors.append(error)
        # Report an edit made in place. A returned replacement is already in `answers`, with any later edits.
        if field and not is_replaced and arguments[field] != arguments[f"original_{field}"]:
            answers.append({field: arguments[field]})
        # A block takes priority over another callback's error, which `on_failure: allow` would ignore.
        if errors and not any(isinstance(answer, dict) and answer.get("action") == "block" for answer in answers):
            raise errors[0]
        return answers

    def call_tool(self, params: Json) -> Json:
        handler, session = self.handlers["tools", params["name"]], params["session_id"] or ""
        match run_if_async(handler(params["arguments"], task_id=session, session_id=session, user_task=None)):
            case str(text):
                return {"content": [{"type": "text", "text": text}], "is_error": is_error(text)}
            case {"_multimodal": True, "content": list(parts)}:
                return {"content": [block(part) for part in parts]}
            case other:
                raise with_summary(TypeError(f"a tool must return a string, not {type(other).__name__}"))

    def run_command(self, params: Json) -> str:
        text = run_if_async(self.handlers["commands", params["name"]](params["arguments"]))
        return "" if text is None else str(text)

    def run_subcommand(self, params: Json) -> int:
        import argparse

        description, set_up, handler = self.handlers["cli_commands", params["name"]]
        streams = sys.stdin, sys.stdout, sys.stderr
        sys.stdin, sys.stdout, sys.stderr = (Terminal(self.peer, name) for name in ("stdin", "stdout", "stderr"))
        try:
            parser = argparse.ArgumentParser(prog=f"waypost {params['name']}", description=description)
            set_up(parser)
            parser.set_defaults(func=handler or parser.get_default("func") or (lambda _: parser.print_help()))
            args = parser.parse_args(params["arguments"])
            status = run_if_async(args.func(args))
        except SystemExit as exit:
            if isinstance(exit.code, str):
                print(exit.code, file=sys.stderr)
            status = 1 if isinstance(exit.code, str) else exit.code
        finally:
            sys.stdin, sys.stdout, sys.stderr = streams
        return status if type(status) is int else 0

    def resolve_auth(self, params: Json) -> Any:
        provider = self.handlers["auth_providers", params["name"]]
        if not run_if_async(provider.has_credentials()):
            return None
        found = run_if_async(provider.resolve() if hasattr(provider, "resolve") else provider.resolve_token())
        return {"headers": {"authorization": f"Bearer {found}"}} if isinstance(found, str) else found

    def fetch_credential(self, params: Json) -> Any:
        found = run_if_async(self.handlers["credential_sources", params["name"]]())
        return {"key": found} if isinstance(found, str) else found

    def deliver(self, params: Json) -> None:
        run_if_async(self.handlers["platform_adapters", params["name"]](params["text"]))

    def chat(self, params: Json) -> Any:
        return self.handlers["chat_platforms", params["name"]]

    def memory(self, params: Json) -> Any:
        return self.handlers["memory_providers", params["name"]]

    def make_media(self, params: Json) -> Json:
        files = [SimpleNamespace(**{**file, "data": base64.b64decode(file["data"])}) for file in params["files"]]
        make = self.handlers["media_providers", f"{params['name']} {params['kind']}"]
        made = run_if_async(make(SimpleNamespace(**{**params, "files": files})))
        content_type, body = ("application/json", json.dumps(made).encode()) if isinstance(made, dict) else made
        return {"content_type": content_type, "body": base64.b64encode(body).decode()}

    def summarise(self, params: Json) -> Json:
        passages = [SimpleNamespace(**passage) for passage in params["passages"]]
        replaces, text = run_if_async(self.handlers["context_engines", params["name"]](passages, params["room"]))
        return {"replaces": replaces, "text": text}

    def send(self, params: Json) -> None:
        request = SimpleNamespace(**{**params, "body": base64.b64decode(params["body"])})
        status, headers, body = run_if_async(self.handlers["transports", params["scheme"]](request))
        self.peer.request("emit", status=status, headers=dict(headers))
        for piece in [body] if isinstance(body, bytes | str) else body:
            self.peer.request(
                "emit", body=base64.b64encode(piece.encode() if isinstance(piece, str) else piece).decode()
            )


class Terminal(io.TextIOBase):
    """Forwards a standard stream to the `waypost` command that the user ran."""

    def __init__(self, peer: Peer, stream: str) -> None:
        self.peer, self.stream = peer, stream

    def write(self, text: str) -> int:
        self.peer.request("emit", **{self.stream: text})
        return len(text)

    def readline(self, size: int | None = -1, /) -> Any:
        return self.peer.request("emit", read_line=True)

    def read(self, size: int | None = -1, /) -> str:
        return "".join(iter(self.readline, ""))


def is_error(text: str) -> bool:
    """Hermes Agent's tools report a failure as a JSON object with an `error`."""
    with contextlib.suppress(ValueError, AttributeError):
        return '"error"' in text and bool(json.loads(text).get("error"))
    return False


def block(part: Json) -> Json:
    """Converts a content part of an OpenAI message to an MCP content block."""
    match part:
        case {"image_url": {"url": str(url)}} if url.startswith("data:"):
            kind, _, data = url.removeprefix("data:").partition(";base64,")
            return {"type": "image", "mimeType": kind, "data": data}
        case {"image_url": {"url": url}}:
            return {"type": "resource_link", "name": "image", "uri": url}
    return {"type": "text", "text": str(part.get("text", ""))}
