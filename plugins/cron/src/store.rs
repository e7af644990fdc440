//! The documents that jobs keep in the database.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use waypost_registry::store::{Database, Document, StoreError, unix_millis};

const FORMAT: u64 = 1;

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

pub(crate) type Store = Arc<dyn Database>;

pub(crate) async fn get<T: DeserializeOwned>(store: &Store, from: &str, name: &str) -> Result<Option<T>, StoreError> {
    store.document(from, name).await?.as_ref().map(read).transpose()
}

/// Deletes all but the last `count` documents, in name order.
pub(crate) async fn trim(store: &Store, collection: &str, count: usize) -> Result<(), StoreError> {
    for old in store.documents(collection).await?.iter().rev().skip(count) {
        store.delete(collection, &old.name).await?;
    }
    Ok(())
}

pub(crate) fn permanent(name: &str, value: impl Serialize) -> Document {
    let body = json!({"format": FORMAT, "value": value}).to_string();
    Document { name: name.to_owned(), body, expires_unix_millis: None }
}

pub(crate) fn expiring(name: &str, value: impl Serialize, ttl: Duration) -> Document {
    Document { expires_unix_millis: Some(unix_millis() + ttl.as_millis() as i64), ..permanent(name, value) }
}

pub(crate) fn read<T: DeserializeOwned>(document: &Document) -> Result<T, StoreError> {
    let body = serde_json::from_str::<Value>(&document.body).ok().filter(|body| body["format"] == FORMAT);
    body.and_then(|body| T::deserialize(&body["value"]).ok())
        .ok_or_else(|| StoreError(format!("`{}` is in a format that needs a newer Waypost", document.name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_format_is_read() {
        let mut document = permanent("daily", 7);
        assert_eq!((document.body.as_str(), read::<u8>(&document).unwrap()), (r#"{"format":1,"value":7}"#, 7));
        document.body = document.body.replace('1', "2");
        assert!(read::<u8>(&document).unwrap_err().0.contains("newer Waypost"));
    }
}
