//! One line that a plugin writes: a JSON-RPC request, answer or notification.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

#[derive(Deserialize)]
pub(super) struct Message {
    pub(super) id: Option<Value>,
    pub(super) method: Option<String>,
    pub(super) params: Option<Box<RawValue>>,
    pub(super) result: Option<Box<RawValue>>,
    pub(super) error: Option<Value>,
}

/// Parses `params` or `result` separately, so that a value nested too deeply fails only the call with that id.
pub(super) fn parse(part: Option<Box<RawValue>>) -> serde_json::Result<Value> {
    part.map_or(Ok(Value::Null), |part| serde_json::from_str(part.get()))
}
