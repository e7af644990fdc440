//! Runs the plugins' hooks. `ask` waits for verdicts that can block or rewrite a call, and `tell` only notifies.

pub(crate) mod client_tools;
pub(crate) mod conversation;
pub(crate) mod observer;
pub(crate) mod sessions;
mod tools;
mod verdict;

use std::sync::Arc;

use http::StatusCode;
use opentelemetry::trace::SpanKind;
use serde::Serialize;
use serde_json::Value;
use tokio::time::Instant;
use waypost_providers::ApiError;
use waypost_registry::{HookArguments, HookEntry, HookPoint, Origin, Registries};

use crate::{hooks::verdict::Verdict, telemetry::Telemetry};

const UNKNOWN_VERDICT: &str = "its answer is none that Waypost knows. To let something pass, a hook returns nothing";

#[derive(Clone, Copy)]
pub(crate) struct Hooks<'a> {
    pub(crate) registries: &'a Registries,
    pub(crate) origin: &'a Origin,
}

/// The combined verdicts of all hooks at one hook point.
#[derive(Default)]
pub(crate) struct Decision {
    /// The request, the tool's arguments or its result, after the last hook that rewrote them. At `pre_tool_call` it
    /// holds only the arguments that were modified.
    pub(crate) replacement: Option<Value>,
    /// Texts to add to the user's message.
    pub(crate) context: Vec<String>,
    /// Why a person must approve the tool call. If there is a reason and nobody to ask, the call must be refused.
    pub(crate) approvals: Vec<String>,
}

impl<'a> Hooks<'a> {
    pub(crate) fn has(self, point: HookPoint) -> bool {
        self.at(point).next().is_some()
    }

    /// Asks each hook in registration order, until one refuses. `arguments` is given the replacement so far, so that no
    /// hook undoes an earlier one's change. It is called only if a hook is registered at `point`.
    pub(crate) async fn ask<A: Serialize>(
        self,
        telemetry: &Telemetry,
        point: HookPoint,
        arguments: impl Fn(Option<&Value>) -> A,
    ) -> Result<Decision, ApiError> {
        let (mut decision, mut encoded) = (Decision::default(), None);
        for (name, entry) in self.at(point).collect::<Vec<_>>() {
            encoded = encoded.or_else(|| self.arguments(point, || arguments(decision.replacement.as_ref())));
            let verdicts = match &encoded {
                Some(encoded) => self.ask_one(telemetry, name, entry, encoded).await,
                None => Err("its arguments cannot be written as JSON".to_owned()),
            };
            let mut failure = verdicts.as_ref().err().cloned();
            for verdict in verdicts.unwrap_or_default() {
                match verdict {
                    Verdict::Pass => {}
                    Verdict::Replace(new) => (decision.replacement, encoded) = (Some(new), None),
                    Verdict::Modify(changes) => {
                        let mut all = decision.replacement.take().unwrap_or_default();
                        changes.into_iter().for_each(|(name, value)| all[name] = value);
                        (decision.replacement, encoded) = (Some(all), None);
                    }
                    Verdict::Context(text) => decision.context.push(text),
                    Verdict::Approve(reason) => decision.approvals.push(reason),
                    Verdict::Refuse(error) => return Err(error),
                    Verdict::Unknown => failure = Some(UNKNOWN_VERDICT.to_owned()),
                }
            }
            match failure {
                Some(why) if entry.blocks_on_failure => {
                    let message = format!("The hook {name} failed, and is set to block when it does: {why}");
                    return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "hook_failed", message));
                }
                Some(why) => tracing::warn!("the hook {name} failed, and is passed over: {why}"),
                None => {}
            }
        }
        Ok(decision)
    }

    async fn ask_one(
        self,
        telemetry: &Telemetry,
        name: &str,
        entry: &HookEntry,
        arguments: &HookArguments,
    ) -> Result<Vec<Verdict>, String> {
        let (mut origin, began) = (self.origin.clone(), Instant::now());
        origin.in_request_hook |= entry.point == HookPoint::LlmRequest;
        let describe = || (format!("hook {name}"), Vec::new());
        let span = telemetry.traces.start(&mut origin.trace, SpanKind::Internal, began, describe);
        let answers = entry.hook.ask(arguments, &origin).await;
        let verdicts: Result<Vec<_>, _> =
            answers.map(|answers| answers.into_iter().map(|answer| Verdict::read(entry.point, answer)).collect());
        let is_clear = verdicts.as_ref().is_ok_and(|all| !all.iter().any(|it| matches!(it, Verdict::Unknown)));
        let error = (!is_clear).then_some("error");
        if let Some(span) = span {
            span.fail(error);
        }
        telemetry.metrics.plugin_called("hook", name, error.unwrap_or("ok"), began.elapsed());
        verdicts
    }

    pub(crate) fn notify<A: Serialize>(self, point: HookPoint, arguments: impl FnOnce() -> A) {
        if let Some(arguments) = self.arguments(point, arguments) {
            self.at(point).for_each(|(_, entry)| entry.hook.notify(&arguments, self.origin));
        }
    }

    fn at(self, point: HookPoint) -> impl Iterator<Item = (&'a str, &'a HookEntry)> {
        let hooks = &self.registries.hooks;
        // A plugin's own model calls skip its `llm_request` hook, which would otherwise recurse.
        let asker = self.origin.plugin.as_ref().filter(|_| point == HookPoint::LlmRequest);
        let is_own = move |name| asker.is_some() && hooks.plugin_of(name) == asker;
        hooks.iter().filter(move |(name, entry)| entry.point == point && !is_own(name))
    }

    fn arguments<A: Serialize>(self, point: HookPoint, own: impl FnOnce() -> A) -> Option<HookArguments> {
        let Origin { caller, session, surface, .. } = self.origin;
        let arguments = self.has(point).then(|| Arguments {
            session_id: session.as_deref().unwrap_or_default(),
            task_id: session.as_deref().unwrap_or_default(),
            platform: surface.as_deref().unwrap_or("api"),
            sender_id: caller.name(),
            own: own(),
        });
        serde_json::value::to_raw_value(&arguments?).ok().map(Arc::from)
    }
}

#[derive(Serialize)]
struct Arguments<'a, A> {
    session_id: &'a str,
    task_id: &'a str,
    platform: &'a str,
    sender_id: &'a str,
    #[serde(flatten)]
    own: A,
}
