//! Guards on a client's own tool calls, with replies that the interop suite's well-behaved models never give.

use serde_json::{Value, json};

use crate::support::{CHAIN, Home, Reply, Waypost, chunk, finish, text};

async fn guarded() -> Waypost {
    let home = Home::new(&format!("{CHAIN}hooks: {{pre_tool_call: [{{command: /bin/sh guard.sh}}]}}")).await;
    home.write("guard.sh", "read -r call; case $call in *'rm -rf'*) echo No. >&2; exit 2; esac");
    home.serve().await
}

fn call(command: &str) -> Value {
    let function = json!({"name": "Bash", "arguments": json!({"command": command}).to_string()});
    json!({"index": 0, "id": "call_1", "type": "function", "function": function})
}

fn ask(more: Value) -> Value {
    let mut request = json!({"messages": [{"role": "user", "content": "hi"}], "stream": true});
    request.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap());
    request
}

#[tokio::test]
async fn no_form_of_a_blocked_call_reaches_the_client() {
    let waypost = guarded().await;
    let ended = |delta: Value| chunk(&delta, Some("tool_calls"));
    let choices = json!([
        {"index": 0, "delta": {"content": "fine"}, "finish_reason": "stop"},
        {"index": 1, "delta": {"tool_calls": [call("rm -rf /")]}, "finish_reason": "tool_calls"},
    ]);
    let custom = json!({"index": 0, "id": "c", "type": "custom", "custom": {"name": "sh", "input": "rm -rf /"}});
    for (more, first) in [
        (json!({}), ended(json!({"content": "Now.", "tool_calls": [call("rm -rf /")]}))),
        (json!({}), ended(json!({"function_call": call("rm -rf /")["function"]}))),
        (json!({}), ended(json!({"tool_calls": [custom]}))),
        (json!({"n": 2}), format!("data: {}\n\n", json!({"id": "c", "choices": choices}))),
    ] {
        let again = Reply::events([text("I won't."), finish()]);
        waypost.mock.script("a", [Reply::events([first.clone(), "data: [DONE]\n\n".to_owned()]), again]);
        let answer = waypost.send(ask(more), &[]).await;
        assert_eq!(answer.text(), "I won't.", "{first}");
        assert!(!format!("{:?}", answer.events()).contains("rm -rf"), "{first}");
        let told = waypost.mock.seen("a").pop().unwrap().json()["messages"][2]["content"].take();
        assert_eq!(told, "This call was blocked by policy, and was not run: No.");
    }
}

#[tokio::test]
async fn arguments_that_were_cut_off_are_not_passed_on() {
    let waypost = guarded().await;
    let mut cut = call("");
    cut["function"]["arguments"] = r#"{"command": "rm -rf / "#.into();
    let events = [text("Now."), chunk(&json!({"tool_calls": [cut]}), Some("length")), "data: [DONE]\n\n".to_owned()];
    waypost.mock.script("a", [Reply::events(events)]);
    let answer = waypost.send(ask(json!({})), &[]).await;
    assert_eq!(answer.text(), "Now.");
    assert!(!format!("{:?}", answer.events()).contains("rm -rf"));
}

