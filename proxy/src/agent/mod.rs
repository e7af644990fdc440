//! The turn loop: ask the model, run the registry tools that it calls, and ask again.
//!
//! Each round is an ordinary [`Turn`], with its own limits, hooks and ledger entry.

pub(crate) mod calls;
pub(crate) mod host;
pub(crate) mod tools;

use std::{collections::BTreeMap, sync::Arc};

use futures_util::{
    FutureExt, StreamExt,
    stream::{self, BoxStream},
};
use http::{HeaderMap, HeaderValue, StatusCode};
use opentelemetry::{KeyValue, trace::SpanKind};
use scopeguard::ScopeGuard;
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::Instant};
use waypost_auth::RateLimits;
use waypost_providers::{Api, ApiError, Inbound, answer_as_chat};
use waypost_registry::{Completed, ToolProvider, TurnEvent, store::Money};
use waypost_routing::{Body, Exhausted};
use wildmatch::WildMatch;

use crate::{
    accounting::record::Record,
    agent::tools::GrantedTool,
    endpoints::{respond::SHOULD_RETRY, stream::Streaming},
    pipeline::{Turn, authenticate::RequestContext, options::RequestOptions},
};

const MAX_ROUNDS: usize = 10;
/// A person can stop the turn, and work on a project takes many small calls.
const MAX_ATTENDED_ROUNDS: usize = 100;
const MAX_ROUND_BYTES: usize = 64 << 20;

pub(crate) struct Agent {
    admitted: RequestContext,
    options: RequestOptions,
    request: Value,
    offers: BTreeMap<String, GrantedTool>,
    /// A person is asked before each call.
    is_attended: bool,
    /// Whether a call to a tool that is not ours goes to the caller. If not, the model is told that there is none.
    leaves_calls: bool,
}

pub(crate) enum Step {
    /// A round has its target, told in headers and in words.
    Round { headers: HeaderMap, route: String },
    /// A streamed chunk, without its tool calls, finish reason or usage.
    Chunk(Value),
    /// How the tool calls are going.
    Tools(TurnEvent),
    /// The last round's completion, with only the calls that are the caller's to run, and the usage of all rounds.
    End(Result<Completed, Halt>),
}

pub(crate) struct Halt {
    pub(crate) exhausted: Exhausted,
    pub(crate) headers: HeaderMap,
}

impl From<ApiError> for Halt {
    fn from(error: ApiError) -> Self {
        Self { exhausted: Exhausted { error, native_body: None, worth_retrying: false }, headers: HeaderMap::new() }
    }
}

impl Agent {
    /// `wanted` are names and patterns. A tool that the request declares itself stays the caller's own.
    pub(crate) fn new(
        admitted: RequestContext,
        options: RequestOptions,
        request: Value,
        wanted: &[&str],
    ) -> Result<Self, ApiError> {
        let mut offers = tools::granted(&admitted.runtime.registries, &admitted.caller);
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
        Ok(Self::offering(admitted, options, request, offers))
    }

    pub(crate) fn attended(
        admitted: RequestContext,
        options: RequestOptions,
        request: Value,
        own: &[Arc<dyn ToolProvider>],
    ) -> Self {
        let mut offers = tools::granted(&admitted.runtime.registries, &admitted.caller);
        for provider in own {
            for tool in provider.tools() {
                offers.insert(
                    tool.name.clone(),
                    GrantedTool { tool, provider: provider.clone(), plugin: Arc::default() },
                );
            }
        }
        Self { is_attended: true, ..Self::offering(admitted, options, request, offers).alone() }
    }

    /// For a caller that runs no tools itself.
    pub(crate) fn alone(self) -> Self {
        Self { leaves_calls: false, ..self }
    }

    fn offering(
        admitted: RequestContext,
        options: RequestOptions,
        mut request: Value,
        offers: BTreeMap<String, GrantedTool>,
    ) -> Self {
        let mut declared = request["tools"].as_array().cloned().unwrap_or_default();
        declared.extend(offers.values().map(|GrantedTool { tool, .. }| {
            let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
            json!({"type": "function", "function": function})
        }));
        if !declared.is_empty() {
            request["tools"] = declared.into();
        }
        Self { admitted, options, request, offers, is_attended: false, leaves_calls: true }
    }

