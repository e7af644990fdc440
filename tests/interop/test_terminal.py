"""The terminal tool, through a real sshd, a real bubblewrap sandbox, and plugins' backends."""

import getpass
import json
import os
import re
import socket
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness.plugins import cli, config, says, tool, write
from harness.processes import eventually, free_port, running, serving
from harness.provider import Reply
from test_plugins_hermes import ANA, BOB, WITH_KEYS, with_hermes

SECRETS = {"OPENAI_API_KEY": "sk-the-providers-secret"}
# sshd wants its empty folder under /run, so it gets a /run of its own.
SSHD = 'mount -t tmpfs none /run && mkdir -m 755 /run/sshd && exec /usr/sbin/sshd -D -e -f "$0"'


@pytest.fixture(scope="module")
def ssh(tmp_path_factory):
    if Path("/proc/self/uid_map").read_text().split()[2] == "1":
        pytest.skip("sshd needs real root, since it switches to an unprivileged user")
    folder, port = tmp_path_factory.mktemp("ssh server"), free_port()
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    lines = [f"ListenAddress 127.0.0.1:{port}", f'HostKey "{folder}/host"', f'AuthorizedKeysFile "{folder}/user.pub"']
    lines += ["StrictModes no", "PidFile none", "PasswordAuthentication no", "UsePAM yes", "AcceptEnv *"]
    lines += [f'SetEnv "HOME={folder}"']
    (folder / "sshd_config").write_text("\n".join(lines))
    with running(["unshare", "--mount", "sh", "-c", SSHD, folder / "sshd_config"], folder):
        eventually("sshd", lambda: socket.create_connection(("127.0.0.1", port))).close()
        files = {"ssh_key": str(folder / "user"), "ssh_known_hosts": str(folder / "known")}
        yield {"backend": "ssh", "ssh_host": "127.0.0.1", "ssh_port": port, "ssh_user": getpass.getuser(), **files}


@pytest.fixture(params=["ssh", "bubblewrap"])
def terminal(request, tmp_path_factory):
    backend = request.getfixturevalue("ssh") if request.param == "ssh" else {"backend": "bubblewrap"}
    return {**backend, "cwd": str(tmp_path_factory.mktemp("it's work"))}


def run(waypost, command, headers=None, **more):
    return json.loads(tool(waypost, "terminal", headers, command=command, **more)["result"])


def runs(command):
    function = {"name": "terminal", "arguments": json.dumps({"command": command})}
    message = {"role": "assistant", "tool_calls": [{"id": "t", "type": "function", "function": function}]}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
    return Reply.json({"id": "c", "created": 1, "model": "m", "choices": [choice]})


def obedient(call):
    """Runs the command that the first message has between backticks, and answers with its result."""
    first, last = call.body["messages"][0], call.body["messages"][-1]
    return says(last["content"]) if last["role"] == "tool" else runs(first["content"].split("`")[1])


def job(prompt, **more):
    return {"schedule": "@yearly", "prompt": prompt, "tools": ["terminal"], **more}


def git(folder, *arguments):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def repository(folder):
    git(folder, "init", "-q")
    (folder / "notes").write_text("base\n")
    (folder / ".gitignore").write_text("*.log\n")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "base")
    return folder


def is_running(word):
    return subprocess.run(["pgrep", "-f", word], capture_output=True).returncode == 0


def with_skill(home, text):
    source = "def register(ctx): ctx.register_skill('where', ctx.manifest.path + '/where/SKILL.md')"
    folder = write(home, "kit", source) / "where"
    folder.mkdir()
    (folder / "SKILL.md").write_text(text)
    return folder


def test_a_skill_runs_a_command_through_sshd(mock, tmp_path, ssh):
    with_skill(tmp_path, "To see where you are, run `echo $SSH_CONNECTION`.")
    jobs = {"where": job("Where are you?", skills=["kit:where"]), "bare": job("Run `true`", tools=[])}
    (tmp_path / "config.yaml").write_text(json.dumps(config(mock, "kit", terminal=ssh, cron={"jobs": jobs})))
    mock.script(a=obedient)
    result = json.loads(cli(tmp_path, "cron", "run", "where").stdout)
    assert result["output"].endswith(f"127.0.0.1 {ssh['ssh_port']}\n") and result["exit_code"] == 0
    assert "no tool of that name" in cli(tmp_path, "cron", "run", "bare").stdout


def test_an_unknown_host_key_is_the_backends_failure(mock, tmp_path, ssh):
    with serving(tmp_path, config(mock, terminal={**ssh, "ssh_known_hosts": "/dev/null"})) as waypost:
        assert "Host key verification failed" in run(waypost, "true")["error"]


