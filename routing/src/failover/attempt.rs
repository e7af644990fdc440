//! One call to one target: build it from the original request, send it, and read until it is known to be an answer.

use std::{borrow::Cow, time::Duration};

use http::StatusCode;
use tokio::time::{Instant, timeout_at};
use waypost_auth::Credential;
use waypost_providers::{ApiError, Failure, FailureKind, Operation, Prepared, RepairContext, Repairs, StopSequences};

use super::callbacks::{BudgetShare, Rewritten};
use super::log::{Attempt, AttemptLog, InFlight, Permits};
use super::{Answer, Body, Run, response_stream::ResponseStream};
use crate::health::{Permit, Subject};
use crate::plan::{Target, preferences::Preferences};
use crate::upstream::client::{Endpoint, UpstreamClient};
use crate::upstream::stream::{OnEnd, Timeouts, UpstreamReply, UpstreamStream};
use crate::upstream::{buffer::ReplyBuffer, request_id};

const HEDGE_BUDGET_WAIT: Duration = Duration::from_millis(250);

/// The calls that one request makes to one target.
#[derive(Clone, Copy)]
pub(super) struct TargetCall<'a> {
    pub(super) run: Run<'a>,
    pub(super) target: &'a Target,
    pub(super) client: &'a UpstreamClient,
    /// What this target gets in place of the request, or why that could not be made.
    pub(super) rewritten: Result<Option<&'a Rewritten>, &'a Failure>,
}

/// How a retry differs from the first attempt.
#[derive(Default)]
pub(super) struct Adjustments {
    /// Leaves out replayed reasoning, and system messages inside the conversation.
    pub(super) plain_history: bool,
    pub(super) repairs: Repairs,
}

/// A call that is ready to send.
pub(super) struct Outgoing<'a> {
    pub(super) endpoint: &'a Endpoint,
    pub(super) credential: &'a Credential,
    pub(super) request: Prepared,
    /// Stop sequences that Waypost applies itself, because the target refuses them.
    stops: Option<Box<StopSequences>>,
}

impl<'a> TargetCall<'a> {
    pub(super) async fn attempt(
        self,
        credential: &'a Credential,
        adjustments: &Adjustments,
        breakers: [Permit; 3],
        log: &mut AttemptLog,
    ) -> Result<Answer, Failure> {
        let (inbound, Target { model, info, .. }) = (&self.run.input.inbound, self.target);
        loop {
            let (mut entry, outgoing) = self.start(credential, adjustments, breakers.clone(), log).await?;
            let endpoint = outgoing.endpoint;
            let mut outcome = self.send(&mut entry.0, outgoing).await;
            self.record_load(&mut entry.0, log.size.prompt_tokens);
            let at = log.add(entry);
            match &mut outcome {
                Ok(Answer { body: Body::Stream(stream), .. }) => stream.attempt = at,
                _ => log.finish(at),
            }
            match outcome {
                Err(failure) if self.client.should_switch_endpoint(endpoint, inbound, (model, info), &failure) => {
                    log.mark_last_as_repaired();
                }
                outcome => return outcome,
            }
        }
    }

    /// Reserves budget and room, and builds the call. If any of that fails, the target is logged as skipped.
    pub(super) async fn start(
        self,
        credential: &'a Credential,
        adjustments: &Adjustments,
        breakers: [Permit; 3],
        log: &mut AttemptLog,
    ) -> Result<(InFlight, Outgoing<'a>), Failure> {
        let budget = self.acquire_budget(log).await.inspect_err(|failure| log.skip(self.target, failure.clone()))?;
        let mut permits = Permits { budget, capacity: log.awaited_permit.take(), _breakers: breakers };
        let built = async {
            let output_cap = self.output_cap(permits.budget.as_ref(), log)?;
            let mut request = self.build(credential, adjustments.plain_history, output_cap)?;
            let stops = match adjustments.repairs.is_empty() {
                true => None,
                false => adjustments.repairs.apply(self.repair_context(output_cap), &mut request).map(Box::new),
            };
            self.check_parameters(&request)?;
            // Last, so that a request never waits for a target that could not have served it.
            if permits.capacity.is_none() {
                let load = &self.run.failover.load;
                permits.capacity = Some(load.try_acquire(self.target, log.size.prompt_tokens).await?);
            }
            Ok::<_, Failure>((request, stops, output_cap))
        };
        let (request, stops, output_cap) = match built.await {
            Ok(built) => built,
            Err(failure) => {
                log.skip_holding(self.target, failure.clone(), permits);
                return Err(failure);
            }
        };
        permits.capacity.iter().for_each(|permit| self.start_measuring(permit, log.size.prompt_tokens));
        self.client.rotation.used(&self.client.credentials, credential);
        let entry = Attempt { output_cap, permits: Some(permits), ..Attempt::new(self.target, Some(credential)) };
        Ok((log.begin(entry), Outgoing { endpoint: self.endpoint(), credential, request, stops }))
    }

