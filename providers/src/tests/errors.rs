//! How providers' refusals are classified and reported.

use super::*;
use crate::FailureKind::*;

#[test]
fn a_400_is_classified_by_its_body() {
    let details = json!([{"reason": "API_KEY_INVALID"}]);
    for (body, kind) in [
        (json!([{"error": {"code": 400, "message": "No.", "details": details}}]), BadCredential),
        (json!({"type": "error", "error": {"message": "Your credit balance is too low."}}), NoCredit),
        (json!({"error": {"message": "Invalid value: 'invalid api key'."}}), Invalid),
        (json!({"error": {"message": "temperature: out of range"}}), Invalid),
    ] {
        assert_eq!(Provider::speaking(Messages).errs(Messages, ask(Messages, true), 400, body).kind, kind);
    }
}

#[test]
fn an_error_body_is_passed_on_only_in_the_clients_own_envelope() {
    let native = json!({"type": "error", "error": {"type": "invalid_request_error", "message": "Bad."}});
    let (provider, body) = (Provider::speaking(Messages), ask(Messages, true));
    for api in [Messages, Api::CountTokens] {
        assert_eq!(provider.errs(api, &body, 400, &native).native_body, Some(native.to_string().into()));
        let foreign = provider.errs(api, &body, 400, json!({"message": "Bad."}));
        assert_eq!((foreign.message.as_str(), foreign.native_body), ("Bad.", None));
    }
    let translated = provider.errs(Chat, &body, 400, &native);
    assert_eq!((translated.kind, translated.native_body), (InvalidHere, None));
}

#[test]
fn an_overflow_is_spelled_as_each_client_expects() {
    let message = "The maximum context length is 8192 tokens, but you sent 9000 tokens.";
    let failure =
        Provider::speaking(Chat).errs(Messages, ask(Messages, true), 400, json!({"error": {"message": message}}));
    assert_eq!(failure.kind, Overflow);
    let error =
        |api: Api| serde_json::from_slice::<Value>(&api.error_body(&ApiError::overflow(api, &failure))).unwrap();
    assert_eq!(error(Messages)["error"]["message"], "prompt is too long: 9000 tokens > 8192 maximum");
    assert_eq!(error(Responses)["error"]["code"], "context_length_exceeded");
}

#[test]
fn a_spend_cap_a_retired_model_and_a_full_context_are_told_apart() {
    let capped = json!({"type": "rate_limit_error", "message": "No.", "details": {"error_code": "enforced_spend_limit_reached"}});
    let retired = "The 'old' model is not supported when using Codex with a ChatGPT account.";
    for (status, body, kind) in [
        (429, json!({"type": "error", "error": capped}), NoCredit),
        (400, json!({"detail": retired}), UnknownModel),
        (400, json!({"error": {"code": "1261", "message": "Prompt exceeds max length"}}), Overflow),
    ] {
        assert_eq!(Provider::speaking(Messages).errs(Messages, ask(Messages, true), status, body).kind, kind);
    }
}

#[test]
fn a_request_that_continues_held_state_is_never_translated() {
    for state in [
        json!({"thread": {"type": "continue", "previous_message_id": "msg_1"}}),
        json!({"previous_interaction_id": "i_1"}),
        json!({"container": "container_1"}),
    ] {
        let message = Provider::speaking(Chat).refuses(Messages, asking(Messages, state.clone()));
        assert!(message.contains("continues state"));
        assert!(Provider::speaking(Messages).prepare(Messages, asking(Messages, state)).is_ok());
    }
    let labelled = asking(Messages, json!({"metadata": {"parent_run_id": "1"}, "thread": {"type": "create"}}));
    assert!(Provider::speaking(Chat).prepare(Messages, labelled).is_ok());
}

#[test]
fn arguments_that_are_not_json_fail_a_reply_that_needs_an_object() {
    let reply = provider::reply(Chat, false, &[provider::Say::Call("c", "f", "{oops")], false);
    assert_eq!(exchange(Messages, Chat, false, &reply).failure.unwrap().kind, Transient);
}

#[test]
fn a_late_system_message_that_is_refused_becomes_the_users() {
    let turns = json!([{"role": "user", "content": "a"}, {"role": "developer", "content": "b"}, {"role": "user", "content": "c"}]);
    let refusal = json!({"error": {"message": "System message must be at the beginning."}}).to_string();
    for (client, dialect) in [(Chat, Chat), (Chat, Responses), (Responses, Responses)] {
        let (provider, body) = (Provider::speaking(dialect), json!({history_field(client): turns}));
        let reader = provider.prepare(client, &body).unwrap().reader;
        let failure = reader.failure(StatusCode::BAD_REQUEST, &HeaderMap::new(), refusal.clone().into());
        assert_eq!(failure.kind, crate::FailureKind::InvalidHistory);
        let (sent, changes) = provider.with(|it| it.plain_history = true).gets(client, body);
        assert!(list(&sent[history_field(dialect)]).iter().all(|turn| turn["role"] == "user"), "{sent}");
        assert!(changes.contains(&"rewrote:system_message".into()));
    }
}
