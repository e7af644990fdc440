//! Keeps up with other processes: their changes to keys, and what they learn of credentials.
//!
//! The database holds the truth and is polled. The coordinator, where there is one, brings the same news at once.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures_util::{StreamExt, future::join_all};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout},
};
use waypost_auth::{IssuedKeys, KeyStore, OwnedByName};
use waypost_registry::store::{Document, StoreError, WriterId, unix_millis};
use waypost_routing::Notice;

use crate::{cluster::Stores, gateway::Gateway};

const NOTICES: &str = "health";
const KEYS_CHANGED: &str = "keys";
const POLL_EVERY: Duration = Duration::from_secs(1);
/// In case a process died between changing a key and saying so.
const READ_KEYS_EVERY: Duration = Duration::from_secs(60);
const FIRST_POLL_TIMEOUT: Duration = Duration::from_secs(3);
/// Long enough for every poller to have seen it.
const BRIEFLY_MILLIS: i64 = 60_000;

#[derive(Deserialize, Serialize)]
struct Posted {
    from: WriterId,
    unix_millis: i64,
    notice: Notice,
}

impl Stores {
    /// What processes have learned of credentials and models, oldest first.
    pub async fn notices(&self) -> Result<Vec<Notice>, StoreError> {
        Ok(self.posted().await?.into_iter().map(|(_, posted)| posted.notice).collect())
    }

    /// Tells every other process.
    pub async fn post(&self, notice: Notice) -> Result<(), StoreError> {
        let now = unix_millis();
        let expires_unix_millis = match &notice {
            Notice::Cooling { until_unix_millis, .. } => Some(*until_unix_millis),
            Notice::Learned { lessons, .. } => lessons.iter().map(|it| it.until_unix_millis).max().or(Some(now)),
            Notice::Revoked { .. } => None,
            Notice::Recovered { .. } | Notice::Reset { .. } => Some(now + BRIEFLY_MILLIS),
        };
        let posted = Posted { from: self.writer, unix_millis: now, notice };
        let body = serde_json::to_string(&posted).map_err(|error| StoreError(error.to_string()))?;
        self.announce(&body).await;

        let Some(database) = &self.database else { return Ok(()) };
        let name = match posted.notice.subject() {
            Some(subject) => document_name(subject)?,
            None => format!("reset-{now}"),
        };
        // The name makes a later notice replace an earlier one. Other versions name them otherwise, so those are
        // found by their subject.
        for (other, earlier) in self.posted().await? {
            if other != name && supersedes(&posted.notice, &earlier.notice) {
                database.delete(NOTICES, &other).await?;
            }
        }
        database.put(NOTICES, &Document { name, body, expires_unix_millis }).await
    }

    pub(crate) async fn announce_keys(&self) {
        self.announce(KEYS_CHANGED).await;
    }

    /// What is missed here is found by the next poll.
    async fn announce(&self, news: &str) {
        if let Some(coordinator) = &self.coordinator {
            coordinator.announce(news).await.ok();
        }
    }

    async fn posted(&self) -> Result<Vec<(String, Posted)>, StoreError> {
        let Some(database) = &self.database else { return Ok(Vec::new()) };
        let documents = database.documents(NOTICES).await?.into_iter();
        let mut posted: Vec<(String, Posted)> =
            documents.filter_map(|it| Some((it.name, serde_json::from_str(&it.body).ok()?))).collect();
        posted.sort_by_key(|(_, posted)| posted.unix_millis);
        Ok(posted)
    }
}

fn supersedes(later: &Notice, earlier: &Notice) -> bool {
    earlier.subject().is_some_and(|subject| match later {
        Notice::Reset { provider } => subject.is_at(provider.as_deref()),
        _ => later.subject() == Some(subject),
    })
}

/// The same in every build, which the standard library's hashers are not.
fn document_name(subject: &impl Serialize) -> Result<String, StoreError> {
    let json = serde_json::to_vec(subject).map_err(|error| StoreError(error.to_string()))?;
    Ok(Sha256::digest(json).iter().take(16).map(|byte| format!("{byte:02x}")).collect())
}