    async fn acquire_budget(self, log: &mut AttemptLog) -> Result<Option<BudgetShare>, Failure> {
        let Some(callbacks) = &log.callbacks else { return Ok(None) };
        // What a hedge would wait for is probably its own request's reservation.
        let limit = if log.is_for_hedge() { Instant::now() + HEDGE_BUDGET_WAIT } else { self.run.deadline };
        match timeout_at(limit, callbacks.acquire()).await {
            Ok(Ok(budget)) => Ok(budget),
            Ok(Err(error)) => Err(Failure::unsupported(&log.quota_error.insert(Box::new(error)).message)),
            Err(_) => Err(Failure::new(FailureKind::Timeout, "time ran out in the wait for the key's budget")),
        }
    }

    /// The output limit that keeps this call within the key's budget. An error skips only this target, since a cheaper
    /// one may follow.
    fn output_cap(self, budget: Option<&BudgetShare>, log: &mut AttemptLog) -> Result<Option<u64>, Failure> {
        let Some(left) = budget.and_then(|it| it.reservation.budget_left_if_short()) else { return Ok(None) };
        log.size.output_cap(self.target, left).map_err(|most| {
            let (most, left, target) = (most.usd(), left.usd(), self.target);
            let message = format!(
                "This request could cost ${most:.2} at {target}, and this key has ${left:.2} of its budget left. Send a \
                 shorter prompt, ask for fewer or shorter answers, or ask the operator to raise the budget."
            );
            let error = ApiError::new(StatusCode::PAYMENT_REQUIRED, "budget_exceeded", message);
            log.over_budget.get_or_insert(Box::new(error));
            Failure::unsupported(format!("it could cost ${most:.2}, and ${left:.2} of the budget is left"))
        })
    }

    /// Looks for a change that may get a refused request accepted, and returns whether it found one.
    pub(super) fn adjust(
        self,
        credential: &Credential,
        failure: &Failure,
        output_cap: Option<u64>,
        adjustments: &mut Adjustments,
    ) -> bool {
        let build = |plain_history| self.build(credential, plain_history, output_cap);
        let Ok(sent) = build(adjustments.plain_history) else { return false };
        let can_simplify = failure.kind == FailureKind::InvalidHistory
            && !adjustments.plain_history
            && build(true).is_ok_and(|plain_history| plain_history.body != sent.body);
        match adjustments.repairs.extended(self.repair_context(output_cap), sent, failure) {
            // An error about a bad thinking signature mentions thinking. Drop the signature, and leave thinking on.
            Some(repairs) if !(can_simplify && repairs.last_changes_reasoning()) => adjustments.repairs = repairs,
            _ if can_simplify => adjustments.plain_history = true,
            _ => return false,
        }
        true
    }

