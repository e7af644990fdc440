"""A conversation with reasoning and tool calls moves from any provider to any other and back, with no 400."""

import itertools
import json

import pytest
from harness.clients import CLIENTS
from harness.dialects import API_MODES, HISTORY, MODELS, provider
from harness.processes import serving
from harness.provider import Reply
from harness.strict import STRICT
from harness.strict.base import Move

PAIRS = list(itertools.product(API_MODES, repeat=2))
TOOLS = {"weather": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}}
# Google's SDK sends a signature back in the other base64 alphabet.
FROM_URL_SAFE = str.maketrans("-_", "+/")
MOVES = {
    0: Move("Looking.", [("weather", {"city": "Zürich"}), ("weather", {"city": "東京"})]),
    2: Move("One more.", [("weather", {"city": "Lima"})]),
    3: Move("Rain, mostly."),
}


def unmarked(value):
    """Cache markers move as a conversation grows, and are no part of the prompt."""
    if isinstance(value, dict):
        return {key: unmarked(inner) for key, inner in value.items() if key != "cache_control"}
    if isinstance(value, list):
        return [unmarked(item) for item in value if not (isinstance(item, dict) and "cachePoint" in item)]
    return value


@pytest.fixture(scope="module")
def waypost(mock, tmp_path_factory):
    def target(place, dialect):
        return {"provider": f"{place}-{dialect}", "model": MODELS[dialect]}

    names = itertools.product(["first", "second"], API_MODES)
    config = {
        "providers": {f"{place}-{dialect}": provider(mock, place, dialect) for place, dialect in names},
        "routes": {f"{one}+{other}": [target("first", one), target("second", other)] for one, other in PAIRS},
    }
    with serving(tmp_path_factory.mktemp("conversations"), config) as waypost:
        yield waypost


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(("one", "other"), PAIRS)
def test_there_and_back(mock, waypost, one, other, client, stream):
    waypost.forget_failures()
    first, second = (STRICT[dialect](lambda results: MOVES[len(results)]) for dialect in (one, other))
    mock.script(first=first, second=second)
    conversation = CLIENTS[client](waypost, f"{one}+{other}", TOOLS, **CLIENTS[client].THINKING)

    turns = [conversation.ask("What is the weather like?", stream)]
    mock.answers["first"] = Reply.error(404, "down for a turn")
    turns.append(conversation.answer_calls("rain", stream))
    mock.answers["first"] = first
    turns.append(conversation.answer_calls("fog", stream))
    turns.append(conversation.ask("Are you sure?", stream))

    assert [call.reply.content for call in mock.calls if call.reply.status == 400] == []
    assert mock.called() == ["first", "first", "second", "first", "first"]
    moves = [*MOVES.values(), MOVES[3]]
    assert [(turn.text, turn.calls) for turn in turns] == [(move.text, list(move.calls)) for move in moves]

    # The first provider gets its own reasoning back, and each of its prompts begins with the one before.
    sent = [call for call in mock.calls if call.provider == "first"]
    signature, thought = next(iter(first.signed.items()))
    assert (thought if one == "openai-chat" else signature) in sent[2].raw.decode().translate(FROM_URL_SAFE)
    for earlier, later in itertools.pairwise(sent):
        before, after = (json.dumps(unmarked(call.body[HISTORY[one]])) for call in (earlier, later))
        assert after.startswith(before.removesuffix("]"))
        assert json.dumps(earlier.body.get("tools")) == json.dumps(later.body.get("tools"))
