//! Walking again, for the rest of an answer that broke off.

use std::{borrow::Cow, time::Duration};

use http::HeaderMap;
use tokio::time::Instant;
use waypost_config::RoutingSettings;
use waypost_providers::{Inbound, RefusalCause, Splice, sse};

use crate::{
    failover::{Answer, Body, Description, Failover, Run, log::AttemptLog, response_stream::ResponseStream},
    plan::Target,
};

/// A walk, put away. It keeps the request for as long as the stream lasts.
pub(super) struct Resume {
    pub(super) splice: Splice,
    pub(super) changes: Vec<Cow<'static, str>>,
    failover: Failover,
    policy: RoutingSettings,
    timeout: Option<Duration>,
    content_policy_fallback: bool,
    inbound: Inbound,
    headers: HeaderMap,
    pins: Vec<u64>,
    described: Option<Description>,
    deadline: Instant,
    targets: Vec<Target>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Obstacle {
    #[error("another model can't go on from a refusal, audio or a tool that the provider ran")]
    Content,
    #[error("too many requests are being retried at once")]
    Budget,
    #[error("the key may make no other call ({0})")]
    Denied(String),
    #[error("no target could finish it within the request's limits")]
    Exhausted,
}

impl Resume {
    /// `None` for a request whose answers can't be joined.
    pub(super) fn of(walk: Run<'_>, targets: &[Target]) -> Option<Box<Self>> {
        Some(Box::new(Self {
            splice: Splice::new(walk.inbound, &walk.memory())?,
            changes: Vec::new(),
            failover: walk.failover.clone(),
            policy: walk.policy.clone(),
            timeout: walk.timeout,
            content_policy_fallback: walk.content_policy_fallback,
            inbound: walk.inbound.clone(),
            headers: walk.headers.clone(),
            pins: walk.pins.to_vec(),
            described: walk.described,
            deadline: walk.deadline,
            targets: targets.to_vec(),
        }))
    }

    pub(super) async fn next_leg(
        &mut self,
        log: &mut AttemptLog,
        out: &mut Vec<u8>,
    ) -> Result<Box<ResponseStream>, Obstacle> {
        let failure = log.attempts().last().and_then(|attempt| attempt.failure.as_ref());
        let is_blocked = failure.is_some_and(|failure| failure.cause() == RefusalCause::ContentPolicy);
        if !self.splice.can_be_joined() || (is_blocked && !self.content_policy_fallback) {
            return Err(Obstacle::Content);
        }
        let targets = self.order(log);
        let mut walk = Run {
            timeout: self.timeout,
            content_policy_fallback: self.content_policy_fallback,
            pins: &self.pins,
            described: self.described.clone(),
            deadline: self.deadline,
            splice: Some(&self.splice),
            ..Run::new(&self.failover, &self.policy, &self.inbound, &self.headers, log)
        };
        if targets.is_empty() || !walk.may_call(0) {
            return Err(Obstacle::Exhausted);
        }
        if !self.failover.retries.withdraw(walk.log.caller) {
            return Err(Obstacle::Budget);
        }
        let answer = walk.run(&targets).await;
        drop(walk);
        let Some((Answer { changes, body: Body::Stream(live) }, answered)) = answer.zip(log.attempts().last()) else {
            return Err(log.denial.as_ref().map_or(Obstacle::Exhausted, |it| Obstacle::Denied(it.message.clone())));
        };
        let Target { provider, model, info, .. } = &answered.target;
        self.splice.join(&self.inbound, info);
        self.changes = changes.into_iter().chain(["resumed".into()]).collect();
        let (provider, calls) = (&provider.id, log.calls());
        let route = format!("x-waypost-provider={provider} x-waypost-model={model} x-waypost-attempts={calls}");
        sse::comment(&format!("resumed {route}"), out);
        Ok(live)
    }

    /// The targets after the one that broke come first, and it comes last, while it has retries left.
    fn order(&self, log: &AttemptLog) -> Vec<Target> {
        let broken = || log.attempts().iter().filter(|attempt| attempt.broke()).map(|attempt| &attempt.target);
        let at = broken().next_back().and_then(|last| self.targets.iter().position(|target| target.is_same(last)));
        let (before, after) = self.targets.split_at(at.map_or(0, |at| at + 1));
        let has_retries =
            |target: &&Target| broken().filter(|it| it.is_same(target)).count() <= self.policy.retries as usize;
        after.iter().chain(before).filter(has_retries).cloned().collect()
    }
}
