//! Prompts and settings in translation.

use super::*;
use crate::ReasoningControl;

#[test]
fn a_chat_request_becomes_a_messages_request() {
    let body = json!({
        "model": "asked", "max_completion_tokens": 32000, "temperature": 1.5, "top_p": 0.9, "stop": "END", "seed": 1,
        "user": "ann", "parallel_tool_calls": false, "tool_choice": "required", "n": 1,
        "tools": [{"type": "function", "function": {"name": "now"}}],
        "messages": [
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "content": [
                {"type": "text", "text": "Look", "cache_control": {"type": "ephemeral", "ttl": "1h"}},
                {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}},
                {"type": "file", "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,AAAA"}},
            ]},
        ],
    });
    let (sent, changes) = Provider::speaking(Messages).gets(Chat, body);
    let expected = json!({
        "model": "m", "max_tokens": 16384, "temperature": 1.0, "stop_sequences": ["END"], "metadata": {"user_id": "ann"},
        "tool_choice": {"type": "any", "disable_parallel_tool_use": true},
        "tools": [{"name": "now", "input_schema": {"type": "object", "properties": {}}}],
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [{"role": "user", "content": [
            {"type": "text", "text": "Look", "cache_control": {"type": "ephemeral", "ttl": "1h"}},
            {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}},
            {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "AAAA"}, "title": "a.pdf"},
        ]}],
    });
    assert_eq!(sent, expected);
    assert_eq!(changes, ["max_tokens=16384", "temperature=1", "dropped:top_p", "dropped:seed"]);
}

#[test]
fn a_messages_request_becomes_either_openai_request() {
    let schema = json!({"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"], "additionalProperties": false});
    let fields = json!({
        "system": "Be brief.", "max_tokens": 1, "stream": true, "top_k": 5, "thinking": {"type": "adaptive"},
        "output_config": {"effort": "high", "format": {"type": "json_schema", "schema": schema}},
    });
    let body = asking(Messages, fields);
    let (sent, changes) = Provider::speaking(Chat).gets(Messages, &body);
    let expected = json!({
        "model": "m", "max_tokens": 1, "reasoning_effort": "high", "stream": true, "stream_options": {"include_usage": true},
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "response", "schema": schema, "strict": true}},
    });
    assert_eq!((sent, changes), (expected, vec!["dropped:top_k".into()]));

    let (sent, changes) = Provider::speaking(Responses).gets(Messages, &body);
    let expected = json!({
        "model": "m", "max_output_tokens": 16, "reasoning": {"effort": "high", "summary": "auto"}, "stream": true,
        "store": false, "include": ["reasoning.encrypted_content"], "instructions": "Be brief.",
        "input": [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hi"}]}],
        "text": {"format": {"type": "json_schema", "name": "response", "schema": schema, "strict": true}},
    });
    assert_eq!((sent, changes), (expected, vec!["max_tokens=16".into(), "dropped:top_k".into()]));
}

#[test]
fn stop_sequences_that_a_target_cannot_take_are_emulated() {
    let dropping = |api, field: &str| Provider::speaking(api).with(|it| it.quirks.drop_fields = vec![field.into()]);
    for (client, field, provider, target) in [
        (Chat, "stop", Provider::speaking(Responses), Responses),
        (Chat, "stop", dropping(Chat, "stop"), Chat),
        (Chat, "stop", dropping(Messages, "stop_sequences"), Messages),
        (Messages, "stop_sequences", Provider::speaking(Responses), Responses),
        (Messages, "stop_sequences", Provider::speaking(Chat), Chat),
    ] {
        for stream in [false, true] {
            let mut body = ask(client, stream);
            body[field] = json!(["1", "2", "3", "4", "END"]);
            let changes = provider.gets(client, &body).1;
            assert_eq!(changes.iter().filter(|it| it.contains("stop")).collect::<Vec<_>>(), ["emulated:stop"]);
            let reply = provider::reply(target, stream, &[provider::Say::Text("one END two")], false);
            let relayed = provider.answers(client, &body, &reply);
            assert_eq!(relayed.seen().text, "one ");
            assert!(relayed.progress.usage.is_some());
        }
        provider.refuses(client, asking(client, json!({field: vec!["x"; 65]})));
    }
    let few = asking(Messages, json!({"stop_sequences": ["END"]}));
    assert!(Provider::speaking(Chat).prepare(Messages, few).unwrap().reader.stops.is_none());
}

