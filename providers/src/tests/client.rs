//! A strict client of each dialect. The proxy's simulation uses it too.

use serde_json::{Value, json};

use super::Api::{self, Messages, Responses};

#[derive(Debug, Default, PartialEq)]
pub(super) struct Seen {
    pub reasoning: String,
    pub text: String,
    /// Id, name and arguments.
    pub calls: Vec<(String, String, Value)>,
    pub stop: String,
}

/// The field that holds the conversation.
pub(super) fn history_field(api: Api) -> &'static str {
    if api == Responses { "input" } else { "messages" }
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn extend(whole: &mut Value, piece: &Value) {
    if let Some(piece) = piece.as_str() {
        *whole = (string(whole) + piece).into();
    }
}

/// Assembles a stream into one reply, and asserts that its events are in a valid order.
pub(super) fn assemble(api: Api, events: &[Value]) -> Value {
    match api {
        Messages => message(events),
        Responses => response(events),
        _ => completion(events),
    }
}

fn completion(chunks: &[Value]) -> Value {
    let (mut message, mut calls) = (json!({"role": "assistant"}), Vec::new());
    for delta in chunks.iter().map(|chunk| &chunk["choices"][0]["delta"]) {
        for field in ["content", "reasoning_content"].into_iter().filter(|field| delta[field].is_string()) {
            extend(&mut message[field], &delta[field]);
        }
        for call in list(&delta["tool_calls"]) {
            let index = call["index"].as_u64().unwrap() as usize;
            if index == calls.len() {
                calls.push(json!({"id": call["id"], "type": "function"}));
            }
            extend(&mut calls[index]["function"]["name"], &call["function"]["name"]);
            extend(&mut calls[index]["function"]["arguments"], &call["function"]["arguments"]);
        }
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    let reasons: Vec<_> = chunks.iter().filter_map(|chunk| chunk["choices"][0]["finish_reason"].as_str()).collect();
    assert_eq!(reasons.len(), 1);
    let choice = json!({"index": 0, "message": message, "finish_reason": reasons[0]});
    json!({"model": chunks[0]["model"], "choices": [choice], "usage": chunks[chunks.len() - 1]["usage"]})
}

fn message(events: &[Value]) -> Value {
    assert_eq!([&events[0]["type"], &events[events.len() - 1]["type"]], ["message_start", "message_stop"]);
    let (mut message, mut content, mut open) = (events[0]["message"].clone(), Vec::new(), None);
    let mut input = Value::Null;
    for event in events {
        let delta = &event["delta"];
        assert!(event["index"].is_null() || event["index"] == content.len());
        match string(&event["type"]).as_str() {
            "content_block_start" => assert!(open.replace(event["content_block"].clone()).is_none()),
            "content_block_delta" => {
                let block = open.as_mut().unwrap();
                let (kind, whole, field) = match string(&delta["type"]).as_str() {
                    "text_delta" => ("text", "text", "text"),
                    "thinking_delta" => ("thinking", "thinking", "thinking"),
                    "signature_delta" => ("thinking", "signature", "signature"),
                    _ => ("tool_use", "", "partial_json"),
                };
                assert_eq!(block["type"], kind);
                extend(if whole.is_empty() { &mut input } else { &mut block[whole] }, &delta[field]);
            }
            "content_block_stop" => {
                let mut block = open.take().unwrap();
                if let Ok(input) = serde_json::from_str(&string(&input.take())) {
                    block["input"] = input;
                }
                content.push(block);
            }
            "message_delta" => {
                message["stop_reason"] = delta["stop_reason"].clone();
                message["usage"].as_object_mut().unwrap().extend(event["usage"].as_object().unwrap().clone());
            }
            _ => {}
        }
    }
    assert!(open.is_none());
    message["content"] = content.into();
    message
}

fn response(events: &[Value]) -> Value {
    assert_eq!(events[0]["type"], "response.created");
    let (mut output, mut open, mut streamed) = (Vec::new(), None, Value::Null);
    for (number, event) in events.iter().enumerate() {
        assert_eq!(event["sequence_number"], number);
        assert!(event["output_index"].is_null() || event["output_index"] == output.len());
        let item = &event["item"];
        match string(&event["type"]).as_str() {
            "response.output_item.added" => assert!(open.replace(&item["id"]).is_none()),
            "response.output_item.done" => {
                assert_eq!(open.take(), Some(&item["id"]));
                assert_eq!(string(&streamed.take()), item_text(item));
                output.push(item.clone());
            }
            _ if event["item_id"].is_null() => {}
            _ => {
                assert_eq!(open, Some(&event["item_id"]));
                extend(&mut streamed, &event["delta"]);
            }
        }
    }
    let response = events[events.len() - 1]["response"].clone();
    assert_eq!(response["id"], events[0]["response"]["id"]);
    assert_eq!(list(&response["output"]), output);
    response
}

fn item_text(item: &Value) -> String {
    [&item["content"][0]["text"], &item["summary"][0]["text"], &item["arguments"], &item["input"]].map(string).concat()
}

pub(super) fn read(api: Api, body: &Value) -> Seen {
    let mut seen = Seen::default();
    let call = |id, call: &Value| {
        let arguments = serde_json::from_str(&string(&call["arguments"])).unwrap_or(call["input"].clone());
        (string(id), string(&call["name"]), arguments)
    };
    let choice = &body["choices"][0];
    seen.reasoning = string(&choice["message"]["reasoning_content"]);
    seen.text = string(&choice["message"]["content"]);
    seen.calls
        .extend(list(&choice["message"]["tool_calls"]).iter().map(|entry| call(&entry["id"], &entry["function"])));
    for part in list(&body[if api == Messages { "content" } else { "output" }]) {
        match string(&part["type"]).as_str() {
            "text" => seen.text += &string(&part["text"]),
            "message" => seen.text += &item_text(part),
            "thinking" => seen.reasoning += &string(&part["thinking"]),
            "reasoning" => seen.reasoning += &item_text(part),
            "tool_use" => seen.calls.push(call(&part["id"], part)),
            "function_call" => seen.calls.push(call(&part["call_id"], part)),
            _ => {}
        }
    }
    let stops =
        [&choice["finish_reason"], &body["stop_reason"], &body["incomplete_details"]["reason"], &body["status"]];
    seen.stop = stops.into_iter().find(|stop| stop.is_string()).map(string).unwrap();
    seen
}

/// Builds the next request: the replayed reply, then a result for each call, or otherwise a new question.
pub(super) fn go_on(api: Api, request: &Value, reply: &Value) -> Value {
    let mut request = request.clone();
    let history = request[history_field(api)].as_array_mut().unwrap();
    let calls = read(api, reply).calls;
    let ids = calls.iter().map(|(id, ..)| id);
    match api {
        Messages => {
            history.push(json!({"role": "assistant", "content": reply["content"]}));
            let results: Value =
                ids.map(|id| json!({"type": "tool_result", "tool_use_id": id, "content": "ok"})).collect();
            history.extend((!calls.is_empty()).then(|| json!({"role": "user", "content": results})));
        }
        Responses => {
            history.extend_from_slice(list(&reply["output"]));
            history.extend(ids.map(|id| json!({"type": "function_call_output", "call_id": id, "output": "ok"})));
        }
        _ => {
            history.push(reply["choices"][0]["message"].clone());
            history.extend(ids.map(|id| json!({"role": "tool", "tool_call_id": id, "content": "ok"})));
        }
    }
    history.extend(calls.is_empty().then(|| json!({"role": "user", "content": "And then?"})));
    request
}
