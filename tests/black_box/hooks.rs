//! Guards fail closed. The plugins here are shell scripts; the interop suite covers Python.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Answer, CHAIN, Home, Reply, Waypost, eventually};

/// A plugin template that registers the tool `TOOL` and the hooks `HOOKS`, and runs `ASK` for each hook call.
/// `swap A B` answers a request hook with the same request, after replacing A with B.
const SCRIPT: &str = r#"
answer() { printf '{"id":%s,"result":%s}\n' "${id%%,*}" "$1"; }
swap() {
  request=${line#*'"request":'}
  answer "[{\"request\":$(printf %s "${request%',"model":"'*}" | /bin/sed "s/$1/$2/g")}]"
}
[ -e "$WAYPOST_HOME/broken" ] && exit 1
while read -r line; do
  id=${line#*'"id":'}
  case $line in
    *'"cancel"'*) ;;
    *'"initialize"'*) answer '{"protocol":1,"tools":[{"name":"TOOL"}],"hooks":HOOKS}' ;;
    *'"hook.ask"'*) ASK ;;
    *'"tool.call"'*) answer '"it ran"' ;;
    *) answer null ;;
  esac
done
"#;

fn install(home: &Home, name: &str, hooks: &[&str], ask: &str) {
    let script = SCRIPT.replace("TOOL", name).replace("HOOKS", &json!(hooks).to_string()).replace("ASK", ask);
    home.write(&format!("plugins/{name}/run.sh"), script);
    home.write(&format!("plugins/{name}/plugin.yaml"), "command: [/bin/sh, run.sh]\n");
}

/// Makes a home with two plugins: `kit`, which has only a tool, and `guard`, which has the given hooks.
async fn home(entry: &str, hooks: &[&str], ask: &str) -> Home {
    let home = Home::new(&config(entry)).await;
    install(&home, "kit", &[], ":");
    home.write("plugins/kit/run.sh", home.read("plugins/kit/run.sh").replace("/broken", "/never"));
    install(&home, "guard", hooks, ask);
    home
}

fn config(entry: &str) -> String {
    format!("{CHAIN}plugins: {{enabled: [guard, kit], entries: {{guard: {{{entry}}}}}}}\n")
}

async fn say(waypost: &Waypost, text: &str) -> Answer {
    waypost.send(json!({"messages": [{"role": "user", "content": text}]}), &[]).await
}

/// Returns the HTTP statuses of a chat request and of a tool call.
async fn statuses(waypost: &Waypost) -> [u16; 2] {
    [say(waypost, "hi").await.status, waypost.post("/v1/tools/kit", "{}", &[]).await.status]
}

#[tokio::test]
async fn a_missing_guard_blocks_after_a_restart_though_its_manifest_never_named_it() {
    let mut waypost = home("", &["llm_request", "pre_tool_call"], "answer null").await.serve().await;
    assert_eq!(statuses(&waypost).await, [200, 200]);

    waypost.write("broken", "");
    waypost = waypost.restart().await;
    assert_eq!(statuses(&waypost).await, [503, 503]);
    fs::remove_dir_all(waypost.path("plugins/guard")).unwrap();
    waypost = waypost.restart().await;
    assert_eq!(statuses(&waypost).await, [503, 503]);
    assert_eq!(waypost.mock.calls().len(), 1);

    for (entry, expected) in [("on_failure: {llm_request: allow}", [200, 503]), ("on_failure: allow", [200, 200])] {
        waypost.write("config.yaml", config(entry));
        eventually(entry, async || statuses(&waypost).await == expected).await;
    }
}

#[tokio::test]
async fn a_guard_that_is_no_longer_registered_blocks_until_the_manifest_retires_it() {
    let waypost = home("", &["llm_request", "pre_tool_call"], "answer null").await.serve().await;
    install(&waypost, "guard", &["pre_tool_call"], "answer null");
    let waypost = waypost.restart().await;
    assert_eq!(statuses(&waypost).await, [503, 200]);
    waypost.write("plugins/guard/plugin.yaml", "command: [/bin/sh, run.sh]\nprovides_hooks: [pre_tool_call]\n");
    assert_eq!(statuses(&waypost.restart().await).await, [200, 200]);
}

