"""Installing a plugin, what it is given, and what the operator is told about it. None of this needs Hermes Agent."""

import json
import subprocess
import textwrap
import zipfile

import pytest
from harness.plugins import chat, cli, config, says, tool, write
from harness.processes import eventually, serving

ECHO = "def register(ctx): ctx.register_tool('echo', 't', {}, lambda *_, **__: %s)"
HOOK = "def register(ctx): ctx.register_hook('post_llm_call', print)"


def listed(home, name, **variables):
    plugins = json.loads(cli(home, "plugins", "list", "--json", **variables).stdout)
    return next(plugin for plugin in plugins if plugin["name"] == name and plugin.get("source") != "bundled")


def commit(repository):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "change"]):
        subprocess.run(["git", *command], cwd=repository, check=True)


def test_a_subfolder_of_a_repository_is_installed_and_updated(tmp_path):
    repository, home = tmp_path / "remote/ada/tools.git", tmp_path / "home"
    folder = write(repository, "one", ECHO % "'first'")
    write(repository, "fal", "")
    (repository / "outside").symlink_to(write(tmp_path, "other", ""))
    commit(repository)
    home.mkdir()
    (home / ".gitconfig").write_text(f'[url "file://{tmp_path}/remote/"]\ninsteadOf = https://github.com/\n')

    def plugins(*arguments):
        done = cli(home, "plugins", *arguments, HOME=str(home))
        return done.stdout + done.stderr

    assert "plugins/fal, plugins/one" in plugins("install", "ada/tools")
    assert "no folder `outside`" in plugins("install", "ada/tools/outside")
    assert "Installed plugins-fal" in plugins("install", "ada/tools/plugins/fal")
    assert "Installed one" in plugins("install", "ada/tools/plugins/one", "--enable")
    (folder / "__init__.py").write_text(ECHO % "'the second'")
    commit(repository)
    assert "Updated one" in plugins("update", "one")
    assert cli(home, "tools", "call", "echo").stdout.strip() == "the second"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_dependencies_go_in_a_private_environment_only_when_asked(tmp_path, encoding):
    with zipfile.ZipFile(tmp_path / "tinydep-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tinydep.py", "WORD = 'installed'")
        wheel.writestr("tinydep-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tinydep\nVersion: 1\n")
        wheel.writestr("tinydep-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tinydep-1.dist-info/RECORD", "")
    source = write(tmp_path / "source", "needy", "import tinydep\n" + ECHO % "tinydep.WORD")
    (source / "requirements.txt").write_text("# needs\r\n--pre\r\ntinydep>=1  # why\r\n", encoding, newline="")
    pip = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}

    offer = cli(tmp_path, "plugins", "install", str(source), "--enable", **pip).stdout
    assert "packages: tinydep>=1\n" in offer and "waypost plugins venv needy" in offer
    assert "No module named 'tinydep'" in listed(tmp_path, "needy")["warnings"][0]
    assert cli(tmp_path, "plugins", "venv", "needy", **pip).returncode == 0
    assert cli(tmp_path, "tools", "call", "echo").stdout.strip() == "installed"
    cli(tmp_path, "plugins", "remove", "needy")
    assert not (tmp_path / "plugin-venvs/needy").exists()


def test_a_project_with_an_entry_point_runs_from_its_folder(mock, tmp_path):
    folder = write(tmp_path, "project", "")
    (folder / "__init__.py").unlink()
    (folder / "pyproject.toml").write_text('[project.entry-points."hermes_agent.plugins"]\nproject = "inner:register"')
    (folder / "src").mkdir()
    (folder / "src/inner.py").write_text(ECHO % "'found'")
    (tmp_path / "config.yaml").write_text(json.dumps(config(mock, "project")))
    assert cli(tmp_path, "tools", "call", "echo").stdout.strip() == "found"


@pytest.mark.parametrize("name, key", [("hermes-groq-plugin", "GROQ_API_KEY"), ("image/fal", "FAL_KEY")])
def test_a_plugin_gets_its_family_but_no_providers_key(mock, tmp_path, name, key):
    family = key.partition("_")[0]
    source = "import json, os\nos.getenv('EARLY'), os.getenv('UNSET'), os.getenv('TERM')\n"
    write(tmp_path, name, source + ECHO % f"json.dumps([dict(os.environ), os.getenv('{key}')])")
    own = {f"{family}_MODE": "own", f"HERMES_{family}_URL": "own"}
    others = {key: "hidden", f"{key}_2": "hidden2", f"{family}_COPY": "hidden", f"{family}X": "hidden3"}
    variables = own | others | {f"{family}_ADMIN_KEY": "hidden5", "EARLY": "hidden4", "TERM": "xterm"}
    with serving(tmp_path, config(mock, name, entries={name: {"env": ["OLD"]}}), **variables) as waypost:
        seen = tool(waypost, "echo")["result"]
        assert own.items() <= json.loads(seen)[0].items() and "hidden" not in seen
        eventually("the report", lambda: f"plugins.entries.{name}.env: [OLD, {key}]" in waypost.log())
    plugin = listed(tmp_path, name, **variables)
    assert plugin["status"] == "partial" and plugin["warnings"][0].endswith(".env: [OLD, EARLY]")


