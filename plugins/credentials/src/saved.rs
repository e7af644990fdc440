//! The keys and logins in `auth.json`.
//!
//! Many refresh tokens work only once. So a refresh locks the file, checks whether another process has already
//! refreshed, saves the new tokens before they are used, and runs to completion even if its caller is cancelled. Tokens
//! that can't be saved are kept in [`Unsaved`].

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use http::HeaderMap;
use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::RwLock};
use waypost_config::{AuthFile, Config, Home, ProviderSettings, Saved, SavedLogin};
use waypost_providers::{Failure, ProviderSpec};
use waypost_registry::{Call, CredentialSource, Found, Identity, Pooled, PooledSecret};
use waypost_support::{CredentialCache, PluginIo};

use crate::oauth::{Client, Error};
use crate::{bearer::ClaimHeaders, unix_seconds, unsaved::Unsaved, unusable};

/// How long before expiry a token is refreshed. It exceeds `CredentialCache`'s margin, so an early renewal gets a new token.
const MARGIN_SECONDS: u64 = 300;

/// A saved credential's label in its provider's pool.
pub fn pool_label(saved: &Saved) -> String {
    format!("auth.json:{}", saved.label)
}

pub(crate) struct SavedCredentials {
    pub plugin_io: PluginIo,
    pub is_stopping: IsStopping,
    pub unsaved: Unsaved,
}

/// Each refresh holds a read lock, and shutdown takes the write lock, so shutdown waits for refreshes in progress.
pub(crate) type IsStopping = Arc<RwLock<bool>>;

impl CredentialSource for SavedCredentials {
    fn credentials(&self, config: &Config, spec: &ProviderSpec, settings: &ProviderSettings) -> Vec<Found> {
        let login = |id: &String| {
            let store = Store {
                home: config.home.clone(),
                id: id.clone(),
                client: Client::new(&spec.id, settings.oauth.clone().or(&spec.oauth), self.plugin_io.clone()),
                claim_headers: ClaimHeaders::of(spec),
                refused: Mutex::default(),
                is_stopping: self.is_stopping.clone(),
                unsaved: self.unsaved.clone(),
            };
            let identity = Arc::new(Login { store: Arc::new(store), cache: Arc::default() });
            PooledSecret::Login { name: id.clone(), identity }
        };
        let pooled = |saved: &Saved| {
            let label = pool_label(saved);
            match (&saved.key, &saved.login) {
                (Some(key), _) => Ok(Pooled { label, secret: PooledSecret::Key(key.as_str().into()) }),
                (None, Some(saved)) => Ok(Pooled { label, secret: login(&saved.id) }),
                (None, None) => Err(format!("{label} holds neither a key nor a login; remove it, or upgrade Waypost")),
            }
        };
        config.auth.of(&spec.id).iter().filter(|_| !settings.ignores_saved_credentials).map(pooled).collect()
    }
}

struct Login {
    store: Arc<Store>,
    cache: Arc<CredentialCache<Token>>,
}

#[derive(Clone)]
struct Token {
    text: Arc<str>,
    headers: HeaderMap,
}

impl Identity for Login {
    fn authorize<'a>(&'a self, call: &'a mut Call) -> BoxFuture<'a, Result<(), Failure>> {
        let look_up = || {
            let (store, runtime) = (self.store.clone(), Handle::current());
            async move {
                // Run on a blocking thread, which can't be cancelled midway through a refresh as a task can.
                let token = runtime.clone().spawn_blocking(move || runtime.block_on(store.token())).await;
                token.map_err(|_| unusable("the refresh broke off".to_owned()))?.map_err(|it| unusable(it.to_string()))
            }
        };
        Box::pin(async move {
            call.headers.extend(self.cache.get_detached(look_up).await?.headers);
            Ok(())
        })
    }

    fn refresh(&self) -> bool {
        // Lock before revoking, so that a look-up that the revocation triggers always sees the refused token.
        let mut refused = self.store.refused.lock();
        let (in_use, may_differ) = (self.cache.valid(), self.cache.invalidate());
        if let (Some(token), None) = (in_use, self.cache.valid()) {
            *refused = Some(token.text);
        }
        may_differ
    }
}

struct Store {
    home: Home,
    id: String,
    client: Client,
    claim_headers: ClaimHeaders,
    /// The last access token that the provider rejected.
    refused: Mutex<Option<Arc<str>>>,
    is_stopping: IsStopping,
    unsaved: Unsaved,
}

impl Store {
    /// The current token and its remaining lifetime, after a refresh if one is due. It does blocking file I/O.
    async fn token(&self) -> Result<(Token, Duration), Error> {
        let saved = self.find(&mut AuthFile::read(&self.home)?)?.clone();
        let mut login = self.unsaved.newer_than(&saved).unwrap_or(saved);
        if self.is_due(&login) {
            match self.renew().await {
                Ok(renewed) => login = renewed,
                Err(error) if self.time_left(&login).is_zero() => {
                    // The rejection may have been transient, or for one model only, so let the next look-up try again.
                    *self.refused.lock() = None;
                    return Err(error);
                }
                Err(_) => {}
            }
        }
        let headers = self.claim_headers.with_bearer(&login.access_token).ok_or(Error::Missing("access_token"))?;
        let time_left = self.time_left(&login).max(Duration::from_secs(2));
        Ok((Token { text: login.access_token.into(), headers }, time_left))
    }

    async fn renew(&self) -> Result<SavedLogin, Error> {
        let mut file = AuthFile::lock(&self.home)?;
        let is_stopping = self.is_stopping.read().await;
        let saved = self.find(&mut file.contents)?.clone();
        let in_memory = self.unsaved.newer_than(&saved);
        let (is_on_disk, mut login) = (in_memory.is_none(), in_memory.unwrap_or_else(|| saved.clone()));
        if !self.is_due(&login) || *is_stopping {
            return Ok(login);
        }
        if is_on_disk {
            // Check that the file is writable first, so that the refresh token isn't spent for one that can't be saved.
            file.save()?;
        }
        self.client.refresh(&mut login).await?;
        *self.refused.lock() = None;
        *self.find(&mut file.contents)? = login.clone();
        match file.save() {
            Ok(()) => self.unsaved.forget(&self.id),
            Err(problem) => {
                tracing::error!("a refreshed login is held in memory until it can be saved: {problem}");
                self.unsaved.keep(&self.home, &saved, login.clone());
            }
        }
        Ok(login)
    }

    fn find<'a>(&self, file: &'a mut AuthFile) -> Result<&'a mut SavedLogin, Error> {
        file.login(&self.id).ok_or_else(|| self.client.logged_out("it was removed"))
    }

    fn time_left(&self, login: &SavedLogin) -> Duration {
        if self.refused.lock().as_deref() == Some(&login.access_token) {
            return Duration::ZERO;
        }
        Duration::from_secs(login.expires_at.map_or(u64::MAX, |expiry| expiry.saturating_sub(unix_seconds())))
    }

    fn is_due(&self, login: &SavedLogin) -> bool {
        let lifetime = login.expires_at.unwrap_or(u64::MAX).saturating_sub(login.obtained_at);
        self.time_left(login).as_secs() <= MARGIN_SECONDS.min(lifetime / 2)
    }
}
