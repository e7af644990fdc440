//! A target's defaults, written into the request in the client's own dialect so that they are fitted like any setting.

use waypost_config::RequestDefaults;

use super::extra_body;
use crate::{
    client_api::Api,
    dialect::{Target, messages},
    error::Failure,
    model::{Changes, Thinking},
    request::Inbound,
    wire::json::{Edits, Json, Out, object},
};

/// The request with the defaults that it does not state itself, or `None` if there are none to add.
pub(crate) fn apply(inbound: &Inbound, target: &Target<'_>, changes: &mut Changes) -> Result<Option<Inbound>, Failure> {
    let defaults = target.info.defaults.or(extra_body::defaults(target));
    let (api, root) = (inbound.api(), inbound.root());
    if defaults == RequestDefaults::default() || !matches!(api, Api::Chat | Api::Responses | Api::Messages) {
        return Ok(None);
    }
    // A forwarded Messages request is not otherwise checked for settings that exclude each other.
    let is_exclusive = api == Api::Messages && target.dialect.name() == messages::NAME;
    let (mut edits, mut reasons) = (Edits::default(), inbound.asks_for_reasoning());
    if let Some(effort) = defaults.reasoning_effort.filter(|_| !states_effort(inbound))
        && (effort == "none" || !is_exclusive || !excludes_thinking(root, target))
    {
        set_effort(api, root, effort, &mut edits);
        changes.set("reasoning_effort", effort);
        reasons = Some(effort != "none");
    }
    if let Some(temperature) = defaults.temperature.filter(|_| root.get("temperature").is_null())
        && !(is_exclusive && (reasons == Some(true) || !root.get("top_p").is_null()))
    {
        let temperature = if is_exclusive { temperature.min(1.0) } else { temperature };
        edits.set(root, "temperature", temperature);
        changes.set("temperature", temperature);
    }
    let states_limit = extra_body::LIMITS.iter().any(|field| !root.get(field).is_null());
    if let Some(limit) = defaults.max_tokens.filter(|_| !states_limit) {
        let field = match api {
            Api::Responses => "max_output_tokens",
            Api::Chat if target.extra_body.contains_key("max_completion_tokens") => "max_completion_tokens",
            _ => "max_tokens",
        };
        let limit = target.adjusted_limit(field, Some(limit), changes).unwrap_or_else(|| {
            changes.set(field, limit);
            limit
        });
        edits.set(root, field, limit);
    }
    if edits.is_empty() {
        return Ok(None);
    }
    inbound.with_body(edits.apply(root).into()).map(Some).map_err(|error| Failure::unsupported(error.message))
}

/// Whether the request says how much to reason, as opposed to only switching reasoning on.
fn states_effort(inbound: &Inbound) -> bool {
    inbound.thinking().is_some_and(|thinking| thinking != Thinking::Auto)
}

fn excludes_thinking(root: Json<'_>, target: &Target<'_>) -> bool {
    let family = target.family();
    let samples = |field: &&str| !root.get(field).is_null() && !family.drop_fields.iter().any(|it| it == field);
    ["temperature", "top_p", "top_k"].iter().any(samples)
        || (matches!(root.get("tool_choice").get("type").tag(), "any" | "tool") && !family.no_forced_tools)
        || root.get("messages").items().last().is_some_and(|last| last.get("role").is("assistant"))
}

fn set_effort<'a>(api: Api, root: Json<'a>, effort: &'static str, edits: &mut Edits<'a>) {
    let with_effort = |holder| Out::fields_of(root.get(holder)).with("effort", effort);
    match api {
        Api::Responses => edits.set(root, "reasoning", with_effort("reasoning")),
        Api::Messages if effort == "none" => edits.set(root, "thinking", object! { "type": "disabled" }),
        Api::Messages => {
            if root.get("thinking").is_null() {
                edits.set(root, "thinking", object! { "type": "adaptive" });
            }
            edits.set(root, "output_config", with_effort("output_config"));
        }
        _ => edits.set(root, "reasoning_effort", effort),
    }
}
