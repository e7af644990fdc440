//! A [`Database`] in the SQL that SQLite and PostgreSQL have in common. A plugin supplies the [`Engine`].

mod queries;
mod rows;
mod totals;

use futures_util::FutureExt;
use queries::Select;
use rows::Fields;
pub use rows::{Column, ENTRY_COLUMNS, Row, Value, entry_row, list};
pub use totals::{TOTALS_TABLES, TotalsTable};

use waypost_registry::store::{
    AuditEvent, AuditQuery, Batch, BudgetLease, Database, Day, Dimension, Document, Entry, EntryQuery, Money, Position,
    StoreError, StoreFuture, Totals, UsageQuery, WriterId, unix_millis,
};

/// Rows are deleted in batches of this size, so that other writers are not blocked for long.
const PRUNE_STEP: u32 = 2000;
/// About what a document takes besides its body.
const ROW_BYTES: u32 = 256;
/// How long a writer's last sequence number is kept. It is needed only to detect a resent batch.
const WRITER_MEMORY_MILLIS: i64 = 30 * Day::MILLIS;

const LEASES: &str = "budget-leases";

/// Its parameters are a writer, a sequence number and the time. It returns a row unless the batch is stored already.
pub const ADVANCE_WRITER: &str = "
    INSERT INTO waypost_writers (writer, sequence, seen) VALUES ($1, $2, $3)
    ON CONFLICT (writer) DO UPDATE SET sequence = excluded.sequence, seen = excluded.seen
    WHERE waypost_writers.sequence < excluded.sequence RETURNING 1";

pub trait Engine: Send + Sync {
    /// Runs one statement, whose parameters are written `$1`, `$2` and so on.
    fn run<'a>(&'a self, access: Access, sql: &'a str, parameters: Row<'a>) -> StoreFuture<'a, Vec<Row<'static>>>;

    /// As [`Database::append`].
    fn append<'a>(&'a self, batch: &'a Batch) -> StoreFuture<'a, ()>;

    /// Lets other processes see that this one is running, if the engine has a way.
    fn mark_running(&self, _writer: WriterId) -> StoreFuture<'_, ()> {
        async { Ok(()) }.boxed()
    }

    /// As [`Database::is_running`].
    fn is_running(&self, _writer: WriterId) -> StoreFuture<'_, Option<bool>> {
        async { Ok(None) }.boxed()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Remove,
    Write,
    /// A write that is synced to disk before it returns.
    WriteSynced,
}

