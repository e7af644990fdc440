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
