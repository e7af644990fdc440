//! A small pool of connections, opened on demand. Each new connection first checks and migrates the schema.

use std::{error::Error, iter, time::Duration};

use parking_lot::Mutex;
use tokio::task::{self, AbortHandle};
use tokio::{sync::Semaphore, time::timeout};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row};
use waypost_registry::store::StoreError;
use waypost_support::sql::pending;

use crate::address::Address;

const MIGRATIONS: &[&str] = &[include_str!("format-1.sql"), include_str!("format-2.sql")];
const MIGRATION_LOCK: i64 = i64::from_be_bytes(*b"waypost\0");
const CONNECTIONS: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(10);
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(60 * 60);

pub(crate) type Parameter<'a> = (Box<dyn ToSql + Send + Sync + 'a>, Type);

pub(crate) struct Pool {
    address: Address,
    permits: Semaphore,
    idle: Mutex<Vec<Connection>>,
}

struct Connection {
    client: Client,
    driver: AbortHandle,
}

impl Drop for Connection {
    /// Aborts the driver task, which would otherwise keep waiting for a hung server.
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl Pool {
    pub(crate) fn new(address: Address) -> Self {
        Self { address, permits: Semaphore::new(CONNECTIONS), idle: Mutex::default() }
    }

    /// Makes one round trip and leaves no session state, so it works through a pooler in transaction mode.
    pub(crate) async fn query(&self, sql: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>, StoreError> {
        let parameters: Vec<(&(dyn ToSql + Sync), Type)> =
            parameters.iter().map(|(value, kind)| (&**value as _, kind.clone())).collect();
        let query = async {
            let _permit = self.permits.acquire().await;
            let spare = iter::from_fn(|| self.idle.lock().pop()).find(|connection| !connection.client.is_closed());
            let connection = match spare {
                Some(connection) => connection,
                None => self.connect().await?,
            };
            let rows = connection.client.query_typed(sql, &parameters).await.map_err(failed)?;
            self.idle.lock().push(connection);
            Ok(rows)
        };
        let outcome =
            timeout(TIMEOUT, query).await.unwrap_or_else(|_| Err(store_error(format!("no answer in {TIMEOUT:?}"))));
        // After a database failover the idle connections are dead too, so drop them on any error.
        outcome.inspect_err(|_| self.idle.lock().clear())
    }

    async fn connect(&self) -> Result<Connection, StoreError> {
        let trust = self.address.trust.clone();
        let tls = task::spawn_blocking(move || trust.connector()).await.map_err(store_error)?.map_err(store_error)?;
        let (client, driver) = self.address.config.connect(tls).await.map_err(failed)?;
        migrate(Connection { client, driver: tokio::spawn(driver).abort_handle() }).await
    }
}

/// On an error the connection is dropped, which rolls its transaction back.
async fn migrate(connection: Connection) -> Result<Connection, StoreError> {
    let client = &connection.client;
    // The idle timeout frees the lock if a replica dies here. READ COMMITTED lets a waiter see the holder's migration.
    let lock = format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '5s';
         SET LOCAL lock_timeout = '{}s'; SELECT pg_advisory_xact_lock({MIGRATION_LOCK})",
        TIMEOUT.as_secs()
    );
    client.batch_execute(&lock).await.map_err(failed)?;
    let find = "SELECT FROM pg_tables WHERE schemaname = ANY(current_schemas(false)) AND tablename = 'waypost_format'";
    let stored = if client.query_typed(find, &[]).await.map_err(failed)?.is_empty() {
        0
    } else {
        let row = client.query_typed_one("SELECT version FROM waypost_format", &[]).await;
        row.and_then(|row| row.try_get(0)).map_err(failed)?
    };
    let steps = pending(MIGRATIONS, stored)?;
    if steps.is_empty() {
        return client.batch_execute("COMMIT").await.map_err(failed).map(|()| connection);
    }
    let steps: String =
        steps.iter().map(|step| format!("{step} UPDATE waypost_format SET version = version + 1;")).collect();
    // Indexing a large ledger takes longer than a query may, so it runs on in a task of its own.
    let run = async move {
        let script = format!("SET LOCAL statement_timeout = 0; {steps} COMMIT");
        connection.client.batch_execute(&script).await.map_err(failed).map(|()| connection)
    };
    tokio::spawn(timeout(MIGRATION_TIMEOUT, run)).await.map_err(store_error)?.map_err(store_error)?
}

/// Converts a driver error. The server's detail field is left out, because it quotes row data.
pub(crate) fn failed(error: tokio_postgres::Error) -> StoreError {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => store_error(refusal.message()),
        (None, Some(cause)) => store_error(format!("{error}: {cause}")),
        (None, None) => store_error(error),
    }
}

fn store_error(cause: impl std::fmt::Display) -> StoreError {
    StoreError(format!("PostgreSQL: {cause}"))
}