    /// The loop runs only while this is read, and stops when it is dropped.
    pub(crate) fn steps(self) -> BoxStream<'static, Step> {
        let (sender, mut steps) = mpsc::channel(1);
        let running = async move { sender.send(Step::End(self.run(&sender).await)).await };
        let running = running.into_stream().filter_map(|_| async { None });
        stream::select(running, stream::poll_fn(move |context| steps.poll_recv(context))).boxed()
    }

    async fn run(mut self, steps: &mpsc::Sender<Step>) -> Result<Completed, Halt> {
        let (hidden, caller) = (self.admitted.gateway.hidden_rounds.clone(), self.admitted.caller.clone());
        let describe = || ("invoke_agent".to_owned(), vec![KeyValue::new("gen_ai.operation.name", "invoke_agent")]);
        let traces = &self.admitted.gateway.telemetry.traces;
        let _span = traces.start(&mut self.options.trace, SpanKind::Server, Instant::now(), describe);
        let history = hidden.restored(caller.owner(), self.request["messages"].take());
        let (mut added, mut so_far) = (Vec::new(), Completed { cost: Some(Money(0)), ..Completed::default() });
        let mut round = 0;
        loop {
            round += 1;
            self.request["messages"] = [&history[..], &added].concat().into();
            let mut completion = self.ask(steps, &mut so_far).await.map_err(|mut halt| {
                // An SDK that tried again would run the tools again.
                halt.headers.extend((round > 1).then_some((SHOULD_RETRY, HeaderValue::from_static("false"))));
                halt
            })?;
            let Some(choice) = completion["choices"].get_mut(0).filter(|choice| choice["message"].is_object()) else {
                return Ok(Completed { body: completion, ..so_far });
            };
            let calls = choice["message"]["tool_calls"].as_array().cloned().unwrap_or_default();
            let (ours, theirs): (Vec<_>, Vec<_>) =
                calls.into_iter().partition(|call| !self.leaves_calls || self.offer(call).is_some());

            // A call that a limit cut short must not be run.
            let may_run = round < self.max_rounds() && choice["finish_reason"] != "length";
            if may_run && !ours.is_empty() {
                let message = with_calls(choice["message"].clone(), ours.clone());
                steps.send(Step::Tools(TurnEvent::Planned(message.clone()))).await.ok();
                added.push(message);
                for (at, call) in ours.iter().enumerate() {
                    added.push(self.answer(call, at, steps).await);
                }
                if theirs.is_empty() {
                    self.loosen_tool_choice(round + 1);
                    continue;
                }
            } else if !ours.is_empty() {
                choice["finish_reason"] = "length".into();
            }
            hidden.keep(caller.owner(), &history, &theirs, added);
            choice["message"] = with_calls(choice["message"].take(), theirs);
            return Ok(Completed { body: completion, ..so_far });
        }
    }

    fn max_rounds(&self) -> usize {
        if self.is_attended { MAX_ATTENDED_ROUNDS } else { MAX_ROUNDS }
    }

    /// A forced call has been made by now, and the last round must be an answer.
    fn loosen_tool_choice(&mut self, round: usize) {
        if round == self.max_rounds() {
            self.request["tool_choice"] = "none".into();
        } else if !self.request["tool_choice"].is_null() {
            self.request["tool_choice"] = "auto".into();
        }
    }

    async fn ask(&self, steps: &mpsc::Sender<Step>, so_far: &mut Completed) -> Result<Value, Halt> {
        let inbound = Inbound::parse(Api::Chat, self.request.to_string().into(), &HeaderMap::new())?;
        let turn = Turn::run(Record::new(Api::Chat, self.admitted.clone()), inbound, self.options.clone()).await;
        let (mut record, outcome) = turn.map_err(|refused| Halt {
            headers: refused.rate_limits.iter().flat_map(RateLimits::headers).collect(),
            ..refused.error.into()
        })?;
        let headers: HeaderMap = record.headers().into_iter().collect();
        let answer = outcome.map_err(|exhausted| Halt { exhausted, headers: headers.clone() })?;
        steps.send(Step::Round { headers, route: record.route_in_words() }).await.ok();
        let bytes = match answer.body {
            Body::Stream(live) => {
                let mut streaming = crate::endpoints::stream::streaming(record, live);
                let bytes = relay(&mut streaming, steps).await?;
                (record, _) = ScopeGuard::into_inner(streaming);
                bytes
            }
            Body::Whole(bytes) => {
                pass_on(&bytes, steps).await;
                bytes.into()
            }
        };
        so_far.usage.add(&record.bill.usage);
        so_far.cost = so_far.cost.zip(record.bill.cost).map(|(before, more)| before + more);
        (so_far.provider, so_far.model) =
            record.target().map(|it| (it.provider.id.clone(), it.model.clone())).unwrap_or_default();
        let completion = answer_as_chat(Api::Chat, &bytes).and_then(|whole| serde_json::from_slice(&whole).ok());
        Ok(completion.ok_or_else(|| broken("it cannot be read"))?)
    }
}

async fn relay(streaming: &mut Streaming, steps: &mpsc::Sender<Step>) -> Result<Vec<u8>, ApiError> {
    let (record, live) = &mut **streaming;
    let (mut all, permit) = (Vec::new(), record.admitted.memory().permit());
    while let Some(events) = record.next_events(live).await {
        pass_on(&events, steps).await;
        all.extend_from_slice(&events);
        if all.len() > MAX_ROUND_BYTES || permit.grow(events.len()).is_err() {
            return Err(broken("it is too long to keep"));
        }
    }
    live.ending().unwrap_or(Ok(())).map(|()| all).map_err(ApiError::clone)
}

/// The relay writes whole events, each with its data on one line.
async fn pass_on(events: &[u8], steps: &mpsc::Sender<Step>) {
    for data in events.split(|&byte| byte == b'\n').filter_map(|line| line.strip_prefix(b"data:")) {
        let Ok(Value::Object(mut chunk)) = serde_json::from_slice(data) else { continue };
        let delta = chunk.get("choices").and_then(|choices| choices[0]["delta"].as_object()).cloned();
        let mut delta = delta.unwrap_or_default();
        delta
            .retain(|field, value| !matches!(field.as_str(), "tool_calls" | "role") && !value.is_null() && value != "");
        if !delta.is_empty() {
            chunk.shift_remove("usage");
            chunk.insert("choices".to_owned(), json!([{"index": 0, "delta": delta, "finish_reason": null}]));
            steps.send(Step::Chunk(chunk.into())).await.ok();
        }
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
