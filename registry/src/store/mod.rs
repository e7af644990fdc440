//! State that outlives a request.
//!
//! A [`Database`] keeps durable data: the ledger, issued keys, and other small documents. A [`Coordinator`] keeps the
//! live state that replicas share. All of that can be rebuilt from the replicas and the database.

mod audit;
mod coordinator;
mod database;
mod lease;
mod ledger;
mod money;
mod search;

use std::sync::Arc;

pub use audit::{AuditEvent, AuditQuery};
pub use coordinator::{
    Claim, Coordinator, Decision, Hold, LimitExceeded, Limits, Period, Purpose, RateLimitStatus, Report, ReportKind,
};
pub use database::{Database, Document};
use futures_util::future::BoxFuture;
pub use lease::BudgetLease;
pub use ledger::{Batch, Day, Dimension, Entry, SHARED_ACCOUNTS, Totals, UsageQuery, WriterId};
pub use money::Money;
pub use search::{EntryQuery, Page, Position};

/// The message must not contain a URL or a password.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

/// The result of a store call. Each store enforces its own timeout, so callers need none.
pub type StoreFuture<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// Makes a store from its URL. It connects on first use, and again after an outage, so it fails only on a bad URL.
pub type Opener<T> = fn(&str) -> Result<Arc<T>, StoreError>;

pub fn unix_millis() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis().try_into().unwrap_or(i64::MAX))
}
