//! How failover handles each kind of failure, for streamed and whole responses.

use serde_json::json;

use crate::support::{CHAIN, Reply, Waypost, chat, chunk, eventually};

const POOL: &str = "
model: {provider: a, default: ma}
providers:
  a: {base_url: '${MOCK}/a/v1', api_keys: [first-key-of-a, second-key-of-a]}
  b: {base_url: '${MOCK}/b/v1'}
fallback_providers: [{provider: b, model: mb}]
";

fn overflow() -> Reply {
    Reply::error(400, "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens.")
}

/// Asserts that when `a` gives `replies`, a request calls the providers in `calls`, and the last of them answers.
async fn assert_calls(config: &str, replies: &[Reply], calls: &[&str]) {
    for stream in [false, true] {
        let waypost = Waypost::with(config).await;
        waypost.mock.script("a", replies.iter().cloned());
        let answer = waypost.chat("auto", stream).await;
        let served_by = calls.last().unwrap();
        assert_eq!(waypost.mock.calls(), calls, "stream={stream}: {answer:?}");
        assert_eq!(answer.route(), format!("{served_by} m{served_by} config {}", calls.len()));
        assert_eq!(answer.text(), format!("from {served_by}"));
    }
}

fn keys_sent(waypost: &Waypost) -> Vec<String> {
    let seen = waypost.mock.seen("a");
    seen.iter()
        .map(|seen| seen.header("authorization").unwrap().replace("Bearer ", "").replace("-key-of-a", ""))
        .collect()
}

#[tokio::test]
async fn a_server_error_is_retried_and_then_fails_over() {
    for status in [408, 500, 502, 503, 504, 529] {
        assert_calls(CHAIN, &[Reply::error(status, "oops")], &["a", "a", "b"]).await;
    }
    assert_calls(CHAIN, &[Reply::error(500, "oops"), Reply::Good], &["a", "a"]).await;
    assert_calls(&format!("{CHAIN}routing: {{retries: 0}}"), &[Reply::error(500, "oops")], &["a", "b"]).await;
    assert_calls(&format!("{CHAIN}routing: {{retries: 2}}"), &[Reply::error(500, "oops")], &["a", "a", "a", "b"]).await;
}

#[tokio::test]
async fn a_200_with_no_answer_in_it_is_a_server_error() {
    let role = || chunk(&json!({"role": "assistant", "content": ""}), None);
    let error = json!({"error": {"type": "overloaded_error", "message": "Overloaded"}});
    for reply in [
        Reply::body(200, "application/json", "{\"choices\": [").then_drop(),
        Reply::json(200, &error),
        Reply::body(200, "text/html", "<html>Sign in to the hotel network</html>"),
        Reply::body(200, "application/json", ""),
        Reply::json(
            200,
            &json!({"choices": [{"message": {"role": "assistant", "content": ""}, "finish_reason": null}]}),
        ),
        Reply::events([role(), format!("data: {error}\n\n")]),
        Reply::events([role(), "data: [DONE]\n\n".to_owned()]),
        Reply::events([role()]).then_drop(),
    ] {
        assert_calls(CHAIN, &[reply], &["a", "a", "b"]).await;
    }
}

#[tokio::test]
async fn a_stop_reason_with_no_text_is_an_answer() {
    let waypost = Waypost::with(CHAIN).await;
    let blocked = json!({"choices": [{"index": 0, "message": {"content": null}, "finish_reason": "content_filter"}]});
    let streamed = Reply::events([chunk(&json!({}), Some("content_filter")), "data: [DONE]\n\n".to_owned()]);
    waypost.mock.script("a", [Reply::json(200, &blocked), streamed]);
    for stream in [false, true] {
        let answer = waypost.chat("auto", stream).await;
        assert_eq!(answer.route(), "a ma config 1");
        assert!(answer.body.contains("content_filter"));
    }
}

#[tokio::test]
async fn a_rate_limit_is_retried_only_if_the_wait_is_short() {
    let limited = || Reply::error(429, "slow down");
    assert_calls(CHAIN, &[limited(), Reply::Good], &["a", "a"]).await;
    assert_calls(CHAIN, &[limited()], &["a", "a", "b"]).await;
    assert_calls(CHAIN, &[limited().header("retry-after-ms", "50"), Reply::Good], &["a", "a"]).await;
    assert_calls(CHAIN, &[limited().header("retry-after", "30")], &["a", "b"]).await;
}

