//! When client and provider share a dialect, bytes are forwarded unchanged.

use std::io::Write;

use http::Method;
use serde_json::json;

use crate::support::{Answer, CHAIN, Reply, Waypost, chat, finish};

#[tokio::test]
async fn a_request_changes_only_in_its_model_at_every_hop() {
    let waypost = Waypost::with(CHAIN).await;
    waypost.mock.script("a", [Reply::error(404, "gone")]);
    let body = r#"{ "zeta": {"model": "inner"},
        "model" : "MODEL", "messages": [{"role":"user","content":"caf\u00e9 é \/"}], "temperature": 1.0,
        "response_format": {"schema": {"properties": {"reasoning": {}, "answer": {"maximum": 9007199254740993}}}} }"#;
    let answer = waypost.send(body.replace("MODEL", "ma"), &[]).await;
    assert_eq!(answer.header("x-waypost-changed"), "");
    assert_eq!(waypost.mock.seen("a")[0].body, body.replace("MODEL", "ma"));
    assert_eq!(waypost.mock.seen("b")[0].body, body.replace("MODEL", "mb"));
}

#[tokio::test]
async fn a_reply_keeps_unknown_fields() {
    let waypost = Waypost::with(CHAIN).await;
    let whole =
        r#"{"new": 1.50, "choices": [{"index": 0, "message": {"content": "hi", "x": [{}]}, "finish_reason": "stop"}]}"#;
    let events =
        r#"data: {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"content": "hi", "x": 1.50}}]}"#
            .to_owned()
            + "\n\n" + &finish();
    waypost.mock.script("a", [Reply::body(200, "application/json", whole), Reply::events([events.clone()])]);
    assert_eq!(waypost.chat("auto", false).await.body, whole);
    assert_eq!(waypost.chat("auto", true).await.body, events);
}

#[tokio::test]
async fn a_changed_request_is_reported_in_a_header() {
    let waypost = Waypost::with(&CHAIN.replace("default: ma", "default: ma, max_tokens: 100")).await;
    let mut request = chat("auto", false);
    request["max_tokens"] = 32000.into();
    assert_eq!(waypost.send(&request, &[]).await.header("x-waypost-changed"), "max_tokens=100");
    waypost.mock.script("a", [Reply::error(404, "gone")]);
    assert_eq!(waypost.send(&request, &[]).await.header("x-waypost-changed"), "");
    assert_eq!(waypost.mock.seen("a")[0].json()["max_tokens"], 100);
    assert_eq!(waypost.mock.seen("b")[0].json()["max_tokens"], 32000);
}

#[tokio::test]
async fn a_server_that_refuses_stream_options_is_retried_without_them() {
    let waypost = Waypost::with(CHAIN).await;
    waypost.mock.script("a", [Reply::error(400, "Unknown parameter: stream_options"), Reply::Good]);
    assert_eq!(waypost.chat("ma", true).await.route(), "a ma config 2");
    assert_eq!(waypost.mock.seen("a")[1].json(), chat("ma", true));
}

#[tokio::test]
async fn large_bodies_pass_both_ways() {
    let waypost = Waypost::with(CHAIN).await;
    let large = "x".repeat(3 << 20);
    waypost.mock.script(
        "a",
        [Reply::json(200, &json!({"choices": [{"message": {"content": large}, "finish_reason": "stop"}]}))],
    );
    let answer = waypost.send(json!({"messages": [{"role": "user", "content": large}]}), &[]).await;
    assert!(answer.text() == large && waypost.mock.seen("a")[0].json()["messages"][0]["content"] == large);
}

#[tokio::test]
async fn a_body_one_byte_over_the_limit_is_refused_by_name() {
    let waypost = Waypost::with(&format!("{CHAIN}server: {{max_body_bytes: 2000000}}")).await;
    let padded =
        |length: usize| chat("auto", false).to_string() + &" ".repeat(length - chat("auto", false).to_string().len());
    assert_eq!(waypost.send(padded(2_000_000), &[]).await.status, 200);

    let post = |headers| waypost.request(Method::POST, "/v1/chat/completions", headers);
    let unmeasured = reqwest::Body::wrap_stream(futures_util::stream::iter([std::io::Result::Ok(padded(2_000_001))]));
    let compressed = zstd::encode_all(padded(2_000_001).as_bytes(), 1).unwrap();
    for request in [
        post(&[]).body(padded(2_000_001)),
        post(&[]).body(unmeasured),
        post(&[("content-encoding", "zstd")]).body(compressed),
    ] {
        let answer = Answer::to(request).await;
        assert_eq!(answer.status, 413);
        assert!(answer.message().contains("2000000 bytes") && answer.message().contains("server.max_body_bytes"));
    }
}

#[tokio::test]
async fn a_compressed_body_is_forwarded_decompressed() {
    let waypost = Waypost::with(CHAIN).await;
    let plain = chat("ma", false).to_string();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(plain.as_bytes()).unwrap();
    let cases = [
        ("gzip", gzip.finish().unwrap(), 200),
        ("zstd", zstd::encode_all(plain.as_bytes(), 1).unwrap(), 200),
        ("gzip", plain.clone().into(), 400),
        ("lzma", plain.clone().into(), 415),
    ];
    for (encoding, body, status) in cases {
        let request = waypost.request(Method::POST, "/v1/chat/completions", &[("content-encoding", encoding)]);
        assert_eq!(Answer::to(request.body(body)).await.status, status);
    }
    let seen = waypost.mock.seen("a");
    assert!(seen.len() == 2 && seen.iter().all(|seen| seen.body == plain && seen.header("content-encoding").is_none()));
}
