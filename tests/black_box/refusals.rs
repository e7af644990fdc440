//! What follows a provider's refusal: a repair, the next provider, or the refusal itself.

use serde_json::{Value, json};

use crate::support::{Reply, Waypost, chat, eventually};

const THREE: &str = "
providers: {a: {base_url: '${MOCK}/a/v1'}, b: {base_url: '${MOCK}/b/v1'}, c: {base_url: '${MOCK}/c/v1'}}
routes:
  r: [{provider: a, model: m}, {provider: b, model: m}, {provider: c, model: m}]
  lenient: {content_policy_fallback: true, targets: [{provider: a, model: m}, {provider: b, model: m}]}
";

fn with(field: &str, value: Value) -> Value {
    let mut body = chat("r", false);
    body[field] = value;
    body
}

#[tokio::test]
async fn an_unknown_refusal_moves_on_until_a_second_provider_refuses_and_then_the_first_is_returned() {
    let waypost = Waypost::with(THREE).await;
    let error = json!({"message": "Not on a Tuesday.", "code": "weekday", "hint": {"day": 2}});
    waypost.mock.script("a", [Reply::json(422, &json!({"error": error})).header("x-request-id", "req_a")]);
    assert_eq!(waypost.chat("r", false).await.route(), "b m request 2");

    waypost.mock.script("b", [Reply::error(400, "Nor here.")]);
    let answer = waypost.chat("r", false).await;
    assert_eq!((answer.status, &answer.json()["error"]), (422, &error));
    assert_eq!([answer.header("x-waypost-provider"), answer.header("x-waypost-provider-request-id")], ["a", "req_a"]);

    let answer = waypost.post("/v1/messages", with("max_tokens", json!(9)), &[]).await;
    let translated = &answer.json()["error"];
    assert_eq!((&translated["code"], &translated["provider_error"]), (&json!("weekday"), &error));
    assert_eq!(answer.header("request-id"), "req_a");
    assert!(waypost.mock.seen("c").is_empty());
}

#[tokio::test]
async fn a_content_policy_refusal_is_returned_at_once_unless_the_route_opts_in() {
    let waypost = Waypost::with(THREE).await;
    let error = json!({"error": {"code": "content_filter", "type": null, "message": "The prompt was filtered."}});
    for status in [400, 200] {
        waypost.mock.script("a", [Reply::json(status, &error)]);
        for path in ["/v1/chat/completions", "/v1/messages"] {
            let answer = waypost.post(path, with("max_tokens", json!(9)), &[]).await;
            assert_eq!((answer.status, &answer.json()["error"]["code"]), (400, &json!("content_filter")));
            assert_eq!(answer.header("x-waypost-attempts"), "1");
        }
        assert_eq!(waypost.chat("lenient", false).await.route(), "b m request 2");
    }
}

#[tokio::test]
async fn a_request_that_uses_provider_side_state_does_not_fail_over() {
    let waypost = Waypost::with(THREE).await;
    for status in [400, 503] {
        waypost.mock.script("a", [Reply::error(status, "No.")]);
        let answer = waypost.send(with("thread", json!({"previous_message_id": "msg_1"})), &[]).await;
        assert_ne!(answer.status, 200);
    }
    assert!(waypost.mock.calls().iter().all(|provider| provider == "a"));
}

#[tokio::test]
async fn a_repair_is_named_remembered_shown_and_forgotten_on_reset() {
    let waypost = Waypost::with(THREE).await;
    waypost.mock.script("a", [Reply::error(400, "Unsupported parameter: 'top_p'"), Reply::Good]);
    for calls in [2, 1] {
        let answer = waypost.send(with("top_p", json!(0.5)), &[]).await;
        assert_eq!(answer.route(), format!("a m request {calls}"));
        assert_eq!(answer.header("x-waypost-changed"), "dropped:top_p");
    }
    assert_eq!(waypost.get("/admin/health", &[]).await.json()["learned"][0]["setting"], "top_p");
    let explained = async || waypost.run(&["explain", "r"]).await.stdout.contains("Learned of a:m: top_p dropped");
    eventually("explain shows the lesson", explained).await;

    waypost.request(http::Method::DELETE, "/admin/health", &[]).send().await.unwrap();
    assert_eq!(waypost.send(with("top_p", json!(0.5)), &[]).await.header("x-waypost-changed"), "");
}

#[tokio::test]
async fn a_repair_that_fails_is_not_remembered() {
    let waypost = Waypost::with(THREE).await;
    waypost.mock.script("a", [Reply::error(400, "Unsupported parameter: 'top_p'")]);
    let answer = waypost.send(with("top_p", json!(0.5)), &[]).await;
    assert_eq!((answer.route().as_str(), answer.header("x-waypost-changed")), ("b m request 3", ""));
    assert_eq!(waypost.mock.seen("b")[0].json()["top_p"], 0.5);
    assert_eq!(waypost.get("/admin/health", &[]).await.json()["learned"], json!([]));
}

#[tokio::test]
async fn the_providers_request_id_is_in_a_header_the_log_and_the_ledger() {
    let waypost = Waypost::with(THREE).await;
    let reply = json!({"choices": [{"index": 0, "message": {"content": "ok"}, "finish_reason": "stop"}]});
    waypost.mock.script("a", [Reply::json(200, &reply).header("x-request-id", "req_77")]);
    assert_eq!(waypost.chat("r", false).await.header("x-waypost-provider-request-id"), "req_77");
    waypost.printed("req_77").await;
    assert_eq!(waypost.get("/admin/requests", &[]).await.json()["requests"][0]["provider_request_id"], "req_77");
}
