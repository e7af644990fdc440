//! Credentials in files that other programs write. A change reloads the config, so a new secret has no failure history.

use std::{future::ready, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use http::HeaderMap;
use waypost_config::{Config, ProviderSettings};
use waypost_providers::{Failure, ProviderSpec};
use waypost_registry::{Call, CredentialSource, Found, Identity, Pooled, PooledSecret};

use crate::bearer::{self, ClaimHeaders};
use crate::{unix_seconds, unusable};

pub(crate) struct KeyFiles;

impl CredentialSource for KeyFiles {
    fn credentials(&self, config: &Config, _: &ProviderSpec, settings: &ProviderSettings) -> Vec<Found> {
        let Some(path) = &settings.endpoint.key_file else { return Vec::new() };
        // Errors quote the path only after it has proved to be a file, because people paste the key itself here.
        vec![match config.read_and_watch(path) {
            Ok(Some(key)) if key.trim().is_empty() => Err(format!("key_file {} is empty", path.display())),
            Ok(Some(key)) => Ok(Pooled { label: "key_file".to_owned(), secret: PooledSecret::Key(key.into()) }),
            Ok(None) => Err("key_file does not exist; a relative path starts at the config file".to_owned()),
            Err(problem) => Err(format!("key_file {}", problem.message)),
        }]
    }
}

/// Reuses the login of a vendor's CLI. It is never refreshed, since using its one-time token would log the CLI out.
pub(crate) struct CliLogins;

impl CredentialSource for CliLogins {
    fn credentials(&self, config: &Config, spec: &ProviderSpec, settings: &ProviderSettings) -> Vec<Found> {
        let has_its_own = settings.endpoint.has_key_source() || settings.oauth.client_id.is_some();
        if has_its_own { Vec::new() } else { cli_login(config, spec).map(Ok).into_iter().collect() }
    }
}

/// A file with no login in it is not an error, since most users who have the file never use this provider.
fn cli_login(config: &Config, spec: &ProviderSpec) -> Option<Pooled> {
    let (login, env) = (spec.cli_login.as_ref()?, &config.env);
    let moved = env.get(&login.folder_env).map(|folder| env.path(folder));
    let folder = moved.or_else(|| Some(env.user_home()?.join(&login.folder)))?;
    let file = serde_json::from_str(&config.read_and_watch(&folder.join(&login.file)).ok()??).ok()?;
    let token = bearer::text_at(&file, &login.token)?;
    let identity = Arc::new(CliLogin {
        headers: ClaimHeaders::of(spec).with_bearer(token)?,
        expires_at: bearer::expiry(token),
        command: login.command.clone(),
    });
    Some(Pooled { label: login.command.clone(), secret: PooledSecret::Login { name: token.to_owned(), identity } })
}

struct CliLogin {
    headers: HeaderMap,
    expires_at: Option<u64>,
    command: String,
}

impl Identity for CliLogin {
    fn authorize<'a>(&'a self, call: &'a mut Call) -> BoxFuture<'a, Result<(), Failure>> {
        if self.expires_at.is_some_and(|expiry| expiry <= unix_seconds()) {
            let message = format!("the login has expired; use its own program once, or run `{}`", self.command);
            return ready(Err(unusable(message))).boxed();
        }
        call.headers.extend(self.headers.clone());
        ready(Ok(())).boxed()
    }

    fn refresh(&self) -> bool {
        false
    }
}
