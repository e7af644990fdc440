use std::sync::Arc;

use http::HeaderMap;
use serde_json::{Value, json};
use waypost_config::ModelInfo;
use waypost_providers::{Api, ConversationMemory, Dialect, FailureKind};

use super::{Gemini, harness::*};

fn upstream(dialect: Gemini, model: &'static str) -> Upstream {
    Upstream { dialect: Arc::new(dialect), model, info: ModelInfo::default(), memory: ConversationMemory::default() }
}

fn flash() -> Upstream {
    upstream(Gemini::Api, "gemini-3.5-flash")
}

#[test]
fn settings_cross_or_are_reported() {
    let mut flash = flash();
    flash.info.max_output_tokens = Some(100);
    let mut request = hello(json!({"max_tokens": 32000, "temperature": 0.5, "stop": "x", "presence_penalty": 1}));
    request["messages"].as_array_mut().unwrap().insert(0, json!({"role": "system", "content": "Be brief"}));
    let (body, changes) = flash.send(Api::Chat, &request);
    let expected = json!({
        "systemInstruction": {"parts": [{"text": "Be brief"}]},
        "contents": [{"role": "user", "parts": [{"text": "Hello"}]}],
        "generationConfig": {"maxOutputTokens": 100, "temperature": 0.5, "stopSequences": ["x"]},
    });
    assert_eq!(body, expected);
    assert!(changes.contains("max_tokens=100") && changes.contains("dropped:presence_penalty"), "{changes}");
}

#[test]
fn gemma_3_gets_the_system_prompt_in_the_first_user_turn() {
    let mut request = hello(json!({}));
    request["messages"].as_array_mut().unwrap().insert(0, json!({"role": "system", "content": "Be brief"}));
    let (body, changes) = upstream(Gemini::Api, "models/gemma-3-27b-it").send(Api::Chat, &request);
    assert_eq!(body, json!({"contents": [{"role": "user", "parts": [{"text": "Be brief"}, {"text": "Hello"}]}]}));
    assert!(changes.contains("rewrote:system"), "{changes}");
    assert!(upstream(Gemini::Api, "gemma-4-31b-it").send(Api::Chat, &request).0["systemInstruction"].is_object());
}

#[test]
fn a_models_name_stays_one_segment_of_the_path() {
    let path = |model| upstream(Gemini::Api, model).prepare(Api::Chat, &hello(json!({"stream": true}))).unwrap().path;
    assert_eq!(path("models/gemini-2.5-pro"), "/models/gemini-2.5-pro:streamGenerateContent?alt=sse");
    assert_eq!(path("../files?a#"), "/models/..%2Ffiles%3Fa%23:streamGenerateContent?alt=sse");
}

