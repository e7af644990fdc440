//! `x-waypost-tools`: registry tools that are run for a plain chat client.

use serde_json::{Value, json};

use crate::mcp::Docs;
use crate::support::{CHAIN, Reply, Waypost, chat, roles};

const SEARCH: &str = "mcp__docs__search";
const WANTED: [(&str, &str); 1] = [("x-waypost-tools", "mcp__docs__s*")];

async fn with_docs(more: &str) -> (Waypost, Docs) {
    let (docs, url) = Docs::start().await;
    (Waypost::with(&format!("{CHAIN}mcp_servers: {{docs: {{url: '{url}'}}}}\n{more}")).await, docs)
}

fn calling(names: &[&str]) -> Reply {
    let call = |name: &&str| json!({"id": format!("id-{name}"), "type": "function", "function": {"name": name, "arguments": "{}"}});
    let message =
        json!({"role": "assistant", "content": "Looking. ", "tool_calls": names.iter().map(call).collect::<Value>()});
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110});
    Reply::json(
        200,
        &json!({"choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}], "usage": usage}),
    )
}

#[tokio::test]
async fn the_client_gets_one_answer_and_sees_a_fallback_in_a_later_round() {
    for stream in [false, true] {
        let (waypost, docs) = with_docs("").await;
        waypost.mock.script("a", [calling(&[SEARCH]), Reply::error(404, "gone")]);
        let answer = waypost.send(chat("auto", stream), &WANTED).await;
        assert!(!answer.body.contains("tool_calls") && docs.count("tools/call") == 1, "{answer:?}");
        if stream {
            assert_eq!(answer.text(), "Looking. from b");
            assert!(answer.body.contains(": x-waypost-provider=b") && answer.body.ends_with("[DONE]\n\n"));
        } else {
            assert_eq!((answer.text().as_str(), answer.route().as_str()), ("from b", "b mb config 3"));
            assert_eq!(answer.json()["usage"]["total_tokens"], 119);
        }
        let sent = waypost.mock.seen("b")[0].json();
        assert_eq!(
            (roles(&sent), &sent["messages"][2]["content"]),
            (vec!["user", "assistant", "tool"], &json!("search"))
        );
        assert_eq!(sent["tools"].as_array().unwrap().len(), 1);
        assert_eq!(waypost.get("/admin/usage", &[]).await.json()["requests"], 2);
    }
}

#[tokio::test]
async fn a_client_tool_call_is_returned_and_hidden_rounds_are_restored() {
    let (waypost, _docs) = with_docs("").await;
    waypost.mock.script("a", [calling(&[SEARCH, "mine"]), Reply::Good]);
    let mut request = chat("auto", false);
    request["tools"] = json!([{"type": "function", "function": {"name": "mine"}}]);
    let message = waypost.send(&request, &WANTED).await.json()["choices"][0]["message"].take();
    assert_eq!(message["tool_calls"].as_array().unwrap().len(), 1);
    assert_eq!(message["tool_calls"][0]["function"]["name"], "mine");

    let result = json!({"role": "tool", "tool_call_id": "id-mine", "content": "done"});
    request["messages"].as_array_mut().unwrap().extend([message, result]);
    assert_eq!(waypost.send(&request, &WANTED).await.text(), "from a");
    assert_eq!(roles(&waypost.mock.seen("a")[1].json()), ["user", "assistant", "tool", "assistant", "tool"]);

    let waypost = waypost.restart().await;
    waypost.send(&request, &[("x-waypost-tools", "all")]).await;
    assert_eq!(roles(&waypost.mock.seen("a")[2].json()), ["user", "assistant", "tool", "assistant", "tool"]);
}

#[tokio::test]
async fn the_loop_is_bounded_and_is_not_repeated_by_an_sdk() {
    let (waypost, docs) = with_docs("routing: {retries: 0}").await;
    waypost.mock.script("a", [calling(&[SEARCH])]);
    let answer = waypost.send(chat("auto", false), &WANTED).await;
    assert_eq!((&answer.json()["choices"][0]["finish_reason"], docs.count("tools/call")), (&json!("length"), 9));
    assert_eq!(waypost.mock.seen("a")[9].json()["tool_choice"], "none");

    waypost.mock.script("a", [calling(&[SEARCH]), Reply::error(500, "down")]);
    let failed = waypost.send(chat("auto", false), &[WANTED[0], ("x-waypost-fallback", "off")]).await;
    assert_eq!((failed.status, failed.header("x-should-retry")), (502, "false"));
}

#[tokio::test]
async fn a_key_is_offered_only_the_tools_that_it_has() {
    let (waypost, docs) = with_docs(&format!("keys: {{none: k1, some: {{key: k2, tools: [{SEARCH}]}}}}")).await;
    waypost.mock.script("a", [calling(&["mcp__docs__drop__all"])]);
    assert_eq!(
        waypost.send(chat("auto", false), &[("x-api-key", "k1"), ("x-waypost-tools", SEARCH)]).await.status,
        404
    );
    let answer = waypost.send(chat("auto", false), &[("x-api-key", "k2"), ("x-waypost-tools", "all")]).await;
    assert_eq!(waypost.mock.seen("a")[0].json()["tools"].as_array().unwrap().len(), 1);
    assert_eq!((answer.status, docs.count("tools/call")), (200, 0));
}
