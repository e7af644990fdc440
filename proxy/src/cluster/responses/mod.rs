//! The responses that Waypost stores for the Responses API, in one collection of the database for each owner.
//!
//! A [`Turn`] holds one response, and only the input that its conversation's earlier turns don't. It points to the turn
//! that it follows, so storage grows with a conversation's length. That holds for a client that sends its whole history
//! too, since a request is matched with the stored one that it extends.
//!
//! | Document | Holds |
//! |---|---|
//! | `turn NAME` | a turn |
//! | `id HASH` | the turn that has a response or an output item with this id |
//! | `deleted HASH` | nothing; the response with this id was deleted, though its provider may still have it |
//! | `input HASH` | the turn whose whole input this is |
//!
//! A turn's followers are listed in a collection of their own, so that deleting it does not break them. The turns of a
//! conversation expire together, and a new turn renews the earlier ones.

mod read;
mod write;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use http::StatusCode;
use moka::sync::Cache;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use waypost_config::StoredResponsesSettings;
use waypost_providers::{ApiError, Item};
use waypost_registry::store::{Database, StoreError, unix_millis};

pub(crate) use self::write::{Input, Signal};

const FORMAT: u32 = 1;
const MAX_OWNERS: u64 = 100_000;
/// A collection is trimmed whenever this process has added such a part of its limit.
const TRIMS_PER_LIMIT: usize = 16;

pub(crate) struct ResponseStore {
    database: Option<Arc<dyn Database>>,
    last_trims: Cache<String, Arc<LastTrim>>,
}

/// When this process last trimmed a collection, and how many bytes it has added since.
struct LastTrim {
    unix_millis: AtomicI64,
    bytes_since: AtomicUsize,
}

/// One owner's responses.
#[derive(Clone)]
pub(crate) struct Responses {
    database: Arc<dyn Database>,
    collection: String,
    settings: StoredResponsesSettings,
    last_trim: Arc<LastTrim>,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Turn {
    format: u32,
    #[serde(skip)]
    pub(crate) name: String,
    #[serde(skip)]
    expires: i64,
    base: Option<Base>,
    /// The items that follow those of `base`.
    input: Vec<Item>,
    /// The response object as the client got it. Of a deleted one, only the output is left.
    pub(crate) response: Box<RawValue>,
    /// The events of a background response that streams.
    pub(crate) events: Option<String>,
    /// The issuer that also stores the response.
    pub(crate) holder: Option<u64>,
    /// The request continued state that only its provider has, so `input` is not the whole history.
    is_partial: bool,
    is_deleted: bool,
    /// The names of the documents that lead to this one.
    aliases: Vec<String>,
}

#[derive(Clone, Deserialize, Serialize)]
struct Base {
    turn: String,
    /// Whether that turn's output follows its input in this turn's history.
    with_output: bool,
}

#[derive(Deserialize, Serialize)]
struct Alias {
    format: u32,
    turn: String,
}

/// The fields of a response object that Waypost acts on.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ResponseFields {
    pub(crate) id: String,
    pub(crate) status: Option<String>,
    pub(crate) output: Option<Vec<Item>>,
    pub(crate) store: Option<bool>,
    pub(crate) background: Option<bool>,
    #[serde(rename = "previous_response_id", deserialize_with = "is_present")]
    pub(crate) has_previous_id_field: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ResponsesError {
    #[error("the database failed: {0}")]
    Database(#[from] StoreError),
    #[error("a stored response is in a format that needs a newer Waypost")]
    Format,
    #[error("the conversation is over the limit of {0}")]
    TooLarge(String),
}

impl ResponseStore {
    pub(crate) fn new(database: Option<Arc<dyn Database>>) -> Self {
        Self { database, last_trims: Cache::new(MAX_OWNERS) }
    }

    /// `None` if there is no database, or storing is switched off.
    pub(crate) fn of(&self, owner: &str, settings: &StoredResponsesSettings) -> Option<Responses> {
        let (database, collection) =
            (self.database.clone().filter(|_| settings.enabled)?, format!("responses {owner}"));
        // A process starts with a trim, since it can't know what earlier ones added.
        let overdue = || Arc::new(LastTrim { unix_millis: 0.into(), bytes_since: (usize::MAX / 2).into() });
        let last_trim = self.last_trims.get_with_by_ref(&collection, overdue);
        Some(Responses { database, collection, settings: settings.clone(), last_trim })
    }
}

impl Responses {
    fn count_added(&self, bytes: usize) {
        let added = &self.last_trim.bytes_since;
        let is_due = added.fetch_add(bytes, Relaxed) + bytes >= self.settings.max_bytes / TRIMS_PER_LIMIT;
        if is_due && added.swap(0, Relaxed) > 0 {
            self.last_trim.unix_millis.store(unix_millis(), Relaxed);
            let Self { database, collection, settings, .. } = self.clone();
            tokio::spawn(async move {
                if let Err(error) = database.trim(&collection, settings.max_bytes as u64).await {
                    tracing::warn!("old stored responses could not be removed: {error}");
                }
            });
        }
    }
}

impl ResponseFields {
    pub(crate) fn of(response: &str) -> Self {
        serde_json::from_str(response).unwrap_or_default()
    }

    pub(crate) fn is_running(&self) -> bool {
        matches!(self.status.as_deref(), Some("queued" | "in_progress"))
    }

    pub(crate) fn is_answer(&self) -> bool {
        !self.is_running() && !matches!(self.status.as_deref(), Some("failed" | "cancelled"))
    }
}

impl Turn {
    pub(crate) fn fields(&self) -> ResponseFields {
        ResponseFields::of(self.response.get())
    }
}

impl From<ResponsesError> for ApiError {
    fn from(error: ResponsesError) -> Self {
        if let ResponsesError::TooLarge(_) = error {
            return Self::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                "request_too_large",
                format!("Compact it first: {error}."),
            );
        }
        tracing::warn!("stored responses are unavailable: {error}");
        let message = "Stored responses can't be reached now. Try again shortly, or send the whole history.";
        let error = Self::new(StatusCode::SERVICE_UNAVAILABLE, "store_unavailable", message);
        Self { retry_after: Some(Duration::from_secs(1)), ..error }
    }
}

pub(crate) fn id_of(item: &RawValue) -> Option<String> {
    #[derive(Deserialize)]
    struct WithId {
        id: String,
    }
    serde_json::from_str::<WithId>(item.get()).ok().map(|item| item.id)
}

fn is_present<'de, D: serde::Deserializer<'de>>(value: D) -> Result<bool, D::Error> {
    serde::de::IgnoredAny::deserialize(value).map(|_| true)
}

fn turn_document(name: &str) -> String {
    format!("turn {name}")
}

fn id_document(id: &str) -> String {
    format!("id {}", hex(Sha256::new_with_prefix(id)))
}

fn deleted_document(id: &str) -> String {
    format!("deleted {}", hex(Sha256::new_with_prefix(id)))
}

fn followers_collection(name: &str) -> String {
    format!("response-followers {name}")
}

fn hex(hash: Sha256) -> String {
    format!("{:032x}", u128::from_be_bytes(hash.finalize().first_chunk().copied().unwrap_or_default()))
}
