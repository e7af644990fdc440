//! `key_cmd`: a shell command that prints a key. Neither its text nor its output is ever shown.

use std::sync::{Arc, Weak};
use std::{collections::HashMap, io, process::Stdio, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tokio::{io::AsyncReadExt, process::Command, time::timeout};
use waypost_config::{Config, ProviderSettings};
use waypost_providers::{Failure, ProviderSpec};
use waypost_registry::{CredentialSource, Found, KeySource, Pooled, PooledSecret};
use waypost_support::{CredentialCache, PluginIo, ProcessGroup};

use crate::{bearer::seconds, unusable};

const TIMEOUT: Duration = Duration::from_secs(15);
const DEFAULT_TTL: Duration = Duration::from_secs(900);
const MIN_TTL: Duration = Duration::from_secs(2);
const MAX_OUTPUT_BYTES: usize = 64 << 10;

/// The cached keys, by command. The old config keeps each alive while the new one is built, so a reload reruns nothing.
pub(crate) type CredentialCaches = Arc<Mutex<HashMap<String, Weak<CredentialCache<SecretString>>>>>;

pub(crate) struct KeyCommands {
    pub plugin_io: PluginIo,
    pub caches: CredentialCaches,
}

impl CredentialSource for KeyCommands {
    fn credentials(&self, _: &Config, spec: &ProviderSpec, settings: &ProviderSettings) -> Vec<Found> {
        let Some(script) = settings.endpoint.key_cmd.clone() else { return Vec::new() };
        let variables = settings.endpoint.key_cmd_env.clone();
        let name = format!("key_cmd {} {variables:?} {}", spec.id, script.expose_secret());

        let mut caches = self.caches.lock();
        caches.retain(|_, cache| cache.strong_count() > 0);
        let cache = caches.get(&name).and_then(Weak::upgrade).unwrap_or_default();
        caches.insert(name.clone(), Arc::downgrade(&cache));

        let source = Arc::new(KeyCommand { script, variables, plugin_io: self.plugin_io.clone(), cache });
        vec![Ok(Pooled { label: "key_cmd".to_owned(), secret: PooledSecret::Fetched { name, source } })]
    }
}

struct KeyCommand {
    script: SecretString,
    variables: Vec<String>,
    plugin_io: PluginIo,
    cache: Arc<CredentialCache<SecretString>>,
}

impl KeySource for KeyCommand {
    fn key(&self) -> BoxFuture<'_, Result<SecretString, Failure>> {
        let look_up = || {
            let variables: Vec<_> = self.variables.iter().map(String::as_str).collect();
            let mut command = self.plugin_io.command("/bin/sh".as_ref(), &variables);
            command.args(["-c", self.script.expose_secret()]).stdout(Stdio::piped()).stderr(Stdio::null());
            async {
                let printed = timeout(TIMEOUT, run(command)).await.unwrap_or(Err(Error::Timeout));
                printed.and_then(|text| parse(&text)).map_err(|error| unusable(format!("key_cmd {error}")))
            }
        };
        self.cache.get_detached(look_up).boxed()
    }

    fn refresh(&self) -> bool {
        self.cache.invalidate()
    }
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("could not be run: {0}")]
    Io(#[from] io::Error),
    #[error("did not end within {TIMEOUT:?}; it must not wait for input")]
    Timeout,
    #[error("failed ({0}); run it by hand to see why, and list the variables that it needs in key_cmd_env")]
    Failed(std::process::ExitStatus),
    #[error("must print one key and nothing else, or JSON with an `access_token`")]
    NoKey,
    #[error("printed nothing; list the variables that it needs in key_cmd_env")]
    NoOutput,
}

async fn run(mut command: Command) -> Result<String, Error> {
    let process_group = ProcessGroup::new()?;
    let (mut child, mut printed) = (command.process_group(process_group.group()).spawn()?, Vec::new());
    child.stdout.take().ok_or(Error::NoKey)?.take(MAX_OUTPUT_BYTES as u64).read_to_end(&mut printed).await?;
    if printed.len() == MAX_OUTPUT_BYTES {
        return Err(Error::NoKey);
    }
    match child.wait().await? {
        status if status.success() => String::from_utf8(printed).map_err(|_| Error::NoKey),
        status => Err(Error::Failed(status)),
    }
}

fn parse(printed: &str) -> Result<(SecretString, Duration), Error> {
    let printed = printed.trim_start_matches('\u{feff}').trim();
    if printed.is_empty() {
        return Err(Error::NoOutput);
    }
    let json: Value = serde_json::from_str(printed).unwrap_or_default();
    let key = if printed.starts_with('{') { json["access_token"].as_str().unwrap_or_default() } else { printed };
    if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Error::NoKey);
    }
    Ok((key.into(), seconds(&json["expires_in"]).map_or(DEFAULT_TTL, Duration::from_secs).max(MIN_TTL)))
}
