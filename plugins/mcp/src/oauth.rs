//! A server's saved OAuth login. The MCP library finds the login service, and renews the token.

use std::fs::{self, File};
use std::{io, path::PathBuf};

use async_trait::async_trait;
use reqwest::Client;
use rmcp::transport::auth::{AuthClient, AuthError, AuthorizationManager, OAuthClientConfig};
use rmcp::transport::auth::{CredentialRefreshGuard, CredentialStore, StoredCredentials};
use serde::{Deserialize, Serialize};
use waypost_config::write_private;

use crate::{Remote, error::Error};

const FORMAT: u32 = 1;

pub(crate) type Login = AuthClient<Client>;

#[derive(Clone)]
pub(crate) struct LoginFile {
    pub(crate) path: PathBuf,
    /// A login is used only for the address that it was made for.
    pub(crate) url: String,
    /// The secret that the login service gave Waypost when it registered.
    pub(crate) client_secret: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct Saved {
    format: u32,
    url: String,
    client_secret: Option<String>,
    credentials: StoredCredentials,
}

/// `None` for a server with no `auth: oauth`.
pub(crate) async fn logged_in(remote: &Remote, client: &Client) -> Result<Option<Login>, Error> {
    let Some(oauth) = &remote.oauth else { return Ok(None) };
    let file = LoginFile { path: oauth.file.clone(), url: remote.url.to_string(), client_secret: None };
    let Saved { client_secret, credentials, .. } = file.read().await.ok_or(Error::LoggedOut)?;
    let mut manager = discover(remote, client).await?;
    manager.set_credential_store(LoginFile { client_secret: client_secret.clone(), ..file });
    if !manager.initialize_from_store().await.map_err(|_| Error::Login("loading the login"))? {
        return Err(Error::LoggedOut);
    }
    if let Some(secret) = oauth.client_secret.clone().or(client_secret) {
        let config = OAuthClientConfig::new(credentials.client_id, remote.url.as_str()).with_client_secret(secret);
        manager.configure_client(config).map_err(|_| Error::Login("loading the login"))?;
    }
    Ok(Some(AuthClient::new(client.clone(), manager)))
}

/// Asks the server for its login service.
pub(crate) async fn discover(remote: &Remote, client: &Client) -> Result<AuthorizationManager, Error> {
    let found = async {
        // The library's own client refuses a login service at a cloud's metadata address, so it is preferred.
        let mut manager = AuthorizationManager::new_allowing_private_addresses(remote.url.clone()).await?;
        if remote.ca_file.is_some() || !remote.verify_tls {
            manager.with_client(client.clone())?;
        }
        let metadata = manager.resolve_metadata().await?.metadata;
        manager.set_metadata(metadata);
        Ok::<_, AuthError>(manager)
    };
    found.await.map_err(|_| Error::Login("describing itself"))
}

impl LoginFile {
    async fn read(&self) -> Option<Saved> {
        let path = self.path.clone();
        let saved = blocking(move || Ok(serde_json::from_slice::<Saved>(&fs::read(path)?)?)).await;
        saved.ok().filter(|saved| saved.format == FORMAT && saved.url == self.url)
    }
}

#[async_trait]
impl CredentialStore for LoginFile {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read().await.map(|saved| saved.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let Self { path, url, client_secret } = self.clone();
        let saved = Saved { format: FORMAT, url, client_secret, credentials };
        blocking(move || write_private(&path, &serde_json::to_vec(&saved)?)).await
    }

    /// The library clears a login when the server names another login service. That may be a passing fault, so the
    /// file stays until the next login replaces it.
    async fn clear(&self) -> Result<(), AuthError> {
        Ok(())
    }

    /// A refresh token may work only once, and several processes may share a home.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let path = self.path.with_extension("lock");
        let locked = blocking(move || File::create(path).and_then(|file| file.lock().map(|()| file))).await?;
        Ok(Some(CredentialRefreshGuard::new(locked)))
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> Result<T, AuthError> {
    let outcome = tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into()));
    outcome.map_err(|error| AuthError::CredentialStoreError(error.kind().to_string()))
}
