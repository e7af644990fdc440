//! Runs the plugins' hooks that a request waits for, and sets up those that observe its attempts and its answer.

use std::{borrow::Cow, mem, sync::Arc};

use bytes::Bytes;
use http::StatusCode;
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};
use waypost_providers::{Api, ApiError, Inbound, Operation};
use waypost_registry::HookPoint;
use waypost_routing::Plan;

use super::filters::{AnswerCopy, ResponseFilter};
use super::{authorize, call::ModelCall, context::RequestContext, error::CallError, quota, resolve};
use crate::accounting::record::{Outcome, Record};
use crate::hooks::observer::{CallArguments, CallObserver};
use crate::hooks::{Hooks, conversation::ChatHistory};

const MAX_OBSERVED_BYTES: usize = 32 << 20;

/// Whether the request needs this stage.
pub(super) fn apply_to(context: &RequestContext, api: Api) -> bool {
    let (hooks, options) = (&context.runtime.registries.hooks, &context.options);
    // A side call holds only text that the hooks have already seen in the request that it serves.
    if (hooks.is_empty() && !context.gateway.sessions.may_hold_messages()) || options.is_side_call {
        return false;
    }
    let has_request_hook = || context.runtime.has_hook(HookPoint::LlmRequest);
    (options.is_callers_own() && api.is_conversation()) || (!options.in_request_hook && has_request_hook())
}

/// The request is resolved again only if a hook changes the models that it names.
pub(super) async fn run(
    call: &mut ModelCall,
    inbound: &mut Inbound,
    plan: &mut Plan,
) -> Result<Option<Arc<CallObserver>>, CallError> {
    let context = &*call.context;
    // Hooks can be slow and costly, so they see only requests that would be served.
    authorize::check_body(context, inbound, &mut plan.clone()).await?;
    if inbound.api().operation() != Operation::CountTokens {
        quota::peek(context).await?;
    }
    let (origin, model) = (context.origin(), plan.targets.first().map(|it| it.model.clone()).unwrap_or_default());
    let hooks = Hooks { registries: &context.runtime.registries, origin: &origin };
    let mut needs_new_plan = false;
    if let Some(rewritten) = ask_request_hooks(context, hooks, inbound, &model).await? {
        needs_new_plan = (rewritten.model(), rewritten.models()) != (inbound.model(), inbound.models());
        *inbound = rewritten;
    }
    let history = add_session_context(context, hooks, inbound, model).await?;
    if needs_new_plan {
        *plan = resolve::plan(context, inbound).await?;
    }

    let Some(history) = history else { return Ok(None) };
    let observer = Arc::new(CallObserver::new(context.runtime.registries.clone(), origin, history, inbound));
    if observer.wants_answer() {
        call.filters
            .add(AnswerHooks { observer: observer.clone(), copy: AnswerCopy::new(context, MAX_OBSERVED_BYTES) });
    }
    Ok(Some(observer))
}

/// Asks the `llm_request` hooks, and returns the new request if they replace it.
async fn ask_request_hooks(
    context: &RequestContext,
    hooks: Hooks<'_>,
    inbound: &Inbound,
    model: &str,
) -> Result<Option<Inbound>, ApiError> {
    #[derive(Serialize)]
    struct Arguments<'a> {
        request: Cow<'a, RawValue>,
        model: &'a str,
        api: &'a str,
        api_mode: &'a str,
    }
    if !hooks.has(HookPoint::LlmRequest) {
        return Ok(None);
    }
    let original: &RawValue = serde_json::from_slice(inbound.bytes()).map_err(|error| {
        ApiError::new(StatusCode::BAD_REQUEST, "invalid_json", format!("The request body can't be read: {error}."))
    })?;
    let arguments = |replacement: Option<&Value>| {
        let replacement = replacement.and_then(|request| serde_json::value::to_raw_value(request).ok());
        let request = replacement.map_or(Cow::Borrowed(original), Cow::Owned);
        Arguments { request, model, api: inbound.api().name(), api_mode: inbound.api().api_mode() }
    };
    let decision = hooks.ask(&context.gateway.telemetry, HookPoint::LlmRequest, arguments).await?;
    decision.replacement.map(|request| inbound.rewritten(request.to_string().into())).transpose()
}

/// Adds injected messages, and the text that `pre_llm_call` hooks return, to the user's last message. Returns the
/// conversation as hooks see it, or `None` for a request that observers are not told about.
async fn add_session_context(
    context: &RequestContext,
    hooks: Hooks<'_>,
    inbound: &mut Inbound,
    model: Arc<str>,
) -> Result<Option<ChatHistory>, ApiError> {
    let (gateway, origin) = (&context.gateway, hooks.origin);
    let is_observed = origin.plugin.is_none() && inbound.api().is_conversation();
    let Some(chat) = is_observed.then(|| inbound.as_chat(gateway.failover.memory())).flatten() else { return Ok(None) };
    // Refuse it, or a provider could be sent a conversation that the hooks never saw.
    let history = ChatHistory::read(&chat, &String::from_utf8_lossy(context.id.as_bytes())).map_err(|error| {
        ApiError::new(StatusCode::BAD_REQUEST, "invalid_type", format!("The conversation cannot be read: {error}."))
    })?;

    let (sessions, hint) = (&gateway.sessions, inbound.conversation_hint());
    let (is_new, mut added) = sessions.update(origin, hint, |session| {
        let added = if history.opens_turn { mem::take(&mut session.injected) } else { session.context.clone() };
        (session.model.replace(model.clone()).is_none(), added)
    });
    if is_new && origin.session.is_some() {
        hooks.notify(HookPoint::OnSessionStart, || json!({"model": model}));
    }
    if history.opens_turn {
        let arguments =
            |_: Option<&_>| CallArguments { history: &history, request: None, more: json!({"model": model}) };
        let decision = hooks.ask(&gateway.telemetry, HookPoint::PreLlmCall, arguments).await?;
        added.extend(decision.context.iter().flat_map(|text| [text, "\n\n"]));
        sessions.update(origin, hint, |session| session.context.clone_from(&added));
    }
    if !added.is_empty() {
        *inbound = inbound.clone().with_context(added.trim_end())?;
    }
    Ok(Some(history))
}

/// Gives the finished answer to the `post_api_request` and `post_llm_call` hooks.
struct AnswerHooks {
    observer: Arc<CallObserver>,
    copy: AnswerCopy,
}

impl ResponseFilter for AnswerHooks {
    fn filter(&mut self, bytes: Bytes, _: bool, _: &Record) -> Result<Bytes, ApiError> {
        self.copy.push(&bytes);
        Ok(bytes)
    }

    fn finish(self: Box<Self>, record: &Record) {
        if let Some(target) = record.target().filter(|_| matches!(record.outcome, Outcome::Answered | Outcome::Cached))
        {
            let answer = self.copy.bytes.unwrap_or_default();
            self.observer.answered(record.log.attempts(), &target.model, &answer, record.bill.usage);
        }
    }
}
