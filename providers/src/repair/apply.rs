//! Applies repairs to a request body, and lists the changes.

use std::borrow::Cow;

use serde_json::Number;

use super::settings::{Kind, Setting};
use super::{Action, Repair, RepairContext, StopSequences, settings};
use crate::model::{Changes, Thinking};
use crate::wire::json::{Edits, Json, Out, object};

/// The highest minimum output limit of any provider. Raising a limit to this costs almost nothing.
const NEGLIGIBLE_TOKENS: f64 = 16.0;

pub(super) struct Applied {
    pub body: Vec<u8>,
    pub changes: Vec<Cow<'static, str>>,
    pub stops: Option<StopSequences>,
}

/// The combined effect of all repairs on one setting.
#[derive(Default)]
struct RepairResult<'a> {
    is_dropped: bool,
    key: Option<&'a str>,
    number: Option<&'a Number>,
    level: Option<&'a str>,
    thinking: Option<&'a Action>,
}

/// `None` if no repair changes anything.
pub(super) fn apply<'a>(root: Json<'a>, repairs: &[&'a Repair], context: RepairContext<'_>) -> Option<Applied> {
    if repairs.is_empty() {
        return None;
    }
    let (mut edits, mut changes, mut stops, mut emulated) = (Edits::default(), Changes::default(), None, None);
    let all = settings::settings(root);
    let outcomes: Vec<_> = all.iter().map(|setting| (setting, outcome(setting, repairs, context))).collect();
    let limit = outcomes.iter().find(|(setting, _)| setting.kind == Kind::OutputLimit);
    let lowered_limit = limit.and_then(|(_, outcome)| outcome.number?.as_u64());
    let limit = lowered_limit.or(limit.and_then(|(setting, _)| setting.value.u64()));

    for (setting, outcome) in &outcomes {
        let (Setting { holder, key, value, .. }, name) = (setting, settings::public_name(&setting.path));
        if outcome.is_dropped {
            let has_stops = setting.kind == Kind::Stop && !value.is_empty();
            if has_stops && context.inbound.client_api().info().stop_field.is_some() {
                let Some(sequences) = StopSequences::of(context.inbound, *value) else { continue };
                (stops, emulated) = (Some(sequences), Some(format!("emulated:{name}").into()));
            } else {
                changes.dropped(&name);
            }
            edits.remove(*holder, key);
        } else if let Some(form) = outcome.thinking {
            let budget = Thinking::Auto.budget_within(limit.unwrap_or(u64::MAX));
            let thinking = match (form, budget) {
                (Action::AdaptiveThinking, _) => object! { "type": "adaptive", "display": value.get("display").some() },
                (_, Some(budget)) => object! { "type": "enabled", "budget_tokens": budget },
                (_, None) => object! { "type": "disabled" },
            };
            edits.replace(*value, thinking);
            changes.rewrote(&name);
        } else if let Some(level) = outcome.level {
            edits.replace(*value, level);
            changes.set(&name, level.to_ascii_lowercase());
        } else if outcome.number.is_some() || outcome.key.is_some() {
            let new = outcome.number.map_or(Out::from(*value), |number| Out::Raw(number.to_string().into()));
            if let Some(renamed) = outcome.key {
                edits.remove(*holder, key);
                changes.rewrote(&name);
                edits.set(*holder, renamed, new);
            } else {
                edits.replace(*value, new);
            }
            outcome.number.into_iter().for_each(|number| changes.set(&name, number));
        } else if let Some((budget, limit)) = value.u64().zip(lowered_limit).filter(|_| *key == "budget_tokens")
            && let Some(fitted) = Thinking::Budget(budget).budget_within(limit).filter(|fitted| *fitted != budget)
        {
            // Thinking must leave room for an answer within the new limit.
            edits.replace(*value, fitted);
            changes.set("thinking_budget", fitted);
        }
    }
    for hint in repairs.iter().filter_map(|repair| repair.path.strip_prefix("*.")) {
        settings::with_hint(root, hint, &mut |holder| {
            edits.remove(holder, hint);
            changes.dropped(hint);
        });
    }
    let changes = changes.into_tokens().into_iter().chain(emulated).collect();
    (!edits.is_empty()).then(|| Applied { body: edits.apply(root), changes, stops })
}

fn outcome<'a>(setting: &Setting<'a>, repairs: &[&'a Repair], context: RepairContext<'_>) -> RepairResult<'a> {
    let is_guarded = setting.kind == Kind::OutputLimit && context.keeps_limit;
    let mut outcome = RepairResult::default();
    for repair in repairs {
        // A repair that was found after a rename refers to the setting by its new name.
        if repair.path != setting.path && Some(&*repair.path) != outcome.key {
            continue;
        }
        let number = outcome.number.map_or(setting.value.f64(), Number::as_f64);
        let form = setting.value.get("type");
        match &repair.action {
            Action::Drop => outcome.is_dropped |= !is_guarded && setting.can_be_dropped(),
            // A rename back to the original name means that the provider accepts neither.
            Action::Rename(key) if key == setting.key => outcome.is_dropped |= !is_guarded,
            Action::Rename(key) => outcome.key = Some(key),
            Action::AtMost(bound) if number > bound.as_f64() => outcome.number = Some(bound),
            Action::AtLeast(bound) if number.is_some() && number < bound.as_f64() => {
                if !is_guarded || bound.as_f64() <= Some(NEGLIGIBLE_TOKENS) {
                    outcome.number = Some(bound);
                }
            }
            Action::Replace { from, to } if outcome.level.unwrap_or(setting.value.tag()) == from => {
                outcome.level = Some(to);
            }
            Action::AdaptiveThinking if form.is("enabled") => outcome.thinking = Some(&repair.action),
            Action::BudgetThinking if form.is("adaptive") => outcome.thinking = Some(&repair.action),
            // If the other form of thinking was already tried, the model accepts neither.
            Action::AdaptiveThinking | Action::BudgetThinking => outcome.is_dropped |= outcome.thinking.is_some(),
            Action::AtMost(_) | Action::AtLeast(_) | Action::Replace { .. } => {}
        }
    }
    outcome
}
