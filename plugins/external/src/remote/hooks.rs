use std::{sync::Arc, sync::atomic::AtomicBool, sync::atomic::Ordering::Relaxed};

use futures_util::{FutureExt, future::BoxFuture};
use serde::Serialize;
use serde_json::Value;
use waypost_registry::{Hook, HookArguments, HookEntry, HookPoint, Origin, Registries};

use super::{Registrar, session_start, warn};
use crate::calls::{CallKind, CallOptions, MAX_LATE_HOOKS};
use crate::{config::entry::Entry, error::CallError, process::Process, registration::hook_point};

type Answers<'a> = BoxFuture<'a, Result<Vec<Value>, String>>;

pub(super) fn register(registrar: &mut Registrar<'_>, process: &Arc<Process>, names: &[String]) {
    for name in names {
        let Some(point) = hook_point(name) else {
            registrar.warn(format!("Waypost has no hook `{name:.64}`, so it is never called"));
            continue;
        };
        let hook = Arc::new(RemoteHook { process: process.clone(), point, is_behind: false.into() });
        let entry = HookEntry { point, hook, blocks_on_failure: registrar.plugin.entry.blocks_on_failure(point) };
        registrar.registries.hooks.add(format!("{}:{}", registrar.plugin.found.name, point.name()), entry);
        if point == HookPoint::OnSessionStart {
            session_start::register(registrar.registries, process);
        }
    }
}

/// Fails closed: registers a hook that always fails, and a warning, for each of `points` that blocks on failure.
pub(super) fn register_missing_guards(registries: &mut Registries, plugin: &str, entry: &Entry, points: &[HookPoint]) {
    for &point in points.iter().filter(|point| entry.blocks_on_failure(**point)) {
        let name = point.name();
        let guard = HookEntry { point, hook: Arc::new(MissingGuard), blocks_on_failure: true };
        registries.hooks.add(format!("{plugin}:{name}"), guard);
        let advice = format!("to let that through, set plugins.entries.{plugin}.on_failure: allow");
        let message = format!("its guard `{name}` is not running, so all that it guards is blocked; {advice}");
        warn(registries, plugin, &message);
    }
}

struct RemoteHook {
    process: Arc<Process>,
    point: HookPoint,
    is_behind: AtomicBool,
}

#[derive(Serialize)]
struct Params<'a> {
    name: HookPoint,
    caller: &'a str,
    arguments: &'a HookArguments,
}

impl RemoteHook {
    fn is_optional(&self) -> bool {
        !self.process.launch.entry.blocks_on_failure(self.point)
    }

    fn options(&self, method: &'static str, kind: CallKind, origin: &Origin) -> CallOptions {
        CallOptions { name: self.point.name(), ..self.process.options(method, kind, Some(origin)) }
    }

    /// Asks the hook. If another call's hang restarts the process meanwhile, waits for the new one and retries once.
    async fn answers(&self, arguments: &HookArguments, origin: &Origin) -> Result<Vec<Value>, CallError> {
        let answer = match self.call(arguments, origin).await {
            Err(CallError::Down(_)) if self.process.is_restarting() => self.call(arguments, origin).await,
            answer => answer,
        };
        if let Err(error @ CallError::Timeout(_)) = &answer {
            tracing::warn!("plugin {} failed a hook: {error}", self.process.launch.name);
        }
        serde_json::from_value::<Option<_>>(answer?).map(Option::unwrap_or_default).map_err(|_| CallError::Malformed)
    }

    async fn call(&self, arguments: &HookArguments, origin: &Origin) -> Result<Value, CallError> {
        self.process.restarted().await;
        let calls = self.process.calls()?;
        if !self.process.has_hook(self.point) {
            return Err(CallError::Down("it has started again without this hook".to_owned()));
        }
        // Skip an optional hook for a caller whose hooks keep timing out. A guard is never skipped.
        if self.is_optional() && calls.late_hooks_of(origin.caller.owner()) >= MAX_LATE_HOOKS {
            return Err(CallError::Stalled);
        }
        let params = Params { name: self.point, caller: origin.caller.owner(), arguments };
        calls.call(self.options("hook.ask", CallKind::Hook, origin), params).await
    }
}

impl Hook for RemoteHook {
    fn ask<'a>(&'a self, arguments: &'a HookArguments, origin: &'a Origin) -> Answers<'a> {
        // The proxy logs an optional hook's error, and returns a guard's error to the caller.
        let describe = |error: CallError| if self.is_optional() { error.for_log() } else { error.to_string() };
        self.answers(arguments, origin).map(move |answers| answers.map_err(describe)).boxed()
    }

    fn notify(&self, arguments: &HookArguments, origin: &Origin) {
        let params = Params { name: self.point, caller: origin.caller.owner(), arguments };
        let options = self.options("hook.tell", CallKind::Observer, origin);
        let was_sent = self.process.calls().is_ok_and(|calls| calls.notify(options, params));
        if !self.is_behind.swap(!was_sent, Relaxed) && !was_sent {
            tracing::warn!("plugin {} is down or cannot keep up, and misses events", self.process.launch.name);
        }
    }
}

struct MissingGuard;

impl Hook for MissingGuard {
    fn ask<'a>(&'a self, _: &'a HookArguments, _: &'a Origin) -> Answers<'a> {
        let why = "the plugin is missing, has not started, or has not registered it; `waypost plugins list` says why";
        async { Err(why.to_owned()) }.boxed()
    }

    fn notify(&self, _: &HookArguments, _: &Origin) {}
}
