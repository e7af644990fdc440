use proptest::{prelude::*, sample, test_runner::RngSeed};
use serde_json::{Value, json};
use waypost_providers::{Failure, FailureKind, Usage, model::Event};

use super::{event_stream::frame, harness, reply::Reply};

fn event(name: &str, payload: impl ToString) -> Vec<u8> {
    frame(&[(":message-type", "event"), (":event-type", name)], &payload.to_string())
}

/// Empty reasoning is left out, because shared code ignores it.
fn decode<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<String>, Failure> {
    let events = harness::decode::<Reply>(pieces.into_iter())?;
    Ok(events.into_iter().filter(|event| event != "thought ").collect())
}

fn counts() -> Value {
    json!({
        "inputTokens": 10, "outputTokens": 7, "cacheReadInputTokens": 1000, "cacheWriteInputTokens": 200,
        "cacheDetails": [{"ttl": "5m", "inputTokens": 150}, {"ttl": "1h", "inputTokens": 50}],
    })
}

fn busy_events() -> Vec<(&'static str, Value)> {
    let start = |index: u8, start| ("contentBlockStart", json!({"contentBlockIndex": index, "start": start}));
    let delta = |index: u8, delta| ("contentBlockDelta", json!({"contentBlockIndex": index, "delta": delta}));
    let stop = |index: u8| ("contentBlockStop", json!({"contentBlockIndex": index}));
    vec![
        ("messageStart", json!({"role": "assistant"})),
        delta(0, json!({"reasoningContent": {"text": "hm"}})),
        delta(0, json!({"reasoningContent": {"signature": "S"}})),
        delta(0, json!({"reasoningContent": {"signature": "1"}})),
        stop(0),
        delta(1, json!({"reasoningContent": {"redactedContent": "R"}})),
        stop(1),
        delta(2, json!({"reasoningContent": {"signature": "S2"}})),
        stop(2),
        delta(3, json!({"text": "你好🙂"})),
        start(4, json!({"toolUse": {"toolUseId": "h", "name": "search", "type": "server_tool_use"}})),
        delta(4, json!({"toolUse": {"input": "{}"}})),
        ("neverSeen", json!({})),
        start(5, json!({"toolUse": {"toolUseId": "a", "name": "find"}})),
        delta(5, json!({"toolUse": {"input": r#"{"b":1.0}"#}})),
        stop(5),
        ("messageStop", json!({"stopReason": "tool_use"})),
        ("metadata", json!({"usage": counts()})),
    ]
}

fn busy_stream() -> Vec<u8> {
    busy_events().into_iter().flat_map(|(name, payload)| event(name, payload)).collect()
}

#[test]
fn a_stream_and_a_whole_reply_read_alike() {
    let prompt = Usage { input: 10, cache_read: 1000, cache_write: 200, cache_write_1h: 50, ..Usage::default() };
    let usage = harness::show(Event::Usage(Usage { output: 7, reasoning: 0, ..prompt }));
    let blocks = ["thought hm", "signed S1", "redacted R", "signed S2", "text 你好🙂", "Skipped"];
    let content = [&blocks[..], &["call 5 find#a", r#"args 5 {"b":1.0}"#]].concat();
    assert_eq!(decode(busy_stream().chunks(1)).unwrap(), [&content[..], &["Finished", &usage]].concat());

    let whole = json!({"stopReason": "tool_use", "usage": counts(), "output": {"message": {"content": [
        {"reasoningContent": {"reasoningText": {"text": "hm", "signature": "S1"}}},
        {"reasoningContent": {"redactedContent": "R"}},
        {"reasoningContent": {"reasoningText": {"text": "", "signature": "S2"}}},
        {"text": "你好🙂"},
        {"neverSeen": {}},
        {"toolUse": {"toolUseId": "a", "name": "find", "input": {"b": 1.0}}},
    ]}}});
    assert_eq!(decode([whole.to_string().as_bytes()]).unwrap(), [&content[..], &[&usage, "Finished"]].concat());
}

#[test]
fn no_early_end_looks_like_a_normal_one() {
    let stop = |reason| decode([event("messageStop", json!({"stopReason": reason})).as_slice()]);
    for (reason, shown) in [
        ("max_tokens", "Length"),
        ("model_context_window_exceeded", "ContextFull"),
        ("guardrail_intervened", "Filtered"),
        ("content_filtered", "Filtered"),
    ] {
        assert_eq!(stop(reason).unwrap(), [shown]);
    }
    assert_eq!(stop("malformed_tool_use").unwrap_err().kind, FailureKind::Transient);
    assert!(decode([br#"{"Output": {"__type": "UnknownOperationException"}}"#.as_slice()]).is_err());
}

#[test]
fn an_exception_frame_stands_for_its_status() {
    for (name, message, kind) in [
        ("throttlingException", "Wait.", FailureKind::RateLimited),
        ("validationException", "Input is too long for requested model.", FailureKind::Overflow),
        ("modelStreamErrorException", "Broke.", FailureKind::Transient),
    ] {
        let headers = [(":message-type", "exception"), (":exception-type", name)];
        let failure = decode([frame(&headers, &json!({"message": message}).to_string()).as_slice()]).unwrap_err();
        assert_eq!((failure.kind, failure.message.as_str()), (kind, message));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_split_gives_the_same_events(cuts in prop::collection::vec(any::<sample::Index>(), 0..12)) {
        let body = busy_stream();
        let mut rest = body.as_slice();
        let mut pieces: Vec<_> = cuts.iter().filter_map(|cut| rest.split_off(..cut.index(rest.len() + 1))).collect();
        pieces.push(rest);
        prop_assert_eq!(decode(pieces).unwrap(), decode([body.as_slice()]).unwrap());
    }

    #[test]
    fn a_damaged_frame_is_a_failure(at: sample::Index, flipped in 1..=u8::MAX) {
        let mut body = busy_stream();
        *at.get_mut(&mut body) ^= flipped;
        prop_assert!(decode(body.chunks(7)).is_err());
    }

    #[test]
    fn no_payload_causes_a_panic(picks in prop::collection::vec(any::<(sample::Index, sample::Index, char)>(), 1..12)) {
        let events = busy_events();
        let mix = |(name, payload, mark): (sample::Index, sample::Index, char)| {
            event(name.get(&events).0, payload.get(&events).1.to_string().replace('S', &mark.to_string()))
        };
        _ = decode([picks.into_iter().flat_map(mix).collect::<Vec<_>>().as_slice()]);
    }
}
