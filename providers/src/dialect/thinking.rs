//! Chooses the reasoning settings that a target accepts.

use super::Target;
use crate::catalog::ThinkingOff;
use crate::model::{Changes, Part, Request, Role, SignedThinking, Thinking, ThinkingDisplay, Turn};
use crate::wire::json::{Out, object};

impl<'a> Thinking<'a> {
    /// The effort level to send. "Off" becomes the model's lowest level, if its levels are known.
    pub(crate) fn effort_for(self, target: &Target<'a>, changes: &mut Changes) -> Option<&'a str> {
        let can_be_lowered = self == Self::Off && !target.family().efforts.is_empty();
        if self == Self::Off && !can_be_lowered {
            changes.dropped("thinking");
        }
        target.effort_name("reasoning_effort", self.effort().or(can_be_lowered.then_some("none"))?, changes)
    }
}

impl SignedThinking<'_> {
    /// The value of the Messages `thinking` field.
    pub fn to_json(self, display: ThinkingDisplay<'_>, target: &Target<'_>) -> Out<'static> {
        let display = match display {
            ThinkingDisplay::Hidden => Some("omitted"),
            _ if target.family().hides_thinking => Some("summarized"),
            // The model may hide its thinking by default even if its name matches no known family.
            ThinkingDisplay::Summary(_) if matches!(self, Self::Adaptive { .. }) => Some("summarized"),
            _ => None,
        };
        match self {
            Self::Off => object! { "type": "disabled" },
            Self::BetweenTools => object! { "type": "between_tools" },
            Self::Adaptive { .. } => object! { "type": "adaptive", "display": display },
            Self::Budget(tokens) => object! { "type": "enabled", "budget_tokens": tokens, "display": display },
        }
    }
}

impl<'a> Request<'a> {
    /// Chooses the thinking setting that fits the request and the output `limit`. `None` means omit the field.
    pub fn signed_thinking(&self, cap: u64, target: &Target<'a>, changes: &mut Changes) -> Option<SignedThinking<'a>> {
        let thinking = self.thinking?;
        if thinking.is_off() {
            return Some(match target.family().thinking_off {
                None | Some(ThinkingOff::Disabled) => SignedThinking::Off,
                Some(ThinkingOff::BetweenTools) => SignedThinking::BetweenTools,
                Some(ThinkingOff::Impossible) => {
                    SignedThinking::Adaptive { effort: target.effort_name("reasoning_effort", "none", changes) }
                }
            });
        }
        let is_prefilled = self.turns.last().is_some_and(|turn| turn.role == Role::Assistant);
        let fitted = if self.forces_a_call() || is_prefilled {
            None
        } else if target.info.adaptive_thinking == Some(true) {
            let effort = thinking.effort().map(|effort| if effort == "minimal" { "low" } else { effort });
            let effort = effort.and_then(|effort| target.effort_name("reasoning_effort", effort, changes));
            Some(SignedThinking::Adaptive { effort })
        } else if self.in_tool_loop_without_thinking() {
            None
        } else {
            let budget = thinking.budget_within(cap);
            if let Some(budget) = budget.filter(|budget| *budget != thinking.budget()) {
                changes.set("thinking_budget", budget);
            }
            budget.map(SignedThinking::Budget)
        };
        if fitted.is_none() {
            changes.dropped("thinking");
        }
        fitted
    }

    /// Thinking can't be switched on in the middle of a tool loop that began without it.
    fn in_tool_loop_without_thinking(&self) -> bool {
        let asks = |turn: &Turn<'_>| turn.role == Role::User && !matches!(turn.parts().next(), Some(Part::Result(_)));
        let this_loop = self.turns.iter().rev().take_while(|turn| !asks(turn));
        let opening = this_loop.filter(|turn| turn.role == Role::Assistant).last();
        opening.is_some_and(|turn| !matches!(turn.parts().next(), Some(Part::Reasoning(_))))
    }
}
