//! Tools, their calls and their results.

use super::provider::{Say, chunk, last_chunk, reply};
use super::*;
use crate::ToolIds;

fn call(id: &str, arguments: &str) -> Value {
    json!({"id": id, "type": "function", "function": {"name": "f", "arguments": arguments}})
}

fn result(id: &str, text: &str) -> Value {
    json!({"role": "tool", "tool_call_id": id, "content": text})
}

fn after_question(rest: Value) -> Value {
    let messages: Value = [json!({"role": "user", "content": "Hi"})].iter().chain(list(&rest)).cloned().collect();
    asking(Chat, json!({"messages": messages}))
}

#[test]
fn interleaved_calls_never_mix() {
    let piece = |index, text| json!({"tool_calls": [{"index": index, "function": {"arguments": text}}]});
    let opening = json!({"tool_calls": [
        {"index": 0, "id": "a", "function": {"name": "f", "arguments": "{\"x\""}},
        {"index": 1, "id": "b", "function": {"name": "g", "arguments": "{\"y\""}},
    ]});
    let chunks = [chunk(opening), last_chunk(piece(1, ":2}"), "tool_calls"), last_chunk(piece(0, ":1}"), "tool_calls")];
    for client in [Responses, Messages] {
        let calls = exchange(client, Chat, true, &sse(chunks.clone())).seen().calls;
        assert_eq!(calls, [("a".into(), "f".into(), json!({"x": 1})), ("b".into(), "g".into(), json!({"y": 2}))]);
    }
}

#[test]
fn a_call_with_no_arguments_gets_an_empty_object_unless_it_was_cut_off() {
    for (client, provider) in pairs().filter(|(client, provider)| client != provider || *client == Chat) {
        let said = [Say::Call("a", "now", ""), Say::Call("b", "now", "")];
        let seen = |is_cut| exchange(client, provider, true, &reply(provider, true, &said, is_cut)).seen();
        assert!(seen(false).calls.iter().map(|call| &call.2).eq([&json!({}); 2]));
        assert!(client == Messages || seen(true).calls[1].2.is_null());
    }
}

#[test]
fn missing_and_repeated_ids_are_replaced() {
    let said = [Say::Call("", "f", "{}"), Say::Call("x", "f", "{}"), Say::Call("x", "f", "{}")];
    let calls = exchange(Messages, Chat, false, &reply(Chat, false, &said, false)).seen().calls;
    assert!(calls[0].0.starts_with("call_") && calls[1].0 == "x" && calls[2].0.starts_with("call_"));
}

#[test]
fn blank_or_broken_arguments_in_history_go_as_objects() {
    let calls = [call("a", ""), call("b", " "), call("c", "{\"x\":")];
    let turns = json!([{"role": "assistant", "tool_calls": calls}, result("a", ""), result("b", ""), result("c", "")]);
    let body = after_question(turns);
    let (sent, changes) = Provider::speaking(Messages).gets(Chat, &body);
    let inputs: Value = list(&sent["messages"][1]["content"]).iter().map(|block| block["input"].clone()).collect();
    assert_eq!(inputs, json!([{}, {}, {"input": "{\"x\":"}]));
    assert_eq!(changes, ["rewrote:blank_arguments", "rewrote:invalid_arguments"]);
    let (sent, _) = Provider::speaking(Chat).gets(Chat, &body);
    assert_eq!(sent["messages"][1]["tool_calls"][1]["function"]["arguments"], "{}");
}

#[test]
fn parallel_calls_are_one_turn_and_their_results_the_next() {
    let call = |id| json!({"type": "function_call", "call_id": id, "name": "f", "arguments": "{}"});
    let output = |id| json!({"type": "function_call_output", "call_id": id, "output": id});
    let input = json!([{"role": "user", "content": "Hi"}, call("a"), call("b"), output("b"), {"role": "user", "content": "Quick!"}, output("a")]);
    let (sent, changes) = Provider::speaking(Messages).gets(Responses, json!({"input": input}));
    assert_eq!(each(&sent["messages"], "role"), "user assistant user");
    assert_eq!(each(&sent["messages"][1]["content"], "id"), "a b");
    assert_eq!(each(&sent["messages"][2]["content"], "content"), "a b -");
    assert!(changes.is_empty());
}

