use super::{
    AuditEvent, AuditQuery, Batch, BudgetLease, Day, Entry, EntryQuery, Money, Position, StoreFuture, Totals,
    UsageQuery, WriterId,
};

pub trait Database: Send + Sync {
    /// Stores the entries and adds them to the daily totals, atomically. A resent batch is ignored.
    fn append<'a>(&'a self, batch: &'a Batch) -> StoreFuture<'a, ()>;

    /// Totals grouped by `group_by`, in no particular order. A day is formatted as `2026-01-31`.
    /// [`Tag`](super::Dimension::Tag) groups by a request's whole list of tags.
    fn usage<'a>(&'a self, query: &'a UsageQuery) -> StoreFuture<'a, Vec<(Vec<String>, Totals)>>;

    /// The entries that match, newest first.
    fn entries<'a>(&'a self, query: &'a EntryQuery) -> StoreFuture<'a, Vec<(Position, Entry)>>;

    /// Adds to the audit trail, which is never pruned.
    fn add_audit_event<'a>(&'a self, event: &'a AuditEvent) -> StoreFuture<'a, ()>;

    /// The events that match, newest first.
    fn audit_events<'a>(&'a self, query: &'a AuditQuery) -> StoreFuture<'a, Vec<(Position, AuditEvent)>>;

    /// A key's or a shared account's spending since the start of a day, for each writer.
    fn spending<'a>(&'a self, key: &'a str, since: Day) -> StoreFuture<'a, Vec<(WriterId, Money)>>;

    /// Inserts or replaces a lease. With `sync`, it is on disk when this returns.
    fn put_lease<'a>(&'a self, lease: &'a BudgetLease, sync: bool) -> StoreFuture<'a, ()>;

    /// The leases of one key, or of all keys.
    fn leases<'a>(&'a self, key: Option<&'a str>) -> StoreFuture<'a, Vec<BudgetLease>>;

    fn remove_lease<'a>(&'a self, key: &'a str, writer: WriterId) -> StoreFuture<'a, ()>;

    /// Whether the process that wrote a lease is still running. `None` where the database can't tell.
    fn is_running(&self, writer: WriterId) -> StoreFuture<'_, Option<bool>>;

    /// Removes entries from before a day, and documents that have expired. The daily totals stay.
    fn prune(&self, before: Day) -> StoreFuture<'_, ()>;

    /// A collection's unexpired documents, sorted by name.
    fn documents<'a>(&'a self, collection: &'a str) -> StoreFuture<'a, Vec<Document>>;

    fn document<'a>(&'a self, collection: &'a str, name: &'a str) -> StoreFuture<'a, Option<Document>>;

    /// Inserts or replaces a document.
    fn put<'a>(&'a self, collection: &'a str, document: &'a Document) -> StoreFuture<'a, ()>;

    /// Inserts a document unless an unexpired one has its name. Of several concurrent calls, only one returns `true`.
    fn create<'a>(&'a self, collection: &'a str, document: &'a Document) -> StoreFuture<'a, bool>;

    /// Sets when a document expires, unless it is gone.
    fn renew<'a>(&'a self, collection: &'a str, name: &'a str, expires_unix_millis: i64) -> StoreFuture<'a, ()>;

    /// Removes the documents that would expire first, until the collection's are within about `max_bytes`.
    fn trim<'a>(&'a self, collection: &'a str, max_bytes: u64) -> StoreFuture<'a, ()>;

    /// Returns whether the document existed.
    fn delete<'a>(&'a self, collection: &'a str, name: &'a str) -> StoreFuture<'a, bool>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Document {
    pub name: String,
    /// JSON, by convention.
    pub body: String,
    pub expires_unix_millis: Option<i64>,
}
