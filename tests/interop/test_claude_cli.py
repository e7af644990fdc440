"""The real Claude Code CLI as a provider, with the mock in Anthropic's place."""

import json
import shutil

import openai
import pytest
from harness.plugins import config, says
from harness.processes import TOOLS, serving
from harness.provider import Reply
from harness.strict.base import Move
from harness.strict.messages import StrictMessages

CLAUDE = TOOLS / "node/node_modules/.bin/claude"


def saying(text, *calls):
    """The CLI sends fields that the SDK's types lack, so only the strict mock's answers are used."""
    return lambda call: StrictMessages().answer(call, Move(text, calls))


def with_cli(mock, home, **settings):
    env = {"ANTHROPIC_BASE_URL": f"{mock.url}/anthropic", "ANTHROPIC_API_KEY": "key-for-the-cli"}
    section = {"command": str(CLAUDE), "env": env | {"DISABLE_TELEMETRY": "1", "DISABLE_AUTOUPDATER": "1"}, **settings}
    fallback = [{"provider": "b", "model": "mb"}]
    return serving(
        home, config(mock, model={"provider": "claude-cli"}, fallback_providers=fallback, claude_cli=section)
    )


def ask(waypost, *turns, session=None, system="Be brief.", **options):
    messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(turns)]
    client = openai.OpenAI(base_url=f"{waypost.url}/v1", api_key="unused", max_retries=0)
    return client.chat.completions.create(
        model="auto",
        messages=[{"role": "system", "content": system}, *messages],
        extra_headers={"x-waypost-session": session} if session else {},
        **options,
    )


def heard(mock):
    """The last request's turns, each as `role: words`."""

    def words(content):
        return content if isinstance(content, str) else " ".join(it["text"] for it in content if "text" in it)

    return [f"{it['role']}: {words(it['content'])}" for it in mock.calls[-1].body["messages"] if it["role"] != "system"]


def test_it_streams_and_a_prompt_is_only_text(mock, tmp_path):
    (tmp_path / "note.txt").write_text("private words")
    (tmp_path / "CLAUDE.md").write_text("private words")
    mock.script(anthropic=saying("Hello."))
    with with_cli(mock, tmp_path) as waypost:
        prompt = f"/cost @{tmp_path}/note.txt $(id)"
        chunks = list(ask(waypost, prompt, stream=True, stream_options={"include_usage": True}))
    assert "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices) == "Hello."
    assert (chunks[-1].usage.prompt_tokens, chunks[-1].usage.completion_tokens) == (20, 9)
    [call] = mock.calls
    assert heard(mock) == [f"user: \u200b{prompt}"] and b"private words" not in call.raw
    assert not call.body.get("tools") and call.body["system"][-1]["text"] == "Be brief."


def test_a_session_continues_one_conversation(mock, tmp_path):
    mock.script(anthropic=saying("Noted."), b=says("From b."))
    with with_cli(mock, tmp_path) as waypost:
        assert ask(waypost, "one", session="s").choices[0].message.content == "Noted."
        ask(waypost, "one", "Noted.", "two", session="s", system="Be kind.")
        assert heard(mock) == ["user: one", "assistant: Noted.", "user: two"]
        assert mock.calls[-1].body["system"][-1]["text"] == "Be kind."
        ask(waypost, "alone", session="other")
        assert heard(mock) == ["user: alone"]

        mock.answers["anthropic"] = Reply.error(529, "overloaded")
        assert ask(waypost, "lost", session="s").choices[0].message.content == "From b."
        mock.answers["anthropic"] = saying("Noted.")
        ask(waypost, "three", session="s")
        assert heard(mock)[2:] == ["user: two", "assistant: Noted.", "user: three"]

        # If the CLI missed a turn or has lost the session, it gets the history as a transcript in the prompt.
        ask(waypost, "one", "From b.", "four", session="s")
        assert heard(mock) == ["user: The conversation so far: [user] one [assistant] From b. [user] four"]
        shutil.rmtree(tmp_path / ".claude/projects")
        ask(waypost, "one", "Noted.", "five", session="s")
        assert heard(mock) == ["user: The conversation so far: [user] one [assistant] Noted. [user] five"]


def test_only_the_listed_tools_run(mock, tmp_path):
    calls = [("Bash", {"command": "printf sum=%d 0x2a"}), ("Bash", {"command": "touch made"})]
    mock.script(anthropic=lambda call: (saying("Done.") if mock.calls[1:] else saying("Running.", *calls))(call))
    with with_cli(mock, tmp_path, tools=["Bash(printf *)"]) as waypost:
        answer = ask(waypost, "add")
    [choice] = answer.choices
    assert (choice.message.content, choice.message.tool_calls, choice.finish_reason) == (
        "Running.\n\nDone.",
        None,
        "stop",
    )
    assert [tool["name"] for tool in mock.calls[0].body["tools"]] == ["Bash"]
    assert b"sum=42" in mock.calls[1].raw and not (tmp_path / "claude-cli/made").exists()
    assert answer.usage.completion_tokens == 18


def test_its_failures_are_classified_and_a_cut_answer_is_no_success(mock, tmp_path):
    def cut(call):
        whole = saying("Half")(call)
        return Reply(whole.content.partition(b"event: message_delta")[0], headers=whole.headers)

    with with_cli(mock, tmp_path) as waypost:
        for status, message, outcome in [
            (429, "slow down", "rate_limited"),
            (401, "key-for-the-cli is wrong", "bad_credential"),
            (400, "prompt is too long: 300000 tokens > 200000 maximum", "context"),
        ]:
            mock.script(anthropic=Reply.error(status, message), b=Reply.error(404, "gone"))
            with pytest.raises(openai.APIStatusError) as raised:
                ask(waypost, "hi")
            told = json.dumps(raised.value.body)
            assert outcome in told and "key-for-the-cli" not in told
            waypost.forget_failures()

        mock.script(anthropic=cut)
        with pytest.raises(openai.APIError, match="Claude Code failed"):
            list(ask(waypost, "hi", stream=True))
