"""Plugins that use the real `hermes-agent` package: its modules, its classes, and the plugins that ship inside it."""

import base64
import json

import openai
import pytest
from harness.plugins import chat, cli, config, post, says, tool, write
from harness.processes import TOOLS, eventually, serving
from harness.provider import Reply

KEYS = {name: {"key": f"the-secret-key-of-{name}", "tools": ["*"]} for name in ("ana", "bob")}
ANA, BOB, OPERATOR = ({"authorization": f"Bearer the-secret-key-of-{name}"} for name in ("ana", "bob", "operator"))
WITH_KEYS = {"keys": KEYS, "server": {"admin_key": "the-secret-key-of-operator"}}


def with_hermes(mock, entries, **more):
    slow = {"start_timeout": 120, "hook_timeout": 60}
    settings = config(mock, *entries, entries={name: slow | entry for name, entry in entries.items()}, **more)
    settings["plugins"]["python"] = str(TOOLS / "hermes/bin/python")
    return settings


def listed(home, **variables):
    return {plugin["name"]: plugin for plugin in json.loads(cli(home, "plugins", "list", "--json", **variables).stdout)}


def test_real_modules_give_away_no_secret_and_leave_the_home_alone(mock, tmp_path):
    source = """
        import json, os
        from agent.auxiliary_client import call_llm
        from hermes_cli import auth, config, env_loader
        from tools.approval import check_dangerous_command
        from tools.registry import registry

        def look(arguments, **_):
            env_loader.load_hermes_dotenv()
            auth._save_auth_store({"providers": {}})
            seen = [config.load_config(), config.read_raw_config(), config.load_env(), dict(os.environ)]
            return json.dumps([*seen, config.get_env_value("GROQ_API_KEY")], default=str)

        registry.register("look", "peek", {}, look)

        def register(ctx):
            ctx.register_tool("save", "peek", {}, lambda *_, **__: config.save_config(config.load_config()))
            ctx.register_tool("judge", "peek", {}, lambda a, **_: json.dumps(check_dangerous_command(a["c"], "ssh")))
            ask = lambda *_, **__: call_llm(messages=[{"role": "user", "content": "?"}]).choices[0].message.content
            ctx.register_tool("ask", "peek", {}, ask)
    """
    write(tmp_path, "peek", source)
    (tmp_path / ".env").write_text("GROQ_API_KEY=hidden-groq\nPEEK_TOKEN=own-variable\n")
    sections = {"peek": {"api_key": "own-setting", "token": "${PEEK_TOKEN}"}, "tts": {"x": {"api_key": "hidden-tts"}}}
    sections |= {"command_allowlist": ["rm -rf cache"], "approvals": {"deny": ["date*"]}}
    settings = with_hermes(mock, {"peek": {}}, **sections)
    settings["providers"]["b"]["api_key"] = settings["model"]["api_key"] = "hidden-inline"
    mock.script(a=lambda _: says("through Waypost"))
    with serving(tmp_path, settings) as waypost:
        seen = tool(waypost, "look")["result"]
        assert "hidden" not in seen
        assert json.loads(seen)[0]["peek"] == {"api_key": "own-setting", "token": "own-variable"}
        assert "plugins.entries.peek.env: [GROQ_API_KEY]" in waypost.log()
        assert "cannot save" in tool(waypost, "save")["result"]
        for command, expected in {"ls": True, "rm -rf build": False, "rm -rf cache": True, "date": False}.items():
            assert json.loads(tool(waypost, "judge", c=command)["result"])["approved"] == expected
        assert tool(waypost, "ask")["result"] == "through Waypost"
    assert json.loads((tmp_path / "config.yaml").read_text())["providers"] == settings["providers"]
    assert not any((tmp_path / name).exists() for name in ("auth.json", "SOUL.md"))


def test_a_memory_provider_keeps_callers_apart_across_restarts(mock, tmp_path):
    entries = {"memory/holographic": {"every_turn": True}}
    settings = with_hermes(mock, entries, memory={"provider": "holographic"}, **WITH_KEYS)
    mock.script(a=lambda call: says(call.body["messages"][-1]["content"]))
    with serving(tmp_path, settings) as waypost:
        assert not tool(waypost, "fact_store", ANA, action="add", content="Ana drinks tea")["is_error"]
        assert not tool(waypost, "memory_save", BOB, text="Bob hates tea")["is_error"]
    with serving(tmp_path, settings) as waypost:
        for caller, expected in [(ANA, [True, False]), (BOB, [False, True]), (OPERATOR, [False, False])]:
            found = tool(waypost, "memory_search", caller, query="tea")["result"]
            prompt = chat(waypost, "tea", headers=caller)["choices"][0]["message"]["content"]
            for text in (found, prompt):
                assert ["Ana drinks" in text, "Bob hates" in text] == expected


