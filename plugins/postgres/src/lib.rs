//! The ledger and documents in PostgreSQL, which replicas share.

mod address;
mod engine;
mod pool;
mod tls;

use std::sync::Arc;

use waypost_config::{Config, ConfigError};
use waypost_registry::store::{Database, StoreError};
use waypost_registry::{Plugin, Registries};
use waypost_support::sql::Sql;

pub struct Postgres;

impl Plugin for Postgres {
    fn name(&self) -> &'static str {
        "postgres"
    }

    fn register(&self, _: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        for scheme in ["postgres", "postgresql"] {
            registries.databases.add(scheme, open);
        }
        Ok(())
    }
}

pub fn open(url: &str) -> Result<Arc<dyn Database>, StoreError> {
    Ok(Arc::new(Sql(pool::Pool::new(address::Address::parse(url)?))))
}
