//! Requests and replies that stay in their dialect.

use super::{provider::reply, streams::SAID, *};

#[test]
fn bytes_that_need_no_change_get_none() {
    for api in APIS {
        let field = history_field(api);
        let body = format!(r#"{{ "new": 1.0, "model": "m", "{field}": [{{"role": "user", "content": "\u00e9"}}] }}"#);
        let provider = Provider::speaking(api);
        assert_eq!(provider.prepare(api, &body).unwrap().body, body);
        assert_eq!(provider.prepare(api, body.replace("\"m\"", "\"alias\"")).unwrap().body, body);
        for stream in [true, false] {
            let reply = reply(api, stream, &SAID, false);
            let pingless = reply.replace("event: ping\ndata: {\"type\":\"ping\"}\n\n", "");
            assert_eq!(provider.answers(api, ask(api, stream), &reply).text, pingless);
        }
    }
}

#[test]
fn a_beta_flag_and_its_field_pass_or_go_together() {
    let flags = "context-management-2025-06-27,novel-2027-01-01";
    let provider = Provider::speaking(Messages).with(|provider| {
        provider.client_headers.insert("anthropic-beta", flags.parse().unwrap());
        provider.client_headers.insert("x-api-key", "the-callers".parse().unwrap());
    });
    let body = asking(Messages, json!({"context_management": {"edits": []}}));
    let prepared = provider.prepare(Messages, &body).unwrap();
    assert_eq!((prepared.headers["anthropic-beta"].to_str().unwrap(), prepared.body), (flags, body.to_string().into()));
    assert!(prepared.headers.contains_key("anthropic-version") && !prepared.headers.contains_key("x-api-key"));

    let choosy = provider.with(|provider| provider.quirks.allowed_betas = Some(vec!["novel".into()]));
    assert_eq!(choosy.prepare(Messages, &body).unwrap().headers["anthropic-beta"], "novel-2027-01-01");
    let changes = ["dropped:anthropic-beta", "dropped:context_management"].map(String::from).to_vec();
    assert_eq!(choosy.gets(Messages, &body), (ask(Messages, false), changes));
}

#[test]
fn thinking_is_restated_for_a_model_that_takes_the_other_kind() {
    let model = |adaptive| Provider::speaking(Messages).with(|provider| provider.info.adaptive_thinking = adaptive);
    let budget = |tokens| json!({"max_tokens": 32000, "thinking": {"type": "enabled", "budget_tokens": tokens}});
    let mut adaptive = asking(Messages, json!({"max_tokens": 8000, "thinking": {"type": "adaptive"}}));
    adaptive["output_config"] = json!({"effort": "low"});
    adaptive["context_management"] = json!({"edits": [{"type": "clear_thinking_20251015"}]});
    assert_eq!(model(None).gets(Messages, &adaptive).0, adaptive);
    let sent = model(Some(false)).gets(Messages, &adaptive).0;
    assert_eq!([&sent["thinking"], &sent["output_config"]], [&budget(2048)["thinking"], &json!({})]);
    adaptive["max_tokens"] = 500.into();
    let sent = model(Some(false)).gets(Messages, &adaptive).0;
    assert!(sent["thinking"].is_null() && sent["context_management"]["edits"] == json!([]));

    let body = asking(Messages, budget(31999));
    assert_eq!(model(None).gets(Messages, &body).0["thinking"]["budget_tokens"], 12288);
    let sent = model(Some(true)).gets(Messages, &body).0;
    assert_eq!([&sent["thinking"], &sent["output_config"]], [&json!({"type": "adaptive"}), &json!({"effort": "high"})]);
}

#[test]
fn what_other_providers_left_in_a_messages_history_is_mended() {
    let call = json!({"role": "assistant", "content": [
        {"type": "thinking", "thinking": "Hm", "signature": ""},
        {"type": "text", "text": "\n\n"},
        {"type": "tool_use", "id": "call_0", "name": "f", "input": {}},
    ]});
    let result = json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "call_0"}]});
    let (hi, silence) = (json!({"role": "user", "content": "Hi"}), json!({"role": "assistant", "content": []}));
    let body = json!({"messages": [hi, silence, hi, call, result, call, result]});
    let messages = &Provider::speaking(Messages).gets(Messages, body).0["messages"];
    assert_eq!(each(messages, "role"), "user user assistant user assistant user");
    assert_eq!(each(&messages[2]["content"], "id"), "call_0");
    assert_ne!(each(&messages[4]["content"], "id"), "call_0");
    assert_eq!(each(&messages[4]["content"], "id"), each(&messages[5]["content"], "tool_use_id"));
}

#[test]
fn foreign_item_ids_are_left_out() {
    let call = |id, call_id: &str| json!({"type": "function_call", "id": id, "call_id": call_id, "name": "f", "arguments": "{}"});
    let long = "x".repeat(900);
    let body = json!({"input": [call("fc_1", "a"), call("toolu_1", &long), {"type": "function_call_output", "call_id": long}]});
    let input = &Provider::speaking(Responses).gets(Responses, body).0["input"];
    assert_eq!(each(input, "id"), "fc_1 - -");
    assert!(input[1]["call_id"] == input[2]["call_id"] && each(input, "call_id").len() < 64);
}

#[test]
fn tokens_are_counted_only_where_they_can_be() {
    let (api, body, provider) = (Api::CountTokens, ask(Messages, false), Provider::speaking(Messages));
    assert_eq!(provider.prepare(api, &body).unwrap().path, "/v1/messages/count_tokens");
    assert_eq!(provider.answers(api, &body, r#"{"input_tokens":9}"#).body(), json!({"input_tokens": 9}));
    assert_eq!(provider.errs(api, &body, 404, "404 page not found").kind, crate::FailureKind::Unsupported);
    let unknown = json!({"error": {"message": "model: m"}});
    assert_eq!(provider.errs(api, &body, 404, unknown).kind, crate::FailureKind::UnknownModel);
    provider.with(|provider| provider.quirks.no_token_count = true).refuses(api, &body);
    Provider::speaking(Chat).refuses(api, &body);
}

#[test]
fn the_parts_of_an_item_are_numbered_from_zero() {
    let part = |kind, index| json!({"type": kind, "output_index": 1, "content_index": index});
    let added = "response.content_part.added";
    let stream = sse([part(added, 1), part("response.output_text.delta", 1), part(added, 2)]);
    let events = exchange(Responses, Responses, true, &stream).events();
    assert!(events.iter().map(|event| &event["content_index"]).eq([0, 0, 1].iter()));
}

#[test]
fn a_chunk_with_a_delta_says_that_it_is_a_chunk() {
    let verdict = json!({"object": "", "choices": [{"index": 0, "content_filter_results": {}}]});
    let text = json!({"choices": [{"index": 0, "delta": {"content": "Hi"}, "finish_reason": "stop"}]});
    let events = exchange(Chat, Chat, true, &sse([verdict, text])).events();
    assert_eq!(each(&events.into(), "object"), " chat.completion.chunk");
}
