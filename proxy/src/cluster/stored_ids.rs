//! Tracks which caller owns each object that a provider stores, such as a response or a container.
//!
//! Caller keys share a provider's credential, so the provider would serve one key's objects to any key that knows the
//! id. Each id is therefore recorded with the caller whose reply first held it, in the database so that replicas agree.
//! An id that never came through Waypost belongs to the operator, and a key needs a grant for it.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use http::StatusCode;
use moka::sync::Cache;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;
use waypost_providers::{ApiError, OnStored, StoredId, StoredKind};
use waypost_registry::Caller;
use waypost_registry::store::{Database, Day, Document, unix_millis};
use wildmatch::WildMatch;

const COLLECTION: &str = "stored-ids";
const FORMAT: u32 = 1;
/// Twice as long as providers keep a response.
const KEEP_DAYS: i64 = 60;
const MAX_CACHED: u64 = 200_000;
const MAX_QUEUED: usize = 65_536;
const MAX_LOOKUPS: usize = 2048;
const MAX_CONCURRENT_WRITES: usize = 4;
const RETRY_EVERY: Duration = Duration::from_secs(1);
/// The wait before a second lookup, in case another replica has just returned the id and not yet stored it.
const WRITE_LAG: Duration = Duration::from_millis(250);
const UNOWNED_TTL: Duration = Duration::from_secs(60);

type Hashed = [u8; 16];

#[derive(Deserialize, Serialize)]
struct Stored {
    format: u32,
    owner: Arc<str>,
}

pub(crate) struct StoredIds {
    owners: Cache<Hashed, Arc<str>>,
    /// A negative cache of the ids that were looked up recently and have no owner.
    unowned: Cache<Hashed, ()>,
    database: Option<Arc<dyn Database>>,
    queue: mpsc::Sender<Write>,
}

enum Write {
    Id(Hashed, Arc<str>, StoredKind),
    /// The sender is dropped when all earlier writes are done, which wakes `flush`.
    Flush(oneshot::Sender<()>),
}

impl StoredIds {
    pub(crate) fn start(database: Option<Arc<dyn Database>>) -> Arc<Self> {
        let (queue, writes) = mpsc::channel(MAX_QUEUED);
        if let Some(database) = database.clone() {
            tokio::spawn(write_all(database, writes));
        }
        let unowned = Cache::builder().max_capacity(MAX_CACHED).time_to_live(UNOWNED_TTL).build();
        Arc::new(Self { owners: Cache::new(MAX_CACHED), unowned, database, queue })
    }

    /// Returns a callback that records the caller as the owner of each new id in its reply.
    pub(crate) fn recorder(self: &Arc<Self>, caller: &Caller) -> OnStored {
        let (ids, caller) = (self.clone(), caller.clone());
        Arc::new(move |id, kind| {
            let entry = ids.owners.entry(hash(id)).or_insert_with(|| caller.owner().into());
            if entry.is_fresh()
                && ids.queue.try_send(Write::Id(*entry.key(), entry.into_value(), kind)).is_err()
                && ids.database.is_some()
            {
                tracing::error!("the database is too far behind, so only this process knows a stored item's owner");
            }
        })
    }

    /// Refuses a request that names an id that the caller doesn't own. The error doesn't reveal whether the id exists.
    pub(crate) async fn check(&self, caller: &Caller, mut named: Vec<StoredId<'_>>) -> Result<(), ApiError> {
        let granted = caller.key().map_or(&[][..], |key| &key.grant.files);
        let patterns: Vec<_> = granted.iter().map(|pattern| WildMatch::new(pattern)).collect();
        named.retain(|it| it.kind != StoredKind::Resource || !granted.iter().any(|id| *id == it.id));
        let is_cached = |id: &Hashed| self.owners.contains_key(id) || self.unowned.contains_key(id);
        if named.iter().filter(|stored| !is_cached(&hash(&stored.id))).count() > MAX_LOOKUPS {
            let message = format!("The request names over {MAX_LOOKUPS} stored items. Send their content instead.");
            return Err(ApiError::new(StatusCode::BAD_REQUEST, "invalid_request", message));
        }
        for stored in &named {
            // An empty item with an unknown id is common in a history that began at another provider. A pattern in the
            // grant covers only the operator's ids, and never what another key stored.
            let is_granted = stored.kind == StoredKind::Resource && patterns.iter().any(|it| it.matches(&stored.id));
            self.check_one(caller, stored, is_granted || stored.kind == StoredKind::EmptyItem).await?;
        }
        Ok(())
    }

