//! Dialect features beyond translation: error shapes, token counts, images for text-only models, and embeddings.

use serde_json::{Value, json};

use crate::support::{CHAIN, Reply, Waypost, text};

const ANTHROPIC: [(&str, &str); 1] = [("anthropic-version", "2023-06-01")];

fn question() -> Value {
    json!({"model": "auto", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]})
}

#[tokio::test]
async fn a_broken_stream_ends_in_the_clients_own_error_event() {
    let waypost = Waypost::with(CHAIN).await;
    waypost.mock.script("a", [Reply::events([text("half")])]);
    let mut messages = question();
    messages["stream"] = true.into();
    for (path, body, ending) in [
        ("/v1/messages", messages, "error"),
        ("/v1/responses", json!({"input": "hi", "stream": true}), "response.failed"),
    ] {
        let answer = waypost.post(path, body, &[]).await;
        assert!(answer.body.contains("half") && answer.body.contains(&format!("event: {ending}\n")));
        assert_eq!(answer.events().last().unwrap()["type"], ending);
    }
}

#[tokio::test]
async fn a_messages_client_gets_models_and_errors_in_its_shape() {
    let waypost = Waypost::with(CHAIN).await;
    let list = waypost.get("/v1/models", &ANTHROPIC).await.json();
    assert_eq!((&list["first_id"], &list["data"][0]["type"]), (&json!("auto"), &json!("model")));
    let missing = waypost.get("/v1/nothing", &ANTHROPIC).await.json();
    assert_eq!((&missing["type"], &missing["error"]["type"]), (&json!("error"), &json!("not_found_error")));
}

#[tokio::test]
async fn a_websocket_upgrade_that_cannot_be_served_gets_426() {
    let waypost = Waypost::with(CHAIN).await;
    assert_eq!(waypost.get("/v1/responses", &[("connection", "upgrade"), ("upgrade", "websocket")]).await.status, 426);
}

#[tokio::test]
async fn an_estimate_covers_system_and_tools_and_says_what_it_is() {
    let waypost = Waypost::with(CHAIN).await;
    let mut request = question();
    request["system"] = "word ".repeat(4000).into();
    request["tools"] = json!([{"name": "t", "description": "word ".repeat(4000), "input_schema": {"type": "object"}}]);
    let answer = waypost.post("/v1/messages/count_tokens?beta=true", request, &[]).await;
    assert!((8000..16000).contains(&answer.json()["input_tokens"].as_u64().unwrap()), "{answer:?}");
    assert_eq!((answer.header("x-waypost-changed"), waypost.mock.calls().len()), ("estimated:input_tokens", 0));
}

#[tokio::test]
async fn a_failed_token_count_does_not_affect_the_providers_health() {
    let waypost = Waypost::with(&CHAIN.replace("/a/v1',", "/a', api_mode: anthropic_messages,")).await;
    let count = async || waypost.post("/v1/messages/count_tokens", question(), &[]).await;
    waypost.mock.script("a", [Reply::json(200, &json!({"input_tokens": 77})), Reply::error(400, "bad tool")]);
    assert_eq!(count().await.json()["input_tokens"], 77);
    assert_eq!(count().await.message(), "bad tool");
    for status in [404, 500, 500, 500, 429] {
        waypost.mock.script("a", [Reply::error(status, "no")]);
        assert_eq!(count().await.header("x-waypost-changed"), "estimated:input_tokens");
    }
    assert_eq!(waypost.get("/admin/health", &[]).await.json()["troubles"], json!([]));
}

fn with_image(later: &[Value]) -> Value {
    let image = json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}});
    let first = json!({"role": "user", "content": [{"type": "text", "text": "What is this?"}, image]});
    json!({"messages": ([&[first], later].concat())})
}

#[tokio::test]
async fn a_text_only_model_gets_each_image_described_once() {
    let text_only = CHAIN.replace("default: ma", "default: ma, supports_vision: false");
    let waypost = Waypost::with(&format!("{text_only}auxiliary: {{vision: {{provider: c}}}}")).await;
    let first = waypost.send(with_image(&[]), &[]).await;
    assert_eq!((first.route().as_str(), first.header("x-waypost-changed")), ("a ma config 1", "described:images"));
    let later = [json!({"role": "assistant", "content": "A cat."}), json!({"role": "user", "content": "Sure?"})];
    waypost.send(with_image(&later), &[]).await;

    assert_eq!(waypost.mock.calls(), ["c", "a", "a"]);
    assert!(waypost.mock.seen("c")[0].json().to_string().contains("iVBORw0KGgo="));
    let sent: Vec<_> = waypost.mock.seen("a").iter().map(|seen| seen.json()["messages"][0].to_string()).collect();
    assert!(sent[0] == sent[1] && sent[0].contains("from c") && !sent[0].contains("iVBOR"), "{sent:?}");

    assert_eq!(Waypost::with(&text_only).await.send(with_image(&[]), &[]).await.route(), "b mb config 1");
}