#[test]
fn a_tools_schema_goes_as_it_was_written_and_the_outputs_is_fitted() {
    let output =
        json!({"type": "object", "properties": {"kind": {"const": "a"}, "n": {"minimum": 1, "multipleOf": 2}}});
    let schema: Value = serde_json::from_str(SCHEMA).unwrap();
    let request = hello(json!({
        "tools": [{"type": "function", "function": {"name": "find", "parameters": schema}}],
        "tool_choice": {"type": "function", "function": {"name": "find"}},
        "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": output}},
    }));
    let (body, _) = flash().send(Api::Chat, &request);
    assert_eq!(body["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"].to_string(), SCHEMA);
    let fitted = json!({"kind": {"enum": ["a"]}, "n": {"minimum": 1, "description": r#"{"multipleOf":2}"#}});
    assert_eq!(body["generationConfig"]["responseJsonSchema"]["properties"], fitted);
    assert_eq!(body["toolConfig"]["functionCallingConfig"], json!({"mode": "ANY", "allowedFunctionNames": ["find"]}));
    let refused = upstream(Gemini::Api, "gemini-2.5-pro").prepare(Api::Chat, &request);
    assert_eq!(refused.err().unwrap().kind, FailureKind::Unsupported);
}

#[test]
fn anothers_parallel_calls_are_one_turn_with_a_placeholder_signature() {
    let mut request = hello(json!({}));
    let calls = [call("a", "find", r#"{"q":1}"#), call("b", "ping", " ")];
    let result = |id, text| json!({"role": "tool", "tool_call_id": id, "content": text});
    extend(&mut request, [json!({"role": "assistant", "tool_calls": calls}), result("b", ""), result("a", "found")]);
    let (body, changes) = upstream(Gemini::Vertex, "gemini-3.5-flash").send(Api::Chat, &request);
    let expected = [
        json!({"role": "model", "parts": [
            {"functionCall": {"name": "find", "args": {"q": 1}}, "thoughtSignature": "skip_thought_signature_validator"},
            {"functionCall": {"name": "ping", "args": {}}},
        ]}),
        json!({"role": "user", "parts": [
            {"functionResponse": {"name": "find", "response": {"output": "found"}}},
            {"functionResponse": {"name": "ping", "response": {"output": ""}}},
        ]}),
    ];
    assert_eq!(body["contents"].as_array().unwrap()[1..], expected);
    assert!(changes.contains("thought_signature"), "{changes}");
}

#[test]
fn a_signature_returns_on_its_call_and_the_prefix_holds() {
    let flash = flash();
    let signed = json!({"functionCall": {"id": "c1", "name": "ping", "args": {}}, "thoughtSignature": "U0lH"});
    let reply = json!({"candidates": [{"content": {"parts": [{"text": "Wait"}, signed]}, "finishReason": "STOP"}]});
    let mut request = hello(json!({"tools": [{"type": "function", "function": {"name": "ping"}}]}));
    let choice = flash.answer(Api::Chat, &request, reply)["choices"][0].take();
    assert_eq!(choice["finish_reason"], "tool_calls");

    let bare = json!({"role": "assistant", "content": "Wait", "tool_calls": [call("c1", "ping", "{}")]});
    for echoed in [bare, choice["message"].clone()] {
        request["messages"].as_array_mut().unwrap().truncate(1);
        extend(&mut request, [echoed, json!({"role": "tool", "tool_call_id": "c1", "content": "pong"})]);
        assert_eq!(flash.send(Api::Chat, &request).0["contents"][1]["parts"], json!([{"text": "Wait"}, signed]));
    }

    let before = flash.prepare(Api::Chat, &request).unwrap().body;
    let later = [json!({"role": "assistant", "content": "Done"}), json!({"role": "system", "content": "More"})];
    extend(&mut request, later);
    assert!(flash.prepare(Api::Chat, &request).unwrap().body.starts_with(before.strip_suffix(b"]}").unwrap()));
}

#[test]
fn a_results_image_stays_an_image_and_later_text_stands_apart() {
    let image = json!({"inlineData": {"mimeType": "image/png", "data": "AAAA"}});
    let (body, _) = flash().send(Api::Messages, &screenshot_history());
    let response = json!({"id": "a", "name": "look", "response": {"output": "Seen"}, "parts": [image]});
    assert_eq!(body["contents"][2]["parts"], json!([{"functionResponse": response}]));
    assert_eq!(body["contents"][3], json!({"role": "user", "parts": [{"text": "And?"}]}));

    let (body, _) = upstream(Gemini::Api, "gemini-2.5-pro").send(Api::Messages, &screenshot_history());
    assert!(body["contents"][2]["parts"].as_array().unwrap().contains(&image), "{body}");
}

#[test]
fn a_file_is_fetched_from_the_web_but_not_from_a_bucket() {
    let request =
        |url| json!({"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]});
    let (body, _) = flash().send(Api::Chat, &request("https://a.example/b.PNG?c.d"));
    assert_eq!(body["contents"][0]["parts"][0]["fileData"]["mimeType"], "image/png");
    assert_eq!(flash().prepare(Api::Chat, &request("gs://a/b.png")).err().unwrap().kind, FailureKind::Unsupported);
}

#[test]
fn effort_becomes_what_each_model_takes() {
    for (model, effort, limit, expected, is_changed) in [
        ("gemini-3.5-flash", "medium", 9000, json!({"includeThoughts": true, "thinkingLevel": "medium"}), false),
        ("gemini-3.5-flash", "xhigh", 9000, json!({"includeThoughts": true, "thinkingLevel": "high"}), true),
        ("gemini-3.1-pro-preview", "none", 9000, json!({"thinkingLevel": "low"}), true),
        ("gemini-2.5-flash", "low", 9000, json!({"includeThoughts": true, "thinkingBudget": 2048}), false),
        ("gemini-2.5-flash", "high", 4000, json!({"includeThoughts": true, "thinkingBudget": 3000}), true),
        ("gemini-2.5-flash", "none", 9000, json!({"thinkingBudget": 0}), false),
        ("gemini-2.5-pro", "none", 9000, json!({"thinkingBudget": 128}), true),
        ("gemini-2.0-flash", "high", 9000, Value::Null, true),
    ] {
        let request = hello(json!({"reasoning_effort": effort, "max_tokens": limit}));
        let (body, changes) = upstream(Gemini::Api, model).send(Api::Chat, &request);
        assert_eq!(body["generationConfig"]["thinkingConfig"], expected, "{model}");
        assert_eq!(!changes.is_empty(), is_changed, "{model}");
    }
}

#[test]
fn each_service_embeds_and_counts_in_its_own_way() {
    let (api, vertex) = (upstream(Gemini::Api, "e"), upstream(Gemini::Vertex, "e"));
    let request = json!({"input": ["a"], "dimensions": 2});
    let one = json!({"model": "models/e", "content": {"parts": [{"text": "a"}]}, "outputDimensionality": 2});
    assert_eq!(api.send(Api::Embeddings, &request).0, json!({"requests": [one]}));
    let answer = api.answer(Api::Embeddings, &request, json!({"embeddings": [{"values": [0.5, 1.5]}]}));
    assert_eq!(answer["data"][0]["embedding"], json!([0.5, 1.5]));

    assert_eq!(vertex.send(Api::Embeddings, &request).0["instances"], json!([{"content": "a"}]));
    let reply = json!({"predictions": [{"embeddings": {"values": [0.5], "statistics": {"token_count": 3}}}]});
    assert_eq!(vertex.answer(Api::Embeddings, &request, reply)["usage"]["prompt_tokens"], 3);

    let request = hello(json!({}));
    assert_eq!(api.send(Api::CountTokens, &request).0["generateContentRequest"]["model"], "models/e");
    assert!(vertex.send(Api::CountTokens, &request).0["contents"].is_array());
    assert_eq!(api.answer(Api::CountTokens, &request, json!({"totalTokens": 5}))["input_tokens"], 5);
}

#[test]
fn models_are_listed_by_their_bare_names() {
    let listed = Gemini::Api.read_models(br#"{"models": [{"name": "models/m", "inputTokenLimit": 9}]}"#).unwrap();
    assert_eq!((listed[0].id.as_str(), listed[0].context_length), ("m", Some(9)));
}

#[test]
fn a_400_is_classed_by_its_body() {
    let refusal = |error| flash().refusal(400, HeaderMap::new(), json!([{"error": error}]));
    let bad_key = refusal(json!({"message": "No.", "details": [{"reason": "API_KEY_INVALID"}]}));
    assert_eq!(bad_key.kind, FailureKind::BadCredential);
    assert_eq!(refusal(json!({"message": "Not here.", "status": "FAILED_PRECONDITION"})).kind, FailureKind::Forbidden);
    assert_eq!(refusal(json!({"message": "Odd.", "status": "INVALID_ARGUMENT"})).kind, FailureKind::InvalidHere);
    let overflow = refusal(json!({"message": "The input token count (3000) is over the maximum (2000)."}));
    assert_eq!(overflow.kind, FailureKind::Overflow);
    assert_eq!((overflow.prompt_tokens, overflow.context_tokens), (Some(3000), Some(2000)));
}

#[test]
fn the_lowest_thinking_level_is_one_that_the_version_has() {
    for (model, level) in [("gemini-3.5-flash", "minimal"), ("gemini-3.7-flash", "low"), ("gemini-9-flash", "low")] {
        let (body, changes) = upstream(Gemini::Api, model).send(Api::Chat, &hello(json!({"reasoning_effort": "none"})));
        assert_eq!(body["generationConfig"]["thinkingConfig"]["thinkingLevel"], level);
        assert_eq!(changes, format!("reasoning_effort={level}"));
    }
}
