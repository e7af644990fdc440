//! Shares health notices, such as cooldowns and revoked credentials, so that replicas need not each fail to learn them.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use waypost_registry::store::{Document, StoreError, WriterId, unix_millis};
use waypost_routing::Notice;

use super::Stores;

const NOTICES: &str = "health";
pub(super) const KEYS_CHANGED: &str = "keys";
/// How long a recovery or a reset stays stored: long enough for every replica to poll it.
const RESET_TTL_MILLIS: i64 = 60_000;

#[derive(Deserialize, Serialize)]
pub(super) struct Posted {
    pub(super) from: WriterId,
    pub(super) unix_millis: i64,
    pub(super) notice: Notice,
}

impl Stores {
    /// Returns the stored notices, oldest first.
    pub async fn notices(&self) -> Result<Vec<Notice>, StoreError> {
        Ok(self.posted().await?.into_iter().map(|(_, posted)| posted.notice).collect())
    }

    /// Publishes a notice to all other processes, and stores it.
    pub async fn post(&self, notice: Notice) -> Result<(), StoreError> {
        let now = unix_millis();
        let expires_unix_millis = match &notice {
            Notice::Cooling { until_unix_millis, .. } => Some(*until_unix_millis),
            Notice::Learned { repairs, .. } => repairs.iter().map(|it| it.until_unix_millis).max().or(Some(now)),
            Notice::Revoked { .. } => None,
            Notice::Recovered { .. } | Notice::Reset { .. } => Some(now + RESET_TTL_MILLIS),
        };
        let posted = Posted { from: self.writer, unix_millis: now, notice };
        let body = serde_json::to_string(&posted).map_err(|error| StoreError(error.to_string()))?;
        self.publish(&body).await;

        let Some(database) = &self.database else { return Ok(()) };
        let name = match posted.notice.subject() {
            Some(subject) => document_name(subject)?,
            None => format!("reset-{now}"),
        };
        // A later notice about a subject overwrites the earlier one, since they share a name. Other versions of Waypost
        // name their documents differently, so those are found by subject and deleted.
        for (other, earlier) in self.posted().await? {
            if other != name && supersedes(&posted.notice, &earlier.notice) {
                database.delete(NOTICES, &other).await?;
            }
        }
        database.put(NOTICES, &Document { name, body, expires_unix_millis }).await
    }

    pub(crate) async fn publish_key_change(&self) {
        self.publish(KEYS_CHANGED).await;
    }

    /// Best effort: a replica that misses the message sees the change at its next poll.
    async fn publish(&self, news: &str) {
        if let Some(coordinator) = &self.coordinator {
            coordinator.publish(news).await.ok();
        }
    }

    pub(super) async fn posted(&self) -> Result<Vec<(String, Posted)>, StoreError> {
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

/// Uses SHA-256 because the name must be the same in every build, which the standard hashers don't guarantee.
fn document_name(subject: &impl Serialize) -> Result<String, StoreError> {
    let json = serde_json::to_vec(subject).map_err(|error| StoreError(error.to_string()))?;
    Ok(Sha256::digest(json).iter().take(16).map(|byte| format!("{byte:02x}")).collect())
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
