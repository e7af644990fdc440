//! The database and the coordinator (Redis), and the background tasks that sync this process with other replicas.

mod audit;
mod notices;
pub(crate) mod responses;
pub(crate) mod stored_ids;
pub(crate) mod sync;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use secrecy::ExposeSecret;
use waypost_config::{Config, ConfigError, Place, Problem, Settings};
use waypost_registry::store::{Coordinator, Database, Opener, StoreError, WriterId};
use waypost_registry::{Registries, Registry};

#[derive(Clone)]
pub struct Stores {
    /// `None` in a build with no database.
    pub database: Option<Arc<dyn Database>>,
    pub coordinator: Option<Arc<dyn Coordinator>>,
    pub(crate) writer: WriterId,
    /// A hash of the stores' settings, to detect a reload that changes them.
    pub(crate) settings_hash: u64,
}

impl Stores {
    /// Checks the URLs, and connects to nothing.
    pub fn open(config: &Config, registries: &Registries) -> Result<Self, ConfigError> {
        let Settings { store, ledger, .. } = &config.settings;
        let urls = [&store.database_url, &store.redis_url].map(|url| url.as_ref().map(ExposeSecret::expose_secret));
        let in_home =
            registries.databases.get("file").map(|_| format!("file:{}", config.home.database_file().display()));
        let [database_url, redis_url] = [urls[0].or(in_home.as_deref()), urls[1]];
        Ok(Self {
            database: database_url.map(|url| open("database_url", url, &registries.databases)).transpose()?,
            coordinator: redis_url.map(|url| open("redis_url", url, &registries.coordinators)).transpose()?,
            writer: fastrand::i64(0..),
            settings_hash: BuildHasherDefault::<DefaultHasher>::new().hash_one((urls, ledger.enabled, ledger.keep)),
        })
    }

    pub fn database(&self) -> Result<&dyn Database, StoreError> {
        self.database.as_deref().ok_or_else(|| StoreError("this build has no database".to_owned()))
    }
}

fn open<T: ?Sized>(key: &str, url: &str, openers: &Registry<Opener<T>>) -> Result<Arc<T>, Problem> {
    let problem = |message| Problem { place: Place(format!("store.{key}")), message };
    let opener =
        url.split_once(':').and_then(|(scheme, _)| openers.get(&scheme.to_ascii_lowercase())).ok_or_else(|| {
            let known: Vec<_> = openers.names().map(|scheme| format!("{scheme}:")).collect();
            problem(format!("this build takes only URLs that start with one of [{}]", known.join(" ")))
        })?;
    opener(url).map_err(|error| problem(error.0))
}
