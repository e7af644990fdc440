//! The `limits` of a target and of its provider. They are counted as a key's are, so replicas share them.

use std::sync::Arc;

use tokio::sync::Notify;
use waypost_auth::{QuotaError, Reservation};
use waypost_config::CapacityLimits;
use waypost_registry::store::{LimitExceeded, Limits, Money};

use super::{Load, NoRoom, TargetLoad};
use crate::plan::Target;

/// One call's share of the configured limits. Dropping it gives back the slots, and the tokens that were not used.
pub(super) struct Reserved {
    reservations: Vec<Reservation>,
    /// Holds the queue of the requests that wait for the provider as a whole.
    provider: Option<Arc<TargetLoad>>,
}

impl Reserved {
    pub(super) fn release(self, used_tokens: u64) {
        self.reservations.into_iter().for_each(|reservation| drop(reservation.settle(used_tokens, Money(0))));
        if let Some(provider) = self.provider {
            provider.lock().queue.wake_head();
        }
    }
}

impl Load {
    pub(super) async fn reserve(
        &self,
        target: &Target,
        tokens: u64,
        waiter: Option<&Arc<Notify>>,
    ) -> Result<Box<Reserved>, NoRoom> {
        let (provider_id, provider_limits) = (target.provider.stable_id(), target.provider.settings.limits);
        let provider = provider_limits.is_set().then(|| self.record(provider_id));
        if let Some(provider) = &provider {
            provider.lock().check(0, waiter).map_err(|full| NoRoom { is_providers: true, ..full })?;
        }
        let mut reserved = Box::new(Reserved { reservations: Vec::new(), provider });
        let Some(quotas) = &self.quotas else { return Ok(reserved) };

        // A request that was counted against `rpm` can't be given back, so those limits come last.
        let owners = [(target.stable_id(), target.limits, false), (provider_id, provider_limits, true)];
        let usage =
            owners.map(|(id, limits, is_providers)| ("use", id, CapacityLimits { rpm: None, ..limits }, is_providers));
        let rates = owners.map(|(id, CapacityLimits { rpm, .. }, is_providers)| {
            ("rpm", id, CapacityLimits { rpm, ..CapacityLimits::default() }, is_providers)
        });
        for (kind, id, limits, is_providers) in usage.into_iter().chain(rates).filter(|claim| claim.2.is_set()) {
            let CapacityLimits { concurrency, rpm, tpm } = limits;
            let limits = Limits { concurrency, rpm, tpm: tpm.map(u64::from), budget: None };
            let name = format!("target:{id:016x}:{kind}").into();
            let reservation = quotas.reserve_capacity(&name, limits, tokens).await;
            reserved.reservations.push(reservation.map_err(|error| NoRoom { is_providers, ..no_room(&error) })?);
        }
        Ok(reserved)
    }
}

fn no_room(error: &QuotaError) -> NoRoom {
    let wait = error.error().retry_after.unwrap_or_default();
    match error {
        QuotaError::Exceeded { exceeded: LimitExceeded::Requests, .. } => NoRoom::new("it is at its `rpm` limit", wait),
        // A call in flight may give back tokens that it did not use, but rarely many.
        QuotaError::Exceeded { exceeded: LimitExceeded::Tokens, .. } => NoRoom::new("it is at its `tpm` limit", wait),
        _ => NoRoom::new("it is at its `concurrency` limit", Default::default()),
    }
}
