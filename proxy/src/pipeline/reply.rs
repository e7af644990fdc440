//! The last stage: passes an answer through the response filters, and settles the call when the answer ends.

use bytes::Bytes;
use futures_util::future::OptionFuture;
use http::{HeaderName, HeaderValue, StatusCode};
use scopeguard::ScopeGuard;
use serde_json::Value;
use std::sync::Arc;
use tokio::runtime::Handle;
use waypost_auth::RateLimits;
use waypost_providers::ApiError;
use waypost_registry::Completed;
use waypost_routing::{Answer, Body, Exhausted};

use super::error::{CallError, StageError};
use super::{call::ModelCall, callbacks::Callbacks, context::RequestContext};
use crate::accounting::record::{CacheResult, Outcome, Record};
use crate::gateway::ShutdownStage;

const PROVIDER: HeaderName = HeaderName::from_static("x-waypost-provider");
const MODEL: HeaderName = HeaderName::from_static("x-waypost-model");
const SOURCE: HeaderName = HeaderName::from_static("x-waypost-source");
pub(crate) const ATTEMPTS: HeaderName = HeaderName::from_static("x-waypost-attempts");
pub(crate) const CHANGED: HeaderName = HeaderName::from_static("x-waypost-changed");
pub(crate) const CACHE: HeaderName = HeaderName::from_static("x-waypost-cache");
pub(crate) const COST: HeaderName = HeaderName::from_static("x-waypost-cost-usd");
const PROVIDER_REQUEST_ID: HeaderName = HeaderName::from_static("x-waypost-provider-request-id");
/// Room for all of these and the rate-limit headers, so that the list is allocated once.
const HEADERS_CAPACITY: usize = 15;

type Parts = (Box<ModelCall>, Body);

/// An answer on its way to whoever asked. If a stream is dropped before its end, it is still read for its usage.
pub(crate) struct Reply(ScopeGuard<Parts, fn(Parts)>);

impl Reply {
    /// A whole answer or an error settles the call here. A stream settles it at its last events.
    pub(super) async fn new(mut call: Box<ModelCall>, outcome: Result<Answer, StageError>) -> Result<Self, CallError> {
        let Answer { changes, mut body } = match outcome {
            Ok(answer) => answer,
            Err(StageError::Refused(refusal)) => return Err(call.refuse(*refusal)),
            Err(StageError::Exhausted(exhausted)) => {
                let Exhausted { error, native_body, is_retryable } = *exhausted;
                return Err(call.fail(CallError { native_body, is_retryable, ..error.into() }).await);
            }
        };
        OptionFuture::from(call.callbacks.as_deref().map(Callbacks::forget_described)).await;
        (call.record.status, call.record.changes) = (Some(StatusCode::OK), changes);
        match &mut body {
            Body::Stream(_) => call.record.first_token = Some(call.record.started.elapsed()),
            Body::Whole(bytes) => {
                match call.filter(std::mem::take(bytes), true) {
                    Ok(filtered) => *bytes = filtered,
                    Err(error) => return Err(call.fail(error.into()).await),
                }
                let is_cached = matches!(call.record.cache, CacheResult::Hit(_));
                OptionFuture::from(call.settle(if is_cached { Outcome::Cached } else { Outcome::Answered })).await;
            }
        }
        Ok(Self(scopeguard::guard((call, body), read_usage_in_background)))
    }

    pub(crate) fn context(&self) -> &Arc<RequestContext> {
        &self.0.0.context
    }

    pub(crate) fn record(&self) -> &Record {
        &self.0.0.record
    }

    pub(crate) fn headers(&self) -> Vec<(HeaderName, HeaderValue)> {
        self.0.0.headers()
    }

    /// The body, unless it is a stream.
    pub(crate) fn whole(&self) -> Option<&Bytes> {
        if let Body::Whole(bytes) = &self.0.1 { Some(bytes) } else { None }
    }

    pub(crate) fn replace_body(&mut self, bytes: Bytes) {
        self.0.1 = Body::Whole(bytes);
    }

