//! Keys that are issued at run time. The database holds only their hashes.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waypost_config::{Grant, is_key_name, is_owner};
use waypost_registry::store::{Database, Document, StoreError};

use waypost_registry::Caller;
use waypost_registry::Key;

use crate::fingerprint::{Fingerprint, fingerprint};
use crate::keys::callers::Denial;
use crate::keys::owners::{OwnedByName, derived_owner};

const KEYS: &str = "keys";
/// The latest edit of each key. Edits are stored separately, so that a racing edit can never undo a revocation.
const AMENDED: &str = "amended-keys";
/// Holds one document that changes whenever any key does, so that polling need not read every key.
const REVISIONS: &str = "revisions";
const FORMAT_VERSION: u32 = 1;
const RANDOM_BYTES: usize = 24;
const PREFIX: &str = "wp-";

/// A revoked key keeps its record, because a server with no keys at all would need none after its next start.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct IssuedKey {
    version: u32,
    #[serde(with = "hex")]
    sha256: Fingerprint,
    pub name: String,
    /// Absent from keys that Waypost 0.1 issued, whose data is stored under their names.
    owner: Option<String>,
    /// The key's first few characters, so that people can recognize it.
    pub hint: String,
    pub created: Timestamp,
    pub revoked: Option<Timestamp>,
    pub grant: Grant,
}

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("a key's name is up to 64 letters, digits and `-_.@`, and not `operator` or `anonymous`")]
    BadName,
    #[error("`owner` must be a key's owner, as `waypost keys list --json` shows it")]
    BadOwner,
    #[error("there is a key called `{0}` already; revoke it first, or choose another name")]
    Taken(String),
    #[error("the config has a key called `{0}`; edit it there, or choose another name")]
    InConfig(String),
    #[error("no key called `{0}` was issued; one in the config is changed or removed there")]
    Unknown(String),
    #[error("the system gave no random bytes: {0}")]
    Random(getrandom::Error),
    #[error("the database failed: {0}")]
    Store(#[from] StoreError),
}

pub(crate) fn looks_issued(key: &str) -> bool {
    key.strip_prefix(PREFIX).is_some_and(|rest| rest.len() == 2 * RANDOM_BYTES)
}

pub struct KeyStore<'a>(pub &'a dyn Database);

