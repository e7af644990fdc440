"""The real Codex CLI, Claude Code and Gemini CLI each run a tool, with a fallback in the middle."""

import json
import re

import pytest
from harness.dialects import API_MODES, MODELS, provider
from harness.processes import TOOLS, run, serving
from harness.provider import Reply
from harness.strict import STRICT
from harness.strict.base import Move
from harness.strict.models import CURRENT_CLAUDE, CURRENT_GPT

BIN = TOOLS / "node/node_modules/.bin"
CODEX_CALL = ("exec_command", {"cmd": "echo sum=$((40 + 2))"})
CLAUDE_CALL = ("Bash", {"command": "printf sum=%d 0x2a"})
GEMINI_CALL = ("run_shell_command", {"command": "printf sum=%d 0x2a"})

CODEX_CONFIG = """
model = "{model}"
model_provider = "waypost"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[model_providers.waypost]
name = "{name}"
base_url = "{url}/v1"
wire_api = "responses"
supports_websockets = true
"""


def pairs(own):
    others = [dialect for dialect in API_MODES if dialect != own]
    return list(zip(others, others[1:] + others[:1], strict=True))


def player(tool_call):
    def play(results):
        return Move(f"It printed {re.search('sum=42', results[-1])[0]}.") if results else Move("Running.", [tool_call])

    return play


def codex(url, home, model, more="", name="Waypost"):
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(more + CODEX_CONFIG.format(url=url, model=model, name=name))
    return run([BIN / "codex", "exec", "--skip-git-repo-check", "add forty and two"], home)


def claude(url, home):
    switches = ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY"]
    variables = dict.fromkeys(switches, "1") | {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "unused"}
    return run([BIN / "claude", "-p", "add forty and two", "--allowedTools", "Bash(printf *)"], home, **variables)


def gemini(url, home):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
    }
    (home / ".gemini").mkdir()
    (home / ".gemini/settings.json").write_text(json.dumps(settings))
    variables = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "unused", "GEMINI_CLI_TRUST_WORKSPACE": "true"}
    return run([BIN / "gemini", "--yolo", "--model", "agent", "-p", "add forty and two"], home, **variables)


def turn(mock, home, one, other, tool_call, agent):
    """The first provider asks for a command and then goes down. The second reads the command's output."""
    play = player(tool_call)
    first = STRICT[one](play)
    mock.script(
        first=lambda call: Reply.error(503, "down") if first.serial else first(call), second=STRICT[other](play)
    )
    chain = {"first": one, "second": other}
    config = {
        "providers": {name: provider(mock, name, dialect) for name, dialect in chain.items()},
        "routes": {"agent": [{"provider": name, "model": MODELS[dialect]} for name, dialect in chain.items()]},
        "model_aliases": {"claude-*": {"route": "agent"}, "gpt-*": {"route": "agent"}},
    }
    with serving(home, config) as waypost:
        try:
            printed = agent(waypost.url)
        finally:
            assert [call.reply.content for call in mock.calls if call.reply.status == 400] == []
    assert "It printed sum=42." in printed
    assert mock.called() == ["first", "first", "first", "second"]


def turn_on_vendor(mock, home, vendor, strict, model, agent):
    """One vendor's catalog entry serves the whole turn. Returns the two requests that it got."""
    mock.script(**{vendor: strict})
    config = {
        "providers": {vendor: {"base_url": f"{mock.url}/{vendor}/v1", "api_key": "key"}},
        "model_aliases": {"*": {"provider": vendor, "model": model}},
    }
    with serving(home, config) as waypost:
        try:
            assert "It printed sum=42." in agent(waypost.url)
        finally:
            assert [call.reply.content for call in mock.calls if call.reply.status != 200] == []
    first, second = mock.calls
    assert next(iter(strict.signed)) in second.raw.decode(), "its reasoning did not come back"
    return first.body, second.body


def test_claude_code_reasons_on_the_current_gpt(mock, tmp_path):
    strict = STRICT["openai-responses"](player(CLAUDE_CALL))
    for body in turn_on_vendor(mock, tmp_path, "openai", strict, CURRENT_GPT, lambda url: claude(url, tmp_path)):
        assert body["reasoning"]["effort"] in ("medium", "high", "xhigh", "max")


def test_codex_reasons_on_the_current_claude(mock, tmp_path):
    def agent(url):
        return codex(url, tmp_path, "gpt-5.5", 'model_reasoning_effort = "high"')

    for body in turn_on_vendor(
        mock, tmp_path, "anthropic", STRICT["anthropic"](player(CODEX_CALL)), CURRENT_CLAUDE, agent
    ):
        assert body["thinking"] == {"type": "adaptive", "display": "summarized"}
        assert body["output_config"]["effort"] == "high" and "cache_control" in body["system"][-1]


@pytest.mark.parametrize("model", ["agent", "gpt-5.5"])
@pytest.mark.parametrize(("one", "other"), pairs("openai-responses"))
def test_codex(mock, tmp_path, one, other, model):
    turn(mock, tmp_path, one, other, CODEX_CALL, lambda url: codex(url, tmp_path, model))


@pytest.mark.parametrize(("one", "other"), pairs("anthropic"))
def test_claude_code(mock, tmp_path, one, other):
    turn(mock, tmp_path, one, other, CLAUDE_CALL, lambda url: claude(url, tmp_path))


@pytest.mark.parametrize(("one", "other"), [*pairs("gemini")[::2], ("anthropic", "gemini")])
def test_gemini_cli(mock, tmp_path, one, other):
    turn(mock, tmp_path, one, other, GEMINI_CALL, lambda url: gemini(url, tmp_path))


def test_codex_compacts_over_a_websocket_while_its_first_provider_is_down(mock, tmp_path):
    def second(call):
        has_summary = b"Notes: it printed sum=42." in call.raw
        return STRICT["gemini"](lambda _: Move("It printed sum=42." if has_summary else "The summary is missing."))(
            call
        )

    def summarise(call):
        return STRICT["openai-chat"](
            lambda _: Move(f"Notes: it printed {re.search(b'sum=42', call.raw)[0].decode()}.")
        )(call)

    first = STRICT["anthropic"](player(CODEX_CALL))
    mock.script(
        first=lambda call: Reply.error(404, "down") if first.serial else first(call), second=second, small=summarise
    )
    chain = {"first": "anthropic", "second": "gemini"}
    config = {
        "providers": {name: provider(mock, name, it) for name, it in {**chain, "small": "openai-chat"}.items()},
        "routes": {"agent": [{"provider": name, "model": MODELS[dialect]} for name, dialect in chain.items()]},
        "auxiliary": {"compression": {"provider": "small", "model": "m"}},
    }
    with serving(tmp_path, config, WAYPOST_LOG="debug") as waypost:
        # Codex asks the server to compact only if the provider has this name.
        printed = codex(waypost.url, tmp_path, "agent", "model_auto_compact_token_limit = 10", name="OpenAI")
        assert "It printed sum=42." in printed
    assert mock.called() == ["first", "small", "first", "second"]
    # The prompt is the summariser's own, so Codex did not compact by itself.
    assert b"<transcript>" in mock.calls[1].raw
    assert "opened a WebSocket" in waypost.log()
