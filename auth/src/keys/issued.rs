//! Keys that are issued at run time. The database holds only their hashes.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waypost_config::{Grant, is_key_name, is_owner};
use waypost_registry::store::{Database, Document, StoreError};

use crate::{fingerprint::Fingerprint, keys::secret::KeySecret};

const KEYS: &str = "keys";
/// The latest edit of each key. Edits are stored separately, so that a racing edit can never undo a revocation.
const AMENDED: &str = "amended-keys";
/// The latest rotation of each key, stored separately for the same reason.
const ROTATED: &str = "rotated-keys";
/// Holds one document that changes with any key, team or session, so that polling need not read them all.
const REVISIONS: &str = "revisions";
/// Version 2 added teams, budgets for weeks and for end users, and rotation. Version 1 is a subset of it.
const FORMAT_VERSION: u32 = 2;

/// A revoked key keeps its record, because a server with no keys at all would need none after its next start.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct IssuedKey {
    version: u32,
    /// Of its first secret.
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
    rotation: Option<KeyRotation>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
struct KeyRotation {
    #[serde(with = "hex")]
    current: Fingerprint,
    #[serde(with = "hex")]
    previous: Fingerprint,
    previous_expires: Timestamp,
}

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("a key's name is up to 64 letters, digits and `-_.@`, and not `operator` or `anonymous`")]
    BadName,
    #[error("`owner` must be a key's owner, as `waypost keys list --json` shows it")]
    BadOwner,
    #[error("`key` must be 8 to 512 ASCII characters, with no spaces")]
    BadSecret,
    #[error("`key_sha256` must be a secret's SHA-256, as 64 hex digits")]
    BadHash,
    #[error("`{0}` has or had that secret; give each key its own")]
    SameSecret(String),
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

pub struct KeyStore<'a>(pub &'a dyn Database);

