//! One attempt: build it from the original request, send it, and read until it is known to be an answer.

use std::time::Duration;

use http::{HeaderMap, header};
use tokio::time::{Instant, timeout, timeout_at};
use waypost_auth::Credential;
use waypost_providers::{Failure, FailureKind, Prepared, Progress, RepairContext, Repairs, StopSequences};

use crate::{
    failover::{Answer, Body, Run, log::AttemptLog, response_stream::ResponseStream},
    health::Subject,
    plan::Target,
    upstream::{
        buffer::ReplyBuffer,
        client::{Endpoint, UpstreamClient, read_up_to},
        request_id,
        stream::{Limits, Upstream, UpstreamStream, timed_out},
    },
};

const MAX_ERROR_BYTES: usize = 256 << 10;
/// The status already says most of it, so an error's body is not worth a long wait.
const ERROR_PATIENCE: Duration = Duration::from_secs(5);

/// How an attempt differs from the request as it would first be sent.
#[derive(Default)]
pub(super) struct Adjustments {
    /// Without replayed reasoning and system turns.
    pub(super) cautious: bool,
    pub(super) repairs: Repairs,
}

impl Run<'_> {
    pub(super) async fn call(
        &mut self,
        target: &Target,
        client: &UpstreamClient,
        credential: &Credential,
        adjustments: &Adjustments,
    ) -> Result<Answer, Failure> {
        let endpoint = client.endpoint_for(self.inbound, target);
        self.describe_images_for(target).await;
        let prepared = (self.log.afford_call(self.deadline).await)
            .and_then(|()| self.log.output_cap(self.inbound, target))
            .and_then(|cap| Ok((self.prepare(target, client, credential, adjustments.cautious, cap)?, cap)));
        let (mut prepared, output_cap) = prepared.inspect_err(|failure| self.log.skip(target, failure.clone()))?;
        let stops = match adjustments.repairs.is_empty() {
            true => None,
            false => adjustments.repairs.apply(self.repair_context(output_cap), &mut prepared).map(Box::new),
        };

        let is_silent = self.inbound.streams()
            && self.inbound.may_reason_in_silence(&target.model, &target.info, &*endpoint.dialect);
        let idle = match is_silent && client.idle_timeout == self.policy.idle_timeout {
            true => self.policy.reasoning_idle_timeout,
            false => client.idle_timeout,
        };
        let (patience, awaited) = match self.inbound.streams() {
            true if is_silent => (self.policy.reasoning_first_token_timeout, "first token"),
            true => (self.policy.first_token_timeout, "first token"),
            false => (client.request_timeout, "answer"),
        };
        let patience = self.timeout.unwrap_or(patience);
        let limit = self.deadline.min(Instant::now() + patience);

        client.rotation.used(&client.credentials, credential);
        self.log.begin(target, credential, output_cap);
        let exchanged =
            timeout_at(limit, self.exchange(target, client, endpoint, credential, prepared, stops, idle)).await;
        let mut outcome = exchanged.unwrap_or_else(|_| Err(timed_out(awaited, patience, self.deadline, self.policy)));
        if let Ok(Answer { body: Body::Stream(live), .. }) = &mut outcome
            && let Err(failure) = live.leg.await_content(limit, patience, self.log).await
        {
            outcome = Err(failure);
        }
        self.log.end(outcome.as_ref().err());
        if outcome.as_ref().is_err_and(|failure| client.should_switch_endpoint(endpoint, self.inbound, target, failure))
        {
            self.log.repairing();
            return Box::pin(self.call(target, client, credential, adjustments)).await;
        }
        outcome
    }

    /// Finds what to change so that the target may take a request that it refused, and says whether there is anything.
    pub(super) fn adjust(
        &self,
        target: &Target,
        client: &UpstreamClient,
        credential: &Credential,
        failure: &Failure,
        adjustments: &mut Adjustments,
    ) -> bool {
        let output_cap = self.log.attempts().last().and_then(|attempt| attempt.output_cap);
        let prepare = |cautious| self.prepare(target, client, credential, cautious, output_cap);
        let Ok(sent) = prepare(adjustments.cautious) else { return false };
        let can_amend = failure.kind == FailureKind::Amendable
            && !adjustments.cautious
            && prepare(true).is_ok_and(|cautious| cautious.body != sent.body);
        match adjustments.repairs.extended(self.repair_context(output_cap), sent, failure) {
            // A refused signature is spoken of as thinking, but thinking itself is not at fault.
            Some(repairs) if !(can_amend && repairs.last_changes_reasoning()) => adjustments.repairs = repairs,
            _ if can_amend => adjustments.cautious = true,
            _ => return false,
        }
        true
    }

    /// Whether the request can be put in a form that the target takes.
    pub(super) fn can_be_sent_to(&self, target: &Target) -> bool {
        let can_prepare = |client: &UpstreamClient| {
            client.credentials.iter().any(|credential| self.prepare(target, client, credential, false, None).is_ok())
        };
        target.client().is_ok_and(can_prepare)
    }

    fn repair_context(&self, output_cap: Option<u64>) -> RepairContext<'_> {
        let key = self.log.origin.as_ref().and_then(|origin| origin.caller.key());
        let keeps_limit = output_cap.is_some() || key.is_some_and(|key| key.grant.budget.is_some());
        RepairContext { inbound: self.inbound, caller: self.log.caller, keeps_limit }
    }

    fn prepare(
        &self,
        target: &Target,
        client: &UpstreamClient,
        credential: &Credential,
        cautious: bool,
        output_cap: Option<u64>,
    ) -> Result<Prepared, Failure> {
        let wired = waypost_providers::Target {
            provider: &target.provider.id,
            credential: &credential.label,
            model: &target.model,
            info: &target.info,
            dialect: &client.endpoint_for(self.inbound, target).dialect,
            quirks: &client.quirks,
            extra_body: &client.extra_body,
            cautious,
            memory: &self.memory(),
            output_cap,
        };
        let described = self.described_for(target)?;
        let inbound = described.unwrap_or(self.inbound);
        let rest = self.splice.map(|splice| splice.ask(inbound, &target.info)).transpose()?.flatten();
        let mut prepared = rest.as_ref().unwrap_or(inbound).prepare(&wired)?;
        prepared.changes.extend(described.map(|_| "described:images".into()));
        Ok(prepared)
    }

    /// A stream comes back before its first content.
    #[expect(clippy::too_many_arguments, reason = "they have nothing in common but this call")]
    async fn exchange(
        &mut self,
        target: &Target,
        client: &UpstreamClient,
        endpoint: &Endpoint,
        credential: &Credential,
        prepared: Prepared,
        stops: Option<Box<StopSequences>>,
        idle: Duration,
    ) -> Result<Answer, Failure> {
        if !prepared.batches.is_empty() {
            return Box::pin(self.exchange_batches(client, endpoint, credential, prepared)).await;
        }
        let Prepared { method, path, mut headers, body, changes, reader, .. } = prepared;
        for (name, value) in self.headers {
            headers.append(name, value.clone());
        }
        let (mut reply, secrets) =
            client.send(endpoint, credential, (method, &path), headers, body, self.log.origin.as_ref()).await?;
        self.log.identified(request_id::read(&reply.headers, &secrets));
        if !reply.status.is_success() {
            let mut body = Vec::new();
            timeout(ERROR_PATIENCE, read_up_to(&mut reply, MAX_ERROR_BYTES, &mut body)).await.ok();
            let body = secrets.mask_text(&String::from_utf8_lossy(&body));
            return Err(secrets.mask(reader.failure(reply.status, &reply.headers, body.into())));
        }

        let buffer = ReplyBuffer::new(self.log.memory.clone(), !self.inbound.streams());
        let relay = match stops {
            Some(stops) => stops.apply_to(reader.relay(&reply.headers)),
            None => reader.relay(&reply.headers),
        };
        let mut upstream = Upstream { relay, chunks: Some(reply.body), buffer };
        let mut out = Vec::new();
        if !self.inbound.streams() {
            let read = read_whole(&mut upstream, json_length(&reply.headers), &mut out, self.log).await;
            read.map_err(|failure| secrets.mask(failure))?;
            if upstream.relay.progress().done {
                return Ok(Answer { changes, body: Body::Whole(upstream.buffer.into_body(out)) });
            }
        }
        let limits = Limits { idle, deadline: self.deadline, policy: self.policy.clone() };
        let subject = Subject::of_model(client, &target.model, self.inbound.api());
        let health = (self.failover.health.clone(), subject, self.log.caller);
        let leg = UpstreamStream::new(upstream, out, secrets, limits, health);
        Ok(Answer { changes, body: Body::Stream(ResponseStream::new(leg)) })
    }
}

/// The length of a reply that must be held whole. A file may be streamed through instead.
fn json_length(headers: &HeaderMap) -> Option<usize> {
    let is_json = headers.get(header::CONTENT_TYPE)?.as_bytes().starts_with(b"application/json");
    headers.get(header::CONTENT_LENGTH).filter(|_| is_json)?.to_str().ok()?.parse().ok()
}

/// Reads to the end, or until the relay begins to pass a large file on.
async fn read_whole(
    upstream: &mut Upstream,
    length: Option<usize>,
    out: &mut Vec<u8>,
    log: &mut AttemptLog,
) -> Result<(), Failure> {
    if let Some(length) = length {
        upstream.buffer.reserve(length).await?;
    }
    while let Some(chunk) = upstream.read().await {
        let pushed = upstream.push(&chunk?, out);
        let progress = upstream.relay.progress();
        // What has come must be paid for whatever follows, though the client has none of it yet.
        log.progressed(Progress { committed: false, ..progress });
        pushed?;
        if progress.is_file() {
            log.progressed(progress);
            return Ok(());
        }
    }
    upstream.relay.finish(out)?;
    log.progressed(upstream.relay.progress());
    Ok(())
}
