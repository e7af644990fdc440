//! Tests repairs with vendors' refusal messages and request bodies of each dialect.

use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use super::*;
use crate::tests::{Provider, parse};
use crate::{Api, Relay, classify};

fn prepare(inbound: &Inbound) -> Prepared {
    Provider { info: Default::default(), ..Provider::speaking(Api::Chat) }.prepare_parsed(inbound).unwrap()
}

struct Repaired {
    body: Value,
    changes: String,
    scope: Scope,
}

/// Repairs a body of any dialect after each of these refusals in turn.
fn repaired(body: &Value, errors: &[Value], keeps_limit: bool) -> Option<Repaired> {
    let inbound = parse(Api::Chat, r#"{"messages": []}"#);
    let context = RepairContext { inbound: &inbound, caller_hash: 0, keeps_limit };
    let prepared = || Prepared { body: body.to_string().into(), ..prepare(&inbound) };
    let mut repairs = Repairs::default();
    for error in errors {
        let error = if error.is_string() { json!({"message": error}) } else { error.clone() };
        let failure =
            classify::refusal(StatusCode::BAD_REQUEST, &HeaderMap::new(), &json!({"error": error}).to_string());
        assert!(failure.kind.is_refusal(), "{error}");
        repairs = repairs.extended(context, prepared(), &failure)?;
    }
    let mut prepared = prepared();
    repairs.apply(context, &mut prepared);
    let scope = repairs.found.iter().map(|found| found.scope).max()?;
    let body = serde_json::from_slice(&prepared.body).unwrap();
    Some(Repaired { body, changes: prepared.changes.join(", "), scope })
}

#[test]
fn each_refusal_gets_its_repair_and_is_trusted_only_as_far_as_it_goes() {
    use Scope::*;
    #[rustfmt::skip]
    let cases = [
        (json!({"top_p": 0.9, "seed": 1}), json!({"message": "Not supported.", "param": "top_p"}), json!({"seed": 1}), "dropped:top_p", Model),
        (json!({"temperature": 0.2}), json!("Unsupported value: 'temperature' does not support 0.2 with this model. Only the default (1) value is supported."), json!({}), "dropped:temperature", Model),
        (json!({"temperature": 0.3}), json!("temperature must be 1 for this model"), json!({}), "dropped:temperature", Model),
        (json!({"temperature": 1.5}), json!("temperature: range: 0..1"), json!({"temperature": 1}), "temperature=1", Model),
        (json!({"temperature": 9}), json!("temperature must be between 0 and 2"), json!({"temperature": 2}), "temperature=2", Request),
        (json!({"temperature": 2}), json!("Range of temperature should be [0.0, 2.0)"), json!({}), "dropped:temperature", Request),
        (json!({"temperature": 0}), json!("temperature must be in (0.0, 1.0]"), json!({}), "dropped:temperature", Request),
        (json!({"top_p": 1}), json!("Range of top_p should be (0.0, 1.0)"), json!({}), "dropped:top_p", Request),
        (json!({"top_k": -1}), json!("top_k must be at least 1"), json!({}), "dropped:top_k", Request),
        (json!({"repetition_penalty": null}), json!("repetition_penalty is not supported"), json!({}), "dropped:repetition_penalty", Request),
        (json!({"reasoning_effort": "medium"}), json!("reasoning_effort is not supported at this level"), json!({"reasoning_effort": "low"}), "reasoning_effort=low", Model),
        (json!({"max_tokens": 32000}), json!("Input tokens (3006) plus max_tokens (32000) exceed the model limit of 32768"), json!({"max_tokens": 29762}), "max_tokens=29762", Request),
        (json!({"max_tokens": 2000}), json!("max_tokens (2000) exceeds the 494 tokens left in the context window"), json!({"max_tokens": 494}), "max_tokens=494", Request),
        (json!({"max_tokens": 32000, "messages": ["pin 31337"]}), json!("max_tokens is at most 8192; got 31337"), json!({"max_tokens": 31337, "messages": ["pin 31337"]}), "max_tokens=31337", Request),
        (json!({"top_p": 7}), json!("top_p is not supported"), json!({}), "dropped:top_p", Request),
        (json!({"service_tier": "gold"}), json!("Unsupported service_tier: gold"), json!({}), "dropped:service_tier", Request),
        (json!({"temperature": 1, "top_p": 0.9}), json!("`temperature` and `top_p` cannot both be specified."), json!({"temperature": 1}), "dropped:top_p", Caller),
        (json!({"seed": 1}), json!("seed is not supported with audio"), json!({}), "dropped:seed", Caller),
        (json!({"seed": 1, "messages": ["seed is not supported"]}), json!("Can't parse 'seed is not supported'"), json!({"messages": ["seed is not supported"]}), "dropped:seed", Request),
        (json!({"max_tokens": 9}), json!("Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."), json!({"max_completion_tokens": 9}), "rewrote:max_tokens", Model),
        (json!({"max_completion_tokens": 900}), json!("max_completion_tokens: Extra inputs are not permitted"), json!({"max_tokens": 900}), "rewrote:max_completion_tokens", Model),
        (json!({"max_tokens": 30000}), json!("`max_tokens` must be less than or equal to `8192`, which is below the `context_window`"), json!({"max_tokens": 8192}), "max_tokens=8192", Model),
        (json!({"max_tokens": 32000}), json!("'max_tokens' is too large: 32000. The context is 32768 tokens and your request has 3000 input tokens."), json!({"max_tokens": 29768}), "max_tokens=29768", Request),
        (json!({"generationConfig": {"maxOutputTokens": 99999}}), json!("It has a maxOutputTokens value of 99999 but the supported range is from 1 (inclusive) to 8193 (exclusive)."), json!({"generationConfig": {"maxOutputTokens": 8192}}), "max_output_tokens=8192", Model),
        (json!({"inferenceConfig": {"topP": 0.9, "maxTokens": 5}}), json!("This model doesn't support the top_p field."), json!({"inferenceConfig": {"maxTokens": 5}}), "dropped:top_p", Model),
        (json!({"reasoning": {"effort": "max", "summary": "auto"}}), json!({"message": "Unsupported value: 'max'. Supported values are: 'none', 'low', and 'high'.", "param": "reasoning.effort"}), json!({"reasoning": {"effort": "high", "summary": "auto"}}), "reasoning_effort=high", Model),
        (json!({"reasoning": {"effort": "low", "summary": "auto"}}), json!({"message": "Your organization must be verified.", "param": "reasoning.summary"}), json!({"reasoning": {"effort": "low"}}), "dropped:reasoning.summary", Request),
        (json!({"generationConfig": {"thinkingConfig": {"thinkingLevel": "minimal"}}}), json!("Thinking level MINIMAL is not supported for this model."), json!({"generationConfig": {"thinkingConfig": {"thinkingLevel": "low"}}}), "reasoning_effort=low", Model),
        (json!({"reasoning_effort": "low", "stream_options": {"include_usage": true}}), json!("\"m\" does not support thinking"), json!({"stream_options": {"include_usage": true}}), "dropped:reasoning_effort", Model),
        (json!({"reasoning_effort": "low", "stream_options": {"include_usage": true}}), json!("Unknown field include_usage"), json!({"reasoning_effort": "low"}), "dropped:stream_options", Model),
        (json!({"thinking": {"type": "enabled", "budget_tokens": 2000}}), json!("\"thinking.type.enabled\" is not supported for this model. Use \"thinking.type.adaptive\"."), json!({"thinking": {"type": "adaptive"}}), "rewrote:thinking", Model),
        (json!({"tools": [{"strict": true, "input_schema": {"strict": 1}}]}), json!("tools.0.custom.strict: Extra inputs are not permitted"), json!({"tools": [{"input_schema": {"strict": 1}}]}), "dropped:strict", Caller),
    ];
    for (body, error, expected, changes, scope) in cases {
        let got = repaired(&body, std::slice::from_ref(&error), false).unwrap_or_else(|| panic!("{error}"));
        assert_eq!((&got.body, got.changes.as_str()), (&expected, changes), "{error}");
        assert_eq!(got.scope, scope, "{error}");
    }
}

#[test]
fn what_the_answer_depends_on_is_never_dropped() {
    let format = json!({"type": "json_schema", "schema": {"properties": {"seed": {}}}});
    let body = json!({
        "tools": [{"name": "f"}], "tool_choice": "required", "response_format": format, "text": {"format": format},
        "guided_json": {}, "n": 2, "previous_response_id": "r", "generationConfig": {"responseJsonSchema": {}},
    });
    for name in body.as_object().unwrap().keys().map(String::as_str).chain(["text.format", "seed"]) {
        let error = json!({"message": format!("Unsupported parameter: {name}"), "param": name});
        assert!(repaired(&body, &[error], false).is_none(), "{name}");
    }
}

#[test]
fn a_limit_that_a_budget_relies_on_is_renamed_or_lowered_but_never_dropped_or_raised() {
    let unsupported = |name: &str| json!(format!("Unsupported parameter: {name}"));
    let body = json!({"max_completion_tokens": 500});
    let errors = [unsupported("max_completion_tokens"), unsupported("max_tokens")];
    assert_eq!(repaired(&body, &errors[..1], true).unwrap().body, json!({"max_tokens": 500}));
    assert_eq!(repaired(&body, &errors, false).unwrap().body, json!({}));
    assert!(repaired(&body, &errors, true).is_none());
    assert!(repaired(&body, &[json!("max_completion_tokens must be at least 4000")], true).is_none());
    assert!(repaired(&json!({"max_tokens": 900}), &[json!("Invalid max_tokens for this model")], true).is_none());
    let nested = json!({"inferenceConfig": {"maxTokens": 500}});
    assert!(repaired(&nested, &[unsupported("inferenceConfig")], true).is_none());
}

#[test]
fn a_stop_sequence_is_applied_wherever_the_text_is_split() {
    let text = "né EN one END two";
    let dialects = [(Api::Chat, "stop", "\"stop\""), (Api::Messages, "stop_sequences", "\"stop_sequence\"")];
    for (api, field, reason) in dialects {
        let cases = text.char_indices().flat_map(|(at, _)| [(at, true, "END"), (at, false, "END"), (at, true, "two!")]);
        for (at, streams, stop) in cases {
            let body = json!({"messages": [{"role": "user", "content": "Hi"}], "stream": streams, field: [stop]});
            let inbound = parse(api, &body);
            let stops = StopSequences::of(&inbound, Default::default()).unwrap();
            let mut relay: Box<dyn Relay> = stops.apply_to(prepare(&inbound).reader.relay(&HeaderMap::new()));
            let mut out = Vec::new();
            for (piece, finish) in [(&text[..at], None), (&text[at..], None), ("", Some("length"))] {
                let chunk = json!({"choices": [{"index": 0, "delta": {"content": piece}, "finish_reason": finish}]});
                relay.push(format!("data: {chunk}\n\n").as_bytes(), &mut out).unwrap();
            }
            relay.push(b"data: [DONE]\n\n", &mut out).unwrap();

            let out = String::from_utf8(out).unwrap();
            let documents =
                out.lines().filter_map(|line| serde_json::from_str::<Value>(line.trim_start_matches("data: ")).ok());
            let places = ["/choices/0/delta/content", "/choices/0/message/content", "/delta/text", "/content/0/text"];
            let text_in = |it: Value| Some(places.iter().find_map(|at| it.pointer(at))?.as_str()?.to_owned());
            let seen: String = documents.filter_map(text_in).collect();
            assert_eq!(seen, text.split(stop).next().unwrap(), "{out}");
            assert_eq!(out.contains(&format!("_reason\":{reason}")), stop == "END", "{out}");
            assert_eq!(
                out.matches("event: content_block_start").count(),
                out.matches("event: content_block_stop").count()
            );
        }
    }
}
