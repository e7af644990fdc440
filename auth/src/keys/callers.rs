//! Authenticates a caller by the key in its request.

use std::{collections::HashMap, net::IpAddr, sync::Arc};

use http::{HeaderMap, HeaderName};
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use waypost_config::Settings;
use waypost_registry::{Caller, Key};

use crate::credentials::caller_token::{CallerToken, KEY_HEADERS, key_in};
use crate::fingerprint::{Fingerprint, fingerprint};
use crate::{keys::issued::IssuedKeys, keys::owners::derived_owner};

/// Carries the caller's key when the usual headers hold the caller's own token for a provider.
const WAYPOST_KEY: HeaderName = HeaderName::from_static("x-waypost-key");

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    #[error("This Waypost needs a key. Send one as `Authorization: Bearer KEY` or `x-api-key: KEY`.")]
    Missing,
    #[error(
        "This Waypost does not know that key. Use one of its own keys, not a provider's. Beside your own token for a provider, send it as `x-waypost-key`."
    )]
    Unknown,
    #[error("This key was revoked. Ask the operator for another.")]
    Revoked,
    #[error("This key expired at {0}. Ask the operator for another.")]
    Expired(Timestamp),
    #[error("This key cannot be checked, since the database has not been reached yet. Try again shortly.")]
    Unchecked,
}

/// How much of `/metrics` a request may read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MetricsAccess {
    Full,
    /// Without key names or spending.
    Public,
    Refused,
}

/// The config's keys. They are looked up by hash, so the timing of a lookup leaks nothing about them.
pub struct CallerKeys {
    callers: HashMap<Fingerprint, ConfigKey>,
    metrics_token: Option<Fingerprint>,
    /// Whether callers need a key, because this config or an earlier one in this process has had one.
    requires_key: bool,
}

struct ConfigKey {
    caller: Caller,
    /// The same key with its bare name as its owner, used if `OwnedByName` lists it. `None` if the config sets `owner`.
    owned_by_name: Option<Caller>,
}

impl ConfigKey {
    fn caller(&self, issued: Option<&IssuedKeys>) -> Caller {
        let is_listed = |_: &_| issued.is_some_and(|issued| issued.owned_by_name.contains(self.caller.owner()));
        self.owned_by_name.as_ref().filter(is_listed).unwrap_or(&self.caller).clone()
    }
}

impl CallerKeys {
    pub fn new(settings: &Settings) -> Self {
        let named = settings.keys.iter().map(|(name, entry)| {
            let caller = |owner: &str| {
                Caller::Key(Arc::new(Key {
                    name: name.as_str().into(),
                    owner: owner.into(),
                    grant: entry.grant.clone(),
                }))
            };
            let owner = entry.owner.clone().unwrap_or_else(|| derived_owner(name, entry.key.expose_secret()));
            let owned_by_name = entry.owner.is_none().then(|| caller(name));
            (entry.sha256, ConfigKey { caller: caller(&owner), owned_by_name })
        });
        let admin = settings.server.admin_key.iter();
        let admin = admin.map(|key| (hash(key), ConfigKey { caller: Caller::Operator, owned_by_name: None }));
        // Named keys are inserted last, so that one with the admin key's secret gets no admin rights.
        let callers: HashMap<_, _> = admin.chain(named).collect();
        let metrics_token = settings.server.metrics_token.as_ref().map(hash);
        Self { requires_key: !callers.is_empty(), callers, metrics_token }
    }

    /// Call on a reload. A server that has had keys keeps requiring one until it is restarted.
    pub fn keep_requiring_key(&mut self, earlier: &Self) {
        self.requires_key |= earlier.requires_key;
    }

    pub fn requires_key(&self) -> bool {
        self.requires_key
    }

    pub fn is_empty(&self) -> bool {
        self.callers.is_empty()
    }

    pub fn named(&self) -> impl Iterator<Item = &Key> {
        self.callers.values().filter_map(|key| key.caller.key())
    }

    /// Whether `key` is one of the config's caller keys, or has the format of an issued key.
    pub fn contains(&self, key: &SecretString) -> bool {
        self.callers.contains_key(&hash(key)) || crate::keys::issued::looks_issued(key.expose_secret().trim())
    }

    /// `issued` is `None` until the database has been read. Until then only the config's keys are accepted.
    pub fn identify(&self, issued: Option<&IssuedKeys>, headers: &HeaderMap, peer: IpAddr) -> Result<Caller, Denial> {
        if !self.requires_key && !issued.ok_or(Denial::Unchecked)?.requires_key() {
            return Ok(if peer.to_canonical().is_loopback() { Caller::Operator } else { Caller::Anonymous });
        }
        let mut presented = presented_keys(headers).peekable();
        presented.peek().ok_or(Denial::Missing)?;
        let in_config = |key: &Fingerprint| self.callers.get(key).map(|key| Ok(key.caller(issued)));
        let found = presented.find_map(|key| in_config(&key).or_else(|| issued?.find(&key)));
        let caller = found.ok_or(if issued.is_some() { Denial::Unknown } else { Denial::Unchecked })??;
        match caller.key().and_then(|key| key.grant.expires) {
            Some(expiry) if expiry <= Timestamp::now() => Err(Denial::Expired(expiry)),
            _ => Ok(caller),
        }
    }

    /// The caller's own token for a provider. Nothing that opens this Waypost, or once did, counts as one.
    pub fn caller_token(&self, issued: Option<&IssuedKeys>, headers: &HeaderMap) -> Option<CallerToken> {
        CallerToken::find(headers, |secret| {
            let hash = fingerprint(secret.as_bytes());
            self.contains(&secret.into())
                || self.metrics_token == Some(hash)
                || issued.is_some_and(|issued| issued.find(&hash).is_some())
                || key_in(headers, &WAYPOST_KEY) == Some(secret.as_bytes())
        })
    }

    pub fn metrics_access(&self, issued: Option<&IssuedKeys>, headers: &HeaderMap) -> MetricsAccess {
        let is_admin = |key| self.callers.get(&key).is_some_and(|key| key.caller == Caller::Operator);
        if presented_keys(headers).any(|key| Some(key) == self.metrics_token || is_admin(key)) {
            MetricsAccess::Full
        } else if self.metrics_token.is_some() {
            MetricsAccess::Refused
        } else if self.requires_key || issued.is_none_or(IssuedKeys::requires_key) {
            MetricsAccess::Public
        } else {
            MetricsAccess::Full
        }
    }
}

fn hash(key: &SecretString) -> Fingerprint {
    fingerprint(key.expose_secret().trim().as_bytes())
}

/// The hashes of the keys in a request. Every header is tried, since some clients put a placeholder in one.
fn presented_keys(headers: &HeaderMap) -> impl Iterator<Item = Fingerprint> {
    [WAYPOST_KEY].into_iter().chain(KEY_HEADERS).filter_map(|header| key_in(headers, &header)).map(fingerprint)
}