#[test]
fn the_output_limit_is_fitted_to_each_target() {
    let field = |api| if api == Responses { "max_output_tokens" } else { "max_tokens" };
    for (client, provider) in pairs() {
        let (sent, changes) = Provider::speaking(provider).gets_with(client, json!({field(client): 32000}));
        assert_eq!(sent[field(provider)], 16384);
        assert!(changes.len() == 1 && changes[0].ends_with("_tokens=16384"));
    }
}

#[test]
fn a_thinking_budget_fits_under_the_limit_or_is_left_out() {
    let body = |limit| asking(Chat, json!({"reasoning_effort": "high", "max_tokens": limit, "temperature": 0.2}));
    let provider = Provider::speaking(Messages);
    let (sent, changes) = provider.gets(Chat, body(4000));
    assert_eq!(sent["thinking"], json!({"type": "enabled", "budget_tokens": 3000}));
    assert_eq!(changes, ["thinking_budget=3000", "dropped:temperature"]);
    let (sent, changes) = provider.gets(Chat, body(500));
    assert!(sent["thinking"].is_null() && sent["temperature"] == 0.2 && changes == ["dropped:thinking"]);
    let sent = provider.with(|provider| provider.info.adaptive_thinking = Some(true)).gets(Chat, body(500)).0;
    assert_eq!([&sent["thinking"], &sent["output_config"]], [&json!({"type": "adaptive"}), &json!({"effort": "high"})]);
}

#[test]
fn each_chat_provider_is_asked_to_reason_in_its_own_way() {
    let body = asking(Messages, json!({"thinking": {"type": "enabled", "budget_tokens": 5000}}));
    let cases = [
        (ReasoningControl::Effort, "reasoning_effort", json!("medium")),
        (ReasoningControl::ReasoningObject, "reasoning", json!({"max_tokens": 5000})),
        (ReasoningControl::ThinkingSwitch, "thinking", json!({"type": "enabled"})),
        (ReasoningControl::None, "reasoning_effort", Value::Null),
    ];
    for (control, field, value) in cases {
        let provider = Provider::speaking(Chat).with(|provider| provider.quirks.reasoning_control = control);
        let (sent, changes) = provider.gets(Messages, &body);
        assert_eq!((&sent[field], changes.is_empty()), (&value, !value.is_null()));
    }
}

#[test]
fn a_system_message_stays_in_place_but_never_parts_a_call_from_its_result() {
    let note = json!([{"type": "text", "text": "Note", "cache_control": {"type": "ephemeral"}}]);
    let body = json!({"messages": [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {}}]},
        {"role": "system", "content": note},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "ok"}]},
    ]});
    let marking = Provider::speaking(Chat).with(|provider| provider.quirks.cache_markers = true);
    let cases = [
        (marking.clone(), "user assistant tool user"),
        (marking.with(|provider| provider.quirks.system_messages = true), "user assistant tool system"),
        (Provider::speaking(Messages), "user assistant user user"),
    ];
    for (provider, roles) in cases {
        let messages = &provider.gets(Messages, &body).0["messages"];
        assert_eq!((each(messages, "role").as_str(), &messages[3]["content"]), (roles, &note));
    }
    assert_eq!(each(&Provider::speaking(Responses).gets(Messages, &body).0["input"], "role"), "user - - developer");
}

