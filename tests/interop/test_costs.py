"""The ledger charges each recorded exchange its reported cost, or else a cost that is computed independently here."""

import json
import re
import urllib.parse
from decimal import Decimal

import pytest
from harness.catalogue import CATALOGUE, needs_catalogue, update
from harness.clients import Chat
from harness.dialects import API_MODES
from harness.processes import serving
from harness.recorded import FOLDER, recordings

pytestmark = needs_catalogue
# Maps the prefix of a recording's name to its provider's id in Waypost and in models.dev.
PROVIDERS = {name: (name, name) for name in ("openai", "anthropic", "deepseek", "groq", "mistral", "xai", "openrouter")}
PROVIDERS |= {"google": ("gemini", "google"), "bedrock": ("bedrock", "amazon-bedrock")}
PRICES = json.loads(CATALOGUE.read_text(), parse_float=Decimal) if CATALOGUE.exists() else {}


def priced(recording):
    ours, theirs = PROVIDERS.get(recording.name.split("-")[0], (None, None))
    path = json.loads((FOLDER / f"{recording}.json").read_text())["request"]["path"]
    model = recording.request.get("model") or urllib.parse.unquote(re.search(r"/models?/([^/]+?)(:[a-z]|/)", path)[1])
    cost = PRICES.get(theirs, {}).get("models", {}).get(model, {}).get("cost")
    answered = not recording.is_error and "unexpected" not in recording.name and recording.says().usage
    return pytest.param(recording, ours, model, cost, id=str(recording)) if cost and answered else None


def expected_usd(recording, cost):
    prompt, read, output = recording.says().usage
    text = json.dumps(recording.events())

    def count(*names):
        return max(map(int, re.findall(rf'"(?:{"|".join(names)})": (\d+)', text)), default=0)

    written = count("cache_creation_input_tokens", "cacheWriteInputTokens", "cache_write_tokens")
    for_an_hour = count("ephemeral_1h_input_tokens")
    rates = [cost, *(tier for tier in cost.get("tiers", []) if prompt > tier["tier"]["size"])][-1]
    return (
        (prompt - read - written) * rates["input"]
        + read * rates.get("cache_read", rates["input"])
        + (written - for_an_hour) * rates.get("cache_write", rates["input"])
        + for_an_hour * 2 * rates["input"]
        + output * rates["output"]
    ) / Decimal(1_000_000)


@pytest.fixture(scope="module")
def metadata(tmp_path_factory):
    return update(tmp_path_factory.mktemp("prices"))


@pytest.mark.parametrize(
    ("recording", "provider", "model", "cost"), list(filter(None, map(priced, recordings(*API_MODES))))
)
def test_a_cost(mock, tmp_path, metadata, recording, provider, model, cost):
    api_mode, path = API_MODES[recording.dialect]
    mock.script(paid=recording.reply())
    (tmp_path / "models.json").write_bytes(metadata)
    config = {"providers": {provider: {"base_url": f"{mock.url}/paid{path}", "api_mode": api_mode, "api_key": "key"}}}
    with serving(tmp_path, config) as waypost:
        Chat(waypost, f"{provider}:{model}").ask("hi", recording.streams)
        report = waypost.call("GET", "/admin/usage")
    text, listed = json.dumps(recording.events()), expected_usd(recording, cost)
    dollars, ticks = (re.findall(rf'"{name}": ([\d.e-]+)', text) for name in ("cost", "cost_in_usd_ticks"))
    reported = max([*map(Decimal, dollars), *(Decimal(it) / 10**10 for it in ticks)], default=0)
    has_fee = re.search(
        r'"web_search_requests": [1-9]|"webSearchQueries": \["|"type": "\w+(search|interpreter)_call"', text
    )
    has_no_counts = not any(recording.says().usage)
    is_estimate = bool(not reported and (has_fee or has_no_counts or "FLEX" in text))
    assert (report["estimated"], report["unpriced"]) == (is_estimate, 0)
    if is_estimate:
        assert float(listed) <= report["cost_usd"] <= float(listed) + 0.25
    else:
        assert report["cost_usd"] == pytest.approx(float(reported or listed), abs=1.01e-9)
