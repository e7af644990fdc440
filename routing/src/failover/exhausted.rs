//! Builds the error for a request that no target answered. Its status tells an SDK whether to retry.

use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use waypost_providers::{Api, ApiError, Failure, FailureKind, FailureKind::*, RefusalCause};

use crate::{failover::log::AttemptLog, upstream::memory_budget::overloaded};

const SHORTEST_RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Exhausted {
    pub error: ApiError,
    /// The provider's own error body, where the fault is the caller's and the dialect is the same.
    pub native_body: Option<Bytes>,
    /// Whether a retry of the same request could succeed.
    pub is_retryable: bool,
}

impl Exhausted {
    pub(super) fn new(api: Api, log: &mut AttemptLog) -> Self {
        let unrepaired = log.attempts().iter().filter(|attempt| !attempt.was_repaired);
        let failures: Vec<&Failure> = unrepaired.filter_map(|attempt| attempt.failure.as_ref()).collect();
        let last = |kinds: &[FailureKind]| failures.iter().copied().rfind(|failure| kinds.contains(&failure.kind));
        // Targets that could never serve the request are ignored when checking that all failed alike.
        let only = |kinds: &[FailureKind]| {
            let is_option = |failure: &&&Failure| !matches!(failure.kind, Unsupported | Unconfigured | AtCapacity);
            last(kinds).filter(|_| failures.iter().filter(is_option).all(|failure| kinds.contains(&failure.kind)))
        };
        let summary = |status, code| ApiError::new(status, code, format!("No target answered: {log}"));
        let mut is_retryable = last(&[Transient, RateLimited, Unreachable, Timeout, AtCapacity, OutOfMemory]).is_some();

        let (mut native_body, mut returned) = (None, None);
        let mut error = if let Some(error) = log.quota_error.as_deref() {
            is_retryable = error.status != StatusCode::PAYMENT_REQUIRED;
            error.clone()
        } else if let Some(over_budget) = log.over_budget.as_deref().filter(|_| only(&[Unsupported]).is_some()) {
            over_budget.clone()
        } else if let Some((at, refusal)) = refusal_to_return(log, is_retryable) {
            (native_body, returned) = (refusal.native_body.clone(), Some(at));
            let status = refusal.status.filter(StatusCode::is_client_error).unwrap_or(StatusCode::BAD_REQUEST);
            ApiError { refusal: refusal.refusal.clone(), ..ApiError::new(status, "invalid_request", &refusal.message) }
        } else if let Some(overflow) = last(&[Overflow]) {
            ApiError::overflow(api, overflow)
        } else if last(&[OutOfMemory]).is_some() {
            overloaded(&format!("No target answered: {log}"), "max_buffered_bytes")
        } else if let Some(room_in) = log.room_in.or(only(&[AtCapacity]).map(|_| Duration::ZERO)) {
            let message = format!("No target has room within `routing.queue_timeout`: {log}");
            let error = ApiError::new(StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded", message);
            ApiError { retry_after: Some(room_in.max(SHORTEST_RETRY_AFTER)), ..error }
        } else if only(&[RateLimited]).is_some() {
            let mut error = summary(StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded");
            error.retry_after = Some(soonest_free(log).max(SHORTEST_RETRY_AFTER));
            error
        } else if only(&[BadCredential]).is_some() && refused_only_callers_token(log) {
            // A client that gets a 401 renews its token, or asks its user to log in.
            summary(StatusCode::UNAUTHORIZED, "invalid_api_key")
        } else if only(&[UnknownModel]).is_some() {
            summary(StatusCode::NOT_FOUND, "model_not_found")
        } else if only(&[Timeout]).is_some() {
            summary(StatusCode::GATEWAY_TIMEOUT, "upstream_timeout")
        } else if only(&[Unsupported]).is_some() {
            summary(StatusCode::BAD_REQUEST, "unsupported_request")
        } else if only(&[Unconfigured]).is_some() {
            summary(StatusCode::SERVICE_UNAVAILABLE, "provider_not_configured")
        } else {
            ApiError {
                retry_after: shortest_retry_after(log),
                ..summary(StatusCode::BAD_GATEWAY, "all_targets_failed")
            }
        };
        error.attempts = Some(log.to_json());
        is_retryable &= error.status != StatusCode::BAD_REQUEST;
        log.returned = returned;
        Self { is_retryable, error, native_body }
    }
}

/// The first refusal. A final content-policy refusal wins over it, and so does an overflow that the client can fix.
fn refusal_to_return(log: &AttemptLog, met_outage: bool) -> Option<(usize, &Failure)> {
    let refusals = || log.refusals().map(|(at, _, failure)| (at, failure));
    let is_last = |at| at + 1 == log.attempts().len();
    let by_policy = refusals().find(|(at, failure)| is_last(*at) && failure.cause() == RefusalCause::ContentPolicy);
    let overflow = log.attempts().iter().position(|it| it.failure.as_ref().is_some_and(|it| it.kind == Overflow));
    // If we altered the request and a model could not support it, another target's outage is the better error.
    let first = refusals().find(|(at, failure)| {
        let is_verdict = !met_outage || failure.kind == Invalid || failure.cause() != RefusalCause::Incapable;
        is_verdict && overflow.is_none_or(|overflow| *at < overflow && failure.kind == Invalid)
    });
    by_policy.or(first)
}

fn refused_only_callers_token(log: &AttemptLog) -> bool {
    let mut refused = log.attempts().iter().filter(|it| it.failure.as_ref().is_some_and(|it| it.kind == BadCredential));
    refused.all(|attempt| attempt.target.is_passthrough())
}

/// The time left of the shortest `Retry-After` that a provider sent, and at least a second.
fn shortest_retry_after(log: &AttemptLog) -> Option<Duration> {
    let waits = log.attempts().iter().filter(|attempt| attempt.was_called()).filter_map(|attempt| {
        let failure = attempt.failure.as_ref().filter(|failure| matches!(failure.kind, Transient | RateLimited))?;
        let waited = attempt.started.elapsed().saturating_sub(attempt.elapsed.unwrap_or_default());
        failure.retry_after?.checked_sub(waited)
    });
    waits.min().map(|wait| wait.max(SHORTEST_RETRY_AFTER))
}

/// The time until a rate-limited credential is free. Only each credential's latest attempt counts.
fn soonest_free(log: &AttemptLog) -> Duration {
    let attempts = log.attempts();
    let waits = attempts.iter().enumerate().filter_map(|(at, attempt)| {
        let failure = attempt.failure.as_ref().filter(|failure| failure.kind == RateLimited)?;
        let superseded = attempts[at + 1..].iter().any(|later| {
            later.target.is_same(&attempt.target) && (later.credential == attempt.credential || !attempt.was_called())
        });
        let waited = attempt.started.elapsed().saturating_sub(attempt.elapsed.unwrap_or_default());
        (!superseded).then(|| failure.retry_after.unwrap_or_default().saturating_sub(waited))
    });
    waits.min().unwrap_or_default()
}
