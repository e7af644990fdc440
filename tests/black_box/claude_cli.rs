//! How the Claude Code CLI is started and stopped, with a script as its stand-in. The interop suite runs the real one.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::json;

use crate::support::{CHAIN, Home, Waypost, chat, eventually};

const ANSWER: &str = r#"echo '{"type": "assistant", "session_id": "s1", "uuid": "u1"}'
echo '{"type": "result", "result": "from the CLI", "usage": {"input_tokens": 3, "output_tokens": 4}}'"#;

async fn with_script(script: &str, more: &str) -> Waypost {
    let section = "claude_cli: {command: bin/claude, env: {GIVEN: a-given-secret}}";
    let home = Home::new(&format!("{CHAIN}{section}\n{more}")).await.env("PATH", "/usr/bin:/bin");
    home.write("bin/claude", format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(home.path("bin/claude"), fs::Permissions::from_mode(0o755)).unwrap();
    home.env("ANTHROPIC_API_KEY", "not-for-the-cli").serve().await
}

#[tokio::test]
async fn the_cli_gets_the_prompt_on_stdin_and_no_api_key() {
    let waypost = with_script(&format!("cat > input; echo \"$@\" > arguments; env > variables\n{ANSWER}"), "").await;
    let prompt = "--tools=Bash $(touch ran) `touch ran`";
    let messages = [json!({"role": "system", "content": prompt}), json!({"role": "user", "content": prompt})];
    let answer = waypost.send(json!({"model": "claude-cli:opus", "temperature": 0, "messages": messages}), &[]).await;
    assert_eq!((answer.route().as_str(), answer.text().as_str()), ("claude-cli opus request 1", "from the CLI"));
    assert!(answer.header("x-waypost-changed").contains("temperature"), "{answer:?}");

    let [input, arguments, variables] =
        ["input", "arguments", "variables"].map(|it| waypost.read(&format!("claude-cli/{it}")));
    assert!(input.contains(prompt) && !arguments.contains("touch") && !waypost.path("claude-cli/ran").exists());
    assert!(arguments.contains(" --tools= --model=opus ") && arguments.contains("--no-session-persistence"));
    assert!(variables.contains("GIVEN=a-given-secret") && !variables.contains("not-for-the-cli"));
}

#[tokio::test]
async fn a_session_is_its_callers_own_outlasts_a_restart_and_is_never_served_from_the_cache() {
    let more = "keys: {ada: {key: k1}, bob: {key: k2}}\ncache: {enabled: true}";
    let mut waypost = with_script(&format!("echo \"$@\" >> arguments\n{ANSWER}"), more).await;
    for key in ["k1", "k1", "k2"] {
        waypost.send(chat("claude-cli:opus", false), &[("x-api-key", key), ("x-waypost-session", "s")]).await.route();
        if waypost.read("claude-cli/arguments").lines().count() == 1 {
            waypost = waypost.restart().await;
        }
    }
    waypost.send(chat("claude-cli:opus", false), &[("x-api-key", "k2"), ("x-waypost-session", "s")]).await.route();
    let resumed = |line: &str| line.ends_with("--resume s1 --resume-session-at u1");
    assert_eq!(
        waypost.read("claude-cli/arguments").lines().map(resumed).collect::<Vec<_>>(),
        [false, true, false, true]
    );
}

#[tokio::test]
async fn a_failure_falls_back_and_shows_no_secret_and_no_session() {
    let waypost = with_script("echo \"$GIVEN is wrong\" >&2; exit 1", "routing: {retries: 0}").await;
    let answer = waypost.send(chat("claude-cli:opus", true), &[("x-waypost-session", "s")]).await;
    assert_eq!(answer.route(), "b mb request 2");
    assert_eq!(waypost.mock.seen("b")[0].header("x-waypost-conversation"), None);

    let alone = async |body| waypost.send(body, &[("x-waypost-fallback", "off")]).await.message();
    let mut body = chat("claude-cli:opus", false);
    assert!(alone(body.clone()).await.contains("[redacted] is wrong"));
    fs::remove_file(waypost.path("bin/claude")).unwrap();
    assert!(alone(chat("claude-cli:haiku", false)).await.contains("Install Claude Code"));
    body["tools"] = json!([{"type": "function", "function": {"name": "f"}}]);
    assert!(alone(body).await.contains("cannot call a request's tools"));
}

#[tokio::test]
async fn an_attempt_that_is_given_up_ends_the_cli_and_its_children() {
    let child = "(trap 'touch ended; exit' TERM; for _ in $(seq 300); do sleep 0.1; done) & wait";
    let waypost = with_script(child, "routing: {first_token_timeout: 2s}").await;
    assert_eq!(waypost.chat("claude-cli:opus", true).await.route(), "b mb request 2");
    eventually("its child told to end", async || waypost.path("claude-cli/ended").exists()).await;
}

#[tokio::test]
async fn it_is_not_free_for_a_key_with_a_budget() {
    let waypost = with_script(ANSWER, "keys: {ada: {key: k1, budget: {usd: 1, per: day}}}").await;
    let refused = waypost.send(chat("claude-cli:opus", false), &[("x-api-key", "k1")]).await;
    assert_eq!((refused.status, &refused.json()["error"]["code"]), (403, &json!("price_unknown")));
}
