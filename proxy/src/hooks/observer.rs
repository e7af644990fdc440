//! The hooks around one call to a model.

use std::{borrow::Cow, mem, sync::Arc};

use bytes::Bytes;
use http::StatusCode;
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};
use waypost_providers::{Api, ApiError, Inbound, Usage, answer_as_chat};
use waypost_registry::{HookPoint, Origin, Registries, store::unix_millis};
use waypost_routing::Attempt;

use crate::{
    hooks::{Hooks, conversation::ChatHistory},
    pipeline::{authenticate::RequestContext, options::RequestOptions},
};

/// Arguments whose large parts stay as the text that they came as.
#[derive(Serialize)]
struct Beside<'a> {
    #[serde(flatten)]
    talk: Option<&'a ChatHistory>,
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<&'a RawValue>,
    #[serde(flatten)]
    more: Value,
}

fn raw(body: &[u8]) -> Option<&RawValue> {
    serde_json::from_slice(body).ok()
}

pub(crate) struct CallObserver {
    registries: Arc<Registries>,
    origin: Origin,
    api: Api,
    talk: ChatHistory,
    request: Bytes,
    approx_input_tokens: u64,
    max_tokens: Option<u64>,
}

/// Whether a request goes through [`before_walk`].
pub(crate) fn apply_to(admitted: &RequestContext, options: &RequestOptions, api: Api) -> bool {
    let hooks = &admitted.runtime.registries.hooks;
    // A side call holds only text that the hooks saw in the request that it serves.
    if (hooks.is_empty() && !admitted.gateway.sessions.may_hold_messages()) || options.is_side_call {
        return false;
    }
    let has_request_hook = || hooks.iter().any(|(_, hook)| hook.point == HookPoint::LlmRequest);
    (options.is_callers_own() && is_conversation(api)) || (!options.in_request_hook && has_request_hook())
}

fn is_conversation(api: Api) -> bool {
    matches!(api, Api::Chat | Api::Responses | Api::Messages)
}

/// Gives the request as the `llm_request` hooks leave it.
async fn screen(
    admitted: &RequestContext,
    hooks: Hooks<'_>,
    inbound: Inbound,
    model: &str,
) -> Result<Inbound, ApiError> {
    #[derive(Serialize)]
    struct Arguments<'a> {
        request: Cow<'a, RawValue>,
        model: &'a str,
        api: &'a str,
        api_mode: &'a str,
    }
    if !hooks.has(HookPoint::LlmRequest) {
        return Ok(inbound);
    }
    let original: &RawValue = serde_json::from_slice(inbound.bytes()).map_err(|error| {
        ApiError::new(StatusCode::BAD_REQUEST, "invalid_json", format!("The request body can't be read: {error}."))
    })?;
    let arguments = |replacement: Option<&Value>| {
        let replacement = replacement.and_then(|request| serde_json::value::to_raw_value(request).ok());
        let request = replacement.map_or(Cow::Borrowed(original), Cow::Owned);
        Arguments { request, model, api: inbound.api().name(), api_mode: inbound.api().api_mode() }
    };
    match hooks.ask(&admitted.gateway.telemetry, HookPoint::LlmRequest, arguments).await?.replacement {
        Some(request) => inbound.rewritten(request.to_string().into()),
        None => Ok(inbound),
    }
}

/// Asks the hooks that a request waits for. It gives the request that they leave, and what tells them the rest.
pub(crate) async fn before_walk(
    admitted: &RequestContext,
    origin: Origin,
    mut inbound: Inbound,
    model: Arc<str>,
) -> Result<(Inbound, Option<Arc<CallObserver>>), ApiError> {
    let (RequestContext { gateway, runtime, .. }, api) = (admitted, inbound.api());
    let hooks = Hooks { registries: &runtime.registries, origin: &origin };
    inbound = screen(admitted, hooks, inbound, &model).await?;
    if origin.plugin.is_some() || !is_conversation(api) {
        return Ok((inbound, None));
    }
    let Some(chat) = inbound.as_chat(gateway.failover.memory()) else { return Ok((inbound, None)) };
    // A provider might take what the hooks cannot be shown.
    let talk = ChatHistory::read(&chat, &String::from_utf8_lossy(admitted.id.as_bytes())).map_err(|error| {
        ApiError::new(StatusCode::BAD_REQUEST, "invalid_type", format!("The conversation cannot be read: {error}."))
    })?;

    let (sessions, hint) = (&gateway.sessions, inbound.conversation_hint());
    let (is_new, mut context) = sessions.update(&origin, hint, |session| {
        let context = if talk.opens_turn { mem::take(&mut session.waiting) } else { session.context.clone() };
        (session.model.replace(model.clone()).is_none(), context)
    });
    if is_new && origin.session.is_some() {
        hooks.tell(HookPoint::OnSessionStart, || json!({"model": model}));
    }
    if talk.opens_turn {
        let decision = hooks
            .ask(&gateway.telemetry, HookPoint::PreLlmCall, |_| Beside {
                talk: Some(&talk),
                request: None,
                more: json!({"model": model}),
            })
            .await?;
        context.extend(decision.context.iter().flat_map(|text| [text, "\n\n"]));
        sessions.update(&origin, hint, |session| session.context.clone_from(&context));
    }
    if !context.is_empty() {
        inbound = inbound.with_context(context.trim_end())?;
    }

    let (request, approx_input_tokens, max_tokens) =
        (inbound.bytes().clone(), inbound.estimate_tokens(), inbound.max_output());
    let registries = runtime.registries.clone();
    Ok((
        inbound,
        Some(Arc::new(CallObserver { registries, origin, api, talk, request, approx_input_tokens, max_tokens })),
    ))
}

