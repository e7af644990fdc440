//! Fires the hooks that observe one model call: its attempts, its fallbacks and its answer.

use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};
use waypost_providers::{Api, Inbound, Usage, answer_as_chat};
use waypost_registry::{HookPoint, Origin, Registries, store::unix_millis};
use waypost_routing::Attempt;

use super::{Hooks, conversation::ChatHistory};

/// A hook's arguments. The history and the request stay as raw JSON, so that they are not parsed for each hook.
#[derive(Serialize)]
pub(crate) struct CallArguments<'a> {
    #[serde(flatten)]
    pub(crate) history: &'a ChatHistory,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) request: Option<&'a RawValue>,
    #[serde(flatten)]
    pub(crate) more: Value,
}

pub(crate) struct CallObserver {
    registries: Arc<Registries>,
    origin: Origin,
    api: Api,
    history: ChatHistory,
    request: Bytes,
    approx_input_tokens: u64,
    max_tokens: Option<u64>,
}

impl CallObserver {
    pub(crate) fn new(registries: Arc<Registries>, origin: Origin, history: ChatHistory, inbound: &Inbound) -> Self {
        let (api, request) = (inbound.api(), inbound.bytes().clone());
        let (approx_input_tokens, max_tokens) = (inbound.estimate_tokens(), inbound.max_output());
        Self { registries, origin, api, history, request, approx_input_tokens, max_tokens }
    }

    /// An attempt is about to be sent, or its target was skipped.
    pub(crate) fn began(&self, attempt: &Attempt, earlier: &[Attempt]) {
        if let Some(previous) = earlier.last().filter(|previous| !previous.target.is_same(&attempt.target)) {
            self.hooks().notify(HookPoint::OnFallback, || {
                let (from, to) = (&previous.target, &attempt.target);
                json!({
                    "turn_id": self.history.turn_id, "reason": previous.outcome(),
                    "from_provider": from.provider.id, "from_model": from.model,
                    "to_provider": to.provider.id, "to_model": to.model,
                })
            });
        }
        if attempt.was_called() {
            self.notify(HookPoint::PreApiRequest, attempt, earlier, || {
                let (tokens, length) = (self.approx_input_tokens, self.request.len());
                json!({"approx_input_tokens": tokens, "request_char_count": length, "max_tokens": self.max_tokens})
            });
        }
    }

    pub(crate) fn finished(&self, attempt: &Attempt, earlier: &[Attempt]) {
        let Some(failure) = attempt.failure.as_ref().filter(|_| attempt.was_called()) else { return };
        self.notify(HookPoint::ApiRequestError, attempt, earlier, || {
            let retries = earlier.iter().filter(|other| other.target.is_same(&attempt.target)).count();
            let status = failure.status.map(|status| status.as_u16());
            let error = json!({"type": attempt.outcome(), "message": failure.message});
            json!({"status_code": status, "retry_count": retries, "reason": attempt.outcome(), "error": error})
        });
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
        let about_answer = || {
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
        };
        if let Some((attempt, earlier)) = attempts.split_last() {
            self.notify(HookPoint::PostApiRequest, attempt, earlier, about_answer);
        }
        // `post_llm_call` marks the end of the agent's turn, which goes on for as long as the model calls tools.
        if calls == 0 {
            let more = json!({"model": model, "assistant_response": text});
            self.hooks().notify(HookPoint::PostLlmCall, || CallArguments {
                history: &self.history,
                request: None,
                more,
            });
        }
    }

    /// Fires one of the three hooks about a call to a provider, with the arguments that they share and its `own`.
    fn notify(&self, point: HookPoint, attempt: &Attempt, earlier: &[Attempt], own: impl FnOnce() -> Value) {
        self.hooks().notify(point, || {
            let (now, seconds) = (unix_millis() as f64 / 1000.0, attempt.started.elapsed().as_secs_f64());
            let (target, client) = (&attempt.target, attempt.target.client().ok());
            let count = earlier.iter().chain([attempt]).filter(|attempt| attempt.was_called()).count();
            let mut more = json!({
                "api_request_id": format!("{}:{count}", self.history.turn_id), "api_call_count": count,
                "provider": target.provider.id, "model": target.model, "base_url": client.map(|it| it.base_url()),
                "api_mode": client.map(|it| it.api_mode(self.api, &target.model)),
                "started_at": now - seconds, "ended_at": now, "api_duration": seconds,
            });
            if let (Value::Object(more), Value::Object(own)) = (&mut more, own()) {
                more.extend(own);
            }
            let request = (point != HookPoint::PostApiRequest).then(|| serde_json::from_slice(&self.request).ok());
            CallArguments { history: &self.history, request: request.flatten(), more }
        });
    }

    fn hooks(&self) -> Hooks<'_> {
        Hooks { registries: &self.registries, origin: &self.origin }
    }
}