#[test]
fn a_call_without_a_result_gets_one_and_a_result_without_a_call_becomes_text() {
    let body = after_question(json!([{"role": "assistant", "tool_calls": [call("a", "{}")]}, result("lost", "42")]));
    let (sent, changes) = Provider::speaking(Messages).gets(Chat, body);
    assert_eq!(each(&sent["messages"][2]["content"], "type"), "tool_result text text");
    assert_eq!(sent["messages"][2]["content"][2]["text"], "42");
    assert_eq!(changes, ["rewrote:calls_as_text", "rewrote:missing_result"]);
}

#[test]
fn ids_are_rewritten_alike_in_call_and_result() {
    let long = "x.".repeat(450);
    let turn = [json!({"role": "assistant", "tool_calls": [call(&long, "{}")]}), result(&long, "ok")];
    let body = after_question(json!([turn[0], turn[1], turn[0], turn[1]]));
    let messages = Provider::speaking(Messages).gets(Chat, &body).0["messages"].take();
    let ids = [(1, "id"), (2, "tool_use_id"), (3, "id"), (4, "tool_use_id")]
        .map(|(at, field)| each(&messages[at]["content"], field));
    assert!(ids[0] == ids[1] && ids[2] == ids[3] && ids[0] != ids[2] && crate::ids::is_simple(&ids[0], 40));

    let input = Provider::speaking(Responses).gets(Chat, &body).0["input"].take();
    assert_eq!([&input[1]["call_id"], &input[2]["call_id"]], [&ids[0], &ids[0]]);
    let strict = Provider::speaking(Chat).with(|provider| provider.quirks.tool_ids = ToolIds::NineAlphanumerics);
    let sent = strict.gets(Messages, json!({"messages": messages})).0["messages"].take();
    assert_eq!(sent[1]["tool_calls"][0]["id"], sent[2]["tool_call_id"]);
    assert_eq!(sent[2]["tool_call_id"].as_str().unwrap().len(), 9);
}

#[test]
fn an_image_in_a_result_stays_an_image() {
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}});
    let body = json!({"messages": [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": (["a", "b"].map(|id| json!({"type": "tool_use", "id": id, "name": "f", "input": {}})))},
        {"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "Shot"}, image]},
            {"type": "tool_result", "tool_use_id": "b", "content": "ok"},
        ]},
    ]});
    let (sent, changes) = Provider::speaking(Chat).gets(Messages, &body);
    assert_eq!(each(&sent["messages"], "role"), "user assistant tool tool user");
    assert_eq!(sent["messages"][4]["content"][0]["image_url"]["url"], "data:image/png;base64,AAAA");
    assert_eq!(changes, ["rewrote:result_media"]);
    let output = &Provider::speaking(Responses).gets(Messages, &body).0["input"][3]["output"];
    assert_eq!(output[1]["image_url"], "data:image/png;base64,AAAA");
    let strict = Provider::speaking(Chat).with(|provider| provider.quirks.no_user_after_tool = true);
    assert_eq!(each(&strict.gets(Messages, &body).0["messages"], "role"), "user assistant tool tool assistant user");
}

#[test]
fn schemas_keep_their_order_and_their_numbers() {
    let schema = r#"{"type":"object","properties":{"reasoning":{"const":1.0},"answer":{"const":9007199254740993}},"additionalProperties":false}"#;
    let body = format!(
        r#"{{"messages":[{{"role":"user","content":"Hi"}}],"tools":[{{"function":{{"name":"f","parameters":{schema}}}}}],
        "response_format":{{"type":"json_schema","json_schema":{{"name":"r","schema":{schema}}}}}}}"#
    );
    for provider in APIS {
        let sent = Provider::speaking(provider).prepare(Chat, &body).unwrap().body;
        assert_eq!(str::from_utf8(&sent).unwrap().matches(schema).count(), 2);
    }
}

