//! Decides which targets may still be tried after a provider has refused the request.
//!
//! A refusal that we don't recognize may be one provider's quirk, so the next target is tried. Once two providers have
//! refused, the request itself is most likely wrong, and further targets are skipped.

use waypost_providers::{Failure, FailureKind, RefusalCause};

use super::log::{Attempt, AttemptLog};
use super::{Run, attempt::TargetCall};
use crate::plan::Target;

impl AttemptLog {
    /// The refusals that no repair followed, each with the index of its attempt.
    pub(super) fn refusals(&self) -> impl Iterator<Item = (usize, &Attempt, &Failure)> {
        self.attempts.iter().enumerate().filter(|(_, attempt)| !attempt.was_repaired).filter_map(|(at, attempt)| {
            Some((at, attempt, attempt.failure.as_ref().filter(|failure| failure.kind.is_refusal())?))
        })
    }
}

impl Run<'_> {
    /// Whether this refusal ends the request, even if targets are left.
    pub(super) fn is_final(self, failure: &Failure) -> bool {
        match failure.cause() {
            RefusalCause::ContentPolicy => !self.input.plan.route.content_policy_fallback,
            // When resuming, Waypost wrote the request, so the refusal is not the caller's fault.
            RefusalCause::MissingState => self.resumer.is_none(),
            RefusalCause::Incapable | RefusalCause::Unknown => false,
        }
    }

    /// Whether this target can be skipped because two providers have already refused the request.
    pub(super) fn is_refused_twice(self, target: &Target, log: &AttemptLog) -> bool {
        let unexplained = || log.refusals().filter(|(.., failure)| failure.cause() == RefusalCause::Unknown);
        let mut providers = unexplained().map(|(_, attempt, _)| &attempt.target.provider.id);
        let has_two = providers.next().is_some_and(|first| providers.any(|other| other != first));
        if !has_two || self.resumer.is_some() {
            return false;
        }
        // If only translated requests were refused, our translation may be wrong. So a native target is still tried.
        let api = self.input.inbound.api();
        let is_native = |it: &Target| it.client().is_ok_and(|client| client.api_mode(api, &it.model) == api.api_mode());
        !is_native(target) || unexplained().any(|(_, attempt, _)| is_native(&attempt.target))
    }

    /// Fails if the request continues state that another provider stores, such as a `previous_response_id`.
    ///
    /// The state is assumed to be at the provider that began the answer, or else the first that accepts the request.
    pub(super) fn check_provider_state(self, target: &Target, all: &[Target], log: &AttemptLog) -> Result<(), Failure> {
        let Some(field) = self.input.inbound.provider_state_field() else { return Ok(()) };
        let can_take = |target: &&Target| {
            let Ok(client) = target.client() else { return false };
            let call = TargetCall { run: self, target, client, rewritten: Ok(None) };
            log.attempts.iter().any(|attempt| attempt.was_called() && attempt.target.is_same(target))
                || client.credentials.iter().any(|credential| call.build(credential, false, None).is_ok())
        };
        let began = log.attempts.iter().find(|attempt| attempt.progress.committed);
        match began.map(|attempt| &attempt.target).or_else(|| all.iter().find(can_take)) {
            Some(holder) if holder.provider.id != target.provider.id => {
                let message = format!("`{field:.64}` continues state that {} holds", holder.provider.id);
                Err(Failure::new(FailureKind::Unsupported, message))
            }
            _ => Ok(()),
        }
    }
}
