//! A lock in the database, held while a key or a team is read, changed and written back.
//!
//! Replicas and the command line share it, so two edits can't undo each other. A revocation does not need it.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use waypost_registry::store::{Document, unix_millis};

use super::AdminError;
use crate::cluster::Stores;

const LOCKS: &str = "locks";
const NAME: &str = "admin-edits";
/// The lock of a process that died ends after this long.
const LEASE: Duration = Duration::from_secs(60);
const MAX_WAIT: Duration = Duration::from_secs(20);

pub(super) async fn holding<T>(
    stores: &Stores,
    edit: impl Future<Output = Result<T, AdminError>>,
) -> Result<T, AdminError> {
    let (database, began) = (stores.database()?, Instant::now());
    while !database.create(LOCKS, &lease()).await? {
        if began.elapsed() > MAX_WAIT {
            return Err(AdminError::Busy);
        }
        sleep(Duration::from_millis(fastrand::u64(5..50))).await;
    }
    let outcome = edit.await;
    if let Err(error) = database.delete(LOCKS, NAME).await {
        tracing::warn!("keys and teams can't be edited for up to {LEASE:?}: {error}");
    }
    outcome
}

fn lease() -> Document {
    let expires_unix_millis = Some(unix_millis() + LEASE.as_millis() as i64);
    Document { name: NAME.to_owned(), body: r#"{"format":1}"#.to_owned(), expires_unix_millis }
}
