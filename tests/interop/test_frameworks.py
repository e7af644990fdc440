"""Agent frameworks, with their defaults, finish a tool conversation although its first target fails between turns."""

import asyncio
import json
import re
from pathlib import Path

import agents
import openai
import pytest
from google import genai
from harness.dialects import MODELS, provider
from harness.processes import TOOLS, run, serving
from harness.provider import Reply
from harness.strict import STRICT
from harness.strict.base import Move
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

QUESTION = "What is the weather like?"
CHAINS = [("anthropic", "gemini"), ("openai-responses", "bedrock"), ("gemini", "openai-chat")]


def weather(city: str) -> str:
    """Tells the weather in a city."""
    return f"rain in {city}"


def play(results):
    if results:
        return Move(f"There is {re.search('rain in Lima', results[-1])[0]}.")
    return Move("Looking.", [("weather", {"city": "Lima"})])


def agents_sdk(url, stream, **options):
    async def converse():
        agents.set_tracing_disabled(True)
        model = agents.OpenAIResponsesModel("agent", openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="unused"))
        agent = agents.Agent(name="forecaster", model=model, tools=[agents.function_tool(weather)])
        if not stream:
            return (await agents.Runner.run(agent, QUESTION, **options)).final_output
        result = agents.Runner.run_streamed(agent, QUESTION, **options)
        async for _ in result.stream_events():
            pass
        return result.final_output

    return asyncio.run(converse())


def agents_sdk_by_id(url, stream):
    return agents_sdk(url, stream, auto_previous_response_id=True)


def ai_sdk(url, stream):
    script = Path(__file__).with_name("ai_sdk_client.mjs")
    return run(["node", script, TOOLS, f"{url}/v1", "streamed" if stream else "whole"], TOOLS)


def google_genai(url, stream):
    client = genai.Client(api_key="unused", http_options={"base_url": url})
    chat = client.chats.create(model="agent", config={"tools": [weather]})
    if stream:
        return "".join(chunk.text or "" for chunk in chat.send_message_stream(QUESTION))
    return chat.send_message(QUESTION).text


def azure_openai(url, stream):
    client = openai.AzureOpenAI(
        azure_endpoint=url, azure_deployment="agent", api_key="unused", api_version="2024-10-21"
    )
    tools = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object", "properties": {}}}}]
    messages = [{"role": "user", "content": QUESTION}]

    def ask():
        request = {"model": "not-the-deployment", "messages": messages, "tools": tools}
        if not stream:
            return client.chat.completions.create(**request).choices[0].message
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        for chunk in client.chat.completions.create(**request, stream=True):
            state.handle_chunk(chunk)
        return state.get_final_completion().choices[0].message

    asked = ask()
    [call] = asked.tool_calls
    result = weather(**json.loads(call.function.arguments))
    called = {"id": call.id, "type": "function", "function": call.function.model_dump(include={"name", "arguments"})}
    messages += [
        {"role": "assistant", "tool_calls": [called]},
        {"role": "tool", "tool_call_id": call.id, "content": result},
    ]
    return ask().content


def langchain(url, stream):
    model = ChatOpenAI(model="agent", base_url=url, api_key="unused", streaming=stream).bind_tools([tool(weather)])
    asked = model.invoke(QUESTION)
    return model.invoke([HumanMessage(QUESTION), asked, *map(tool(weather).invoke, asked.tool_calls)]).text


@pytest.fixture(scope="module", params=CHAINS, ids="+".join)
def served(request, mock, tmp_path_factory):
    chain = dict(zip(["first", "second"], request.param, strict=True))
    config = {
        "providers": {name: provider(mock, name, dialect) for name, dialect in chain.items()},
        "routes": {"agent": [{"provider": name, "model": MODELS[dialect]} for name, dialect in chain.items()]},
        "routing": {"retries": 0},
    }
    with serving(tmp_path_factory.mktemp("frameworks"), config) as waypost:
        yield waypost, request.param


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("converse", [agents_sdk, agents_sdk_by_id, ai_sdk, google_genai, azure_openai, langchain])
def test_a_tool_conversation_moves_to_the_fallback(mock, served, converse, stream):
    waypost, (one, other) = served
    waypost.forget_failures()
    first = STRICT[one](play)
    mock.script(
        first=lambda call: Reply.error(503, "down") if first.serial else first(call), second=STRICT[other](play)
    )
    try:
        said = converse(waypost.url, stream)
    finally:
        assert [call.reply.content for call in mock.calls if call.reply.status == 400] == []
    assert "There is rain in Lima." in said
    assert mock.called() == ["first", "first", "second"]
    assert QUESTION.encode() in mock.calls[-1].raw


def test_the_openai_sdk_manages_stored_and_background_responses(mock, served):
    waypost, (one, _) = served
    waypost.forget_failures()
    mock.script(first=STRICT[one]())
    strict = openai.OpenAI(base_url=f"{waypost.url}/v1", api_key="unused", _strict_response_validation=True)
    responses = strict.with_options(_extra_kwargs={"_strict_response_validation": one != "openai-responses"}).responses

    events = list(responses.create(model="agent", input="one", background=True, stream=True))
    first = responses.retrieve(events[0].response.id)
    assert (first.status, first.output_text, first.background) == ("completed", "Hello.", True)
    again = list(responses.retrieve(first.id, stream=True, starting_after=1))
    assert [it.type for it in again] == [it.type for it in events if it.sequence_number > 1]

    second = responses.create(model="agent", input="two", previous_response_id=first.id)
    listed = list(responses.input_items.list(second.id, order="asc", limit=1))
    assert [item.content[0].text for item in listed if item.type == "message"] == ["one", "Hello.", "two"]
    responses.delete(second.id)
    with pytest.raises(openai.NotFoundError):
        responses.retrieve(second.id)
