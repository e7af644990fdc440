import itertools
import json
import re

from google.genai import types

from ..provider import Reply
from . import schemas
from .base import Strict, require

FIELDS = {
    "contents": types.Content,
    "systemInstruction": types.Content,
    "tools": types.Tool,
    "toolConfig": types.ToolConfig,
    "generationConfig": types.GenerationConfig,
    "safetySettings": types.SafetySetting,
}
UNSIGNED = "skip_thought_signature_validator"


def turns(contents):
    """Google's SDK keeps each chunk of a streamed answer as a content of its own."""
    for is_model, group in itertools.groupby(contents, lambda content: content["role"] == "model"):
        run = list(group)
        yield from [{"role": "model", "parts": [part for it in run for part in it["parts"]]}] if is_model else run


class StrictGemini(Strict):
    def check_types(self, body):
        for field, value in body.items():
            for item in value if isinstance(value, list) else [value]:
                FIELDS[field].model_validate_json(json.dumps(item))

    def check(self, body):
        if output := body.get("generationConfig", {}).get("responseJsonSchema"):
            schemas.check_gemini(output)
        for tool in body.get("tools", []):
            for function in tool.get("functionDeclarations", []):
                require(re.fullmatch(r"[a-zA-Z_][\w.:-]{0,63}", function["name"]), "Invalid function name")
                # `parameters` has Google's own type, which was checked above.
                if "parameters" not in function:
                    schemas.check_tool(function.get("parameters_json_schema") or function["parametersJsonSchema"])
        results, awaited, unsigned, previous = [], [], False, None
        for content in turns(body["contents"]):
            parts = content["parts"]
            require(parts and content["role"] in ("user", "model"), "Please use a valid role, and some parts")
            responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
            require([it["name"] for it in responses] == awaited, "function responses must match the function calls")
            results += [json.dumps(it["response"]) for it in responses]
            for signature in (part["thoughtSignature"] for part in parts if "thoughtSignature" in part):
                standard = signature.replace("-", "+").replace("_", "/")
                require(signature == UNSIGNED or self.is_own(standard), "Corrupted thought signature.")
            calls = [part for part in parts if "functionCall" in part]
            require(not calls or previous == "user", "a function call turn must come right after a user turn")
            awaited, previous = [part["functionCall"]["name"] for part in calls], content["role"]
            # Only the calls since the user last spoke are checked.
            unsigned = unsigned and (previous == "model" or bool(responses))
            unsigned = unsigned or bool(calls and "thoughtSignature" not in calls[0])
        require(not awaited, "function responses must match the function calls")
        require(not unsigned, "Function call is missing a thought_signature in functionCall parts.")
        return results

    def answer(self, call, move):
        thought, signature = self.think()
        calls = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in move.calls]
        parts = [{"text": thought, "thought": True}, {"text": move.text}, *calls]
        (calls or parts[1:])[0]["thoughtSignature"] = signature
        usage = {"promptTokenCount": 20, "candidatesTokenCount": 6, "thoughtsTokenCount": 3, "totalTokenCount": 29}

        def chunk(parts, **more):
            return {"candidates": [{"content": {"role": "model", "parts": parts}, **more}], "usageMetadata": usage}

        if "streamGenerateContent" not in call.path:
            return Reply.json(chunk(parts, finishReason="STOP"))
        return Reply.events([*(chunk([part]) for part in parts), chunk([{"text": ""}], finishReason="STOP")])
