//! Delivers each alert to each destination once, however often and on however many replicas it is raised.
//!
//! A marker in the database records that an alert was sent. Each repeat extends the marker, so it expires only after
//! the problem has stopped.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use moka::sync::Cache;
use tokio::{sync::Semaphore, time::timeout};
use waypost_registry::store::{Database, Document, unix_millis};
use waypost_registry::{Alert, AlertListener, PlatformAdapter};

const MARKERS: &str = "alerts";
const MAX_SUBJECTS: u64 = 4096;
const MAX_CONCURRENT_SENDS: u32 = 32;
/// An outage raises an alert for every request, so each subject is checked against the database only this often.
const CHECK_EVERY: Duration = Duration::from_secs(60);
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// Deduplicates and sends alerts. The plugin owns it, so it outlives reloads.
pub(crate) struct AlertDispatcher {
    pub(crate) database: OnceLock<Arc<dyn Database>>,
    just_seen: Cache<String, ()>,
    /// This process's copy of the markers, which decides when there is no database or it is down.
    markers: Cache<String, Marker>,
    permits: Arc<Semaphore>,
}

#[derive(Clone, Copy)]
struct Marker {
    expires_unix_millis: i64,
    /// If false, another process claimed the delivery, which may yet fail.
    was_sent_here: bool,
}

impl Default for AlertDispatcher {
    fn default() -> Self {
        Self {
            database: OnceLock::new(),
            just_seen: Cache::builder().max_capacity(MAX_SUBJECTS).time_to_live(CHECK_EVERY).build(),
            markers: Cache::new(MAX_SUBJECTS),
            permits: Arc::new(Semaphore::new(MAX_CONCURRENT_SENDS as usize)),
        }
    }
}

impl AlertDispatcher {
    /// Waits for the deliveries in progress.
    pub(crate) async fn finish(&self) {
        drop(timeout(STOP_TIMEOUT, self.permits.acquire_many(MAX_CONCURRENT_SENDS)).await);
    }

    async fn deliver(&self, name: String, alert: &Alert, adapter: &dyn PlatformAdapter) {
        if !self.mark(&name, alert.resolve_after).await {
            return;
        }
        if let Err(why) = adapter.send(&format!("Waypost: {}", alert.text)).await {
            tracing::warn!(alert = name, "an alert was not delivered: {why}");
            // Remove the marker, so that the alert is sent again the next time it is raised.
            self.markers.invalidate(&name);
            if let Some(database) = self.database.get() {
                database.delete(MARKERS, &name).await.ok();
            }
        }
    }

    /// Creates or extends the alert's marker, and returns whether this process should send the alert.
    async fn mark(&self, name: &str, ttl: Duration) -> bool {
        let now = unix_millis();
        let expires_unix_millis = now + ttl.as_millis() as i64;
        let known = self.markers.get(name).filter(|marker| marker.expires_unix_millis > now);
        let was_sent_here = known.is_some_and(|marker| marker.was_sent_here);
        let is_new = match self.share(name, expires_unix_millis).await {
            Some(is_first) => is_first && !was_sent_here,
            None => known.is_none(),
        };
        self.markers.insert(name.to_owned(), Marker { expires_unix_millis, was_sent_here: was_sent_here || is_new });
        is_new
    }

    /// Writes the marker to the database. Returns whether it was new there, or `None` if the database is unavailable.
    async fn share(&self, name: &str, expiry: i64) -> Option<bool> {
        let (database, body) = (self.database.get()?, r#"{"format":1}"#.to_owned());
        let marker = Document { name: name.to_owned(), body, expires_unix_millis: Some(expiry) };
        let is_first = database.create(MARKERS, &marker).await.ok()?;
        if !is_first {
            database.put(MARKERS, &marker).await.ok();
        }
        Some(is_first)
    }
}

pub(crate) struct Listener {
    pub(crate) dispatcher: Arc<AlertDispatcher>,
    pub(crate) destination: Arc<str>,
    pub(crate) adapter: Arc<dyn PlatformAdapter>,
}

impl AlertListener for Listener {
    fn raise(&self, alert: &Alert) {
        let name = format!("{} {}", self.destination, alert.subject);
        // At the concurrency limit the alert is dropped. It is raised again if the problem persists.
        let Ok(permit) = self.dispatcher.permits.clone().try_acquire_owned() else { return };
        if self.dispatcher.just_seen.entry_by_ref(&name).or_insert(()).is_fresh() {
            let (dispatcher, adapter, alert) = (self.dispatcher.clone(), self.adapter.clone(), alert.clone());
            tokio::spawn(async move {
                dispatcher.deliver(name, &alert, &*adapter).await;
                drop(permit);
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use futures_util::{FutureExt, future::BoxFuture};
    use waypost_registry::Undelivered;
    use waypost_registry::store::{Batch, StoreFuture};
    use waypost_support::sql::{Access, Engine, Row, Sql};

    use super::*;

    #[derive(Default)]
    struct DownAtFirst(AtomicUsize);

    impl PlatformAdapter for DownAtFirst {
        fn send<'a>(&'a self, _: &'a str) -> BoxFuture<'a, Result<(), Undelivered>> {
            async { if self.0.fetch_add(1, Relaxed) == 0 { Err(Undelivered("down".into())) } else { Ok(()) } }.boxed()
        }
    }

    /// A database in which the first `create` finds an existing marker, and later ones succeed.
    #[derive(Default)]
    struct TakenAtFirst(AtomicUsize);

    impl Engine for TakenAtFirst {
        fn run<'a>(&'a self, _: Access, _: &'a str, _: Row<'a>) -> StoreFuture<'a, Vec<Row<'static>>> {
            async { Ok(vec![Vec::new(); self.0.fetch_add(1, Relaxed).min(1)]) }.boxed()
        }

        fn append<'a>(&'a self, _: &'a Batch) -> StoreFuture<'a, ()> {
            async { Ok(()) }.boxed()
        }
    }

    #[tokio::test]
    async fn what_another_replica_failed_to_deliver_is_taken_on_once() {
        let dispatcher = AlertDispatcher::default();
        dispatcher.database.get_or_init(|| Arc::new(Sql(TakenAtFirst::default())));
        for is_new in [false, true, false] {
            assert_eq!(dispatcher.mark("chain", Duration::from_secs(3600)).await, is_new);
        }
    }

    #[tokio::test]
    async fn it_is_sent_again_only_after_a_failed_delivery_or_once_the_trouble_was_over() {
        let (dispatcher, adapter) = (AlertDispatcher::default(), DownAtFirst::default());
        for (seconds, sends) in [(3600, 1), (3600, 2), (3600, 2), (0, 2), (3600, 3)] {
            let alert =
                Alert { subject: String::new(), text: String::new(), resolve_after: Duration::from_secs(seconds) };
            dispatcher.deliver("chain".to_owned(), &alert, &adapter).await;
            assert_eq!(adapter.0.load(Relaxed), sends);
        }
    }
}
