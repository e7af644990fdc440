//! Loading and reloading the config.

use std::{fs, os::unix::fs::symlink};

use crate::support::{Answer, CHAIN, Home, Reply, Waypost, chat, chunk, eventually, text};

async fn wait_for_model(waypost: &Waypost, model: &str) {
    eventually(model, async || waypost.chat("auto", false).await.header("x-waypost-model") == model).await;
}

#[tokio::test]
async fn a_hermes_config_serves_as_it_is() {
    let config = "\u{feff}model: hermes-4\r
provider: custom:Home Lab\r
custom_providers:\r
  - {name: Home Lab, base_url: '${MOCK}/a/v1', key_env: LAB_KEY}\r
fallback_model: {provider: custom, model: spare, base_url: '${MOCK}/b/v1'}\r
terminal: {backend: local, cwd: '${NEVER_SET}'}\r
auxiliary:\r
  vision: {provider: auto, model: '', base_url: '', api_key: '', timeout: 120, download_timeout: 30}\r
";
    let home = Home::new(config).await;
    home.write(".env", "\u{feff}# keys\r\n\r\nexport LAB_KEY=\"key-of-the-lab\"\r\n");
    let check = home.run(&["check", "--strict"]).await;
    assert_eq!(check.code, 0, "{}", check.stderr);
    let waypost = home.serve().await;
    waypost.mock.script("a", [Reply::Good, Reply::error(404, "gone")]);
    assert_eq!(waypost.chat("auto", false).await.route(), "home-lab hermes-4 config 1");
    assert_eq!(waypost.chat("auto", false).await.route(), "custom spare config 2");
    assert_eq!(waypost.mock.seen("a")[0].header("authorization"), Some("Bearer key-of-the-lab"));
}

#[tokio::test]
async fn variables_beat_the_file_and_the_process_beats_the_dotenv() {
    let home = Home::new(CHAIN).await.env("WAYPOST__MODEL__DEFAULT", "from-process");
    home.write(".env", "WAYPOST__MODEL__DEFAULT=from-dotenv\nWAYPOST__MODEL__PROVIDER=b\n");
    assert_eq!(home.serve().await.chat("auto", false).await.route(), "b from-process config 1");
}

#[tokio::test]
async fn a_config_error_gives_the_line_and_a_hint_but_no_secret() {
    for (config, line, hint) in [
        ("\nrouting:\n  retrys: 2", 3, "did you mean `retries`"),
        ("\nrouting: {retries: sk-the-secret}", 2, "number"),
        ("\nmodel: {provider: opnai}", 2, "did you mean `openai`"),
        ("providers:\n  a: {api_key: '${NOT_SET}', base_url: '${MOCK}'}", 2, "NOT_SET"),
        ("providers:\n  a: {base_url: 'localhost:8000/v1'}", 2, "http://"),
        ("providers:\n  a: {base_url: 'https://me:sk-the-secret@host/v1'}", 2, "api_key"),
        ("providers:\n  a: {base_url: '${MOCK}', api_mode: chatty}", 2, "chat_completions"),
        ("model_aliases:\n  quick: {route: nowhere}", 2, "under `routes`"),
        ("keys:\n  ci: {key: sk-the-secret\n  x: [", 3, ""),
    ] {
        let home = Home::new(config).await;
        for args in [&["check"][..], &["serve", "--listen", "127.0.0.1:0"]] {
            let run = home.run(args).await;
            assert_eq!(run.code, 2, "{config}");
            assert!(run.stderr.contains(&format!("config.yaml:{line}")) && run.stderr.contains(hint), "{}", run.stderr);
            assert!(!run.stderr.contains("sk-the-secret"), "{}", run.stderr);
        }
    }
}

#[tokio::test]
async fn a_mistake_that_still_loads_gets_a_warning() {
    for (mistake, hint) in [
        ("  - groq", "did you mean `groq:MODEL`"),
        ("  - 'opnrouter:m'", "did you mean `openrouter:m`"),
        ("routes: {fast: [{provider: c}]}\nkeys: {ci: {key: k, models: [fastt]}}", "did you mean `fast`"),
        ("server: {cors_origins: ['localhost:5173']}", "starts with its scheme"),
        ("plugins: {enabeld: [x]}", "did you mean `enabled`"),
    ] {
        let run = Home::new(&format!("{CHAIN}{mistake}")).await.run(&["check", "--strict"]).await;
        assert!(run.code == 2 && run.stderr.contains(hint), "{mistake}: {}", run.stderr);
    }
}

#[tokio::test]
async fn a_section_is_known_by_the_plugin_that_reads_it() {
    let home = Home::new(&format!("{CHAIN}claude_cli: {{}}\ndestinations: {{}}\nalerts: {{}}\nnobodys: {{}}")).await;
    let warnings = &home.run(&["check", "--json"]).await.json()["warnings"];
    assert!(warnings[0]["message"].as_str().unwrap().contains("`nobodys`") && warnings[1].is_null(), "{warnings}");
}

