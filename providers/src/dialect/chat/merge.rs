//! Merges the chunks of a chat stream into one JSON value, keeping unknown fields.

use serde_json::Value;

/// String fields whose pieces are concatenated. For any other field, the latest value replaces the earlier one.
const PIECEWISE: [&str; 10] = [
    "content",
    "text",
    "reasoning",
    "reasoning_content",
    "reasoning_text",
    "refusal",
    "arguments",
    "input",
    "summary",
    "transcript",
];

/// How many list items to search, from the end, for the one with the same `index`.
const LOOK_BACK: usize = 1024;

pub(crate) fn merge(whole: &mut Value, piece: Value, key: &str) {
    match (whole, piece) {
        (_, Value::Null) => {}
        (Value::Object(whole), Value::Object(piece)) => {
            for (field, value) in piece {
                // A function's name is concatenated too. Repeats of it have already been removed.
                let like = if key == "function" && field == "name" { "arguments" } else { &field };
                merge(whole.entry(&field).or_insert(Value::Null), value, like);
            }
        }
        (Value::String(whole), Value::String(piece)) if PIECEWISE.contains(&key) || piece.is_empty() => {
            whole.push_str(&piece)
        }
        (Value::Array(whole), Value::Array(piece)) if key != "citations" && key != "search_results" => {
            for item in piece {
                let kinds_agree = |known: &Value| item["type"].is_null() || known["type"] == item["type"];
                let continued = |known: &&mut Value| known["index"] == item["index"] && kinds_agree(known);
                let reach = if item["index"].is_null() { 0 } else { LOOK_BACK };
                match whole.iter_mut().rev().take(reach).find(continued) {
                    Some(known) => merge(known, item, ""),
                    None => whole.push(item),
                }
            }
        }
        (whole, piece) => *whole = piece,
    }
}
