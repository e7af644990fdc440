//! What a client sees of a stream that is slow, untidy or broken.

use serde_json::json;

use crate::support::{Answer, CHAIN, Reply, Waypost, chat, chunk, eventually, finish, text};

#[tokio::test]
async fn a_stream_that_breaks_after_content_ends_with_an_error_event() {
    let waypost = Waypost::with(&format!("{CHAIN}routing: {{idle_timeout: 300ms, breaker_failures: 99}}")).await;
    let begun = |tail: &str| Reply::events([text("one "), text("two"), tail.to_owned()]);
    for reply in [
        begun(""),
        begun("").then_drop(),
        begun("").then_hang(),
        begun("").then_ping(),
        begun("data: [DONE]\n\n"),
        begun("data: {\"choices\": [{\"del"),
        begun("data: {\"error\": {\"message\": \"Overloaded\"}}\n\n"),
    ] {
        waypost.mock.script("a", [reply]);
        let answer = waypost.chat("auto", true).await;
        assert_eq!(answer.text(), "one two");
        assert_eq!(answer.events().last().unwrap()["error"]["code"], "stream_broken", "{answer:?}");
        assert!(!answer.body.contains("[DONE]") && !answer.body.contains("\"stop\""), "{answer:?}");
    }
    assert!(waypost.mock.seen("b").is_empty());
    waypost.printed("outcome=\"broken\"").await;
}

#[tokio::test]
async fn a_target_whose_streams_keep_breaking_is_skipped() {
    let waypost = Waypost::with(&format!("{CHAIN}routing: {{breaker_cooldown: 1h}}")).await;
    waypost.mock.script("a", [Reply::events([text("one")])]);
    for _ in 0..3 {
        waypost.chat("auto", true).await;
    }
    assert_eq!(waypost.chat("auto", true).await.route(), "b mb config 1");
}

#[tokio::test]
async fn unusual_sse_framing_is_read_correctly() {
    let waypost = Waypost::with(CHAIN).await;
    let usage = json!({"prompt_tokens": 11, "completion_tokens": 3, "total_tokens": 14});
    let last = json!({"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"content": "🙂"}, "finish_reason": "length"}], "usage": usage});
    let untidy =
        format!("{}data: {last}\n\ndata: [DONE]\n\n", text("你好")).replace("data: ", "data:").replace('\n', "\r\n");
    waypost.mock.script("a", [Reply::events(untidy.bytes().map(|byte| vec![byte]))]);

    let answer = waypost.chat("auto", true).await;
    assert_eq!(answer.text(), "你好🙂");
    assert_eq!(answer.events().last().unwrap(), &last);
    assert_eq!(answer.body.matches("\"length\"").count(), 1);
    waypost.printed("input_tokens=11 output_tokens=3").await;
}

#[tokio::test]
async fn usage_that_never_came_is_not_invented() {
    let waypost = Waypost::with(CHAIN).await;
    let mut request = chat("auto", true);
    request["stream_options"] = json!({"include_usage": true});
    let answer = waypost.send(request, &[]).await;
    assert!(answer.body.ends_with("data: [DONE]\n\n") && !answer.body.contains("usage"), "{answer:?}");
    waypost.printed("outcome=\"ok\"").await;
    assert!(waypost.output().contains("estimated=true"));
}

#[tokio::test]
async fn a_finished_answer_survives_an_unclean_end_of_stream() {
    let waypost = Waypost::with(CHAIN).await;
    let finished = || Reply::events([text("all"), chunk(&json!({}), Some("stop"))]);
    for reply in [finished(), finished().then_drop(), Reply::events([text("all"), finish()]).then_hang()] {
        waypost.mock.script("a", [reply]);
        let answer = waypost.chat("auto", true).await;
        assert_eq!(answer.route(), "a ma config 1");
        assert!(answer.body.ends_with("data: [DONE]\n\n"), "{answer:?}");
    }
}

#[tokio::test]
async fn after_keep_alives_fallback_still_works_and_is_reported_in_a_comment() {
    let waypost =
        Waypost::with(&format!("{CHAIN}routing: {{keep_alive: 20ms, first_token_timeout: 2s, retries: 0}}")).await;
    waypost.mock.script("a", [Reply::events([chunk(&json!({"role": "assistant"}), None)]).then_hang()]);
    let answer = waypost.chat("auto", true).await;
    assert!(answer.body.starts_with(": keep-alive\n\n: keep-alive\n\n"), "{answer:?}");
    assert!(
        answer
            .body
            .contains(": x-waypost-provider=b x-waypost-model=mb x-waypost-attempts=2 x-waypost-source=config\n")
    );
    assert_eq!((answer.text().as_str(), answer.body.matches("assistant").count()), ("from b", 1));

    waypost.mock.script("b", [Reply::error(500, "b is down too")]);
    let answer = waypost.chat("auto", true).await;
    assert_eq!(answer.status, 200);
    assert!(answer.events()[0]["error"]["message"].as_str().unwrap().contains("b is down too"));
}

#[tokio::test]
async fn a_client_that_hangs_up_cancels_the_call() {
    let waypost = Waypost::with(CHAIN).await;
    for (reply, stream) in
        [(Reply::events([text("one")]).then_hang(), true), (Reply::Silence, true), (Reply::Silence, false)]
    {
        waypost.mock.script("a", [reply]);
        let request = waypost.chat_request(chat("auto", stream), &[]);
        let client = tokio::spawn(Answer::to(request));
        eventually("the call", async || waypost.mock.open_calls() == 1).await;
        client.abort();
        eventually("the call's end", async || waypost.mock.open_calls() == 0).await;
    }
    eventually("three log lines", async || waypost.output().matches("outcome=\"cancelled\"").count() == 3).await;
    assert_eq!(waypost.mock.calls(), ["a", "a", "a"]);
}

#[tokio::test]
async fn stopping_lets_a_running_stream_end() {
    let mut waypost = Waypost::with(&format!("{CHAIN}routing: {{idle_timeout: 1s}}")).await;
    waypost.mock.script("a", [Reply::events([text("one"), chunk(&json!({}), Some("stop"))]).then_hang()]);
    let response = waypost.open_stream(chat("auto", true), &[]).await;
    waypost.signal("TERM").await;
    assert!(Answer::read(response).await.body.ends_with("data: [DONE]\n\n"));
    assert!(waypost.child.wait().await.unwrap().success());
}
