//! Sends a target its own earlier reasoning, and removes signatures that other providers issued.

use std::mem;

use super::Fitter;
use crate::memory::CallPosition;
use crate::model::{Block, Part, Reasoning, Replay, Request, Role, Signature, Thinking, ThinkingDisplay, Turn};
use crate::wire::ids::stable_hash;

impl Fitter<'_> {
    pub(super) fn fit_reasoning(&mut self, request: &mut Request<'_>) -> CallPosition {
        let first_user_turn = request.turns.iter().find(|turn| turn.role == Role::User);
        let opening =
            first_user_turn.and_then(|turn| turn.parts().filter_map(Part::text).next_back()).unwrap_or_default();
        let mut position = CallPosition { conversation: stable_hash(&[opening.as_escaped()]), calls_before: 0 };
        for turn in request.turns.iter_mut().filter(|turn| turn.role == Role::Assistant) {
            self.restore(turn, position);
            position.calls_before += turn.calls().count() as u64;
            // Providers refuse reasoning that is not followed by any output.
            let last_output = turn.blocks.iter().rposition(|block| !is_reasoning(block));
            let end = if turn.calls().next().is_some() { usize::MAX } else { last_output.unwrap_or(0) };
            let mut positions = 0..;
            turn.blocks.retain_mut(|block| {
                let precedes_output = positions.next().is_some_and(|position| position < end);
                let Part::Reasoning(reasoning) = &mut block.part else { return true };
                let is_kept = precedes_output && self.keep_reasoning(reasoning);
                if !is_kept {
                    self.changes.dropped("reasoning");
                }
                is_kept
            });
        }
        if matches!(request.display, ThinkingDisplay::Summary(_)) && self.target.family().reasons_by_default {
            request.thinking.get_or_insert(Thinking::Auto);
        }
        if self.target.info.supports_reasoning == Some(false)
            && request.thinking.take().is_some_and(|thinking| !thinking.is_off())
        {
            self.changes.dropped("thinking");
        }
        position
    }

    /// Restores the signed reasoning that the client dropped, in place of any unsigned text that it kept.
    fn restore(&self, turn: &mut Turn<'_>, mut position: CallPosition) {
        let has_envelope = turn.parts().any(|part| matches!(part, Part::Reasoning(Reasoning { issuer: Some(_), .. })));
        if has_envelope || self.rules.replay == Replay::Nothing {
            return;
        }
        let recalled = turn.calls().map(|call| {
            let kept = self.issuer.saved_reasoning(call.id.as_escaped(), position);
            position.calls_before += 1;
            kept
        });
        let recalled: Vec<_> = recalled.collect();
        if recalled.iter().all(Option::is_none) {
            return;
        }
        let (mut recalled, mut rest) = (recalled.into_iter(), Vec::new());
        for block in mem::take(&mut turn.blocks).into_iter().filter(|block| !is_reasoning(block)) {
            let kept = if matches!(block.part, Part::Call(_)) { recalled.next().flatten() } else { None };
            for kept in kept.as_deref().unwrap_or_default() {
                let blocks = if kept.starts_turn { &mut turn.blocks } else { &mut rest };
                blocks.push(Part::Reasoning(kept.reasoning.clone()).into());
            }
            rest.push(block);
        }
        turn.blocks.append(&mut rest);
    }

    fn owns(&self, reasoning: &Reasoning<'_>) -> bool {
        let value = reasoning.signature.value.as_escaped();
        match reasoning.issuer {
            Some(issuer) => issuer == self.issuer.id,
            None => self.same_dialect && !value.is_empty() && !self.issuer.is_foreign(value),
        }
    }

    fn keep_reasoning(&mut self, reasoning: &mut Reasoning<'_>) -> bool {
        let is_signed = !reasoning.signature.value.is_empty();
        let is_own = self.owns(reasoning) && !(is_signed && self.target.plain_history);
        match self.rules.replay {
            Replay::Nothing => false,
            Replay::Signed => is_own && is_signed,
            Replay::Own => is_own,
            Replay::AnyText if is_own => true,
            Replay::AnyText => {
                reasoning.signature = Signature::default();
                if is_signed {
                    self.changes.dropped("signatures");
                }
                !reasoning.text.is_empty()
            }
        }
    }
}

fn is_reasoning(block: &Block<'_>) -> bool {
    matches!(block.part, Part::Reasoning(_))
}
