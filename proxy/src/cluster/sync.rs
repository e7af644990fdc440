//! Keeps this process up to date with the others: their changes to keys, and their health notices.
//!
//! The database is the source of truth, and is polled. A coordinator, if there is one, pushes the same changes sooner.

use std::{collections::HashSet, sync::Arc, time::Duration};

use arc_swap::ArcSwapOption;
use futures_util::{StreamExt, future::join_all};
use tokio::sync::{Mutex, mpsc};
use tokio::time::{Instant, sleep, timeout};
use waypost_auth::{IssuedKeys, KeyStore, OwnedByName};
use waypost_registry::store::StoreError;
use waypost_routing::{Health, Notice};

use super::Stores;
use super::notices::{KEYS_CHANGED, Posted};

const POLL_EVERY: Duration = Duration::from_secs(1);
/// Keys are reread even at the same revision, in case a process died between writing a key and raising the revision.
const READ_KEYS_EVERY: Duration = Duration::from_secs(60);
const FIRST_POLL_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct ClusterSync {
    /// `None` until the database has been read.
    pub(crate) issued: ArcSwapOption<IssuedKeys>,
    /// The config's keys at startup, to be recorded if this is the first server to open the database.
    owned_by_name: OwnedByName,
    loading_keys: Mutex<()>,
    stores: Stores,
    health: Health,
}

#[derive(Default)]
struct PollState {
    /// The revision of the keys that were last read, and when.
    keys_read: Option<(Option<String>, Instant)>,
    seen_notices: HashSet<(String, i64)>,
    is_failing: bool,
}

impl ClusterSync {
    pub(crate) fn new(stores: Stores, health: Health, owned_by_name: OwnedByName) -> Arc<Self> {
        Arc::new(Self { issued: ArcSwapOption::empty(), owned_by_name, loading_keys: Mutex::default(), stores, health })
    }

    /// Returns after the first poll, so that a server knows its keys before it serves. `outbox` has notices to post.
    pub(crate) async fn start(self: Arc<Self>, mut outbox: mpsc::Receiver<Notice>) {
        let mut state = PollState::default();
        timeout(FIRST_POLL_TIMEOUT, self.poll(&mut state)).await.ok();
        tokio::spawn(async move {
            let polling = async {
                loop {
                    sleep(POLL_EVERY).await;
                    self.poll(&mut state).await;
                }
            };
            let posting = async {
                let mut notices = Vec::new();
                while outbox.recv_many(&mut notices, 64).await > 0 {
                    join_all(notices.drain(..).map(|notice| self.stores.post(notice))).await;
                }
            };
            tokio::join!(polling, posting, self.listen());
        });
    }

    pub(crate) async fn load_keys(&self) -> Result<(), StoreError> {
        // Loads are serialized, or a slow read could restore a key that a later read saw as revoked.
        let _guard = self.loading_keys.lock().await;
        let earlier = self.issued.load_full();
        let loaded = match self.stores.database.as_deref() {
            Some(database) => {
                let known = earlier.as_ref().map_or(&self.owned_by_name, |earlier| &earlier.owned_by_name);
                IssuedKeys::load(database, known.clone(), earlier.as_deref()).await?
            }
            None => IssuedKeys::default(),
        };
        self.issued.store(Some(Arc::new(loaded)));
        Ok(())
    }

    async fn listen(&self) {
        let Some(coordinator) = &self.stores.coordinator else { return };
        // Probe it now, so that a bad URL is logged at startup and not at the first request.
        let (mut messages, probed) = (coordinator.subscribe(), coordinator.clone());
        tokio::spawn(async move { probed.probe().await });
        while let Some(message) = messages.next().await {
            if message == KEYS_CHANGED {
                self.load_keys().await.ok();
            } else if let Ok(posted) = serde_json::from_str(&message) {
                self.apply(posted);
            }
        }
    }

    fn apply(&self, posted: Posted) {
        if posted.from != self.stores.writer {
            self.health.adopt(posted.notice);
        }
    }

    async fn poll(&self, state: &mut PollState) {
        let outcome = self.read_changes(state).await;
        if let Some(error) = outcome.as_ref().err().filter(|_| !state.is_failing) {
            tracing::error!("the database cannot be read, so changes to keys are not seen: {error}");
        }
        state.is_failing = outcome.is_err();
    }

    async fn read_changes(&self, state: &mut PollState) -> Result<(), StoreError> {
        let revision = match self.stores.database.as_deref() {
            Some(database) => KeyStore(database).revision().await?,
            None => None,
        };
        if state.keys_read.as_ref().is_none_or(|(known, at)| *known != revision || at.elapsed() > READ_KEYS_EVERY) {
            self.load_keys().await?;
            state.keys_read = Some((revision, Instant::now()));
        }

        let posted = self.stores.posted().await?;
        let seen = std::mem::take(&mut state.seen_notices);
        for (name, posted) in posted {
            let identity = (name, posted.unix_millis);
            if !seen.contains(&identity) {
                self.apply(posted);
            }
            state.seen_notices.insert(identity);
        }
        Ok(())
    }
}
