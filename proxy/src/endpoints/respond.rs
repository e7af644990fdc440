//! Builds HTTP responses. The result of a model call becomes one in [`outcome`] or [`media`].

use axum::{body::Body, response::Response};
use http::{HeaderName, HeaderValue, StatusCode, header};
use serde_json::Value;
use waypost_providers::Api;

use super::stream;
use crate::pipeline::error::{CallError, SHOULD_RETRY};
use crate::pipeline::output::{Output, OutputBody};
use crate::pipeline::{context::RequestContext, reply::Reply};

const JSON: &str = "application/json";

pub(super) fn outcome(api: Api, context: &RequestContext, outcome: Result<Output, CallError>) -> Response {
    let Output { headers, body } = match outcome {
        Ok(output) => output,
        Err(failure) => return error(api, failure),
    };
    let mut response = match body {
        OutputBody::Json(bytes) => json_bytes(bytes),
        OutputBody::Events(all) => events(stream::body(api, context, all)),
    };
    response.headers_mut().extend(headers);
    response
}

pub(super) fn media(api: Api, outcome: Result<Reply, CallError>) -> Response {
    let reply = match outcome {
        Ok(reply) => reply,
        Err(failure) => return error(api, failure),
    };
    let (headers, whole) = (reply.headers(), reply.whole().cloned());
    let content_type = reply.record().log.outcome().and_then(|attempt| attempt.progress.content_type);
    let body = whole.map_or_else(|| stream::file(reply), Body::from);
    let mut response = with_type(content_type.unwrap_or("application/octet-stream"), body);
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response.headers_mut().extend(headers);
    response
}

/// An error in the client's dialect, with the headers that tell its SDK whether and when to retry.
pub(super) fn error(api: Api, failure: impl Into<CallError>) -> Response {
    let CallError { error, native_body, is_retryable, headers: more } = failure.into();
    let mut response = with_type(JSON, native_body.unwrap_or_else(|| api.error_body(&error)).into());
    *response.status_mut() = error.status;
    let headers = response.headers_mut();
    if let Some(wait) = error.retry_after {
        headers.insert(header::RETRY_AFTER, wait.as_secs().saturating_add((wait.subsec_nanos() > 0).into()).into());
    }
    if error.status == StatusCode::UNAUTHORIZED {
        headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    headers.extend(more);
    if (error.status.is_server_error() || error.status == StatusCode::PAYMENT_REQUIRED) && !is_retryable {
        headers.insert(SHOULD_RETRY, HeaderValue::from_static("false"));
    }
    response
}

pub(super) fn json(body: &Value) -> Response {
    json_bytes(body.to_string())
}

pub(super) fn json_bytes(body: impl Into<Body>) -> Response {
    with_type(JSON, body.into())
}

pub(super) fn events(body: Body) -> Response {
    let mut response = with_type("text/event-stream", body);
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    // Without this, an nginx in front of us would buffer the events.
    response.headers_mut().insert(HeaderName::from_static("x-accel-buffering"), HeaderValue::from_static("no"));
    response
}

fn with_type(content_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().reserve(20);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
