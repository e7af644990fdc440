use std::sync::Arc;

use http::HeaderMap;
use serde_json::{Value, json};
use waypost_config::ModelInfo;
use waypost_providers::{Api, ConversationMemory, FailureKind, Inbound};

use super::{Converse, harness::*};
use crate::settings::Guardrail;

const CLAUDE: &str = "us.anthropic.claude-sonnet-4-5-20250929-v1:0";
const NOVA: &str = "us.amazon.nova-2-lite-v1:0";

fn upstream(model: &'static str) -> Upstream {
    let dialect = Arc::new(Converse { guardrail: None });
    Upstream { dialect, model, info: ModelInfo::default(), memory: ConversationMemory::default() }
}

fn with_tools(mut request: Value) -> Value {
    request["tools"] = json!([{"type": "function", "function": {"name": "ping"}}]);
    request
}

#[test]
fn a_models_name_stays_one_segment_of_the_path() {
    let path = |model| upstream(model).prepare(Api::Chat, &hello(json!({"stream": true}))).map(|sent| sent.path);
    assert_eq!(path("arn:aws:p/a.b-1").unwrap(), "/model/arn%3Aaws%3Ap%2Fa.b-1/converse-stream");
    assert_eq!(path("..").unwrap_err().kind, FailureKind::UnknownModel);
}

#[test]
fn settings_cross_or_are_reported() {
    let mut claude = upstream(CLAUDE);
    claude.info.max_output_tokens = Some(100);
    let request = hello(json!({
        "max_tokens": 32000, "temperature": 0.5, "top_p": 0.9, "top_k": 5, "system": "Be brief",
        "context_management": {"edits": [{"type": "never_seen"}]},
    }));
    let (body, changes) = claude.send(Api::Messages, &request);
    let expected = json!({
        "system": [{"text": "Be brief"}],
        "messages": [{"role": "user", "content": [{"text": "Hello"}]}],
        "inferenceConfig": {"maxTokens": 100, "temperature": 0.5},
        "additionalModelRequestFields": {"top_k": 5},
    });
    assert_eq!(body, expected);
    for change in ["max_tokens=100", "dropped:top_p", "dropped:context_management"] {
        assert!(changes.contains(change), "{changes}");
    }
}

