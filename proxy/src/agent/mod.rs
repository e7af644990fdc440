//! The tool loop: call the model, run the registry tools that it asks for, and call it again with the results.
//!
//! Each round is a separate call through the pipeline, with its own limits, hooks and ledger entry.

mod calls;
pub(crate) mod host;
pub(crate) mod tools;
mod transcribe;

use std::{collections::BTreeMap, sync::Arc};

use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use http::{HeaderName, HeaderValue, StatusCode};
use opentelemetry::{KeyValue, trace::SpanKind};
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::Instant};
use waypost_providers::{Api, ApiError, ChatDelta, answer_as_chat};
use waypost_registry::{Completed, ToolProvider, TurnEvent, store::Money};
use wildmatch::WildMatch;

use self::tools::GrantedTool;
use crate::pipeline::error::{CallError, SHOULD_RETRY};
use crate::pipeline::{self, call::ModelCall, context::RequestContext};

const MAX_ROUNDS: usize = 10;
/// Higher, because a person can stop the turn, and work on a project takes many small calls.
const MAX_ATTENDED_ROUNDS: usize = 100;
const MAX_ROUND_BYTES: usize = 64 << 20;

pub(crate) struct Agent {
    context: RequestContext,
    request: Value,
    offers: BTreeMap<String, GrantedTool>,
    /// A person is asked before each tool call.
    is_attended: bool,
    max_rounds: usize,
    /// Whether a call to a tool that is not in the registry is returned to the caller. If not, the model gets an error.
    returns_calls: bool,
}

pub(crate) enum Step {
    /// A round has begun to answer. This says how it was routed, as response headers and as a line of text.
    Round {
        headers: Vec<(HeaderName, HeaderValue)>,
        route: String,
    },
    Chunk(ChatDelta),
    /// The progress of a tool call, or another event that only a plugin's turn shows.
    Tools(TurnEvent),
    /// The last round's completion, with only the tool calls that the caller must run, and the usage of all rounds.
    End(Result<Completed, CallError>),
}

impl Agent {
    /// `wanted` has tool names and patterns. If the request declares a tool of the same name, the caller runs that one.
    pub(crate) fn new(context: RequestContext, request: Value, wanted: &[&str]) -> Result<Self, ApiError> {
        let mut offers = tools::granted(&context.runtime.registries, &context.caller);
        if let Some(missing) = wanted.iter().find(|name| !name.contains('*') && !offers.contains_key(**name)) {
            return Err(tools::unknown(missing));
        }
        if request["n"].as_u64().is_some_and(|choices| choices > 1) {
            return Err(ApiError::new(StatusCode::BAD_REQUEST, "invalid_request", "Tools are run only for `n: 1`."));
        }
        let declared = request["tools"].as_array().map(Vec::as_slice).unwrap_or_default();
        offers.retain(|name, _| {
            wanted.iter().any(|wanted| WildMatch::new(wanted).matches(name))
                && declared.iter().all(|tool| tool["function"]["name"] != **name)
        });
        Ok(Self::offering(context, request, offers))
    }

    fn attended(context: RequestContext, request: Value, own: &[Arc<dyn ToolProvider>]) -> Self {
        let mut offers = tools::granted(&context.runtime.registries, &context.caller);
        for provider in own {
            for tool in provider.tools() {
                offers.insert(
                    tool.name.clone(),
                    GrantedTool { tool, provider: provider.clone(), plugin: Arc::default() },
                );
            }
        }
        let agent = Self::offering(context, request, offers).without_caller_tools();
        Self { is_attended: true, max_rounds: MAX_ATTENDED_ROUNDS, ..agent }
    }

    /// For a caller that runs no tools itself: no tool call is returned to it.
    fn without_caller_tools(self) -> Self {
        Self { returns_calls: false, ..self }
    }

    fn offering(context: RequestContext, mut request: Value, offers: BTreeMap<String, GrantedTool>) -> Self {
        let mut declared = request["tools"].as_array().cloned().unwrap_or_default();
        declared.extend(offers.values().map(|GrantedTool { tool, .. }| {
            let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
            json!({"type": "function", "function": function})
        }));
        if !declared.is_empty() {
            request["tools"] = declared.into();
        }
        Self { context, request, offers, is_attended: false, max_rounds: MAX_ROUNDS, returns_calls: true }
    }

