//! `auth.json`: the keys and logins that `waypost auth` saved. Fields that this version doesn't know are kept.

use std::fs::{self, File, TryLockError};
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{io, thread, time::Duration};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::files::{MAX_FILE_BYTES, read_text};
use crate::{Home, JsonObject, Place, Problem, write_private};

const VERSION: u64 = 1;
/// Longer than a token refresh can take, since a refresh holds the lock throughout.
const LOCK_TIMEOUT: Duration = Duration::from_secs(45);
const LOCK_POLL: Duration = Duration::from_millis(20);

#[derive(Clone, Deserialize, Serialize)]
pub struct AuthFile {
    version: u64,
    /// By provider id.
    #[serde(default)]
    pub credentials: IndexMap<String, Vec<Saved>>,
    #[serde(flatten)]
    unknown: JsonObject,
}

/// A saved API key or OAuth login. An entry with neither was written by a later version.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Saved {
    pub label: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub login: Option<SavedLogin>,
    #[serde(flatten)]
    pub unknown: JsonObject,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct SavedLogin {
    /// Identifies the login across token refreshes.
    pub id: String,
    pub access_token: String,
    pub refresh_token: Option<String>,
    /// In Unix seconds, as is `expires_at`.
    #[serde(default)]
    pub obtained_at: u64,
    pub expires_at: Option<u64>,
    #[serde(flatten)]
    pub unknown: JsonObject,
}

impl Default for AuthFile {
    fn default() -> Self {
        Self { version: VERSION, credentials: IndexMap::new(), unknown: JsonObject::new() }
    }
}

impl AuthFile {
    pub fn read(home: &Home) -> Result<Self, Problem> {
        let path = home.auth_file();
        let Some(text) = read_text(&path)? else { return Ok(Self::default()) };
        let text = text.trim_start_matches('\u{feff}');
        // The parser's own message may quote a secret.
        let damaged = |error: serde_json::Error| {
            let message = "is damaged; mend it, or move it away and add the credentials again";
            Problem::new(Place::line(&path, error.line()), message)
        };
        let version = serde_json::from_str::<Value>(text).map_err(damaged)?["version"].as_u64().unwrap_or_default();
        if version > VERSION {
            let message = format!("has version {version}, and this Waypost knows only {VERSION}; upgrade Waypost");
            return Err(Problem::new(Place::file(&path), message));
        }
        serde_json::from_str(text).map_err(damaged)
    }

    /// Blocks until it has the cross-process write lock, and then reads the file.
    pub fn lock(home: &Home) -> Result<LockedAuthFile, Problem> {
        let path = home.root().join("auth.lock");
        let lock = fs::create_dir_all(home.root()).and_then(|()| acquire(&path));
        let lock = lock.map_err(|error| Problem::new(Place::file(&path), format!("cannot be locked: {error}")))?;
        Ok(LockedAuthFile { contents: Self::read(home)?, path: home.auth_file(), _lock: lock })
    }

    pub fn of(&self, provider: &str) -> &[Saved] {
        self.credentials.get(provider).map_or(&[], Vec::as_slice)
    }

    pub fn login(&mut self, id: &str) -> Option<&mut SavedLogin> {
        let mut logins = self.credentials.values_mut().flatten().filter_map(|saved| saved.login.as_mut());
        logins.find(|login| login.id == id)
    }

    /// Hashes the credentials without their OAuth tokens, so that a token refresh does not trigger a config reload.
    pub(crate) fn hash_without_tokens(&self, hasher: &mut impl Hasher) {
        for (provider, pool) in &self.credentials {
            for Saved { label, key, login, .. } in pool {
                (provider, label, key, login.as_ref().map(|login| &login.id)).hash(hasher);
            }
        }
    }
}

pub struct LockedAuthFile {
    pub contents: AuthFile,
    path: PathBuf,
    _lock: File,
}

impl LockedAuthFile {
    pub fn save(&self) -> Result<(), Problem> {
        self.write().map_err(|error| Problem::new(Place::file(&self.path), format!("cannot be written: {error}")))
    }

    fn write(&self) -> io::Result<()> {
        let text = serde_json::to_string_pretty(&self.contents)? + "\n";
        if text.len() > MAX_FILE_BYTES {
            return Err(io::Error::other("it would pass the limit of 1 MiB; remove some credentials"));
        }
        #[cfg(unix)]
        if self.path.exists() {
            fs::set_permissions(&self.path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        }
        write_private(&self.path, text.as_bytes())
    }
}

fn acquire(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.create(true).append(true).open(path)?;
    for _ in 0..LOCK_TIMEOUT.as_millis() / LOCK_POLL.as_millis() {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => thread::sleep(LOCK_POLL),
            outcome => return Ok(outcome.map(|()| file)?),
        }
    }
    Err(io::Error::other(format!("another process has held it for {LOCK_TIMEOUT:?}")))
}
