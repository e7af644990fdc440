//! Writes default settings into a Messages request, some of whose settings exclude each other.

use super::request::read_thinking;
use crate::client_api::defaults::Defaults;
use crate::dialect::{Target, messages::NAME};
use crate::wire::json::{Json, object};

pub(super) fn add(request: &mut Defaults<'_>) {
    let Defaults { root, target, .. } = *request;
    // Only a translation resolves conflicting settings later, so no default may add a conflict to a forwarded request.
    let is_forwarded = target.dialect.name() == NAME;
    let mut thinks = read_thinking(root).is_some_and(|thinking| !thinking.is_off());
    match request.values.reasoning_effort {
        Some("none") => {
            request.edits.set(root, "thinking", object! { "type": "disabled" });
            request.changes.set("reasoning_effort", "none");
            thinks = false;
        }
        Some(effort) if !is_forwarded || !excludes_thinking(root, target) => {
            if root.get("thinking").is_null() {
                request.edits.set(root, "thinking", object! { "type": "adaptive" });
            }
            request.set_effort_in("output_config", effort);
            thinks = true;
        }
        _ => {}
    }
    if is_forwarded {
        let temperature = request.values.temperature.filter(|_| !thinks && root.get("top_p").is_null());
        request.values.temperature = temperature.map(|temperature| temperature.min(1.0));
    }
    request.add_temperature_and_limit("max_tokens");
}

fn excludes_thinking(root: Json<'_>, target: &Target<'_>) -> bool {
    let family = target.family();
    let samples = |field: &&str| !root.get(field).is_null() && !family.drop_fields.iter().any(|it| it == field);
    ["temperature", "top_p", "top_k"].iter().any(samples)
        || (matches!(root.get("tool_choice").get("type").tag(), "any" | "tool") && !family.no_forced_tools)
        || root.get("messages").items().last().is_some_and(|last| last.get("role").is("assistant"))
}
