//! Cuts a Messages reply at a stop sequence.

use std::mem;

use serde_json::{Value, json};

use crate::error::Result;
use crate::stream::stop::{HeldText, StopFilter, StopMatcher};
use crate::wire::sse;

pub(super) struct Filter {
    pub matcher: StopMatcher,
    pub text: HeldText,
    /// The index of the open text block.
    pub open_block: Option<Value>,
}

impl StopFilter for Filter {
    fn whole(&mut self, reply: &mut Value) {
        if let Some(blocks) = reply.get_mut("content").and_then(Value::as_array_mut) {
            blocks.retain_mut(|block| {
                let is_kept = self.text.stopped_by.is_none();
                if let Some(Value::String(piece)) = block.get_mut("text").filter(|_| is_kept) {
                    *piece = self.matcher.pass(&mut self.text, piece, true);
                }
                is_kept
            });
        }
        set_stop_reason(reply, &self.text);
    }

    fn event(&mut self, _: &str, mut event: Value, out: &mut Vec<u8>) -> Result<()> {
        let mut write = |event: Value| {
            sse::forward(event["type"].as_str().unwrap_or_default(), event.to_string().as_bytes(), out);
        };
        let text = &mut self.text;
        let kind = event["type"].as_str().unwrap_or_default().to_owned();
        let text_pointer = match &*kind {
            _ if kind.starts_with("content_block") && text.stopped_by.is_some() => return Ok(()),
            "content_block_start" if event["content_block"]["type"] == "text" => {
                self.open_block = Some(event["index"].clone());
                Some("/content_block/text")
            }
            "content_block_delta" => Some("/delta/text"),
            "content_block_stop" | "message_delta" => {
                if let Some(index) = self.open_block.take().filter(|_| !text.held.is_empty()) {
                    let delta = json!({"type": "text_delta", "text": mem::take(&mut text.held)});
                    write(json!({"type": "content_block_delta", "index": index, "delta": delta}));
                }
                event.get_mut("delta").into_iter().for_each(|delta| set_stop_reason(delta, text));
                None
            }
            _ => None,
        };
        if let Some(Value::String(piece)) = text_pointer.and_then(|pointer| event.pointer_mut(pointer)) {
            *piece = self.matcher.pass(text, piece, false);
        }
        let index = event["index"].clone();
        write(event);
        if text_pointer.is_some() && text.stopped_by.is_some() {
            write(json!({"type": "content_block_stop", "index": index}));
        }
        Ok(())
    }
}

fn set_stop_reason(holder: &mut Value, text: &HeldText) {
    if let Some((holder, stop)) = holder.as_object_mut().zip(text.stopped_by.as_deref()) {
        holder.insert("stop_reason".into(), "stop_sequence".into());
        holder.insert("stop_sequence".into(), stop.into());
    }
}
