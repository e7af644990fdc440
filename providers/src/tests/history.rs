//! Conversations of several turns, and ones that move between providers.

use super::provider::{Say, chunk, last_chunk, reply};
use super::{client::go_on, *};
use crate::{FailureKind, ReasoningHistory};

fn thinking(api: Api) -> Value {
    let setting = match api {
        Messages => json!({"max_tokens": 8000, "thinking": {"type": "enabled", "budget_tokens": 2000}}),
        Responses => json!({"reasoning": {"effort": "low"}}),
        _ => json!({"reasoning_effort": "low"}),
    };
    let mut body = asking(api, setting);
    body["stream"] = true.into();
    body
}

/// Runs one turn, and returns the client's next request.
fn turn(client: Api, body: &Value, (api, provider): (Api, &Provider), said: &[Say<'_>]) -> Value {
    go_on(client, body, &provider.answers(client, body, &reply(api, true, said, false)).body())
}

fn signed_turn(client: Api, api: Api) -> (Provider, Value) {
    let provider = Provider::speaking(api);
    let said = [Say::Thought("Hm.", "SIG"), Say::Text("On it."), Say::Call("call_1", "f", "{}")];
    let next = turn(client, &thinking(client), (api, &provider), &said);
    (provider, next)
}

#[test]
fn a_conversation_moves_between_any_two_providers_and_back() {
    for (client, first, second) in pairs().flat_map(|(client, first)| APIS.map(|second| (client, first, second))) {
        let a = Provider::speaking(first);
        let b = Provider::speaking(second).with(|b| (b.name, b.memory) = ("other", a.memory.clone()));
        let said = |signature, id| [Say::Thought("Hm.", signature), Say::Text("On it."), Say::Call(id, "f", "{}")];
        let two = turn(client, &thinking(client), (first, &a), &said("SIG_A", "call_a"));
        let three = turn(client, &two, (second, &b), &said("SIG_B", "functions.f:0"));
        let four = turn(client, &three, (first, &a), &[Say::Thought("So.", "SIG_C"), Say::Text("Done.")]);

        let case = format!("{client:?} on {first:?} and {second:?}");
        for (api, provider, own, foreign) in [(first, &a, "\"SIG_A\"", "SIG_B"), (second, &b, "\"SIG_B\"", "SIG_A")] {
            let sent = [&two, &three, &four].map(|body| provider.gets(client, body).0[history_field(api)].to_string());
            assert!(!sent[2].contains(foreign) && !sent[2].contains("wp1:") && !sent[2].contains("_wp0"), "{case}");
            assert_eq!(sent[2].contains(own), api != Chat, "{case}");
            assert!(api != Messages || !sent[2].contains("functions.f:0"), "{case}");
            assert!(sent.is_sorted_by(|earlier, later| later.starts_with(earlier.trim_end_matches(']'))), "{case}");
        }
    }
}

#[test]
fn signed_redacted_and_empty_thinking_all_return_in_order() {
    let said = [
        Say::Thought("One \"é\".", "S1"),
        Say::Thought("redacted", "R2"),
        Say::Thought("", "S3"),
        Say::Call("c", "f", "{}"),
    ];
    let expected = json!([
        {"type": "thinking", "thinking": "One \"é\".", "signature": "S1"},
        {"type": "redacted_thinking", "data": "R2"},
        {"type": "thinking", "thinking": "", "signature": "S3"},
        {"type": "tool_use", "id": "c", "name": "f", "input": {}},
    ]);
    for client in APIS {
        let provider = Provider::speaking(Messages);
        let (sent, changes) = provider.gets(client, turn(client, &thinking(client), (Messages, &provider), &said));
        assert_eq!(sent["messages"][1]["content"], expected);
        assert_eq!((&sent["thinking"]["type"], changes), (&json!("enabled"), vec![]));
    }
}

#[test]
fn an_envelope_needs_no_memory() {
    for (client, api) in [(Responses, Messages), (Messages, Responses)] {
        let next = signed_turn(client, api).1;
        assert!(Provider::speaking(api).gets(client, next).0.to_string().contains("\"SIG\""));
    }
}

#[test]
fn thinking_is_switched_off_for_a_loop_whose_thinking_is_gone() {
    for (client, first) in [(Chat, Messages), (Messages, Chat)] {
        let (sent, changes) = Provider::speaking(Messages).gets(client, signed_turn(client, first).1);
        assert!(sent["thinking"].is_null());
        assert_eq!(changes, ["dropped:reasoning", "dropped:thinking"]);
    }
}

#[test]
fn a_short_call_id_recalls_nothing_from_another_conversation() {
    let (provider, mut next) = signed_turn(Chat, Messages);
    next["messages"][0]["content"] = "Someone else's question".into();
    assert!(!provider.gets(Chat, next).0.to_string().contains("SIG"));
}

#[test]
fn plain_reasoning_returns_to_a_provider_that_demands_it() {
    for client in [Responses, Messages] {
        let (own, next) = signed_turn(client, Chat);
        let demanding = Provider::speaking(Chat).with(|other| {
            (other.name, other.quirks.reasoning_history) = ("other", ReasoningHistory::Required);
        });
        let refusing = own.clone().with(|own| own.quirks.reasoning_history = ReasoningHistory::Refused);
        let sent =
            [own, demanding, refusing].map(|to| to.gets(client, &next).0["messages"][1]["reasoning_content"].take());
        assert_eq!(sent, [json!("Hm."), json!("Hm."), Value::Null]);
    }
}

#[test]
fn a_chat_providers_signatures_return_where_they_were() {
    let detail = |field: &str, value| json!([{"type": "reasoning.text", "index": 0, field: value}]);
    let extra = json!({"vendor": {"thought_signature": "TS"}});
    let call = json!({"index": 0, "id": "c", "function": {"name": "f", "arguments": "{}"}, "extra_content": extra});
    let stream = sse([
        chunk(json!({"reasoning": "Hm", "reasoning_details": detail("text", "Hm")})),
        chunk(json!({"reasoning_details": detail("signature", "SIG")})),
        last_chunk(json!({"tool_calls": [call]}), "tool_calls"),
    ]);
    let (provider, body) = (Provider::speaking(Chat), ask(Messages, true));
    let mut next = go_on(Messages, &body, &provider.answers(Messages, &body, &stream).body());
    for echoes_only_the_call in [false, true] {
        let blocks = next["messages"][1]["content"].as_array_mut().unwrap();
        blocks.retain(|block| !echoes_only_the_call || block["type"] == "tool_use");
        let message = &provider.gets(Messages, &next).0["messages"][1];
        assert_eq!(message["reasoning"], "Hm");
        let details = json!([{"type": "reasoning.text", "index": 0, "text": "Hm", "signature": "SIG"}]);
        assert_eq!(message["reasoning_details"], details);
        assert_eq!(message["tool_calls"][0]["extra_content"], extra);
    }
}

#[test]
fn a_refused_signature_is_left_out_of_the_cautious_attempt() {
    let refusal = json!({"error": {"message": "Invalid `signature` in block"}});
    for (client, api) in pairs().filter(|(_, api)| *api != Chat) {
        let (provider, next) = signed_turn(client, api);
        assert_eq!(provider.errs(client, &next, 400, &refusal).kind, FailureKind::InvalidHistory);
        let plain_history = provider.with(|provider| provider.plain_history = true);
        let (sent, changes) = plain_history.gets(client, &next);
        assert!(!sent.to_string().contains("SIG") && changes.contains(&"dropped:reasoning".into()));
        assert!(api != Responses || (sent["reasoning"]["effort"] == "low" && each(&sent["input"], "id") == "- - - -"));
        assert_eq!(plain_history.errs(client, &next, 400, &refusal).kind, FailureKind::InvalidHere);
    }
}

#[test]
fn encrypted_reasoning_belongs_to_its_credential_and_a_signature_to_its_provider() {
    for (client, api) in pairs().filter(|(_, api)| *api != Chat) {
        let (provider, next) = signed_turn(client, api);
        let sent = provider.with(|provider| provider.credential = "second").gets(client, next).0;
        assert_eq!(sent.to_string().contains("SIG"), api == Messages);
    }
}

#[test]
fn a_previous_response_goes_only_to_its_issuer() {
    let (issuer, _) = signed_turn(Responses, Responses);
    let follow_up = |id: &Value| json!({"input": "More", "previous_response_id": id});
    let body = follow_up(&json!("resp_1"));
    assert_eq!(issuer.gets(Responses, &body).0["previous_response_id"], "resp_1");
    let others = [
        issuer.clone().with(|other| other.name = "other"),
        issuer.clone().with(|other| other.credential = "second"),
        issuer.clone().with(|other| other.quirks.stateless = true),
        Provider::speaking(Chat),
    ];
    for other in others {
        assert!(other.refuses(Responses, &body).contains("previous_response_id"));
    }
    let translated = exchange(Responses, Chat, false, &reply(Chat, false, &[], false));
    issuer.refuses(Responses, follow_up(&translated.body()["id"]));
}
