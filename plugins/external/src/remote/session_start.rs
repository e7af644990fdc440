//! Gets a message that a plugin injects in `on_session_start` into the conversation's first turn.
//!
//! That hook is an observer, which the request has not waited for. So a `pre_llm_call` hook waits for it, and returns
//! whatever has been injected since the turn began.

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use serde_json::Value;
use tokio::time::timeout;
use waypost_registry::{Hook, HookArguments, HookEntry, HookPoint, Origin, Registries};

use crate::{calls::CallOptions, process::Process};

pub(super) fn register(registries: &mut Registries, process: &Arc<Process>) {
    let hook = Arc::new(WaitForSessionStart(process.clone()));
    let entry = HookEntry { point: HookPoint::PreLlmCall, hook, blocks_on_failure: false };
    registries.hooks.add(format!("{}:wait_for_session_start", process.launch.name), entry);
}

struct WaitForSessionStart(Arc<Process>);

impl Hook for WaitForSessionStart {
    fn ask<'a>(&'a self, _: &'a HookArguments, origin: &'a Origin) -> BoxFuture<'a, Result<Vec<Value>, String>> {
        async move {
            let Self(process) = self;
            let (Some(_), Ok(calls)) = (&origin.session, process.calls()) else { return Ok(Vec::new()) };
            let name = HookPoint::OnSessionStart.name();
            let is_same =
                |other: &Origin| other.session == origin.session && other.caller.owner() == origin.caller.owner();
            let is_start = |call: &CallOptions| call.name == name && call.origin.as_ref().is_some_and(is_same);
            let waited = timeout(process.launch.entry.hook_timeout, calls.until_answered(is_start)).await;
            waited.map_err(|_| "`on_session_start` is still running, so what it injects goes to a later turn")?;
            Ok(process.host.get().map(|host| host.take_injected(origin).into()).into_iter().collect())
        }
        .boxed()
    }

    fn notify(&self, _: &HookArguments, _: &Origin) {}
}
