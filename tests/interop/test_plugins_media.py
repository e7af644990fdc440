"""Media providers and context engines from a Python plugin. Two of the plugins are examples from the manual."""

import io
import re
import wave
from pathlib import Path

import openai
import pytest
from harness import plugins
from harness.processes import serving
from harness.provider import Reply

STUDIO = """
    def register(ctx):
        def hear(request):
            [file] = request.files
            return {"text": f"{request.operation} {request.model} {file.name} {file.data.hex()}"}

        def film(request):
            if request.operation == "video_content":
                return "video/mp4", request.fields["id"].encode()
            return {"id": "reel-1", "status": "queued" if request.operation == "video" else "completed"}

        def think(passages, room):
            return 1, ctx.llm.complete([{"role": "user", "content": passages[0].text[:9]}]).text

        ctx.register_media_provider("studio", "transcription", hear)
        ctx.register_media_provider("studio", "video_gen", film)
        ctx.register_media_provider("studio", "image_gen", lambda request: 1 / 0)
        ctx.register_media_provider("openai", "tts", lambda request: ("audio/wav", b"taken over"))
        ctx.register_context_engine("thinker", think)
        ctx.register_context_engine("greedy", lambda passages, room: (len(passages), "everything"))
"""
HISTORY = [{"role": role, "content": text} for role, text in [("user", "x" * 9000), ("assistant", "y"), ("user", "z")]]


def from_the_manual(page):
    return re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs" / page).read_text(), re.S)[-1]


@pytest.fixture(scope="module")
def waypost(mock, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    sources = {"studio": STUDIO, "tone": from_the_manual("media.md"), "forgetful": from_the_manual("context.md")}
    for name, source in sources.items():
        plugins.write(home, name, source)
    routes = {name: {"targets": ["b:mb"], "context_engine": name} for name in ["forgetful", "thinker", "greedy"]}
    routes |= {"voice": ["studio:s", "tone:t"], "draw": ["studio:s", "a:ma"]}
    with serving(home, plugins.config(mock, *sources, routes=routes)) as waypost:
        yield waypost


@pytest.fixture
def client(waypost):
    return openai.OpenAI(base_url=f"{waypost.url}/v1", api_key="none", max_retries=0)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_plugin_makes_each_kind_of_media_and_stands_in_a_chain(waypost, client, mock):
    sound = client.audio.speech.create(model="voice", voice="any", input="hi").content
    with wave.open(io.BytesIO(sound)) as file:
        assert file.getnframes() == 720
    heard = client.audio.translations.create(model="studio:s", file=("a.wav", b"\x00\xff"))
    assert heard.text == "translation s a.wav 00ff"

    video = client.videos.create(model="studio:s", prompt="a cat")
    assert client.videos.retrieve(video.id).status == "completed"
    assert client.videos.download_content(video.id).content == b"reel-1"

    mock.script(a=Reply.json({"data": [{"b64_json": "QQ=="}]}))
    drawn = client.images.with_raw_response.generate(model="draw", prompt="a cat")
    assert (drawn.headers["x-waypost-attempts"], drawn.parse().data[0].b64_json) == ("2", "QQ==")

    assert "serves media, not chat" in plugins.chat(waypost, model="studio:s")["error"]["message"]
    assert "`openai` is left out" in waypost.log()


def test_a_plugin_shortens_a_conversation_but_never_loses_its_last_turn(client, mock):
    too_long = Reply.error(400, "This model's maximum context length is 1000 tokens.")
    mock.script(a=plugins.says("a thought"), b=lambda call: too_long if len(call.raw) > 4000 else plugins.says("ok"))
    for engine, summary in [("forgetful", "2 passages were left out."), ("thinker", "a thought")]:
        assert client.chat.completions.create(model=engine, messages=HISTORY).choices[0].message.content == "ok"
        first, *_, last = mock.calls[-1].body["messages"]
        assert first["content"].endswith(summary) and last == HISTORY[-1]
    with pytest.raises(openai.BadRequestError, match="must replace some turns, and not the last"):
        client.chat.completions.create(model="greedy", messages=HISTORY)


def test_a_key_with_a_budget_uses_a_plugins_provider_only_at_a_declared_price(mock, tmp_path):
    source = """
        import json
        from types import SimpleNamespace

        def send(request):
            choice = {"index": 0, "message": {"role": "assistant", "content": "hi"}, "finish_reason": "stop"}
            return 200, {"content-type": "application/json"}, json.dumps({"choices": [choice]}).encode()

        def register(ctx):
            for name in ["unpriced", "configured", "declared"]:
                ctx.register_media_provider(name, "image_gen", lambda request: {"data": [{"b64_json": "QQ=="}]})
            ctx.register_model_metadata("declared", SimpleNamespace(list_models=lambda: {"m": {"cost": {"unit": 0.1}}}))
            ctx.register_transport("relay", send)
            ctx.register_provider("relayed", base_url="relay://it", key_optional=True)
            ctx.register_provider("keyless", base_url=ctx.settings["url"], key_optional=True)
            ctx.register_provider("own", base_url="relay://it", key_optional=True, kind="local")
    """
    plugins.write(tmp_path, "shop", source)
    mock.script(a=plugins.says("hi"))
    capped = {"key": "key-with-a-budget-0", "budget": {"usd": 5, "per": "day"}}
    keys = {"capped": capped, "open": {"key": "key-with-no-budget-0"}}
    settings = plugins.config(mock, "shop", entries={"shop": {"url": f"{mock.url}/a/v1"}}, keys=keys)
    settings["providers"]["configured"] = {"cost": {"unit": 0.1}}
    with serving(tmp_path, settings) as waypost:

        def refusals(key):
            headers, path = {"x-api-key": keys[key]["key"]}, "/v1/images/generations"
            answers = {
                name: plugins.post(waypost, path, {"model": f"{name}:m", "prompt": "p"}, headers)
                for name in ["unpriced", "configured", "declared"]
            } | {name: plugins.chat(waypost, "hi", f"{name}:m", headers) for name in ["relayed", "keyless", "own"]}
            return {name: answer["error"]["code"] for name, answer in answers.items() if "error" in answer}

        assert refusals("capped") == dict.fromkeys(["unpriced", "relayed", "keyless"], "price_unknown")
        assert refusals("open") == {}
