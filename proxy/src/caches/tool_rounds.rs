//! The rounds that a client never saw. When it comes back with the result of a call of its own, they are put back in
//! its history, so that the model does not lose what the registry's tools told it.

use std::sync::Arc;

use moka::sync::Cache;
use serde_json::Value;
use sha2::{Digest, Sha256};

const MAX_BYTES: u64 = 64 << 20;

#[derive(Clone)]
pub(crate) struct HiddenRounds(Cache<[u8; 32], Arc<str>>);

impl Default for HiddenRounds {
    fn default() -> Self {
        let weigh = |_: &_, messages: &Arc<str>| u32::try_from(messages.len() + 256).unwrap_or(u32::MAX);
        Self(Cache::builder().max_capacity(MAX_BYTES).weigher(weigh).build())
    }
}

impl HiddenRounds {
    pub(crate) fn keep(&self, caller: &str, history: &[Value], clients_calls: &[Value], messages: Vec<Value>) {
        if let Some(first) = clients_calls.first().filter(|_| !messages.is_empty()) {
            self.0.insert(key(caller, history, first), Value::from(messages).to_string().into());
        }
    }

    pub(crate) fn restored(&self, caller: &str, messages: Value) -> Vec<Value> {
        let Value::Array(messages) = messages else { return Vec::new() };
        let mut history = Vec::with_capacity(messages.len());
        for message in messages {
            let hidden = message["tool_calls"].get(0).and_then(|call| self.0.get(&key(caller, &history, call)));
            history.extend(hidden.and_then(|json| serde_json::from_str::<Vec<Value>>(&json).ok()).unwrap_or_default());
            history.push(message);
        }
        history
    }
}

/// Some servers give every conversation the same call ids, so what came before the call counts too.
fn key(caller: &str, before: &[Value], call: &Value) -> [u8; 32] {
    let last_said = before.last().map(|message| &message["content"]);
    Sha256::digest(serde_json::json!([caller, before.len(), last_said, call["id"]]).to_string()).into()
}
