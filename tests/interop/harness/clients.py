"""Holds a conversation through each official SDK, and normalizes each reply to a `Turn`."""

import json
import ssl
from dataclasses import dataclass, field

import anthropic
import httpx
import openai
from google import genai
from google.genai import types

ERRORS = (openai.APIError, anthropic.APIError, genai.errors.APIError)


@dataclass
class Turn:
    text: str = ""
    # Each is (name, arguments). The arguments are parsed if they are complete JSON.
    calls: list = field(default_factory=list)
    # end, tools, length or refusal.
    stop: str = "end"
    # (all input, cached input, all output)
    usage: tuple | None = None


def arguments(text):
    try:
        return json.loads(text or "{}") or {}
    except ValueError:
        return "cut off"


class Conversation:
    """Adds each answer to the history in the way that its SDK's documentation shows."""

    def __init__(self, waypost, model, tools=(), **fields):
        self.url, self.history, self.headers, self.pending = waypost.url, [], {}, []
        self.fields = {"model": model, **fields}
        if tools:
            self.fields["tools"] = [self.tool(name, schema) for name, schema in dict(tools).items()]

    def ask(self, text, stream):
        self.history.append({"role": "user", "content": text})
        return self.turn(stream)

    def openai(self):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key="unused", max_retries=0, http_client=OPENAI_HTTP)


# Clients are reused, because making one loads every root certificate, which takes longer than a test.
OPENAI_HTTP, ANTHROPIC_HTTP = openai.DefaultHttpxClient(), anthropic.DefaultHttpxClient()
GOOGLE_HTTP = {"httpx_client": httpx.Client(timeout=60), "httpx_async_client": httpx.AsyncClient()}
GOOGLE_HTTP |= dict.fromkeys(
    ["client_args", "async_client_args"], {"verify": (TLS := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)), "ssl": TLS}
)


class Chat(Conversation):
    THINKING = {"reasoning_effort": "medium"}
    STOPS = {"stop": "end", "tool_calls": "tools", "function_call": "tools", "content_filter": "refusal"}

    def tool(self, name, schema):
        return {"type": "function", "function": {"name": name, "description": "A tool.", "parameters": schema}}

    def turn(self, stream):
        create = self.openai().chat.completions.with_raw_response.create
        options = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
        response = create(**{"messages": self.history, **self.fields, **options})
        self.headers, completion = response.headers, response.parse()
        if stream:
            state = openai.lib.streaming.chat.ChatCompletionStreamState()
            chunks = list(completion)
            for chunk in chunks:
                state.handle_chunk(chunk)
            completion = state.current_completion_snapshot
            completion.usage = next((chunk.usage for chunk in reversed(chunks) if chunk.usage), None)
        choice, usage = completion.choices[0], completion.usage
        message = choice.message
        self.history.append(without(message.model_dump(exclude_none=True, warnings=False), "parsed_arguments"))
        self.pending = [call.id for call in message.tool_calls or []]
        functions = [call.function for call in message.tool_calls or []] or filter(None, [message.function_call])
        cached = usage and usage.prompt_tokens_details and usage.prompt_tokens_details.cached_tokens
        return Turn(
            (message.content or "") + (message.refusal or ""),
            [(function.name, arguments(function.arguments)) for function in functions],
            "refusal" if message.refusal else self.STOPS.get(choice.finish_reason, choice.finish_reason),
            usage
            and (usage.prompt_tokens, min(cached or 0, usage.prompt_tokens), usage.total_tokens - usage.prompt_tokens),
        )

    def answer_calls(self, result, stream):
        self.history += [{"role": "tool", "tool_call_id": id, "content": result} for id in self.pending]
        return self.turn(stream)


class Responses(Conversation):
    THINKING = {"reasoning": {"effort": "medium"}, "store": False, "include": ["reasoning.encrypted_content"]}
    STOPS = {"max_output_tokens": "length", "content_filter": "refusal"}

    def tool(self, name, schema):
        return {"type": "function", "name": name, "description": "A tool.", "parameters": schema, "strict": False}

    def turn(self, stream):
        raw = self.openai().responses.with_raw_response.create(**{"input": self.history, **self.fields}, stream=stream)
        self.headers, response = raw.headers, raw.parse()
        if stream:
            response = self.follow(response)
        self.history += [item.model_dump(exclude_none=True, warnings=False) for item in response.output]
        calls = [item for item in response.output if item.type == "function_call"]
        self.pending = [call.call_id for call in calls]
        parts = [part for item in response.output if item.type == "message" for part in item.content]
        stop = "refusal" if any(part.type == "refusal" for part in parts) else "tools" if calls else "end"
        usage = response.usage
        return Turn(
            "".join(part.refusal if part.type == "refusal" else part.text for part in parts),
            [(call.name, arguments(call.arguments)) for call in calls],
            self.STOPS[response.incomplete_details.reason] if response.status == "incomplete" else stop,
            usage and (usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens),
        )

    def follow(self, events):
        """The SDK's own accumulator raises if a delta comes before its item is announced."""
        state = openai.lib.streaming.responses.ResponseStreamState(input_tools=[], text_format=openai.omit)
        text = ""
        for event in events:
            state.handle_event(event)
            text += event.delta if event.type == "response.output_text.delta" else ""
        if event.type == "response.failed":
            raise openai.APIError(event.response.error.message, events.response.request, body=None)
        assert event.type in ("response.completed", "response.incomplete")
        assert text == event.response.output_text
        return event.response

    def answer_calls(self, result, stream):
        self.history += [{"type": "function_call_output", "call_id": id, "output": result} for id in self.pending]
        return self.turn(stream)