    /// Returns the next whole events of a stream, or all of a whole body.
    ///
    /// The call is settled before its last events are returned, so that the client's next request sees its cost.
    pub(crate) async fn next(&mut self) -> Option<Bytes> {
        let (call, stream) = match &mut *self.0 {
            (call, Body::Stream(stream)) => (call, stream),
            (_, Body::Whole(bytes)) => return Some(std::mem::take(bytes)).filter(|bytes| !bytes.is_empty()),
        };
        loop {
            let events = stream.next(&mut call.record.log).await;
            if call.is_settled {
                return events;
            }
            stream.changes().iter().for_each(|change| call.record.add_change(change));
            let events = call.filter(events.unwrap_or_default(), stream.ending().is_some()).unwrap_or_else(|error| {
                stream.abort(error);
                Bytes::new()
            });
            if let Some(ending) = stream.ending() {
                call.record.error_code = ending.err().map(|error| error.code);
                OptionFuture::from(call.settle(if ending.is_ok() { Outcome::Answered } else { Outcome::Broken })).await;
            }
            if !events.is_empty() {
                return Some(events);
            }
        }
    }

    /// Fails if the stream has broken.
    pub(crate) fn check(&self) -> Result<(), ApiError> {
        let Body::Stream(stream) = &self.0.1 else { return Ok(()) };
        stream.ending().unwrap_or(Ok(())).map_err(ApiError::clone)
    }

    /// Adds who answered, and the usage and cost, to the answer's `body`.
    pub(crate) fn completed(&self, body: Value) -> Completed {
        let record = self.record();
        let (provider, model) =
            record.target().map(|it| (it.provider.id.clone(), it.model.clone())).unwrap_or_default();
        Completed { body, provider, model, usage: record.bill.usage, cost: record.bill.cost }
    }
}

fn read_usage_in_background((mut call, body): Parts) {
    let gateway = &call.context.gateway;
    if let Body::Stream(mut stream) = body
        && stream.awaits_usage()
        && !gateway.has_reached(ShutdownStage::CutOff)
        && let Ok(runtime) = Handle::try_current()
        && let Ok(permit) = gateway.abandoned_streams.clone().try_acquire_owned()
    {
        let mut closing = gateway.closing.subscribe();
        stream.free_slot(&mut call.record.log);
        runtime.spawn(async move {
            tokio::select! {
                biased;
                () = stream.read_usage(&mut call.record.log) => {}
                _ = closing.wait_for(|is_closing| *is_closing) => {}
            }
            drop((call, permit));
        });
    }
}

impl ModelCall {
    async fn fail(mut self: Box<Self>, failure: CallError) -> CallError {
        self.record.status = Some(failure.error.status);
        OptionFuture::from(self.settle(Outcome::Failed)).await;
        CallError { headers: self.headers(), ..failure }
    }

    fn filter(&mut self, bytes: Bytes, is_last: bool) -> Result<Bytes, ApiError> {
        // The reply had parts, such as citations, that the client's dialect can't express.
        if self.record.log.attempts().last().is_some_and(|attempt| attempt.progress.skipped > 0) {
            self.record.add_change("dropped:reply_parts");
        }
        self.filters.apply(bytes, is_last, &self.record)
    }

    /// Says who answered and after how many calls, what was changed, what it cost, and the key's rate limits.
    fn headers(&self) -> Vec<(HeaderName, HeaderValue)> {
        let (record, mut headers) = (&self.record, Vec::with_capacity(HEADERS_CAPACITY));
        let mut add = |name, value: Option<HeaderValue>| headers.extend(value.map(|value| (name, value)));
        let text = |text: &str| HeaderValue::from_bytes(text.as_bytes()).ok();
        add(PROVIDER, record.target().and_then(|target| text(&target.provider.id)));
        add(MODEL, record.target().and_then(|target| text(&target.model)));
        add(ATTEMPTS, Some(record.log.calls().into()));
        add(CHANGED, record.changed().and_then(|changed| text(&changed)));
        add(PROVIDER_REQUEST_ID, record.provider_request_id().and_then(text));
        add(CACHE, record.cache.name().map(HeaderValue::from_static));
        // A stream's headers leave before its cost is known.
        add(COST, record.bill.cost.filter(|_| self.is_settled).and_then(|cost| cost.usd().to_string().try_into().ok()));
        add(SOURCE, record.source.map(|source| HeaderValue::from_static(source.name())));
        if let Some(name) = record.api.request_id_header() {
            add(name, record.provider_request_id().and_then(text).or_else(|| Some(record.id.clone())));
        }
        headers.extend(self.rate_limits.iter().flat_map(RateLimits::headers));
        headers
    }
}
