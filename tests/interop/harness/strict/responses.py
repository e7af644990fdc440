import json

from openai.types.responses import response_create_params as params

from ..provider import Reply
from . import models, schemas
from .base import Strict, conforms, halves, require

ID_PREFIXES = {"function_call": "fc", "reasoning": "rs", "message": "msg"}


class StrictResponses(Strict):
    def check_types(self, body):
        kind = params.ResponseCreateParamsStreaming if body.get("stream") else params.ResponseCreateParamsNonStreaming
        # The SDK's type requires an id on a replayed message, but the API does not: Codex CLI sends none.
        items = [{"id": "msg", **item} if "status" in item and "role" in item else item for item in input_of(body)]
        conforms({**body, "input": items}, kind)

    def check(self, body):
        models.check_gpt(body)
        for tool in (tool for tool in body.get("tools", []) if tool.get("parameters")):
            schemas.check_openai(tool["parameters"], tool.get("strict"))
        if "schema" in (output := body.get("text", {}).get("format", {})):
            schemas.check_openai(output["schema"], output.get("strict"))
        require(body.get("max_output_tokens", 16) >= 16, "max_output_tokens is below the minimum of 16")
        items, results, awaited = input_of(body), [], []
        for item, following in zip(items, [*items[1:], {}], strict=True):
            kind = item.get("type", "message")
            if "id" in item and kind in ID_PREFIXES:
                require(item["id"].startswith(ID_PREFIXES[kind]) and len(item["id"]) <= 64, f"bad id {item['id']}")
            if kind == "reasoning":
                require(self.is_own(item.get("encrypted_content")), "The encrypted content could not be verified.")
                leads = following.get("role") == "assistant" or following.get("type", "message") != "message"
                require(leads, "reasoning was provided without its required following item")
            elif kind == "function_call":
                require(len(item["call_id"]) <= 64, "call_id is too long")
                awaited.append(item["call_id"])
            elif kind == "function_call_output":
                require(item["call_id"] in awaited, "No tool call found for function call output")
                awaited.remove(item["call_id"])
                results.append(json.dumps(item["output"]))
        require(not awaited, "No tool output found for function call")
        return results

    def answer(self, call, move):
        thought, signature = self.think()
        summary = {"type": "summary_text", "text": thought}
        part = {"type": "output_text", "text": move.text, "annotations": []}
        items = [
            {"type": "reasoning", "summary": [summary], "encrypted_content": signature},
            {"type": "message", "role": "assistant", "status": "completed", "content": [part]},
        ]
        for name, arguments in move.calls:
            call_id = f"call_{self.next_serial()}".ljust(60, "x")
            items.append(
                {
                    "type": "function_call",
                    "call_id": call_id,
                    "name": name,
                    "arguments": json.dumps(arguments),
                    "status": "completed",
                }
            )
        items = [{"id": f"{ID_PREFIXES[item['type']]}_{self.next_serial()}", **item} for item in items]
        usage = {"input_tokens": 20, "output_tokens": 9, "total_tokens": 29}
        usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 3}}
        head = {"id": f"resp_{self.next_serial()}", "object": "response", "created_at": 1, "model": "m"}
        response = {**head, "status": "completed", "output": items, "usage": usage}
        if not call.body.get("stream"):
            return Reply.json(response)

        events = [("created", {"response": {**head, "status": "in_progress", "output": []}})]
        for index, item in enumerate(items):
            if item["type"] == "reasoning":
                empty, at = {"summary": [], "encrypted_content": None}, {"summary_index": 0}
                inner = [("reasoning_summary_part.added", {**at, "part": {**summary, "text": ""}})]
                inner.append(("reasoning_summary_text.delta", {**at, "delta": thought}))
            elif item["type"] == "message":
                empty, at = {"content": []}, {"content_index": 0}
                inner = [("content_part.added", {**at, "part": {**part, "text": ""}})]
                inner.append(("output_text.delta", {**at, "delta": move.text, "logprobs": []}))
            else:
                empty = {"arguments": ""}
                inner = [
                    ("function_call_arguments.delta", {"delta": it}) for it in halves(json.loads(item["arguments"]))
                ]
            events.append(("output_item.added", {"output_index": index, "item": item | empty}))
            events += [(kind, {"output_index": index, "item_id": item["id"], **fields}) for kind, fields in inner]
            events.append(("output_item.done", {"output_index": index, "item": item}))
        events.append(("completed", {"response": response}))
        numbered = [{"type": f"response.{kind}", "sequence_number": at, **it} for at, (kind, it) in enumerate(events)]
        return Reply.events(numbered, named=True)


def input_of(body):
    return [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