#[tokio::test]
async fn a_running_server_blocks_while_a_guard_is_gone_and_until_it_is_back_or_disabled() {
    let home = home("", &["llm_request"], r#"answer '[{"action":"block"}]'"#).await;
    home.write("config.yaml", format!("{CHAIN}plugins:\n  enabled:\n    - kit\n    - guard\n"));
    let waypost = home.serve().await;
    let becomes = async |status| eventually("the status", async || say(&waypost, "hi").await.status == status).await;
    fs::rename(waypost.path("plugins/guard"), waypost.path("aside")).unwrap();
    becomes(503).await;
    fs::rename(waypost.path("aside"), waypost.path("plugins/guard")).unwrap();
    becomes(403).await;

    let whole = waypost.read("config.yaml");
    waypost.write("config.yaml", whole.trim_end_matches("    - guard\n"));
    waypost.printed("cut short").await;
    assert!(say(&waypost, "hi").await.status == 403 && waypost.mock.calls().is_empty());
    waypost.write("config.yaml", whole);
    waypost.run(&["plugins", "disable", "guard"]).await;
    becomes(200).await;
    waypost.run(&["plugins", "enable", "guard"]).await;
    becomes(403).await;
}

#[tokio::test]
async fn a_broken_plugin_blocks_only_if_it_is_known_to_guard_or_that_cannot_be_known() {
    let mut waypost = home("", &["pre_llm_call", "post_tool_call"], "answer null").await.serve().await;
    waypost.write("broken", "");
    waypost = waypost.restart().await;
    assert_eq!(statuses(&waypost).await, [200, 200]);
    waypost.write("plugin-hooks.json", r#"{"version": 2, "plugins": {}}"#);
    assert_eq!(statuses(&waypost.restart().await).await, [503, 503]);
}

#[tokio::test]
async fn a_guard_that_the_manifest_names_and_the_code_does_not_register_blocks() {
    let home = home("", &[], ":").await;
    home.write("plugins/guard/plugin.yaml", "command: [/bin/sh, run.sh]\nprovides_hooks: [llm_request]");
    assert_eq!(statuses(&home.serve().await).await, [503, 200]);
}

#[tokio::test]
async fn an_unknown_verdict_or_a_late_one_blocks_unless_failures_are_allowed() {
    for ask in [r#"answer '[{"action":"quarantine"}]'"#, "answer '[false]'", r#"answer '"yes"'"#, ":"] {
        for (entry, status) in [("", 503), ("on_failure: allow", 200)] {
            let entry = format!("hook_timeout: 300ms, {entry}");
            let waypost = home(&entry, &["llm_request", "tool_request"], ask).await.serve().await;
            assert_eq!(statuses(&waypost).await, [status; 2], "{ask} {entry}");
        }
    }
}

#[tokio::test]
async fn a_hook_refuses_with_its_own_status_and_message_even_if_failures_are_allowed() {
    let ask = r#"answer '[{"action":"block","status":422,"message":"No card numbers."}]'"#;
    for hook in ["llm_request", "pre_llm_call"] {
        let waypost = home("on_failure: allow", &[hook], ask).await.serve().await;
        let answer = say(&waypost, "4111").await;
        assert_eq!((answer.status, &*answer.message()), (422, "No card numbers."));
        assert!(waypost.mock.calls().is_empty());
    }
}

#[tokio::test]
async fn a_request_that_hangs_a_hook_fails_alone() {
    // The first plugin leaves one call unanswered. The second stops answering altogether, until it is restarted.
    for (hang, restarts) in [(":", false), ("/bin/sleep 60", true)] {
        let ask = format!("case $line in *slow*) {hang} ;; *) swap 4111 card ;; esac");
        let waypost = home("hook_timeout: 4s", &["llm_request"], &ask).await.serve().await;
        assert_eq!(say(&waypost, "slow").await.status, 503);
        for _ in 0..5 {
            assert_eq!(say(&waypost, "4111").await.status, 200);
        }
        assert!(waypost.mock.seen("a").iter().all(|seen| seen.json()["messages"][0]["content"] == "card"));
        assert_eq!(waypost.output().contains("left a call unanswered"), restarts);
    }
}

#[tokio::test]
async fn request_hooks_are_chained_on_every_route() {
    let home = Home::new(&format!("{CHAIN}plugins: {{enabled: [cards, pins]}}\nmemory: {{provider: builtin}}")).await;
    install(&home, "cards", &["llm_request"], "swap 4111 card");
    install(&home, "pins", &["llm_request"], "swap 9999 pin");
    let waypost = home.serve().await;
    waypost.mock.script("a", [Reply::error(400, "no")]);
    let text = "4111 9999";
    let mut requests: Vec<(&str, Value)> = vec![
        ("/v1/embeddings", json!({"model": "a:m", "input": [text]})),
        ("/v1/completions", json!({"model": "a:m", "prompt": text})),
        ("/v1/responses", json!({"model": "a:m", "input": text})),
        ("/v1/audio/speech", json!({"model": "a:m", "input": text, "voice": "v"})),
        ("/v1/images/generations", json!({"model": "a:m", "prompt": text})),
    ];
    if cfg!(all(feature = "memory", feature = "sqlite")) {
        requests.push(("/v1/tools/memory_save", json!({"text": text})));
    }
    let last_sent = || String::from_utf8_lossy(&waypost.mock.seen("a").pop().unwrap().body).into_owned();
    for (done, (path, body)) in requests.into_iter().enumerate() {
        waypost.post(path, body, &[]).await;
        assert!(waypost.mock.seen("a").len() > done && last_sent().contains("card pin"), "{path}");
    }

    let part = |head: &str, body: &str| format!("--b\r\nContent-Disposition: form-data; {head}\r\n\r\n{body}\r\n");
    let file = part(r#"name="file"; filename="a.wav""#, "the sound");
    let form = [part(r#"name="model""#, "a:m"), part(r#"name="prompt""#, text), file, "--b--\r\n".to_owned()].concat();
    waypost.post("/v1/audio/transcriptions", form, &[("content-type", "multipart/form-data; boundary=b")]).await;
    assert!(last_sent().contains("card pin") && last_sent().contains("the sound"), "{}", last_sent());
}

#[tokio::test]
async fn a_shell_hook_decides_by_its_output_and_its_status_and_fails_closed() {
    let home = home("", &[], ":").await;
    let mut waypost = home.serve().await;
    for (entry, script, status) in [
        ("", "", 200),
        ("", "echo '{}'", 200),
        ("", r#"echo '{"decision": "block", "reason": "no"}'"#, 403),
        ("", r#"echo '{"hookSpecificOutput": {"permissionDecision": "deny"}}'"#, 403),
        ("", r#"read -r it; case $it in *'"tool_name":"kit","tool_input":{}'*) exit 2; esac"#, 403),
        ("", r#"echo '{"decision": "allow", "hookSpecificOutput": {"permissionDecision": "deny"}}'"#, 403),
        ("matcher: 'terminal, kit'", "exit 2", 403),
        ("", "echo BLOCK", 503),
        ("", "exit 1", 503),
        ("on_failure: allow", "exit 1", 200),
        ("timeout: 1", "/bin/sleep 60", 503),
        ("matcher: 'terminal|k.t'", "exit 2", 403),
        ("matcher: '(?!read).*'", "exit 2", 403),
        ("matcher: ki", "exit 2", 200),
        ("", r#"[ -z "$MOCK" ] || exit 2"#, 200),
        ("env: [MOCK]", r#"[ -z "$MOCK" ] || exit 2"#, 403),
    ] {
        waypost.write("my guard.sh", script);
        let hooks = format!(r#"hooks: {{pre_tool_call: [{{command: '/bin/sh "my guard.sh"', {entry}}}]}}"#);
        waypost.write("config.yaml", config("") + &hooks);
        waypost = waypost.restart().await;
        assert_eq!(statuses(&waypost).await, [200, status], "{entry} {script}");
    }
    for (entry, status) in [("{command: missing.sh}", 503), ("{command: '${UNSET}'}", 503), ("{matcher: kit}", 503)] {
        waypost.write("config.yaml", format!("{}hooks: {{pre_tool_call: [{entry}]}}", config("")));
        waypost = waypost.restart().await;
        assert_eq!(statuses(&waypost).await, [200, status], "{entry}");
    }
    for name in ["PreToolUse", "pre_tool_cal"] {
        waypost.write("config.yaml", format!("hooks: {{{name}: [{{command: guard.sh}}]}}"));
        assert!(waypost.run(&["check"]).await.stderr.contains("did you mean `pre_tool_call`?"));
    }
}

#[tokio::test]
async fn a_hook_that_changes_the_model_reroutes_the_request() {
    let waypost = home("", &["llm_request"], "swap a:ma b:mb").await.serve().await;
    let answer = waypost.send(json!({"model": "a:ma", "messages": [{"role": "user", "content": "hi"}]}), &[]).await;
    assert_eq!(answer.text(), "from b");
}
