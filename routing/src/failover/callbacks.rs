//! How failover calls back into the request pipeline.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use waypost_auth::Reservation;
use waypost_providers::{ApiError, Failure, Inbound};
use waypost_registry::store::Money;

use crate::{failover::log::Attempt, plan::Target};

/// The methods are listed in the order in which they are called. Several attempts may be in flight at once.
pub trait FailoverCallbacks: Send + Sync {
    /// Returns another form of the request for this target, if it needs one. An error skips the target.
    fn prepare<'a>(
        &'a self,
        target: &'a Target,
        request: &'a Inbound,
    ) -> BoxFuture<'a, Result<Option<Arc<Rewritten>>, Failure>>;

    /// Reserves budget for one attempt, if the caller has a key. An error ends the failover, and goes to the client.
    fn acquire(&self) -> BoxFuture<'_, Result<Option<BudgetShare>, ApiError>>;

    /// An attempt is about to be sent, or its target was skipped.
    fn begin(&self, attempt: &Attempt, earlier: &[Attempt]);

    /// An attempt is over, and its cost is known. Called exactly once for each, with what `acquire` gave it.
    fn finish(&self, attempt: &Attempt, earlier: &[Attempt], budget: Option<BudgetShare>);
}

pub struct Rewritten {
    pub request: Inbound,
    /// How the change is reported to the client.
    pub change: &'static str,
}

/// A reservation that one attempt owns at a time.
pub struct BudgetShare {
    pub reservation: Reservation,
    /// The cost of all the attempts that have owned it.
    pub spent: Money,
}
