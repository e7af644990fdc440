//! The ledger's entries, totals and queries.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use waypost_providers::Usage;

use super::Money;

/// Identifies one run of one process. Totals are kept per writer, which makes writing or reporting them idempotent.
pub type WriterId = i64;

/// How the names of a team's and an end user's account start. No key's name can start so.
pub const SHARED_ACCOUNTS: [&str; 2] = ["team/", "user/"];

/// Days since 1970, in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct Day(pub i32);

impl Day {
    pub const MILLIS: i64 = 24 * 60 * 60 * 1000;

    pub fn of(unix_millis: i64) -> Self {
        Self(unix_millis.div_euclid(Self::MILLIS) as i32)
    }
}

/// One request. A name that does not apply is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    pub request_id: String,
    /// When the request ended.
    pub unix_millis: i64,
    /// The caller key's name, `operator` or `anonymous`.
    pub key: Arc<str>,
    pub team: Arc<str>,
    pub route: Arc<str>,
    /// The end user.
    pub user: Arc<str>,
    /// Sorted, and separated by commas.
    pub tags: Arc<str>,
    /// Whether the daily totals count it under the user and tag `other`, because the day has too many of them.
    pub has_surplus_labels: bool,
    /// The shared accounts that pay for it too. They are not stored with the entry.
    pub accounts: Vec<Arc<str>>,
    pub surface: Arc<str>,
    pub task: Arc<str>,
    /// The plugin that made the call. `purpose` is the reason that it gave.
    pub plugin: Arc<str>,
    pub purpose: String,
    pub api: Arc<str>,
    /// The provider that answered, or else the last one called.
    pub provider: Arc<str>,
    pub model: Arc<str>,
    /// `ok`, `cached`, `refused`, `failed`, `broken` or `cancelled`.
    pub outcome: Arc<str>,
    pub status: Option<u16>,
    /// The number of upstream calls.
    pub attempts: u32,
    /// The attempt log as a JSON array. `None` for a single successful attempt with no provider request id.
    pub trail: Option<String>,
    pub usage: Usage,
    /// The provider reported no usage, or only a part.
    pub estimated: bool,
    /// `None` where tokens were used at an unknown price.
    pub cost: Option<Money>,
    pub duration_ms: u32,
    pub first_token_ms: Option<u32>,
    /// The request's body, if the operator asked for it to be kept.
    pub prompt: Option<String>,
}

pub struct Batch {
    pub writer: WriterId,
    /// Increases with each batch. A database ignores a batch that is not newer than the writer's last.
    pub sequence: i64,
    /// The dead process whose totals the entries are added to, if they are not the writer's own.
    pub on_behalf_of: Option<WriterId>,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Dimension {
    Day,
    Key,
    Surface,
    Task,
    Plugin,
    Provider,
    Model,
    Team,
    Route,
    User,
    Tag,
}

#[derive(Clone, Debug, Default)]
pub struct UsageQuery {
    /// `since` and `until` are both inclusive.
    pub since: Option<Day>,
    pub until: Option<Day>,
    pub key: Option<String>,
    pub team: Option<String>,
    pub route: Option<String>,
    pub user: Option<String>,
    pub tag: Option<String>,
    pub group_by: Vec<Dimension>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub requests: u64,
    /// Requests that were neither `ok` nor `cached`.
    pub failed: u64,
    pub estimated: u64,
    pub unpriced: u64,
    pub usage: Usage,
    pub cost: Money,
}

impl Totals {
    pub fn of(entry: &Entry) -> Self {
        Self {
            requests: 1,
            failed: (!matches!(&*entry.outcome, "ok" | "cached")).into(),
            estimated: entry.estimated.into(),
            unpriced: entry.cost.is_none().into(),
            usage: entry.usage,
            cost: entry.cost.unwrap_or_default(),
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.usage.add(&other.usage);
        for (count, more) in [
            (&mut self.requests, other.requests),
            (&mut self.failed, other.failed),
            (&mut self.estimated, other.estimated),
            (&mut self.unpriced, other.unpriced),
        ] {
            *count = count.saturating_add(more);
        }
        self.cost += other.cost;
    }
}

impl Entry {
    /// Whether usage reports count it. They leave out what Waypost refused, and a crash's charge to a shared account,
    /// which may be for the same calls as its charge to a key.
    pub fn is_usage(&self) -> bool {
        &*self.outcome != "refused" && !SHARED_ACCOUNTS.iter().any(|prefix| self.key.starts_with(prefix))
    }
}
