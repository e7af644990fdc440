"""A classifier with no API key or model of its own. It uses the host's main model, fallbacks and ledger."""

import json
from typing import Any

VERDICT = {
    "type": "object",
    "properties": {"kind": {"enum": ["bug", "billing", "question", "other"]}, "urgent": {"type": "boolean"}},
    "required": ["kind", "urgent"],
    "additionalProperties": False,
}
TOOL = {
    "name": "triage",
    "description": "Sort a support message by kind and urgency.",
    "parameters": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
}


def register(ctx: Any) -> None:
    def triage(args: dict[str, Any], **_: Any) -> str:
        result = ctx.llm.complete_structured(
            instructions="Sort this support message. It is urgent only if someone cannot work or is losing money.",
            input=[{"type": "text", "text": args["text"]}],
            json_schema=VERDICT,
            purpose="triage",
        )
        if result.parsed is None:
            return json.dumps({"error": result.parse_error})
        return json.dumps({**result.parsed, "model": result.model})

    ctx.register_tool("triage", "support", TOOL, triage)
