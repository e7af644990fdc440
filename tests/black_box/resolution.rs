//! Every level of precedence, and the rules for reading a model's name.

use serde_json::json;

use crate::support::{CHAIN, Home, Reply, Waypost, chat};

trait Keyed {
    fn keyed(self, provider: &str) -> Self;
}

impl Keyed for Home {
    /// Gives a catalog provider a key, and moves it to the mock.
    fn keyed(self, provider: &str) -> Self {
        let name = provider.to_uppercase();
        self.env(&format!("{name}_API_KEY"), &format!("key-of-{provider}"))
            .env(&format!("{name}_BASE_URL"), &format!("${{MOCK}}/{provider}/v1"))
    }
}

/// Each case is a model, and the `provider model source` that must serve it.
async fn resolves(waypost: &Waypost, headers: &[(&str, &str)], cases: &[(&str, &str)]) {
    for (model, route) in cases {
        for stream in [false, true] {
            let answer = waypost.send(chat(model, stream), headers).await;
            assert_eq!(answer.route(), format!("{route} 1"), "for {model}");
            let provider = answer.header("x-waypost-provider");
            assert_eq!(answer.text(), format!("from {provider}"));
            assert_eq!(waypost.mock.seen(provider).pop().unwrap().json()["model"], answer.header("x-waypost-model"));
        }
    }
}

/// Checks with `waypost explain`, for providers at their real URLs, which tests must not call.
async fn explains(home: &Home, cases: &[(&str, &str)]) {
    for (model, route) in cases {
        let plan = home.run(&["explain", model, "--json"]).await.json();
        let words = [&plan["targets"][0]["provider"], &plan["targets"][0]["model"], &plan["source"]];
        assert_eq!(words.map(|word| word.as_str().unwrap()).join(" "), *route, "for {model}");
    }
}

#[tokio::test]
async fn the_request_beats_every_other_level() {
    let config = format!(
        "{CHAIN}
routes: {{smart: [{{provider: c, model: big}}, {{provider: b, model: mb}}]}}
model_aliases:
  quick: {{provider: b, model: small}}
  'claude-*': {{provider: b, model: any-claude}}
  'claude-haiku-*': {{route: smart}}
  claude-haiku-exact: {{provider: b, model: exact}}"
    );
    let waypost = Home::new(&config).await.env("WAYPOST_PROVIDER", "a").keyed("openai").serve().await;
    let cases = [
        ("b:x", "b x request"),
        ("B/x", "b x request"),
        ("b:qwen3:8b", "b qwen3:8b request"),
        ("custom:b:x", "b x request"),
        ("openai-api:x", "openai x request"),
        ("c:auto", "c mc request"),
        ("smart", "c big request"),
        ("quick", "b small request"),
        ("claude-opus-4", "b any-claude request"),
        ("claude-haiku-4-5", "c big request"),
        ("claude-haiku-exact", "b exact request"),
    ];
    resolves(&waypost, &[], &cases).await;
    let cases = [("x", "b x request"), ("mc", "b mc request"), ("b:x", "b x request"), ("smart", "b mb request")];
    resolves(&waypost, &[("x-waypost-provider", "b")], &cases).await;

    let unknown = waypost.send(chat("x", false), &[("x-waypost-provider", "opnai")]).await;
    assert_eq!(unknown.status, 400);
    assert!(unknown.message().contains("did you mean `openai`"));
}

#[tokio::test]
async fn the_config_beats_the_environment() {
    let home = Home::new(CHAIN).await.env("WAYPOST_PROVIDER", "b").env("WAYPOST_MODEL", "from-env");
    let waypost = home.keyed("openrouter").serve().await;
    let cases =
        [("mc", "c mc config"), ("qwen3:8b", "a qwen3:8b config"), ("auto", "a ma config"), ("default", "a ma config")];
    resolves(&waypost, &[], &cases).await;
    assert_eq!(waypost.send(json!({"messages": []}), &[]).await.route(), "a ma config 1");
}

#[tokio::test]
async fn a_base_url_alone_is_a_custom_endpoint() {
    let waypost = Home::new("model: {base_url: '${MOCK}/custom/v1'}").await.keyed("openai").serve().await;
    resolves(&waypost, &[], &[("gpt-4o", "custom gpt-4o config"), ("auto", "custom listed-by-custom config")]).await;
}

#[tokio::test]
async fn the_environment_beats_the_defaults() {
    for (provider, model) in
        [("WAYPOST_PROVIDER", "WAYPOST_MODEL"), ("HERMES_INFERENCE_PROVIDER", "HERMES_INFERENCE_MODEL")]
    {
        let home = Home::new("").await.env(provider, "groq").env(model, "from-env");
        let waypost = home.keyed("groq").keyed("openrouter").serve().await;
        resolves(&waypost, &[], &[("x", "groq x env"), ("auto", "groq from-env env")]).await;
    }
}

#[tokio::test]
async fn by_default_the_models_vendor_serves_it_and_else_the_first_with_a_key() {
    let waypost = Home::new("").await.keyed("deepseek").keyed("openai").keyed("openrouter").serve().await;
    let cases = [
        ("gpt-4o", "openai gpt-4o default"),
        ("deepseek-chat", "deepseek deepseek-chat default"),
        ("x", "openrouter x default"),
    ];
    resolves(&waypost, &[], &cases).await;
    let waypost = Home::new("model: bare-name").await.keyed("groq").keyed("deepseek").serve().await;
    resolves(&waypost, &[], &[("auto", "deepseek bare-name default")]).await;
}

