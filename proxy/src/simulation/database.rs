//! An in-memory database with injected outages. Each simulated process has its own connection, which a crash cuts.

use std::sync::{Arc, Mutex, MutexGuard};
use std::{collections::BTreeMap, sync::atomic::AtomicBool, sync::atomic::Ordering::Relaxed};

use futures_util::{FutureExt, future};
use tokio::time::sleep;
use waypost_registry::store::{
    AuditEvent, AuditQuery, Batch, BudgetLease, Database, Day, Document, Entry, EntryQuery, Money, Position,
    StoreError, StoreFuture, Totals, UsageQuery, WriterId,
};

use super::scenario::{millis, one_in};

#[derive(Default)]
pub(super) struct InMemory {
    tables: Arc<Mutex<Tables>>,
    pub(super) is_down: AtomicBool,
    is_flaky: bool,
    is_slow: bool,
}

#[derive(Default)]
struct Tables {
    entries: Vec<(WriterId, Entry)>,
    sequences: BTreeMap<WriterId, i64>,
    leases: BTreeMap<(String, WriterId), BudgetLease>,
    documents: BTreeMap<(String, String), Document>,
}

impl InMemory {
    /// Some of the ledger's writes fail.
    pub(super) fn flaky() -> Self {
        Self { is_flaky: true, ..Self::default() }
    }

    /// Calls take time, so that processes race.
    pub(super) fn slow() -> Self {
        Self { is_slow: true, ..Self::default() }
    }

    pub(super) fn another_connection(&self) -> Self {
        Self { tables: self.tables.clone(), is_down: false.into(), ..*self }
    }

    pub(super) fn rows(&self) -> Vec<Entry> {
        self.tables().entries.iter().map(|(_, entry)| entry.clone()).collect()
    }

    pub(super) fn has_leases(&self) -> bool {
        !self.tables().leases.is_empty()
    }

    fn tables(&self) -> MutexGuard<'_, Tables> {
        self.tables.lock().unwrap()
    }

    fn with<'a, T: Send + 'a>(&'a self, work: impl FnOnce(&mut Tables) -> T + Send + 'a) -> StoreFuture<'a, T> {
        let latency = async || {
            if self.is_slow {
                sleep(millis(0..20)).await;
            }
        };
        async move {
            latency().await;
            let outcome = (!self.is_down.load(Relaxed)).then(|| work(&mut self.tables()));
            latency().await;
            outcome.ok_or_else(unreachable_error)
        }
        .boxed()
    }
}

fn unreachable_error() -> StoreError {
    StoreError("it is out of reach".to_owned())
}

impl Database for InMemory {
    fn append<'a>(&'a self, batch: &'a Batch) -> StoreFuture<'a, ()> {
        if self.is_flaky && one_in(4) {
            return future::err(unreachable_error()).boxed();
        }
        self.with(|tables| {
            if tables.sequences.get(&batch.writer) < Some(&batch.sequence) {
                tables.sequences.insert(batch.writer, batch.sequence);
                let writer = batch.on_behalf_of.unwrap_or(batch.writer);
                tables.entries.extend(batch.entries.iter().map(|entry| (writer, entry.clone())));
            }
        })
    }

    fn usage<'a>(&'a self, _: &'a UsageQuery) -> StoreFuture<'a, Vec<(Vec<String>, Totals)>> {
        self.with(|_| Vec::new())
    }

    fn entries<'a>(&'a self, _: &'a EntryQuery) -> StoreFuture<'a, Vec<(Position, Entry)>> {
        self.with(|_| Vec::new())
    }

    fn add_audit_event<'a>(&'a self, _: &'a AuditEvent) -> StoreFuture<'a, ()> {
        self.with(|_| ())
    }

    fn audit_events<'a>(&'a self, _: &'a AuditQuery) -> StoreFuture<'a, Vec<(Position, AuditEvent)>> {
        self.with(|_| Vec::new())
    }

    fn spending<'a>(&'a self, key: &'a str, _: Day) -> StoreFuture<'a, Vec<(WriterId, Money)>> {
        self.with(move |tables| {
            let mut by_writer = BTreeMap::<_, Money>::new();
            for (writer, entry) in tables.entries.iter().filter(|(_, entry)| *entry.key == *key) {
                *by_writer.entry(*writer).or_default() += entry.cost.unwrap_or_default();
            }
            by_writer.into_iter().collect()
        })
    }

    fn put_lease<'a>(&'a self, lease: &'a BudgetLease, _: bool) -> StoreFuture<'a, ()> {
        self.with(|tables| _ = tables.leases.insert((lease.key.clone(), lease.writer), lease.clone()))
    }

    fn leases<'a>(&'a self, key: Option<&'a str>) -> StoreFuture<'a, Vec<BudgetLease>> {
        self.with(move |tables| {
            tables.leases.values().filter(|it| key.is_none_or(|key| it.key == key)).cloned().collect()
        })
    }

    fn remove_lease<'a>(&'a self, key: &'a str, writer: WriterId) -> StoreFuture<'a, ()> {
        self.with(move |tables| _ = tables.leases.remove(&(key.to_owned(), writer)))
    }

    fn is_running(&self, _: WriterId) -> StoreFuture<'_, Option<bool>> {
        self.with(|_| None)
    }

    fn prune(&self, _: Day) -> StoreFuture<'_, ()> {
        self.with(|_| ())
    }

    fn documents<'a>(&'a self, collection: &'a str) -> StoreFuture<'a, Vec<Document>> {
        self.with(move |tables| {
            tables.documents.iter().filter(|((of, _), _)| of == collection).map(|(_, it)| it.clone()).collect()
        })
    }

    fn document<'a>(&'a self, collection: &'a str, name: &'a str) -> StoreFuture<'a, Option<Document>> {
        self.with(|tables| tables.documents.get(&(collection.to_owned(), name.to_owned())).cloned())
    }

    fn put<'a>(&'a self, collection: &'a str, document: &'a Document) -> StoreFuture<'a, ()> {
        self.with(|tables| {
            _ = tables.documents.insert((collection.to_owned(), document.name.clone()), document.clone())
        })
    }

    fn create<'a>(&'a self, collection: &'a str, document: &'a Document) -> StoreFuture<'a, bool> {
        self.with(|tables| {
            let name = (collection.to_owned(), document.name.clone());
            !tables.documents.contains_key(&name) && tables.documents.insert(name, document.clone()).is_none()
        })
    }

    fn renew<'a>(&'a self, _: &'a str, _: &'a str, _: i64) -> StoreFuture<'a, ()> {
        self.with(|_| ())
    }

    fn trim<'a>(&'a self, _: &'a str, _: u64) -> StoreFuture<'a, ()> {
        self.with(|_| ())
    }

    fn delete<'a>(&'a self, collection: &'a str, name: &'a str) -> StoreFuture<'a, bool> {
        self.with(|tables| tables.documents.remove(&(collection.to_owned(), name.to_owned())).is_some())
    }
}
