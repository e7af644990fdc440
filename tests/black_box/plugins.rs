//! Data-only plugins, and plugins written as shell scripts. The interop suite covers Python.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use serde_json::{Value, json};

use crate::support::{CHAIN, Home, Waypost, eventually};

/// A plugin template. Each test fills in `START`, which runs at startup, and `CALL`, which serves the tool `echo`.
const SCRIPT: &str = r#"#!/bin/sh
echo $$ > "$WAYPOST_HOME/pid"
answer() { printf '{"id":%s,"result":%s}\r\n' "${id%%,*}" "$1"; }
START
while read -r line; do
  id=${line#*'"id":'}
  case $line in
    *'"cancel"'*) ;;
    *'"initialize"'*) answer '{"protocol":1,"tools":[{"name":"echo"}],"hooks":["pre_tool_call"],"commands":[{"name":"hi"}],"skills":[{"name":"how","path":"plugin.yaml"}],"transports":["https"]}' ;;
    *'"hook.ask"'*forbidden*) answer '[{"action":"block","message":"not that"}]' ;;
    *'"command.run"'*) answer '"hello"' ;;
    *'"tool.call"'*) CALL ;;
    *) answer null ;;
  esac
done
"#;
const MANIFEST: &str = "\u{feff}name: sh\r\nversion: 1.10\r\ncommand: [/bin/sh, run.sh]\r\n";
const ENABLED: &str = "plugins: {enabled: [sh]}\n";

fn script(start: &str, call: &str) -> String {
    SCRIPT.replace("START", start).replace("CALL", call)
}

async fn home(config: &str, start: &str, call: &str) -> Home {
    let home = Home::new(&format!("{CHAIN}{config}")).await;
    home.write("plugins/sh/plugin.yaml", MANIFEST);
    home.write("plugins/sh/run.sh", script(start, call));
    home
}

async fn echo(waypost: &Waypost) -> Value {
    waypost.post("/v1/tools/echo", "{}", &[]).await.json()
}

async fn listed(home: &Home, name: &str) -> Value {
    let plugins = home.run(&["plugins", "list", "--json"]).await.json();
    plugins.as_array().unwrap().iter().find(|plugin| plugin["name"] == name).cloned().unwrap_or_default()
}

async fn wait_for_exit(pid: &str) {
    let is_gone =
        async || fs::read_to_string(format!("/proc/{}/stat", pid.trim())).map_or(true, |it| it.contains(") Z "));
    eventually("the process's end", is_gone).await;
}