pub(crate) async fn load_keys(gateway: &Gateway) -> Result<(), StoreError> {
    // One at a time, or a slow read could bring back a key that a later one saw revoked.
    let _turn = gateway.loading_keys.lock().await;
    let earlier = gateway.issued.load_full();
    let (keys, owned_by_name) = match &gateway.stores.database {
        Some(database) => {
            let first = || OwnedByName::of(&gateway.runtime().settings);
            let owned_by_name = earlier.as_ref().map_or_else(first, |earlier| earlier.owned_by_name.clone());
            (KeyStore(&**database).list().await?, owned_by_name.record_once(&**database).await?)
        }
        None => Default::default(),
    };
    gateway.issued.store(Some(Arc::new(IssuedKeys::new(keys, owned_by_name, earlier.as_deref()))));
    Ok(())
}

/// Returns after the first poll, so that a server starts out knowing its keys.
pub(crate) async fn keep_up(gateway: Arc<Gateway>, mut outbox: mpsc::Receiver<Notice>) {
    let mut poller = Poller { gateway: gateway.clone(), keys_read: None, seen: HashSet::new(), failing: false };
    timeout(FIRST_POLL_TIMEOUT, poller.poll()).await.ok();
    tokio::spawn(async move {
        let polling = async {
            loop {
                sleep(POLL_EVERY).await;
                poller.poll().await;
            }
        };
        let posting = async {
            let mut notices = Vec::new();
            while outbox.recv_many(&mut notices, 64).await > 0 {
                join_all(notices.drain(..).map(|notice| gateway.stores.post(notice))).await;
            }
        };
        tokio::join!(polling, posting, listen(&gateway));
    });
}

async fn listen(gateway: &Gateway) {
    let Some(coordinator) = &gateway.stores.coordinator else { return };
    // Probed, so that a fault is logged now and not at the first request.
    let (mut news, probed) = (coordinator.news(), coordinator.clone());
    tokio::spawn(async move { probed.probe().await });
    while let Some(news) = news.next().await {
        if news == KEYS_CHANGED {
            load_keys(gateway).await.ok();
        } else if let Ok(posted) = serde_json::from_str(&news) {
            adopt(gateway, posted);
        }
    }
}

fn adopt(gateway: &Gateway, posted: Posted) {
    if posted.from != gateway.stores.writer {
        gateway.failover.health.adopt(posted.notice);
    }
}

struct Poller {
    gateway: Arc<Gateway>,
    /// The revision, and when.
    keys_read: Option<(Option<String>, Instant)>,
    seen: HashSet<(String, i64)>,
    failing: bool,
}

impl Poller {
    async fn poll(&mut self) {
        let outcome = self.read().await;
        if let Some(error) = outcome.as_ref().err().filter(|_| !self.failing) {
            tracing::error!("the database cannot be read, so changes to keys are not seen: {error}");
        }
        self.failing = outcome.is_err();
    }

    async fn read(&mut self) -> Result<(), StoreError> {
        let gateway = &self.gateway;
        let revision = match &gateway.stores.database {
            Some(database) => KeyStore(&**database).revision().await?,
            None => None,
        };
        if self.keys_read.as_ref().is_none_or(|(known, at)| *known != revision || at.elapsed() > READ_KEYS_EVERY) {
            load_keys(gateway).await?;
            self.keys_read = Some((revision, Instant::now()));
        }

        let posted = gateway.stores.posted().await?;
        let seen = std::mem::take(&mut self.seen);
        for (name, posted) in posted {
            let identity = (name, posted.unix_millis);
            if !seen.contains(&identity) {
                adopt(gateway, posted);
            }
            self.seen.insert(identity);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_name_does_not_depend_on_the_build() {
        assert_eq!(document_name(&json!({"scope": "a"})).unwrap(), "67505fd297d5874905ec753ebe09edec");
    }

    #[test]
    fn a_stored_notice_is_superseded_by_its_subject_or_by_a_reset() {
        let notice = |kind: &str, credential: u64| {
            let subject = json!({"scope": "lab http://lab.test", "model": null, "credential": [credential, "key"]});
            serde_json::from_value::<Notice>(json!({kind: {"subject": subject}})).unwrap()
        };
        let revoked = notice("revoked", 1);
        assert!(supersedes(&notice("recovered", 1), &revoked) && !supersedes(&notice("recovered", 2), &revoked));
        assert!(supersedes(&Notice::Reset { provider: None }, &revoked));
        assert!(!supersedes(&Notice::Reset { provider: Some("other".into()) }, &revoked));
    }
}
