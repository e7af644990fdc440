//! Gemini's API as a client dialect, and images from Gemini.

use serde_json::{Value, json};

use crate::support::{Answer, Reply, Waypost, finish, text};

const CONFIG: &str = "
keys:
  ana: {key: key-of-ana}
  thrifty: {key: key-of-thrifty, budget: {usd: 0.01, per: month}}
providers:
  google: {base_url: '${MOCK}/google/v1beta', api_key: key-of-google, api_mode: gemini, cost: {input: 1, output: 10}}
  chat: {base_url: '${MOCK}/chat/v1', api_key: key-of-chat, quirks: {max_embedding_inputs: 1}}
routes:
  both: [{provider: google, model: gemini-3-pro-preview}, {provider: chat, model: m}]
routing: {retries: 0, resume: true}
";
const ANA: [(&str, &str); 1] = [("x-goog-api-key", "key-of-ana")];

fn hello() -> Value {
    json!({"contents": [{"role": "user", "parts": [{"text": "hi"}]}]})
}

fn chunk(parts: Value, reason: Option<&str>) -> Value {
    json!({"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}]})
}

async fn call(waypost: &Waypost, target: &str, body: impl ToString) -> Answer {
    waypost.post(&format!("/v1beta/models/{target}"), body, &ANA).await
}

fn said(chunks: &[Value]) -> String {
    chunks.iter().filter_map(|chunk| chunk["candidates"][0]["content"]["parts"][0]["text"].as_str()).collect()
}

#[tokio::test]
async fn a_request_and_its_reply_pass_untouched_and_its_key_goes_nowhere() {
    let mut waypost = Waypost::with(CONFIG).await;
    let reply = r#"{"candidates": [{"content": {"parts": [{"text": "x"}]}, "finishReason": "STOP"}],  "new": 1.50}"#;
    waypost.mock.script("google", [Reply::body(200, "application/json", reply)]);
    let body =
        "{ \"contents\": {\"parts\": {\"text\": \"h\\u0069\"}},\n \"tools\": [{\"google_search\": {}}], \"new\": 1.0 }";
    for prefix in ["/v1beta", "/v1", "", "/v1beta1/projects/p/locations/l/publishers/google"] {
        let answer = waypost.post(&format!("{prefix}/models/both:generateContent?key=key-of-ana"), body, &[]).await;
        let seen = waypost.mock.seen("google").pop().unwrap();
        assert_eq!((answer.body.as_str(), &seen.body[..]), (reply, body.as_bytes()), "{prefix}");
        assert_eq!(seen.uri, "/google/v1beta/models/gemini-3-pro-preview:generateContent");
        assert_eq!(seen.header("x-goog-api-key"), Some("key-of-google"));
    }
    let refused = waypost.post("/v1beta/models/both:generateContent?key=key-of-nobody", hello(), &[]).await;
    assert_eq!(
        (&refused.json()["error"]["code"], &refused.json()["error"]["status"]),
        (&json!(401), &json!("UNAUTHENTICATED"))
    );
    waypost.stop().await;
    assert!(!waypost.output().contains("key-of-"));
}

#[tokio::test]
async fn settings_schemas_and_unnamed_calls_are_translated() {
    let waypost = Waypost::with(CONFIG).await;
    let schema = json!({"type": "OBJECT", "properties": {"type": {"type": "INTEGER", "enum": ["1"], "nullable": true}}, "propertyOrdering": ["type"]});
    let [ask, tell] = ["function_call", "function_response"]
        .map(|kind| move |name| json!({kind: {"name": name, "response": {"output": name}}}));
    let image = json!({"inline_data": {"mime_type": "image/png", "data": "iVBORw0KGgo-_A=="}});
    let request = json!({
        "system_instruction": {"parts": [{"text": "rules"}]},
        "contents": [{"parts": [image]}, {"role": "model", "parts": [ask("f"), ask("g")]}, {"parts": [tell("g"), tell("f")]}],
        "tools": [{"function_declarations": [{"name": "f", "parameters": schema}]}, {"googleSearch": {}}],
        "generation_config": {"max_output_tokens": "9", "stop_sequences": ["END"], "response_mime_type": "application/json"},
        "safetySettings": [{}],
    });
    let answer = call(&waypost, "chat:m:generateContent", request).await;
    assert_eq!(said(&[answer.json()]), "from chat");
    assert_eq!(answer.header("x-waypost-changed"), "dropped:safetySettings, dropped:tool.googleSearch");
    let sent = waypost.mock.seen("chat")[0].json();
    let converted = json!({"type": "object", "properties": {"type": {"type": ["integer", "null"], "enum": [1, null]}}});
    assert_eq!(sent["tools"][0]["function"]["parameters"], converted);
    assert_eq!(
        [&sent["max_tokens"], &sent["stop"][0], &sent["response_format"]["type"]],
        [&json!(9), &json!("END"), &json!("json_object")]
    );
    let messages = &sent["messages"];
    assert_eq!(messages[1]["content"][0]["image_url"]["url"], "data:image/png;base64,iVBORw0KGgo+/A==");
    assert_eq!(
        [&messages[3]["tool_call_id"], &messages[3]["content"]],
        [&messages[2]["tool_calls"][0]["id"], &json!("f")]
    );
}

#[tokio::test]
async fn a_stream_resumes_with_no_comments_as_events_or_as_an_array() {
    let waypost = Waypost::with(CONFIG).await;
    let begun = format!("data: {}\r\n\r\n", chunk(json!([{"text": "One two three "}]), None));
    waypost.mock.script("google", [Reply::events([begun]).then_drop()]);
    waypost.mock.script("chat", [Reply::events([text("One two three four."), finish()])]);
    let events = call(&waypost, "both:streamGenerateContent?alt=sse", hello()).await;
    assert!(events.body.lines().all(|line| line.is_empty() || line.starts_with("data: ")), "{events:?}");
    assert_eq!(said(&events.events()), "One two three four.");
    let array = call(&waypost, "both:streamGenerateContent", hello()).await.json();
    assert_eq!(said(array.as_array().unwrap()), "One two three four.");

    waypost.mock.script("chat", [Reply::events([text("Half")]).then_drop()]);
    let broken = call(&waypost, "chat:m:streamGenerateContent?alt=sse", hello()).await;
    assert!(broken.body.lines().last().unwrap().starts_with(r#"{"error":{"code":502"#), "{broken:?}");
}

#[tokio::test]
async fn a_key_is_held_to_its_budget_and_its_own_files_in_every_spelling() {
    let waypost = Waypost::with(CONFIG).await;
    waypost.mock.script("google", [Reply::json(200, &chunk(json!([{"text": "x"}]), Some("STOP")))]);
    let with = |field: &str, value: Value| json!({"contents": hello()["contents"], field: value});
    let path = "/v1beta/models/google:m:generateContent";
    waypost
        .post(
            path,
            with("generation_config", json!({"max_output_tokens": "90000"})),
            &[("x-api-key", "key-of-thrifty")],
        )
        .await;
    let config = waypost.mock.seen("google")[0].json()["generation_config"].take();
    assert!(config.as_object().unwrap().len() == 1 && config["max_output_tokens"].as_u64() < Some(2000), "{config}");

    let file = |uri| json!({"contents": [{"parts": [{"file_data": {"file_uri": uri}}]}]});
    for (request, status) in [
        (with("generationConfig", json!({"candidateCount": 1, "candidate_count": 8})), 400),
        (with("cachedContent", json!("cachedContents/other")), 404),
        (with("tools", json!([{"fileSearch": {"fileSearchStoreNames": ["fileSearchStores/other"]}}])), 404),
        (file("gs://bucket/secret"), 404),
        (file("https://generativelanguage.googleapis.com/v1beta/files/other"), 404),
        (file("https://example.com/public.pdf"), 200),
    ] {
        assert_eq!(waypost.post(path, &request, &ANA).await.status, status, "{request}");
    }
}

#[tokio::test]
async fn tokens_embeddings_and_models_have_geminis_shapes() {
    let waypost = Waypost::with(CONFIG).await;
    assert!(
        call(&waypost, "chat:m:countTokens", json!({"generateContentRequest": hello()})).await.json()["totalTokens"]
            .is_u64()
    );
    let one = json!({"model": "models/chat:e", "content": {"parts": [{"text": "hi"}]}});
    assert_eq!(call(&waypost, "chat:e:embedContent", &one).await.json(), json!({"embedding": {"values": [0.5]}}));
    let batch = json!({"requests": [one, one]});
    assert_eq!(
        call(&waypost, "chat:e:batchEmbedContents", &batch).await.json()["embeddings"],
        json!([{"values": [0.5]}, {"values": [0.5]}])
    );
    waypost.mock.script("google", [Reply::json(200, &json!({"embeddings": [{"values": [1]}, {"values": [2]}]}))]);
    assert_eq!(call(&waypost, "google:e:batchEmbedContents", &batch).await.status, 200);
    assert_eq!(waypost.mock.seen("google")[0].json()["requests"][1]["model"], "models/e");

    assert!(
        waypost.get("/v1beta/models", &ANA).await.json()["models"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["name"] == "models/both")
    );
    assert_eq!(waypost.get("/v1beta/models/both", &ANA).await.json()["name"], "models/both");
    assert_eq!(call(&waypost, "both:dance", hello()).await.json()["error"]["status"], "NOT_FOUND");
}

#[tokio::test]
async fn gemini_and_imagen_make_images_for_an_openai_client() {
    let waypost = Waypost::with("providers: {gemini: {base_url: '${MOCK}/google/v1beta', api_key: k}}").await;
    let parts = json!([{"inlineData": {"mimeType": "image/png", "data": "draft"}, "thought": true}, {"inlineData": {"mimeType": "image/png", "data": "final"}}]);
    let replies = [
        chunk(parts, Some("STOP")),
        json!({"predictions": [{"bytesBase64Encoded": "final"}]}),
        chunk(json!([]), Some("IMAGE_SAFETY")),
    ];
    waypost.mock.script("google", replies.map(|reply| Reply::json(200, &reply)));
    let draw = async |model| {
        waypost
            .post("/v1/images/generations", json!({"model": model, "prompt": "a fox", "size": "1792x1024"}), &[])
            .await
    };
    for model in ["gemini:gemini-3-pro-image", "gemini:imagen-4.0-generate-001"] {
        assert_eq!(draw(model).await.json()["data"], json!([{"b64_json": "final"}]));
    }
    let seen = waypost.mock.seen("google");
    assert_eq!(seen[0].json()["generationConfig"]["imageConfig"]["aspectRatio"], "16:9");
    assert_eq!(seen[1].uri, "/google/v1beta/models/imagen-4.0-generate-001:predict");
    assert_eq!(draw("gemini:gemini-3-pro-image").await.json()["error"]["code"], "content_policy_violation");
}
