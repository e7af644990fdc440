import json
import re

from anthropic.types import message_create_params as params

from ..provider import Reply
from . import models, schemas
from .base import Strict, conforms, halves, require


def blocks(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class StrictMessages(Strict):
    def check_types(self, body):
        kind = params.MessageCreateParamsStreaming if body.get("stream") else params.MessageCreateParamsNonStreaming
        # The newest models refuse sampling settings, so the SDK's type lacks them. Older ones accept them.
        conforms({key: body[key] for key in body if key not in ("temperature", "top_p", "top_k")}, kind)

    def check(self, body):
        models.check_claude(body)
        for tool in (tool for tool in body.get("tools", []) if "input_schema" in tool):
            schemas.check_claude_tool(tool["input_schema"], tool.get("strict"))
        if output := body.get("output_config", {}).get("format"):
            schemas.check_claude(output["schema"])
        require(body["messages"][0]["role"] == "user", "the first message must use the user role")
        require(json.dumps(body).count('"cache_control"') <= 4, "a maximum of 4 blocks with cache_control")
        require(0 <= body.get("temperature", 1) <= 1, "temperature: range: 0..1")
        results, awaited, opening = [], [], None
        for message in body["messages"]:
            content = blocks(message)
            require(content and message["role"] in ("user", "assistant"), "an empty message, or an unexpected role")
            answered = [block.get("tool_use_id") for block in content[: len(awaited)]]
            require(set(answered) == set(awaited), "tool_use ids were found without tool_result blocks right after")
            for block in content:
                self.check_block(block, awaited)
            results += [json.dumps(block.get("content")) for block in content if block["type"] == "tool_result"]
            if message["role"] == "assistant":
                opening = opening or content[0]["type"]
            elif not awaited:
                opening = None
            awaited = [block["id"] for block in content if block["type"] == "tool_use"]
        require(not awaited, "tool_use ids were found without tool_result blocks")

        if (thinking := body.get("thinking", {})).get("type") == "enabled":
            require(1024 <= thinking["budget_tokens"] < body["max_tokens"], "budget_tokens does not fit")
            require(body.get("temperature", 1) == 1, "temperature may only be 1 when thinking is enabled")
            require(body.get("tool_choice", {}).get("type") not in ("any", "tool"), "thinking with a forced tool")
            require(opening in (None, "thinking", "redacted_thinking"), "Expected `thinking` or `redacted_thinking`")
        return results

    def check_block(self, block, awaited):
        match block["type"]:
            case "text":
                require(block["text"].strip(), "text content blocks must contain non-whitespace text")
            case "thinking":
                require(self.is_own(block["signature"], block["thinking"]), "Invalid `signature` in `thinking` block")
            case "redacted_thinking":
                require(self.is_own(block["data"]), "Invalid `data` in `redacted_thinking` block")
            case "tool_use":
                require(re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), "tool_use.id: String should match pattern")
            case "tool_result":
                require(block["tool_use_id"] in awaited, "unexpected tool_use_id found in tool_result blocks")

    def answer(self, call, move):
        content = [{"type": "text", "text": move.text}]
        if call.body.get("thinking", {}).get("type") in ("enabled", "adaptive"):
            thought, signature = self.think()
            content.insert(0, {"type": "thinking", "thinking": thought, "signature": signature})
        for name, arguments in move.calls:
            content.append({"type": "tool_use", "id": f"toolu_{self.next_serial()}", "name": name, "input": arguments})
        head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m"}
        stop, usage = (
            {"stop_reason": "tool_use" if move.calls else "end_turn"},
            {"input_tokens": 20, "output_tokens": 9},
        )
        if not call.body.get("stream"):
            return Reply.json({**head, **stop, "content": content, "usage": usage})

        events = [{"type": "message_start", "message": {**head, "content": [], "usage": usage | {"output_tokens": 1}}}]
        for index, block in enumerate(content):
            empty = {key: "" for key in ("thinking", "signature", "text") if key in block}
            deltas = [{"type": f"{key}_delta", key: block[key]} for key in empty]
            if "input" in block:
                empty = {"input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves(block["input"])]
            events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        events += [{"type": "message_delta", "delta": stop, "usage": {"output_tokens": 9}}, {"type": "message_stop"}]
        return Reply.events(events, named=True)