def test_commands_stay_text_and_are_bounded(mock, tmp_path, terminal):
    with serving(tmp_path, config(mock, terminal=terminal), **SECRETS) as waypost:
        text = 'it\'s "$HOME" \\n \\c %s `x` !! é😀\n  second'
        assert run(waypost, f"cat <<'END'\n{text}\nEND")["output"] == text + "\n"
        for code in (1, 255):
            assert run(waypost, f"echo no >&2; cat; exit {code}") == {
                "output": "no\n",
                "exit_code": code,
                "error": None,
            }
        run(waypost, "mkdir -- '-a $(b)'")
        assert run(waypost, "pwd", workdir="-a $(b)")["output"] == f"{terminal['cwd']}/-a $(b)\n"
        assert run(waypost, "echo ran", workdir="missing")["exit_code"] == 126
        assert "secret" not in run(waypost, "env; cat /proc/$PPID/environ")["output"]

        flood = run(waypost, "echo first; yes | head -c 5000000; printf '\\377last'")["output"]
        assert flood.startswith("first") and flood.endswith("last") and "left out" in flood and len(flood) < 50_000
        word = uuid.uuid4().hex
        late = run(waypost, f"echo begun; (exec -a {word} sleep 100) & sleep 100", timeout=5)
        assert (late["output"], late["exit_code"]) == ("begun\n", 124)
        assert run(waypost, f"(exec -a {word} sleep 100) & echo left")["exit_code"] == 0
        eventually("the commands' end", lambda: not is_running(word), seconds=20)
        for bad in [{"command": " "}, {"command": "a\0"}, {"command": 5}, {"command": "true", "background": True}]:
            assert tool(waypost, "terminal", **bad)["is_error"]


def test_the_sandbox_has_only_its_callers_folder_and_skills(mock, tmp_path):
    (with_skill(tmp_path, "Run `sh ${HERMES_SKILL_DIR}/hello.sh`") / "hello.sh").write_text("echo hello")
    (tmp_path / ".env").write_text("GROQ_API_KEY=another-secret")
    jobs = {"greet": job("Greet", skills=["kit:where"])}
    settings = config(mock, "kit", terminal={"backend": "bubblewrap"}, cron={"jobs": jobs}, **WITH_KEYS)
    settings["keys"] = {**settings["keys"], "cy": "the-secret-key-of-cy"}
    mock.script(a=obedient)
    with serving(tmp_path, settings, **SECRETS) as waypost:
        assert run(waypost, "echo mine > file", ANA)["exit_code"] == 0
        assert run(waypost, "cat file", ANA)["output"] == "mine\n"
        assert run(waypost, "cat file ../*/file", BOB)["output"].count("No such file") == 2
        seen = run(waypost, f"cat {tmp_path}/.env {tmp_path}/config.yaml /proc/*/environ", ANA)["output"]
        assert "secret" not in seen and "PATH=" in seen
        assert "Read-only" in run(waypost, "touch /usr/file", ANA)["output"]
        assert "refused" in run(waypost, f"echo > /dev/tcp/127.0.0.1/{mock.server_port}", ANA)["output"]
        ungranted = tool(waypost, "terminal", {"authorization": "Bearer the-secret-key-of-cy"}, command="true")
        assert ungranted["error"]["code"] == "tool_not_found"
    assert json.loads(cli(tmp_path, "cron", "run", "greet").stdout)["output"] == "hello\n"


def test_guards_and_approval_apply(mock, tmp_path):
    source = """
        def judge(tool_name, args, **_):
            if action := {"rm": "block", "mv": "approve"}.get(args["command"].split()[0]):
                return {"action": action, "message": f"{action} {tool_name}"}

        def register(ctx): ctx.register_hook("pre_tool_call", judge)
    """
    write(tmp_path, "guard", source)
    with serving(tmp_path, config(mock, "guard", terminal={"backend": "bubblewrap"})) as waypost:
        run(waypost, "touch file")
        assert tool(waypost, "terminal", command="rm file")["error"]["message"] == "block terminal"
        assert tool(waypost, "terminal", command="mv file gone")["error"]["message"] == "approve terminal"
        assert run(waypost, "ls")["output"] == "file\n"


def test_two_jobs_edit_one_repository_without_meeting(mock, tmp_path, terminal):
    folder, both = repository(Path(terminal["cwd"])), threading.Barrier(2, timeout=60)

    def model(call):
        """Neither job reads the file until both have edited it."""
        messages = call.body["messages"]
        if len(messages) == 5:
            return says(messages[-1]["content"])
        both.wait()
        return runs("cat notes" if len(messages) == 3 else f"echo {messages[0]['content']} >> notes")

    mock.script(a=model)
    jobs = {name: job(name) for name in ("one", "two")}
    settings = config(mock, terminal={**terminal, "worktree": True}, cron={"jobs": jobs})
    (tmp_path / "config.yaml").write_text(json.dumps(settings))
    with ThreadPoolExecutor() as pool:
        done = list(pool.map(lambda name: cli(tmp_path, "cron", "run", name), jobs))
    assert [json.loads(it.stdout)["output"] for it in done] == ["base\none\n", "base\ntwo\n"]
    assert (folder / "notes").read_text() == "base\n" and git(folder, "status", "--porcelain") == ""
    assert sorted(file.read_text() for file in folder.glob(".worktrees/*/notes")) == ["base\none\n", "base\ntwo\n"]


