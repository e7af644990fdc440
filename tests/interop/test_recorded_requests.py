"""Checks the requests that Waypost builds against the vendors' own types, and against recorded requests."""

import json
import urllib.error

import pytest
from harness.clients import CLIENTS, arguments
from harness.dialects import API_MODES, HISTORY, MODELS, OWN_DIALECT, provider
from harness.processes import eventually, serving
from harness.recorded import needs_recordings, recordings
from harness.strict import STRICT

pytestmark = needs_recordings
PATHS = {"openai-chat": "/v1/chat/completions", "openai-responses": "/v1/responses", "anthropic": "/v1/messages"}
REQUESTS = [it for it in recordings(*PATHS) if not it.is_error]
REASONING_FIELDS = ("signature", "thoughtSignature", "encrypted_content", "reasoning_content", "reasoning")
BY_NAME = {str(it): it for it in recordings(*API_MODES)}
TOOL_TURNS = [
    (first, BY_NAME[name[:-1] + "2"])
    for name, first in BY_NAME.items()
    if name.endswith(".1") and "conversation" not in name and first.says().calls
]


@pytest.fixture(scope="module")
def waypost(mock, tmp_path_factory):
    config = {"providers": {dialect: provider(mock, dialect, dialect) for dialect in API_MODES}}
    # Some chat requests were recorded at OpenRouter, with its `provider` object.
    config["providers"]["openai-chat"]["takes_provider_routing"] = True
    with serving(tmp_path_factory.mktemp("requests"), config) as waypost:
        yield waypost


def send(waypost, recording, dialect, model):
    body = {**recording.request, "model": model, "stream": False}
    body.pop("stream_options", None)
    answer = waypost.call("POST", PATHS[recording.dialect], body, {"x-waypost-provider": dialect})
    if body.get("background"):
        eventually("its end", lambda: waypost.call("GET", f"/v1/responses/{answer['id']}")["status"] == "completed")
    return body


@pytest.mark.parametrize("dialect", API_MODES)
@pytest.mark.parametrize("recording", REQUESTS, ids=str)
def test_a_real_request_is_translated_validly(mock, waypost, recording, dialect):
    if dialect == recording.dialect and not recording.request.get("background"):
        mock.script(**{dialect: recording.reply()})
        assert send(waypost, recording, dialect, "m").keys() == mock.calls[0].body.keys()
        return
    mock.script(**{dialect: STRICT[dialect]()})
    try:
        send(waypost, recording, dialect, MODELS[dialect])
    except urllib.error.HTTPError as error:
        # A request that the dialect can't express is refused before any call, with the reason.
        assert not mock.calls, mock.calls[0].reply.content
        assert (error.status, json.load(error)["error"]["code"]) == (400, "unsupported_request")
    else:
        assert [call.reply.status for call in mock.calls] == [200]


def carried(value, found):
    """Everything that a provider needs back from its own turn: names, arguments and signatures."""
    if isinstance(value, list):
        for item in value:
            carried(item, found)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if key in REASONING_FIELDS and isinstance(inner, str) and inner:
                found.add(inner.replace("-", "+").replace("_", "/"))
            elif key in ("arguments", "args", "input") and inner:
                found.add(json.dumps(arguments(inner) if isinstance(inner, str) else inner, sort_keys=True))
            elif key == "name" and inner:
                found.add(inner)
            else:
                carried(inner, found)
    return found


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(("first", "second"), TOOL_TURNS, ids=str)
def test_a_second_turn_carries_what_the_recorded_one_did(mock, waypost, first, second, client):
    dialect, tools = first.dialect, {name: {"type": "object"} for name, _ in first.says().calls}
    conversation = CLIENTS[client](waypost, f"{dialect}:{MODELS[dialect]}", tools, **CLIENTS[client].THINKING)
    mock.script(**{dialect: first.reply()})
    conversation.ask("hi", first.streams)
    mock.script(**{dialect: second.reply()})
    conversation.answer_calls("done", second.streams)

    ours, before = mock.calls[0].body, len(first.request[HISTORY[dialect]])
    theirs = second.request[HISTORY[dialect]][before : None if dialect == "openai-responses" else before + 1]
    assert carried(theirs, set()) <= carried(ours[HISTORY[dialect]], set())
    if OWN_DIALECT[client] != dialect:
        assert len(STRICT[dialect](lax_history=True).check(ours)) == len(first.says().calls)
