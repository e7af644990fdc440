use std::{sync::Arc, time::Duration};

use futures_util::stream::BoxStream;
use serde::{Deserialize, Serialize};
use waypost_config::Per;

use super::{Day, Money, Stored, WriterId};

pub trait Coordinator: Send + Sync {
    /// Checks every limit and takes from each, all or nothing, in one round trip.
    fn reserve<'a>(&'a self, claim: &'a Claim) -> Stored<'a, Verdict>;

    /// Takes in what a process knows of a key. Its holds lapse unless it goes on reporting them.
    fn report<'a>(&'a self, report: &'a Report) -> Stored<'a, ()>;

    /// Small values that every replica should see, for a while. Only so many of each lifetime are kept.
    fn remember(&self, name: u64, value: u64, ttl: Duration) -> Stored<'_, ()>;

    fn recall<'a>(&'a self, names: &'a [u64]) -> Stored<'a, Vec<Option<u64>>>;

    /// One round trip that changes nothing.
    fn probe(&self) -> Stored<'_, ()> {
        Box::pin(async move { self.recall(&[0]).await.map(drop) })
    }

    /// Tells every replica that is listening now, this one too.
    fn announce<'a>(&'a self, news: &'a str) -> Stored<'a, ()>;

    /// It never ends, but misses what is announced during an outage.
    fn news(&self) -> BoxStream<'static, String>;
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
    /// The first day after it.
    pub end: Option<Day>,
}

/// A call in flight, and the most that it can cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hold {
    pub id: u64,
    /// It counts against the concurrency cap. A request has one such, however many calls it makes.
    pub is_place: bool,
    pub cost: Money,
    /// What is charged if it lapses, unless its process is heard from again: the provider will still want paying.
    pub likely_cost: Money,
}

pub struct Claim {
    pub key: Arc<str>,
    pub limits: Limits,
    pub writer: WriterId,
    pub hold: Hold,
    /// The part of the hold that must fit in the budget beside other holds. The rest is an ordinary call's cost.
    pub margin: Money,
    pub tokens: u64,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Request,
    /// Another call for a request that is already in, or on its behalf, so only the budget counts it.
    Renewal,
    /// Takes nothing, and asks only whether the budget is spent or the request rate used up.
    Peek,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// `None` if the claim was granted.
    pub shortage: Option<Shortage>,
    pub standing: Standing,
    /// The budget, less what is spent. 0 for a key without one.
    pub left: Money,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    Requests,
    Tokens,
    Concurrency,
    /// The budget is spent.
    Budget,
    /// Money remains, but requests in flight may use it all, or their processes have yet to report.
    Unsettled,
    /// The period's spending is not known. A report with `stored` tells it.
    Unseeded,
}

/// A rate is a bucket that holds a minute's worth. These say how long until each is full again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    pub requests_full_in: Duration,
    pub tokens_full_in: Duration,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ReportKind {
    Routine,
    /// Another process reports for a dead one, so the charge for its expired holds is not refunded.
    ForDeadWriter,
    /// The writer was wrongly taken for dead. Its own total replaces the estimate, even if that was higher.
    Correction,
}

pub struct Report {
    pub key: Arc<str>,
    pub limits: Limits,
    pub writer: WriterId,
    pub kind: ReportKind,
    /// All that this writer has spent in the budget's period.
    pub spent: Money,
    /// What the database says that each writer has spent in it.
    pub stored: Option<Vec<(WriterId, Money)>>,
    pub live: Vec<Hold>,
    pub released: Vec<Hold>,
    /// Tokens used less tokens claimed, since the last report.
    pub token_correction: i64,
    /// The last standing that this process saw, as of now. It counts only after the coordinator lost its own.
    pub standing: Standing,
}
