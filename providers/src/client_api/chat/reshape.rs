//! Turns a stream into one body and the reverse, for providers that ignore `stream`. Unknown fields survive.

use serde_json::{Map, Value, json};

use super::{CHUNK, DONE};
use crate::dialect::chat::merge::merge;
use crate::error::Result;
use crate::stream::framing::{check_size, unreadable};
use crate::wire::sse;

#[derive(Default)]
pub(super) struct Aggregator {
    reply: Value,
    bytes: usize,
}

impl Aggregator {
    pub(super) fn add(&mut self, chunk: &[u8]) -> Result<()> {
        self.bytes += chunk.len();
        check_size(self.bytes)?;
        merge(&mut self.reply, serde_json::from_slice(chunk).map_err(unreadable)?, "");
        Ok(())
    }

    pub(super) fn write(mut self, is_chat: bool, out: &mut Vec<u8>) {
        if is_chat {
            self.reply["object"] = "chat.completion".into();
            for choice in objects(self.reply.get_mut("choices")) {
                let mut message = json!({"role": "assistant", "content": null});
                merge(&mut message, choice.shift_remove("delta").unwrap_or_default(), "");
                objects(message.get_mut("tool_calls")).for_each(|call| drop(call.shift_remove("index")));
                choice.insert("message".into(), message);
            }
        }
        out.extend_from_slice(self.reply.to_string().as_bytes());
    }
}

pub(super) fn write_as_stream(reply: &[u8], is_chat: bool, wants_usage: bool, out: &mut Vec<u8>) -> Result<()> {
    let mut chunk: Map<String, Value> = serde_json::from_slice(reply).map_err(unreadable)?;
    let usage = chunk.shift_remove("usage").filter(|usage| wants_usage && !usage.is_null());
    if is_chat {
        chunk.insert("object".into(), CHUNK.into());
        for choice in objects(chunk.get_mut("choices")) {
            let mut delta = choice.shift_remove("message").unwrap_or_else(|| json!({}));
            for (index, call) in objects(delta.get_mut("tool_calls")).enumerate() {
                call.insert("index".into(), index.into());
            }
            choice.insert("delta".into(), delta);
        }
    }
    let mut chunk = Value::Object(chunk);
    sse::forward("", chunk.to_string().as_bytes(), out);
    if let Some(usage) = usage {
        (chunk["choices"], chunk["usage"]) = (json!([]), usage);
        sse::forward("", chunk.to_string().as_bytes(), out);
    }
    out.extend_from_slice(DONE);
    Ok(())
}

fn objects(list: Option<&mut Value>) -> impl Iterator<Item = &mut Map<String, Value>> {
    list.and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
}
