//! Cuts a Gemini reply at a stop sequence.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::error::Result;
use crate::stream::stop::{HeldText, StopFilter, StopMatcher};
use crate::wire::sse;

/// The most that Gemini returns.
const MAX_CANDIDATES: u64 = 8;

pub(super) struct Filter {
    pub matcher: StopMatcher,
    /// Keyed by the candidate's index.
    pub texts: BTreeMap<u64, HeldText>,
}

impl StopFilter for Filter {
    fn whole(&mut self, reply: &mut Value) {
        for candidate in reply.get_mut("candidates").and_then(Value::as_array_mut).into_iter().flatten() {
            let text = self.texts.entry(candidate["index"].as_u64().unwrap_or(0).min(MAX_CANDIDATES)).or_default();
            let is_last = !candidate["finishReason"].is_null();
            let Some(parts) = candidate.pointer_mut("/content/parts").and_then(Value::as_array_mut) else { continue };
            *parts = cut(&self.matcher, text, std::mem::take(parts), is_last);
            if is_last && text.stopped_by.is_some() {
                candidate["finishReason"] = "STOP".into();
            }
        }
    }

    fn event(&mut self, name: &str, mut chunk: Value, out: &mut Vec<u8>) -> Result<()> {
        self.whole(&mut chunk);
        sse::forward(name, chunk.to_string().as_bytes(), out);
        Ok(())
    }
}

fn cut(matcher: &StopMatcher, text: &mut HeldText, parts: Vec<Value>, is_last: bool) -> Vec<Value> {
    let mut kept = Vec::new();
    let release = |text: &mut HeldText| (!text.held.is_empty()).then(|| json!({"text": matcher.pass(text, "", true)}));
    for mut part in parts {
        match part["text"].as_str().filter(|_| part["thought"] != true) {
            _ if text.stopped_by.is_some() => break,
            Some(piece) => part["text"] = matcher.pass(text, piece, false).into(),
            None => kept.extend(release(text)),
        }
        kept.push(part);
    }
    kept.extend(is_last.then(|| release(text)).flatten());
    if kept.is_empty() {
        kept.push(json!({"text": ""}));
    }
    kept
}
