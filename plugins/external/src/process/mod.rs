//! A handle to a plugin's process. A supervisor task keeps the process running until the handle is dropped.

mod message;
mod output_log;
mod pipes;
mod supervisor;

use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::sync::{mpsc, watch};
use waypost_registry::{HookPoint, Origin};

use self::supervisor::{State, Supervisor};
use crate::calls::{CallKind, CallOptions, Calls, Chunk};
use crate::{error::CallError, host_slot::HostSlot, launch::Launch, registration::Registration};

pub(crate) struct Process {
    pub(crate) launch: Arc<Launch>,
    pub(crate) host: HostSlot,
    state: watch::Receiver<State>,
    /// Sending on this channel, or dropping it, stops the supervisor.
    stop: watch::Sender<()>,
}

impl Process {
    pub(crate) fn start(launch: Launch, host: HostSlot) -> Arc<Self> {
        let (launch, (publish, state), (stop, stopped)) =
            (Arc::new(launch), watch::channel(State::default()), watch::channel(()));
        tokio::spawn(Supervisor { launch: launch.clone(), host: host.clone(), state: publish, stopped }.run());
        Arc::new(Self { launch, host, state, stop })
    }

    pub(crate) async fn first_start(&self) {
        _ = self.state.clone().wait_for(|state| state.calls.is_some()).await;
    }

    pub(crate) fn is_restarting(&self) -> bool {
        self.state.borrow().is_restarting
    }

    /// Waits for a restart after a hang to finish, which `start_timeout` bounds. Returns at once if none is under way.
    pub(crate) async fn restarted(&self) {
        _ = self.state.clone().wait_for(|state| !state.is_restarting).await;
    }

    pub(crate) async fn stop(&self) {
        self.stop.send_replace(());
        self.stop.closed().await;
    }

    pub(crate) fn registration(&self) -> Option<Arc<Registration>> {
        self.state.borrow().registration.as_ref().map(|(_, registration)| registration.clone())
    }

    pub(crate) fn has_hook(&self, point: HookPoint) -> bool {
        self.registration().is_some_and(|it| it.hook_points().any(|registered| registered == point))
    }

    pub(crate) fn calls(&self) -> Result<Arc<Calls>, CallError> {
        self.state.borrow().calls.clone().unwrap_or_else(|| Err("it is starting".to_owned())).map_err(CallError::Down)
    }

    /// Calls a method that is not a hook, on behalf of `origin` if there is one.
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        method: &'static str,
        params: impl Serialize,
        origin: Option<&Origin>,
    ) -> Result<T, CallError> {
        let answer = self.calls()?.call(self.options(method, CallKind::Other, origin), params).await?;
        serde_json::from_value(answer).map_err(|_| CallError::Malformed)
    }

    /// Starts a call with a streamed answer. The caller must read the chunks while it polls the returned future.
    pub(crate) fn call_streaming(
        &self,
        options: CallOptions,
        params: Value,
    ) -> (impl Future<Output = Result<Value, CallError>> + use<>, mpsc::Receiver<Chunk>) {
        let (calls, (sender, chunks)) = (self.calls(), mpsc::channel(1));
        (async move { calls?.call(CallOptions { chunks: Some(sender), ..options }, params).await }, chunks)
    }

    pub(crate) fn options(&self, method: &'static str, kind: CallKind, origin: Option<&Origin>) -> CallOptions {
        let timeout = if kind == CallKind::Hook { self.launch.entry.hook_timeout } else { self.launch.entry.timeout };
        CallOptions { origin: origin.cloned(), ..CallOptions::new(method, kind, timeout) }
    }
}
