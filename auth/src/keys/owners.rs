//! Derives a key's owner, which is the id that its data is stored under.
//!
//! A name can be reused by a new key, so notes, sessions and jobs are stored under the name plus a hash of the secret.
//! Waypost 0.1 stored them under the bare name, which remains the owner of the keys that existed then. An issued key's
//! record shows whether it is such a key. The config's keys are recorded in [`OwnedByName`] by the first server that
//! opens the database.

use std::collections::BTreeSet;

use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use waypost_config::{KeySettings, Settings};
use waypost_registry::store::{Database, Document, StoreError};

use crate::fingerprint::fingerprint;

const COLLECTION: &str = "key-owners";
const DOCUMENT: &str = "by-name";
const FORMAT_VERSION: u32 = 1;
const SUFFIX_BYTES: usize = 8;

/// The result is ASCII, so that it can be sent in a header.
pub(crate) fn derived_owner(name: &str, secret: &str) -> String {
    let hash = fingerprint(format!("waypost owner\0{name}\0{}", secret.trim()).as_bytes());
    format!("{}~{}", name.replace(|mark: char| !mark.is_ascii(), "_"), hex::encode(&hash[..SUFFIX_BYTES]))
}

/// The config's keys whose data is stored under their bare names.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct OwnedByName {
    version: u32,
    /// Derived owners, so that a different secret with the same name does not match.
    keys: BTreeSet<String>,
}

impl OwnedByName {
    /// The record to store if no server has stored one yet.
    pub fn of(settings: &Settings) -> Self {
        let keys = settings.keys.iter().map(|(name, entry)| derived_owner(name, entry.key.expose_secret()));
        Self { version: FORMAT_VERSION, keys: keys.collect() }
    }

    pub async fn read(database: &dyn Database) -> Result<Option<Self>, StoreError> {
        let Some(document) = database.document(COLLECTION, DOCUMENT).await? else { return Ok(None) };
        let stored = serde_json::from_str(&document.body).ok().filter(|it: &Self| it.version == FORMAT_VERSION);
        stored.map(Some).ok_or_else(|| StoreError("the keys' owners are in a format that needs a newer Waypost".into()))
    }

    /// Stores this record unless one exists, and returns whichever is stored.
    pub async fn record_once(self, database: &dyn Database) -> Result<Self, StoreError> {
        if let Some(stored) = Self::read(database).await? {
            return Ok(stored);
        }
        let body = serde_json::to_string(&self).map_err(|error| StoreError(error.to_string()))?;
        // A failed write is ignored, so that keys still load from a read-only database. The next load tries again.
        _ = database.create(COLLECTION, &Document { name: DOCUMENT.to_owned(), body, expires_unix_millis: None }).await;
        Ok(Self::read(database).await?.unwrap_or(self))
    }

    pub fn owner(&self, name: &str, entry: &KeySettings) -> String {
        entry.owner.clone().unwrap_or_else(|| {
            let derived = derived_owner(name, entry.key.expose_secret());
            if self.contains(&derived) { name.to_owned() } else { derived }
        })
    }

    pub(crate) fn contains(&self, derived_owner: &str) -> bool {
        self.keys.contains(derived_owner)
    }
}

#[cfg(test)]
mod tests {
    use waypost_config::is_owner;

    use super::*;

    #[test]
    fn an_owner_is_stable_ascii_and_differs_with_the_name_or_the_secret() {
        assert_eq!(derived_owner("ana", "one"), "ana~984a2462d739ef51");
        assert_ne!(derived_owner("ana", "one"), derived_owner("ana", "two"));
        let (one, other) = (derived_owner("zoë", "one"), derived_owner("zoé", "one"));
        assert!(one != other && one.is_ascii() && is_owner(&one));
    }
}