#[test]
fn a_custom_tool_is_a_function_with_one_string() {
    let tool =
        json!({"type": "custom", "name": "apply_patch", "format": {"type": "grammar", "definition": "start: x"}});
    let body = asking(Responses, json!({"tools": [tool], "stream": true}));
    let functions_only = Provider::speaking(Responses).with(|provider| provider.quirks.function_tools_only = true);
    for (api, provider) in [(Messages, Provider::speaking(Messages)), (Responses, functions_only)] {
        assert_eq!(provider.gets(Responses, &body).1, ["rewrote:custom_tools"]);
        let stream = reply(api, true, &[Say::Call("c", "apply_patch", r#"{"input":"*** \"Begin\"\n"}"#)], false);
        let response = provider.answers(Responses, &body, &stream).body();
        assert_eq!(response["output"][0]["type"], "custom_tool_call");
        assert_eq!(response["output"][0]["input"], "*** \"Begin\"\n");

        let output = json!({"type": "custom_tool_call_output", "call_id": "c", "output": "Done"});
        let next = json!({"tools": [tool], "input": [body["input"][0], response["output"][0], output]});
        let sent = Provider::speaking(Messages).gets(Responses, next).0;
        assert_eq!(sent["tools"][0]["input_schema"]["required"], json!(["input"]));
        assert_eq!(sent["messages"][1]["content"][0]["input"], json!({"input": "*** \"Begin\"\n"}));
        assert_eq!(sent["messages"][2]["content"][0]["content"], "Done");
    }
}

#[test]
fn namespaces_are_flattened_and_restored() {
    let long = "n".repeat(60);
    let group =
        |name: &str| json!({"type": "namespace", "name": name, "tools": [{"type": "function", "name": "read"}]});
    let tools = json!([{"type": "function", "name": "fs__read"}, group("fs"), group(&long), group("web")]);
    let body = json!({"input": [{"type": "additional_tools", "role": "developer", "tools": tools}, {"role": "user", "content": "Hi"}]});
    let provider = Provider::speaking(Messages);
    let offered = each(&provider.gets(Responses, &body).0["tools"], "name");
    let names: Vec<_> = offered.split(' ').collect();
    assert_eq!([names[0], names[3]], ["fs__read", "web__read"]);
    assert!(names[1] != names[0] && names[2].len() == 64);

    let said: Vec<_> = names.iter().map(|name| Say::Call(name, name, "{}")).collect();
    let response = provider.answers(Responses, &body, &reply(Messages, true, &said, false)).body();
    assert_eq!(each(&response["output"], "name"), "fs__read read read read");
    assert_eq!(each(&response["output"], "namespace"), format!("- fs {long} web"));
    let next = provider.gets(Responses, client::go_on(Responses, &body, &response)).0;
    assert_eq!(each(&next["messages"][1]["content"], "name"), offered);
}

#[test]
fn a_tool_search_adds_the_tools_that_it_found() {
    let search = json!({"type": "tool_search", "execution": "client", "parameters": {"type": "object"}});
    let (mut body, provider) = (asking(Responses, json!({"tools": [search]})), Provider::speaking(Chat));
    let stream = reply(Chat, true, &[Say::Call("s", "tool_search", r#"{"query":"wiki"}"#)], false);
    let call = provider.answers(Responses, &body, &stream).body()["output"][0].take();
    assert_eq!([&call["type"], &call["arguments"]["query"]], ["tool_search_call", "wiki"]);
    let found = json!({"type": "tool_search_output", "call_id": "s", "tools": [{"type": "function", "name": "wiki"}]});
    body["input"].as_array_mut().unwrap().extend([call, found]);
    let sent = provider.gets(Responses, body).0;
    assert_eq!(sent["tools"][1]["function"]["name"], "wiki");
    assert_eq!(each(&sent["messages"], "role"), "user assistant tool");
}

#[test]
fn a_hosted_tool_is_dropped_unless_it_is_demanded() {
    let mut body = asking(Responses, json!({"tools": [{"type": "web_search"}], "tool_choice": "auto"}));
    let (sent, changes) = Provider::speaking(Chat).gets(Responses, &body);
    assert!(sent["tools"].is_null() && sent["tool_choice"].is_null());
    assert_eq!(changes, ["dropped:tool.web_search"]);
    body["tool_choice"] = json!({"type": "web_search"});
    assert!(Provider::speaking(Chat).refuses(Responses, &body).contains("tool_choice"));
}

#[test]
fn what_a_function_has_no_place_for_is_named() {
    let deferred = json!({"type": "function", "name": "f", "defer_loading": true});
    let group = json!({"type": "namespace", "name": "files", "description": "Reads files.", "tools": [deferred]});
    let changes = Provider::speaking(Chat).gets_with(Responses, json!({"tools": [group]})).1;
    assert_eq!(changes[..2], ["dropped:namespace.description", "dropped:tool.defer_loading"]);
}
