//! A server's in-memory copy of the issued keys, created teams and sessions, refreshed by polling the database.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use waypost_registry::store::{Database, StoreError};
use waypost_registry::{Caller, Key};

use crate::fingerprint::Fingerprint;
use crate::keys::teams::{TeamStore, Teams, by_name};
use crate::keys::{callers::Denial, issued::KeyStore, owners::OwnedByName};
use crate::oidc::sessions::{SessionStore, Sessions};

#[derive(Default)]
pub struct IssuedKeys {
    callers: HashMap<Fingerprint, Secret>,
    pub(crate) teams: Teams,
    pub(crate) sessions: Sessions,
    /// Whether this process has ever seen an issued key.
    requires_key: bool,
    pub owned_by_name: OwnedByName,
}

struct Secret {
    caller: Result<Caller, Denial>,
    /// Set for a secret that a rotation replaced.
    overlap_ends: Option<Timestamp>,
}

impl IssuedKeys {
    /// `earlier` is the copy that this one replaces.
    pub async fn load(
        database: &dyn Database,
        owned_by_name: OwnedByName,
        earlier: Option<&Self>,
    ) -> Result<Self, StoreError> {
        // Keys are read before teams, so that a new key's new team is never missed.
        let keys = KeyStore(database).list().await?;
        let (teams, sessions) = (by_name(TeamStore(database).list().await?), SessionStore(database).list().await?);
        let requires_key = !keys.is_empty() || earlier.is_some_and(Self::requires_key);
        let mut callers = HashMap::new();
        for key in keys {
            let (secrets, owner) = (key.secrets(), key.owner().into());
            let caller = Caller::Key(Arc::new(Key { owner, ..Key::new(&key.name, key.grant) }));
            let caller = key.revoked.map_or(Ok(caller), |_| Err(Denial::Revoked));
            callers.extend(secrets.map(|(hash, overlap_ends)| (hash, Secret { caller: caller.clone(), overlap_ends })));
        }
        Ok(Self { callers, teams, sessions, requires_key, owned_by_name: owned_by_name.record_once(database).await? })
    }

    pub fn requires_key(&self) -> bool {
        self.requires_key
    }

    /// The keys that are not revoked.
    pub fn named(&self) -> impl Iterator<Item = &Key> {
        let current = self.callers.values().filter(|secret| secret.overlap_ends.is_none());
        current.filter_map(|secret| secret.caller.as_ref().ok()?.key())
    }

    pub(crate) fn find(&self, shown: &Fingerprint) -> Option<Result<Caller, Denial>> {
        let Secret { caller, overlap_ends } = self.callers.get(shown)?;
        Some(match *overlap_ends {
            Some(end) if caller.is_ok() && end <= Timestamp::now() => Err(Denial::Replaced(end)),
            _ => caller.clone(),
        })
    }
}
