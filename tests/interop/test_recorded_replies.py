"""Every recorded reply reaches every SDK with its content intact, and every recorded error is classified correctly."""

import base64
import math
import re
import struct

import pytest
from harness.clients import CLIENTS, ERRORS, Chat, Gemini, Messages
from harness.dialects import API_MODES, OWN_DIALECT, provider
from harness.processes import serving
from harness.provider import Reply
from harness.recorded import needs_recordings, recordings

pytestmark = needs_recordings
every_client = pytest.mark.parametrize("client", CLIENTS)
EXCHANGES = recordings(*API_MODES)
EMBEDDINGS = {"openai-embeddings": "openai-chat", "gemini-embeddings": "gemini", "bedrock-embeddings": "bedrock"}

# The first pattern that a recording's name matches gives its class, and how often its provider is called.
CLASSES = [
    ("context-length|too-many-bytes", "context_overflow", 1),
    ("-401|bad-key|403-auth", "bad_credential", 1),
    ("-403", "forbidden", 1),
    ("-404|400-model|inference-profile", "unknown_model", 1),
    ("429-quota|429-request-too-large", "rate_limited", 1),
    ("-429", "rate_limited", 2),
    ("-5..|overloaded", "server_error", 2),
    ("-400", "invalid_request", 1),
]
BREAK_AFTER_CONTENT = {"groq-stream-error-tool-use-failed", "openrouter-stream-error"}
# These hold no answer: a job that is only queued, and a call to a tool that the provider then reports as unexpected.
NO_ANSWER = {"openai-background", "vertex-unexpected-tool-call"}


@pytest.fixture(scope="module")
def served(mock, tmp_path_factory):
    providers = {dialect: provider(mock, dialect, dialect) for dialect in API_MODES}
    config = {
        "providers": {**providers, "spare": provider(mock, "spare", "openai-chat")},
        "fallback_providers": [{"provider": "spare", "model": "other"}],
    }
    with serving(tmp_path_factory.mktemp("replay"), config) as waypost:
        yield waypost


@pytest.fixture
def waypost(served):
    served.forget_failures()
    return served


def replay(mock, waypost, client, recording, tools=()):
    mock.script(**{recording.dialect: recording.reply(), "spare": Reply.error(404, "the spare was asked")})
    return CLIENTS[client](waypost, f"{recording.dialect}:m", {name: {"type": "object"} for name in tools})


@every_client
@pytest.mark.parametrize("recording", [it for it in EXCHANGES if not it.is_error and it.name not in NO_ANSWER], ids=str)
def test_an_answer(mock, waypost, client, recording):
    said = recording.says()
    read = replay(mock, waypost, client, recording, dict(said.calls)).ask("hi", recording.streams)
    if client == "messages":
        # Messages always reports usage, and can't represent a tool call's truncated arguments.
        read.usage = said.usage and read.usage
        if said.stop == "length" and said.calls:
            read.calls[-1:] = said.calls[-1:]
    if client == "gemini" and said.stop == "length":
        # A Gemini client gets only whole calls.
        said.calls = [call for call in said.calls if call in read.calls]
    assert read == said
    assert mock.called() == [recording.dialect]


@every_client
@pytest.mark.parametrize("recording", [it for it in EXCHANGES if it.is_error], ids=str)
def test_an_error(mock, waypost, client, recording):
    with pytest.raises(ERRORS) as raised:
        replay(mock, waypost, client, recording).ask("hi", recording.streams)
    if recording.name in BREAK_AFTER_CONTENT:
        assert "broke off" in str(raised.value) and mock.called() == [recording.dialect]
        return

    kind, calls = next((kind, calls) for pattern, kind, calls in CLASSES if re.search(pattern, recording.name))
    assert mock.called() == [recording.dialect] * calls + ["spare"]
    if kind == "invalid_request":
        assert raised.value.response.status_code == 400
        assert raised.value.response.headers["x-waypost-provider"] == recording.dialect
        if OWN_DIALECT[client] == recording.dialect:
            assert raised.value.response.json()["error"]["message"] == recording.response["json"]["error"]["message"]
        return
    assert raised.value.response.json()["error"]["attempts"][0]["outcome"] == kind
    assert raised.value.response.status_code not in (401, 403)
    if kind == "context_overflow":
        assert raised.value.response.status_code == 400
        wording = {"messages": "prompt is too long", "gemini": "exceeds the maximum number of tokens"}
        assert wording.get(client, "context_length_exceeded") in raised.value.response.text