#[tokio::test]
async fn a_rate_limit_cools_one_credential_for_one_model_until_it_is_cleared() {
    for stream in [false, true] {
        let waypost = Waypost::with(POOL).await;
        waypost.mock.script("a", [Reply::error(429, "slow down").header("retry-after", "518400"), Reply::Good]);
        assert_eq!(waypost.chat("ma", stream).await.route(), "a ma config 2");
        assert_eq!(waypost.chat("ma", stream).await.route(), "a ma config 1");
        assert_eq!(waypost.chat("other", stream).await.route(), "a other config 1");

        let trouble = &waypost.get("/admin/health", &[]).await.json()["troubles"][0];
        assert_eq!((&trouble["credential"], &trouble["cause"]), (&json!("api_keys[0]"), &json!("rate_limited")));
        assert_eq!(waypost.request(http::Method::DELETE, "/admin/health", &[]).send().await.unwrap().status(), 204);
        waypost.chat("ma", stream).await;
        assert_eq!(keys_sent(&waypost), ["first", "second", "second", "first", "first"]);
    }
}

#[tokio::test]
async fn a_refused_credential_gives_way_to_the_next_and_then_to_the_next_target() {
    for refusal in [
        Reply::error(401, "no"),
        Reply::error(402, "pay"),
        Reply::error(403, "not for you"),
        Reply::error(400, "Incorrect API key provided."),
        Reply::error(400, "Your credit balance is too low to access the API."),
    ] {
        assert_calls(POOL, &[refusal.clone(), Reply::Good], &["a", "a"]).await;
        assert_calls(CHAIN, &[refusal], &["a", "b"]).await;
    }
    let waypost = Waypost::with(POOL).await;
    waypost.mock.script("a", [Reply::error(401, "no")]);
    assert_eq!(waypost.chat("auto", false).await.route(), "b mb config 3");
    assert_eq!(keys_sent(&waypost), ["first", "second"]);
}

#[tokio::test]
async fn an_unknown_model_fails_over_at_once() {
    assert_calls(POOL, &[Reply::error(404, "nothing here")], &["a", "b"]).await;
    assert_calls(POOL, &[Reply::error(400, "Invalid model: ma")], &["a", "b"]).await;
}

#[tokio::test]
async fn an_unreachable_target_fails_over_at_once() {
    // The second URL speaks TLS to a server that does not.
    let home = crate::support::Home::new("").await;
    for url in [crate::support::dead_url(), format!("https://{}", home.mock.address)] {
        let config = CHAIN.replace("${MOCK}/a", &url);
        let waypost = crate::support::Home::new(&config).await.env("NO_PROXY", "127.0.0.1").serve().await;
        for stream in [false, true] {
            assert_eq!(waypost.chat("auto", stream).await.route(), "b mb config 2");
        }
        waypost.printed("a:ma unreachable").await;
    }
}

#[tokio::test]
async fn a_target_that_sends_no_content_times_out_and_is_disconnected() {
    let config = CHAIN.replace("provider-a}", "provider-a, request_timeout_seconds: 0.2}");
    let waypost = Waypost::with(&format!("{config}routing: {{first_token_timeout: 2s}}")).await;
    waypost.mock.script("a", [Reply::Silence, Reply::events([chunk(&json!({"role": "assistant"}), None)]).then_ping()]);
    for stream in [false, true] {
        assert_eq!(waypost.chat("auto", stream).await.route(), "b mb config 2");
    }
    eventually("the calls closed", async || waypost.mock.open_calls() == 0).await;
}

#[tokio::test]
async fn an_overflow_goes_to_a_target_that_may_be_larger() {
    let config = "
        model: {provider: a, default: ma, context_length: 8192}
        providers:
          a: {base_url: '${MOCK}/a/v1'}
          b: {base_url: '${MOCK}/b/v1'}
          c: {base_url: '${MOCK}/c/v1', models: {mc: {context_length: 8192}}}
        fallback_providers: [{provider: c, model: mc}, {provider: b, model: mb}]";
    assert_calls(config, &[overflow()], &["a", "b"]).await;
    // With no `context_length` in the config, the window's size is read from the error.
    assert_calls(&config.replace("ma, context_length: 8192", "ma"), &[overflow()], &["a", "b"]).await;

    let waypost = Waypost::with(config).await;
    waypost.mock.script("a", [overflow()]);
    waypost.mock.script("b", [Reply::error(400, "prompt is too long: 9000 tokens > 8500 maximum")]);
    for stream in [false, true] {
        let answer = waypost.chat("auto", stream).await;
        assert_eq!((answer.status, &answer.json()["error"]["code"]), (400, &json!("context_length_exceeded")));
        assert!(answer.message().contains("maximum context length is 8500 tokens"), "{answer:?}");
    }
}

