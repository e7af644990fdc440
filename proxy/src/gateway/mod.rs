//! What all requests share, and what outlives a reload.

pub(crate) mod gauges;
pub(crate) mod runtime;

use std::{
    future::poll_fn,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering},
    },
    task::Poll,
    time::Duration,
};

use arc_swap::{ArcSwap, ArcSwapOption};
use futures_util::FutureExt;
use http::{HeaderValue, StatusCode};
use tokio::{
    sync::{Notify, Semaphore, mpsc, watch},
    time::timeout,
};
use waypost_auth::{IssuedKeys, Quotas};
use waypost_config::ConfigError;
use waypost_providers::ApiError;
use waypost_registry::{Host, store::StoreError};
use waypost_routing::{Failover, Health, MemoryBudget};

use crate::{
    accounting::ledger::Ledger,
    agent::host::GatewayHost,
    caches::{affinity::Pins, tool_rounds::HiddenRounds},
    cluster::{self, Stores, stored_ids::StoredIds},
    gateway::runtime::Runtime,
    hooks::sessions::Sessions,
    pipeline::vision::Descriptions,
    telemetry::{Telemetry, alerts},
};

const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);
/// For the stores' part in a start, and for each step of a stop beside the ledger's.
const STORE_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_ORPHANS: u32 = 4096;

#[derive(Debug, thiserror::Error)]
#[error("{0} ledger entries could not be written, and are lost. Check the database, and the disk that it is on")]
pub struct LostEntries(u64);

/// How far a server has come in stopping.
#[derive(Clone, Copy)]
pub(crate) enum ShutdownStage {
    Unready = 1,
    Draining,
    CutOff,
}

pub struct Gateway {
    stage: AtomicU8,
    pub(crate) hidden_rounds: HiddenRounds,
    runtime: ArcSwap<Runtime>,
    pub(crate) failover: Failover,
    /// Counts tokens. Many servers cannot, which must not count against their models.
    pub(crate) counter: Failover,
    pub(crate) stores: Stores,
    /// `None` until the database has been read.
    pub(crate) issued: ArcSwapOption<IssuedKeys>,
    pub(crate) loading_keys: tokio::sync::Mutex<()>,
    pub(crate) quotas: Arc<Quotas>,
    pub(crate) ledger: Option<Ledger>,
    pub(crate) memory: MemoryBudget,
    pub(crate) stored_ids: Arc<StoredIds>,
    /// A permit for each stream that is read on for its usage after its client left.
    pub(crate) orphans: Arc<Semaphore>,
    /// Set when those streams must end, so that they reach the ledger.
    pub(crate) closing: watch::Sender<bool>,
    pub(crate) pins: Pins,
    pub(crate) descriptions: Descriptions,
    pub(crate) sessions: Sessions,
    /// A plugin wants the registries filled again.
    pub reload_wanted: Notify,
    pub(crate) telemetry: Telemetry,
    /// This process's mark on the calls it makes. A request that bears it has come round in a loop.
    pub(crate) via: HeaderValue,
}

impl Gateway {
    /// Starts the tasks that write the ledger and keep up with other processes. A store that is down does not stop it.
    pub async fn start(runtime: Runtime) -> Result<Arc<Self>, Box<dyn std::error::Error + Send + Sync>> {
        let (stores, settings) = (runtime.stores.clone(), runtime.settings.ledger.clone());
        let (notices, outbox) = mpsc::channel(256);
        let instance = format!("waypost-{:016x}", stores.writer);
        let counter = Failover::default();
        let ledger_database = stores.database.clone().filter(|_| settings.enabled);
        let (quotas, reporting) = Quotas::new(stores.writer, ledger_database.clone(), stores.coordinator.clone());
        tokio::spawn(reporting);
        let gateway = Arc::new(Self {
            stage: AtomicU8::new(0),
            hidden_rounds: HiddenRounds::default(),
            runtime: ArcSwap::from_pointee(runtime),
            failover: counter.with_health(Health::with_listener(notices)),
            counter,
            issued: ArcSwapOption::empty(),
            loading_keys: Default::default(),
            quotas,
            ledger: ledger_database.map(|database| Ledger::start(database, stores.writer, settings.keep)),
            memory: MemoryBudget::default(),
            stored_ids: StoredIds::start(stores.database.clone()),
            orphans: Arc::new(Semaphore::new(MAX_ORPHANS as usize)),
            closing: watch::Sender::new(false),
            pins: Pins::new(stores.coordinator.clone()),
            descriptions: Descriptions::default(),
            sessions: Sessions::default(),
            reload_wanted: Notify::new(),
            telemetry: Telemetry::new(&instance)?,
            via: format!("1.1 {instance}").try_into()?,
            stores,
        });
        _ = tokio::join!(
            cluster::sync::keep_up(gateway.clone(), outbox),
            timeout(STORE_TIMEOUT, gateway.quotas.recover())
        );
        tokio::spawn(gateway.clone().end_idle_sessions());
        tokio::spawn(alerts::watch_budgets(gateway.clone()));
        tokio::spawn(gauges::watch(gateway.clone()));
        Ok(gateway)
    }

