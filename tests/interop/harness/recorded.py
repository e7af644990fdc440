"""Loads recorded exchanges, and parses their replies independently of Waypost, to get the expected results."""

import base64
import json
import os
from pathlib import Path

import pytest
from botocore.eventstream import EventStreamBuffer

from .clients import Turn, arguments
from .provider import Reply

FOLDER = Path(os.environ["WAYPOST_RECORDINGS"])
needs_recordings = pytest.mark.skipif(not FOLDER.is_dir(), reason="WAYPOST_RECORDINGS names no folder")


class Recording:
    def __init__(self, path):
        self.dialect, self.name = path.parent.name, path.stem
        exchange = json.loads(path.read_text())
        self.request, self.response = exchange["request"]["body"], exchange["response"]
        self.streams = bool(self.request.get("stream")) or "stream" in exchange["request"]["path"].lower()
        self.is_error = "-error" in self.name

    def __str__(self):
        return f"{self.dialect}/{self.name}"

    def reply(self):
        response = self.response
        if "base64" in response:
            content = base64.b64decode(response["base64"])
        else:
            content = (response["text"] if "text" in response else json.dumps(response["json"])).encode()
        return Reply(content, response["status"], response["headers"])

    def events(self):
        if "base64" in self.response:
            frames = EventStreamBuffer()
            frames.add_data(self.reply().content)
            return [{frame.headers[":event-type"]: json.loads(frame.payload)} for frame in frames]
        if "json" in self.response:
            body = self.response["json"]
            return body if isinstance(body, list) else [body]
        data = [line[5:].strip() for line in self.response["text"].splitlines() if line.startswith("data:")]
        return [json.loads(event) for event in data if event != "[DONE]"]

    def says(self):
        return READERS[self.dialect](self.events())


def recordings(*dialects):
    return [Recording(path) for dialect in dialects for path in sorted(FOLDER.glob(f"{dialect}/*.json"))]


def ended(text, calls, stop, usage):
    calls = [(name, given if isinstance(given, dict) else arguments(given)) for name, given in calls]
    return Turn(text, calls, stop or ("tools" if calls else "end"), usage)


def read_chat(events):
    text, calls, stop, usage = "", [], None, None
    for event in events:
        if counts := event.get("usage"):
            cached = (counts.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
            usage = (
                counts["prompt_tokens"],
                min(cached, counts["prompt_tokens"]),
                counts["total_tokens"] - counts["prompt_tokens"],
            )
        for choice in event.get("choices") or []:
            message = choice.get("message") or choice.get("delta") or {}
            content = message.get("content") or ""
            text += content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
            if message.get("refusal"):
                text, stop = text + message["refusal"], "refusal"
            functions = [call["function"] for call in message.get("tool_calls") or []]
            for function in functions or filter(None, [message.get("function_call")]):
                if function.get("name"):
                    calls.append([function["name"], ""])
                calls[-1][1] += function.get("arguments") or ""
            stop = {"length": "length", "content_filter": "refusal"}.get(choice.get("finish_reason"), stop)
    return ended(text, calls, stop, usage)


def read_responses(events):
    response = events[-1].get("response", events[-1])
    items = response["output"] or [event["item"] for event in events if event.get("type", "").endswith("item.done")]
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    stop = "length" if response["status"] == "incomplete" else None
    counts = response.get("usage")
    return ended(
        "".join(part.get("text") or part.get("refusal") or "" for part in parts),
        [(item["name"], item["arguments"]) for item in items if item["type"] == "function_call"],
        "refusal" if any(part["type"] == "refusal" for part in parts) else stop,
        counts and (counts["input_tokens"], counts["input_tokens_details"]["cached_tokens"], counts["output_tokens"]),
    )


def read_messages(events):
    blocks, counts, reason = [], {}, None
    for event in events:
        whole, delta = event.get("message", event), event.get("delta", {})
        blocks += whole.get("content", []) + ([event["content_block"]] if "content_block" in event else [])
        counts |= {name: count for name, count in whole.get("usage", {}).items() if count is not None}
        reason = whole.get("stop_reason") or delta.get("stop_reason") or reason
        for key in {"text", "partial_json"} & delta.keys():
            blocks[-1] = {**blocks[-1], key: blocks[-1].get(key, "") + delta[key]}
    cached = counts.get("cache_read_input_tokens", 0)
    return ended(
        "".join(block["text"] for block in blocks if block["type"] == "text"),
        [(it["name"], it.get("partial_json") or it["input"]) for it in blocks if it["type"] == "tool_use"],
        {"max_tokens": "length", "refusal": "refusal"}.get(reason),
        (
            counts["input_tokens"] + cached + counts.get("cache_creation_input_tokens", 0),
            cached,
            counts["output_tokens"],
        ),
    )


def read_gemini(events):
    parts, stop, counts = [], None, {}
    for event in events:
        counts |= event.get("usageMetadata", {})
        if event.get("promptFeedback", {}).get("blockReason"):
            stop = "refusal"
        for candidate in event.get("candidates", []):
            parts += candidate.get("content", {}).get("parts", [])
            stop = {"MAX_TOKENS": "length", "SAFETY": "refusal", "MODEL_ARMOR": "refusal"}.get(
                candidate.get("finishReason"), stop
            )
    count = lambda *names: sum(counts.get(f"{name}TokenCount", 0) for name in names)  # noqa: E731
    usage = (count("prompt", "toolUsePrompt"), count("cachedContent"), count("candidates", "thoughts"))
    return ended(
        "".join(part.get("text", "") for part in parts if not part.get("thought")),
        [(it["functionCall"]["name"], it["functionCall"].get("args", {})) for it in parts if "functionCall" in it],
        stop,
        usage if any(usage) else None,
    )


def read_converse(events):
    text, calls, reason, counts = "", [], None, {}
    for event in events:
        [inner] = event.values() if len(event) == 1 else [event]
        reason, counts = inner.get("stopReason", reason), inner.get("usage", counts)
        whole = event.get("output", {}).get("message", {}).get("content", [])
        for block in [*whole, inner.get("start", {}), inner.get("delta", {})]:
            cited = block.get("citationsContent", {}).get("content", [])
            text += "".join(part.get("text", "") for part in [block, *cited])
            if "name" in (use := block.get("toolUse", {})):
                calls.append({"input": "", **use})
            elif use:
                calls[-1]["input"] += use["input"]
    cached = counts.get("cacheReadInputTokens", 0)
    return ended(
        text,
        [(call["name"], call["input"]) for call in calls if call.get("type") != "server_tool_use"],
        {"max_tokens": "length", "guardrail_intervened": "refusal"}.get(reason),
        (counts["inputTokens"] + cached + counts.get("cacheWriteInputTokens", 0), cached, counts["outputTokens"]),
    )


READERS = {
    "openai-chat": read_chat,
    "openai-responses": read_responses,
    "anthropic": read_messages,
    "gemini": read_gemini,
    "bedrock": read_converse,
}
