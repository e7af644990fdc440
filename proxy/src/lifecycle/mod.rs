//! Starting the gateway and its background tasks, and closing it.

mod gauges;

use std::{error::Error, sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use moka::future::Cache;
use tokio::sync::{Notify, Semaphore, mpsc, watch};
use tokio::time::{sleep, timeout};
use waypost_auth::{OwnedByName, Quotas};
use waypost_routing::{Failover, Health, Load, MemoryBudget, Pins};

use crate::accounting::ledger::{Ledger, prune};
use crate::caches::shared_responses::SharedResponses;
use crate::cluster::{responses::ResponseStore, stored_ids::StoredIds, sync::ClusterSync};
use crate::gateway::{Gateway, runtime::Runtime};
use crate::telemetry::{Telemetry, alerts};
use crate::{agent::host::GatewayHost, caches::seen_results::SeenResults, caches::tool_rounds::HiddenRounds};

const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);
/// How long startup waits for the stores, and how long each step of a shutdown may take, other than a flush.
const STORE_TIMEOUT: Duration = Duration::from_secs(3);
const CHECK_BUDGETS_EVERY: Duration = Duration::from_secs(5);
const MAX_ABANDONED_STREAMS: u32 = 4096;
const MAX_DESCRIPTION_BYTES: u64 = 32 << 20;

#[derive(Debug, thiserror::Error)]
#[error("{0} ledger entries could not be written, and are lost. Check the database, and the disk that it is on")]
pub struct LostEntries(u64);

impl Gateway {
    /// Also starts the background tasks. It succeeds even if a store is down.
    pub async fn start(runtime: Runtime) -> Result<Arc<Self>, Box<dyn Error + Send + Sync>> {
        let (stores, ledger) = (runtime.stores.clone(), runtime.settings.ledger.clone());
        let instance = format!("waypost-{:016x}", stores.writer);
        let (notices, outbox) = mpsc::channel(256);
        let (health, token_counter) = (Health::with_listener(notices), Failover::default());
        let ledger_database = stores.database.clone().filter(|_| ledger.enabled);
        let (quotas, syncing) = Quotas::new(stores.writer, ledger_database.clone(), stores.coordinator.clone());
        tokio::spawn(syncing);
        if let Some(database) = stores.database.clone() {
            tokio::spawn(prune(database, ledger.enabled.then_some(ledger.keep)));
        }
        let weigh = |_: &_, text: &String| u32::try_from(text.len() + 256).unwrap_or(u32::MAX);
        let gateway = Arc::new(Self {
            cluster: ClusterSync::new(stores.clone(), health.clone(), OwnedByName::of(&runtime.settings)),
            runtime: ArcSwap::from_pointee(runtime),
            failover: token_counter.with_state(health, Load::new(quotas.clone())),
            token_counter,
            pins: Pins::new(stores.coordinator.clone()),
            memory: MemoryBudget::default(),
            quotas,
            ledger: ledger_database.map(|database| Ledger::start(database, stores.writer)),
            issuer: Default::default(),
            shared_responses: stores.coordinator.clone().map(SharedResponses::new),
            stored_ids: StoredIds::start(stores.database.clone()),
            responses: ResponseStore::new(stores.database.clone()),
            background: Default::default(),
            telemetry: Telemetry::new(&instance)?,
            sessions: Default::default(),
            hidden_rounds: HiddenRounds::new(stores.database.clone()),
            seen_results: SeenResults::new(stores.database.clone()),
            image_descriptions: Cache::builder().max_capacity(MAX_DESCRIPTION_BYTES).weigher(weigh).build(),
            abandoned_streams: Arc::new(Semaphore::new(MAX_ABANDONED_STREAMS as usize)),
            closing: watch::Sender::new(false),
            shutdown_stage: 0.into(),
            reload_wanted: Notify::new(),
            via: format!("1.1 {instance}").try_into()?,
            make_host: |gateway| Arc::new(GatewayHost(gateway)),
            stores,
        });
        _ = tokio::join!(gateway.cluster.clone().start(outbox), timeout(STORE_TIMEOUT, gateway.quotas.recover()));
        tokio::spawn(gateway.clone().end_idle_sessions());
        tokio::spawn(gateway.clone().watch_budgets());
        tokio::spawn(gauges::watch(gateway.clone()));
        Ok(gateway)
    }

    /// Fetches the OIDC issuer's keys, and keeps them fresh. Only a server needs them.
    pub async fn start_sign_on(self: &Arc<Self>) {
        let gateway = self.clone();
        let configured = move || gateway.runtime().settings.server.oidc.as_ref().map(|oidc| oidc.issuer.clone());
        if let Some(issuer) = configured()
            && timeout(STORE_TIMEOUT, self.issuer.refresh(&issuer)).await != Ok(true)
        {
            self.issuer.request_refresh();
        }
        let gateway = self.clone();
        tokio::spawn(async move { gateway.issuer.keep_fresh(configured).await });
    }

    async fn end_idle_sessions(self: Arc<Self>) {
        loop {
            let idle = self.runtime().settings.server.session_idle;
            sleep((idle / 4).clamp(Duration::from_millis(100), Duration::from_secs(15))).await;
            self.sessions.end_idle(&self.runtime().registries, idle, "idle");
        }
    }

    async fn watch_budgets(self: Arc<Self>) {
        while let Some(database) = self.stores.database.as_deref() {
            sleep(CHECK_BUDGETS_EVERY).await;
            let registries = self.runtime().registries.clone();
            if !registries.alert_listeners.is_empty() {
                alerts::check_budgets(&self.quotas, database, &registries).await;
            }
        }
    }

    /// Fires `on_session_end` for every session. Call it before the plugins stop.
    pub fn end_sessions(&self) {
        self.sessions.end_idle(&self.runtime().registries, Duration::ZERO, "shutdown");
    }

    /// Writes out everything that is still in memory. Each part has its own timeout, so one that hangs blocks no other.
    pub async fn close(&self) -> Result<(), LostEntries> {
        timeout(STORE_TIMEOUT * 2, self.abandoned_streams.acquire_many(MAX_ABANDONED_STREAMS)).await.ok();
        self.closing.send_replace(true);
        timeout(STORE_TIMEOUT, self.abandoned_streams.acquire_many(MAX_ABANDONED_STREAMS)).await.ok();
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
