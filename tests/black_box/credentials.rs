//! Where a provider's credentials come from, and the commands that save them.

use std::{fs, os::unix::fs::MetadataExt};

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Home, Reply, Waypost, chat, eventually};

const KEY: &str = "sk-the-saved-key-0123456789";

fn lab(settings: &str) -> String {
    format!("model: {{provider: lab, default: m}}\nproviders:\n  lab: {{base_url: '${{MOCK}}/a/v1', {settings}}}\n")
}

fn keys_sent(waypost: &Waypost, provider: &str) -> Vec<String> {
    let seen = waypost.mock.seen(provider);
    seen.iter().map(|seen| seen.header("authorization").unwrap_or_default().replace("Bearer ", "")).collect()
}

async fn wait_for_key(waypost: &Waypost, key: &str) {
    eventually(key, async || {
        waypost.chat("auto", false).await;
        keys_sent(waypost, "a").last().is_some_and(|last| last == key)
    })
    .await;
}

async fn labels(home: &Home, provider: &str) -> Vec<String> {
    let list = home.run(&["auth", "list", provider, "--json"]).await.json();
    list.as_array().unwrap().iter().map(|row| row["label"].as_str().unwrap().to_owned()).collect()
}

fn save(home: &Home, credentials: &Value) {
    home.write("auth.json", json!({"version": 1, "credentials": credentials}).to_string());
}

#[tokio::test]
async fn a_pool_has_every_source_in_order_and_no_key_twice() {
    let home = Home::new(&lab("api_keys: [one, two], key_env: LAB, key_cmd: echo four, key_file: secret")).await;
    let home = home.env("LAB", "one").env("LAB_2", "three").env("LAB_4", "past-the-gap");
    home.write("secret", "\u{feff}five\r\n");
    save(&home, &json!({"lab": [{"label": "again", "key": "two"}, {"label": "last", "key": "six"}]}));
    let providers = home.run(&["providers", "--json"]).await.json();
    assert_eq!(providers[0]["credential"], "api_keys[0], api_keys[1], LAB_2, key_cmd, key_file, auth.json:last");
}

#[tokio::test]
async fn a_saved_key_stays_away_from_an_entry_with_a_key_or_an_endpoint_of_its_own() {
    let config = lab("default_model: m")
        + "fallback_providers:
  - {provider: lab, model: m, base_url: '${MOCK}/b/v1', api_key: its-own}
  - {provider: custom, model: m, base_url: '${MOCK}/c/v1'}";
    let home = Home::new(&config).await;
    save(&home, &json!({"lab": [{"label": "a", "key": KEY}], "custom": [{"label": "a", "key": KEY}]}));
    let waypost = home.serve().await;
    for provider in ["a", "b"] {
        waypost.mock.script(provider, [Reply::error(401, "no")]);
    }
    assert_eq!(waypost.chat("auto", false).await.status, 200);
    assert_eq!(["a", "b", "c"].map(|provider| keys_sent(&waypost, provider)), [[KEY], ["its-own"], [""]]);
}

#[tokio::test]
async fn a_server_follows_a_key_file_that_comes_late_and_is_rotated() {
    let waypost = Waypost::with(&lab("key_file: secret")).await;
    assert!(waypost.chat("auto", false).await.message().contains("key_file does not exist"));
    for key in ["first", "second"] {
        waypost.write("secret", format!("{key}\n"));
        wait_for_key(&waypost, key).await;
    }
}

#[tokio::test]
async fn key_cmd_runs_once_in_a_clean_environment_and_again_after_a_refusal() {
    let script = "echo >> runs; echo key-$(grep -c ^ runs)-$VAULT-$OPENAI_API_KEY";
    let home = Home::new(&lab(&format!("key_cmd: '{script}', key_cmd_env: [VAULT]"))).await;
    let waypost = home.env("VAULT", "v").env("OPENAI_API_KEY", "not-for-it").serve().await;
    join_all((0..10).map(|_| waypost.chat("auto", false))).await;
    assert_eq!(keys_sent(&waypost, "a"), ["key-1-v-"; 10]);

    waypost.mock.script("a", [Reply::error(401, "expired"), Reply::Good]);
    assert_eq!(waypost.chat("auto", false).await.status, 200);
    assert_eq!(keys_sent(&waypost, "a")[10..], ["key-1-v-", "key-2-v-"]);
}

