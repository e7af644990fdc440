"""`agent.auxiliary_client`, over `ctx.llm`, so that these model calls have the same grants, budgets and ledger."""

from types import SimpleNamespace
from typing import Any

from ..errors import with_summary
from ..host import Host
from ..llm import PluginLlm
from ..rpc import Json

MAIN_MODEL = "auto"


def members(host: Host) -> Json:
    def call_llm(task: str | None = None, *, messages: list[Json], **given: Any) -> Any:
        if unsupported := [name for name in ("tools", "stream", "base_url") if given.get(name)]:
            raise with_summary(ValueError(f"a plugin's model call through Waypost cannot have `{unsupported[0]}`"))
        options: Any = {name: given.get(name) for name in ("temperature", "max_tokens", "timeout")}
        options |= {name: given[name] for name in ("provider", "model") if given.get(name) not in (None, MAIN_MODEL)}
        is_own_task = ("auxiliary_tasks", task) in host.registered.handlers and not {"provider", "model"} & set(options)
        result = PluginLlm(host.peer).complete(messages, purpose=task, task=task if is_own_task else None, **options)
        message = SimpleNamespace(role="assistant", content=result.text, tool_calls=None)
        usage = SimpleNamespace(
            prompt_tokens=result.usage.input_tokens,
            completion_tokens=result.usage.output_tokens,
            total_tokens=result.usage.total_tokens,
        )
        choice = SimpleNamespace(index=0, message=message, finish_reason=None)
        return SimpleNamespace(model=result.model, choices=[choice], usage=usage)

    async def async_call_llm(task: str | None = None, **given: Any) -> Any:
        import asyncio

        return await asyncio.to_thread(call_llm, task, **given)

    def client(call: Any, task: str) -> tuple[Any, str]:
        completions = SimpleNamespace(create=lambda **given: call(task or None, **given))
        return SimpleNamespace(chat=SimpleNamespace(completions=completions), base_url="", api_key=""), MAIN_MODEL

    return {
        "call_llm": call_llm,
        "async_call_llm": async_call_llm,
        "get_text_auxiliary_client": lambda task="", **_: client(call_llm, task),
        "get_async_text_auxiliary_client": lambda task="", **_: client(async_call_llm, task),
        "extract_content_or_reasoning": lambda response: response.choices[0].message.content or "",
    }
