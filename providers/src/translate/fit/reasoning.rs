//! Gives a target its own reasoning back, and nobody else's signatures.

use std::mem;

use super::Fitter;
use crate::{
    memory::Place,
    model::{Block, Part, Reasoning, Replay, Request, Role, Signature, Thinking, ThinkingDisplay, Turn},
    wire::ids::stable_hash,
};

impl Fitter<'_> {
    pub(super) fn fit_reasoning(&mut self, request: &mut Request<'_>) -> Place {
        let asked = request.turns.iter().find(|turn| turn.role == Role::User);
        let opening = asked.and_then(|turn| turn.parts().filter_map(Part::text).next_back()).unwrap_or_default();
        let mut place = Place { conversation: stable_hash(&[opening.as_escaped()]), calls_before: 0 };
        for turn in request.turns.iter_mut().filter(|turn| turn.role == Role::Assistant) {
            self.restore(turn, place);
            place.calls_before += turn.calls().count() as u64;
            // Reasoning that led to nothing is refused.
            let last_deed = turn.blocks.iter().rposition(|block| !is_reasoning(block));
            let end = if turn.calls().next().is_some() { usize::MAX } else { last_deed.unwrap_or(0) };
            let mut positions = 0..;
            turn.blocks.retain_mut(|block| {
                let led_somewhere = positions.next().is_some_and(|position| position < end);
                let Part::Reasoning(reasoning) = &mut block.part else { return true };
                let is_kept = led_somewhere && self.admit(reasoning);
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
        place
    }

    /// Puts back what the client left out, in place of any bare text that it kept.
    fn restore(&self, turn: &mut Turn<'_>, mut place: Place) {
        let has_envelope = turn.parts().any(|part| matches!(part, Part::Reasoning(Reasoning { issuer: Some(_), .. })));
        if has_envelope || self.rules.replay == Replay::Nothing {
            return;
        }
        let recalled = turn.calls().map(|call| {
            let kept = self.issuer.recall(call.id.as_escaped(), place);
            place.calls_before += 1;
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
                let blocks = if kept.leads { &mut turn.blocks } else { &mut rest };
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
            None => self.same_dialect && !value.is_empty() && !self.issuer.disowns(value),
        }
    }

    fn admit(&mut self, reasoning: &mut Reasoning<'_>) -> bool {
        let is_signed = !reasoning.signature.value.is_empty();
        let is_own = self.owns(reasoning) && !(is_signed && self.target.cautious);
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
