//! What a model's family changes in a request, forwarded or translated.

use super::*;

fn with_tool(api: Api, fields: Value) -> Value {
    let (mut body, schema) = (asking(api, fields), json!({"type": "object", "properties": {}}));
    body["tools"] = match api {
        Chat => json!([{"type": "function", "function": {"name": "f", "parameters": schema}}]),
        Responses => json!([{"type": "function", "name": "f", "parameters": schema}]),
        _ => json!([{"name": "f", "input_schema": schema}]),
    };
    body
}

#[test]
fn an_unseen_claude_gets_the_newest_rules_from_every_client() {
    for client in APIS {
        let (sent, changes) = Provider::serving(Messages, "eu/claude-opus-9").gets_with(client, json!({"top_p": 0.5}));
        assert_eq!((&sent["top_p"], changes[0].as_str()), (&Value::Null, "dropped:top_p"));
    }
    let (sent, _) = Provider::serving(Messages, "claude-opus-9").gets_with(Chat, json!({"reasoning_effort": "max"}));
    assert_eq!(sent["thinking"], json!({"type": "adaptive", "display": "summarized"}));
    assert_eq!((&sent["output_config"]["effort"], &sent["max_tokens"]), (&json!("max"), &json!(128_000)));
}

#[test]
fn thinking_is_switched_off_in_the_models_own_way() {
    for (model, kind, effort) in [
        ("claude-sonnet-5", Some("disabled"), None),
        ("claude-sonnet-5-5", Some("between_tools"), None),
        ("claude-sonnet-5-6", None, Some("low")),
        ("claude-fable-5", None, Some("low")),
    ] {
        for (client, off) in [
            (Chat, json!({"reasoning_effort": "none"})),
            (Messages, json!({"thinking": {"type": "disabled"}})),
            (Messages, json!({"thinking": {"type": "between_tools"}})),
        ] {
            let (sent, _) = Provider::serving(Messages, model).gets_with(client, off);
            let stated = sent["thinking"]["type"].as_str().filter(|kind| *kind != "adaptive");
            assert_eq!((stated, sent["output_config"]["effort"].as_str()), (kind, effort), "{model} {client:?}");
        }
    }
    let off = asking(Messages, json!({"thinking": {"type": "between_tools"}}));
    assert_eq!(Provider::serving(Responses, "gpt-5.5").gets(Messages, off).0["reasoning"], json!({"effort": "none"}));
}

#[test]
fn a_forced_call_becomes_an_instruction_where_it_is_refused() {
    for (client, provider, choice) in [
        (Chat, Messages, json!({"type": "function", "function": {"name": "f"}})),
        (Chat, Chat, json!({"type": "function", "function": {"name": "f"}})),
        (Messages, Messages, json!({"type": "tool", "name": "f"})),
    ] {
        let request = with_tool(client, json!({"tool_choice": choice}));
        let (sent, changes) = Provider::serving(provider, "claude-sonnet-5-5").gets(client, &request);
        assert!([json!("auto"), json!({"type": "auto"})].contains(&sent["tool_choice"]), "{sent}");
        assert!(sent.to_string().contains("calling the tool `f`") && changes.contains(&"rewrote:tool_choice".into()));
        let (sent, _) = Provider::serving(provider, "claude-sonnet-5").gets(client, request);
        assert!(!sent.to_string().contains("calling"));
    }
}

#[test]
fn a_gpt_keeps_its_temperature_only_while_it_does_not_reason() {
    for (model, effort, is_kept) in [
        ("gpt-5.4", None, true),
        ("gpt-5.4", Some("low"), false),
        ("gpt-5.6", None, false),
        ("gpt-5.6", Some("none"), true),
        ("gpt-7", Some("none"), false),
        ("gpt-4.1", None, true),
    ] {
        for provider in [Chat, Responses] {
            let request = asking(Chat, json!({"temperature": 0.2, "reasoning_effort": effort}));
            let (sent, _) = Provider::serving(provider, model).gets(Chat, request);
            assert_eq!(sent["temperature"].is_number(), is_kept, "{model} {effort:?} {provider:?}");
        }
    }
}

#[test]
fn the_clients_wish_to_see_reasoning_crosses() {
    let hidden = asking(Messages, json!({"thinking": {"type": "adaptive", "display": "omitted"}}));
    assert_eq!(Provider::serving(Responses, "gpt-6-sol").gets(Messages, hidden).0["reasoning"], Value::Null);
    let shown = asking(Responses, json!({"reasoning": {"summary": "detailed"}}));
    let (sent, _) = Provider::serving(Messages, "claude-opus-5").gets(Responses, shown);
    assert_eq!(sent["thinking"], json!({"type": "adaptive", "display": "summarized"}));
}