impl KeyStore<'_> {
    /// A key that reuses a revoked key's name inherits its spending, but no stored data unless it is given that key's
    /// `owner`.
    pub async fn create(
        &self,
        name: &str,
        owner: Option<&str>,
        grant: Grant,
        secret: &KeySecret,
    ) -> Result<IssuedKey, KeyError> {
        if !is_key_name(name) {
            return Err(KeyError::BadName);
        }
        if !owner.is_none_or(is_owner) {
            return Err(KeyError::BadOwner);
        }
        if secret.generated().is_none() {
            let is_same = |key: &IssuedKey| key.secrets().any(|(hash, _)| hash == secret.sha256);
            // A revoked key may be imported again under its own name, since its record is then replaced.
            let is_replaced = |key: &IssuedKey| key.name == name && key.revoked.is_some();
            if let Some(other) = self.list().await?.into_iter().find(|key| is_same(key) && !is_replaced(key)) {
                return Err(KeyError::SameSecret(other.name));
            }
        }
        let key = IssuedKey {
            version: FORMAT_VERSION,
            sha256: secret.sha256,
            name: name.to_owned(),
            owner: Some(owner.map_or_else(|| secret.owner(name), str::to_owned)),
            hint: secret.hint(),
            created: Timestamp::now(),
            revoked: None,
            grant,
            rotation: None,
        };
        if !self.0.create(KEYS, &key.document()?).await? {
            self.get(name).await?.revoked.ok_or_else(|| KeyError::Taken(name.to_owned()))?;
            self.0.put(KEYS, &key.document()?).await?;
        }
        self.mark_changed().await?;
        Ok(key)
    }

    pub async fn amend(&self, key: &IssuedKey) -> Result<(), KeyError> {
        self.0.put(AMENDED, &key.document()?).await?;
        Ok(self.mark_changed().await?)
    }

    /// Gives the key a new secret. Its present one works until `previous_expires`, and any earlier one stops now.
    pub async fn rotate(
        &self,
        key: &mut IssuedKey,
        secret: &KeySecret,
        previous_expires: Timestamp,
    ) -> Result<(), KeyError> {
        let previous = key.rotation.map_or(key.sha256, |rotation| rotation.current);
        (key.hint, key.rotation) =
            (secret.hint(), Some(KeyRotation { current: secret.sha256, previous, previous_expires }));
        self.0.put(ROTATED, &key.document()?).await?;
        Ok(self.mark_changed().await?)
    }

    pub async fn revoke(&self, name: &str) -> Result<(), KeyError> {
        let mut key = self.get(name).await?;
        key.revoked.get_or_insert_with(Timestamp::now);
        self.0.put(KEYS, &key.document()?).await?;
        Ok(self.mark_changed().await?)
    }

    pub async fn forget(&self, name: &str) -> Result<(), KeyError> {
        if !self.0.delete(KEYS, name).await? {
            return Err(KeyError::Unknown(name.to_owned()));
        }
        self.0.delete(AMENDED, name).await?;
        self.0.delete(ROTATED, name).await?;
        Ok(self.mark_changed().await?)
    }

    pub async fn list(&self) -> Result<Vec<IssuedKey>, StoreError> {
        let (mut amended, mut rotated) = (self.read_changes(AMENDED).await?, self.read_changes(ROTATED).await?);
        let mut keys = self.read_all(KEYS).await?;
        for key in &mut keys {
            let identity = (key.sha256, key.created);
            if let Some(latest) = amended.remove(&identity) {
                key.grant = latest.grant;
            }
            if let Some(latest) = rotated.remove(&identity) {
                (key.hint, key.rotation) = (latest.hint, latest.rotation);
            }
        }
        Ok(keys)
    }

    async fn read_all(&self, collection: &str) -> Result<Vec<IssuedKey>, StoreError> {
        self.0.documents(collection).await?.iter().map(IssuedKey::read).collect()
    }

    /// By first secret and time of creation, so that a change never applies to a later key of the same name.
    async fn read_changes(&self, collection: &str) -> Result<HashMap<(Fingerprint, Timestamp), IssuedKey>, StoreError> {
        Ok(self.read_all(collection).await?.into_iter().map(|key| ((key.sha256, key.created), key)).collect())
    }

    pub async fn revision(&self) -> Result<Option<String>, StoreError> {
        Ok(self.0.document(REVISIONS, KEYS).await?.map(|revision| revision.body))
    }

    async fn get(&self, name: &str) -> Result<IssuedKey, KeyError> {
        Ok(IssuedKey::read(&self.0.document(KEYS, name).await?.ok_or_else(|| KeyError::Unknown(name.to_owned()))?)?)
    }

    /// Makes every server read the keys, teams and sessions again at its next poll.
    pub async fn mark_changed(&self) -> Result<(), StoreError> {
        let revision =
            Document { name: KEYS.to_owned(), body: fastrand::u64(..).to_string(), expires_unix_millis: None };
        self.0.put(REVISIONS, &revision).await
    }
}

impl IssuedKey {
    pub fn owner(&self) -> &str {
        self.owner.as_deref().unwrap_or(&self.name)
    }

    /// When the secret that the last rotation replaced stops working.
    pub fn previous_expires(&self) -> Option<Timestamp> {
        self.rotation.map(|rotation| rotation.previous_expires)
    }

    /// The hash of each of its secrets, with the end of the overlap for one that was replaced.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = (Fingerprint, Option<Timestamp>)> + use<> {
        let current = self.rotation.map_or(self.sha256, |rotation| rotation.current);
        [(current, None)].into_iter().chain(self.rotation.map(|it| (it.previous, Some(it.previous_expires))))
    }

    fn read(document: &Document) -> Result<Self, StoreError> {
        let key =
            serde_json::from_str(&document.body).ok().filter(|key: &Self| (1..=FORMAT_VERSION).contains(&key.version));
        key.ok_or_else(|| StoreError(format!("the key `{}` is in a format that needs a newer Waypost", document.name)))
    }

    fn document(&self) -> Result<Document, StoreError> {
        let body = serde_json::to_string(&Self { version: FORMAT_VERSION, ..self.clone() })
            .map_err(|error| StoreError(error.to_string()))?;
        Ok(Document { name: self.name.clone(), body, expires_unix_millis: None })
    }
}
