//! Cuts a chat or completions reply at a stop sequence.

use std::{collections::BTreeMap, mem};

use serde_json::{Value, json};

use crate::error::{Failure, Result};
use crate::stream::stop::{HeldText, StopFilter, StopMatcher};
use crate::wire::sse;

const MAX_CHOICES: usize = 1024;

pub(super) struct Filter {
    pub matcher: StopMatcher,
    pub is_chat: bool,
    /// Keyed by the choice's index.
    pub texts: BTreeMap<u64, HeldText>,
}

impl StopFilter for Filter {
    fn whole(&mut self, reply: &mut Value) {
        for choice in reply.get_mut("choices").and_then(Value::as_array_mut).into_iter().flatten() {
            self.choice(choice, "message", &mut HeldText::default(), true);
        }
    }

    fn event(&mut self, name: &str, mut chunk: Value, out: &mut Vec<u8>) -> Result<()> {
        let mut texts = mem::take(&mut self.texts);
        let mut all_stopped = false;
        if let Some(choices) = chunk.get_mut("choices").and_then(Value::as_array_mut).filter(|it| !it.is_empty()) {
            choices.retain_mut(|choice| {
                let text = texts.entry(choice["index"].as_u64().unwrap_or(0)).or_default();
                let (is_kept, is_last) = (text.stopped_by.is_none(), !choice["finish_reason"].is_null());
                if is_kept {
                    self.choice(choice, "delta", text, is_last);
                }
                is_kept
            });
            all_stopped = choices.is_empty();
        }
        self.texts = texts;
        if self.texts.len() > MAX_CHOICES {
            return Err(Failure::transient(format!("the provider sent over {MAX_CHOICES} choices")));
        }
        if !all_stopped || !chunk["usage"].is_null() {
            sse::forward(name, chunk.to_string().as_bytes(), out);
        }
        Ok(())
    }
}

impl Filter {
    fn choice(&self, choice: &mut Value, part: &str, text: &mut HeldText, is_last: bool) {
        let Some(choice) = choice.as_object_mut() else { return };
        let (holder, key) = match self.is_chat {
            true => (choice.entry(part).or_insert(json!({})).as_object_mut(), "content"),
            false => (Some(&mut *choice), "text"),
        };
        let Some(holder) = holder else { return };
        let piece = holder.get(key).and_then(Value::as_str);
        // No text follows a tool call, so any held text must be released before the call.
        let has_calls = holder.get("tool_calls").and_then(Value::as_array).is_some_and(|calls| !calls.is_empty());
        let passed = self.matcher.pass(text, piece.unwrap_or_default(), is_last || has_calls);
        if piece.is_some() || !passed.is_empty() {
            holder.insert(key.into(), passed.into());
        }
        if text.stopped_by.is_some() {
            holder.shift_remove("tool_calls");
            choice.insert("finish_reason".into(), "stop".into());
        }
    }
}
