//! Writes the ledger in batches from a background task, so that no request waits for the database.
//!
//! A failed batch is retried unchanged. The database skips a sequence number that it has, so retries are idempotent.

use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::{sync::Arc, sync::atomic::Ordering::Relaxed, time::Duration};

use arc_swap::ArcSwapOption;
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{sleep, timeout};
use waypost_registry::store::{Batch, Database, Day, Entry, StoreError, WriterId, unix_millis};

use crate::accounting::{daily_labels::DailyLabels, labels::LabelSet};

const MAX_QUEUED_BYTES: usize = 64 << 20;
const MAX_BATCH: usize = 4096;
const BATCH_DELAY: Duration = Duration::from_millis(250);
const RETRY_EVERY: Duration = Duration::from_secs(1);
const PRUNE_EVERY: Duration = Duration::from_secs(60 * 60);

pub(crate) struct Ledger {
    /// Bounded, because callers choose these names, and each name gets daily totals that are kept forever.
    pub(crate) surfaces: LabelSet<100>,
    pub(crate) models: LabelSet<1000>,
    /// Models that have only ever failed. They have their own set, so that they can't crowd out the working ones.
    pub(super) failed_models: LabelSet<1000>,
    queue: mpsc::Sender<Entry>,
    queued: AtomicU64,
    dropped: AtomicU64,
    written: watch::Receiver<u64>,
    backlog: Arc<Backlog>,
}

#[derive(Default)]
struct Backlog {
    bytes: AtomicUsize,
    flush_wanted: Notify,
    fault: ArcSwapOption<StoreError>,
}

impl Ledger {
    pub(crate) fn start(database: Arc<dyn Database>, writer: WriterId) -> Self {
        let (queue, entries) = mpsc::channel(MAX_QUEUED_BYTES / size_of::<Entry>());
        let ((progress, written), backlog) = (watch::channel(0), Arc::<Backlog>::default());
        tokio::spawn(write(database, writer, entries, backlog.clone(), progress));
        Self {
            surfaces: LabelSet::default(),
            models: LabelSet::default(),
            failed_models: LabelSet::default(),
            queue,
            dropped: AtomicU64::new(0),
            queued: AtomicU64::new(0),
            written,
            backlog,
        }
    }

    /// Queues an entry. Returns `false` if the queue is full and the entry was dropped.
    pub(crate) fn add(&self, entry: Entry) -> bool {
        let bytes = entry_bytes(&entry);
        let fits = self.backlog.bytes.fetch_add(bytes, Relaxed) + bytes <= MAX_QUEUED_BYTES;
        let added = fits && self.queue.try_send(entry).is_ok();
        if added {
            self.queued.fetch_add(1, Relaxed);
        } else {
            self.backlog.bytes.fetch_sub(bytes, Relaxed);
            self.dropped.fetch_add(1, Relaxed);
        }
        added
    }

    /// Waits until every entry queued so far is written. It has no timeout, so it blocks during a database outage.
    pub(crate) async fn flush(&self) {
        let wanted = self.queued.load(Relaxed);
        if self.unwritten() > 0 {
            self.backlog.flush_wanted.notify_one();
            self.written.clone().wait_for(|&written| written >= wanted).await.ok();
        }
    }

    /// The error of the last write, if that write failed.
    pub(crate) fn fault(&self) -> Option<Arc<StoreError>> {
        self.backlog.fault.load().clone()
    }

    /// How many entries were dropped because the queue was full.
    pub(crate) fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    pub(crate) fn unwritten(&self) -> u64 {
        self.queued.load(Relaxed).saturating_sub(*self.written.borrow())
    }
}

async fn write(
    database: Arc<dyn Database>,
    writer: WriterId,
    mut queue: mpsc::Receiver<Entry>,
    backlog: Arc<Backlog>,
    written: watch::Sender<u64>,
) {
    let mut labels = DailyLabels::default();
    for sequence in 1.. {
        let is_behind = queue.len() >= MAX_BATCH;
        let Some(first) = queue.recv().await else { return };
        if !is_behind {
            timeout(BATCH_DELAY, backlog.flush_wanted.notified()).await.ok();
        }
        let entries = [first].into_iter().chain(std::iter::from_fn(|| queue.try_recv().ok())).take(MAX_BATCH).collect();
        let mut batch = Batch { writer, sequence, on_behalf_of: None, entries };
        batch.entries.iter_mut().for_each(|entry| labels.limit(entry));

        while let Err(error) = database.append(&batch).await {
            if backlog.fault.swap(Some(Arc::new(error.clone()))).is_none() {
                tracing::error!("the ledger cannot be written, and its entries wait in memory: {error}");
            }
            sleep(RETRY_EVERY).await;
        }
        if backlog.fault.swap(None).is_some() {
            tracing::info!("the ledger is being written again");
        }
        backlog.bytes.fetch_sub(batch.entries.iter().map(entry_bytes).sum(), Relaxed);
        written.send_modify(|written| *written += batch.entries.len() as u64);
    }
}

/// Removes expired documents, and the entries that are older than `keep`, if the ledger is on.
pub(crate) async fn prune(database: Arc<dyn Database>, keep: Option<Duration>) {
    loop {
        // The first run waits a minute, so that it doesn't slow startup, yet happens in a short-lived process too.
        sleep(PRUNE_EVERY / 60).await;
        let before = keep.map_or(Day(0), |keep| Day::of(unix_millis() - keep.as_millis() as i64));
        if let Err(error) = database.prune(before).await {
            tracing::warn!("old ledger entries and expired documents could not be removed: {error}");
        }
        sleep(PRUNE_EVERY).await;
    }
}

fn entry_bytes(entry: &Entry) -> usize {
    let texts = [Some(&entry.request_id), entry.trail.as_ref(), entry.prompt.as_ref()];
    size_of::<Entry>()
        + 256
        + entry.model.len()
        + entry.user.len()
        + entry.tags.len()
        + texts.into_iter().flatten().map(String::len).sum::<usize>()
}
