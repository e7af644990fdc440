//! Resumes a stream that broke after its first content, by asking another target for the rest of the answer.

use std::borrow::Cow;

use tokio::time::Instant;
use waypost_providers::{RefusalCause, StreamResumer, sse};

use super::{Answer, Body, Failover, FailoverInput, Run, log::AttemptLog, response_stream::ResponseStream};
use crate::plan::Target;

/// What is needed to run the failover again. It keeps the request in memory for as long as the stream lasts.
pub(super) struct Resume {
    pub(super) resumer: StreamResumer,
    pub(super) changes: Vec<Cow<'static, str>>,
    failover: Failover,
    input: FailoverInput,
    deadline: Instant,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ResumeError {
    #[error("another model can't go on from a refusal, audio or a tool that the provider ran")]
    Content,
    #[error("too many requests are being retried at once")]
    RetryBudget,
    #[error("the key may make no other call ({0})")]
    Quota(String),
    #[error("no target could finish it within the request's limits")]
    Exhausted,
}

impl Resume {
    /// Returns `None` for a request whose answers can't be joined, such as one with several choices.
    pub(super) fn of(run: Run<'_>) -> Option<Box<Self>> {
        let (resumer, deadline) = (StreamResumer::new(&run.input.inbound, &run.memory())?, run.deadline);
        Some(Box::new(Self {
            resumer,
            changes: Vec::new(),
            failover: run.failover.clone(),
            input: run.input.clone(),
            deadline,
        }))
    }

    /// Returns the stream of the rest, and writes a comment that names its target to `out`.
    pub(super) async fn run(
        &mut self,
        log: &mut AttemptLog,
        out: &mut Vec<u8>,
    ) -> Result<Box<ResponseStream>, ResumeError> {
        let failure = log.attempts().last().and_then(|attempt| attempt.failure.as_ref());
        let is_blocked = failure.is_some_and(|failure| failure.cause() == RefusalCause::ContentPolicy);
        if !self.resumer.can_resume() || (is_blocked && !self.input.plan.route.content_policy_fallback) {
            return Err(ResumeError::Content);
        }
        let (targets, resumer) = (self.order(log), Some(&self.resumer));
        let run = Run { failover: &self.failover, input: &self.input, resumer, deadline: self.deadline };
        if targets.is_empty() || !run.may_call(0, log) {
            return Err(ResumeError::Exhausted);
        }
        if !self.failover.retries.withdraw(self.input.caller_hash) {
            return Err(ResumeError::RetryBudget);
        }
        let answer = run.try_targets(&targets, log).await;
        let Some((Answer { changes, body: Body::Stream(rest) }, answered)) = answer.zip(log.attempts().last()) else {
            let quota_error = log.quota_error.as_ref();
            return Err(quota_error.map_or(ResumeError::Exhausted, |error| ResumeError::Quota(error.message.clone())));
        };
        let Target { provider, model, info, .. } = &answered.target;
        self.resumer.start_attempt(&self.input.inbound, info);
        self.changes = changes.into_iter().chain(["resumed".into()]).collect();
        let (provider, calls) = (&provider.id, log.calls());
        let route = format!("x-waypost-provider={provider} x-waypost-model={model} x-waypost-attempts={calls}");
        sse::comment(&format!("resumed {route}"), out);
        Ok(rest)
    }

    /// Starts after the target that broke, and wraps round to it. A target that has used up its retries is left out.
    fn order(&self, log: &AttemptLog) -> Vec<Target> {
        let FailoverInput { plan, policy, .. } = &self.input;
        let broken = || log.attempts().iter().filter(|attempt| attempt.broke()).map(|attempt| &attempt.target);
        let at = broken().next_back().and_then(|last| plan.targets.iter().position(|target| target.is_same(last)));
        let (before, after) = plan.targets.split_at(at.map_or(0, |at| at + 1));
        let has_retries =
            |target: &&Target| broken().filter(|it| it.is_same(target)).count() <= policy.retries as usize;
        after.iter().chain(before).filter(has_retries).cloned().collect()
    }
}