    fn repair_context(self, output_cap: Option<u64>) -> RepairContext<'a> {
        let input = self.run.input;
        let key = input.origin.as_ref().and_then(|origin| origin.caller.key());
        let keeps_limit = output_cap.is_some() || key.is_some_and(|key| key.has_budget());
        RepairContext { inbound: &input.inbound, caller_hash: input.caller_hash, keeps_limit }
    }

    fn endpoint(self) -> &'a Endpoint {
        self.client.endpoint_for(&self.run.input.inbound, (&self.target.model, &self.target.info))
    }

    pub(super) fn build(self, credential: &Credential, is_plain: bool, cap: Option<u64>) -> Result<Prepared, Failure> {
        let Self { run, target, client, rewritten } = self;
        let mut extra_body = Cow::Borrowed(&client.extra_body);
        if let Some(preferences) =
            run.input.plan.preferences.as_ref().filter(|_| target.provider.takes_provider_routing())
        {
            let own = client.extra_body.get("provider").and_then(|own| own.as_object().cloned()).unwrap_or_default();
            let merged = Preferences::merge(&own, preferences.object.clone()).map_err(Failure::unsupported)?;
            extra_body.to_mut().insert("provider".to_owned(), merged.object.into());
        }
        let for_codec = waypost_providers::Target {
            provider: &target.provider.id,
            credential: &credential.label,
            model: &target.model,
            info: &target.info,
            dialect: &self.endpoint().dialect,
            quirks: &client.quirks,
            extra_body: &extra_body,
            plain_history: is_plain,
            memory: &run.memory(),
            output_cap: cap,
        };
        let rewritten = rewritten.map_err(Failure::clone)?;
        let inbound = rewritten.map_or(&run.input.inbound, |it| &it.request);
        let continuation =
            run.resumer.map(|resumer| resumer.continuation_request(inbound, &target.info)).transpose()?.flatten();
        let mut prepared = continuation.as_ref().unwrap_or(inbound).prepare(&for_codec)?;
        prepared.changes.extend(rewritten.map(|it| it.change.into()));
        Ok(prepared)
    }

    fn check_parameters(self, request: &Prepared) -> Result<(), Failure> {
        let Some(preferences) = &self.run.input.plan.preferences else { return Ok(()) };
        let is_count = self.run.input.inbound.api().operation() == Operation::CountTokens;
        if is_count && self.target.provider.takes_provider_routing() && !preferences.object.is_empty() {
            return Err(Failure::unsupported("a count of tokens can't carry the provider preferences"));
        }
        let is_required = preferences.require_parameters == Some(true);
        let mut dropped = request.changes.iter().filter_map(|change| change.strip_prefix("dropped:"));
        match dropped.find(|name| is_required || *name == "extra_body.provider") {
            Some(name) => Err(Failure::unsupported(format!("it does not take `{name}`, which the request requires"))),
            None => Ok(()),
        }
    }

    /// Sends the call, and waits for the whole answer or for a stream's first content.
    pub(super) async fn send(self, entry: &mut Attempt, outgoing: Outgoing<'a>) -> Result<Answer, Failure> {
        let timeouts = self.timeouts(outgoing.endpoint);
        let limit = timeouts.deadline.min(Instant::now() + timeouts.first_content);
        let awaited = if self.run.input.inbound.streams() { "first token" } else { "answer" };
        let exchanged = timeout_at(limit, self.exchange(entry, outgoing, timeouts)).await;
        let mut outcome = exchanged.unwrap_or_else(|_| Err(timeouts.failure(awaited)));
        if let Ok(Answer { body: Body::Stream(stream), .. }) = &mut outcome
            && let Err(failure) = stream.upstream.await_content(limit, &mut entry.progress).await
        {
            outcome = Err(failure);
        }
        (entry.elapsed, entry.failure) = (Some(entry.started.elapsed()), outcome.as_ref().err().cloned());
        outcome
    }

    fn timeouts(self, endpoint: &Endpoint) -> Timeouts {
        let Self { run: Run { input, deadline, .. }, target, client, .. } = self;
        let (policy, streams) = (&input.policy, input.inbound.streams());
        let is_silent = streams && input.inbound.may_reason_in_silence(&target.model, &target.info, &*endpoint.dialect);
        let has_default_idle = client.idle_timeout == policy.idle_timeout;
        let first_content: Duration = match streams {
            true if is_silent => policy.reasoning_first_token_timeout,
            true => policy.first_token_timeout,
            false => client.request_timeout,
        };
        Timeouts {
            first_content: input.plan.timeout.unwrap_or(first_content),
            idle: if is_silent && has_default_idle { policy.reasoning_idle_timeout } else { client.idle_timeout },
            total: policy.deadline,
            deadline,
        }
    }

    /// Returns a stream as soon as its headers arrive.
    async fn exchange(self, entry: &mut Attempt, call: Outgoing<'a>, timeouts: Timeouts) -> Result<Answer, Failure> {
        if !call.request.batches.is_empty() {
            return Box::pin(self.exchange_batches(entry, call)).await;
        }
        let (input, Outgoing { endpoint, credential, request, stops }) = (self.run.input, call);
        let Prepared { method, path, mut headers, body, changes, reader, .. } = request;
        for (name, value) in &input.headers {
            headers.append(name, value.clone());
        }
        let (mut reply, secrets) =
            self.client.send(endpoint, credential, (method, &path), headers, body, input.origin.as_ref()).await?;
        entry.request_id = request_id::read(&reply.headers, &secrets);
        if let Some(permit) = entry.capacity().filter(|_| reply.status.is_success() && self.client.has_one_account()) {
            permit.read_rate_limits(&reply.headers);
        }
        if !reply.status.is_success() {
            return Err(Box::pin(secrets.read_failure(&mut reply, &reader)).await);
        }

        let relay = match stops {
            Some(stops) => stops.apply_to(reader.relay(&reply.headers)),
            None => reader.relay(&reply.headers),
        };
        let buffer = ReplyBuffer::new(input.memory_share.clone(), !input.inbound.streams());
        let (mut upstream, mut out) = (UpstreamReply { relay, chunks: Some(reply.body), buffer }, Vec::new());
        if !input.inbound.streams() {
            let read = upstream.read_whole(&reply.headers, &mut out, &mut entry.progress).await;
            read.map_err(|failure| secrets.mask(failure))?;
            if entry.progress.done {
                return Ok(Answer { changes, body: Body::Whole(upstream.buffer.into_body(out)) });
            }
        }
        let stream = UpstreamStream::new(upstream, out, secrets, timeouts, self.report_health());
        Ok(Answer { changes, body: Body::Stream(ResponseStream::new(stream)) })
    }

    /// Records in the target's health how its stream ended.
    fn report_health(self) -> OnEnd {
        let Run { failover, input, deadline, .. } = self.run;
        let subject = Subject::of_model(self.client, &self.target.model, input.inbound.api());
        let (health, caller, policy) = (failover.health.clone(), input.caller_hash, input.policy.clone());
        let is_outage = |failure: &Failure| matches!(failure.kind, FailureKind::Transient | FailureKind::Timeout);
        Box::new(move |ending| match ending {
            Ok(()) => health.succeeded(&subject, Instant::now()),
            Err(failure) if is_outage(failure) && Instant::now() < deadline => {
                health.failed(subject, failure, caller, policy.breaker_failures, &policy);
            }
            Err(_) => {}
        })
    }
}
