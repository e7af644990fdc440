"""`ctx.llm`, with Hermes Agent's signatures and types. Grants and JSON schemas are checked by Waypost, not here."""

import base64
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, TypedDict, Unpack

from .rpc import Json, Peer


@dataclass
class PluginLlmTextInput:
    text: str
    type: str = "text"


@dataclass
class PluginLlmImageInput:
    data: bytes | None = None
    url: str | None = None
    mime_type: str = "image/png"
    file_name: str = ""
    type: str = "image"


@dataclass
class PluginLlmUsage:
    input_tokens: int
    output_tokens: int
    total_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cost_usd: float | None


@dataclass
class Result:
    text: str
    provider: str
    model: str
    agent_id: str
    usage: PluginLlmUsage
    audit: Json
    parsed: Any
    parse_error: str | None

    @property
    def content_type(self) -> str:
        return "text" if self.parsed is None else "json"


class Options(TypedDict, total=False):
    provider: str | None
    model: str | None
    agent_id: str | None
    profile: str | None
    task: str | None
    temperature: float | None
    max_tokens: int | None
    timeout: float | None
    purpose: str | None


Block = PluginLlmTextInput | PluginLlmImageInput | Json


class PluginLlm:
    def __init__(self, peer: Peer) -> None:
        self._peer = peer

    def complete(self, messages: Sequence[Json], **options: Unpack[Options]) -> Result:
        return self._ask(messages, None, options)

    def complete_structured(
        self,
        *,
        instructions: str,
        input: Sequence[Block],
        json_schema: Json | None = None,
        json_mode: bool = False,
        schema_name: str | None = None,
        system_prompt: str | None = None,
        **options: Unpack[Options],
    ) -> Result:
        if not instructions.strip() or not input:
            raise ValueError("complete_structured needs instructions, and at least one block of input")
        messages: list[Json] = [{"role": "system", "content": system_prompt}] if system_prompt else []
        messages.append({"role": "user", "content": [{"type": "text", "text": instructions}, *map(part, input)]})
        wants_json = json_mode or json_schema is not None
        return self._ask(messages, {"schema": json_schema, "name": schema_name} if wants_json else None, options)

    async def acomplete(self, messages: Sequence[Json], **options: Unpack[Options]) -> Result:
        import asyncio

        return await asyncio.to_thread(self.complete, messages, **options)

    async def acomplete_structured(self, **arguments: Any) -> Result:
        import asyncio

        return await asyncio.to_thread(self.complete_structured, **arguments)

    def _ask(self, messages: Sequence[Json], json: Json | None, options: Options) -> Result:
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"ctx.llm takes no argument {min(unknown)!r}")
        given = {name: value for name, value in options.items() if value != ""}
        answer = self._peer.request("llm.complete", messages=list(messages), json=json, **given)
        return Result(**{**answer, "usage": PluginLlmUsage(**answer["usage"])})


def part(block: Block) -> Json:
    fields = block if isinstance(block, dict) else asdict(block)
    match fields:
        case {"type": "text", "text": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "image", "url": str(url)} if url:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "image", "data": bytes(data)}:
            url = f"data:{fields.get('mime_type') or 'image/png'};base64,{base64.b64encode(data).decode()}"
            return {"type": "image_url", "image_url": {"url": url}}
    raise ValueError("a block of input is a text with `text`, or an image with `url` or with `data` as bytes")