#[tokio::test]
async fn images_are_described_only_when_failover_reaches_a_text_only_model() {
    let config = CHAIN.replace("model: mb", "model: mb, supports_vision: false") + "auxiliary: {vision: {provider: c}}";
    let waypost = Waypost::with(&config).await;
    waypost.mock.script("a", [Reply::Good, Reply::error(404, "gone")]);
    waypost.mock.script("c", [Reply::error(404, "blind"), Reply::Good]);
    assert_eq!(waypost.send(with_image(&[]), &[]).await.route(), "a ma config 1");
    assert!(waypost.send(with_image(&[]), &[]).await.message().contains("could not describe an image"));
    assert_eq!(waypost.send(with_image(&[]), &[]).await.route(), "b mb config 2");
    assert_eq!(waypost.mock.calls(), ["a", "a", "c", "a", "c", "b"]);
}

#[tokio::test]
async fn a_model_is_not_blamed_for_a_description_that_failed() {
    let text_only = CHAIN.replace("default: ma", "default: ma, supports_vision: false");
    let waypost = Waypost::with(&format!("{text_only}auxiliary: {{vision: {{provider: c}}}}")).await;
    waypost.mock.script("c", [Reply::error(404, "blind")]);
    for _ in 0..10 {
        assert_eq!(waypost.send(with_image(&[]), &[]).await.route(), "b mb config 1");
    }
    let troubles = waypost.get("/admin/health", &[]).await.json()["troubles"].to_string();
    assert!(!troubles.contains("ma"), "{troubles}");
}

#[cfg(feature = "google")]
#[tokio::test]
async fn claude_on_vertex_is_called_at_its_own_publisher() {
    let config = "providers: {vertex: {base_url: '${MOCK}/v/locations/l/publishers/google', api_key: k}}";
    let waypost = Waypost::with(config).await;
    let message = || Reply::json(200, &json!({"content": [{"type": "text", "text": "ok"}], "stop_reason": "end_turn"}));
    waypost.mock.script("v", [message(), message(), Reply::json(200, &json!({"input_tokens": 7}))]);
    let mut request = question();
    request["model"] = "vertex:claude-opus-5@default".into();
    let betas = [("anthropic-beta", "prompt-caching-scope-1,effort-1")];
    assert_eq!(waypost.post("/v1/messages", &request, &betas).await.json()["content"][0]["text"], "ok");
    request["stream"] = true.into();
    assert_eq!(waypost.send(&request, &[]).await.text(), "ok");
    assert_eq!(waypost.post("/v1/messages/count_tokens", &request, &[]).await.json()["input_tokens"], 7);

    let seen = waypost.mock.seen("v");
    let methods =
        ["claude-opus-5@default:rawPredict", "claude-opus-5@default:streamRawPredict", "count-tokens:rawPredict"];
    for (seen, method) in seen.iter().zip(methods) {
        assert!(seen.uri.ends_with(&format!("/locations/l/publishers/anthropic/models/{method}")), "{}", seen.uri);
        assert_eq!(seen.json()["anthropic_version"], "vertex-2023-10-16");
        assert_eq!(seen.json()["model"].is_string(), method.starts_with("count"));
    }
    assert_eq!(seen[0].header("anthropic-beta"), Some("effort-1"));
}

fn tools_with_effort(model: &str, effort: &str) -> Value {
    let tool = json!({"type": "function", "function": {"name": "f"}});
    json!({"model": model, "messages": [{"role": "user", "content": "hi"}], "tools": [tool], "reasoning_effort": effort})
}

fn response() -> Reply {
    Reply::json(200, &json!({"status": "completed", "output": [{"type": "message", "content": [{"text": "ok"}]}]}))
}

