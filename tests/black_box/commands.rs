//! The command line.

use serde_json::json;

use crate::support::{CHAIN, Home, Reply};

#[tokio::test]
async fn serve_says_what_it_found_and_how_to_use_it() {
    let home = Home::new("").await.env("GROQ_API_KEY", "key-of-groq").env("GROQ_BASE_URL", "${MOCK}/groq/v1");
    let waypost = home.serve().await;
    waypost.printed(&format!("export OPENAI_BASE_URL={}/v1", waypost.url)).await;
    assert!(waypost.output().contains("groq (GROQ_API_KEY)") && !waypost.output().contains("key-of-groq"));

    let second = waypost.run(&["serve", "--listen", waypost.url.trim_start_matches("http://")]).await;
    assert_eq!(second.code, 1);
    assert!(second.stderr.contains("--listen"));
}

#[tokio::test]
async fn init_writes_a_config_that_works_and_loses_nothing() {
    let home = Home::new("").await.env("OLLAMA_HOST", "${MOCK}/ollama/v1");
    assert_eq!(home.run(&["init"]).await.code, 0);
    assert_eq!(home.run(&["check", "--strict"]).await.code, 0);
    let plan = home.run(&["explain", "--json"]).await.json();
    assert_eq!((&plan["source"], &plan["targets"][0]["model"]), (&json!("config"), &json!("listed-by-ollama")));

    let (first, home) = (home.read("config.yaml"), home.env("OPENAI_API_KEY", "key-of-openai"));
    assert_eq!(home.run(&["init"]).await.code, 1);
    assert_eq!(home.run(&["init", "--force"]).await.code, 0);
    assert_eq!(home.read("config.yaml.1.bak"), first);
    assert!(
        home.read("config.yaml").contains("provider: openai") && !home.read("config.yaml").contains("key-of-openai")
    );

    let empty = Home::new("").await;
    assert!(empty.run(&["init"]).await.stdout.contains("OPENROUTER_API_KEY"));
    assert_eq!(empty.run(&["check", "--strict"]).await.code, 0);
}

#[tokio::test]
async fn init_leaves_a_config_that_it_cannot_read() {
    let home = Home::new("").await;
    // Even root can't read a folder as a file.
    home.write("config.yaml/kept", "");
    for args in [&["init"][..], &["init", "--force"]] {
        let run = home.run(args).await;
        assert!(run.code == 1 && run.stderr.contains("is not replaced"), "{}", run.stderr);
    }
}

#[tokio::test]
async fn explain_gives_each_levels_verdict_without_a_call() {
    let home = Home::new(CHAIN).await.env("WAYPOST_PROVIDER", "c");
    let plan = home.run(&["explain", "some-model", "--json"]).await.json();
    let verdicts: Vec<_> =
        plan["levels"].as_array().unwrap().iter().map(|level| json!([level["verdict"], level["provider"]])).collect();
    assert_eq!(json!(verdicts), json!([["passes", null], ["wins", "a"], ["not asked", "c"], ["not asked", "a"]]));
    assert_eq!(
        (&plan["targets"][1]["model"], &plan["targets"][1]["credential"]),
        (&json!("mb"), &json!("api_keys[0]"))
    );
    assert!(home.run(&["explain", "some-model"]).await.stdout.contains("wins"));
    assert_eq!(home.run(&["explain", "aux:nope"]).await.code, 2);
    assert!(home.mock.calls().is_empty());
}

#[tokio::test]
async fn doctor_probes_every_target_once_and_gives_cures() {
    let more = "routes: {r: [{provider: b, model: mb}, {provider: c}, {provider: groq, model: m}]}
auxiliary: {vision: {base_url: '${DEAD}/v1', model: eyes}}";
    let home = Home::new(&format!("{CHAIN}{more}")).await;
    home.mock.script("b", [Reply::error(401, "no")]);
    home.mock.script("c", [Reply::error(404, "no")]);
    let run = home.run(&["doctor", "--json"]).await;
    assert_eq!(run.code, 1);
    let findings = run.json();
    let cures = ["", "valid key", "waypost models --provider c", "take the entry out", "right and running"];
    assert_eq!(findings.as_array().unwrap().len(), cures.len());
    for (finding, cure) in findings.as_array().unwrap().iter().zip(cures) {
        assert_eq!(finding["ok"], cure.is_empty());
        assert!(finding["cure"].as_str().unwrap_or_default().contains(cure), "{finding}");
    }
    assert_eq!((&findings[1]["chains"], home.mock.calls().len()), (&json!(["auto", "r"]), 3));
    assert_eq!(Home::new(CHAIN).await.run(&["doctor"]).await.code, 0);
}

