//! Weighted routes, whose targets share the traffic.

use serde_json::json;

use crate::support::{CHAIN, Reply, Waypost, chat};

const SHARED: &str = "
routes:
  shared:
    - {provider: a, model: ma, weight: 3}
    - {provider: b, model: mb, weight: 1}
    - {provider: c}
  tiers:
    targets:
      - {provider: a, model: ma, weight: 0}
      - {provider: b, model: mb, weight: 1}
      - {provider: c, weight: 1000, tier: 1}
routing: {retries: 0, breaker_failures: 1000}
";

async fn served_by(waypost: &Waypost, body: impl ToString, headers: &[(&str, &str)]) -> String {
    waypost.send(body, headers).await.route()[..1].to_owned()
}

#[tokio::test]
async fn a_tier_shares_the_traffic_by_weight() {
    let waypost = Waypost::with(&format!("{CHAIN}{SHARED}")).await;
    for headers in [&[][..], &[("x-waypost-fallback", "off")]] {
        let mut by_a = 0;
        for _ in 0..400 {
            by_a += usize::from(served_by(&waypost, chat("shared", false), headers).await == "a");
        }
        // Each bound is over six standard deviations from the expected 300.
        assert!((245..355).contains(&by_a), "{by_a}");
    }
    assert!(waypost.mock.seen("c").is_empty());
}

#[tokio::test]
async fn a_tier_is_used_up_before_the_next_and_no_weight_means_last() {
    let waypost = Waypost::with(&format!("{CHAIN}{SHARED}")).await;
    waypost.mock.script("a", [Reply::error(500, "down")]);
    waypost.mock.script("b", [Reply::error(500, "down")]);
    assert_eq!(waypost.chat("tiers", false).await.route(), "c mc request 3");
    assert_eq!(waypost.mock.calls(), ["b", "a", "c"]);

    let alone = waypost.send(chat("tiers", false), &[("x-waypost-fallback", "off")]).await;
    assert_eq!((alone.status, alone.header("x-waypost-attempts")), (502, "1"));
}

#[tokio::test]
async fn a_conversation_stays_on_its_target() {
    let waypost = Waypost::with(&format!("{CHAIN}{SHARED}")).await;
    for conversation in 0..30 {
        let mut messages = vec![json!({"role": "user", "content": format!("question {conversation}")})];
        let first = served_by(&waypost, json!({"model": "shared", "messages": messages}), &[]).await;
        for _ in 0..3 {
            messages
                .extend([json!({"role": "assistant", "content": "so"}), json!({"role": "user", "content": "and?"})]);
            assert_eq!(served_by(&waypost, json!({"model": "shared", "messages": messages}), &[]).await, first);
        }
    }

    let session = [("x-waypost-session", "moved")];
    let first = served_by(&waypost, chat("shared", false), &session).await;
    waypost.mock.script(&first, [Reply::error(500, "down"), Reply::Good]);
    let second = served_by(&waypost, chat("shared", false), &session).await;
    assert_ne!(second, first);
    assert_eq!(served_by(&waypost, chat("shared", false), &session).await, second);
}