#[tokio::test]
async fn no_code_runs_until_it_is_enabled_and_the_config_keeps_its_comments() {
    let home = home("# mine\nplugins:\n  disabled: [sh] # why\n", "", r#"answer '"ok"'"#).await;
    let plugin = listed(&home, "sh").await;
    assert_eq!([&plugin["status"], &plugin["version"]], ["disabled", "1.10"]);
    assert_eq!(listed(&home, "standard").await["source"], "bundled");
    assert!(home.run(&["plugins", "enable", "hs"]).await.stderr.contains("did you mean `sh`"));
    assert_eq!(home.run(&["plugins", "enable", "sh"]).await.code, 0);
    assert!(home.read("config.yaml").ends_with("# mine\nplugins:\n  enabled: [sh]\n  disabled: [] # why\n"));
    assert!(!home.path("pid").exists());

    assert_eq!(home.run(&["tools", "call", "echo"]).await.stdout, "ok\n");
    assert!(listed(&home, "sh").await["warnings"][0].as_str().unwrap().contains("`https` is left out"));
    let typo = home.run(&["serv"]).await;
    assert!(typo.code == 2 && typo.stderr.contains("'serve'"), "{}", typo.stderr);
}

#[tokio::test]
async fn the_projects_folder_counts_only_when_switched_on_and_the_path_always() {
    let home = Home::new("plugins: {enabled: [sh, tool]}").await;
    home.write(".waypost/plugins/sh/plugin.yaml", "");
    home.write("bin/waypost-plugin-tool", script("", ":"));
    fs::set_permissions(home.path("bin/waypost-plugin-tool"), fs::Permissions::from_mode(0o755)).unwrap();
    let path = home.path("bin");
    let home = home.env("PATH", path.to_str().unwrap());
    assert_eq!(listed(&home, "sh").await["status"], "missing");
    assert_eq!(listed(&home, "tool").await["source"], "path");
    assert_eq!(listed(&home.env("WAYPOST__PLUGINS__PROJECT", "true"), "sh").await["source"], "project");
}

#[tokio::test]
async fn a_hermes_section_loads_and_only_a_used_entry_is_checked() {
    let section = "plugins:\n  enabled: [disk-cleanup, sh]\n  disabled:\n  other: 1\n  entries:\n    sh:\n    \
                   idle: {token: '${UNSET}', timeout: soon, llm: {allow_model_override: yes}}\n";
    let home = home(section, "", ":").await;
    let checked = home.run(&["check"]).await;
    assert!(checked.code == 0 && (checked.stdout + &checked.stderr).contains("disk-cleanup: it is enabled but not"));
    home.write("config.yaml", "plugins:\n  enabled: [sh]\n  entries: {sh: {on_failure: {pre_tool_call: maybe}}}");
    let refused = home.run(&["tools", "list"]).await;
    assert!(refused.code == 2 && refused.stderr.contains("config.yaml:3") && refused.stderr.contains("allow, block"));
}

#[tokio::test]
async fn a_folder_of_data_adds_a_provider_but_takes_nobodys_name_or_key() {
    let home = Home::new("plugins: {enabled: [lab]}").await.env("LAB_KEY", "key-of-lab");
    let url = format!("{}/lab/v1", home.mock.url());
    let providers = json!([
        {"id": "lab", "base_url": url, "key_env": ["LAB_KEY"], "default_model": "m"},
        {"id": "openai", "base_url": url},
        {"id": "borrower", "base_url": url, "key_env": ["OPENAI_API_KEY"]},
    ]);
    let metadata = json!({"lab": {"m": {"cost": {"input": 1e6, "output": 0}}}});
    home.write("plugins/lab/plugin.yaml", json!({"providers": providers, "model_metadata": metadata}).to_string());
    let waypost = home.serve().await;
    assert_eq!(waypost.chat("auto", false).await.route(), "lab m default 1");
    assert_eq!(waypost.mock.seen("lab")[0].header("authorization"), Some("Bearer key-of-lab"));
    assert_eq!(waypost.get("/admin/usage", &[]).await.json()["cost_usd"], 7.0);
    waypost.printed("`openai` is left out").await;
    waypost.printed("OPENAI_API_KEY is another's secret").await;
}

#[tokio::test]
async fn a_key_has_only_the_tools_commands_and_skills_that_it_is_granted() {
    let keys = "keys: {none: {key: key-for-nobody-0000}, all: {key: key-for-someone-000, tools: [echo, hi, 'sh:*']}}";
    let waypost = home(&format!("{ENABLED}{keys}"), "", r#"answer '"ok"'"#).await.serve().await;
    for (key, status, count) in [("key-for-nobody-0000", 404, 0), ("key-for-someone-000", 200, 1)] {
        let key = &[("x-api-key", key)];
        assert_eq!(waypost.post("/v1/tools/echo", "{}", key).await.status, status);
        assert_eq!(waypost.post("/v1/commands/hi", "{}", key).await.status, status);
        assert_eq!(waypost.get("/v1/skills/sh:how", key).await.status, status);
        let registry = waypost.get("/v1/registry", key).await.json();
        assert_eq!(["tools", "commands", "skills"].map(|kind| registry[kind].as_array().unwrap().len()), [count; 3]);
        assert_eq!(waypost.get("/v1/registry/hooks", key).await.status, 404);
    }
    let blocked =
        waypost.post("/v1/tools/echo", r#"{"a": "forbidden"}"#, &[("x-api-key", "key-for-someone-000")]).await;
    assert_eq!((blocked.status, &*blocked.message()), (403, "not that"));
}

#[tokio::test]
async fn a_child_gets_only_what_it_declares_or_is_granted() {
    let config = "plugins: {enabled: [sh], entries: {sh: {env: [GROQ_API_KEY]}}}";
    let call = r#"echo "uses $OWN" >&2; answer "\"$OWN,$GROQ_API_KEY,$OPENAI_API_KEY,$SAME_AS_A,$OTHER\"""#;
    let mut home = home(config, "", call).await.env("OWN", "the-plugins-token").env("SAME_AS_A", "key-of-provider-a");
    home = home.env("GROQ_API_KEY", "granted").env("OPENAI_API_KEY", "withheld").env("OTHER", "undeclared");
    home.write("plugins/sh/plugin.yaml", format!("{MANIFEST}requires_env: [{{name: OWN}}, OPENAI_API_KEY, SAME_AS_A]"));
    let waypost = home.serve().await;
    assert_eq!(echo(&waypost).await["result"], "the-plugins-token,granted,,,");
    waypost.printed("does not get the secret OPENAI_API_KEY").await;
    waypost.printed("plugin sh: uses ***").await;
}

#[tokio::test]
async fn a_child_cannot_declare_a_secret_of_a_key_command_or_a_tool_server() {
    let config = "plugins: {enabled: [sh]}
model_aliases: {vault: {base_url: '${DEAD}', model: m, key_cmd: 'true', key_cmd_env: [VAULT]}}
mcp_servers: {off: {enabled: false, url: 'http://127.0.0.1:1/mcp?key=the-tool-servers-secret'}}";
    let home = home(config, "", r#"answer "\"$VAULT,$MCP_KEY\"""#).await;
    let home = home.env("VAULT", "the-vaults-token").env("MCP_KEY", "the-tool-servers-secret");
    home.write("plugins/sh/plugin.yaml", format!("{MANIFEST}requires_env: [VAULT, MCP_KEY]"));
    assert_eq!(echo(&home.serve().await).await["result"], ",");
}

#[tokio::test]
async fn junk_output_is_ignored_and_a_fault_restarts_the_plugin() {
    let config = "plugins: {enabled: [sh], entries: {sh: {timeout: 2s}}}";
    for (fault, why) in [
        ("echo dying >&2; exit 3", "it ended (exit status: 3) dying"),
        ("while :; do echo junk; done", "it floods its output"),
        ("/bin/cat /dev/zero", "a line of more than 64 MiB"),
        ("read -r _; read -r _", "it left a call unanswered"),
    ] {
        let call =
            format!(r#"if [ -e failed ]; then printf 'junk\n{{"\377\n'; answer '"ok"'; else : > failed; {fault}; fi"#);
        let waypost = home(config, "", &call).await.serve().await;
        let first = waypost.read("pid");
        assert_eq!(echo(&waypost).await["is_error"], true);
        assert_eq!(waypost.chat("ma", false).await.text(), "from a");
        waypost.printed(why).await;
        wait_for_exit(&first).await;
        eventually("an answer", async || echo(&waypost).await["result"] == "ok").await;
    }
}

#[tokio::test]
async fn an_errors_message_reaches_the_caller_and_not_the_log() {
    let call = r#"printf '{"id":%s,"error":{"code":-32000,"message":"my-diagnosis"}}\n' "${id%%,*}""#;
    let waypost = home(ENABLED, "", call).await.serve().await;
    assert!(echo(&waypost).await["result"].as_str().unwrap().contains("my-diagnosis"));
    waypost.printed("tool.call: error -32000").await;
    assert!(!waypost.output().contains("my-diagnosis"));
}

#[tokio::test]
async fn what_a_plugin_printed_before_it_crashed_reaches_no_caller() {
    let waypost = home(ENABLED, "", "echo my-diagnosis >&2; exit 3").await.serve().await;
    eventually("the exit status", async || {
        let answer = echo(&waypost).await.to_string();
        assert!(!answer.contains("my-diagnosis"), "{answer}");
        answer.contains("exit status: 3")
    })
    .await;
}

#[tokio::test]
async fn a_guard_that_cannot_start_blocks_until_it_can() {
    let home = home("plugins: {enabled: [sh, guard]}", "", r#"answer '"ok"'"#).await;
    home.write("plugins/guard/plugin.yaml", "command: [/bin/sh, ../sh/run.sh\nprovides_hooks: [pre_tool_call]");
    assert!(home.run(&["tools", "call", "echo"]).await.stderr.contains("guard:pre_tool_call failed"));
    home.write("plugins/guard/plugin.yaml", "command: [/bin/sh, ../../late.sh]\nprovides_hooks: [pre_tool_call]");
    let allowing = "plugins: {enabled: [sh, guard], entries: {guard: {on_failure: {pre_tool_call: allow}}}}";
    home.write("allowing.yaml", allowing);
    assert_eq!(home.run(&["tools", "call", "echo", "--config", "allowing.yaml"]).await.stdout, "ok\n");

    let waypost = home.serve().await;
    assert_eq!(echo(&waypost).await["error"]["code"], "hook_failed");
    waypost.write("late.sh", script("", ":"));
    eventually("an answer", async || echo(&waypost).await["result"] == "ok").await;
}

#[tokio::test]
async fn a_reload_keeps_what_is_unchanged_and_stops_the_rest() {
    let waypost = home(ENABLED, "", r#"answer "\"$$\"""#).await.serve().await;
    let first = echo(&waypost).await;
    waypost.write("config.yaml", ENABLED);
    waypost.printed("config reloaded").await;
    waypost.write("config.yaml", "plugins: {enabled: []}\nroutes: {bad: [{}]}");
    waypost.printed("config not reloaded").await;
    assert_eq!(echo(&waypost).await, first);
    waypost.write("config.yaml", "plugins: {enabled: []}");
    wait_for_exit(first["result"].as_str().unwrap()).await;
}

#[tokio::test]
async fn nothing_outlives_the_proxy_even_when_that_is_killed() {
    let start = r#"/bin/sleep 600 & echo $! > "$WAYPOST_HOME/child""#;
    for signal in ["TERM", "KILL"] {
        let waypost = home(ENABLED, start, ":").await.serve().await;
        waypost.signal(signal).await;
        wait_for_exit(&waypost.read("pid")).await;
        wait_for_exit(&waypost.read("child")).await;
    }
}

#[tokio::test]
async fn installs_updates_and_removes() {
    let home = Home::new("").await.env("PATH", &std::env::var("PATH").unwrap());
    let source = home.path("source");
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.current_dir(&source).env_clear().args(["-c", "user.name=a", "-c", "user.email=a@example.com"]);
        git.env("PATH", std::env::var("PATH").unwrap()).args(arguments).output().ok().filter(|it| it.status.success())
    };
    for from in [source.display().to_string(), format!("file://{}", source.display())] {
        home.write("source/plugin.yaml", "name: notes\nversion: '1'");
        let has_git = git(&["init"]).and(git(&["add", "."])).and(git(&["commit", "-m1"])).is_some();
        if !has_git && from.starts_with("file:") {
            return;
        }
        assert_eq!(home.run(&["plugins", "install", &from]).await.code, 0);
        assert!(home.run(&["plugins", "install", &from]).await.stderr.contains("already a plugin"));
        home.write("plugins/notes/data", "mine");
        home.write("source/plugin.yaml", "name: notes\nversion: '2'");
        git(&["commit", "-am2"]);
        assert_eq!(home.run(&["plugins", "update", "notes"]).await.code, 0);

        let plugin = listed(&home, "notes").await;
        let commit = git(&["rev-parse", "HEAD"]).map(|it| String::from_utf8(it.stdout).unwrap().trim().to_owned());
        assert_eq!([&plugin["status"], &plugin["version"]], ["disabled", "2"]);
        assert_eq!(plugin["installed"]["commit"], json!(commit));
        assert_eq!(home.read("plugins/notes/data"), "mine");
        assert_eq!(home.run(&["plugins", "remove", "notes"]).await.code, 0);
        assert!(!home.path("plugins/notes").exists());
    }
    home.write("source/plugin.yaml", "name: ../outside");
    assert!(home.run(&["plugins", "install", "source"]).await.stderr.contains("cannot name a plugin"));
}