/// The migrations that remain to be run on a database whose format version is `stored`.
pub fn pending<'a>(migrations: &'a [&'a str], stored: i64) -> Result<&'a [&'a str], StoreError> {
    usize::try_from(stored).ok().and_then(|done| migrations.get(done..)).ok_or_else(|| {
        let known = migrations.len();
        StoreError(format!("the database has format {stored}, and this Waypost knows only {known}; upgrade Waypost"))
    })
}

pub struct Sql<E>(pub E);

const SELECT_DOCUMENTS: &str =
    "SELECT name, body, expires FROM waypost_documents WHERE collection = $1 AND (expires = 0 OR expires > $2)";
const PUT_DOCUMENT: &str = "
    INSERT INTO waypost_documents (collection, name, body, expires) VALUES ($1, $2, $3, $4)
    ON CONFLICT (collection, name) DO UPDATE SET body = excluded.body, expires = excluded.expires";

impl<E: Engine> Sql<E> {
    async fn select<T>(&self, sql: &str, with: Row<'_>, read: impl Fn(&mut Fields) -> T) -> Result<Vec<T>, StoreError> {
        let rows = self.0.run(Access::Read, sql, with).await?;
        Ok(rows.into_iter().map(|row| read(&mut Fields::of(row))).collect())
    }

    /// Returns whether the statement changed a row.
    async fn change(&self, access: Access, sql: &str, with: Row<'_>) -> Result<bool, StoreError> {
        Ok(!self.0.run(access, &format!("{sql} RETURNING 1"), with).await?.is_empty())
    }
}

impl<E: Engine> Database for Sql<E> {
    fn append<'a>(&'a self, batch: &'a Batch) -> StoreFuture<'a, ()> {
        self.0.append(batch)
    }

    fn usage<'a>(&'a self, query: &'a UsageQuery) -> StoreFuture<'a, Vec<(Vec<String>, Totals)>> {
        async move {
            let Select { sql, with } = queries::usage(query);
            self.select(&sql, with, |fields| {
                let names =
                    query.group_by.iter().map(|by| if *by == Dimension::Day { fields.day() } else { fields.text() });
                (names.collect(), fields.totals())
            })
            .await
        }
        .boxed()
    }

    fn entries<'a>(&'a self, query: &'a EntryQuery) -> StoreFuture<'a, Vec<(Position, Entry)>> {
        let Select { sql, with } = queries::entries(query);
        async move { self.select(&sql, with, |fields| (fields.position(), fields.entry())).await }.boxed()
    }

    fn add_audit_event<'a>(&'a self, event: &'a AuditEvent) -> StoreFuture<'a, ()> {
        let sql = "INSERT INTO waypost_audit (unix_millis, actor, action, target, details) VALUES ($1, $2, $3, $4, $5)";
        let names = [&event.actor, &event.action, &event.target].map(|name| Value::name(name));
        let with = [Value::Number(event.unix_millis)].into_iter().chain(names).chain([Value::text(&event.details)]);
        self.0.run(Access::WriteSynced, sql, with.collect()).map(|rows| rows.map(drop)).boxed()
    }

    fn audit_events<'a>(&'a self, query: &'a AuditQuery) -> StoreFuture<'a, Vec<(Position, AuditEvent)>> {
        let Select { sql, with } = queries::audit_events(query);
        async move { self.select(&sql, with, |fields| (fields.position(), fields.audit_event())).await }.boxed()
    }

    fn spending<'a>(&'a self, key: &'a str, since: Day) -> StoreFuture<'a, Vec<(WriterId, Money)>> {
        let sql = "SELECT writer, CAST(SUM(cost) AS BIGINT) FROM
                   (SELECT writer, cost FROM waypost_daily WHERE key = $1 AND day >= $2 UNION ALL
                    SELECT writer, cost FROM waypost_accounts WHERE account = $1 AND day >= $2) AS costs
                   GROUP BY writer";
        self.select(sql, vec![Value::name(key), since.into()], |fields| (fields.number(), Money(fields.number())))
            .boxed()
    }

    fn put_lease<'a>(&'a self, lease: &'a BudgetLease, sync: bool) -> StoreFuture<'a, ()> {
        async move {
            let body = serde_json::to_string(lease).map_err(|error| StoreError(error.to_string()))?;
            let document = Document { name: lease_name(&lease.key, lease.writer), body, expires_unix_millis: None };
            let access = if sync { Access::WriteSynced } else { Access::Write };
            self.0.run(access, PUT_DOCUMENT, rows::document_row(LEASES, &document)).await?;
            self.0.mark_running(lease.writer).await
        }
        .boxed()
    }

    fn leases<'a>(&'a self, key: Option<&'a str>) -> StoreFuture<'a, Vec<BudgetLease>> {
        async move {
            let sql = "SELECT body FROM waypost_documents WHERE collection = $1 AND SUBSTR(name, 1, LENGTH($2)) = $2";
            let prefix = key.map(|key| format!("{key} ")).unwrap_or_default();
            let bodies = self.select(sql, vec![Value::text(LEASES), Value::text(&prefix)], Fields::text).await?;
            let read = |body: &String| {
                let lease = serde_json::from_str(body).ok().filter(|it: &BudgetLease| it.format == BudgetLease::FORMAT);
                lease.ok_or_else(|| StoreError("a budget's lease is in a format that needs a newer Waypost".to_owned()))
            };
            bodies.iter().map(read).collect()
        }
        .boxed()
    }

    fn remove_lease<'a>(&'a self, key: &'a str, writer: WriterId) -> StoreFuture<'a, ()> {
        async move { self.delete(LEASES, &lease_name(key, writer)).await.map(drop) }.boxed()
    }

    fn is_running(&self, writer: WriterId) -> StoreFuture<'_, Option<bool>> {
        self.0.is_running(writer)
    }

    fn prune(&self, before: Day) -> StoreFuture<'_, ()> {
        async move {
            // Entries arrive in about the order of their times, so the oldest are found without an index.
            let oldest = format!(
                "DELETE FROM waypost_entries WHERE unix_millis < $1 AND id <=
                 (SELECT MAX(id) FROM (SELECT id FROM waypost_entries ORDER BY id LIMIT {PRUNE_STEP}) AS head)"
            );
            let expired = format!(
                "DELETE FROM waypost_documents WHERE expires BETWEEN 1 AND $1 AND (collection, name) IN
                 (SELECT collection, name FROM waypost_documents WHERE expires BETWEEN 1 AND $1 LIMIT {PRUNE_STEP})"
            );
            for (sql, time) in [
                (oldest.as_str(), i64::from(before.0) * Day::MILLIS),
                (expired.as_str(), unix_millis()),
                ("DELETE FROM waypost_writers WHERE seen < $1", unix_millis() - WRITER_MEMORY_MILLIS),
            ] {
                while self.change(Access::Remove, sql, vec![Value::Number(time)]).await? {}
            }
            Ok(())
        }
        .boxed()
    }

    fn documents<'a>(&'a self, collection: &'a str) -> StoreFuture<'a, Vec<Document>> {
        async move {
            let with = vec![Value::text(collection), Value::Number(unix_millis())];
            let mut documents = self.select(SELECT_DOCUMENTS, with, Fields::document).await?;
            // Sorted here, because the database's order depends on its locale.
            documents.sort_by(|a, b| a.name.cmp(&b.name));
            Ok(documents)
        }
        .boxed()
    }

    fn document<'a>(&'a self, collection: &'a str, name: &'a str) -> StoreFuture<'a, Option<Document>> {
        async move {
            let with = vec![Value::text(collection), Value::Number(unix_millis()), Value::text(name)];
            Ok(self.select(&format!("{SELECT_DOCUMENTS} AND name = $3"), with, Fields::document).await?.pop())
        }
        .boxed()
    }

    fn put<'a>(&'a self, collection: &'a str, document: &'a Document) -> StoreFuture<'a, ()> {
        let put = self.0.run(Access::Write, PUT_DOCUMENT, rows::document_row(collection, document));
        put.map(|rows| rows.map(drop)).boxed()
    }

    fn create<'a>(&'a self, collection: &'a str, document: &'a Document) -> StoreFuture<'a, bool> {
        async move {
            let mut with = rows::document_row(collection, document);
            with.push(Value::Number(unix_millis()));
            let sql = format!("{PUT_DOCUMENT} WHERE waypost_documents.expires BETWEEN 1 AND $5");
            self.change(Access::Write, &sql, with).await
        }
        .boxed()
    }

    fn renew<'a>(&'a self, collection: &'a str, name: &'a str, expires_unix_millis: i64) -> StoreFuture<'a, ()> {
        let sql = "UPDATE waypost_documents SET expires = $3 WHERE collection = $1 AND name = $2 AND expires > $4";
        let times = [expires_unix_millis, unix_millis()].map(Value::Number);
        let with = [Value::text(collection), Value::text(name)].into_iter().chain(times).collect();
        self.0.run(Access::Write, sql, with).map(|rows| rows.map(drop)).boxed()
    }

    fn trim<'a>(&'a self, collection: &'a str, max_bytes: u64) -> StoreFuture<'a, ()> {
        async move {
            // The sizes are summed by a reader, so that writers wait only for the removals.
            let latest_over = format!(
                "SELECT expires FROM
                 (SELECT expires, SUM(OCTET_LENGTH(body) + {ROW_BYTES}) OVER (ORDER BY expires DESC) AS total
                  FROM waypost_documents WHERE collection = $1 AND expires > 0) AS sizes
                 WHERE total > CAST($2 AS BIGINT) ORDER BY expires DESC LIMIT 1"
            );
            let with = vec![Value::text(collection), Value::Number(max_bytes.try_into().unwrap_or(i64::MAX))];
            let Some(cutoff) = self.select(&latest_over, with, Fields::number).await?.pop() else { return Ok(()) };
            let remove = format!(
                "DELETE FROM waypost_documents WHERE collection = $1 AND name IN
                 (SELECT name FROM waypost_documents WHERE collection = $1 AND expires BETWEEN 1 AND $2 LIMIT {PRUNE_STEP})"
            );
            while self.change(Access::Remove, &remove, vec![Value::text(collection), Value::Number(cutoff)]).await? {}
            Ok(())
        }
        .boxed()
    }

    fn delete<'a>(&'a self, collection: &'a str, name: &'a str) -> StoreFuture<'a, bool> {
        let sql = "DELETE FROM waypost_documents WHERE collection = $1 AND name = $2 AND (expires = 0 OR expires > $3)";
        let with = vec![Value::text(collection), Value::text(name), Value::Number(unix_millis())];
        self.change(Access::Remove, sql, with).boxed()
    }
}

/// A space is a safe separator, because key names can't contain one.
fn lease_name(key: &str, writer: WriterId) -> String {
    format!("{key} {writer}")
}