#[tokio::test]
async fn a_printed_key_goes_in_the_dialects_own_header() {
    let settings = r#"api_mode: anthropic_messages, key_cmd: "echo '{\"access_token\": \"k\", \"expires_in\": 60}'""#;
    let waypost = Waypost::with(&lab(settings)).await;
    waypost.chat("auto", false).await;
    let seen = waypost.mock.seen("a").remove(0);
    assert_eq!((seen.header("x-api-key"), seen.header("authorization")), (Some("k"), None));
}

#[tokio::test]
async fn a_failing_key_cmd_is_explained_without_its_output() {
    for (script, cause) in [
        ("echo hunter2 >&2; exit 3", "exit status: 3"),
        ("echo the hunter2", "one key"),
        ("echo $UNSET", "printed nothing"),
        ("yes hunter2", "one key"),
    ] {
        let run = Home::new(&lab(&format!("key_cmd: '{script}'"))).await.run(&["chat", "hi"]).await;
        assert!(run.code == 1 && run.stderr.contains(cause) && !run.stderr.contains("hunter2"), "{}", run.stderr);
    }
}

#[tokio::test]
async fn a_running_server_sees_keys_added_and_removed() {
    let waypost = Waypost::with(&lab("default_model: m")).await;
    let added = waypost.run(&["auth", "add", "lab", "--api-key", KEY]).await;
    assert_eq!(added.stdout, "Saved ****6789 for lab as key-1.\n");
    wait_for_key(&waypost, KEY).await;
    assert!(!waypost.run(&["auth", "list"]).await.stdout.contains(KEY));
    assert_eq!(waypost.run(&["auth", "remove", "lab"]).await.code, 0);
    wait_for_key(&waypost, "").await;
}

