//! Auth providers and credential sources. A credential is cached until it expires, so few requests wait for one.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use http::HeaderMap;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Value, json};
use waypost_config::{Config, ProviderSettings};
use waypost_providers::{Failure, FailureKind, ProviderKind, ProviderSpec};
use waypost_registry::{Call, CredentialSource, Found, Identity, KeySource, Pooled, PooledSecret};
use waypost_support::CredentialCache;

use super::Registrar;
use crate::process::Process;
use crate::registration::{CredentialSourceSpec, Registration};

const DEFAULT_TTL_SECONDS: f64 = 900.0;

pub(super) fn register(registrar: &mut Registrar<'_>, process: &Arc<Process>, registration: &Registration) {
    for name in &registration.auth_providers {
        let provider = Arc::new(CachedCredential::<HeaderMap>::new(process, name));
        registrar.add("auth provider", |it| &mut it.auth_providers, name, provider as _);
    }
    for CredentialSourceSpec { name, provider } in &registration.credential_sources {
        let (label, key) = (format!("{}:{name}", process.launch.name), Arc::new(CachedCredential::new(process, name)));
        let source = Arc::new(Source { provider: provider.clone(), label: label.clone(), key });
        registrar.add("credential source", |it| &mut it.credential_pools, &label, source as _);
    }
}

/// Registers one of the plugin's providers.
///
/// Routing treats a provider that needs no credential as free, but a plugin may call a paid API with its own. So a
/// keyless provider gets a no-op auth mode, which leaves its price unknown until one is declared.
pub(super) fn add_provider(registrar: &mut Registrar<'_>, mut spec: ProviderSpec) {
    if spec.key_optional && spec.auth_mode.is_none() && spec.kind != ProviderKind::Local {
        let mode = format!("plugin:{}", registrar.plugin.found.name);
        registrar.registries.auth_providers.add(&mode, Arc::new(HeldByPlugin));
        spec.auth_mode = Some(mode);
    }
    registrar.registries.providers.add(spec.id.clone(), spec);
}

/// An auth provider that adds nothing to a call, because the plugin holds whatever credential is needed.
struct HeldByPlugin;

impl Identity for HeldByPlugin {
    fn authorize<'a>(&'a self, _: &'a mut Call) -> BoxFuture<'a, Result<(), Failure>> {
        async { Ok(()) }.boxed()
    }

    fn refresh(&self) -> bool {
        false
    }
}

struct CachedCredential<T> {
    process: Arc<Process>,
    name: String,
    cache: Arc<CredentialCache<T>>,
}

impl<T: Clone + Send + 'static> CachedCredential<T> {
    fn new(process: &Arc<Process>, name: &str) -> Self {
        Self { process: process.clone(), name: name.to_owned(), cache: Arc::default() }
    }

    async fn get(&self, method: &'static str, read: fn(&Value) -> Option<T>) -> Result<T, Failure> {
        let look_up = || {
            let (process, name) = (self.process.clone(), self.name.clone());
            async move {
                let unusable = |why: &str| {
                    Failure::new(FailureKind::BadCredential, format!("plugin {}, {name}: {why}", process.launch.name))
                };
                let answer = process.call::<Option<Value>>(method, json!({"name": name}), None).await;
                let answer = answer.map_err(|error| unusable(&error.to_string()))?;
                let answer = answer.ok_or_else(|| unusable("it has no credential"))?;
                let ttl = answer["expires_in"].as_f64().unwrap_or(DEFAULT_TTL_SECONDS).clamp(1.0, 86_400.0);
                let credential = read(&answer).ok_or_else(|| unusable("its credential cannot go in a header"))?;
                Ok((credential, Duration::from_secs_f64(ttl)))
            }
        };
        self.cache.get_detached(look_up).await
    }
}

impl Identity for CachedCredential<HeaderMap> {
    fn authorize<'a>(&'a self, call: &'a mut Call) -> BoxFuture<'a, Result<(), Failure>> {
        let read = |answer: &Value| {
            let headers = HashMap::<String, String>::deserialize(&answer["headers"]).ok()?;
            let mut headers: HeaderMap = HeaderMap::try_from(&headers).ok()?;
            headers.values_mut().for_each(|value| value.set_sensitive(true));
            Some(headers)
        };
        self.get("auth.resolve", read).map(|headers| headers.map(|headers| call.headers.extend(headers))).boxed()
    }

    fn refresh(&self) -> bool {
        self.cache.invalidate()
    }
}

impl KeySource for CachedCredential<SecretString> {
    fn key(&self) -> BoxFuture<'_, Result<SecretString, Failure>> {
        self.get("credential.fetch", |answer| answer["key"].as_str().map(SecretString::from)).boxed()
    }

    fn refresh(&self) -> bool {
        self.cache.invalidate()
    }
}

struct Source {
    provider: String,
    label: String,
    key: Arc<CachedCredential<SecretString>>,
}

impl CredentialSource for Source {
    fn credentials(&self, _: &Config, spec: &ProviderSpec, settings: &ProviderSettings) -> Vec<Found> {
        if spec.id != self.provider || settings.ignores_saved_credentials {
            return Vec::new();
        }
        let secret = PooledSecret::Fetched { name: self.label.clone(), source: self.key.clone() };
        vec![Ok(Pooled { label: self.label.clone(), secret })]
    }
}