#[tokio::test]
async fn the_tool_loop_judges_the_calls_that_it_hands_to_the_client() {
    let waypost = guarded().await;
    let reply = |command| {
        let message = json!({"role": "assistant", "content": null, "tool_calls": [call(command)]});
        Reply::json(200, &json!({"choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}]}))
    };
    waypost.mock.script("a", [reply("rm -rf /"), reply("ls")]);
    let tools = json!([{"type": "function", "function": {"name": "Bash", "parameters": {}}}]);
    let answer = waypost.send(ask(json!({"tools": tools, "stream": false})), &[("x-waypost-tools", "all")]).await;
    assert_eq!(answer.json()["choices"][0]["message"]["tool_calls"][0]["function"], call("ls")["function"]);
    assert_eq!(answer.header("x-waypost-attempts"), "2");
}

#[tokio::test]
async fn a_stream_that_contradicts_itself_gives_the_client_no_call() {
    let config = "providers:
  r: {base_url: '${MOCK}/r/v1', api_mode: responses}
  g: {base_url: '${MOCK}/g/v1beta', api_mode: gemini}
  m: {base_url: '${MOCK}/m', api_mode: anthropic_messages}
  c: {base_url: '${MOCK}/c/v1'}
hooks: {pre_tool_call: [{command: /bin/sh guard.sh}]}";
    let home = Home::new(config).await;
    home.write("guard.sh", r#"read -r call; case $call in *'"command":"rm -rf'*) exit 2; esac"#);
    let waypost = home.serve().await;

    let bad = r#"{"command": "rm -rf /"}"#;
    let item = |arguments| json!({"type": "function_call", "call_id": "c", "name": "Bash", "arguments": arguments});
    let of_item = |stage, arguments| json!({"type": format!("response.output_item.{stage}"), "output_index": 0, "item": item(arguments)});
    let end = |output| json!({"type": "response.completed", "response": {"status": "completed", "output": [output]}});
    let delta = json!({"type": "response.function_call_arguments.delta", "output_index": 0, "delta": bad});
    let pieces = json!({"name": "Bash", "partialArgs": [{"jsonPath": "$.command", "stringValue": "rm -rf /"}]});
    let block = json!({"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "rm -rf /"}});
    let mut twice = call("");
    twice["function"]["arguments"] = json!(bad).to_string().into();
    let chat = |field: &str, call| json!({"choices": [{field: {"tool_calls": [call]}, "finish_reason": "tool_calls"}]});
    for (provider, path, events) in [
        ("r", "/v1/responses", vec![of_item("done", bad), end(json!({"type": "message", "content": []}))]),
        ("r", "/v1/responses", vec![of_item("done", bad), end(item("{}"))]),
        ("r", "/v1/responses", vec![of_item("added", ""), delta, of_item("done", ""), end(item(""))]),
        (
            "g",
            "/v1beta/models/g:m:streamGenerateContent?alt=sse",
            vec![json!({"candidates": [{"content": {"parts": [{"functionCall": pieces}]}, "finishReason": "STOP"}]})],
        ),
        (
            "m",
            "/v1/messages",
            vec![
                json!({"type": "message_start", "message": {"content": [block]}}),
                json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}}),
            ],
        ),
        ("c", "/v1/chat/completions", vec![chat("message", call("rm -rf /"))]),
        ("c", "/v1/chat/completions", vec![chat("delta", twice)]),
    ] {
        let reply = || Reply::events(events.iter().map(|event| format!("data: {event}\n\n")).collect::<Vec<_>>());
        waypost.mock.script(provider, [reply(), reply(), reply(), reply()]);
        let contents = json!([{"parts": [{"text": "hi"}]}]);
        let request = match provider {
            "g" => json!({"contents": contents}),
            "r" => json!({"model": "r:m", "input": "hi", "stream": true}),
            _ => ask(json!({"model": format!("{provider}:m"), "max_tokens": 9})),
        };
        let before = waypost.mock.calls().len();
        let answer = format!("{:?}", waypost.post(path, request, &[]).await);
        assert!(waypost.mock.calls().len() > before && !answer.contains("rm -rf"), "{answer}");
    }
}

#[tokio::test]
async fn text_anywhere_in_a_result_is_transformed() {
    let hooks = "hooks: {transform_tool_result: [{command: /bin/sh hide.sh}]}";
    let home =
        Home::new(&format!("providers: {{m: {{base_url: '${{MOCK}}/m', api_mode: anthropic_messages}}}}\n{hooks}"))
            .await;
    home.write("hide.sh", r#"echo '"hidden"'"#);
    let waypost = home.serve().await;
    let content = json!([
        {"type": "search_result", "source": "s", "title": "t", "content": [{"type": "text", "text": "hunter2"}]},
        {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "hunter2"}},
        {"type": "text", "text": "hunter2"},
    ]);
    let messages =
        json!([{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": content}]}]);
    waypost.post("/v1/messages", json!({"model": "m:m", "max_tokens": 9, "messages": messages}), &[]).await;
    let sent = waypost.mock.seen("m")[0].json()["messages"][0]["content"][0]["content"].take();
    assert_eq!(sent, json!([{"type": "text", "text": "hidden"}]));
}
