import json

from openai.types.chat import completion_create_params as params

from ..provider import Reply
from . import models, schemas
from .base import Strict, conforms, halves, require


class StrictChat(Strict):
    """OpenAI's rules, and DeepSeek's rule that its tool calls must be sent back with their reasoning."""

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.reasons = {}

    def check_types(self, body):
        messages = [{key: it[key] for key in it if key != "reasoning_content"} for it in body["messages"]]
        # The SDK's accumulator leaves `index` on a call, and the API lets that pass.
        for message in (message for message in messages if "tool_calls" in message):
            message["tool_calls"] = [{key: it[key] for key in it if key != "index"} for it in message["tool_calls"]]
        kind = (
            params.CompletionCreateParamsStreaming if body.get("stream") else params.CompletionCreateParamsNonStreaming
        )
        conforms({**body, "messages": messages}, kind)

    def check(self, body):
        models.check_gpt(body)
        for function in (
            tool["function"] for tool in body.get("tools", []) if "parameters" in tool.get("function", {})
        ):
            schemas.check_openai(function["parameters"], function.get("strict"))
        if output := body.get("response_format", {}).get("json_schema"):
            schemas.check_openai(output["schema"], output.get("strict"))
        require(body.get("stream") or "stream_options" not in body, "stream_options needs stream")
        require(body.get("tools") or "tool_choice" not in body, "tool_choice needs tools")
        results, awaited = [], []
        for message in body["messages"]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in awaited, "a tool message must answer a preceding call")
                awaited.remove(message["tool_call_id"])
                results.append(json.dumps(message["content"]))
                continue
            require(not awaited, "tool_calls must be followed by a tool message for each")
            for call in message.get("tool_calls", []):
                require(len(call["id"]) <= 40, "a call's id is too long")
                require(self.reasons.get(call["id"]) in (None, message.get("reasoning_content")), "reasoning_content")
                awaited.append(call["id"])
        require(not awaited, "tool_calls must be followed by a tool message for each")
        return results

    def answer(self, call, move):
        thought, _ = self.think()
        # Call ids in the style of some open models, which other dialects refuse.
        calls = [(f"functions.f:{self.next_serial()}", name, arguments) for name, arguments in move.calls]
        self.reasons |= {id: thought for id, *_ in calls}
        head = {"id": "chatcmpl-1", "created": 1, "model": "m"}
        usage = {"prompt_tokens": 20, "completion_tokens": 9, "total_tokens": 29}
        reason = "tool_calls" if calls else "stop"

        def named(id, name, arguments):
            return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}

        if not call.body.get("stream"):
            message = {"role": "assistant", "reasoning_content": thought, "content": move.text}
            if calls:
                message["tool_calls"] = [named(id, name, json.dumps(arguments)) for id, name, arguments in calls]
            choice = {"index": 0, "message": message, "finish_reason": reason}
            return Reply.json({**head, "object": "chat.completion", "choices": [choice], "usage": usage})
        deltas = [{"role": "assistant"}, {"reasoning_content": thought}, {"content": move.text}]
        for index, (id, name, arguments) in enumerate(calls):
            pieces = [named(id, name, ""), *({"function": {"arguments": half}} for half in halves(arguments))]
            deltas += [{"tool_calls": [{"index": index, **piece}]} for piece in pieces]
        chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage})
        return Reply.events(
            [{**head, "object": "chat.completion.chunk", **it} for it in chunks], end="data: [DONE]\n\n"
        )
