"""The example plugins, those that ship with Hermes Agent, and everything that a Python plugin can register."""

import json
import re
import shutil

from harness.plugins import EXAMPLES, chat, cli, config, example, post, says, tool, write
from harness.processes import TOOLS, eventually, run, serving
from harness.provider import Reply

CALLS = [{}, {"tool": "~/.ssh/id_ed25519"}, {"tool": "audit_summary"}]


def audited(home):
    lines = (home / "audit.jsonl").read_text().splitlines()
    return [(call["tool"], call["status"]) for call in map(json.loads, lines)]


def test_the_audit_log_gives_the_same_results_under_hermes(mock, tmp_path):
    def agent_model(call):
        done = sum(message["role"] == "tool" for message in call.body["messages"])
        message, reason = {"content": "Done."}, "stop"
        if done < len(CALLS):
            function = {"name": "audit_summary", "arguments": json.dumps(CALLS[done])}
            message = {"tool_calls": [{"index": 0, "id": f"call_{done}", "type": "function", "function": function}]}
            reason = "tool_calls"
        choice = {"index": 0, "delta": {"role": "assistant", **message}, "finish_reason": reason}
        return Reply.events([{"id": "c", "created": 1, "model": "m", "choices": [choice]}], end="data: [DONE]\n\n")

    mock.script(a=agent_model, api=Reply.error(404, "not Ollama"))
    hermes = tmp_path / ".hermes"
    example(hermes, "audit-log")
    settings = {
        "model": {"provider": "custom", "default": "agent", "base_url": f"{mock.url}/a/v1", "api_key": "unused"},
        "security": {"allow_lazy_installs": False, "tirith_enabled": False},
        "model_catalog": {"enabled": False},
        "plugins": {"enabled": ["audit-log"]},
    }
    (hermes / "config.yaml").write_text(json.dumps(settings))
    run([TOOLS / "hermes/bin/hermes", "-z", "audit"], tmp_path)
    messages = max((call.body.get("messages", []) for call in mock.calls), key=len)
    theirs = [json.loads(message["content"]) for message in messages if message["role"] == "tool"]

    example(tmp_path, "audit-log")
    ours = []
    with serving(tmp_path, settings) as waypost:
        for arguments in CALLS:
            answer = post(waypost, "/v1/tools/audit_summary", arguments)
            ours.append({"error": answer["error"]["message"]} if "error" in answer else json.loads(answer["result"]))
            eventually("the call in the log", lambda: len(audited(tmp_path)) == len(ours))
        assert json.loads(post(waypost, "/v1/commands/audit", {})["result"]) == {"ok": 2, "blocked": 1}
    assert ours == theirs == [{}, {"error": "Tools may not touch .ssh/"}, {"ok": 1, "blocked": 1}]
    assert audited(tmp_path) == audited(hermes)


def test_plugins_that_ship_with_hermes(mock, tmp_path):
    (bundled,) = TOOLS.glob("hermes/lib/*/site-packages/plugins")
    for name in ["disk-cleanup", "model-providers/gmi"]:
        shutil.copytree(bundled / name, tmp_path / "plugins" / name)
    profile = tmp_path / "plugins/model-providers/gmi/__init__.py"
    profile.write_text(re.sub("(?i)gmi", "lab", profile.read_text()))
    mock.script(lab=says("hello"))
    settings = config(mock, "disk-cleanup", "model-providers/gmi")
    with serving(tmp_path, settings, lab_API_KEY="key-of-lab", lab_BASE_URL=f"{mock.url}/lab/v1") as waypost:
        assert "status" in post(waypost, "/v1/commands/disk-cleanup", {"arguments": "help"})["result"]
        assert "choices" in chat(waypost, model="lab:m"), waypost.log()
    assert mock.calls[0].headers["authorization"] == "Bearer key-of-lab"


def test_the_classifier(mock, tmp_path):
    example(tmp_path, "triage")
    with serving(tmp_path, config(mock, "triage")) as waypost:
        for said, expected in [
            ('```json\n{"kind": "bug", "urgent": true}\n```', '{"kind": "bug", "urgent": true, "model": "ma"}'),
            ('{"kind": "rant", "urgent": true}', "does not fit the schema at `/kind`"),
            ("It is a bug.", "is not JSON"),
        ]:
            mock.script(a=says(said))
            assert expected in tool(waypost, "triage", text="It crashes")["result"]
    assert mock.calls[0].body["response_format"]["json_schema"]["schema"]["required"] == ["kind", "urgent"]


