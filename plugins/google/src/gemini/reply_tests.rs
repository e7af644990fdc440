use proptest::{prelude::*, sample, test_runner::RngSeed};
use serde_json::{Value, json};
use waypost_providers::gemini::ReplyDecoder as Reply;
use waypost_providers::{Failure, FailureKind, Usage, model::Event};

use super::harness::{decode, show};

fn chunk(parts: Value, finish_reason: Option<&str>) -> Value {
    json!({"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": finish_reason}]})
}

fn stream(chunks: &[Value]) -> String {
    chunks.iter().map(|chunk| format!("data:{chunk}\r\n\r\n")).collect()
}

fn events(body: impl ToString) -> Result<Vec<String>, Failure> {
    decode::<Reply>([body.to_string().as_bytes()].into_iter())
}

fn busy_chunks() -> [Value; 4] {
    let calls = json!([
        {"functionCall": {"id": "a", "name": "find", "args": {"b": 1.0, "a": 9007199254740993_u64}}, "thoughtSignature": "S2"},
        {"functionCall": {"name": "ping"}},
    ]);
    let mut last = chunk(json!([{"text": ""}]), Some("STOP"));
    last["usageMetadata"] = json!({
        "promptTokenCount": 1010, "cachedContentTokenCount": 1000, "candidatesTokenCount": 5, "thoughtsTokenCount": 100,
    });
    [
        chunk(json!([{"text": "hm", "thought": true}]), None),
        chunk(json!([{"text": "你好🙂", "thoughtSignature": "S1"}, {"neverSeen": {}}]), None),
        chunk(calls, None),
        last,
    ]
}

#[test]
fn a_stream_and_an_array_of_its_chunks_read_alike() {
    let usage = Usage { input: 10, cache_read: 1000, output: 105, reasoning: 100, ..Usage::default() };
    let expected = [
        "thought hm",
        "signed S1",
        "text 你好🙂",
        "Skipped",
        "signed S2",
        "call 0 find#a",
        r#"args 0 {"b":1.0,"a":9007199254740993}"#,
        "call 1 ping#",
        "args 1 ",
        &show(Event::Usage(usage)),
        "Finished",
    ];
    assert_eq!(decode::<Reply>(stream(&busy_chunks()).as_bytes().chunks(1)).unwrap(), expected);
    assert_eq!(events(json!(busy_chunks())).unwrap(), expected);
}

#[test]
fn a_plain_answer_has_no_empty_reasoning_and_no_made_up_usage() {
    let mut answer = chunk(json!([{"text": "8", "thoughtSignature": "S"}]), Some("MAX_TOKENS"));
    answer["usageMetadata"] = json!({"trafficType": "ON_DEMAND"});
    assert_eq!(events(answer).unwrap(), ["text 8", "Length"]);
}

#[test]
fn a_block_is_an_answer_and_a_botched_call_is_not() {
    assert_eq!(events(json!({"promptFeedback": {"blockReason": "OTHER"}})).unwrap(), ["Filtered"]);
    for reason in ["SAFETY", "RECITATION"] {
        assert_eq!(events(chunk(Value::Null, Some(reason))).unwrap(), ["Filtered"]);
    }
    for reason in ["MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "NEVER_SEEN"] {
        let botched = chunk(json!([{"functionCall": {"name": "other"}}]), Some(reason));
        assert_eq!(events(botched).unwrap_err().kind, FailureKind::Transient);
    }
}

#[test]
fn a_limited_account_is_no_answer() {
    assert_eq!(events(chunk(Value::Null, Some("PUP_LIMITED_DISABLED"))).unwrap_err().kind, FailureKind::Forbidden);
}

#[test]
fn an_error_inside_a_success_keeps_its_class() {
    let chunks = [chunk(json!([{"text": "a"}]), None), json!({"error": {"code": 429, "message": "Slow down."}})];
    for body in [stream(&chunks), json!(chunks).to_string()] {
        assert_eq!(events(body).unwrap_err().kind, FailureKind::RateLimited);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_split_gives_the_same_events(cuts in prop::collection::vec(any::<sample::Index>(), 0..12)) {
        let body = stream(&busy_chunks());
        let mut rest = body.as_bytes();
        let mut pieces: Vec<_> = cuts.iter().filter_map(|cut| rest.split_off(..cut.index(rest.len() + 1))).collect();
        pieces.push(rest);
        prop_assert_eq!(decode::<Reply>(pieces.into_iter()).unwrap(), events(&body).unwrap());
    }

    #[test]
    fn no_damage_causes_a_panic(damage in prop::collection::vec(any::<(sample::Index, u8)>(), 1..6), whole: bool) {
        let mut body = if whole { json!(busy_chunks()).to_string() } else { stream(&busy_chunks()) }.into_bytes();
        for (at, byte) in damage {
            *at.get_mut(&mut body) = byte;
        }
        _ = decode::<Reply>(body.chunks(7));
    }
}

#[test]
fn images_and_sources_are_read() {
    let mut reply =
        chunk(json!([{"text": "Köln"}, {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]), Some("STOP"));
    reply["candidates"][0]["groundingMetadata"] = json!({
        "groundingChunks": [{"web": {"uri": "https://example.com/a", "title": "A"}}],
        "groundingSupports": [{"segment": {"endIndex": 5}, "groundingChunkIndices": [0, 7]}],
    });
    let events = events(reply).unwrap().join(" ");
    let expected = ["image/png", "AAAA", "https://example.com/a", "Bytes(0, 5)"];
    assert!(expected.iter().all(|it| events.contains(it)), "{events}");
}