    /// The loop runs only while the returned stream is polled, and stops when it is dropped.
    pub(crate) fn steps(self) -> BoxStream<'static, Step> {
        let (sender, mut steps) = mpsc::channel(1);
        let running = async move { sender.send(Step::End(self.run(&sender).await)).await };
        let running = running.into_stream().filter_map(|_| async { None });
        stream::select(running, stream::poll_fn(move |context| steps.poll_recv(context))).boxed()
    }

    async fn run(mut self, steps: &mpsc::Sender<Step>) -> Result<Completed, CallError> {
        let (gateway, caller) = (self.context.gateway.clone(), self.context.caller.clone());
        let describe = || ("invoke_agent".to_owned(), vec![KeyValue::new("gen_ai.operation.name", "invoke_agent")]);
        let traces = &gateway.telemetry.traces;
        let _span = traces.start(&mut self.context.options.trace, SpanKind::Server, Instant::now(), describe);
        let mut history: Vec<Value> = serde_json::from_value(self.request["messages"].take()).unwrap_or_default();
        if self.returns_calls {
            // The lookups cost database reads, so a key that is over its limits is refused first.
            let refuse = |refusal| ModelCall::new(Api::Chat, Arc::new(self.context.clone())).refuse(refusal);
            pipeline::quota::peek(&self.context).await.map_err(refuse)?;
            history = gateway.hidden_rounds.restore(caller.owner(), history).await.map_err(|_| {
                let message = "Earlier tool results cannot be looked up, since the database failed. Try again shortly.";
                let error = ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "store_unavailable", message);
                CallError { is_retryable: true, ..error.into() }
            })?;
        }
        let (mut added, mut so_far) = (Vec::new(), Completed { cost: Some(Money(0)), ..Completed::default() });
        let mut round = 0;
        loop {
            round += 1;
            self.request["messages"] = [&history[..], &added].concat().into();
            let mut completion = self.run_round(steps, &mut so_far).await.map_err(|mut failed| {
                // Tell SDKs not to retry, because a retry would run the earlier rounds' tools again.
                if round > 1 {
                    failed.headers.push((SHOULD_RETRY, HeaderValue::from_static("false")));
                }
                failed
            })?;
            let Some(choice) = completion["choices"].get_mut(0).filter(|choice| choice["message"].is_object()) else {
                return Ok(Completed { body: completion, ..so_far });
            };
            let calls = choice["message"]["tool_calls"].as_array().cloned().unwrap_or_default();
            let (ours, theirs): (Vec<_>, Vec<_>) =
                calls.into_iter().partition(|call| !self.returns_calls || self.offer(call).is_some());

            // If the output limit truncated the reply, a call's arguments may be incomplete, so none is run.
            let may_run = round < self.max_rounds && choice["finish_reason"] != "length";
            if may_run && !ours.is_empty() {
                let message = with_calls(choice["message"].clone(), ours.clone());
                steps.send(Step::Tools(TurnEvent::Planned(message.clone()))).await.ok();
                added.push(message);
                for (at, call) in ours.iter().enumerate() {
                    added.push(self.run_call(call, at, steps).await);
                }
                if theirs.is_empty() {
                    self.loosen_tool_choice(round + 1);
                    continue;
                }
            } else if !ours.is_empty() {
                choice["finish_reason"] = "length".into();
            }
            if let Some(call) = theirs.first().filter(|_| !added.is_empty()) {
                gateway.hidden_rounds.save(caller.owner(), &history, call, added).await;
            }
            choice["message"] = with_calls(choice["message"].take(), theirs);
            return Ok(Completed { body: completion, ..so_far });
        }
    }

    /// Stops forcing a tool call after the first round, and forbids calls in the last round so that it gives an answer.
    fn loosen_tool_choice(&mut self, round: usize) {
        if round == self.max_rounds {
            self.request["tool_choice"] = "none".into();
        } else if !self.request["tool_choice"].is_null() {
            self.request["tool_choice"] = "auto".into();
        }
    }

    /// Calls the model once. It returns the completion, and adds the usage and cost to `total`.
    async fn run_round(&self, steps: &mpsc::Sender<Step>, total: &mut Completed) -> Result<Value, CallError> {
        let mut reply = pipeline::chat(self.context.clone(), &self.request).await?;
        let record = reply.record();
        let changed = record.changed().map(|changed| format!("; changed {changed}")).unwrap_or_default();
        let route = format!("[{}] {}{changed}", record.source.map_or("", |source| source.name()), record.log);
        let (streams, is_whole) = (record.streams, reply.whole().is_some());
        let targets = record.log.attempts().first().zip(record.log.outcome());
        let fallback = targets.filter(|(first, last)| !first.target.is_same(&last.target));
        let fallback = fallback.map(|(_, last)| last.target.to_string());
        steps.send(Step::Round { headers: reply.headers(), route }).await.ok();
        if let Some(target) = fallback {
            steps.send(Step::Tools(TurnEvent::FellBack(target))).await.ok();
        }

        let (mut answer, permit) = (Vec::new(), self.context.memory().permit());
        while let Some(bytes) = reply.next().await {
            for delta in if streams { ChatDelta::read_all(&bytes) } else { Vec::new() } {
                steps.send(Step::Chunk(delta)).await.ok();
            }
            answer.extend_from_slice(&bytes);
            if !is_whole && (answer.len() > MAX_ROUND_BYTES || permit.grow(bytes.len()).is_err()) {
                return Err(broken("it is too long to keep").into());
            }
        }
        reply.check()?;
        let Completed { provider, model, usage, cost, .. } = reply.completed(Value::Null);
        total.usage.add(&usage);
        (total.provider, total.model, total.cost) =
            (provider, model, total.cost.zip(cost).map(|(sum, more)| sum + more));
        let completion = answer_as_chat(Api::Chat, &answer).and_then(|whole| serde_json::from_slice(&whole).ok());
        Ok(completion.ok_or_else(|| broken("it cannot be read"))?)
    }
}

fn with_calls(mut message: Value, calls: Vec<Value>) -> Value {
    match message.as_object_mut() {
        Some(fields) if calls.is_empty() => fields.shift_remove("tool_calls"),
        Some(fields) => fields.insert("tool_calls".to_owned(), calls.into()),
        None => None,
    };
    message
}

fn broken(why: &str) -> ApiError {
    ApiError::new(StatusCode::BAD_GATEWAY, "stream_broken", format!("The answer broke off and is incomplete: {why}"))
}
