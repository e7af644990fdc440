//! Joins two attempts into one stream, with the first one cut at every possible event.

use super::provider::{Say, reply};
use super::*;
use crate::StreamResumer;

const ANSWER: [Say<'_>; 4] = [
    Say::Thought("Let me see.", "sig"),
    Say::Text("The capital of France is Paris, "),
    Say::Text("on the \"Seine\"."),
    Say::Call("call_1", "look", r#"{"city": "Paris"}"#),
];

/// What a client gets when `first` breaks off and `second` is the next target's reply.
fn joined(client: Api, provider: Api, request: &Value, first: &str, second: &str) -> Option<Relayed> {
    let provider = Provider::speaking(provider);
    let inbound = parse(client, request);
    let (mut splice, mut out) = (StreamResumer::new(&inbound, &provider.memory).unwrap(), Vec::new());
    let (mut relay, mut events) = (provider.prepare(client, request).unwrap().reader.relay(&HeaderMap::new()), vec![]);
    relay.push(first.as_bytes(), &mut events).unwrap();
    if relay.finish(&mut events).is_ok() || !relay.progress().committed {
        return None;
    }
    splice.push(&events, &mut out).unwrap();
    splice.start_attempt(&inbound, &provider.info);
    let second = provider.answers(client, request, second);
    let failure = splice.push(second.text.as_bytes(), &mut out).and_then(|()| splice.finish(&mut out)).err();
    Some(Relayed { text: String::from_utf8(out).unwrap(), failure, ..second })
}

fn cuts(stream: &str) -> impl Iterator<Item = &str> {
    stream.match_indices("\n\n").map(|(at, _)| &stream[..at + 2])
}

#[test]
fn an_answer_that_starts_again_arrives_once() {
    for (client, provider) in pairs() {
        let (whole, request) = (reply(provider, true, &ANSWER, false), ask(client, true));
        let unbroken = Provider::speaking(provider).answers(client, &request, &whole).seen();
        let joins: Vec<_> = cuts(&whole).filter_map(|cut| joined(client, provider, &request, cut, &whole)).collect();
        assert!(joins.len() >= 8);
        for seen in joins.iter().map(Relayed::seen) {
            assert!(unbroken.reasoning.starts_with(&seen.reasoning));
            assert_eq!((&seen.text, &seen.calls, &seen.stop), (&unbroken.text, &unbroken.calls, &unbroken.stop));
        }
    }
}

#[test]
fn structured_output_comes_from_one_model() {
    for (client, provider) in pairs() {
        let schema = json!({"type": "object"});
        let mut request = ask(client, true);
        match client {
            Chat => request["response_format"] = json!({"type": "json_schema", "json_schema": {"schema": schema}}),
            Responses => request["text"] = json!({"format": {"type": "json_schema", "name": "n", "schema": schema}}),
            _ => request["output_config"] = json!({"format": {"type": "json_schema", "schema": schema}}),
        }
        let [first, second] =
            [r#"{"by": "first"}"#, r#"{"from": 2}"#].map(|it| reply(provider, true, &[Say::Text(it)], false));
        let joins: Vec<_> = cuts(&first).filter_map(|cut| joined(client, provider, &request, cut, &second)).collect();
        assert!(!joins.is_empty() && joins.iter().all(|join| join.seen().text == r#"{"from": 2}"#));
    }
}

#[test]
fn a_joined_answer_can_be_sent_back_to_any_provider() {
    for (client, provider) in pairs() {
        let (whole, request) = (reply(provider, true, &ANSWER, false), ask(client, true));
        for join in cuts(&whole).filter_map(|cut| joined(client, provider, &request, cut, &whole)) {
            let next = client::go_on(client, &request, &join.body());
            for api in APIS {
                assert!(Provider::speaking(api).gets(client, &next).0.to_string().contains("Seine"));
            }
        }
    }
}

#[test]
fn an_unknown_event_is_not_taken_for_text() {
    let whole = reply(Messages, true, &[Say::Text("Paris.")], false);
    let unknown = sse([json!({"type": "aside", "delta": {"text": "Psst."}})]);
    let first = cuts(&whole).find(|cut| cut.contains("Par")).unwrap();
    let joined = joined(Messages, Messages, &ask(Messages, true), first, &(unknown + &whole)).unwrap();
    assert_eq!(joined.seen().text, "Paris.");
}
