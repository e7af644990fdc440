//! Converts chat messages to the form in OpenTelemetry's GenAI conventions.

use serde_json::{Value, json};

/// Collectors refuse a large batch whole, and spans wait in memory.
const MAX_TEXT_BYTES: usize = 16 << 10;
const MAX_TOTAL_BYTES: usize = 64 << 10;

/// The latest messages of a chat request that fit.
pub(crate) fn input(request: &[u8]) -> Option<String> {
    let request: Value = serde_json::from_slice(request).ok()?;
    let mut latest = within_limit(request["messages"].as_array()?.iter().rev().map(message));
    latest.reverse();
    Some(Value::from(latest).to_string())
}

/// The choices of a chat completion.
pub(crate) fn output(completion: &[u8]) -> Option<String> {
    let completion: Value = serde_json::from_slice(completion).ok()?;
    let choices = completion["choices"].as_array()?.iter().map(|choice| {
        let mut message = message(&choice["message"]);
        message["finish_reason"] = choice["finish_reason"].clone();
        message
    });
    Some(Value::from(within_limit(choices)).to_string())
}

fn within_limit(messages: impl Iterator<Item = Value>) -> Vec<Value> {
    let mut bytes = 0;
    let fits = |message: &Value| {
        bytes += message.to_string().len();
        bytes <= MAX_TOTAL_BYTES
    };
    messages.take_while(fits).collect()
}

/// Of an image or a file, only its type is kept.
fn message(message: &Value) -> Value {
    let text = |value: &Value| value.as_str().map(|text| text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned());
    let text_part = |value: &Value| match message["role"] == "tool" {
        true => json!({"type": "tool_call_response", "id": message["tool_call_id"], "response": text(value)}),
        false => json!({"type": "text", "content": text(value)}),
    };
    let part =
        |part: &Value| if part["type"] == "text" { text_part(&part["text"]) } else { json!({"type": part["type"]}) };
    let mut parts = match &message["content"] {
        Value::Array(parts) => parts.iter().map(part).collect(),
        Value::Null => Vec::new(),
        content => vec![text_part(content)],
    };
    parts.extend(message["tool_calls"].as_array().into_iter().flatten().map(|call| {
        let (name, arguments) = (&call["function"]["name"], text(&call["function"]["arguments"]));
        json!({"type": "tool_call", "id": call["id"], "name": name, "arguments": arguments})
    }));
    json!({"role": message["role"].as_str().unwrap_or("assistant"), "parts": parts})
}
