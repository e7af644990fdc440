//! The ledger and documents in one file, which several processes of a machine may share.

mod connection;
mod engine;
mod locks;

use std::sync::Arc;

use waypost_config::{Config, ConfigError};
use waypost_registry::store::{Database, StoreError};
use waypost_registry::{Plugin, Registries};
use waypost_support::sql::Sql;

pub struct Sqlite;

impl Plugin for Sqlite {
    fn name(&self) -> &'static str {
        "sqlite"
    }

    fn register(&self, _: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        for scheme in ["file", "sqlite"] {
            registries.databases.add(scheme, open);
        }
        Ok(())
    }
}

/// What follows the scheme, and any `//`, is a plain path.
pub fn open(url: &str) -> Result<Arc<dyn Database>, StoreError> {
    let path = url.split_once(':').map_or("", |(_, path)| path.strip_prefix("//").unwrap_or(path));
    // An absolute path also keeps SQLite from treating names such as `:memory:` specially.
    let path = std::path::absolute(path).map_err(|_| StoreError("the URL names no file; write sqlite:PATH".into()))?;
    Ok(Arc::new(Sql(engine::File::new(path))))
}
