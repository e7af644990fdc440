//! The documents that jobs keep in the database.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waypost_registry::store::StoreError;
pub(crate) use waypost_support::documents::{Store, get, permanent, read};

/// A [`Spec`](crate::job::Spec) for each added job.
pub(crate) const JOBS: &str = "cron_jobs";
/// When each paused job was paused.
pub(crate) const PAUSES: &str = "cron_pauses";
/// The "mark" of each job and schedule: the time up to which every due run has been claimed or skipped.
pub(crate) const MARKS: &str = "cron_marks";
/// For each running job, the id of the run that holds its lease.
pub(crate) const LEASES: &str = "cron_leases";
/// Each persistent agent's count of cycles, and its latest entries.
pub(crate) const JOURNALS: &str = "cron_journals";

/// The collection that holds a job's [`Run`]s, whose names sort by due time.
pub(crate) fn runs_of(job: &str) -> String {
    format!("cron_runs:{job}")
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Run {
    pub(crate) id: String,
    pub(crate) status: Status,
    pub(crate) cycle: Option<u64>,
    pub(crate) due: Timestamp,
    pub(crate) started: Timestamp,
    pub(crate) ended: Option<Timestamp>,
    pub(crate) provider: Option<Arc<str>>,
    pub(crate) model: Option<Arc<str>>,
    /// How each model call was routed, and what was changed in it. Consecutive duplicates are left out.
    #[serde(default)]
    pub(crate) routes: Vec<String>,
    pub(crate) cost_usd: Option<f64>,
    pub(crate) output: String,
    pub(crate) error: Option<String>,
}

impl Run {
    pub(crate) fn name(&self) -> String {
        format!("{:015}", self.due.as_millisecond())
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    #[default]
    Running,
    Ok,
    Failed,
    /// The model answered, but delivery to at least one destination failed.
    Undelivered,
    Interrupted,
}

/// Deletes all but the last `count` documents, in name order.
pub(crate) async fn trim(store: &Store, collection: &str, count: usize) -> Result<(), StoreError> {
    for old in store.documents(collection).await?.iter().rev().skip(count) {
        store.delete(collection, &old.name).await?;
    }
    Ok(())
}
