//! State that outlives a request.
//!
//! A [`Database`] keeps what must last: the ledger, issued keys, and other small documents. A [`Coordinator`] keeps
//! what replicas must agree on at once. All that it holds can be rebuilt from them and from the database.

mod coordinator;
mod database;
mod lease;
mod ledger;
mod money;

use std::sync::Arc;

pub use coordinator::{
    Claim, Coordinator, Hold, Limits, Period, Purpose, Report, ReportKind, Shortage, Standing, Verdict,
};
pub use database::{Database, Document};
use futures_util::future::BoxFuture;
pub use lease::BudgetLease;
pub use ledger::{Batch, Day, Dimension, Entry, Totals, UsageQuery, WriterId};
pub use money::Money;

/// Never holds a URL or a password.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

/// Every call ends by itself, with an error if the store is slow.
pub type Stored<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// Makes a store from its URL. It connects on first use, and again after an outage, so it fails only on a bad URL.
pub type Opener<T> = fn(&str) -> Result<Arc<T>, StoreError>;

pub fn unix_millis() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis().try_into().unwrap_or(i64::MAX))
}
