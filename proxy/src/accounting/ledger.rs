//! Writes the ledger in batches, off every request's path.
//!
//! A batch that fails is sent again as it was, and the database ignores one that it has, so nothing counts twice.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use arc_swap::ArcSwapOption;
use tokio::{
    sync::{Notify, mpsc, watch},
    time::{sleep, timeout},
};
use waypost_registry::store::{Batch, Database, Day, Entry, StoreError, WriterId, unix_millis};

use crate::accounting::labels::LabelSet;

const MAX_QUEUED_BYTES: usize = 64 << 20;
const MAX_BATCH: usize = 4096;
const GATHER_FOR: Duration = Duration::from_millis(250);
const RETRY_EVERY: Duration = Duration::from_secs(1);
const PRUNE_EVERY: Duration = Duration::from_secs(60 * 60);

pub(crate) struct Ledger {
    /// Callers choose these names, and each gets daily totals that are kept for good.
    pub(crate) surfaces: LabelSet<100>,
    pub(crate) models: LabelSet<1000>,
    /// Models that have only ever failed. They are counted apart, so that they can't crowd out those that answer.
    pub(crate) failed_models: LabelSet<1000>,
    queue: mpsc::Sender<Entry>,
    queued: AtomicU64,
    dropped: AtomicU64,
    written: watch::Receiver<u64>,
    backlog: Arc<Backlog>,
}

#[derive(Default)]
struct Backlog {
    bytes: AtomicUsize,
    hurry: Notify,
    fault: ArcSwapOption<StoreError>,
}

impl Ledger {
    pub(crate) fn start(database: Arc<dyn Database>, writer: WriterId, keep: Duration) -> Self {
        let (queue, entries) = mpsc::channel(MAX_QUEUED_BYTES / size_of::<Entry>());
        let ((progress, written), backlog) = (watch::channel(0), Arc::<Backlog>::default());
        tokio::spawn(write(database.clone(), writer, entries, backlog.clone(), progress));
        tokio::spawn(prune(database, keep));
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

    /// Says whether there was room.
    pub(crate) fn add(&self, entry: Entry) -> bool {
        let bytes = weight(&entry);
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

    /// Ends when all that was added before it is written, which in an outage is never.
    pub(crate) async fn flush(&self) {
        let wanted = self.queued.load(Relaxed);
        if self.unwritten() > 0 {
            self.backlog.hurry.notify_one();
            self.written.clone().wait_for(|&written| written >= wanted).await.ok();
        }
    }

    /// Why the last write failed, until one succeeds.
    pub(crate) fn fault(&self) -> Option<Arc<StoreError>> {
        self.backlog.fault.load().clone()
    }

    /// How many entries found no room.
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
    for sequence in 1.. {
        let is_behind = queue.len() >= MAX_BATCH;
        let Some(first) = queue.recv().await else { return };
        if !is_behind {
            timeout(GATHER_FOR, backlog.hurry.notified()).await.ok();
        }
        let entries = [first].into_iter().chain(std::iter::from_fn(|| queue.try_recv().ok())).take(MAX_BATCH).collect();
        let batch = Batch { writer, sequence, on_behalf_of: None, entries };

        while let Err(error) = database.append(&batch).await {
            if backlog.fault.swap(Some(Arc::new(error.clone()))).is_none() {
                tracing::error!("the ledger cannot be written, and its entries wait in memory: {error}");
            }
            sleep(RETRY_EVERY).await;
        }
        if backlog.fault.swap(None).is_some() {
            tracing::info!("the ledger is being written again");
        }
        backlog.bytes.fetch_sub(batch.entries.iter().map(weight).sum(), Relaxed);
        written.send_modify(|written| *written += batch.entries.len() as u64);
    }
}

async fn prune(database: Arc<dyn Database>, keep: Duration) {
    loop {
        // Not at once, since a start should be quick, and soon enough for a process that never runs an hour.
        sleep(PRUNE_EVERY / 60).await;
        if let Err(error) = database.prune(Day::of(unix_millis() - keep.as_millis() as i64)).await {
            tracing::warn!("old ledger entries could not be removed: {error}");
        }
        sleep(PRUNE_EVERY).await;
    }
}

fn weight(entry: &Entry) -> usize {
    let texts = [Some(&entry.request_id), entry.trail.as_ref(), entry.prompt.as_ref()];
    size_of::<Entry>() + 256 + entry.model.len() + texts.into_iter().flatten().map(String::len).sum::<usize>()
}