#[tokio::test]
async fn a_local_server_is_the_default_when_only_general_purpose_tokens_are_set() {
    let home = Home::new("").await.env("HF_TOKEN", "hf_for-other-work").env("GITHUB_TOKEN", "ghp_for-other-work");
    let waypost = home.env("LM_BASE_URL", "${MOCK}/lmstudio/v1").serve().await;
    let cases = [
        ("auto", "lmstudio listed-by-lmstudio default"),
        ("qwen3:8b", "lmstudio qwen3:8b default"),
        ("mistral:7b", "lmstudio mistral:7b default"),
    ];
    resolves(&waypost, &[], &cases).await;
}

#[tokio::test]
async fn with_nothing_found_it_starts_and_says_what_to_set() {
    let waypost = Home::new("").await.env("HF_TOKEN", "hf_for-other-work").serve().await;
    waypost.printed("OPENROUTER_API_KEY").await;
    let answer = waypost.chat("gpt-4o", false).await;
    assert_eq!((answer.status, answer.header("x-should-retry")), (503, "false"));
    assert!(answer.message().contains("OPENROUTER_API_KEY"));
}

#[tokio::test]
async fn a_provider_never_inherits_anothers_default_model() {
    let waypost = Home::new(CHAIN).await.env("WAYPOST_MODEL", "from-env").serve().await;
    resolves(&waypost, &[("x-waypost-provider", "c")], &[("auto", "c mc request")]).await;
    resolves(&waypost, &[("x-waypost-provider", "b")], &[("auto", "b listed-by-b request")]).await;
    resolves(&waypost, &[("x-waypost-provider", "a")], &[("auto", "a ma request")]).await;

    let home = Home::new(&CHAIN.replace("a, default: ma", "c"))
        .await
        .env("WAYPOST_PROVIDER", "b")
        .env("WAYPOST_MODEL", "of-b");
    resolves(&home.serve().await, &[], &[("auto", "c mc config")]).await;
}

#[tokio::test]
async fn a_prefix_stays_on_where_it_is_part_of_the_name() {
    let aggregator = Home::new("model: {provider: openrouter}")
        .await
        .env("OPENROUTER_API_KEY", "key-1")
        .env("OPENAI_API_KEY", "key-2");
    let cases = [
        ("openai/gpt-4o", "openrouter openai/gpt-4o config"),
        ("openai:gpt-4o", "openai gpt-4o request"),
        ("openrouter/openai/gpt-4o", "openrouter openai/gpt-4o request"),
        ("openrouter/auto", "openrouter openrouter/auto request"),
        ("ollama/qwen3:8b", "ollama qwen3:8b request"),
        ("gpt-4o", "openrouter gpt-4o config"),
    ];
    explains(&aggregator, &cases).await;

    let config = CHAIN.replace("provider-a}", "provider-a, models: [openai/listed]}");
    let waypost = Home::new(&config).await.keyed("openai").serve().await;
    let cases = [
        ("openai/listed", "a openai/listed config"),
        ("openai/x", "openai x request"),
        ("mistral:7b", "a mistral:7b config"),
    ];
    resolves(&waypost, &[], &cases).await;
}

#[tokio::test]
async fn a_prefix_with_no_key_is_a_failed_target_that_names_its_variable() {
    let config = CHAIN.replace("a, default: ma", "deepseek");
    let waypost = Home::new(&config).await.env("DEEPSEEK_API_KEY", "key-of-deepseek").serve().await;
    resolves(&waypost, &[], &[("mistral:large", "b mb request")]).await;
    let answer = waypost.send(chat("mistral:large", false), &[("x-waypost-fallback", "off")]).await;
    assert_eq!(answer.status, 503);
    assert!(answer.message().contains("MISTRAL_API_KEY"));
}

#[tokio::test]
async fn a_model_is_rerouted_to_its_own_vendor_unless_the_url_is_custom() {
    let stock =
        Home::new("model: {provider: deepseek}").await.env("DEEPSEEK_API_KEY", "key-of-deepseek").keyed("openai");
    explains(&stock, &[("claude-sonnet-4-5", "deepseek claude-sonnet-4-5 config"), ("x", "deepseek x config")]).await;
    resolves(&stock.serve().await, &[], &[("gpt-4o", "openai gpt-4o default")]).await;

    let moved = Home::new("model: {provider: deepseek}").await.keyed("deepseek").keyed("openai").serve().await;
    resolves(&moved, &[], &[("gpt-4o", "deepseek gpt-4o config")]).await;
}

#[tokio::test]
async fn each_kind_of_name_has_its_own_chain() {
    let config = format!(
        "{CHAIN}routing: {{retries: 0, breaker_failures: 99}}
routes: {{smart: [{{provider: a, model: big}}, {{provider: c}}], alone: [{{provider: a, model: big}}]}}
model_aliases: {{quick: {{provider: a, model: small}}}}"
    );
    let waypost = Waypost::with(&config).await;
    waypost.mock.script("a", [Reply::error(500, "down")]);
    for stream in [false, true] {
        assert_eq!(waypost.chat("smart", stream).await.route(), "c mc request 2");
        assert_eq!(waypost.chat("alone", stream).await.status, 502);
        assert_eq!(waypost.chat("quick", stream).await.route(), "b mb request 2");

        let mut request = chat("ma", stream);
        request["models"] = json!(["ma", "a:other", "c:third"]);
        assert_eq!(waypost.send(&request, &[]).await.route(), "c third config 3");
        assert_eq!(waypost.mock.seen("c").pop().unwrap().json().get("models"), None);
        request["models"] = json!([]);
        assert_eq!(waypost.send(&request, &[]).await.status, 502);
        let only_models = json!({"models": ["a:x", "c:y"], "stream": stream, "messages": []});
        assert_eq!(waypost.send(only_models, &[]).await.route(), "c y request 2");
    }
}
