//! Reads and edits answer text, tool calls and tool results in a client's own dialect, for the hooks that judge them.

mod answer;
mod results;
mod stream;

use serde_json::{Map, Value};

pub use self::{answer::WholeAnswer, results::ToolResult, stream::HeldStream};
use crate::client_api::tool_use::{ArgumentsForm, CallAt, TextAt};
use crate::wire::json::{Edits, Out, object};

/// The name under which arguments that are not an object, such as a custom tool's free text, are shown.
const SOLE_ARGUMENT: &str = "input";

#[derive(Clone, Debug, Default)]
pub struct ToolCall {
    /// Empty in a dialect whose calls may have none.
    pub id: String,
    pub name: String,
    /// `None` if the model's arguments are cut off or are not JSON.
    pub arguments: Option<Map<String, Value>>,
}

impl ToolCall {
    fn read(call: &CallAt<'_>) -> Self {
        let arguments = arguments_of(call).map(|value| match value {
            Value::Object(fields) => fields,
            Value::Null => Map::new(),
            other => Map::from_iter([(SOLE_ARGUMENT.to_owned(), other)]),
        });
        Self { id: call.id.str().unwrap_or_default().into_owned(), name: call.name.to_string(), arguments }
    }
}

fn arguments_of(call: &CallAt<'_>) -> Option<Value> {
    let written = call.holder.get(call.field);
    let json = match call.form {
        ArgumentsForm::CutOff => return None,
        ArgumentsForm::Encoded if written.is_string() => written.str()?,
        _ => written.raw().into(),
    };
    match serde_json::from_str(if json.trim().is_empty() { "null" } else { &json }).ok()? {
        // Some models encode their arguments twice, and some clients decode them twice.
        Value::String(text) if call.form != ArgumentsForm::FreeText => {
            Some(serde_json::from_str(&text).map_or(text.into(), Value::Object))
        }
        value => Some(value),
    }
}

fn set_arguments(call: &CallAt<'_>, mut arguments: Map<String, Value>, edits: &mut Edits<'_>) {
    let was_wrapped = arguments_of(call).is_some_and(|old| !old.is_object() && !old.is_null());
    let value = if was_wrapped { arguments.remove(SOLE_ARGUMENT).unwrap_or_default() } else { arguments.into() };
    let json = value.to_string();
    edits.set(
        call.holder,
        call.field,
        if call.form == ArgumentsForm::Encoded { json.into() } else { Out::Raw(json.into()) },
    );
}

fn joined(texts: &[TextAt<'_>], separator: &str) -> String {
    let pieces = texts.iter().map(|text| text.value.str().unwrap_or(text.value.raw().into()));
    pieces.collect::<Vec<_>>().join(separator)
}

/// The first of `texts` gets the new text, and the others are emptied. An empty part is removed, since some providers
/// refuse one.
fn set_text<'a>(texts: &[TextAt<'_>], mut new: &'a str, edits: &mut Edits<'a>) {
    for TextAt { value, part } in texts {
        match (std::mem::take(&mut new), part) {
            ("", Some(part)) => edits.remove_item(*part),
            (text, _) if value.is_string() => edits.replace(*value, text),
            (text, _) => edits.replace(*value, object! { "output": text }),
        }
    }
}
