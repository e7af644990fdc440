//! Chat servers that deviate from the stream format, tested with every client API.

use super::provider::{Say, chunk, last_chunk, reply};
use super::*;

const DONE: &str = "data: [DONE]\n\n";

fn call(delta: Value) -> Value {
    chunk(json!({"tool_calls": [delta]}))
}

fn head() -> Value {
    call(json!({"index": 0, "id": "call_1", "type": "function", "function": {"name": "get_time"}}))
}

fn piece(arguments: &str) -> Value {
    call(json!({"index": 0, "function": {"arguments": arguments}}))
}

fn stop() -> Value {
    last_chunk(json!({}), "stop")
}

fn relay(client: Api, stream: bool, events: &[Value], end: &str) -> Relayed {
    exchange(client, Chat, stream, &(sse(events.to_vec()) + end))
}

/// Asserts that every client, streaming or not, sees these calls, and a chat client one final finish reason.
fn assert_calls(events: &[Value], expected: &[(&str, Value)]) {
    for (client, stream) in APIS.into_iter().flat_map(|client| [(client, true), (client, false)]) {
        let relayed = relay(client, stream, events, DONE);
        let seen = relayed.seen().calls;
        let seen: Vec<_> = seen.iter().map(|(_, name, arguments)| (name.as_str(), arguments.clone())).collect();
        assert_eq!(seen, expected, "{client:?}: {}", relayed.text);
        let finishes: Vec<_> =
            relayed.events().iter().map(|it| it["choices"][0]["finish_reason"].is_string()).collect();
        assert!(client != Chat || !stream || finishes.iter().position(|it| *it) == Some(finishes.len() - 1));
    }
}

#[test]
fn a_calls_head_may_come_in_pieces_or_again() {
    let (id, name) = (json!({"index": 0, "id": "call_1"}), |name| json!({"index": 0, "function": {"name": name}}));
    let again =
        |id, arguments| call(json!({"index": 0, "id": id, "function": {"name": "get_time", "arguments": arguments}}));
    for events in [
        vec![call(id.clone()), call(name("get_time")), piece(r#"{"x":1}"#)],
        vec![call(name("get_time")), call(id.clone()), piece(r#"{"x":1}"#)],
        vec![call(id), call(name("get_")), call(name("time")), piece(r#"{"x":1}"#)],
        vec![piece(r#"{"x""#), head(), piece(":1}")],
        vec![again("a", r#"{"x""#), again("a", ":1}"), again("a", "")],
        vec![again("a", r#"{"x""#), again("b", ":1}")],
    ] {
        assert_calls(&[events, vec![stop()]].concat(), &[("get_time", json!({"x": 1}))]);
    }
}

#[test]
fn arguments_that_are_stated_again_count_once() {
    for pieces in [
        &[r#"{"x""#, ":1}", r#"{"x":1}"#][..],
        &[r#"{"x""#, ":1}", r#"{ "x": 1 }"#],
        &[r#"{"x""#, r#"{"x":"#, r#"{"x":1}"#],
        &["{}", r#"{"x""#, ":1}"],
        &[r#"{"x":1}"#, "{}"],
    ] {
        let events: Vec<_> = [head()].into_iter().chain(pieces.iter().map(|it| piece(it))).chain([stop()]).collect();
        assert_calls(&events, &[("get_time", json!({"x": 1}))]);
    }
}

#[test]
fn whole_calls_that_share_an_index_and_have_no_id_stay_apart() {
    let whole =
        |name, x: u64| call(json!({"index": 0, "function": {"name": name, "arguments": json!({"x": x}).to_string()}}));
    let expected = [("f", json!({"x": 1})), ("f", json!({"x": 2})), ("g", json!({"x": 2}))];
    assert_calls(&[whole("f", 1), whole("f", 2), whole("g", 2), stop()], &expected);
}

#[test]
fn a_stop_on_every_chunk_ends_nothing() {
    let events = [head(), stop(), piece(r#"{"x""#), stop(), piece(":1}"), stop()];
    assert_calls(&events, &[("get_time", json!({"x": 1}))]);
    let words = ["a", "b", "c"].map(|word| last_chunk(json!({"content": word}), "stop"));
    for client in APIS {
        assert_eq!(relay(client, true, &words, DONE).seen().text, "abc");
        assert!(relay(client, true, &words, "").failure.is_some(), "only [DONE] shows that such a stream is whole");
    }
    assert_eq!(relay(Chat, true, &words, DONE).text.matches(r#""stop""#).count(), 1);
}

#[test]
fn done_needs_usage_or_a_whole_call_to_make_up_for_a_finish_reason() {
    assert_calls(&[head(), piece(r#"{"x":1}"#)], &[("get_time", json!({"x": 1}))]);
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 1}});
    let text = [chunk(json!({"content": "ok"})), usage.clone()];
    for client in APIS {
        let seen = relay(client, true, &text, DONE).seen();
        assert!(seen.text == "ok" && ["stop", "completed", "end_turn"].contains(&seen.stop.as_str()));
        assert!(relay(client, true, &text, "").failure.is_some());
        for cut in [
            vec![head()],
            vec![head(), piece(r#"{"x""#)],
            vec![chunk(json!({"reasoning_content": "Hm"})), usage.clone()],
            vec![text[0].clone()],
        ] {
            assert!(relay(client, true, &cut, DONE).failure.is_some(), "{client:?}");
        }
    }
}

#[test]
fn arguments_that_are_not_json_are_a_failure_unless_a_limit_cut_them() {
    for ((client, provider), stream) in pairs().flat_map(|pair| [(pair, true), (pair, false)]) {
        let failure = |is_cut| {
            let reply = reply(provider, true, &[Say::Call("call_1", "f", r#"{"x": oops}"#)], is_cut);
            exchange(client, provider, stream, &reply).failure
        };
        assert!(failure(false).unwrap().message.contains("not a JSON object"), "{client:?} on {provider:?}");
        assert!(failure(true).is_none());
    }
}

/// The nested objects make later pieces look like repeats of the first piece.
#[test]
fn valid_arguments_survive_any_split_and_a_restatement() {
    let text = r#"{"x":{"x":{}},"y":"}{\"x\":"}"#;
    for (first, second) in (1..text.len()).flat_map(|second| (1..=second).map(move |first| (first, second))) {
        for again in [None, Some(text)] {
            let pieces = [&text[..first], &text[first..second], &text[second..]].into_iter().chain(again);
            let events: Vec<_> = [head()].into_iter().chain(pieces.map(piece)).chain([stop()]).collect();
            assert_calls(&events, &[("get_time", serde_json::from_str(text).unwrap())]);
        }
    }
}