#[tokio::test]
async fn a_fallback_that_can_never_work_is_reported_at_the_start() {
    let waypost =
        Waypost::with(&format!("{CHAIN}  - {{provider: opnrouter, model: m}}\n  - {{provider: groq, model: m}}")).await;
    waypost.printed("config.yaml:9: this target can never answer: no provider is called `opnrouter`").await;
    waypost.printed("config.yaml:10: this target can never answer: groq has no key: set GROQ_API_KEY").await;
    assert_eq!(waypost.chat("auto", false).await.route(), "a ma config 1");
    assert_eq!((waypost.run(&["check"]).await.code, waypost.run(&["check", "--strict"]).await.code), (0, 2));
}

#[tokio::test]
async fn a_swapped_config_map_takes_effect_each_time_and_a_bad_one_does_not() {
    let home = Home::new("").await;
    let publish = |home: &Home, version: &str, config: String| {
        home.write(&format!("{version}/config.yaml"), config);
        symlink(version, home.path("..data_tmp")).unwrap();
        fs::rename(home.path("..data_tmp"), home.path("..data")).unwrap();
    };
    publish(&home, "v0", CHAIN.to_owned());
    symlink("..data/config.yaml", home.path("config.yaml")).unwrap();
    let waypost = home.serve().await;
    for version in ["v1", "v2"] {
        publish(&waypost, version, CHAIN.replace("default: ma", &format!("default: {version}")));
        wait_for_model(&waypost, version).await;
    }
    publish(&waypost, "v3", "model: {provider: nobody}".to_owned());
    waypost.printed("config not reloaded").await;
    assert_eq!(waypost.chat("auto", false).await.route(), "a v2 config 1");
    assert!(waypost.get("/metrics", &[]).await.body.contains("waypost_config_reloads_total{outcome=\"failed\"} 1"));
}

#[tokio::test]
async fn sighup_reloads_and_a_running_stream_ends_on_the_old_config() {
    let waypost = Waypost::with(&format!("{CHAIN}routing: {{idle_timeout: 2s}}")).await;
    waypost.signal("HUP").await;
    waypost.printed("config reloaded").await;

    waypost.mock.script("a", [Reply::events([text("old"), chunk(&serde_json::json!({}), Some("stop"))]).then_hang()]);
    let running = waypost.open_stream(chat("auto", true), &[]).await;
    waypost.mock.script("a", [Reply::Good]);
    waypost.write("config.yaml", "model: {base_url: '${MOCK}/new/v1', default: new}");
    wait_for_model(&waypost, "new").await;
    assert_eq!(Answer::read(running).await.route(), "a ma config 1");
}

#[tokio::test]
async fn deleting_the_last_model_takes_effect() {
    let waypost = Waypost::with("providers: {a: {base_url: '${MOCK}/a/v1', default_model: only}}").await;
    assert_eq!(waypost.chat("a:only", false).await.status, 200);
    waypost.write("config.yaml", "providers: {}");
    waypost.printed("config reloaded").await;
    assert_ne!(waypost.chat("a:only", false).await.status, 200);
    assert_eq!(waypost.mock.calls(), ["a"]);
    assert!(!waypost.get("/v1/models", &[]).await.body.contains("only"));
}

#[tokio::test]
async fn the_short_forms_name_the_main_model_and_keep_a_key_with_its_backend() {
    let providers = "providers: {a: {base_url: '${MOCK}/a/v1'}, b: {base_url: '${MOCK}/b/v1', default_model: mb}}";
    let llm = "llm: {backend: a, model: ma, api_key: key-of-provider-a}";
    for (forms, provider, model, key) in [
        (llm.to_owned(), "a", "ma", Some("Bearer key-of-provider-a")),
        ("llm: {backend: a}\nagent: {model: other, max_turns: 9}".to_owned(), "a", "other", None),
        ("agent: {model: 'b:other'}".to_owned(), "b", "other", None),
        (format!("{llm}\nmodel: {{provider: b}}"), "b", "mb", None),
    ] {
        let home = Home::new(&format!("{providers}\n{forms}")).await;
        let run = home.run(&["chat", "hi"]).await;
        assert_eq!(home.mock.calls(), [provider], "{forms}: {}", run.stderr);
        let seen = &home.mock.seen(provider)[0];
        assert_eq!((&seen.json()["model"], seen.header("authorization")), (&model.into(), key), "{forms}");
    }
}

#[tokio::test]
async fn a_reload_keeps_the_connections_to_providers() {
    let waypost = Waypost::with(CHAIN).await;
    waypost.chat("auto", false).await;
    let before = waypost.mock.connections();
    waypost.signal("HUP").await;
    waypost.printed("config reloaded").await;
    assert_eq!((waypost.chat("auto", false).await.status, waypost.mock.connections()), (200, before));
}