class Messages(Conversation):
    THINKING = {"thinking": {"type": "enabled", "budget_tokens": 2048}}
    STOPS = {"end_turn": "end", "stop_sequence": "end", "tool_use": "tools", "max_tokens": "length"}

    def tool(self, name, schema):
        return {"name": name, "description": "A tool.", "input_schema": schema}

    def anthropic(self):
        return anthropic.Anthropic(base_url=self.url, api_key="unused", max_retries=0, http_client=ANTHROPIC_HTTP)

    def turn(self, stream):
        messages = self.anthropic().messages
        request = {"messages": self.history, "max_tokens": 4096, "timeout": 60, **self.fields}
        if stream:
            with messages.stream(**request) as events:
                self.headers, message = events.response.headers, events.get_final_message()
        else:
            response = messages.with_raw_response.create(**request)
            self.headers, message = response.headers, response.parse()
        content = [block.model_dump(exclude_none=True, warnings=False) for block in message.content]
        self.history.append({"role": "assistant", "content": content})
        calls = [block for block in message.content if block.type == "tool_use"]
        self.pending = [call.id for call in calls]
        usage = message.usage
        cached = usage.cache_read_input_tokens or 0
        return Turn(
            "".join(block.text for block in message.content if block.type == "text"),
            [(call.name, call.input) for call in calls],
            self.STOPS.get(message.stop_reason, message.stop_reason),
            (usage.input_tokens + cached + (usage.cache_creation_input_tokens or 0), cached, usage.output_tokens),
        )

    def answer_calls(self, result, stream):
        results = [{"type": "tool_result", "tool_use_id": id, "content": result} for id in self.pending]
        self.history.append({"role": "user", "content": results})
        return self.turn(stream)


class Gemini(Conversation):
    """Uses the SDK's own chat object, which decides what goes into the history."""

    THINKING = {"thinking_config": {"thinking_budget": 2048, "include_thoughts": True}}
    STOPS = {"STOP": "end", "MAX_TOKENS": "length"}

    def __init__(self, waypost, model, tools=(), extra_headers=None, **fields):
        super().__init__(waypost, model, tools, **fields)
        options = {"base_url": self.url, "headers": extra_headers, **GOOGLE_HTTP}
        self.google = genai.Client(api_key="unused", http_options=options)
        self.chat = self.google.chats.create(model=self.fields.pop("model"), config=self.fields)

    def tool(self, name, schema):
        return {"function_declarations": [{"name": name, "description": "A tool.", "parameters_json_schema": schema}]}

    def ask(self, message, stream):
        chunks = list(self.chat.send_message_stream(message)) if stream else [self.chat.send_message(message)]
        self.headers = chunks[0].sdk_http_response.headers
        candidates = [candidate for chunk in chunks for candidate in chunk.candidates or []]
        parts = [part for candidate in candidates if candidate.content for part in candidate.content.parts or []]
        self.pending = [part.function_call for part in parts if part.function_call]
        reason = next((it.finish_reason.name for it in reversed(candidates) if it.finish_reason), "blocked")
        stop = self.STOPS.get(reason, "refusal")
        usage = next(
            (it for chunk in reversed(chunks) if (it := chunk.usage_metadata) and it.prompt_token_count is not None),
            None,
        )
        return Turn(
            "".join(part.text or "" for part in parts if not part.thought),
            [(call.name, call.args or {}) for call in self.pending],
            "tools" if self.pending and stop == "end" else stop,
            usage
            and (
                usage.prompt_token_count + (usage.tool_use_prompt_token_count or 0),
                usage.cached_content_token_count or 0,
                (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0),
            ),
        )

    def answer_calls(self, result, stream):
        results = [types.Part.from_function_response(name=it.name, response={"result": result}) for it in self.pending]
        return self.ask(results, stream)


def without(value, key):
    if isinstance(value, dict):
        return {name: without(inner, key) for name, inner in value.items() if name != key}
    return [without(item, key) for item in value] if isinstance(value, list) else value


CLIENTS = {"chat": Chat, "responses": Responses, "messages": Messages, "gemini": Gemini}