#[test]
fn cache_markers_keep_their_lifetime_or_are_reported() {
    let hour = json!({"type": "ephemeral", "ttl": "1h"});
    let body = json!({
        "tools": [{"type": "function", "function": {"name": "f"}, "cache_control": hour}],
        "messages": [
            {"role": "system", "content": "Rules", "cache_control": hour},
            {"role": "user", "content": "Hi"},
            {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{}"}}]},
            {"role": "tool", "tool_call_id": "a", "content": [{"type": "text", "text": "ok", "cache_control": hour}]},
        ],
    });
    let sent = Provider::speaking(Messages).gets(Chat, &body).0;
    let marked = [&sent["tools"][0], &sent["system"][0], &sent["messages"][2]["content"][0]];
    assert_eq!(marked.map(|block| &block["cache_control"]), [&hour; 3]);
    assert_eq!(Provider::speaking(Responses).gets(Chat, &body).1, ["dropped:cache_control"]);
}

#[test]
fn the_billing_block_reaches_only_a_provider_that_reads_it() {
    let body = |value| {
        let texts = [format!("x-anthropic-billing-header: cch={value};"), "Rules".into()];
        asking(Messages, json!({"system": texts.map(|text| json!({"type": "text", "text": text}))}))
    };
    for provider in APIS.map(Provider::speaking) {
        let (sent, changes) = provider.gets(Messages, body(1));
        assert_eq!(sent, provider.gets(Messages, body(2)).0);
        assert!(sent.to_string().contains("Rules") && changes == ["dropped:billing_block"]);
    }
    let reader = Provider::speaking(Messages).with(|provider| provider.quirks.billing_block = true);
    assert_eq!(reader.gets(Messages, body(1)).0, body(1));
    let keyed = asking(Responses, json!({"prompt_cache_key": "k"}));
    assert_eq!(Provider::speaking(Chat).gets(Responses, keyed).0["prompt_cache_key"], "k");
}

#[test]
fn a_prefill_is_trimmed_or_followed_by_a_request_to_continue() {
    let body = json!({"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Well,\n"}]});
    let provider = Provider::speaking(Messages);
    assert_eq!(provider.gets(Chat, &body).0["messages"][1]["content"][0]["text"], "Well,");
    let (sent, changes) = provider.with(|provider| provider.info.supports_prefill = Some(false)).gets(Chat, &body);
    assert!(each(&sent["messages"], "role") == "user assistant user" && changes == ["rewrote:prefill"]);
}

#[test]
fn what_a_target_cannot_do_is_refused() {
    let saying = |part| json!({"messages": [{"role": "user", "content": [part]}]});
    let provider = Provider::speaking(Messages).with(|provider| provider.info.supports_vision = Some(false));
    let cases = [
        (asking(Chat, json!({"n": 2})), "`n`"),
        (saying(json!({"type": "image_url", "image_url": {"url": "https://example.com/a.png"}})), "images"),
        (saying(json!({"type": "input_audio", "input_audio": {"format": "wav", "data": "AAAA"}})), "audio/wav"),
        (saying(json!({"type": "file", "file": {"file_id": "file-1"}})), "`file`"),
    ];
    for (body, named) in cases {
        assert!(provider.refuses(Chat, body).contains(named));
    }
}

#[test]
fn the_operators_fields_fill_gaps_and_refused_fields_are_dropped() {
    let provider = Provider::speaking(Responses).with(|provider| {
        let extra = json!({"model": "no", "temperature": 0, "reasoning": {"effort": "no", "mode": "pro"}});
        provider.extra_body = extra.as_object().unwrap().clone();
        provider.quirks.drop_fields = vec!["max_output_tokens".into()];
    });
    let (sent, changes) = provider.gets_with(Chat, json!({"reasoning_effort": "low", "max_tokens": 99}));
    assert_eq!(sent["reasoning"], json!({"effort": "low", "summary": "auto", "mode": "pro"}));
    assert!(sent["model"] == "m" && sent["temperature"] == 0.0);
    assert_eq!(changes, ["temperature=0", "dropped:max_output_tokens"]);
}
