//! Refreshed logins that could not be written to `auth.json`, as on a full disk.
//!
//! The file's refresh token is used up by then, so the new one is kept in memory, and saving it is retried.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use waypost_config::{AuthFile, Home, Problem, SavedLogin};

const RETRY_EVERY: Duration = Duration::from_secs(1);

/// Pending logins, by id. The plugin owns this, so it outlives a reload.
#[derive(Clone, Default)]
pub(crate) struct Unsaved(Arc<Mutex<HashMap<String, Pending>>>);

struct Pending {
    home: Home,
    /// The access token that the file still has. If the file has a different one, this entry is out of date.
    replaces: String,
    login: SavedLogin,
}

impl Unsaved {
    /// The login that should be in the file in place of `saved`, if there is one.
    pub(crate) fn newer_than(&self, saved: &SavedLogin) -> Option<SavedLogin> {
        self.0.lock().get(&saved.id).filter(|it| it.replaces == saved.access_token).map(|it| it.login.clone())
    }

    pub(crate) fn forget(&self, id: &str) {
        self.0.lock().remove(id);
    }

    /// Keeps `login`, and tries to save it until that works.
    pub(crate) fn keep(&self, home: &Home, saved: &SavedLogin, login: SavedLogin) {
        let (id, replaces) = (saved.id.clone(), saved.access_token.clone());
        let is_retried = self.0.lock().insert(id.clone(), Pending { home: home.clone(), replaces, login }).is_some();
        if !is_retried {
            tokio::spawn(self.clone().retry(id));
        }
    }

    /// Makes a last attempt to save, at shutdown.
    pub(crate) async fn save_all(&self) {
        let ids: Vec<_> = self.0.lock().keys().cloned().collect();
        for id in ids {
            if !self.try_save(id).await {
                tracing::error!("a refreshed login could not be saved, and is lost; log in again with `waypost auth`");
            }
        }
    }

    async fn retry(self, id: String) {
        while !self.try_save(id.clone()).await {
            tokio::time::sleep(RETRY_EVERY).await;
        }
    }

    async fn try_save(&self, id: String) -> bool {
        let unsaved = self.clone();
        matches!(tokio::task::spawn_blocking(move || unsaved.save(&id)).await, Ok(Ok(())))
    }

    /// Writes one pending login to the file. It blocks.
    fn save(&self, id: &str) -> Result<(), Problem> {
        let Some(home) = self.0.lock().get(id).map(|it| it.home.clone()) else { return Ok(()) };
        let mut file = AuthFile::lock(&home)?;
        if let Some(saved) = file.contents.login(id)
            && let Some(newer) = self.newer_than(saved)
        {
            *saved = newer;
            file.save()?;
            tracing::info!("the refreshed login that was held in memory is saved");
        }
        self.forget(id);
        Ok(())
    }
}
