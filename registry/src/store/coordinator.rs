use std::{sync::Arc, time::Duration};

use futures_util::stream::BoxStream;
use serde::{Deserialize, Serialize};
use waypost_config::Per;

use super::{Day, Money, StoreFuture, WriterId};

pub trait Coordinator: Send + Sync {
    /// Checks every limit and reserves from each, atomically and in one round trip.
    fn reserve<'a>(&'a self, claim: &'a Claim) -> StoreFuture<'a, Decision>;

    /// Merges one process's state of a key. Its holds expire unless it keeps reporting them.
    fn report<'a>(&'a self, report: &'a Report) -> StoreFuture<'a, ()>;

    /// Stores a value for all replicas until `ttl` passes. If too many have the same `ttl`, the oldest is evicted.
    fn remember(&self, name: u64, value: u64, ttl: Duration) -> StoreFuture<'_, ()>;

    fn recall<'a>(&'a self, names: &'a [u64]) -> StoreFuture<'a, Vec<Option<u64>>>;

    /// Stores an answer for all replicas until `ttl` passes. The oldest are evicted to keep all within `max_bytes`.
    fn put_answer<'a>(
        &'a self,
        key: &'a [u8],
        answer: &'a [u8],
        ttl: Duration,
        max_bytes: usize,
    ) -> StoreFuture<'a, ()>;

    fn answer<'a>(&'a self, key: &'a [u8]) -> StoreFuture<'a, Option<Vec<u8>>>;

    /// A health check: one round trip that changes nothing.
    fn probe(&self) -> StoreFuture<'_, ()> {
        Box::pin(async move { self.recall(&[0]).await.map(drop) })
    }

    /// Publishes a message to every replica that is subscribed now, including this one.
    fn publish<'a>(&'a self, news: &'a str) -> StoreFuture<'a, ()>;

    /// Subscribes to `publish`. The stream never ends, but misses messages during an outage.
    fn subscribe(&self) -> BoxStream<'static, String>;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    pub rpm: Option<u32>,
    pub tpm: Option<u64>,
    pub concurrency: Option<u32>,
    pub budget: Option<(Money, Period)>,
}

/// The days that a budget covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Period {
    pub per: Per,
    pub first: Day,
    /// The first day after the period. `None` if it never ends.
    pub end: Option<Day>,
}

/// The quota reserved for a call in flight. `cost` is the most that the call can cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hold {
    pub id: u64,
    /// Whether it takes a concurrency slot. A request has one such hold, however many calls it makes.
    pub takes_slot: bool,
    pub cost: Money,
    /// Charged if the hold expires, since the provider still bills the call. Refunded if its process reports again.
    pub crash_cost: Money,
}

/// A request for quota, which a [`Decision`] grants or refuses.
pub struct Claim {
    pub key: Arc<str>,
    pub limits: Limits,
    pub writer: WriterId,
    pub hold: Hold,
    /// How much of the hold must fit in the budget beside other holds: its cost, less the overshoot that is allowed.
    pub margin: Money,
    pub tokens: u64,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Request,
    /// A further call or side call of an admitted request. Only the budget applies.
    Renewal,
    /// Reserves nothing, and checks only the budget and the request rate.
    Peek,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decision {
    /// `None` if the claim was granted.
    pub exceeded: Option<LimitExceeded>,
    pub rate_status: RateLimitStatus,
    /// The budget, less what is spent. 0 for a key without one.
    pub left: Money,
}

/// The limit that a claim exceeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitExceeded {
    Requests,
    Tokens,
    Concurrency,
    /// The budget is spent.
    Budget,
    /// Money remains, but requests in flight may use it all, or their processes have yet to report.
    Unsettled,
    /// The coordinator does not know the period's spending yet. A [`Report`] with `stored` supplies it.
    Unseeded,
}

/// The time until each rate limit's token bucket is full again. A bucket holds one minute's allowance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RateLimitStatus {
    pub requests_full_in: Duration,
    pub tokens_full_in: Duration,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ReportKind {
    Routine,
    /// Another process reports for a dead one, so the charge for its expired holds is not refunded.
    ForDeadWriter,
    /// The writer was wrongly considered dead. Its own total replaces the estimate, even if that was higher.
    Correction,
}

pub struct Report {
    pub key: Arc<str>,
    pub limits: Limits,
    pub writer: WriterId,
    pub kind: ReportKind,
    /// All that this writer has spent in the budget's period.
    pub spent: Money,
    /// Each writer's spending in the period, according to the database.
    pub stored: Option<Vec<(WriterId, Money)>>,
    pub live: Vec<Hold>,
    pub released: Vec<Hold>,
    /// Tokens used less tokens claimed, since the last report.
    pub token_correction: i64,
    /// This process's view of the buckets. The coordinator uses it only if it has lost its own.
    pub rate_status: RateLimitStatus,
}
