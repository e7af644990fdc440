//! The state that all requests share. It outlives a config reload, which replaces only the [`Runtime`].

pub(crate) mod background;
pub(crate) mod runtime;
pub(crate) mod tls;

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::{future::poll_fn, task::Poll, time::Duration};

use arc_swap::ArcSwap;
use futures_util::FutureExt;
use http::{HeaderValue, StatusCode};
use tokio::sync::{Notify, Semaphore, watch};
use waypost_auth::{Issuer, Quotas};
use waypost_config::ConfigError;
use waypost_providers::ApiError;
use waypost_registry::{Host, store::StoreError};
use waypost_routing::{Failover, MemoryBudget, Pins};

use self::{background::BackgroundJobs, runtime::Runtime};
use crate::cluster::{Stores, responses::ResponseStore, stored_ids::StoredIds, sync::ClusterSync};
use crate::{accounting::ledger::Ledger, caches::seen_results::SeenResults, caches::tool_rounds::HiddenRounds};
use crate::{caches::shared_responses::SharedResponses, hooks::sessions::Sessions, telemetry::Telemetry};

#[derive(Clone, Copy)]
pub(crate) enum ShutdownStage {
    /// `/readyz` fails, and requests are still accepted.
    Unready = 1,
    /// No connection is accepted, and requests in flight may finish.
    Draining,
    /// Requests in flight are ended with an error.
    CutOff,
}

pub struct Gateway {
    pub(crate) runtime: ArcSwap<Runtime>,
    pub(crate) failover: Failover,
    /// Has its own health records, because a server that can't count tokens may still answer chat requests.
    pub(crate) token_counter: Failover,
    pub(crate) pins: Pins,
    pub(crate) memory: MemoryBudget,
    pub(crate) quotas: Arc<Quotas>,
    pub(crate) stores: Stores,
    pub(crate) cluster: Arc<ClusterSync>,
    pub(crate) issuer: Issuer,
    /// `None` with no coordinator.
    pub(crate) shared_responses: Option<SharedResponses>,
    pub(crate) stored_ids: Arc<StoredIds>,
    pub(crate) responses: ResponseStore,
    pub(crate) background: Arc<BackgroundJobs>,
    pub(crate) ledger: Option<Ledger>,
    pub(crate) telemetry: Telemetry,
    pub(crate) sessions: Sessions,
    pub(crate) hidden_rounds: HiddenRounds,
    pub(crate) seen_results: SeenResults,
    /// Cached descriptions of images, keyed by a hash of the caller and the image.
    pub(crate) image_descriptions: moka::future::Cache<[u8; 32], String>,
    /// A permit for each stream that is still read for its usage after its client left.
    pub(crate) abandoned_streams: Arc<Semaphore>,
    /// Becomes `true` when those streams must end, so that they reach the ledger before it closes.
    pub(crate) closing: watch::Sender<bool>,
    pub(crate) shutdown_stage: AtomicU8,
    /// Notified when a plugin asks for the registries to be filled again.
    pub reload_wanted: Notify,
    /// The `Via` header of this process's calls. A request that arrives with it has looped back.
    pub(crate) via: HeaderValue,
    /// Set at startup, because the host calls the pipeline, and this module must not depend on that.
    pub(crate) make_host: fn(Arc<Self>) -> Arc<dyn Host>,
}

impl Gateway {
    /// The interface through which plugins call the gateway.
    pub fn host(self: &Arc<Self>) -> Arc<dyn Host> {
        (self.make_host)(self.clone())
    }

    pub fn runtime(&self) -> Arc<Runtime> {
        self.runtime.load_full()
    }

    pub(crate) fn enter(&self, stage: ShutdownStage) {
        self.shutdown_stage.store(stage as u8, Ordering::Release);
    }

    pub(crate) fn has_reached(&self, stage: ShutdownStage) -> bool {
        self.shutdown_stage.load(Ordering::Acquire) >= stage as u8
    }

    /// Runs `work` until it ends or the server cuts requests off. It registers no waker of its own, because the server
    /// wakes every connection at that moment.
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
        let has_issued_keys = || self.cluster.issued.load().as_ref().is_some_and(|issued| issued.requires_key());
        self.runtime.load().keys.requires_key() || has_issued_keys()
    }

    /// Why the ledger can't be written now, if it can't.
    pub(crate) fn ledger_fault(&self) -> Option<Arc<StoreError>> {
        self.ledger.as_ref()?.fault()
    }

    /// Requests in flight finish on the old runtime. If the reload fails, the old runtime stays in use.
    pub fn reload(&self, runtime: Result<Runtime, ConfigError>) {
        let runtime = runtime.and_then(|next| next.replacing(&self.runtime(), self.needs_key()));
        self.telemetry.metrics.reloaded(runtime.is_ok());
        match runtime {
            Ok(runtime) => {
                runtime.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
                if runtime.stores.settings_hash != self.stores.settings_hash {
                    tracing::warn!("the stores' URLs, ledger.enabled and ledger.keep change only at a restart");
                }
                if let Some(changes) = runtime.changes_since(&self.runtime()) {
                    let stores = self.stores.clone();
                    tokio::spawn(async move { stores.audit("config", "config.reload", "", changes).await });
                }
                self.runtime.store(Arc::new(runtime));
                self.issuer.request_refresh();
                tracing::info!("config reloaded");
            }
            Err(ConfigError(problems)) => {
                for problem in problems {
                    tracing::error!("config not reloaded, the old one serves on: {problem}");
                }
            }
        }
    }
}
