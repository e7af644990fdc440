//! What plugins add to a provider's pool of credentials.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use secrecy::SecretString;
use waypost_config::{Config, ProviderSettings};
use waypost_providers::{Failure, ProviderSpec};

use crate::Identity;

pub trait CredentialSource: Send + Sync {
    /// Returns a provider's credentials. Each unusable one is an error that gives the cause and the fix.
    fn credentials(&self, config: &Config, spec: &ProviderSpec, settings: &ProviderSettings) -> Vec<Found>;
}

pub type Found = Result<Pooled, String>;

pub struct Pooled {
    /// Contains no secret, so it may be logged.
    pub label: String,
    pub secret: PooledSecret,
}

/// A `name` is hashed into the fingerprint. It is the same on every replica, and changes when the credential is
/// replaced but not when it is renewed.
pub enum PooledSecret {
    Key(SecretString),
    Fetched { name: String, source: Arc<dyn KeySource> },
    Login { name: String, identity: Arc<dyn Identity> },
}

/// A key that is fetched at run time and may change. It is sent in the provider's usual key header.
pub trait KeySource: Send + Sync {
    fn key(&self) -> BoxFuture<'_, Result<SecretString, Failure>>;

    /// As [`Identity::refresh`].
    fn refresh(&self) -> bool;
}