#[test]
fn cache_markers_are_placed_for_claude_unless_someone_else_decides() {
    let messages = ["system", "user", "assistant", "user"].map(|role| json!({"role": role, "content": "text"}));
    let markers = |provider: &Provider, client, request: &Value| {
        provider.gets(client, request).0.to_string().matches("cache_control").count()
    };
    let (claude, mut request) = (Provider::serving(Messages, "claude-opus-5"), json!({"messages": messages}));
    assert_eq!(markers(&claude, Chat, &request), 3);
    assert!(claude.gets(Chat, &request).1.contains(&"cache_control=auto".into()));
    assert_eq!(markers(&claude, Chat, &ask(Chat, false)), 0);
    assert_eq!(markers(&claude, Messages, &request), 0);
    assert_eq!(markers(&Provider::speaking(Messages), Chat, &request), 0);
    assert_eq!(markers(&claude.clone().with(|it| it.quirks.no_auto_cache = true), Chat, &request), 0);
    request["messages"][0]["cache_control"] = json!({"type": "ephemeral"});
    assert_eq!(markers(&claude, Chat, &request), 1);
}

#[test]
fn an_output_limit_is_cut_to_what_the_prompt_leaves_of_the_context() {
    let small =
        Provider::speaking(Chat).with(|it| it.info = ModelInfo { context_length: Some(8192), ..ModelInfo::default() });
    let limit = |provider: &Provider, client, words: usize| {
        let request = json!({"max_tokens": 6000, "messages": [{"role": "user", "content": "word ".repeat(words)}]});
        provider.gets(client, request).0["max_tokens"].as_u64().unwrap()
    };
    for client in [Chat, Messages] {
        assert_eq!(limit(&small, client, 100), 6000);
        assert!((3000..8192 - 3000).contains(&limit(&small, client, 3000)));
        assert_eq!(limit(&small.clone().with(|it| it.output_cap = Some(300)), client, 3000), 300);
    }
}

#[test]
fn a_file_goes_under_the_type_of_its_content() {
    let sent = |url: &str| {
        let part = json!({"type": "file", "file": {"filename": "a.bin", "file_data": url}});
        let (mut sent, _) =
            Provider::speaking(Messages).gets(Chat, json!({"messages": [{"role": "user", "content": [part]}]}));
        sent["messages"][0]["content"][0].take()
    };
    assert_eq!(sent("data:image/png;base64,/9j/4AAQSkZJRgAB")["source"]["media_type"], "image/jpeg");
    assert_eq!(sent("data:image/png;base64,JVBERi0xLjQK")["type"], "document");
    assert_eq!(sent("iVBORw0KGgoAAAANSUhEUg==")["type"], "image");
    assert_eq!(sent("data:application/octet-stream;base64,aGVsbG8=")["text"], "a.bin\n\nhello");

    let image = r#"{"type":"image","source":{"type":"base64","media_type":"image/png","data":"\/9j\/4AAQSkZJRgAB"}}"#;
    let (sent, changes) = Provider::speaking(Messages)
        .gets(Messages, format!(r#"{{"messages":[{{"role":"user","content":[{image}]}}]}}"#));
    assert_eq!(sent["messages"][0]["content"][0]["source"]["media_type"], "image/jpeg");
    assert_eq!(changes, ["rewrote:media_type"]);
}

#[test]
fn json_mode_over_responses_mentions_json_in_the_input() {
    let sent = |question: &str| {
        let messages = json!([{"role": "system", "content": "Use JSON."}, {"role": "user", "content": question}]);
        let request = json!({"messages": messages, "response_format": {"type": "json_object"}});
        each(&Provider::speaking(Responses).gets(Chat, request).0["input"], "role")
    };
    assert_eq!((sent("Hi"), sent("Hi, in Json")), ("developer user".into(), "user".into()));
}

#[test]
fn a_background_response_is_refused_unless_it_streams() {
    let provider = Provider::speaking(Responses);
    assert!(provider.refuses(Responses, asking(Responses, json!({"background": true}))).contains("can't be fetched"));
    assert_eq!(provider.gets_with(Responses, json!({"background": true, "stream": true})).0["background"], true);
}

#[test]
fn plugins_read_a_request_without_its_familys_rules() {
    let format = json!({"type": "json_schema", "schema": {"$ref": "#/nowhere"}});
    let request =
        asking(Messages, json!({"model": "claude-opus-9", "temperature": 0.5, "output_config": {"format": format}}));
    let inbound = parse(Messages, &request);
    let chat: Value = serde_json::from_slice(&inbound.as_chat(&ConversationMemory::default()).unwrap()).unwrap();
    assert_eq!(chat["temperature"], json!(0.5));
    assert_eq!(chat["response_format"]["json_schema"]["schema"], format["schema"]);
}