#[tokio::test]
async fn concurrent_writers_keep_each_others_keys_and_unknown_fields() {
    let home = Home::new("").await;
    let file = json!({"version": 1, "later": 1, "credentials": {"openai": [{"label": "old", "key": "k", "later": 2}]}});
    home.write("auth.json", format!("\u{feff}{file}\r\n"));
    join_all((0..6).map(async |n| home.run(&["auth", "add", "openai-api", "--api-key", &format!("k{n}")]).await)).await;
    assert_eq!(labels(&home, "openai").await.len(), 7);
    let file: Value = serde_json::from_str(&home.read("auth.json")).unwrap();
    assert_eq!((&file["later"], &file["credentials"]["openai"][0]["later"]), (&json!(1), &json!(2)));
    assert_eq!(fs::metadata(home.path("auth.json")).unwrap().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn a_damaged_or_newer_file_is_left_as_it_is() {
    let home = Home::new("").await;
    for (text, cause) in [
        (r#"{"version": 1, "credentials": {"openai": "hunter2"}}"#, "damaged"),
        (r#"{"version": 1, "cred"#, "damaged"),
        (r#"{"version": 2, "credentials": []}"#, "upgrade Waypost"),
    ] {
        home.write("auth.json", text);
        for args in [&["auth", "add", "openai", "--api-key", KEY][..], &["auth", "remove", "openai"], &["check"]] {
            let run = home.run(args).await;
            assert!(run.code == 2 && run.stderr.contains(cause) && !run.stderr.contains("hunter2"), "{}", run.stderr);
        }
        assert_eq!(home.read("auth.json"), text);
    }
}

#[tokio::test]
async fn an_auth_command_error_says_how_to_fix_it() {
    let home = Home::new(&lab("oauth: {client_id: c, device_url: 'http://sso.invalid', token_url: '${MOCK}'}")).await;
    for (args, hint) in [
        (&["add", "opnai", "--api-key", KEY][..], "openai"),
        (&["add", "openai"], "standard input"),
        (&["add", "openai", "--api-key", "two words"], "no spaces"),
        (&["add", "openai", "--api-key", "OPENAI_API_KEY=sk-1"], "`NAME=`"),
        (&["add", "openai", "--api-key", "'sk-1'"], "quotes"),
        (&["remove", "openai"], "nothing is saved"),
        (&["login", "openai"], "waypost auth add openai"),
        (&["login", "nous"], "providers.nous.oauth.client_id"),
        (&["login", "codex"], "`codex login`"),
        (&["login", "lab"], "device_url must be an https URL"),
    ] {
        let run = home.run(&[&["auth"], args].concat()).await;
        assert!(run.code == 2 && run.stderr.contains(hint), "{args:?}: {}", run.stderr);
    }
    assert!(!home.path("auth.json").exists());
}

#[tokio::test]
async fn the_codex_login_is_read_when_named_and_never_refreshed() {
    // The claims are {"exp":1} and {"https://api.openai.com/auth":{"chatgpt_account_id":"acct"}}.
    let expired = "e30.eyJleHAiOjF9.s";
    let valid = "e30.eyJodHRwczovL2FwaS5vcGVuYWkuY29tL2F1dGgiOnsiY2hhdGdwdF9hY2NvdW50X2lkIjoiYWNjdCJ9fQ.s";
    let file = |token| json!({"tokens": {"access_token": token, "refresh_token": "works-once"}}).to_string();
    let home = Home::new("").await.env("CODEX_HOME", "codex").env("OPENAI_CODEX_BASE_URL", "${MOCK}/a/v1");
    home.write("codex/auth.json", file(expired));
    let waypost = home.serve().await;
    assert!(waypost.chat("openai-codex:gpt-5.4", false).await.message().contains("codex login"));

    waypost.write("codex/auth.json", file(valid));
    eventually("the new token", async || {
        assert_ne!(waypost.chat("auto", false).await.header("x-waypost-provider"), "openai-codex");
        waypost.send(chat("openai-codex:gpt-5.4", false), &[]).await;
        !waypost.mock.seen("a").is_empty()
    })
    .await;
    let seen = waypost.mock.seen("a").remove(0);
    assert_eq!(keys_sent(&waypost, "a")[0], valid);
    assert_eq!((seen.header("chatgpt-account-id"), seen.header("originator")), (Some("acct"), Some("waypost")));
    assert_eq!((&seen.json()["stream"], &seen.json()["store"]), (&json!(true), &json!(false)));
    assert_eq!(waypost.read("codex/auth.json"), file(valid));
}

#[tokio::test]
async fn a_refreshed_login_that_cannot_be_saved_is_used_across_a_reload_and_saved_later() {
    let config = lab("oauth: {client_id: c, token_url: '${MOCK}/token'}");
    let login =
        json!({"id": "one", "access_token": "old", "refresh_token": "spent", "obtained_at": 1, "expires_at": 2});
    let file = |padding: usize| json!({"version": 1, "credentials": {"lab": [{"label": "l", "login": login}]}, "pad": "x".repeat(padding)});
    // The new token takes the file over its size limit, so the save fails as it would on a full disk.
    let (home, token) = (Home::new(&config).await, "t".repeat(2000));
    home.write("auth.json", file((1 << 20) - 1000).to_string());
    let tokens = json!({"access_token": token, "refresh_token": "next", "expires_in": 3600});
    home.mock.script("token", [Reply::json(200, &tokens), Reply::json(400, &json!({"error": "invalid_grant"}))]);
    let waypost = home.serve().await;
    assert_eq!(waypost.chat("auto", false).await.status, 200);
    waypost.write("config.yaml", format!("{config}routing: {{retries: 0}}"));
    waypost.printed("config reloaded").await;
    assert_eq!(waypost.chat("auto", false).await.status, 200);
    assert!(keys_sent(&waypost, "a") == [token.clone(), token] && waypost.read("auth.json").contains("spent"));

    waypost.write("next.json", file(0).to_string());
    fs::rename(waypost.path("next.json"), waypost.path("auth.json")).unwrap();
    eventually("the save", async || waypost.read("auth.json").contains("\"next\"")).await;
    assert_eq!(waypost.mock.seen("token").len(), 1);
}