def test_only_a_worktree_with_no_changes_is_removed(mock, tmp_path, terminal):
    folder, commit = Path(terminal["cwd"]), "git -c user.name=t -c user.email=t@example.com commit -qam edit"
    kept = ["echo x > new", "echo x > build.log", "rm notes", f"echo x >> notes && {commit}"]
    kept += [f"git checkout -q --detach && echo y >> notes && {commit}"]
    kept += ["git update-index --assume-unchanged notes && echo x >> notes"]
    with serving(tmp_path, config(mock, terminal=terminal, worktree=True)) as waypost:
        assert "top folder of a git repository" in run(waypost, "true")["error"]
        repository(folder)
        results = [run(waypost, f"{it} && pwd", {"x-waypost-session": it}) for it in ["cat notes >/dev/null", *kept]]
    assert [Path(it["output"].strip(), ".git").exists() for it in results] == [False] + [True] * len(kept), results
    assert len(git(folder, "branch", "--list", "waypost/*").splitlines()) == len(kept)


def test_a_sandboxed_worktree_cannot_touch_the_rest_of_the_repository(mock, tmp_path, tmp_path_factory):
    folder = repository(tmp_path_factory.mktemp("repository"))
    with serving(tmp_path, config(mock, terminal={"backend": "bubblewrap", "cwd": str(folder)}, worktree=True)) as it:
        run(it, "true", {"x-waypost-session": "other"})
        assert len(run(it, "ls ..")["output"].split()) == 1
        for command in ["touch ../../.git/hooks/pre-commit", "git config core.pager x", "cat ../../notes"]:
            assert run(it, command)["exit_code"] > 0, command
        assert run(it, "echo x >> notes && git commit -qam edit")["exit_code"] == 0


def test_a_plugin_registers_a_backend(mock, tmp_path):
    source = """
        def register(ctx):
            ctx.register_terminal_backend("far", lambda it: {"output": f"{it.caller} {it.timeout}", "exit_code": 3})
    """
    write(tmp_path, "far", source)
    with serving(tmp_path, config(mock, "far", terminal={"backend": "far", "timeout": 9})) as waypost:
        assert run(waypost, "true", timeout=1e9) == {"output": "operator 9", "exit_code": 3, "error": None}


def test_hermes_docker_backend_runs_each_caller_in_its_own_container(mock, tmp_path):
    """`docker` is a stand-in that records its arguments, and runs each `exec` on this machine."""
    docker = tmp_path / "bin/docker"
    docker.parent.mkdir()
    docker.write_text(f"""#!{sys.executable}
import json, os, sys
print(json.dumps(sys.argv[1:]), file=open("{tmp_path}/docker.log", "a"), flush=True)
if sys.argv[1] == "run": print("container")
if sys.argv[1] == "exec": os.execve("/bin/bash", ["bash", *sys.argv[-2:]], {{"PATH": "/usr/bin:/bin"}})
""")
    docker.chmod(0o755)
    (tmp_path / "skills/kit").mkdir(parents=True)
    for name in ("run.sh", ".env"):
        (tmp_path / "skills/kit" / name).touch()
    terminal = {"backend": "docker", "docker_image": "my-image", "cwd": "/usr", "docker_forward_env": list(SECRETS)}
    settings = with_hermes(mock, {"hermes-terminal": {}}, terminal=terminal, **WITH_KEYS)
    with serving(tmp_path, settings, PATH=f"{docker.parent}:{os.environ['PATH']}", **SECRETS) as waypost:
        for caller in (ANA, ANA, BOB):
            result = run(waypost, 'echo "it\'s $PWD"; exit 3', caller)
            assert (result["output"].strip(), result["exit_code"]) == ("it's /usr", 3), result
        log = (tmp_path / "docker.log").read_text()
        mounted = re.search(r'"([^"]*):/root/.hermes/skills:ro"', log)[1]
        assert os.listdir(f"{mounted}/kit") == ["run.sh"]
    started = [call for call in map(json.loads, log.splitlines()) if call[:2] == ["run", "-d"] and "my-image" in call]
    assert len(started) == 2 and "providers-secret" not in log


def test_the_sandbox_masks_a_skills_hidden_files(mock, tmp_path):
    folder = with_skill(tmp_path, "Unused.")
    for name, text in {".env": "secret", "lib/.token": "secret", ".git/config": "secret", "lib/open": "shown"}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    settings = config(mock, "kit", terminal={"backend": "bubblewrap"})
    (tmp_path / "config.yaml").write_text(json.dumps(settings))
    command = f"cd {folder}; cat .env lib/.token .git/config lib/open"
    printed = cli(tmp_path, "tools", "call", "terminal", json.dumps({"command": command})).stdout
    assert "shown" in printed and "secret" not in printed.replace(str(folder), "")