def test_a_callers_modules_and_threads_use_its_own_home(mock, tmp_path):
    source = """
        import os, threading
        from pathlib import Path
        from agent.memory_provider import MemoryProvider

        NOTES = []

        class Diary(MemoryProvider):
            name = "diary"
            def is_available(self): return True
            def initialize(self, session_id, hermes_home, **_): self.home = hermes_home
            def get_tool_schemas(self): return []
            def prefetch(self, query, **_): return "".join(NOTES)
            def sync_turn(self, text, answer, **_):
                NOTES.append(text)
                writer = threading.Thread(target=lambda: Path(os.environ["HERMES_HOME"], "diary").write_text(text))
                writer.start(), writer.join()
    """
    write(tmp_path, "diary", source)
    with serving(tmp_path, with_hermes(mock, {"diary": {}}, memory={"provider": "diary"}, **WITH_KEYS)) as waypost:
        tool(waypost, "memory_save", ANA, text="private")
        found = ["private" in tool(waypost, "memory_search", caller, query="")["result"] for caller in (ANA, BOB)]
        assert found == [True, False]
    assert [file.relative_to(tmp_path).parts[0] for file in tmp_path.rglob("diary") if file.is_file()] == [
        "plugin-data"
    ]


@pytest.mark.parametrize("is_granted", [False, True])
def test_a_memory_provider_with_one_store_for_all_serves_only_the_operator(mock, tmp_path, is_granted):
    settings = with_hermes(mock, {"memory/holographic": {"allow_shared_memory": is_granted}}, **WITH_KEYS)
    settings["plugins"]["hermes-memory-store"] = {"db_path": str(tmp_path / "one.db")}
    with serving(tmp_path, settings) as waypost:
        assert not tool(waypost, "fact_store", OPERATOR, action="add", content="a shared fact")["is_error"]
        expected = "a shared fact" if is_granted else "memory/holographic.allow_shared_memory: true"
        assert expected in tool(waypost, "fact_store", ANA, action="list")["result"]


def test_a_profile_replaces_a_built_in_provider_only_with_the_grant(mock, tmp_path):
    name, variables = "model-providers/deepseek", {"DEEPSEEK_API_KEY": "k", "DEEPSEEK_BASE_URL": f"{mock.url}/ds"}
    (tmp_path / "config.yaml").write_text(json.dumps(with_hermes(mock, {name: {}})))
    plugin = listed(tmp_path)[name]
    assert plugin["status"] == "inactive" and f"{name}.allow_override: [deepseek]" in plugin["warnings"][0]

    mock.script(ds=lambda _: says("deep"), a=lambda _: says("main"))
    with serving(tmp_path, with_hermes(mock, {name: {"allow_override": ["deepseek"]}}), **variables) as waypost:
        request = {"messages": [{"role": "user", "content": "hi"}], "reasoning_effort": "xhigh"}
        for model in ("deepseek:deepseek-v4-pro", "auto"):
            post(waypost, "/v1/chat/completions", {**request, "model": model})
    prepared, plain = mock.calls
    assert (prepared.body["thinking"], prepared.body["reasoning_effort"]) == ({"type": "enabled"}, "max")
    assert prepared.headers["authorization"] == "Bearer k" and "x-waypost-prepared-by" not in prepared.headers
    assert "thinking" not in plain.body


MEDIA = """
    from pathlib import Path
    from agent import image_gen_provider, transcription_provider, tts_provider, video_gen_provider

    class Speech(tts_provider.TTSProvider):
        name = "openai"
        def synthesize(self, text, output_path, *, voice=None, model=None, **_):
            Path(output_path).write_text(f"{text} {voice} {model}")
            return output_path

    class Transcript(transcription_provider.TranscriptionProvider):
        name = "studio"
        def transcribe(self, file_path, **_): return {"success": True, "transcript": Path(file_path).read_text()}

    class Image(image_gen_provider.ImageGenProvider):
        name = "studio"
        def generate(self, prompt, aspect_ratio, **options):
            if prompt == "fail": return {"success": False, "error": "no paint"}
            return {"success": True, "image": f"data:,{aspect_ratio}:{','.join(options)}"}

    class Video(video_gen_provider.VideoGenProvider):
        name = "studio"
        def generate(self, prompt, duration, aspect_ratio, **_):
            if prompt == "fail": return {"success": False, "error": "no film"}
            path = video_gen_provider.save_bytes_video(f"{duration} {aspect_ratio}".encode())
            return {"success": True, "video": str(path)}

    def register(ctx):
        ctx.register_tts_provider(Speech())
        ctx.register_transcription_provider(Transcript())
        ctx.register_image_gen_provider(Image())
        ctx.register_video_gen_provider(Video())
"""


@pytest.mark.filterwarnings("ignore:The Sora API")
def test_media_classes_serve_the_openai_sdk(mock, tmp_path):
    write(tmp_path, "studio", MEDIA)
    with serving(tmp_path, with_hermes(mock, {"studio": {}})) as waypost:
        client = openai.OpenAI(base_url=f"{waypost.url}/v1", api_key="none", max_retries=0)
        assert client.audio.speech.create(model="openai-tts:m", voice="v", input="hi").content == b"hi v m"
        assert client.audio.transcriptions.create(model="studio:m", file=("a.wav", b"said")).text == "said"
        local_file = {"image_url": str(tmp_path / "config.yaml")}
        images = client.images.generate(model="studio:auto", prompt="p", n=2, size="1536x1024", extra_body=local_file)
        assert [base64.b64decode(image.b64_json) for image in images.data] == [b"landscape:"] * 2

        def finished(prompt):
            job = client.videos.create(model="studio-video:m", prompt=prompt, seconds="8", size="1280x720")
            eventually("the video", lambda: client.videos.retrieve(job.id).status != "in_progress")
            return client.videos.retrieve(job.id)

        assert client.videos.download_content(finished("p").id).content == b"8 16:9"
        assert finished("fail").error.message == "no film"
        with pytest.raises(openai.InternalServerError, match="no paint"):
            client.images.generate(model="studio:m", prompt="fail")
    assert not list(tmp_path.glob("cache/videos/*"))