#[tokio::test]
async fn the_callers_own_fault_is_returned_and_penalises_nobody() {
    let waypost = Waypost::with(POOL).await;
    let error =
        json!({"error": {"message": "bad temperature", "type": "invalid_request_error", "param": "temperature"}});
    waypost.mock.script("b", [Reply::error(400, "b says no")]);
    for status in [400, 409, 422] {
        waypost.mock.script("a", [Reply::json(status, &error)]);
        for stream in [false, true] {
            let answer = waypost.chat("auto", stream).await;
            assert_eq!((answer.status, answer.json()), (status, error.clone()));
        }
    }
    assert_eq!(keys_sent(&waypost), ["first"; 6]);
    assert_eq!(waypost.mock.seen("b").len(), 6);
}

#[tokio::test]
async fn a_refusal_of_a_request_that_waypost_changed_fails_over() {
    let config = CHAIN.replace("provider-a}", "provider-a, quirks: {default_max_tokens: 99}}");
    assert_calls(&config, &[Reply::error(400, "that will not do")], &["a", "b"]).await;
}

#[tokio::test]
async fn a_target_that_keeps_failing_is_skipped_until_a_probe_succeeds() {
    for stream in [false, true] {
        let waypost = Waypost::with(&format!("{CHAIN}routing: {{retries: 0, breaker_cooldown: 1h}}")).await;
        waypost.mock.script("a", [Reply::error(500, "down")]);
        for attempts in [2, 2, 2, 1, 1] {
            assert_eq!(waypost.chat("auto", stream).await.route(), format!("b mb config {attempts}"));
        }
        // When every other target has failed, one with an open circuit breaker is still tried.
        waypost.mock.script("a", [Reply::Good]);
        waypost.mock.script("b", [Reply::error(500, "down")]);
        assert_eq!(waypost.chat("auto", stream).await.route(), "a ma config 2");
        assert_eq!(waypost.chat("auto", stream).await.route(), "a ma config 1");
    }
}

#[tokio::test]
async fn a_lone_target_is_tried_despite_earlier_failures() {
    let waypost = Waypost::with(&format!("{CHAIN}routing: {{retries: 0}}")).await;
    for failure in [500, 401] {
        waypost.mock.script("a", [Reply::error(failure, "down")]);
        for _ in 0..5 {
            assert_eq!(waypost.send(chat("auto", false), &[("x-waypost-fallback", "off")]).await.status, 502);
        }
        waypost.mock.script("a", [Reply::Good]);
        assert_eq!(waypost.send(chat("auto", false), &[("x-waypost-fallback", "off")]).await.route(), "a ma config 1");
    }
    assert!(waypost.mock.seen("b").is_empty());
}

#[tokio::test]
async fn an_exhausted_chain_lists_its_attempts_and_tells_sdks_whether_to_retry() {
    for (a, b, status, should_retry) in
        [(500, 503, 502, ""), (401, 403, 502, "false"), (404, 404, 404, ""), (401, 500, 502, "")]
    {
        for stream in [false, true] {
            let waypost = Waypost::with(&format!("{CHAIN}routing: {{retries: 0}}")).await;
            waypost.mock.script("a", [Reply::error(a, "a says no")]);
            waypost.mock.script("b", [Reply::error(b, "b says no")]);
            let answer = waypost.chat("auto", stream).await;
            assert_eq!((answer.status, answer.header("x-should-retry")), (status, should_retry));
            assert_eq!(answer.header("x-waypost-attempts"), "2");
            assert!(answer.message().contains("a says no") && answer.message().contains("b says no"));
            let attempts = &answer.json()["error"]["attempts"];
            assert_eq!((&attempts[0]["status"], &attempts[1]["provider"]), (&json!(a), &json!("b")));
        }
    }
}

#[tokio::test]
async fn a_chain_that_is_all_rate_limited_says_when_to_come_back() {
    let waypost = Waypost::with(CHAIN).await;
    waypost.mock.script("a", [Reply::error(429, "slow").header("retry-after", "9000")]);
    waypost.mock.script("b", [Reply::error(429, "slow").header("retry-after", "3000")]);
    for stream in [false, true] {
        let answer = waypost.chat("auto", stream).await;
        assert_eq!(answer.status, 429);
        assert!((2900..=3000).contains(&answer.header("retry-after").parse().unwrap()), "{answer:?}");
    }
    assert_eq!(waypost.mock.calls(), ["a", "b"]);
}