@every_client
@pytest.mark.parametrize("recording", [it for it in EXCHANGES if it.name in NO_ANSWER], ids=str)
def test_a_reply_with_no_answer(mock, waypost, client, recording):
    with pytest.raises(ERRORS):
        replay(mock, waypost, client, recording).ask("hi", recording.streams)
    assert mock.called() == [recording.dialect, recording.dialect, "spare"]


@pytest.mark.parametrize("recording", recordings(*EMBEDDINGS), ids=str)
def test_embeddings(mock, waypost, recording):
    dialect, body = EMBEDDINGS[recording.dialect], recording.response["json"]
    mock.script(**{dialect: recording.reply()})
    model = f"{dialect}:amazon.titan-embed-text-v2:0" if dialect == "bedrock" else f"{dialect}:m"
    create = Chat(waypost, model).openai().embeddings.create
    if recording.is_error:
        with pytest.raises(ERRORS) as raised:
            create(model=model, input="hi")
        assert raised.value.response.status_code == recording.response["status"]
    elif dialect == "openai-chat":
        encoding = "base64" if isinstance(body["data"][0]["embedding"], str) else "float"
        read = create(model=model, input="hi", encoding_format=encoding)
        assert [item.embedding for item in read.data] == [item["embedding"] for item in body["data"]]
    else:
        vector = body.get("embedding") or body["embeddings"][0]["values"]
        assert create(model=model, input="hi", encoding_format="float").data[0].embedding == pytest.approx(vector)
        packed = base64.b64decode(create(model=model, input="hi", encoding_format="base64").data[0].embedding)
        assert struct.unpack(f"<{len(vector)}f", packed) == pytest.approx(vector)
    assert set(mock.called()) == {dialect}


@pytest.mark.parametrize("recording", [it for it in recordings(*EMBEDDINGS) if not it.is_error], ids=str)
def test_embeddings_for_a_gemini_client(mock, waypost, recording):
    dialect, body = EMBEDDINGS[recording.dialect], recording.response["json"]
    mock.script(**{dialect: recording.reply()})
    vectors = [it["embedding"] for it in body.get("data", [])] or [it["values"] for it in body.get("embeddings", [])]
    vectors = [unpacked(vector) if isinstance(vector, str) else vector for vector in vectors or [body["embedding"]]]
    model = f"{dialect}:amazon.titan-embed-text-v2:0" if dialect == "bedrock" else f"{dialect}:m"
    client = Gemini(waypost, model)
    if not all(math.isfinite(number) for vector in vectors for number in vector):
        # The recording holds packed integers, which Waypost did not ask for.
        with pytest.raises(Exception, match="502"):
            client.google.models.embed_content(model=model, contents=["hi"] * len(vectors))
        return
    read = client.google.models.embed_content(model=model, contents=["hi"] * len(vectors))
    assert [it.values for it in read.embeddings] == [pytest.approx(vector) for vector in vectors]


def unpacked(vector):
    packed = base64.b64decode(vector)
    return struct.unpack(f"<{len(packed) // 4}f", packed)


@pytest.mark.parametrize("recording", recordings("anthropic-count-tokens", "gemini-count-tokens"), ids=str)
def test_token_counts(mock, waypost, recording):
    dialect, body = recording.dialect.removesuffix("-count-tokens"), recording.response["json"]
    mock.script(**{dialect: recording.reply()})
    count = Messages(waypost, "").anthropic().messages.count_tokens
    request = {
        "model": f"{dialect}:{recording.request.get('model', 'm')}",
        "messages": [{"role": "user", "content": "hi"}],
    }
    if recording.is_error:
        with pytest.raises(ERRORS) as raised:
            count(**request, extra_headers={"x-waypost-fallback": "off"})
        assert raised.value.response.status_code == 404
    else:
        tokens, gemini = body.get("input_tokens", body.get("totalTokens")), Gemini(waypost, "")
        assert count(**request).input_tokens == tokens
        assert gemini.google.models.count_tokens(model=request["model"], contents="hi").total_tokens == tokens