    pub(crate) async fn flush(&self) {
        let (done, written) = oneshot::channel();
        self.queue.send(Write::Flush(done)).await.ok();
        written.await.ok();
    }

    async fn check_one(&self, caller: &Caller, stored: &StoredId<'_>, may_be_unowned: bool) -> Result<(), ApiError> {
        let (StoredId { id, kind }, hashed) = (stored, hash(&stored.id));
        if may_be_unowned && self.unowned.contains_key(&hashed) && !self.owners.contains_key(&hashed) {
            return Ok(());
        }
        let mut owner = self.owner(hashed).await?;
        if owner.is_none() && !may_be_unowned {
            sleep(WRITE_LAG).await;
            owner = self.owner(hashed).await?;
        }
        match owner {
            Some(owner) if *owner == *caller.owner() => return Ok(()),
            None if may_be_unowned => {
                self.unowned.insert(hashed, ());
                return Ok(());
            }
            _ => {}
        }
        let message = format!(
            "This key has nothing stored with the id `{id:.100}`. A key can use only what its own requests stored, and \
             the ids under its `files`. Send the content instead, or ask the operator to add the id."
        );
        Err(match kind {
            StoredKind::Response => ApiError {
                param: Some("previous_response_id"),
                ..ApiError::new(StatusCode::BAD_REQUEST, "previous_response_not_found", message)
            },
            _ => ApiError::new(StatusCode::NOT_FOUND, "not_found", message),
        })
    }

    async fn owner(&self, id: Hashed) -> Result<Option<Arc<str>>, ApiError> {
        let (None, Some(database)) = (self.owners.get(&id), &self.database) else { return Ok(self.owners.get(&id)) };
        let unavailable = || {
            let message = "The owner of a stored item cannot be checked, since the database failed. Try again shortly.";
            let error = ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "store_unavailable", message);
            ApiError { retry_after: Some(RETRY_EVERY), ..error }
        };
        let Some(document) = database.document(COLLECTION, &name(id)).await.map_err(|_| unavailable())? else {
            return Ok(None);
        };
        let stored = serde_json::from_str(&document.body).ok().filter(|stored: &Stored| stored.format == FORMAT);
        Ok(Some(self.owners.get_with(id, || stored.map(|stored| stored.owner).unwrap_or_default())))
    }
}

async fn write_all(database: Arc<dyn Database>, mut writes: mpsc::Receiver<Write>) {
    let database = &*database;
    let write = move |write| async move {
        match write {
            Write::Flush(done) => Some(done),
            Write::Id(id, owner, kind) => {
                let body = serde_json::to_string(&Stored { format: FORMAT, owner }).ok()?;
                // A conversation or a file gets no expiry, because providers keep those until they are deleted.
                let expires_unix_millis =
                    (kind != StoredKind::Resource).then(|| unix_millis() + KEEP_DAYS * Day::MILLIS);
                let document = Document { name: name(id), body, expires_unix_millis };
                while database.create(COLLECTION, &document).await.is_err() {
                    sleep(RETRY_EVERY).await;
                }
                None
            }
        }
    };
    let mut batch = Vec::new();
    while writes.recv_many(&mut batch, MAX_CONCURRENT_WRITES).await > 0 {
        join_all(batch.drain(..).map(write)).await;
    }
}

fn hash(id: &str) -> Hashed {
    Sha256::digest(id).first_chunk().copied().unwrap_or_default()
}

fn name(id: Hashed) -> String {
    format!("{:032x}", u128::from_be_bytes(id))
}