impl KeyStore<'_> {
    /// Also returns the secret, which is not stored. A key that reuses a revoked key's name inherits its spending, but
    /// no stored data unless it is given that key's `owner`.
    pub async fn create(&self, name: &str, owner: Option<&str>, grant: Grant) -> Result<(IssuedKey, String), KeyError> {
        if !is_key_name(name) {
            return Err(KeyError::BadName);
        }
        if !owner.is_none_or(is_owner) {
            return Err(KeyError::BadOwner);
        }
        let mut random = [0; RANDOM_BYTES];
        getrandom::fill(&mut random).map_err(KeyError::Random)?;
        let secret = format!("{PREFIX}{}", hex::encode(random));
        let key = IssuedKey {
            version: FORMAT_VERSION,
            sha256: fingerprint(secret.as_bytes()),
            name: name.to_owned(),
            owner: Some(owner.map_or_else(|| derived_owner(name, &secret), str::to_owned)),
            hint: format!("{secret:.7}..."),
            created: Timestamp::now(),
            revoked: None,
            grant,
        };
        if !self.0.create(KEYS, &key.document()?).await? {
            self.get(name).await?.revoked.ok_or_else(|| KeyError::Taken(name.to_owned()))?;
            self.0.put(KEYS, &key.document()?).await?;
        }
        self.mark_changed().await?;
        Ok((key, secret))
    }

    pub async fn amend(&self, key: &IssuedKey) -> Result<(), KeyError> {
        self.0.put(AMENDED, &key.document()?).await?;
        self.mark_changed().await
    }

    pub async fn revoke(&self, name: &str) -> Result<(), KeyError> {
        let mut key = self.get(name).await?;
        key.revoked.get_or_insert_with(Timestamp::now);
        self.0.put(KEYS, &key.document()?).await?;
        self.mark_changed().await
    }

    pub async fn forget(&self, name: &str) -> Result<(), KeyError> {
        if !self.0.delete(KEYS, name).await? {
            return Err(KeyError::Unknown(name.to_owned()));
        }
        self.0.delete(AMENDED, name).await?;
        self.mark_changed().await
    }

    pub async fn list(&self) -> Result<Vec<IssuedKey>, StoreError> {
        let mut grants = HashMap::new();
        for document in self.0.documents(AMENDED).await? {
            let IssuedKey { sha256, grant, .. } = IssuedKey::read(&document)?;
            grants.insert(sha256, grant);
        }
        let amended = |key: IssuedKey| IssuedKey { grant: grants.remove(&key.sha256).unwrap_or(key.grant), ..key };
        let keys: Result<Vec<_>, _> = self.0.documents(KEYS).await?.iter().map(IssuedKey::read).collect();
        Ok(keys?.into_iter().map(amended).collect())
    }

    pub async fn revision(&self) -> Result<Option<String>, StoreError> {
        Ok(self.0.document(REVISIONS, KEYS).await?.map(|revision| revision.body))
    }

    async fn get(&self, name: &str) -> Result<IssuedKey, KeyError> {
        Ok(IssuedKey::read(&self.0.document(KEYS, name).await?.ok_or_else(|| KeyError::Unknown(name.to_owned()))?)?)
    }

    async fn mark_changed(&self) -> Result<(), KeyError> {
        let revision =
            Document { name: KEYS.to_owned(), body: fastrand::u64(..).to_string(), expires_unix_millis: None };
        Ok(self.0.put(REVISIONS, &revision).await?)
    }
}

impl IssuedKey {
    pub fn owner(&self) -> &str {
        self.owner.as_deref().unwrap_or(&self.name)
    }

    fn read(document: &Document) -> Result<Self, StoreError> {
        let key = serde_json::from_str(&document.body).ok().filter(|key: &Self| key.version == FORMAT_VERSION);
        key.ok_or_else(|| StoreError(format!("the key `{}` is in a format that needs a newer Waypost", document.name)))
    }

    fn document(&self) -> Result<Document, StoreError> {
        let body = serde_json::to_string(self).map_err(|error| StoreError(error.to_string()))?;
        Ok(Document { name: self.name.clone(), body, expires_unix_millis: None })
    }
}

/// A server's in-memory copy of the issued keys, refreshed by polling the database.
#[derive(Default)]
pub struct IssuedKeys {
    callers: HashMap<Fingerprint, Result<Caller, Denial>>,
    /// Whether this process has ever seen an issued key.
    requires_key: bool,
    pub owned_by_name: OwnedByName,
}

impl IssuedKeys {
    /// `earlier` is the copy that this one replaces.
    pub fn new(keys: Vec<IssuedKey>, owned_by_name: OwnedByName, earlier: Option<&Self>) -> Self {
        let requires_key = !keys.is_empty() || earlier.is_some_and(Self::requires_key);
        let entry = |key: IssuedKey| {
            let (name, owner) = (key.name.as_str().into(), key.owner().into());
            let caller = Caller::Key(Arc::new(Key { name, owner, grant: key.grant }));
            (key.sha256, key.revoked.map_or(Ok(caller), |_| Err(Denial::Revoked)))
        };
        Self { callers: keys.into_iter().map(entry).collect(), requires_key, owned_by_name }
    }

    pub fn requires_key(&self) -> bool {
        self.requires_key
    }

    /// The keys that are not revoked.
    pub fn named(&self) -> impl Iterator<Item = &Key> {
        self.callers.values().flatten().filter_map(Caller::key)
    }

    pub(crate) fn find(&self, shown: &Fingerprint) -> Option<Result<Caller, Denial>> {
        self.callers.get(shown).cloned()
    }
}
