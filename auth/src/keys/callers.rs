//! Authenticates a caller by the key, OIDC token or session in its request.

use std::{collections::HashMap, net::IpAddr, sync::Arc};

use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use waypost_config::{Grant, OidcSettings, Settings};
use waypost_registry::{Caller, Key, Team};

use crate::credentials::caller_token::{CallerToken, KEY_HEADERS, key_in};
use crate::fingerprint::{Fingerprint, fingerprint};
use crate::keys::secret::{KeySecret, looks_issued};
use crate::keys::teams::{Teams, by_name};
use crate::keys::{loaded::IssuedKeys, owners::derived_owner, people};
use crate::oidc::issuer::Issuer;
use crate::oidc::sessions::{SESSION_COOKIE, cookie};
use crate::oidc::token::{self, Claims, TokenError};

/// Carries the caller's key when the usual headers hold the caller's own token for a provider.
const WAYPOST_KEY: HeaderName = HeaderName::from_static("x-waypost-key");
/// Picks one of the teams of a person who signed on.
const TEAM: HeaderName = HeaderName::from_static("x-waypost-team");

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
    #[error("This key was rotated, and its old secret stopped working at {0}. Use the new one.")]
    Replaced(Timestamp),
    #[error("This key's team no longer exists. Ask the operator to move the key to another.")]
    TeamGone,
    #[error(transparent)]
    Token(#[from] TokenError),
    #[error("This session has ended. Sign on again.")]
    SessionEnded,
    #[error("None of your groups has a team or a role at this Waypost. Ask the operator to add one.")]
    NoTeam,
    #[error("You are not in the team that `x-waypost-team` names. Name one of your own, or leave it out.")]
    NotInTeam,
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
    teams: Teams,
    oidc: Option<OidcSettings>,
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
            let caller =
                |owner: &str| Caller::Key(Arc::new(Key { owner: owner.into(), ..Key::new(name, entry.grant.clone()) }));
            let owner = entry.owner.clone().unwrap_or_else(|| derived_owner(name, entry.key.expose_secret()));
            let owned_by_name = entry.owner.is_none().then(|| caller(name));
            (entry.sha256, ConfigKey { caller: caller(&owner), owned_by_name })
        });
        let admin = settings.server.admin_key.iter();
        let admin = admin.map(|key| (hash(key), ConfigKey { caller: Caller::Operator, owned_by_name: None }));
        // Named keys are inserted last, so that one with the admin key's secret gets no admin rights.
        let callers: HashMap<_, _> = admin.chain(named).collect();
        let metrics_token = settings.server.metrics_token.as_ref().map(hash);
        let (teams, oidc) = (by_name(settings.teams.clone()), settings.server.oidc.clone());
        Self { requires_key: !callers.is_empty() || oidc.is_some(), callers, metrics_token, teams, oidc }
    }

    /// Call on a reload. A server that has had keys keeps requiring one until it is restarted.
    pub fn keep_requiring_key(&mut self, earlier: &Self) {
        self.requires_key |= earlier.requires_key;
    }

    pub fn requires_key(&self) -> bool {
        self.requires_key
    }

    /// Whether the config has neither a key nor sign-on.
    pub fn is_empty(&self) -> bool {
        self.callers.is_empty() && self.oidc.is_none()
    }

    pub fn named(&self) -> impl Iterator<Item = &Key> {
        self.callers.values().filter_map(|key| key.caller.key())
    }

    /// Whether `key` is one of the config's caller keys, or has the format of an issued key.
    pub fn contains(&self, key: &SecretString) -> bool {
        self.callers.contains_key(&hash(key)) || looks_issued(key.expose_secret().trim())
    }

    /// The name of the config's entry that has this secret.
    pub fn holder_of(&self, secret: &KeySecret) -> Option<&str> {
        let name = |key: &'_ ConfigKey| key.caller.key().is_none().then_some("server.admin_key");
        let key = self.callers.get(&secret.sha256).map(|key| name(key).unwrap_or(key.caller.name()));
        key.or((self.metrics_token == Some(secret.sha256)).then_some("server.metrics_token"))
    }

    /// The config's teams, then the created ones that none of those hides.
    pub fn teams<'a>(&'a self, issued: Option<&'a IssuedKeys>) -> impl Iterator<Item = &'a Arc<Team>> + Clone {
        let created = issued.into_iter().flat_map(|issued| issued.teams.values());
        self.teams.values().chain(created.filter(|team| !self.teams.contains_key(&*team.name)))
    }

    /// `issued` is `None` until the database has been read. Until then only the config's keys are accepted.
    pub fn identify(
        &self,
        issued: Option<&IssuedKeys>,
        issuer: &Issuer,
        headers: &HeaderMap,
        peer: IpAddr,
    ) -> Result<Caller, Denial> {
        if !self.requires_key && !issued.ok_or(Denial::Unchecked)?.requires_key() {
            return Ok(if peer.to_canonical().is_loopback() { Caller::Operator } else { Caller::Anonymous });
        }
        let in_config = |key: &Fingerprint| self.callers.get(key).map(|key| Ok(key.caller(issued)));
        let Some(found) = presented_keys(headers).find_map(|key| in_config(&key).or_else(|| issued?.find(&key))) else {
            return self.identify_person(issued, issuer, headers);
        };
        let caller = found?;
        match caller.key() {
            Some(Key { grant: Grant { expires: Some(expiry), .. }, .. }) if *expiry <= Timestamp::now() => {
                Err(Denial::Expired(*expiry))
            }
            Some(key @ Key { grant: Grant { team: Some(name), .. }, .. }) => {
                let team = self.teams.get(name).or_else(|| issued?.teams.get(name)).ok_or(Denial::TeamGone)?;
                Ok(Caller::Key(Arc::new(Key { team: Some(team.clone()), ..key.clone() })))
            }
            _ => Ok(caller),
        }
    }

    /// For a request with no known key. A browser's session counts only if the request presents nothing else.
    fn identify_person(
        &self,
        issued: Option<&IssuedKeys>,
        issuer: &Issuer,
        headers: &HeaderMap,
    ) -> Result<Caller, Denial> {
        let (has_key, wanted_team) = (presents_key(headers), headers.get(TEAM).map(HeaderValue::as_bytes));
        let token = presented(headers).find(|token| self.is_issuers(token));
        let session = cookie(headers, SESSION_COOKIE).filter(|_| !has_key);
        match (&self.oidc, token, session) {
            (Some(oidc), Some(token), _) => {
                let claims = Claims::read(oidc, &token::verify(issuer, oidc, token, &oidc.audience)?)?;
                self.person(issued, &claims, wanted_team)
            }
            (Some(oidc @ OidcSettings { client: Some(_), .. }), None, Some(secret)) => {
                let claims = issued.ok_or(Denial::Unchecked)?.sessions.find(&oidc.issuer, secret);
                self.person(issued, claims.ok_or(Denial::SessionEnded)?, wanted_team)
            }
            _ if has_key => Err(if issued.is_some() { Denial::Unknown } else { Denial::Unchecked }),
            _ => Err(Denial::Missing),
        }
    }

    /// The caller that a person with these claims is.
    pub fn person(
        &self,
        issued: Option<&IssuedKeys>,
        claims: &Claims,
        wanted_team: Option<&[u8]>,
    ) -> Result<Caller, Denial> {
        let (oidc, issued) = (self.oidc.as_ref().ok_or(Denial::Unknown)?, issued.ok_or(Denial::Unchecked)?);
        people::caller(oidc, claims, self.teams(Some(issued)), wanted_team)
    }

    fn is_issuers(&self, token: &[u8]) -> bool {
        self.oidc.as_ref().is_some_and(|oidc| token::names_issuer(token, &oidc.issuer))
    }

    /// The caller's own token for a provider. Nothing that opens this Waypost, or once did, counts as one.
    pub fn caller_token(&self, issued: Option<&IssuedKeys>, headers: &HeaderMap) -> Option<CallerToken> {
        CallerToken::find(headers, |secret| {
            let hash = fingerprint(secret.as_bytes());
            self.contains(&secret.into())
                || self.metrics_token == Some(hash)
                || issued.is_some_and(|issued| issued.find(&hash).is_some())
                || self.is_issuers(secret.as_bytes())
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

pub fn presents_key(headers: &HeaderMap) -> bool {
    presented(headers).next().is_some()
}

/// The keys in a request. Every header is tried, since some clients put a placeholder in one.
fn presented(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    [WAYPOST_KEY]
        .into_iter()
        .chain(KEY_HEADERS)
        .filter_map(|header| key_in(headers, &header))
        .filter(|key| !key.is_empty())
}

fn presented_keys(headers: &HeaderMap) -> impl Iterator<Item = Fingerprint> {
    presented(headers).map(fingerprint)
}
