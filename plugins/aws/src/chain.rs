//! AWS's standard credential chain: environment variables, profiles, web identity, container and instance roles.

use std::time::{Duration, SystemTime};
use std::{collections::HashMap, error::Error, iter};

use aws_config::profile::{self, ProfileSet};
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, error::CredentialsError};
use aws_runtime::env_config::file::EnvConfigFiles;
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::{box_error::BoxError, client::result::ConnectorError};
use aws_smithy_types::{DateTime, body::SdkBody, date_time::Format};
use aws_types::os_shim_internal::{self as shim, Fs};
use bytes::Bytes;
use futures_util::FutureExt;
use serde::Deserialize;
use waypost_config::Env;
use waypost_providers::{Failure, FailureKind};
use waypost_registry::Call;
use waypost_support::PluginIo;

/// How long to cache keys that have no expiry. They are read again because their file may have changed.
const REREAD_AFTER: Duration = Duration::from_secs(900);
const REMEDY: &str = "set AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE \
                    (after `aws sso login`, if the profile needs it)";

pub(crate) async fn look_up(plugin_io: PluginIo, region: String) -> Result<(Credentials, Duration), Failure> {
    let credentials = match credential_process(&plugin_io.env) {
        Some(command) => run_process(&plugin_io, &command).await,
        None => run_chain(plugin_io, region).await,
    };
    let credentials = credentials
        .map_err(|why| Failure::new(FailureKind::Unconfigured, format!("no AWS credentials ({why:.600}): {REMEDY}")))?;
    let life = credentials.expiry().map(|at| at.duration_since(SystemTime::now()).unwrap_or_default());
    Ok((credentials, life.unwrap_or(REREAD_AFTER)))
}

/// The selected profile's region. Only the config file is read: the credentials file waits for the first call.
pub(crate) fn profile_region(env: &Env) -> Option<String> {
    let config_file = EnvConfigFiles::builder().include_default_config_file(true).build();
    profiles(env, &config_file)?.get("region").map(str::to_owned)
}

fn profiles(env: &Env, files: &EnvConfigFiles) -> Option<ProfileSet> {
    // The loader is async but never waits, so one poll completes it.
    profile::load(&Fs::real(), &variables(env), files, None).now_or_never()?.ok()
}

fn variables(env: &Env) -> shim::Env {
    let set = env.iter().filter(|(_, value)| !value.is_empty());
    set.map(|(name, value)| (name.to_owned(), value.to_owned())).collect::<HashMap<_, _>>().into()
}

async fn run_chain(plugin_io: PluginIo, region: String) -> Result<Credentials, String> {
    let loader = aws_config::defaults(BehaviorVersion::latest()).env(variables(&plugin_io.env));
    let connector = SharedHttpConnector::new(Connector(plugin_io));
    let config = loader.region(Region::new(region)).http_client(http_client_fn(move |_, _| connector.clone()));
    let chain = config.load().await.credentials_provider().ok_or("no source is enabled")?;
    chain.provide_credentials().await.map_err(|error| match error {
        CredentialsError::CredentialsNotLoaded(_) => "none were found".to_owned(),
        _ => {
            let causes = iter::successors(error.source(), |&error| error.source());
            causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
        }
    })
}

/// The `credential_process` that the chain would run. We run it, as the library would pass it every provider's key.
fn credential_process(env: &Env) -> Option<String> {
    let profiles = profiles(env, &EnvConfigFiles::default()).filter(|_| env.get("AWS_ACCESS_KEY_ID").is_none())?;
    let has_other_source = ["role_arn", "sso_account_id"].iter().any(|key| profiles.get(key).is_some());
    profiles.get("credential_process").filter(|_| !has_other_source).map(str::to_owned)
}

async fn run_process(plugin_io: &PluginIo, command: &str) -> Result<Credentials, String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct ProcessOutput {
        access_key_id: String,
        secret_access_key: String,
        session_token: Option<String>,
        expiration: Option<String>,
    }

    let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("/bin/sh", "-c") };
    let settings = ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_PROFILE", "AWS_REGION", "AWS_VAULT_BACKEND"];
    let output = plugin_io.run(shell.as_ref(), &[flag.as_ref(), command.as_ref()], &settings).await;
    let output = output.map_err(|error| format!("credential_process did not start: {error}"))?;
    if !output.status.success() {
        return Err(format!("credential_process ended with {}", output.status));
    }
    let keys: ProcessOutput =
        serde_json::from_slice(&output.stdout).map_err(|_| "credential_process printed no keys")?;
    let expiry =
        keys.expiration.and_then(|at| DateTime::from_str(&at, Format::DateTimeWithOffset).ok()?.try_into().ok());
    Ok(Credentials::new(keys.access_key_id, keys.secret_access_key, keys.session_token, expiry, "credential_process"))
}

/// Lets the AWS library use Waypost's HTTP transport, so that no second HTTP client is needed.
#[derive(Debug)]
struct Connector(PluginIo);

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::new(fetch(self.0.clone(), request).map(|reply| reply.map_err(ConnectorError::io)))
    }
}

async fn fetch(plugin_io: PluginIo, request: HttpRequest) -> Result<HttpResponse, BoxError> {
    let (head, body) = request.try_into_http1x()?.into_parts();
    let body = Bytes::copy_from_slice(body.bytes().unwrap_or_default());
    let call = Call { method: head.method, url: head.uri.to_string().parse()?, headers: head.headers, body };
    Ok(plugin_io.fetch(call).await?.map(SdkBody::from).try_into()?)
}
