//! What the Responses and Messages clients need beyond translation, and images for text-only models.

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
async fn a_websocket_upgrade_gets_426() {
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
async fn a_provider_that_fails_to_count_is_not_held_to_be_unwell() {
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
async fn images_are_described_only_when_the_walk_reaches_a_text_only_model() {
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