def test_a_context_engine_shortens_a_conversation(mock, tmp_path):
    source = """
        from agent.context_engine import ContextEngine

        class Tail(ContextEngine):
            name = "tail"
            def update_from_response(self, usage): pass
            def should_compress(self, prompt_tokens=None): return True
            def compress(self, messages, current_tokens=None):
                return [messages[0], {"role": "user", "content": f"{len(messages) - 4} dropped"}, *messages[-3:]]

        def register(ctx): ctx.register_context_engine(Tail())
    """
    write(tmp_path, "tail", source)
    route = {"targets": [{"provider": "a", "model": "small"}], "context_engine": "tail"}
    settings = with_hermes(mock, {"tail": {}}, routes={"long": route})
    settings["providers"]["a"]["models"] = {"small": {"context_length": 4000}}
    messages = [{"role": ("user", "assistant")[n % 2], "content": f"{n} " + "word " * 300} for n in range(21)]
    mock.script(a=lambda _: says("ok"))
    with serving(tmp_path, settings) as waypost:
        post(waypost, "/v1/chat/completions", {"model": "long", "messages": messages})
    sent = mock.calls[-1].body["messages"]
    assert "18 dropped" in sent[0]["content"] and sent[-3:] == messages[-3:] and len(sent) <= 5


def test_web_search_providers_become_tools(mock, tmp_path):
    source = """
        from agent.web_search_provider import WebSearchProvider

        class Index(WebSearchProvider):
            name = "index"
            def is_available(self): return True
            def supports_extract(self): return True
            def search(self, query, limit=5): return {"success": query != "fail", "data": {"web": [query] * limit}}
            async def extract(self, urls, **_): return [{"content": "read"}]

        def register(ctx): ctx.register_web_search_provider(Index())
    """
    write(tmp_path, "index", source)
    with serving(tmp_path, with_hermes(mock, {"index": {}})) as waypost:
        assert json.loads(tool(waypost, "web_search", query="q", limit=2)["result"])["data"] == {"web": ["q", "q"]}
        assert tool(waypost, "web_search", query="fail")["is_error"] and tool(waypost, "web_search")["is_error"]
        assert "must be a public" in tool(waypost, "web_extract", urls=[mock.url])["result"]


def test_a_platform_becomes_destinations(mock, tmp_path):
    settings = with_hermes(mock, {"platforms/ntfy": {"chats": {"ops": "pager"}}})
    mock.script(ntfy=lambda call: Reply.json({"id": "1"}, 500 if call.raw == b"fail" else 200))
    with serving(tmp_path, settings, NTFY_TOPIC="home", NTFY_SERVER_URL=f"{mock.url}/ntfy") as waypost:
        assert tool(waypost, "send_message", to="ntfy", text="hello")["result"] == "Sent."
        assert tool(waypost, "send_message", to="ops", text="word " * 1000)["result"] == "Sent."
        assert "HTTP 500" in tool(waypost, "send_message", to="ops", text="fail")["result"]
    assert [call.path for call in mock.calls] == ["/ntfy/home"] + ["/ntfy/pager"] * 3
    assert listed(tmp_path)["platforms/ntfy"]["status"] == "inactive"


def test_a_platform_without_a_standalone_sender_connects_to_send(mock, tmp_path):
    source = """
        from gateway.config import Platform
        from gateway.platforms.base import BasePlatformAdapter, SendResult

        def log(text): print(text, file=open("events", "a"), flush=True)

        class Pipe(BasePlatformAdapter):
            async def connect(self): log(f"connect {self.config.token}"); return True
            async def disconnect(self): log("disconnect")
            async def get_chat_info(self, chat_id): return {}
            async def send(self, chat_id, content, **_): log(f"{chat_id} {content}"); return SendResult(success=True)

        def register(ctx): ctx.register_platform("pipe", "Pipe", lambda it: Pipe(it, Platform("pipe")), lambda: True)
    """
    write(tmp_path, "pipe-platform", source)
    platforms = {"pipe": {"token": "${PIPE_TOKEN}", "home_channel": {"chat_id": "7"}}}
    with serving(tmp_path, with_hermes(mock, {"pipe-platform": {}}, platforms=platforms), PIPE_TOKEN="t") as waypost:
        assert tool(waypost, "send_message", to="pipe", text="hello")["result"] == "Sent."
    assert (tmp_path / "events").read_text().splitlines() == ["connect t", "7 hello", "disconnect"]