def test_the_plugin_in_javascript(mock, tmp_path):
    assert cli(tmp_path, "plugins", "install", EXAMPLES / "world-clock").returncode == 0
    mock.script(a=says("hello"))
    with serving(tmp_path, config(mock, "world-clock")) as waypost:
        assert re.search("GMT\\+9|JST", tool(waypost, "time_in", zone="Asia/Tokyo")["result"])
        assert tool(waypost, "time_in", zone="Atlantis")["is_error"]
        chat(waypost)
    assert "Today is 20" in json.dumps(mock.calls[0].body["messages"])


def test_a_new_plugin_works_and_ignores_modules_in_the_current_folder(tmp_path):
    (tmp_path / "json.py").write_text("raise SystemExit('not this one')")
    cli(tmp_path, "plugins", "new", "hello")
    cli(tmp_path, "plugins", "enable", "hello")
    assert "Hello, Ada!" in cli(tmp_path, "tools", "call", "greet", '{"name": "Ada"}').stdout


def test_an_entry_point_is_listed_without_being_imported(tmp_path):
    (tmp_path / "site/packaged-1.dist-info").mkdir(parents=True)
    (tmp_path / "site/packaged-1.dist-info/METADATA").write_text("Name: packaged\nVersion: 1\n")
    (tmp_path / "site/packaged-1.dist-info/entry_points.txt").write_text(
        "[hermes_agent.plugins]\npackaged = packaged\n"
    )
    (tmp_path / "site/packaged.py").write_text("open('imported', 'w')\ndef register(ctx): pass\n")
    site = {"PYTHONPATH": str(tmp_path / "site")}
    assert re.search("packaged +disabled +entry point", cli(tmp_path, "plugins", **site).stdout)
    cli(tmp_path, "plugins", "enable", "packaged", **site)
    assert not (tmp_path / "imported").exists()
    assert re.search("packaged +running", cli(tmp_path, "plugins", "list", **site).stdout)


def test_what_is_missing_is_a_status(mock, tmp_path):
    cases = {
        "needy": ("import not_installed", "failed", "No module named 'not_installed'; install it for"),
        "hermetic": ("import tools.approval", "failed", "tools.approval is a part of Hermes Agent"),
        "partial": ("def register(ctx): ctx.register_browser_provider(1)", "inactive", "is not supported"),
        "hooked": ("def register(ctx): ctx.register_hook('pre_verify', print)", "inactive", "no hook `pre_verify`"),
        "elsewhere": ("", "failed", "cannot run python0"),
    }
    for name, (source, *_) in cases.items():
        write(tmp_path, name, source, **({} if source else {"python": "python0"}))
    (tmp_path / "config.yaml").write_text(json.dumps(config(mock, *cases)))
    listed = {plugin["name"]: plugin for plugin in json.loads(cli(tmp_path, "plugins", "list", "--json").stdout)}
    for name, (_, status, words) in cases.items():
        assert listed[name]["status"] == status and words in listed[name]["warnings"][0]


def test_a_subcommand_has_the_terminal_and_the_model(mock, tmp_path):
    source = """
        def register(ctx):
            def ask(args):
                print(args.prefix, ctx.llm.complete([{"role": "user", "content": input("Say: ")}]).text)
            ctx.register_cli_command("ask", "Ask", lambda parser: parser.add_argument("--prefix"), ask)
    """
    write(tmp_path, "asker", source)
    (tmp_path / "config.yaml").write_text(json.dumps(config(mock, "asker")))
    mock.script(a=lambda call: says(call.body["messages"][0]["content"].upper()))
    assert cli(tmp_path, "ask", "--prefix", "=>", stdin="hi\n").stdout == "Say: => HI\n"
    assert "usage: waypost ask" in cli(tmp_path, "ask", "--help").stdout
    assert cli(tmp_path, "ask", "--wrong").returncode == 2


