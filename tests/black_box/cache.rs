//! The response cache.

use serde_json::json;

use crate::support::{CHAIN, Reply, Waypost, chat, text};

#[tokio::test]
async fn an_answer_is_replayed_in_either_form_and_only_to_its_own_key() {
    for first_streams in [false, true] {
        let waypost = Waypost::with(&format!("{CHAIN}cache: {{enabled: true}}\nkeys: {{one: k1, two: k2}}")).await;
        let ask = async |model, stream, headers: &[(&str, &str)]| {
            let answer = waypost.send(chat(model, stream), &[&[("x-api-key", "k1")], headers].concat()).await;
            assert_eq!(answer.header("content-type") == "text/event-stream", stream);
            format!("{} {}", answer.header("x-waypost-cache"), answer.text())
        };
        assert_eq!(ask("ma", first_streams, &[]).await, "miss from a");
        assert_eq!([ask("ma", true, &[]).await, ask("ma", false, &[]).await], ["hit from a", "hit from a"]);
        assert_eq!(waypost.mock.calls(), ["a"]);

        assert_eq!(ask("mx", false, &[]).await, "miss from a");
        assert_eq!(ask("ma", false, &[("x-waypost-provider", "b")]).await, "miss from b");
        assert_eq!(ask("ma", false, &[("cache-control", "no-cache")]).await, "miss from a");
        assert_eq!(ask("ma", false, &[("authorization", "Bearer k2")]).await, "miss from a");
    }
}

#[tokio::test]
async fn a_broken_or_oversized_answer_is_not_cached() {
    let waypost = Waypost::with(&format!("{CHAIN}cache: {{enabled: true, max_bytes: 16000}}")).await;
    let long = json!({"choices": [{"index": 0, "message": {"content": "x".repeat(2000)}, "finish_reason": "stop"}]});
    waypost.mock.script("a", [Reply::events([text("half")]), Reply::json(200, &long), Reply::Good]);
    for (stream, expected) in [(true, "miss"), (false, "miss"), (false, "miss"), (false, "hit")] {
        assert_eq!(waypost.chat("ma", stream).await.header("x-waypost-cache"), expected);
    }
    let report = waypost.get("/admin/usage", &[]).await.json();
    assert_eq!((&report["requests"], &report["failed"]), (&json!(4), &json!(1)));
    assert_eq!(Waypost::with(CHAIN).await.chat("ma", false).await.header("x-waypost-cache"), "");
}
