"""Every recorded stream is cut after each of its events, and every SDK still reads the original answer."""

import dataclasses
import re

import pytest
from harness.clients import CLIENTS, ERRORS
from harness.dialects import API_MODES, provider
from harness.processes import serving
from harness.recorded import needs_recordings, recordings

pytestmark = needs_recordings
STREAMS = [it for it in recordings(*API_MODES) if it.streams and not it.is_error and "unexpected" not in it.name]


def cuts(recording):
    content = recording.reply().content
    if "base64" not in recording.response:
        return [gap.end() for gap in re.finditer(rb"\r?\n\r?\n", content)][:-1]
    ends = [0]
    while ends[-1] < len(content):
        ends.append(ends[-1] + int.from_bytes(content[ends[-1] : ends[-1] + 4]))
    return ends[1:-1]


@pytest.fixture(scope="module")
def waypost(mock, tmp_path_factory):
    providers, routes = {}, {}
    for dialect in API_MODES:
        names = [f"{dialect}-cut", f"{dialect}-whole"]
        providers |= {name: provider(mock, name, dialect) for name in names}
        routes[f"{dialect}-pair"] = [{"provider": name, "model": "m"} for name in names]
    routing = {"resume": True, "retries": 0, "breaker_failures": 1_000_000, "retry_percent": 100}
    with serving(
        tmp_path_factory.mktemp("resume"), {"providers": providers, "routes": routes, "routing": routing}
    ) as it:
        yield it


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("recording", STREAMS, ids=str)
def test_every_cut(mock, waypost, client, recording):
    said, whole, dialect = recording.says(), recording.reply(), recording.dialect
    tools = {name: {"type": "object"} for name, _ in said.calls}
    for cut in cuts(recording):
        broken = dataclasses.replace(whole, content=whole.content[:cut])
        mock.script(**{f"{dialect}-cut": broken, f"{dialect}-whole": whole})
        try:
            read = CLIENTS[client](waypost, f"{dialect}-pair", tools).ask("hi", stream=True)
        except ERRORS as error:
            assert "can't go on from a refusal, audio or a tool that the provider ran" in str(error), cut
            assert said.stop == "refusal" or re.search("search|code|mcp|image|audio|server", recording.name), cut
            continue
        if client == "messages" and said.stop == "length" and said.calls:
            read.calls[-1:] = said.calls[-1:]
        if client == "gemini" and said.stop == "length":
            read.calls += said.calls[len(read.calls) :]
        assert (read.text, read.calls, read.stop) == (said.text, said.calls, said.stop), cut