PROVIDERS = """
    import json
    from pathlib import Path

    class Vault:
        def has_credentials(self): return True
        async def resolve(self): return "token-of-vault"

    class Empty:
        def has_credentials(self): return False

    class Models:
        def list_models(self): return ["parrot"]
        def get_context_length(self, model): return 4321

    def send(request):
        text = json.loads(request.body)["messages"][-1]["content"]
        def events():
            for delta, reason in [({"content": word}, None) for word in text.split()] + [({}, "stop")]:
                choice = {"index": 0, "delta": delta, "finish_reason": reason}
                yield "data: %s\\n\\n" % json.dumps({"choices": [choice]})
        return 200, {"content-type": "text/event-stream"}, events()

    def register(ctx):
        url = ctx.settings["url"]
        ctx.register_auth_provider("vault", Vault())
        ctx.register_auth_provider("empty", Empty())
        ctx.register_provider("guarded", base_url=url, auth_mode="vault")
        ctx.register_provider("locked", base_url=url, auth_mode="empty")
        ctx.register_provider("pooled", base_url=url)
        ctx.register_credential_source("safe", "pooled", lambda: "key-from-safe")
        ctx.register_transport("echo", send)
        ctx.register_provider("echo", base_url="echo://local", key_optional=True, unlisted=True)
        ctx.register_model_metadata("echo", Models())
        ctx.register_skill("self", Path(__file__), "Its own source")
"""


def test_providers_credentials_transports_metadata_and_skills(mock, tmp_path):
    write(tmp_path, "lab", PROVIDERS)
    mock.script(lab=says("hello"))
    settings = config(mock, "lab", entries={"lab": {"url": f"{mock.url}/lab/v1"}})
    settings["providers"]["echo"] = {"default_model": "parrot"}
    with serving(tmp_path, settings) as waypost:
        for provider in ["guarded", "pooled"]:
            assert "choices" in chat(waypost, model=f"{provider}:m")
        assert "empty: it has no credential" in chat(waypost, model="locked:m")["error"]["message"]
        assert chat(waypost, "one two", "echo:parrot")["choices"][0]["message"]["content"] == "onetwo"
        assert "4321" in json.dumps(waypost.call("GET", "/v1/models"))
        assert "class Vault" in waypost.call("GET", "/v1/skills/lab:self")["text"]
    assert [call.headers["authorization"] for call in mock.calls] == ["Bearer token-of-vault", "Bearer key-from-safe"]


def test_a_tool_is_dispatched_only_for_a_caller(mock, tmp_path):
    source = """
        import concurrent.futures

        def register(ctx):
            def stray(args, **_):
                with concurrent.futures.ThreadPoolExecutor() as pool:
                    return pool.submit(ctx.dispatch_tool, "secret", {}).result()
            ctx.register_tool("stray", "t", {}, stray)
            ctx.register_tool("secret", "t", {}, lambda args, **_: "for the operator")
    """
    write(tmp_path, "stray", source)
    with serving(tmp_path, config(mock, "stray")) as waypost:
        assert "a tool runs only for a caller" in tool(waypost, "stray")["result"]


def test_dispatch_and_injection(mock, tmp_path):
    source = """
        def register(ctx):
            async def relay(args, **_):
                return ctx.dispatch_tool(args["to"], args)
            ctx.register_tool("relay", "t", {}, relay, is_async=True)
            ctx.register_tool("note", "t", {}, lambda args, **_: str(ctx.inject_message("The build is done.")))
    """
    write(tmp_path, "relay", source)
    example(tmp_path, "audit-log")
    mock.script(a=says("hello"))
    session = {"x-waypost-session": "s1"}
    with serving(tmp_path, config(mock, "relay", "audit-log")) as waypost:
        assert tool(waypost, "relay", to="note")["result"] == "False"
        assert tool(waypost, "relay", session, to="note")["result"] == "True"
        assert "nested 4 deep" in tool(waypost, "relay", to="relay")["result"]
        for headers in [{"x-waypost-session": "s2"}, session, session]:
            chat(waypost, headers=headers)
    assert [b"The build is done." in call.raw for call in mock.calls] == [False, True, False]
    assert audited(tmp_path)[:2] == [("note", "ok"), ("relay", "ok")]