fn endpoints(waypost: &Waypost, provider: &str) -> Vec<String> {
    waypost.mock.seen(provider).iter().map(|seen| seen.uri.rsplit('/').next().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn tools_with_reasoning_go_to_responses() {
    let waypost = Waypost::with("providers: {openai: {base_url: '${MOCK}/openai/v1', api_key: k}}").await;
    for (model, effort) in [("openai:gpt-5.4", "none"), ("openai:gpt-5.2", "high")] {
        assert_eq!(waypost.send(tools_with_effort(model, effort), &[]).await.text(), "from openai");
    }
    waypost.mock.script("openai", [response()]);
    assert_eq!(waypost.send(tools_with_effort("openai:gpt-9", "high"), &[]).await.text(), "ok");
    assert_eq!(endpoints(&waypost, "openai"), ["completions", "completions", "responses"]);
}

#[tokio::test]
async fn a_custom_provider_is_called_over_responses_once_it_asks_for_that() {
    let waypost = Waypost::with(CHAIN).await;
    let refusal = || Reply::error(400, "Function tools are not supported here. Please use /v1/responses instead.");
    waypost.mock.script("a", [refusal(), response(), response()]);
    for _ in 0..2 {
        assert_eq!(waypost.send(tools_with_effort("a:gpt-6-sol", "high"), &[]).await.text(), "ok");
    }
    assert_eq!(endpoints(&waypost, "a"), ["completions", "responses", "responses"]);

    waypost.mock.script("b", [refusal(), Reply::error(404, "Not found"), refusal()]);
    waypost.send(tools_with_effort("b:gpt-6-sol", "high"), &[]).await;
    assert_eq!(endpoints(&waypost, "b")[..3], ["completions", "responses", "completions"]);
}

#[tokio::test]
async fn an_alias_sets_defaults_and_names_the_model_behind_a_deployment() {
    let config = "
providers: {a: {base_url: '${MOCK}/a/v1'}}
routes: {r: [{provider: a, model: prod, family: gpt-5.2, reasoning_effort: low, max_tokens: 500}]}
model_aliases: {deep: {route: r, reasoning_effort: max}}
";
    let waypost = Waypost::with(config).await;
    for (model, effort) in [("r", "low"), ("deep", "xhigh")] {
        waypost.send(json!({"model": model, "messages": [{"role": "user", "content": "hi"}]}), &[]).await;
        let sent = waypost.mock.seen("a").pop().unwrap().json();
        assert_eq!((&sent["reasoning_effort"], &sent["max_completion_tokens"]), (&json!(effort), &json!(500)));
    }
}

#[tokio::test]
async fn embeddings_are_split_retried_and_joined_in_the_encoding_that_was_asked_for() {
    let waypost = Waypost::with("providers: {a: {base_url: '${MOCK}/a/v1', quirks: {max_embedding_inputs: 2}}}").await;
    let batch = |data: Value| Reply::json(200, &json!({"data": data, "model": "e", "usage": {"prompt_tokens": 2}}));
    let first = json!([{"index": 1, "embedding": [2.0]}, {"index": 0, "embedding": "AACAPw=="}]);
    let throttled = Reply::error(429, "slow down").header("retry-after", "0");
    waypost.mock.script("a", [batch(first), throttled, batch(json!([{"index": 0, "embedding": [3.0]}]))]);
    let request = json!({"model": "a:e", "input": ["x", "y", "z"], "encoding_format": "base64"});
    let answer = waypost.post("/v1/embeddings", request, &[]).await;
    let item = |index, vector| json!({"object": "embedding", "index": index, "embedding": vector});
    assert_eq!(answer.json()["data"], json!([item(0, "AACAPw=="), item(1, "AAAAQA=="), item(2, "AABAQA==")]));
    assert_eq!(
        (&answer.json()["usage"]["prompt_tokens"], answer.header("x-waypost-changed")),
        (&json!(4), "batches=2")
    );
    assert_eq!(waypost.mock.seen("a")[2].json()["input"], json!(["z"]));

    waypost.mock.script("a", [batch(json!([{"index": 0, "embedding": "AACAPw=="}]))]);
    let answer = waypost.post("/v1/embeddings", json!({"model": "a:e", "input": [1, 2, 3]}), &[]).await;
    assert_eq!(answer.json()["data"][0]["embedding"], json!([1.0]));
}

#[cfg(feature = "aws")]
#[tokio::test]
async fn bedrock_gives_the_embedded_tokens_in_a_header() {
    let waypost = Waypost::with("providers: {bedrock: {base_url: '${MOCK}/bedrock', api_key: k}}").await;
    let reply = Reply::json(200, &json!({"embeddings": [[0.5]]})).header("x-amzn-bedrock-input-token-count", "37");
    waypost.mock.script("bedrock", [reply]);
    let answer = waypost.post("/v1/embeddings", json!({"model": "bedrock:cohere.embed-v4:0", "input": "a"}), &[]).await;
    assert_eq!(answer.json()["usage"]["prompt_tokens"], 37);
}
