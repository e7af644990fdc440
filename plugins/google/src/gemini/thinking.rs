//! Encodes `thinkingConfig`: a token budget up to Gemini 2.5, and a level for later models.

use waypost_providers::model::{Request, Thinking, ThinkingDisplay};
use waypost_providers::{Changes, Target, json::Out, object};

use super::Family;

pub(super) fn config<'a>(request: &Request<'a>, target: &Target<'a>, changes: &mut Changes) -> Out<'a> {
    let Some(thinking) = request.thinking else { return Out::Absent };
    if target.family().info.supports_reasoning == Some(false) {
        if !thinking.is_off() {
            changes.dropped("thinking");
        }
        return Out::Absent;
    }
    let is_shown = !thinking.is_off() && request.display != ThinkingDisplay::Hidden;
    let config = object! { "includeThoughts": is_shown.then_some(true) };
    match (Family::of(target), thinking) {
        (Family::Two | Family::Unknown, Thinking::Auto) => config.with("thinkingBudget", Out::Raw("-1".into())),
        (Family::Two | Family::Unknown, _) => {
            config.with("thinkingBudget", budget(thinking, request.max_tokens, target.model, changes))
        }
        (Family::Three, Thinking::Auto) => config.unless_empty(),
        (family, _) => config.with("thinkingLevel", level(thinking, family, target, changes)).unless_empty(),
    }
}

fn budget(thinking: Thinking<'_>, limit: Option<u64>, model: &str, changes: &mut Changes) -> u64 {
    let asked = thinking.budget();
    let (least, most) = match model {
        _ if model.contains("-pro") => (128, 32768),
        _ if model.contains("-lite") && asked > 0 => (512, 24576),
        _ => (0, 24576),
    };
    // Thinking counts against the output limit, so the budget must leave room for the answer.
    let room = limit.filter(|limit| *limit <= asked).map_or(asked, |limit| limit - limit / 4);
    let budget = room.clamp(least, most);
    if budget != asked {
        changes.set("thinking_budget", budget);
    }
    budget
}

/// These models cannot stop thinking, so "off" becomes the model's lowest level.
fn level<'a>(thinking: Thinking<'a>, family: Family, target: &Target<'a>, changes: &mut Changes) -> Option<&'a str> {
    let least = thinking.is_off() || thinking.effort() == Some("minimal");
    let level = match thinking.effort() {
        _ if least => "minimal",
        Some(level @ ("low" | "medium")) if family == Family::Three => level,
        _ => "high",
    };
    let sent = target.quirks.effort_name(target.family().nearest_effort(level));
    match sent {
        Some(sent) if thinking == Thinking::Effort(sent) => {}
        Some(sent) => changes.set("reasoning_effort", sent),
        None => changes.dropped("reasoning_effort"),
    }
    sent
}
