//! Google's application default credentials: a credentials file, or otherwise the machine's service account.

use std::path::{Path, PathBuf};
use std::{error::Error, fs, iter, time::Duration};

use futures_util::future::BoxFuture;
use google_cloud_auth::credentials::{
    CacheableResource, Credentials, external_account, external_account_authorized_user, impersonated, mds,
    service_account, user_account,
};
use http::{Extensions, HeaderMap};
use serde_json::Value;
use tokio::time::timeout;
use waypost_config::Env;
use waypost_providers::{Failure, FailureKind};
use waypost_registry::{Call, Identity};
use waypost_support::CredentialCache;

// The library does not expose a token's expiry, so assume the shortest lifetime that each source gives.
const FILE_TOKEN_LIFE: Duration = Duration::from_secs(600);
const METADATA_TOKEN_LIFE: Duration = Duration::from_secs(200);
const TOKEN_TIMEOUT: Duration = Duration::from_secs(15);
const REMEDY: &str = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS to a key file";

pub(crate) struct Adc {
    env: Env,
    headers: CredentialCache<HeaderMap>,
}

impl Adc {
    pub(crate) fn new(env: &Env) -> Self {
        Self { env: env.clone(), headers: CredentialCache::default() }
    }
}

impl Identity for Adc {
    fn authorize<'a>(&'a self, call: &'a mut Call) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(async {
            call.headers.extend(self.headers.get(|| look_up(self.env.clone())).await?);
            Ok(())
        })
    }

    fn refresh(&self) -> bool {
        self.headers.invalidate()
    }
}

/// The project in the credentials file that a variable names. No other file is opened before the first call.
pub(crate) fn project(env: &Env) -> Option<String> {
    let file = read(&named_file(env)?).ok()?;
    ["project_id", "quota_project_id"].into_iter().find_map(|key| file[key].as_str()).map(str::to_owned)
}

/// We locate the credentials, because the library would not see variables from the Waypost home's `.env`.
async fn look_up(env: Env) -> Result<(HeaderMap, Duration), Failure> {
    let (credentials, life) = match named_file(&env).or_else(|| login_file(&env)) {
        Some(path) => (from_file(&path)?, FILE_TOKEN_LIFE),
        None => (from_metadata_service(&env)?, METADATA_TOKEN_LIFE),
    };
    Ok((headers(&credentials).await?, life))
}

fn named_file(env: &Env) -> Option<PathBuf> {
    let names = ["VERTEX_CREDENTIALS_PATH", "GOOGLE_APPLICATION_CREDENTIALS"];
    names.into_iter().find_map(|name| env.get(name)).map(|path| env.path(path))
}

fn login_file(env: &Env) -> Option<PathBuf> {
    let folders = [("CLOUDSDK_CONFIG", ""), ("APPDATA", "gcloud"), ("HOME", ".config/gcloud")];
    let gcloud = folders.into_iter().find_map(|(name, below)| Some(Path::new(env.get(name)?).join(below)))?;
    Some(gcloud.join("application_default_credentials.json")).filter(|path| path.is_file())
}

/// Errors quote neither the path nor the contents, because people paste the key itself in place of its path.
fn read(path: &Path) -> Result<Value, Failure> {
    let bytes = fs::read(path).map_err(|error| missing(&format!("the credentials file can't be read: {error}")))?;
    serde_json::from_slice(&bytes).map_err(|_| missing("the credentials file is not JSON"))
}

/// Every builder asks for the `cloud-platform` scope by default.
fn from_file(path: &Path) -> Result<Credentials, Failure> {
    let file = read(path)?;
    // The library would run that program with the whole environment, which holds every provider's key.
    if [&file, &file["source_credentials"]].iter().any(|file| file["credential_source"]["executable"].is_object()) {
        return Err(missing("a credentials file that runs a program is not supported"));
    }
    let credentials = match file["type"].as_str() {
        Some("service_account") => service_account::Builder::new(file).build(),
        Some("authorized_user") => user_account::Builder::new(file).build(),
        Some("impersonated_service_account") => impersonated::Builder::new(file).build(),
        Some("external_account") => external_account::Builder::new(file).build(),
        Some("external_account_authorized_user") => external_account_authorized_user::Builder::new(file).build(),
        _ => return Err(missing("the credentials file is of no known type")),
    };
    credentials.map_err(|_| missing("the credentials file is incomplete"))
}