impl CallObserver {
    /// Called as the last of the attempts begins, ends or is skipped.
    pub(crate) fn attempted(&self, attempts: &[Attempt]) {
        let Some((attempt, earlier)) = attempts.split_last() else { return };
        let is_new = attempt.elapsed.is_none();
        if let Some(left) = earlier.last().filter(|left| is_new && !left.target.is_same(&attempt.target)) {
            self.hooks().tell(HookPoint::OnFallback, || {
                let (from, to) = (&left.target, &attempt.target);
                json!({
                    "turn_id": self.talk.turn_id, "reason": left.outcome(),
                    "from_provider": from.provider.id, "from_model": from.model,
                    "to_provider": to.provider.id, "to_model": to.model,
                })
            });
        }
        match &attempt.failure {
            _ if !attempt.was_called() => {}
            None if is_new => self.tell(HookPoint::PreApiRequest, attempts, || {
                let (tokens, length) = (self.approx_input_tokens, self.request.len());
                json!({"approx_input_tokens": tokens, "request_char_count": length, "max_tokens": self.max_tokens})
            }),
            None => {}
            Some(failure) => self.tell(HookPoint::ApiRequestError, attempts, || {
                let retries = earlier.iter().filter(|other| other.target.is_same(&attempt.target)).count();
                let (status, error) = (
                    failure.status.map(|it| it.as_u16()),
                    json!({"type": attempt.outcome(), "message": failure.message}),
                );
                json!({"status_code": status, "retry_count": retries, "reason": attempt.outcome(), "error": error})
            }),
        }
    }

    pub(crate) fn wants_answer(&self) -> bool {
        self.hooks().has(HookPoint::PostApiRequest) || self.hooks().has(HookPoint::PostLlmCall)
    }

    pub(crate) fn answered(&self, attempts: &[Attempt], model: &str, answer: &[u8], usage: Usage) {
        let response = answer_as_chat(self.api, answer).and_then(|chat| serde_json::from_slice(&chat).ok());
        let response: Value = response.unwrap_or_default();
        let (choice, message) = (&response["choices"][0], &response["choices"][0]["message"]);
        let (text, calls) =
            (message["content"].as_str().unwrap_or_default(), message["tool_calls"].as_array().map_or(0, Vec::len));
        self.tell(HookPoint::PostApiRequest, attempts, || {
            let usage = json!({
                "input_tokens": usage.input, "output_tokens": usage.output, "total_tokens": usage.total(),
                "cache_read_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write,
                "reasoning_tokens": usage.reasoning,
            });
            json!({
                "finish_reason": choice["finish_reason"], "response_model": response["model"], "response": response,
                "usage": usage, "assistant_message": message, "assistant_content_chars": text.chars().count(),
                "assistant_tool_call_count": calls,
            })
        });
        // A turn goes on for as long as the model calls tools.
        if calls == 0 {
            let more = json!({"model": model, "assistant_response": text});
            self.hooks().tell(HookPoint::PostLlmCall, || Beside { talk: Some(&self.talk), request: None, more });
        }
    }

    /// One of the three hooks that tell of a call to a provider.
    fn tell(&self, point: HookPoint, attempts: &[Attempt], own: impl FnOnce() -> Value) {
        let Some(Attempt { target, started, .. }) = attempts.last() else { return };
        self.hooks().tell(point, || {
            let (now, seconds) = (unix_millis() as f64 / 1000.0, started.elapsed().as_secs_f64());
            let (client, count) = (target.client().ok(), attempts.iter().filter(|attempt| attempt.was_called()).count());
            let call = json!({
                "api_request_id": format!("{}:{count}", self.talk.turn_id), "api_call_count": count,
                "provider": target.provider.id, "model": target.model, "base_url": client.map(|client| client.base_url()),
                "api_mode": client.map(|client| client.api_mode(self.api, &target.model)),
                "started_at": now - seconds, "ended_at": now, "api_duration": seconds,
            });
            let more = [call, own()]
                .iter()
                .filter_map(Value::as_object)
                .flatten()
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect();
            Beside {
                talk: Some(&self.talk),
                request: raw(&self.request).filter(|_| point != HookPoint::PostApiRequest),
                more,
            }
        });
    }

    fn hooks(&self) -> Hooks<'_> {
        Hooks { registries: &self.registries, origin: &self.origin }
    }
}