#[tokio::test]
async fn providers_and_models_are_listed() {
    let home = Home::new(CHAIN).await;
    let providers = home.run(&["providers", "--json"]).await.json();
    let find = |id: &str| providers.as_array().unwrap().iter().find(|provider| provider["id"] == id).unwrap();
    assert_eq!((&find("a")["ready"], &find("nous")["ready"]), (&json!(true), &json!(false)));
    assert_eq!(find("nous")["plugin"], "standard");
    assert!(home.run(&["providers"]).await.stdout.contains("set NVIDIA_API_KEY"));
    let models = home.run(&["models", "--provider", "b", "--json"]).await.json();
    assert_eq!(
        models,
        json!([{"id": "b:listed-by-b", "object": "model", "created": 0, "owned_by": "b", "context_length": 4096}])
    );
}

#[tokio::test]
async fn model_set_keeps_the_comments() {
    let home = Home::new(&format!("# mine\n{CHAIN}routes: {{smart: [{{provider: c}}]}} # also mine\n")).await;
    for (args, provider, model) in [
        (&["b:new"][..], "b", "new"),
        (&["other"], "b", "other"),
        (&["x", "--provider", "a"], "a", "x"),
        (&["smart"], "c", "mc"),
    ] {
        let run = home.run(&[&["model", "set"], args].concat()).await;
        assert_eq!(run.code, 0, "{}", run.stderr);
        let first = &home.run(&["explain", "--json"]).await.json()["targets"][0];
        assert_eq!((&first["provider"], &first["model"]), (&json!(provider), &json!(model)));
    }
    assert!(home.read("config.yaml").starts_with("# mine\n") && home.read("config.yaml").ends_with("# also mine\n"));
    assert_eq!(home.run(&["model", "set", "x", "--provider", "nobody"]).await.code, 2);
}

#[tokio::test]
async fn chat_walks_the_same_chain() {
    let home = Home::new(CHAIN).await;
    home.mock.script("a", [Reply::error(404, "gone")]);
    let run = home.run(&["chat", "hello"]).await;
    assert_eq!((run.code, run.stdout.as_str()), (0, "from b\n"));
    assert!(run.stderr.contains("a:ma unknown_model") && run.stderr.contains("b:mb ok"));
    let run = home.run(&["chat", "hello", "--provider", "c", "--model", "x", "--json"]).await;
    assert_eq!(run.json()["choices"][0]["message"]["content"], "from c");
    home.mock.script("b", [Reply::events([crate::support::text("half")])]);
    assert_eq!(home.run(&["chat", "hello"]).await.code, 1);
}

#[tokio::test]
async fn a_profile_is_a_home_of_its_own() {
    let home = Home::new(CHAIN).await;
    home.write("profiles/work/config.yaml", "model: {base_url: '${MOCK}/work/v1', default: m}");
    assert_eq!(home.run(&["chat", "hello", "-p", "work"]).await.stdout, "from work\n");
    assert_eq!(home.run(&["-p", "missing", "check"]).await.code, 2);
}

#[tokio::test]
async fn completions_cover_the_commands() {
    let run = Home::new("").await.run(&["completions", "bash"]).await;
    assert!(run.code == 0 && run.stdout.contains("doctor"));
}

#[cfg(feature = "demo")]
#[tokio::test]
async fn the_demo_shows_a_fallback_on_the_first_request() {
    let waypost = Home::new(CHAIN).await.start(&["demo", "--listen", "127.0.0.1:0"]).await;
    for stream in [false, true] {
        let answer = waypost.chat("gpt-4o", stream).await;
        assert_eq!(answer.route(), "simulated-steady simulated config 2");
        assert!(answer.text().contains("simulated answer"));
        assert_eq!(waypost.chat("auto", stream).await.route(), "simulated-flaky simulated config 1");
    }
}

#[tokio::test]
async fn ping_says_whether_a_server_answers() {
    let waypost = Home::new("").await.serve().await;
    for (url, code) in [(waypost.url.clone(), 0), (crate::support::dead_url(), 1)] {
        let home = Home::new("").await.env("WAYPOST__SERVER__LISTEN", url.trim_start_matches("http://"));
        assert_eq!(home.run(&["ping"]).await.code, code);
    }
}
