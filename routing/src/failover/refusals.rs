//! When a refusal is the caller's own fault, and which targets may be asked after one.
//!
//! A refusal that we don't recognize may be one provider's quirk, so the next is asked. Once two providers have
//! refused, more would most likely only repeat them.

use waypost_providers::{Failure, FailureKind, RefusalCause};

use crate::{
    failover::{
        Run,
        log::{Attempt, AttemptLog},
    },
    plan::Target,
};

impl AttemptLog {
    /// The refusals that no repair followed, each with its place among the attempts.
    pub(super) fn refusals(&self) -> impl Iterator<Item = (usize, &Attempt, &Failure)> {
        self.attempts.iter().enumerate().filter(|(_, attempt)| !attempt.was_repaired).filter_map(|(at, attempt)| {
            Some((at, attempt, attempt.failure.as_ref().filter(|failure| failure.kind.is_refusal())?))
        })
    }
}

impl Run<'_> {
    /// Whether this refusal ends the request, whatever targets are left.
    pub(super) fn is_final(&self, failure: &Failure) -> bool {
        match failure.cause() {
            RefusalCause::ContentPolicy => !self.content_policy_fallback,
            // The request for the rest of an answer is ours, so another target may well take it.
            RefusalCause::MissingState => self.splice.is_none(),
            RefusalCause::Incapable | RefusalCause::Unknown => false,
        }
    }

    /// Whether two providers have refused the request, so that this target need not be asked.
    pub(super) fn is_refused_twice(&self, target: &Target) -> bool {
        let unexplained = || self.log.refusals().filter(|(.., failure)| failure.cause() == RefusalCause::Unknown);
        let mut providers = unexplained().map(|(_, attempt, _)| &attempt.target.provider.id);
        let has_two = providers.next().is_some_and(|first| providers.any(|other| other != first));
        if !has_two || self.splice.is_some() {
            return false;
        }
        // If all who refused got a translation, the fault may be ours, and a target that needs none is still asked.
        let api = self.inbound.api();
        let is_native = |it: &Target| it.client().is_ok_and(|client| client.api_mode(api, &it.model) == api.api_mode());
        !is_native(target) || unexplained().any(|(_, attempt, _)| is_native(&attempt.target))
    }

    /// Fails for a target that would answer without the state that the request continues.
    ///
    /// The state is taken to be with the provider that began the answer, or else with the first that can be sent the
    /// request. One that is known not to have issued the state's id can't.
    pub(super) fn check_held_state(&self, target: &Target, targets: &[Target]) -> Result<(), Failure> {
        let Some(field) = self.inbound.held_state() else { return Ok(()) };
        let began = self.log.attempts.iter().find(|attempt| attempt.progress.committed);
        match began.map(|attempt| &attempt.target).or_else(|| targets.iter().find(|it| self.can_be_sent_to(it))) {
            Some(holder) if holder.provider.id != target.provider.id => {
                let message = format!("`{field:.64}` continues state that {} holds", holder.provider.id);
                Err(Failure::new(FailureKind::Unsupported, message))
            }
            _ => Ok(()),
        }
    }
}