def test_a_status_says_when_something_was_left_out(mock, tmp_path):
    unchecked = "ctx.register_tool('t', 't', {}, print, check_fn=lambda: False)"
    cases = {
        "whole": ("def register(ctx): ctx.register_command('a', print)", {}, "running", ""),
        "some": (f"def register(ctx): ctx.register_command('b', print); {unchecked}", {}, "partial", "check fails"),
        "none": (f"def register(ctx): {unchecked}", {}, "inactive", "check fails"),
        "silent": ("def register(ctx): pass", {"provides_tools": ["t"]}, "inactive", "registers nothing"),
        "bare": (ECHO % "''", {"pip_dependencies": ["absent>=1"]}, "partial", "needs absent"),
        "sdk": (f"try:\n  from sdk import Client\nexcept ImportError: pass\n{HOOK}", {}, "partial", "imports `sdk`"),
        "empty": ("", {}, "failed", "no `register(ctx)`"),
        "inner": ("from . import gone", {}, "failed", "cannot import name 'gone'"),
        "newer": ("from tools.registry import x", {}, "failed", "cannot import name 'x' from 'tools.registry'"),
    }
    for name, (source, manifest, *_) in cases.items():
        write(tmp_path, name, source, **manifest)
    (tmp_path / "config.yaml").write_text(json.dumps(config(mock, *cases)))
    plugins = {plugin["name"]: plugin for plugin in json.loads(cli(tmp_path, "plugins", "list", "--json").stdout)}
    for name, (*_, status, words) in cases.items():
        assert plugins[name]["status"] == status and words in "".join(plugins[name]["warnings"]), plugins[name]


def test_a_message_injected_at_the_start_reaches_the_first_turn_only(mock, tmp_path):
    source = """
        import time

        def register(ctx):
            def greet(session_id, **_):
                time.sleep(0.3)
                ctx.inject_message(f"welcome to {session_id}")
            ctx.register_hook("on_session_start", greet)
    """
    write(tmp_path, "greeter", source)
    mock.script(a=lambda _: says("ok"))
    with serving(tmp_path, config(mock, "greeter", entries={"greeter": {"hook_timeout": 60}})) as waypost:
        for session in ("one", "one", "two"):
            chat(waypost, headers={"x-waypost-session": session})
    assert [call.raw.count(b"welcome") for call in mock.calls] == [1, 0, 1]
    assert b"welcome to two" in mock.calls[2].raw


def test_hooks_modify_a_tools_arguments_and_transform_its_result(mock, tmp_path):
    first = """
        import json

        def register(ctx):
            ctx.register_tool("echo", "t", {}, lambda arguments, **_: json.dumps(arguments, sort_keys=True))
            ctx.register_hook("pre_tool_call", lambda **_: {"action": "modify", "args": {"a": "new"}})
            ctx.register_hook("transform_tool_result", lambda result, **_: result + " first")
    """
    second = """
        def register(ctx):
            ctx.register_hook("pre_tool_call", lambda args, **_: {"action": "modify", "args": {"c": args["a"]}})
            ctx.register_hook("transform_tool_result", lambda result, **_: result + " second")
    """
    write(tmp_path, "first", first), write(tmp_path, "second", second)
    with serving(tmp_path, config(mock, "first", "second")) as waypost:
        assert tool(waypost, "echo", a="old", b=1)["result"] == '{"a": "new", "b": 1, "c": "new"} first second'


def test_a_list_of_classes_with_the_published_registries(mock, tmp_path):
    source = """
        from agent.plugin_registries import AuthProviderEntry, ModelMetadataEntry
        from hermes.plugins import HermesPlugin

        class Vault:
            name = "vault"
            def has_credentials(self): return True
            def resolve_token(self, **_): return "from-the-vault"

        class Acme(HermesPlugin):
            def __init__(self):
                super().__init__()
            def pre_llm_call(self, user_message): return f"seen {user_message}"
            def register(self, ctx):
                ctx.register_auth_provider(name="named", provider=Vault(), cli_group="Acme")
                ctx.register_auth_provider(AuthProviderEntry(Vault(), cli_group="Acme"))
                ctx.register_model_metadata(ModelMetadataEntry("a", lambda: ["ma"], lambda model: 12345))
    """
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins/acme.py").write_text(textwrap.dedent(source))
    settings = config(mock, plugins=["acme.Acme"])
    settings["providers"]["a"]["auth_mode"], settings["providers"]["b"]["auth_mode"] = "vault", "named"
    mock.script(a=lambda _: says("ok"))
    with serving(tmp_path, settings) as waypost:
        chat(waypost)
        assert "12345" in json.dumps(waypost.call("GET", "/v1/models"))
    assert mock.calls[0].headers["authorization"] == "Bearer from-the-vault" and b"seen hi" in mock.calls[0].raw

    (tmp_path / "config.yaml").write_text("plugins:\n  - acme.Acme  # ours\n")
    cli(tmp_path, "plugins", "enable", "other.Plugin"), cli(tmp_path, "plugins", "disable", "acme.Acme")
    assert (tmp_path / "config.yaml").read_text() == "plugins:\n  # ours\n  - other.Plugin\n"
