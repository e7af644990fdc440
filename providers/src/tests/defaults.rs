//! A target's defaults, and the operator's `extra_body`, in every dialect.

use waypost_config::RequestDefaults;

use super::*;

fn effort(sent: &Value) -> Option<&str> {
    let places = [&sent["reasoning_effort"], &sent["reasoning"]["effort"], &sent["output_config"]["effort"]];
    places.into_iter().find_map(Value::as_str)
}

fn limit(sent: &Value) -> Option<u64> {
    crate::dialect::LIMIT_FIELDS.iter().find_map(|field| sent[field].as_u64())
}

fn with_extra(api: Api, extra: Value) -> Provider {
    Provider::speaking(api).with(|provider| {
        provider.extra_body = extra.as_object().unwrap().clone();
        (provider.info.adaptive_thinking, provider.quirks.standard_only) = (Some(true), true);
    })
}

#[test]
fn defaults_reach_every_dialect_and_yield_to_the_client_and_to_a_budget() {
    for (client, api) in pairs() {
        let defaults = RequestDefaults { reasoning_effort: Some("high"), max_tokens: Some(5000), temperature: None };
        let provider = with_extra(api, json!({})).with(|provider| provider.info.defaults = defaults);
        let (sent, changes) = provider.gets(client, ask(client, false));
        assert_eq!((effort(&sent), limit(&sent)), (Some("high"), Some(5000)), "{client:?} on {api:?}");
        assert!(changes[0] == "reasoning_effort=high" && changes[1].ends_with("tokens=5000"));

        let own = match client {
            Chat => json!({"reasoning_effort": "low", "max_completion_tokens": 9000}),
            Responses => json!({"reasoning": {"effort": "low"}, "max_output_tokens": 9000}),
            _ => json!({"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}, "max_tokens": 9000}),
        };
        let (sent, _) = provider.gets_with(client, own);
        assert_eq!((effort(&sent), limit(&sent)), (Some("low"), Some(9000)));
        let (sent, _) = provider.with(|provider| provider.output_cap = Some(300)).gets(client, ask(client, false));
        assert_eq!(limit(&sent), Some(300));
    }
}

#[test]
fn a_default_never_makes_a_forwarded_messages_request_invalid() {
    let defaults = RequestDefaults { reasoning_effort: Some("high"), temperature: Some(1.5), max_tokens: None };
    let provider = with_extra(Messages, json!({})).with(|provider| provider.info.defaults = defaults);
    let sent = |fields| provider.gets_with(Messages, fields).0;
    assert_eq!(sent(json!({}))["temperature"], Value::Null);
    assert_eq!(sent(json!({"top_k": 5}))["thinking"], Value::Null);
    assert_eq!(sent(json!({"top_k": 5}))["temperature"], 1.0);
}

#[test]
fn extra_body_is_spelt_in_the_targets_dialect_or_left_out() {
    for extra in [
        json!({"reasoning_effort": "low", "max_tokens": 77}),
        json!({"reasoning": {"effort": "low"}, "max_output_tokens": 77}),
    ] {
        for (client, api) in pairs() {
            let (sent, _) = with_extra(api, extra.clone()).gets(client, ask(client, false));
            assert_eq!((effort(&sent), limit(&sent)), (Some("low"), Some(77)), "{client:?} on {api:?}");
            assert_eq!(sent["reasoning_effort"].is_string(), api == Chat);
            assert_eq!(sent["reasoning"].is_object(), api == Responses);
        }
    }
    let provider = with_extra(Messages, json!({"stop": "END", "store": true, "safetySettings": [], "vendor_flag": 1}));
    let (sent, changes) = provider.gets(Chat, ask(Chat, false));
    assert_eq!([&sent["stop_sequences"], &sent["vendor_flag"]], [&json!(["END"]), &json!(1)]);
    assert_eq!(sent["stop"], Value::Null);
    assert_eq!(changes, ["dropped:extra_body.store", "dropped:extra_body.safetySettings"]);
    let (sent, _) = with_extra(Chat, json!({"temperature": 0})).gets(Api::Embeddings, json!({"input": "a"}));
    assert_eq!(sent, json!({"input": "a", "model": "m"}));
}

#[test]
fn the_operators_cache_marker_is_never_one_too_many() {
    let provider = with_extra(Messages, json!({"cache_control": {"type": "ephemeral"}}));
    for (own, is_added) in [(3, true), (4, false)] {
        let system = vec![json!({"type": "text", "text": "a", "cache_control": {"type": "ephemeral"}}); own];
        let (sent, changes) = provider.gets_with(Messages, json!({"system": system}));
        assert_eq!((sent["cache_control"].is_object(), changes.is_empty()), (is_added, is_added));
    }
}
