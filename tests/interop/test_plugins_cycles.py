"""Python plugins that a persistent agent uses: a class with hooks, a memory provider and a destination."""

import json
import shutil

from harness.plugins import EXAMPLES, cli, config, says, tool, write
from harness.processes import serving
from harness.provider import Reply

JOB = {"schedule": "every 1h", "prompt": "Report", "memory": True}
PLUGIN = """
import os, pathlib

class Shelf:
    name, notes = "shelf", {"cron:scout": ["the door is blue"]}

    def recall(self, caller, query, limit):
        return [{"id": text, "text": text} for text in self.notes.get(caller, []) if query in text]

    async def remember(self, caller, text):
        self.notes.setdefault(caller, []).append(text)
        return [{"id": text, "text": text}]

    def forget(self, caller, id):
        self.notes[caller].remove(id)
        return True

def page(text):
    if text == "refuse":
        raise OSError("the pager is off")
    pathlib.Path(os.environ["WAYPOST_HOME"], "paged").write_text(text)

def register(ctx):
    ctx.register_memory_provider(Shelf())
    ctx.register_platform_adapter("pager", page)
"""


def test_a_class_enabled_by_its_dotted_path_hears_of_each_cycle(mock, tmp_path):
    (tmp_path / "plugins").mkdir()
    shutil.copy(EXAMPLES / "cycle_log.py", tmp_path / "plugins")
    settings = config(mock, cron={"jobs": {"scout": JOB}})
    del settings["plugins"]
    (tmp_path / "config.yaml").write_text("".join(f"{key}: {json.dumps(it)}\n" for key, it in settings.items()))
    assert cli(tmp_path, "plugins", "enable", "cycle_log.CycleLog").returncode == 0
    for reply in says("all quiet"), Reply.error(404, "gone"):
        mock.script(a=reply)
        cli(tmp_path, "cron", "run", "scout")
    assert (tmp_path / "cycles.log").read_text().splitlines() == [
        "scout begins cycle 1",
        "cycle 1 is ok: 'all quiet'",
        "scout begins cycle 2",
        "cycle 2 is failed: ''",
    ]


def test_a_dotted_path_that_leads_to_no_plugin_says_why(mock, tmp_path):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins/mine.py").write_text("class Idle: pass")
    (tmp_path / "config.yaml").write_text(json.dumps(config(mock, "mine.Idle", "mine.Gone", "nowhere.Thing")))
    listed = {it["name"]: it for it in json.loads(cli(tmp_path, "plugins", "list", "--json").stdout)}
    for name, cause in {"mine.Idle": "named for a hook", "mine.Gone": "Gone", "nowhere.Thing": "install it"}.items():
        assert listed[name]["status"] == "failed" and cause in listed[name]["warnings"][0]


def test_a_plugin_is_the_memory_and_a_destination(mock, tmp_path):
    write(tmp_path, "extras", PLUGIN)
    mock.script(a=says("all quiet"))
    jobs = {"scout": {**JOB, "deliver": ["pager"]}}
    with serving(tmp_path, config(mock, "extras", memory={"provider": "shelf"}, cron={"jobs": jobs})) as waypost:
        ran = cli(tmp_path, "cron", "run", "scout")
        assert (ran.returncode, (tmp_path / "paged").read_text()) == (0, "all quiet")
        assert "- the door is blue" in mock.calls[0].body["messages"][0]["content"]
        assert len(mock.calls) == 1

        def memory(action, **arguments):
            return json.loads(tool(waypost, f"memory_{action}", **arguments)["result"])

        assert memory("save", text="tea") == memory("search", query="") == {"notes": [{"id": "tea", "text": "tea"}]}
        assert memory("forget", id="tea") == {"forgotten": True}
        assert "ValueError" in memory("forget", id="tea")["error"]
        assert tool(waypost, "send_message", to="pager", text="hello")["result"] == "Sent."
        assert "the pager is off" in tool(waypost, "send_message", to="pager", text="refuse")["result"]
        assert waypost.call("GET", "/v1/registry/memory")["data"][-1] == {"name": "shelf", "plugin": "extras"}
