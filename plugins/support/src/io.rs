//! I/O for plugins: HTTP calls, such as to a token service, and helper programs, such as a vendor's CLI.

use std::process::{Output, Stdio};
use std::{ffi::OsStr, fmt, io, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::TryStreamExt;
use tokio::process::Command;
use waypost_config::Env;
use waypost_providers::{Failure, FailureKind};

use waypost_registry::{Call, Registries, TransportBuilder, TransportOptions};

const MAX_REPLY_BYTES: usize = 1 << 20;
/// Plain HTTP is used for cloud metadata services, which either answer at once or don't exist.
const METADATA_CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// What any program needs in order to find its files, its keychain and the network.
#[rustfmt::skip]
const ORDINARY_VARIABLES: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "LANG", "TMPDIR", "DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE",
    "ALL_PROXY", "REQUESTS_CA_BUNDLE", "APPDATA", "LOCALAPPDATA", "PATHEXT", "SYSTEMROOT", "TEMP", "USERPROFILE",
];

#[derive(Clone)]
pub struct PluginIo {
    pub env: Env,
    http: Option<Arc<dyn TransportBuilder>>,
}

impl PluginIo {
    /// Uses the HTTP transport that is registered so far, and with it the operator's proxies.
    pub fn new(env: &Env, registries: &Registries) -> Self {
        Self { env: env.clone(), http: registries.transport_builders.get("https").cloned() }
    }

    pub async fn fetch(&self, call: Call) -> Result<http::Response<Bytes>, Failure> {
        self.fetch_up_to(MAX_REPLY_BYTES, call).await
    }

    pub async fn fetch_up_to(&self, max_bytes: usize, call: Call) -> Result<http::Response<Bytes>, Failure> {
        let http = self.http.as_ref().ok_or_else(|| Failure::new(FailureKind::Unconfigured, "no HTTP transport"))?;
        let scheme = call.url.scheme().to_owned();
        let connect_timeout = if scheme == "http" { METADATA_CONNECT_TIMEOUT } else { CONNECT_TIMEOUT };
        // The client is reused, but not its connections: a token refresh runs on a runtime that ends with it.
        let options =
            TransportOptions { scheme, connect_timeout, ca_file: None, verify_tls: true, keeps_connections: false };
        let mut reply = http.build(&options)?.send(call).await?;
        let mut body = Vec::new();
        while let Some(chunk) = reply.body.try_next().await? {
            body.extend_from_slice(&chunk);
            if body.len() > max_bytes {
                return Err(Failure::transient(format!("the reply is over {max_bytes} bytes long")));
            }
        }
        let mut response = http::Response::new(body.into());
        (*response.status_mut(), *response.headers_mut()) = (reply.status, reply.headers);
        Ok(response)
    }

    /// Runs a program with only `ORDINARY_VARIABLES` and `variables` in its environment, so no provider key reaches it.
    pub async fn run(&self, program: &OsStr, args: &[&OsStr], variables: &[&str]) -> io::Result<Output> {
        self.command(program, variables).args(args).output().await
    }

    /// As [`run`](Self::run), for a caller that starts the program itself.
    pub fn command(&self, program: &OsStr, variables: &[&str]) -> Command {
        let is_allowed = |name: &str| ORDINARY_VARIABLES.iter().chain(variables).any(|v| v.eq_ignore_ascii_case(name));
        let allowed = self.env.iter().filter(|(name, _)| is_allowed(name));
        let mut command = Command::new(program);
        command.env_clear().envs(allowed).stdin(Stdio::null()).kill_on_drop(true);
        command
    }
}

impl fmt::Debug for PluginIo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PluginIo").finish_non_exhaustive()
    }
}
