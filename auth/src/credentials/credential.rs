//! A credential that Waypost sends to a provider: a key, a login or a cloud identity.

use std::sync::Arc;

use http::{HeaderName, HeaderValue, header::AUTHORIZATION};
use secrecy::{ExposeSecret, SecretString};
use waypost_providers::{Failure, FailureKind};
use waypost_registry::{Call, Identity, KeySource, Pooled, PooledSecret};

use crate::credentials::caller_token::CallerToken;
use crate::fingerprint::{Fingerprint, fingerprint};

#[derive(Clone)]
pub struct Credential {
    /// Where it came from, such as a variable's name. Safe to show.
    pub label: Arc<str>,
    /// Health is tracked by fingerprint, so a replaced key starts with no recorded failures.
    pub fingerprint: Fingerprint,
    secret: Secret,
}

#[derive(Clone)]
enum Secret {
    Nothing,
    Key {
        bare: HeaderValue,
        bearer: HeaderValue,
    },
    Fetched(Arc<dyn KeySource>),
    Login(Arc<dyn Identity>),
    Identity(Arc<dyn Identity>),
    /// Stands in the pool for whichever token a caller brings.
    Passthrough,
    /// `header` is `None` if the token goes where the provider expects a key.
    Callers {
        token: Arc<CallerToken>,
        header: Option<HeaderName>,
    },
}

#[derive(Debug, thiserror::Error)]
#[error("the key in {0} holds a line break, a space or a character outside ASCII; copy it again")]
pub struct UnusableKey(String);

impl Credential {
    pub fn anonymous() -> Self {
        Self { label: "no key".into(), fingerprint: Fingerprint::default(), secret: Secret::Nothing }
    }

    pub fn key(label: &str, key: &SecretString) -> Result<Self, UnusableKey> {
        let key = key.expose_secret().trim();
        let secret = Secret::Key { bare: header(label, "", key)?, bearer: header(label, "Bearer ", key)? };
        Ok(Self { label: label.into(), fingerprint: fingerprint(key.as_bytes()), secret })
    }

    pub fn identity(auth_mode: &str, identity: Arc<dyn Identity>) -> Self {
        Self {
            label: format!("{auth_mode} identity").into(),
            fingerprint: fingerprint(auth_mode.as_bytes()),
            secret: Secret::Identity(identity),
        }
    }

    pub fn passthrough() -> Self {
        Self { label: "the caller's token".into(), fingerprint: Fingerprint::default(), secret: Secret::Passthrough }
    }

    /// Its fingerprint is the token's, so each token has its own cooldowns. With `keeps_header`, it is sent in the
    /// header that it came in, since a provider may take a login's token only as a bearer token.
    pub fn of_caller(token: &Arc<CallerToken>, keeps_header: bool) -> Self {
        let secret = Secret::Callers { token: token.clone(), header: keeps_header.then(|| token.header.clone()) };
        Self { fingerprint: fingerprint(token.secret.as_bytes()), secret, ..Self::passthrough() }
    }

    pub fn is_passthrough(&self) -> bool {
        matches!(self.secret, Secret::Passthrough)
    }

    pub fn pooled(Pooled { label, secret }: Pooled) -> Result<Self, UnusableKey> {
        let (name, secret) = match secret {
            PooledSecret::Key(key) => return Self::key(&label, &key),
            PooledSecret::Fetched { name, source } => (name, Secret::Fetched(source)),
            PooledSecret::Login { name, identity } => (name, Secret::Login(identity)),
        };
        Ok(Self { label: label.into(), fingerprint: fingerprint(name.as_bytes()), secret })
    }

    /// Whether the operator supplied it. An ambient cloud identity is not a key, and may not exist on this machine.
    pub fn is_key(&self) -> bool {
        matches!(self.secret, Secret::Key { .. } | Secret::Fetched(_) | Secret::Login(_))
    }

    /// Whether the credential can be refreshed after a provider refuses it.
    pub fn renews(&self) -> bool {
        matches!(self.secret, Secret::Fetched(_) | Secret::Login(_) | Secret::Identity(_))
    }

    pub fn is_anonymous(&self) -> bool {
        matches!(self.secret, Secret::Nothing)
    }

    /// Adds the credential to a call. A key goes in `key_header`, as a bearer token if that is `Authorization`.
    pub async fn authorize(&self, call: &mut Call, key_header: HeaderName) -> Result<(), Failure> {
        match &self.secret {
            Secret::Nothing => {}
            Secret::Key { bare, bearer } => {
                let value = if key_header == AUTHORIZATION { bearer } else { bare };
                call.headers.insert(key_header, value.clone());
            }
            Secret::Fetched(source) => {
                let scheme = if key_header == AUTHORIZATION { "Bearer " } else { "" };
                let value = header(&self.label, scheme, source.key().await?.expose_secret());
                let value = value.map_err(|error| Failure::new(FailureKind::BadCredential, error.to_string()))?;
                call.headers.insert(key_header, value);
            }
            Secret::Login(identity) | Secret::Identity(identity) => identity.authorize(call).await?,
            Secret::Passthrough => {
                return Err(Failure::new(FailureKind::Unconfigured, "it is called only with a caller's own token"));
            }
            Secret::Callers { token, header: own_header } => {
                let name = own_header.clone().unwrap_or(key_header);
                let value = header(&self.label, if name == AUTHORIZATION { "Bearer " } else { "" }, &token.secret);
                let value = value.map_err(|error| Failure::new(FailureKind::BadCredential, error.to_string()))?;
                call.headers.extend(token.account.iter().cloned().chain([(name, value)]));
            }
        }
        Ok(())
    }

    /// Drops a cached token that the provider refused. Returns whether a retry could succeed.
    pub fn refresh(&self) -> bool {
        match &self.secret {
            Secret::Nothing | Secret::Key { .. } | Secret::Passthrough | Secret::Callers { .. } => false,
            Secret::Fetched(source) => source.refresh(),
            Secret::Login(identity) | Secret::Identity(identity) => identity.refresh(),
        }
    }
}

fn header(label: &str, scheme: &str, key: &str) -> Result<HeaderValue, UnusableKey> {
    let value = HeaderValue::try_from([scheme, key].concat()).ok();
    let value = value.filter(|_| key.bytes().all(|byte| byte.is_ascii_graphic()));
    let mut value = value.ok_or_else(|| UnusableKey(label.to_owned()))?;
    value.set_sensitive(true);
    Ok(value)
}
