use std::{
    future,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use futures_util::{FutureExt, future::BoxFuture};
use serde::Serialize;
use serde_json::Value;
use waypost_registry::{Hook, HookArguments, HookEntry, HookPoint, Origin, Registries};

use super::registrar::Registrar;
use crate::{
    calls::{CallKind, CallOptions, MAX_LATE_HOOKS},
    config::entry::Entry,
    error::CallError,
    process::Process,
};

pub(super) fn register(registrar: &mut Registrar<'_>, process: &Arc<Process>, point: HookPoint) {
    let hook = Arc::new(RemoteHook { process: process.clone(), point, is_behind: false.into() });
    let blocks_on_failure = registrar.plugin.entry.blocks_on_failure(point);
    let name = format!("{}:{}", registrar.plugin.found.name, point.name());
    registrar.registries.hooks.add(name, HookEntry { point, hook, blocks_on_failure });
}

/// Stands in for the guards that a plugin should have and has not registered, so that nothing gets through without
/// them. Gives a warning for each.
pub(crate) fn register_missing_guards(
    registries: &mut Registries,
    plugin: &str,
    entry: &Entry,
    points: &[HookPoint],
) -> Vec<String> {
    let register = |&point: &HookPoint| {
        let name = point.name();
        let absent = HookEntry { point, hook: Arc::new(MissingGuard), blocks_on_failure: true };
        registries.hooks.add(format!("{plugin}:{name}"), absent);
        format!(
            "its guard `{name}` is not running, so all that it guards is blocked; to let that through, set \
             plugins.entries.{plugin}.on_failure: allow"
        )
    };
    points.iter().filter(|point| entry.blocks_on_failure(**point)).map(register).collect()
}

struct RemoteHook {
    process: Arc<Process>,
    point: HookPoint,
    is_behind: AtomicBool,
}

#[derive(Serialize)]
struct Params<'a> {
    name: HookPoint,
    arguments: &'a HookArguments,
}

impl RemoteHook {
    fn is_optional(&self) -> bool {
        !self.process.launch.entry.blocks_on_failure(self.point)
    }

    fn options(&self, kind: CallKind, origin: &Origin) -> CallOptions {
        CallOptions { hook: Some(self.point), ..self.process.options(kind, Some(origin)) }
    }

    /// A restart because some call hung is not this request's fault, so it waits for the new process and asks again.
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
        if !self
            .process
            .registration()
            .is_some_and(|registration| registration.hook_points().any(|point| point == self.point))
        {
            return Err(CallError::Down("it has started again without this hook".to_owned()));
        }
        // A hook that may be passed over should not make a caller wait again and again. A guard is always asked.
        if self.is_optional() && calls.late_hooks_of(origin.caller.owner()) >= MAX_LATE_HOOKS {
            return Err(CallError::Stalled);
        }
        let params = Params { name: self.point, arguments };
        calls.call("hook.ask", params, self.options(CallKind::Hook, origin)).await
    }
}

impl Hook for RemoteHook {
    fn ask<'a>(
        &'a self,
        arguments: &'a HookArguments,
        origin: &'a Origin,
    ) -> BoxFuture<'a, Result<Vec<Value>, String>> {
        // The proxy logs an optional hook's error, and returns a guard's error to the caller.
        let describe = |error: CallError| if self.is_optional() { error.for_log() } else { error.to_string() };
        self.answers(arguments, origin).map(move |answers| answers.map_err(describe)).boxed()
    }

    fn tell(&self, arguments: &HookArguments, origin: &Origin) {
        let params = Params { name: self.point, arguments };
        let was_sent = self
            .process
            .calls()
            .is_ok_and(|calls| calls.notify("hook.tell", params, self.options(CallKind::Observer, origin)));
        if !self.is_behind.swap(!was_sent, Relaxed) && !was_sent {
            tracing::warn!("plugin {} is down or cannot keep up, and misses events", self.process.launch.name);
        }
    }
}

struct MissingGuard;

impl Hook for MissingGuard {
    fn ask<'a>(&'a self, _: &'a HookArguments, _: &'a Origin) -> BoxFuture<'a, Result<Vec<Value>, String>> {
        future::ready(Err(
            "the plugin is missing, has not started, or has not registered it; `waypost plugins list` says why"
                .to_owned(),
        ))
        .boxed()
    }

    fn tell(&self, _: &HookArguments, _: &Origin) {}
}