    pub fn host(self: &Arc<Self>) -> Arc<dyn Host> {
        Arc::new(GatewayHost(self.clone()))
    }

    async fn end_idle_sessions(self: Arc<Self>) {
        loop {
            let idle = self.runtime().settings.server.session_idle;
            tokio::time::sleep((idle / 4).clamp(Duration::from_millis(100), Duration::from_secs(15))).await;
            self.sessions.end_idle(&self.runtime().registries, idle, "idle");
        }
    }

    /// Tells the hooks, which must come before their plugins stop.
    pub fn end_sessions(&self) {
        self.sessions.end_idle(&self.runtime().registries, Duration::ZERO, "shutdown");
    }

    pub fn runtime(&self) -> Arc<Runtime> {
        self.runtime.load_full()
    }

    pub(crate) fn enter(&self, stage: ShutdownStage) {
        self.stage.store(stage as u8, Ordering::Release);
    }

    pub(crate) fn has_reached(&self, stage: ShutdownStage) -> bool {
        self.stage.load(Ordering::Acquire) >= stage as u8
    }

    /// Nothing here wakes the caller: the server wakes every connection when it cuts them off.
    pub(crate) async fn unless_cut_off<T>(&self, mut work: impl Future<Output = T> + Unpin) -> Result<T, ApiError> {
        let finished = poll_fn(|context| match self.has_reached(ShutdownStage::CutOff) {
            true => Poll::Ready(None),
            false => work.poll_unpin(context).map(Some),
        });
        finished.await.ok_or_else(|| {
            let error = ApiError::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "shutting_down",
                "Waypost stopped before the answer was complete.",
            );
            ApiError { retry_after: Some(Duration::from_secs(1)), ..error }
        })
    }

    pub fn needs_key(&self) -> bool {
        self.runtime().keys.closes_server() || self.issued.load().as_ref().is_some_and(|issued| issued.closes_server())
    }

    /// Why spending cannot be recorded now, if it can't.
    pub(crate) fn ledger_fault(&self) -> Option<Arc<StoreError>> {
        self.ledger.as_ref()?.fault()
    }

    /// Requests in flight finish on the old runtime. A failed reload leaves it serving.
    pub fn reload(&self, runtime: Result<Runtime, ConfigError>) {
        let runtime = runtime.and_then(|next| next.replacing(&self.runtime(), self.needs_key()));
        self.telemetry.metrics.reloaded(runtime.is_ok());
        match runtime {
            Ok(runtime) => {
                runtime.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
                if runtime.stores.settings_hash != self.stores.settings_hash {
                    tracing::warn!("the stores' URLs, ledger.enabled and ledger.keep change only at a restart");
                }
                self.runtime.store(Arc::new(runtime));
                tracing::info!("config reloaded");
            }
            Err(ConfigError(problems)) => {
                for problem in problems {
                    tracing::error!("config not reloaded, the old one serves on: {problem}");
                }
            }
        }
    }

    /// Writes out what is still held. Each part has its own deadline, so one that hangs costs the others nothing.
    pub async fn close(&self) -> Result<(), LostEntries> {
        timeout(STORE_TIMEOUT * 2, self.orphans.acquire_many(MAX_ORPHANS)).await.ok();
        self.closing.send_replace(true);
        timeout(STORE_TIMEOUT, self.orphans.acquire_many(MAX_ORPHANS)).await.ok();
        let spending = async {
            if let Some(ledger) = &self.ledger {
                timeout(FLUSH_TIMEOUT, ledger.flush()).await.ok();
            }
            timeout(STORE_TIMEOUT, self.quotas.close()).await.ok();
        };
        _ = tokio::join!(spending, timeout(FLUSH_TIMEOUT, self.stored_ids.flush()), self.telemetry.flush());
        match self.ledger.as_ref().map_or(0, |ledger| ledger.unwritten() + ledger.dropped()) {
            0 => Ok(()),
            lost => Err(LostEntries(lost)),
        }
    }
}
