//! Converse has no common field for reasoning, so it is requested with each vendor's own fields.

use waypost_providers::model::{Request, SignedThinking, Thinking};
use waypost_providers::{Changes, Target, json::Out, object};

use super::Family;

pub(super) struct ReasoningFields<'a> {
    /// An object, for `additionalModelRequestFields`.
    pub fields: Out<'a>,
    pub max_tokens: Option<u64>,
    /// Whether the model now refuses sampling settings.
    pub forbids_sampling: bool,
}

pub(super) fn encode<'a>(request: &Request<'a>, target: &Target<'a>, changes: &mut Changes) -> ReasoningFields<'a> {
    let mut encoded = vendor_fields(request, target, changes);
    // Bedrock's default output limit is low, so send the model's own limit whenever it is known.
    let is_known = target.info.max_output_tokens.is_some() || Family::of(target) == Family::Claude;
    if encoded.max_tokens.is_none() && is_known && !encoded.forbids_sampling {
        encoded.max_tokens = Some(target.default_limit(changes));
    }
    encoded
}

fn vendor_fields<'a>(request: &Request<'a>, target: &Target<'a>, changes: &mut Changes) -> ReasoningFields<'a> {
    let plain = |fields| ReasoningFields { fields, max_tokens: request.max_tokens, forbids_sampling: false };
    let Some(thinking) = request.thinking else { return plain(object! {}) };
    match Family::of(target) {
        Family::Claude => claude(request, target, changes),
        Family::OpenAi => plain(object! { "reasoning_effort": effort(thinking, "high", changes) }),
        _ if thinking.is_off() => plain(object! {}),
        Family::Nova if target.model.contains("nova-2") => {
            // At its highest effort Nova refuses an output limit and sampling settings.
            let most = if request.max_tokens.is_some() { "medium" } else { "high" };
            let effort = effort(thinking, most, changes);
            let config = object! { "type": "enabled", "maxReasoningEffort": effort };
            ReasoningFields { forbids_sampling: effort == "high", ..plain(object! { "reasoningConfig": config }) }
        }
        _ => {
            changes.dropped("thinking");
            plain(object! {})
        }
    }
}

fn claude<'a>(request: &Request<'a>, target: &Target<'a>, changes: &mut Changes) -> ReasoningFields<'a> {
    let limit = request.max_tokens.unwrap_or_else(|| target.default_limit(changes));
    let signed = request.signed_thinking(limit, target, changes);
    let fields = object! {
        "thinking": signed.map(|signed| signed.to_json(request.display, target)),
        "output_config": object! { "effort": signed.and_then(SignedThinking::effort) }.unless_empty(),
    };
    ReasoningFields { fields, max_tokens: Some(limit), forbids_sampling: signed.is_some_and(SignedThinking::is_on) }
}

/// Maps the requested effort to the nearest of `low`, `medium` and `most`.
fn effort(thinking: Thinking<'_>, most: &'static str, changes: &mut Changes) -> &'static str {
    let effort = match thinking.effort() {
        _ if thinking.is_off() => "low",
        Some("minimal" | "low") => "low",
        None | Some("medium") => "medium",
        Some(_) => most,
    };
    if thinking != Thinking::Effort(effort) {
        changes.set("reasoning_effort", effort);
    }
    effort
}