fn from_metadata_service(env: &Env) -> Result<Credentials, Failure> {
    if env.get("NO_GCE_CHECK").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Err(missing("there is no credentials file"));
    }
    let mut service = mds::Builder::default();
    if let Some(host) = env.get("GCE_METADATA_HOST") {
        service = service.with_endpoint(format!("http://{host}"));
    }
    service.build().map_err(|error| missing(&error.to_string()))
}

async fn headers(credentials: &Credentials) -> Result<HeaderMap, Failure> {
    match timeout(TOKEN_TIMEOUT, credentials.headers(Extensions::new())).await {
        Ok(Ok(CacheableResource::New { data, .. })) => Ok(data),
        Ok(Err(error)) => {
            let causes = iter::successors(Some(&error as &dyn Error), |&error| error.source());
            Err(missing(&causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")))
        }
        Ok(Ok(CacheableResource::NotModified)) | Err(_) => Err(missing("no token was issued in time")),
    }
}

fn missing(why: &str) -> Failure {
    Failure::new(FailureKind::Unconfigured, format!("no Google credentials ({why:.600}): {REMEDY}"))
}

#[cfg(test)]
mod tests {
    use http::Method;
    use serde_json::json;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    /// Starts a fake token service that issues `t1`, `t2` and so on, and returns its address.
    async fn token_service() -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        tokio::spawn(async move {
            for count in 1.. {
                let (mut socket, _) = listener.accept().await.unwrap();
                let mut request = vec![0; 4096];
                assert!(socket.read(&mut request).await.unwrap() > 0);
                let body = json!({"access_token": format!("t{count}"), "token_type": "Bearer", "expires_in": 3600});
                let reply = format!("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{body}");
                socket.write_all(reply.as_bytes()).await.unwrap();
                socket.shutdown().await.unwrap();
                _ = socket.read_to_end(&mut request).await;
            }
        });
        address
    }

    fn adc(name: &str, value: &str) -> Adc {
        Adc::new(&[(name.to_owned(), value.to_owned())].into_iter().collect())
    }

    async fn authorized(adc: &Adc) -> Result<HeaderMap, Failure> {
        let url = "https://vertex.example/".parse().unwrap();
        let mut call = Call { method: Method::POST, url, headers: HeaderMap::new(), body: "".into() };
        adc.authorize(&mut call).await.map(|()| call.headers)
    }

    #[tokio::test]
    async fn a_login_buys_a_token_that_is_kept_until_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let login = json!({
            "type": "authorized_user", "client_id": "c", "client_secret": "s", "refresh_token": "r",
            "quota_project_id": "billed", "token_uri": format!("http://{}/token", token_service().await),
        });
        fs::write(&file, login.to_string()).unwrap();
        let adc = adc("VERTEX_CREDENTIALS_PATH", file.path().to_str().unwrap());
        assert_eq!(project(&adc.env).as_deref(), Some("billed"));

        assert!(authorized(&adc).await.unwrap()["authorization"].is_sensitive());
        let headers = authorized(&adc).await.unwrap();
        assert_eq!([&headers["authorization"], &headers["x-goog-user-project"]], ["Bearer t1", "billed"]);
        assert!(adc.refresh());
        assert_eq!(authorized(&adc).await.unwrap()["authorization"], "Bearer t2");
    }

    #[tokio::test]
    async fn with_no_file_the_metadata_service_is_asked() {
        let adc = adc("GCE_METADATA_HOST", &token_service().await);
        assert_eq!(authorized(&adc).await.unwrap()["authorization"], "Bearer t1");
    }

    #[tokio::test]
    async fn a_file_that_runs_a_program_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let source = json!({"type": "external_account", "credential_source": {"executable": {"command": "true"}}});
        fs::write(&file, source.to_string()).unwrap();
        let failure = authorized(&adc("VERTEX_CREDENTIALS_PATH", file.path().to_str().unwrap())).await.unwrap_err();
        assert!(failure.message.contains("runs a program"), "{failure}");
    }

    #[tokio::test]
    async fn a_missing_credential_names_the_cure_and_no_secret() {
        for adc in [adc("NO_GCE_CHECK", "true"), adc("GOOGLE_APPLICATION_CREDENTIALS", r#"{"private_key":"hush"}"#)] {
            let Failure { kind, message, .. } = authorized(&adc).await.unwrap_err();
            assert_eq!(kind, FailureKind::Unconfigured);
            assert!(message.ends_with(REMEDY) && !message.contains("hush"), "{message}");
        }
    }
}
