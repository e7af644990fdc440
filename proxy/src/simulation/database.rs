//! A database that keeps only the ledger, and is sometimes out of reach.

use std::sync::{
    Mutex,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use futures_util::{FutureExt, future};
use waypost_registry::store::{
    Batch, Database, Day, Document, Entry, Money, StoreError, Stored, Totals, UsageQuery, WriterId,
};

use super::scenario::one_in;

#[derive(Default)]
pub(super) struct InMemory {
    entries: Mutex<Vec<Entry>>,
    pub(super) is_down: AtomicBool,
}

impl InMemory {
    pub(super) fn rows(&self) -> Vec<Entry> {
        self.entries.lock().unwrap().clone()
    }
}

fn nothing<'a, T: Default + Send + 'a>() -> Stored<'a, T> {
    future::ok(T::default()).boxed()
}

impl Database for InMemory {
    fn append<'a>(&'a self, batch: &'a Batch) -> Stored<'a, ()> {
        if self.is_down.load(Relaxed) || one_in(4) {
            return future::err(StoreError("it is out of reach".to_owned())).boxed();
        }
        self.entries.lock().unwrap().extend_from_slice(&batch.entries);
        nothing()
    }

    fn usage<'a>(&'a self, _: &'a UsageQuery) -> Stored<'a, Vec<(Vec<String>, Totals)>> {
        nothing()
    }

    fn recent(&self, _: u32) -> Stored<'_, Vec<Entry>> {
        nothing()
    }

    fn spending<'a>(&'a self, _: &'a str, _: Day) -> Stored<'a, Vec<(WriterId, Money)>> {
        nothing()
    }

    fn prune(&self, _: Day) -> Stored<'_, ()> {
        nothing()
    }

    fn documents<'a>(&'a self, _: &'a str) -> Stored<'a, Vec<Document>> {
        nothing()
    }

    fn document<'a>(&'a self, _: &'a str, _: &'a str) -> Stored<'a, Option<Document>> {
        nothing()
    }

    fn put<'a>(&'a self, _: &'a str, _: &'a Document) -> Stored<'a, ()> {
        nothing()
    }

    fn create<'a>(&'a self, _: &'a str, _: &'a Document) -> Stored<'a, bool> {
        nothing()
    }

    fn delete<'a>(&'a self, _: &'a str, _: &'a str) -> Stored<'a, bool> {
        nothing()
    }
}
