//! One answer, as each dialect's providers send it. The proxy's simulation uses it too.

use serde_json::{Value, json};

use super::Api::{self, Messages, Responses};
use super::client;

#[derive(Clone, Copy)]
pub(super) enum Say<'a> {
    /// Text and signature.
    Thought(&'a str, &'a str),
    Text(&'a str),
    /// Id, name and arguments.
    Call(&'a str, &'a str, &'a str),
}

/// Every reply reports 10 uncached input tokens, 1000 cached ones, and 7 output tokens.
pub(super) fn reply(api: Api, stream: bool, said: &[Say<'_>], is_cut: bool) -> String {
    let events = events(api, said, is_cut);
    match (stream, api) {
        (false, _) => client::assemble(api, &events).to_string(),
        (true, Messages | Responses) => sse(events),
        (true, _) => sse(events) + "data: [DONE]\n\n",
    }
}

pub(super) fn events(api: Api, said: &[Say<'_>], is_cut: bool) -> Vec<Value> {
    let has_calls = said.iter().any(|say| matches!(say, Say::Call(..)));
    let stop = |[cut, calls, end]: [&'static str; 3]| match (is_cut, has_calls) {
        (true, _) => cut,
        (false, true) => calls,
        (false, false) => end,
    };
    match api {
        Messages => messages(said, stop(["max_tokens", "tool_use", "end_turn"])),
        Responses => responses(said, stop(["incomplete", "completed", "completed"])),
        _ => chat(said, stop(["length", "tool_calls", "stop"])),
    }
}

pub(super) fn sse(events: impl IntoIterator<Item = Value>) -> String {
    let name = |event: &Value| event["type"].as_str().map(|kind| format!("event: {kind}\n")).unwrap_or_default();
    events.into_iter().map(|event| format!("{}data: {event}\n\n", name(&event))).collect()
}

pub(super) fn chunk(delta: Value) -> Value {
    json!({"id": "c1", "object": "chat.completion.chunk", "model": "m-1", "choices": [{"index": 0, "delta": delta}]})
}

pub(super) fn last_chunk(delta: Value, reason: &str) -> Value {
    let mut chunk = chunk(delta);
    chunk["choices"][0]["finish_reason"] = reason.into();
    chunk
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn chat(said: &[Say<'_>], reason: &str) -> Vec<Value> {
    let (mut deltas, mut index) = (vec![json!({"role": "assistant", "content": null})], 0);
    for say in said {
        match *say {
            Say::Thought(text, _) => deltas.extend(halves(text).map(|half| json!({"reasoning_content": half}))),
            Say::Text(text) => deltas.extend(halves(text).map(|half| json!({"content": half}))),
            Say::Call(id, name, arguments) => {
                let opening = json!({"index": index, "id": id, "type": "function", "function": {"name": name}});
                let pieces = halves(arguments).map(|half| json!({"index": index, "function": {"arguments": half}}));
                deltas.extend([opening].into_iter().chain(pieces).map(|call| json!({"tool_calls": [call]})));
                index += 1;
            }
        }
    }
    let usage =
        json!({"prompt_tokens": 1010, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 1000}});
    let counts = json!({"object": "chat.completion.chunk", "choices": [], "usage": usage});
    deltas.into_iter().map(chunk).chain([last_chunk(json!({}), reason), counts]).collect()
}

fn messages(said: &[Say<'_>], reason: &str) -> Vec<Value> {
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 1000, "output_tokens": 1});
    let message =
        json!({"id": "msg_1", "type": "message", "role": "assistant", "model": "m-1", "content": [], "usage": usage});
    let mut events = vec![json!({"type": "message_start", "message": message}), json!({"type": "ping"})];
    for (index, say) in said.iter().enumerate() {
        let pieces = |kind, field: &str, text| halves(text).map(|half| json!({"type": kind, field: half})).to_vec();
        let (block, deltas) = match *say {
            Say::Thought("redacted", data) => (json!({"type": "redacted_thinking", "data": data}), Vec::new()),
            Say::Thought(text, signature) => {
                let signed = vec![json!({"type": "signature_delta", "signature": signature})];
                let deltas = [pieces("thinking_delta", "thinking", text), signed].concat();
                (json!({"type": "thinking", "thinking": "", "signature": ""}), deltas)
            }
            Say::Text(text) => (json!({"type": "text", "text": ""}), pieces("text_delta", "text", text)),
            Say::Call(id, name, arguments) => {
                let block = json!({"type": "tool_use", "id": id, "name": name, "input": {}});
                (block, pieces("input_json_delta", "partial_json", arguments))
            }
        };
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events
            .extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 7}}));
    events.push(json!({"type": "message_stop"}));
    events
}

fn responses(said: &[Say<'_>], status: &str) -> Vec<Value> {
    let mut response = json!({"id": "resp_1", "model": "m-1", "status": "in_progress", "output": []});
    let mut events = vec![json!({"type": "response.created", "response": response})];
    for (index, say) in said.iter().enumerate() {
        let (mut item, prefix, field, channel, text) = match *say {
            Say::Thought(text, encrypted) => {
                let summary = json!([{"type": "summary_text", "text": text}]);
                let item = json!({"type": "reasoning", "summary": summary, "encrypted_content": encrypted});
                (item, "rs", "summary", "reasoning_summary_text", text)
            }
            Say::Text(text) => {
                let content = json!([{"type": "output_text", "text": text}]);
                let item = json!({"type": "message", "role": "assistant", "content": content});
                (item, "msg", "content", "output_text", text)
            }
            Say::Call(id, name, text) => {
                let item = json!({"type": "function_call", "call_id": id, "name": name, "arguments": text});
                (item, "fc", "arguments", "function_call_arguments", text)
            }
        };
        item["id"] = format!("{prefix}_{index}").into();
        let mut empty = item.clone();
        empty[field] = if prefix == "fc" { json!("") } else { json!([]) };
        let event = |kind: &str, field: &str, value: Value| json!({"type": format!("response.{kind}"), "output_index": index, "item_id": item["id"], field: value});
        events.push(event("output_item.added", "item", empty));
        events.extend(halves(text).map(|half| event(&format!("{channel}.delta"), "delta", half.into())));
        events.push(event("output_item.done", "item", item.clone()));
        response["output"].as_array_mut().unwrap().push(item);
    }
    response["status"] = status.into();
    response["usage"] =
        json!({"input_tokens": 1010, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 1000}});
    if status == "incomplete" {
        response["incomplete_details"] = json!({"reason": "max_output_tokens"});
    }
    events.push(json!({"type": format!("response.{status}"), "response": response}));
    (0..).zip(&mut events).for_each(|(number, event)| event["sequence_number"] = number.into());
    events
}
