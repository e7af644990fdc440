//! Reading, patching and comparing the JSON fields of keys and teams.

use serde_json::{Map, Value, json};
use waypost_config::Settings;

use super::{AdminError, invalid};

/// Removes a field that must be text if it is set.
pub(super) fn take_text(fields: &mut Value, name: &str) -> Result<Option<String>, AdminError> {
    match fields.as_object_mut().and_then(|fields| fields.remove(name)) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text)),
        Some(_) => Err(invalid(format!("{name}: expected text"))),
    }
}

/// Applies a JSON merge patch that may name only the fields of `before`.
pub(super) fn patched(before: &Value, patch: &Value) -> Result<Value, AdminError> {
    if !patch.as_object().is_some_and(|patch| patch.keys().all(|name| before.get(name).is_some())) {
        let names: Vec<_> = before.as_object().into_iter().flat_map(Map::keys).map(String::as_str).collect();
        return Err(invalid(format!("expected some of {}", names.join(", "))));
    }
    let mut fields = json!({});
    merge(&mut fields, before);
    merge(&mut fields, patch);
    Ok(fields)
}

/// As in RFC 7396.
fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else { return *target = patch.clone() };
    let mut fields = target.as_object().cloned().unwrap_or_default();
    for (name, change) in changes {
        merge(fields.entry(name).or_insert(Value::Null), change);
    }
    fields.retain(|_, value| !value.is_null());
    *target = fields.into();
}

/// Each field that differs, with `from` and `to`.
pub(super) fn changes(before: &Value, after: &Value) -> Value {
    let changed = after.as_object().into_iter().flatten().filter(|(name, value)| before[name] != **value);
    changed.map(|(name, value)| (name, json!({"from": before[name], "to": value}))).collect()
}

/// One object with the fields of both.
pub(in crate::endpoints) fn joined(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}

pub(super) fn check_ledger(settings: &Settings, has_budget: bool) -> Result<(), AdminError> {
    match has_budget && !settings.ledger.enabled {
        true => Err(invalid("a budget's spending is kept in the ledger; switch the ledger on")),
        false => Ok(()),
    }
}