#[test]
fn schemas_go_as_they_were_written() {
    let closed = json!({"type": "object", "properties": {"a": {"type": "string"}}, "additionalProperties": false});
    let schema: Value = serde_json::from_str(SCHEMA).unwrap();
    let request = hello(json!({
        "tools": [{"type": "function", "function": {"name": "find", "description": "", "parameters": schema}}],
        "tool_choice": "required",
        "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": closed}},
    }));
    let (body, _) = upstream(CLAUDE).send(Api::Chat, &request);
    let tools = format!(
        r#"[{{"toolSpec":{{"name":"find","inputSchema":{{"json":{SCHEMA}}}}}}},{{"cachePoint":{{"type":"default"}}}}]"#
    );
    assert_eq!(body["toolConfig"].to_string(), format!(r#"{{"tools":{tools},"toolChoice":{{"any":{{}}}}}}"#));
    let format = &body["outputConfig"]["textFormat"]["structure"]["jsonSchema"];
    assert_eq!(*format, json!({"name": "n", "schema": closed.to_string()}));
}

#[test]
fn anothers_history_is_made_acceptable() {
    let (id, mut request) = ("x|".repeat(450), hello(json!({})));
    let called =
        json!({"role": "assistant", "content": "", "reasoning_content": "hm", "tool_calls": [call(&id, "ping", "")]});
    extend(&mut request, [called, json!({"role": "tool", "tool_call_id": id, "content": ""})]);
    let (body, _) = upstream(CLAUDE).send(Api::Chat, &with_tools(request.clone()));
    let id = body["messages"][1]["content"][0]["toolUse"]["toolUseId"].as_str().unwrap();
    assert!(id.len() <= 64);
    assert_eq!(body["messages"][1]["content"], json!([{"toolUse": {"toolUseId": id, "name": "ping", "input": {}}}]));
    let result = json!({"toolResult": {"toolUseId": id, "content": [{"text": "(no output)"}]}});
    assert_eq!(body["messages"][2]["content"][0], result);

    let without_tools = upstream(CLAUDE).send(Api::Chat, &request).0.to_string();
    assert!(!without_tools.contains("toolUse") && without_tools.contains("ping"), "{without_tools}");
}

#[test]
fn cache_points_follow_their_blocks_and_keep_their_time() {
    let (marker, mut request) = (json!({"type": "ephemeral", "ttl": "1h"}), screenshot_history());
    request["system"] = json!([{"type": "text", "text": "Be brief", "cache_control": marker}]);
    request["tools"][0]["cache_control"] = marker.clone();
    request["messages"][2]["content"][0]["cache_control"] = marker;
    let points = |model| {
        let (body, changes) = upstream(model).send(Api::Messages, &request);
        let places = [&body["toolConfig"]["tools"][1], &body["system"][1], &body["messages"][2]["content"][1]];
        (places.map(|place| place["cachePoint"].clone()), changes.contains("dropped:cache_control"))
    };
    let (hour, brief) = (json!({"type": "default", "ttl": "1h"}), json!({"type": "default"}));
    assert_eq!(points(CLAUDE), ([hour.clone(), hour.clone(), hour], false));
    assert_eq!(points(NOVA), ([Value::Null, brief.clone(), brief], true));
    assert_eq!(points("zai.glm-5"), (Default::default(), true));
}

#[test]
fn a_results_image_stays_an_image_even_where_blocks_may_not_mix() {
    let image = json!({"image": {"format": "png", "source": {"bytes": "AAAA"}}});
    let (body, _) = upstream(CLAUDE).send(Api::Messages, &screenshot_history());
    assert_eq!(body["messages"][2]["content"][0]["toolResult"]["content"], json!([{"text": "Seen"}, image]));

    let (body, _) = upstream("us.meta.llama4-scout-17b-instruct-v1:0").send(Api::Messages, &screenshot_history());
    let messages = body["messages"].as_array().unwrap();
    assert!(messages.windows(2).all(|pair| pair[0]["role"] != pair[1]["role"]));
    assert_eq!(messages[3]["content"], json!([{"toolUse": {"toolUseId": "a", "name": "look", "input": {}}}]));
    assert_eq!(messages[4]["content"].as_array().unwrap().len(), 1);
    assert!(messages[6]["content"].as_array().unwrap().contains(&image));
}

#[test]
fn documents_get_unique_names_and_some_text_and_urls_are_refused() {
    let file =
        json!({"type": "file", "file": {"filename": "Q3  é.pdf", "file_data": "data:application/pdf;base64,AAAA"}});
    let (body, _) = upstream(CLAUDE).send(Api::Chat, &json!({"messages": [{"role": "user", "content": [file, file]}]}));
    let content = &body["messages"][0]["content"];
    assert_eq!(content[0]["document"], json!({"format": "pdf", "name": "Q3-pdf (1)", "source": {"bytes": "AAAA"}}));
    assert!(content[1]["text"].is_string() && content[2]["document"]["name"] == "Q3-pdf (2)");

    let image = json!({"type": "image_url", "image_url": {"url": "s3://bucket/a.png"}});
    let refused = upstream(CLAUDE).prepare(Api::Chat, &json!({"messages": [{"role": "user", "content": [image]}]}));
    assert_eq!(refused.err().unwrap().kind, FailureKind::Unsupported);
}

#[test]
fn signed_reasoning_returns_unaltered_and_only_to_claude() {
    let content = json!([
        {"reasoningContent": {"reasoningText": {"text": "hm", "signature": "S1"}}},
        {"reasoningContent": {"redactedContent": "UkVE"}},
        {"reasoningContent": {"reasoningText": {"text": "", "signature": "S2"}}},
        {"toolUse": {"toolUseId": "a", "name": "ping", "input": {}}},
    ]);
    let reply = json!({"output": {"message": {"content": content}}, "stopReason": "tool_use"});
    let (claude, mut request) = (upstream(CLAUDE), with_tools(hello(json!({"reasoning_effort": "low"}))));
    let echoed = claude.answer(Api::Chat, &request, reply)["choices"][0]["message"].take();
    for message in [json!({"role": "assistant", "tool_calls": [call("a", "ping", "{}")]}), echoed] {
        request["messages"].as_array_mut().unwrap().truncate(1);
        extend(&mut request, [message, json!({"role": "tool", "tool_call_id": "a", "content": "pong"})]);
        let (body, _) = claude.send(Api::Chat, &request);
        assert_eq!(body["messages"][1]["content"], content);
        assert_eq!(body["additionalModelRequestFields"]["thinking"]["type"], "enabled");
    }
    let (body, _) = Upstream { model: NOVA, ..claude }.send(Api::Chat, &request);
    assert_eq!(body["messages"][1]["content"], json!([content[3]]));
}

#[test]
fn effort_is_asked_for_in_each_vendors_words() {
    let fields = |upstream: &Upstream, limit: u64| {
        let (mut body, _) = upstream.send(Api::Chat, &hello(json!({"reasoning_effort": "high", "max_tokens": limit})));
        body["additionalModelRequestFields"].take()
    };
    let mut claude = upstream(CLAUDE);
    assert_eq!(fields(&claude, 4000), json!({"thinking": {"type": "enabled", "budget_tokens": 3000}}));
    assert_eq!(fields(&claude, 500), Value::Null);
    let (body, _) = claude.send(Api::Chat, &hello(json!({"reasoning_effort": "low", "temperature": 0.2})));
    assert_eq!(body["inferenceConfig"], json!({"maxTokens": 64000}));

    claude.info.adaptive_thinking = Some(true);
    assert_eq!(fields(&claude, 500), json!({"thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}}));
    let config = json!({"type": "enabled", "maxReasoningEffort": "medium"});
    assert_eq!(fields(&upstream(NOVA), 500)["reasoningConfig"], config);
    assert_eq!(fields(&upstream("openai.gpt-oss-20b-1:0"), 500), json!({"reasoning_effort": "high"}));
}

#[test]
fn the_guardrail_goes_with_every_request() {
    let guardrail = Guardrail {
        guardrail_identifier: Some("g".into()),
        guardrail_version: Some("1".into()),
        stream_processing_mode: Some("async".into()),
        trace: None,
    };
    let guarded = Upstream { dialect: Arc::new(Converse { guardrail: Some(guardrail) }), ..upstream(NOVA) };
    let sent = |stream: bool| guarded.send(Api::Chat, &hello(json!({"stream": stream}))).0["guardrailConfig"].take();
    assert_eq!(sent(false), json!({"guardrailIdentifier": "g", "guardrailVersion": "1"}));
    assert_eq!(sent(true)["streamProcessingMode"], "async");
}

#[test]
fn titan_embeds_one_input_and_cohere_many() {
    let (titan, cohere) = (upstream("amazon.titan-embed-text-v2:0"), upstream("cohere.embed-v4:0"));
    let (one, two) = (json!({"input": "a", "dimensions": 256}), json!({"input": ["a", "b"]}));
    assert_eq!(titan.send(Api::Embeddings, &one).0, json!({"inputText": "a", "dimensions": 256}));
    let answer = titan.answer(Api::Embeddings, &one, json!({"embedding": [0.5], "inputTextTokenCount": 3}));
    assert_eq!((&answer["data"][0]["embedding"], &answer["usage"]["prompt_tokens"]), (&json!([0.5]), &json!(3)));
    assert_eq!(titan.prepare(Api::Embeddings, &two).unwrap().batches[0].body, r#"{"inputText":"b"}"#);

    assert_eq!(cohere.send(Api::Embeddings, &two).0["texts"], two["input"]);
    let answer = cohere.answer(Api::Embeddings, &two, json!({"embeddings": {"float": [[0.5], [1.5]]}}));
    assert_eq!(answer["data"][1]["embedding"], json!([1.5]));
}

#[test]
fn a_refusal_is_classed_by_its_header_and_body() {
    for (status, class, message, kind) in [
        (400, "ValidationException:url", "Odd.", FailureKind::InvalidHere),
        (400, "ValidationException", "Too many input tokens.", FailureKind::Overflow),
        (400, "ServiceQuotaExceededException:url", "Later.", FailureKind::RateLimited),
        (424, "ModelErrorException", "Broke.", FailureKind::Transient),
    ] {
        let headers = HeaderMap::from_iter([("x-amzn-errortype".parse().unwrap(), class.parse().unwrap())]);
        let failure = upstream(NOVA).refusal(status, headers, json!({"message": message}));
        assert_eq!((failure.kind, failure.message.as_str()), (kind, message));
    }
}

#[test]
fn a_request_with_no_limit_gets_the_models_own() {
    let limit =
        |upstream: &Upstream| upstream.send(Api::Chat, &hello(json!({}))).0["inferenceConfig"]["maxTokens"].take();
    assert_eq!(limit(&upstream("jp.anthropic.claude-opus-7-v1:0")), 128_000);
    let mut llama = upstream("us.meta.llama4-scout-17b-instruct-v1:0");
    assert_eq!(limit(&llama), Value::Null);
    llama.info.max_output_tokens = Some(16384);
    assert_eq!(limit(&llama), 16384);
}

#[test]
fn a_strict_tool_stays_strict() {
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}});
    let tool = json!({"type": "function", "function": {"name": "f", "parameters": schema, "strict": true}});
    let (body, _) = upstream(CLAUDE).send(Api::Chat, &hello(json!({"tools": [tool]})));
    let spec = &body["toolConfig"]["tools"][0]["toolSpec"];
    assert_eq!((&spec["strict"], &spec["inputSchema"]["json"]["additionalProperties"]), (&json!(true), &json!(false)));
    let refusal = json!({"message": "tools.0.custom.strict: Extra inputs are not permitted"});
    let failure = upstream(CLAUDE).refusal(400, HeaderMap::new(), refusal);

    let request = hello(json!({"tools": [tool]}));
    let inbound = Inbound::parse(Api::Chat, request.to_string().into(), &HeaderMap::new()).unwrap();
    let context = waypost_providers::RepairContext { inbound: &inbound, caller_hash: 0, keeps_limit: false };
    let [sent, mut again] = [(); 2].map(|()| upstream(CLAUDE).prepare(Api::Chat, &request).unwrap());
    waypost_providers::Repairs::default().extended(context, sent, &failure).unwrap().apply(context, &mut again);
    let repaired = &serde_json::from_slice::<Value>(&again.body).unwrap()["toolConfig"]["tools"][0]["toolSpec"];
    assert_eq!((&repaired["strict"], &repaired["inputSchema"]), (&Value::Null, &spec["inputSchema"]));
    assert!(again.changes.contains(&"dropped:strict".into()));
}
