//! Which of a provider's credentials a request gets.

use serde_json::{Value, json};

use crate::support::{Reply, Waypost, chat, eventually};

async fn pool(strategy: &str, api_mode: &str) -> Waypost {
    let provider = format!("{{base_url: '${{MOCK}}/a/v1', api_mode: {api_mode}, api_keys: [key-1, key-2, key-3]}}");
    let strategies = format!("credential_pool_strategies: {{a: {strategy}}}");
    Waypost::with(&format!("model: {{provider: a, default: m}}\nproviders: {{a: {provider}}}\n{strategies}")).await
}

/// One digit for each call: the number of the credential that it used.
fn keys(waypost: &Waypost) -> String {
    waypost.mock.seen("a").iter().map(|seen| seen.header("authorization").unwrap().replace("Bearer key-", "")).collect()
}

fn turn(number: usize) -> Value {
    let said = |at: usize| json!({"role": (["user", "assistant"][at % 2]), "content": format!("line {at}")});
    json!({"messages": (0..=number * 2).map(said).collect::<Value>()})
}

#[tokio::test]
async fn each_strategy_orders_new_conversations() {
    for (strategy, expected) in [("fill_first", "111111"), ("round_robin", "123123"), ("least_used", "123123")] {
        let waypost = pool(strategy, "chat_completions").await;
        for _ in 0..6 {
            waypost.chat("m", false).await;
        }
        assert_eq!(keys(&waypost), expected, "{strategy}");
    }
    let waypost = pool("random", "chat_completions").await;
    for _ in 0..60 {
        waypost.chat("m", false).await;
    }
    assert!("123".chars().all(|key| keys(&waypost).contains(key)));
}

#[tokio::test]
async fn a_conversation_moves_only_when_its_credential_fails() {
    for headers in [&[][..], &[("x-waypost-session", "s")]] {
        let waypost = pool("round_robin", "chat_completions").await;
        let limited = Reply::error(429, "wait").header("retry-after-ms", "1");
        waypost.mock.script("a", [vec![Reply::Good; 6], vec![limited, Reply::Good]].concat());
        waypost.chat("m", false).await;
        for number in 0..10 {
            waypost.send(turn(number), headers).await;
        }
        assert_eq!(keys(&waypost), "122222233333");
    }
}

#[tokio::test]
async fn a_conversation_is_not_moved_by_another_with_the_same_opening() {
    let waypost = pool("round_robin", "chat_completions").await;
    for number in [0, 1, 0, 2, 1] {
        waypost.send(turn(number), &[]).await;
    }
    assert_eq!(keys(&waypost), "11111");
}

#[tokio::test]
async fn a_response_is_continued_with_the_credential_that_made_it() {
    let waypost = pool("round_robin", "responses").await;
    let response = |id| Reply::json(200, &json!({"id": id, "object": "response", "status": "completed", "output": []}));
    waypost.mock.script("a", ["resp_1", "resp_2", "resp_3", "resp_4", "resp_5"].map(response));
    for previous in [None, None, Some("resp_1"), Some("resp_2"), Some("resp_3")] {
        waypost.post("/v1/responses", json!({"input": "hi", "previous_response_id": previous}), &[]).await;
    }
    assert_eq!(keys(&waypost), "12121");
}

#[tokio::test]
async fn a_revoked_key_is_skipped_across_a_restart_until_it_is_reset() {
    let mut waypost = pool("fill_first", "chat_completions").await;
    waypost.mock.script("a", [Reply::error(401, "revoked"), Reply::Good]);
    waypost.chat("m", false).await;
    let status = async |waypost: &Waypost| waypost.run(&["auth", "status", "a"]).await.stdout;
    eventually("the status", async || status(&waypost).await.contains("revoked")).await;

    waypost = waypost.restart().await;
    waypost.chat("m", false).await;
    assert_eq!(keys(&waypost), "122");
    waypost.run(&["auth", "reset", "a"]).await;
    assert!(!status(&waypost).await.contains("revoked"));
    eventually("the first key again", async || {
        waypost.send(chat("m", false), &[]).await;
        keys(&waypost).ends_with('1')
    })
    .await;
}
