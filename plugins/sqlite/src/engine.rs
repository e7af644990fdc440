//! Runs SQL statements on blocking threads. Reads have their own connections, so they never wait for a write.

use std::path::{Path, PathBuf};
use std::{sync::Arc, time::Duration};

use futures_util::FutureExt;
use parking_lot::Mutex;
use rusqlite::types::{Assign, Null, ToSql, ValueRef};
use rusqlite::{Connection, TransactionBehavior, params_from_iter};
use tokio::sync::{OnceCell, Semaphore};
use tokio::{task, time::timeout};
use waypost_registry::store::{Batch, StoreError, StoreFuture, WriterId, unix_millis};
use waypost_support::sql::{self, Access, Column, Engine, Row, Value};

use crate::connection::{self, Error};
use crate::locks;

const READERS: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) struct File {
    path: Arc<Path>,
    readers: Pool,
    writer: Pool,
    /// This process's liveness lock. `None` on a file system without locks, where others rely on its heartbeat.
    lock: OnceCell<Option<std::fs::File>>,
}

struct Pool {
    permits: Arc<Semaphore>,
    idle: Arc<Mutex<Vec<Connection>>>,
}

impl File {
    pub(crate) fn new(path: PathBuf) -> Self {
        let pool = |size| Pool { permits: Arc::new(Semaphore::new(size)), idle: Arc::default() };
        Self { path: path.into(), readers: pool(READERS), writer: pool(1), lock: OnceCell::new() }
    }

    async fn with<T: Default + Send + 'static>(
        &self,
        access: Access,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let pool = if access == Access::Read { &self.readers } else { &self.writer };
        let (path, idle) = (self.path.clone(), pool.idle.clone());
        let blocking = move || -> Result<T, Error> {
            let idle = || idle.lock();
            let spare = idle().pop();
            let opened = if spare.is_some() { spare } else { connection::open(&path, access)? };
            let Some(mut connection) = opened else { return Ok(T::default()) };
            if access == Access::WriteSynced {
                connection.execute_batch("PRAGMA synchronous = FULL")?;
            }
            let outcome = work(&mut connection)?;
            if access == Access::WriteSynced {
                connection.execute_batch("PRAGMA synchronous = NORMAL")?;
            }
            idle().push(connection);
            Ok(outcome)
        };
        let job = async {
            let permit = pool.permits.clone().acquire_owned().await;
            task::spawn_blocking(move || (blocking(), permit).0).await
        };
        let cause = match timeout(TIMEOUT, job).await {
            Ok(Ok(Ok(outcome))) => return Ok(outcome),
            Ok(Ok(Err(error))) => error.to_string(),
            Ok(Err(_)) => "the work broke off".to_owned(),
            Err(_) => format!("no answer in {TIMEOUT:?}"),
        };
        Err(StoreError(format!("SQLite file {}: {cause}", self.path.display())))
    }
}

impl Engine for File {
    fn run<'a>(&'a self, access: Access, sql: &'a str, parameters: Row<'a>) -> StoreFuture<'a, Vec<Row<'static>>> {
        let (sql, parameters) = (numbered(sql), parameters.into_iter().map(Value::into_owned).collect::<Row>());
        let work = move |connection: &mut Connection| {
            let mut statement = connection.prepare_cached(&sql)?;
            let width = statement.column_count();
            let read = |row: &rusqlite::Row| (0..width).map(|at| row.get_ref(at).map(value)).collect();
            statement.query_map(bound(parameters), read)?.collect()
        };
        self.with(access, work).boxed()
    }

    fn append<'a>(&'a self, batch: &'a Batch) -> StoreFuture<'a, ()> {
        let batch = Batch { entries: batch.entries.clone(), ..*batch };
        self.with(Access::Write, move |connection| append(connection, &batch)).boxed()
    }

    fn mark_running(&self, writer: WriterId) -> StoreFuture<'_, ()> {
        let path = self.path.clone();
        let hold = async move || task::spawn_blocking(move || locks::hold(&path, writer)).await.ok()?.ok();
        self.lock.get_or_init(hold).map(|_| Ok(())).boxed()
    }

    fn is_running(&self, writer: WriterId) -> StoreFuture<'_, Option<bool>> {
        let path = self.path.clone();
        task::spawn_blocking(move || locks::is_held(&path, writer)).map(|held| Ok(held.ok().flatten())).boxed()
    }
}

fn append(connection: &mut Connection, batch: &Batch) -> rusqlite::Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let progress = [batch.writer, batch.sequence, unix_millis()];
    if transaction.prepare_cached(&numbered(sql::ADVANCE_WRITER))?.exists(progress)? {
        let mut entries = transaction.prepare_cached(&insert("waypost_entries", sql::ENTRY_COLUMNS))?;
        for entry in &batch.entries {
            entries.execute(bound(sql::entry_row(entry)))?;
        }
        for table in &sql::TOTALS_TABLES {
            let mut totals = transaction.prepare_cached(&(insert(table.name, table.columns) + &table.on_conflict()))?;
            for row in (table.rows)(batch) {
                totals.execute(bound(row))?;
            }
        }
    }
    transaction.commit()
}

fn insert(table: &str, columns: &[Column]) -> String {
    format!("INSERT INTO {table} ({}) VALUES ({}) ", sql::list(columns), vec!["?"; columns.len()].join(","))
}

/// Rewrites `$2` to `?2`, because SQLite reads the former as a named parameter and the latter as a positional one.
fn numbered(sql: &str) -> String {
    sql.replace('$', "?")
}

fn bound<'a>(values: impl IntoIterator<Item = Value<'a>>) -> impl rusqlite::Params {
    params_from_iter(values.into_iter().map(Parameter))
}

struct Parameter<'a>(Value<'a>);

impl ToSql for Parameter<'_> {
    fn to_sql(&self, slot: Assign<'_>) -> rusqlite::Result<()> {
        match &self.0 {
            Value::Null => Null.to_sql(slot),
            Value::Number(number) => number.to_sql(slot),
            Value::Text(text) => text.to_sql(slot),
        }
    }
}

fn value(value: ValueRef<'_>) -> Value<'static> {
    match value {
        ValueRef::Integer(number) => Value::Number(number),
        ValueRef::Text(bytes) => Value::Text(String::from_utf8_lossy(bytes).into_owned().into()),
        _ => Value::Null,
    }
}
