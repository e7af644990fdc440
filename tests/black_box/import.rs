//! Moving in from LiteLLM and from Hermes Agent.

use std::{collections::BTreeSet, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::support::{Answer, CHAIN, Home, Reply, Waypost};

const LITELLM: &str = "\u{feff}include: [more.yaml]\r
x-shared: &a {api_base: os.environ/A_URL, api_key: os.environ/A_KEY}\r
model_list:\r
  - {model_name: smart, litellm_params: {<<: *a, model: openai/big, temperature: 0.25, top_p: 0.5, rpm: 600}}\r
  - {model_name: smart, litellm_params: {<<: *a, model: openai/big, api_key: second-key, rpm: 600}}\r
  - {model_name: default, litellm_params: {<<: *a, model: openai/small, input_cost_per_token: 2e-6}}\r
  - {model_name: 'lab/*', litellm_params: {<<: *a, model: 'hosted_vllm/org/*'}}\r
  - {model_name: private, litellm_params: {model: openai/ours}}\r
  - {model_name: odd, litellm_params: {model: sagemaker/thing, api_key: hunter2}}\r
router_settings:\r
  num_retries: 0\r
  fallbacks: [{smart: [spare]}, {spare: [smart, default]}]\r
  model_group_alias: {gpt-4: smart}\r
general_settings: {master_key: os.environ/MASTER, database_url: 'postgres://me:hunter2@db/litellm'}\r
guardrails: [{guardrail_name: pii}]\r
";
const MORE: &str =
    "model_list: [{model_name: spare, litellm_params: {model: openai/other, api_base: os.environ/B_URL}}]";

async fn ask(waypost: &Waypost, model: &str, text: &str) -> Answer {
    let request = json!({"model": model, "messages": [{"role": "user", "content": text}]});
    waypost.send(request, &[("authorization", "Bearer the-master-key")]).await
}

#[tokio::test]
async fn a_litellm_config_becomes_one_that_routes_the_same_way() {
    let home = Home::new("").await;
    home.write("litellm.yaml", LITELLM);
    home.write("more.yaml", MORE);
    let run = home.run(&["import", "litellm", home.path("litellm.yaml").to_str().unwrap()]).await;
    assert!(run.code == 0 && run.stdout.contains("${A_KEY}") && run.stdout.contains("input: 2\n"), "{}", run.stdout);
    for words in ["guardrails: requests are NOT checked", "model_list[odd]: Waypost has no", "database_url"] {
        assert!(run.stderr.contains(words) && !run.stderr.contains("hunter2"), "{}", run.stderr);
    }

    let url = home.mock.url();
    home.write(".env", format!("A_URL={url}/a/v1\nB_URL={url}/b/v1\nOPENAI_API_BASE={url}/c/v1\nOPENAI_API_KEY=k\nA_KEY=first-key\nMASTER=the-master-key\n"));
    home.write("config.yaml", run.stdout);
    let checked = home.run(&["check", "--strict"]).await;
    assert_eq!(checked.code, 0, "{}", checked.stderr);
    assert!(home.run(&["explain", "private"]).await.stdout.contains("/c/v1"));
    let waypost = home.serve().await;
    assert_eq!(waypost.send(json!({"model": "smart", "messages": []}), &[]).await.status, 401);
    for (name, sent) in [("default", "small"), ("lab/qwen", "org/qwen"), ("gpt-4", "big")] {
        assert_eq!(ask(&waypost, name, "hi").await.status, 200);
        assert_eq!(waypost.mock.seen("a").pop().unwrap().json()["model"], sent);
    }
    assert_eq!(ask(&waypost, "openai/gpt-4o", "hi").await.status, 404);

    // Both keys of the group are tried, then its fallback, and then the fallback's own.
    waypost.mock.script("a", [Reply::error(500, "down"), Reply::error(500, "down"), Reply::error(500, "down")]);
    waypost.mock.script("b", [Reply::error(500, "down")]);
    ask(&waypost, "smart", "again").await;
    assert_eq!(waypost.mock.calls()[3..], ["a", "a", "b", "a"]);
    let tried = &waypost.mock.seen("a")[3..5];
    let sent = tried.iter().map(|it| format!("{} {}", it.header("authorization").unwrap(), it.json()["top_p"]));
    assert_eq!(sent.collect::<BTreeSet<_>>(), ["Bearer first-key 0.5".into(), "Bearer second-key null".into()].into());
}

#[tokio::test]
async fn a_file_that_is_not_litellms_is_refused() {
    let home = Home::new(CHAIN).await;
    for (file, words) in [("config.yaml", "not a LiteLLM config"), ("none.yaml", "not a file")] {
        let run = home.run(&["import", "litellm", home.path(file).to_str().unwrap()]).await;
        assert!(run.code == 2 && run.stdout.is_empty() && run.stderr.contains(words), "{}", run.stderr);
    }
}

#[tokio::test]
async fn a_hermes_home_moves_in_with_its_skills_and_its_voice() {
    let home = Home::new("").await;
    let speech = "tts: {provider: a, a: {model: speaker, voice: nova}, edge: {voice: x}}\nstt: {provider: local}";
    home.write(
        "old/config.yaml",
        format!("{CHAIN}{speech}\nskills: {{disabled: [unwanted]}}\ndisplay: {{skin: dark}}"),
    );
    for (path, text) in [
        ("skills/ops/deploy/SKILL.md", "\u{feff}---\r\nname: ship\r\ndescription: Use when: ready\r\n---\r\nPush."),
        ("skills/ops/deploy/examples/inner/SKILL.md", "Not a skill."),
        ("skills/plain/SKILL.md", "No heading."),
        ("skills/unwanted/SKILL.md", "Disabled."),
        ("skills/.hub/cached/SKILL.md", "Hidden."),
        (".env", "export TOKEN=hunter2"),
        ("SOUL.md", "Old."),
        ("auth.json", "{}"),
        ("cron/jobs.json", "{}"),
    ] {
        home.write(&format!("old/{path}"), text);
    }
    home.write("SOUL.md", "Mine.");
    let run = home.run(&["import", "hermes", home.path("old").to_str().unwrap()]).await;
    assert_eq!(run.code, 0, "{}", run.stderr);
    for words in
        ["SOUL.md: this home already", "auth.json: its logins", "cron: add each", "display.skin", "stt.provider"]
    {
        assert!(run.stdout.contains(words) && !run.stdout.contains("hunter2"), "{words}: {}", run.stdout);
    }
    assert_eq!((home.read("SOUL.md").as_str(), home.path("auth.json").exists()), ("Mine.", false));
    assert_eq!(home.path(".env").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    home.run(&["profile", "create", "moved"]).await;
    home.run(&["-p", "moved", "import", "hermes", home.path("old").to_str().unwrap()]).await;
    let moved = home.read("profiles/moved/config.yaml");
    assert!(moved.starts_with(&home.read("old/config.yaml")) && moved.contains("listen"), "{moved}");

    let waypost = home.serve().await;
    let listed = waypost.get("/v1/registry/skills", &[]).await.json().to_string();
    assert!(listed.contains("Use when: ready") && listed.contains("plain"), "{listed}");
    assert!(["inner", "unwanted", "cached"].iter().all(|name| !listed.contains(name)), "{listed}");
    assert!(waypost.get("/v1/skills/ship", &[]).await.json()["text"].as_str().unwrap().ends_with("Push."));

    waypost.mock.script("a", [Reply::body(200, "audio/mpeg", "ID3 sound")]);
    assert_eq!(waypost.post("/v1/audio/speech", json!({"input": "Hi"}), &[]).await.status, 200);
    let sent: Value = waypost.mock.seen("a")[0].json();
    assert_eq!((&sent["model"], &sent["voice"]), (&json!("speaker"), &json!("nova")));
}

#[tokio::test]
async fn a_cache_for_only_some_requests_is_left_off() {
    let home = Home::new("").await;
    for (params, is_on) in
        [("ttl: 60", true), ("mode: default_off", false), ("supported_call_types: [embedding]", false)]
    {
        home.write("litellm.yaml", format!("litellm_settings: {{cache: true, cache_params: {{{params}}}}}"));
        let run = home.run(&["import", "litellm", home.path("litellm.yaml").to_str().unwrap()]).await;
        assert_eq!(
            (run.stdout.contains("enabled: true"), run.stderr.contains("litellm_settings.cache\n")),
            (is_on, !is_on)
        );
    }
}
