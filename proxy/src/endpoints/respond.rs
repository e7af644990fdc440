//! Building responses.

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use serde_json::Value;
use waypost_auth::RateLimits;
use waypost_providers::{Api, ApiError};
use waypost_routing::Exhausted;

use crate::pipeline::Refused;

pub(crate) const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
/// The OpenAI and Anthropic SDKs obey this over the status.
pub(crate) const SHOULD_RETRY: HeaderName = HeaderName::from_static("x-should-retry");

pub(crate) fn json(body: &Value) -> Response {
    json_bytes(body.to_string())
}

pub(crate) fn json_bytes(body: impl Into<Body>) -> Response {
    with_type("application/json", body.into())
}

pub(crate) fn events(body: Body) -> Response {
    let mut response = with_type("text/event-stream", body);
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    // Or nginx in front of us would hold the events back.
    response.headers_mut().insert(HeaderName::from_static("x-accel-buffering"), HeaderValue::from_static("no"));
    response
}

pub(crate) fn error(api: Api, error: &ApiError) -> Response {
    failed(error, api.error_body(error), error.retry_after.is_some() && error.status.is_server_error())
}

pub(crate) fn refused(api: Api, refused: &Refused) -> Response {
    let mut response = error(api, &refused.error);
    response.headers_mut().extend(refused.rate_limits.iter().flat_map(RateLimits::headers));
    response
}

pub(crate) fn exhausted(api: Api, exhausted: Exhausted) -> Response {
    let body = exhausted.native_body.unwrap_or_else(|| api.error_body(&exhausted.error));
    failed(&exhausted.error, body, exhausted.worth_retrying)
}

fn failed(error: &ApiError, body: impl Into<Body>, worth_retrying: bool) -> Response {
    let mut response = json_bytes(body);
    *response.status_mut() = error.status;
    let headers = response.headers_mut();
    if let Some(wait) = error.retry_after {
        headers.insert(header::RETRY_AFTER, wait.as_secs().saturating_add((wait.subsec_nanos() > 0).into()).into());
    }
    if (error.status.is_server_error() || error.status == StatusCode::PAYMENT_REQUIRED) && !worth_retrying {
        headers.insert(SHOULD_RETRY, HeaderValue::from_static("false"));
    }
    if error.status == StatusCode::UNAUTHORIZED {
        headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

pub(crate) fn preflight(asked: &HeaderMap) -> Response {
    let mut headers = HeaderMap::new();
    headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, PUT, PATCH, DELETE"));
    headers.insert(header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
    if let Some(names) = asked.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    (StatusCode::NO_CONTENT, headers).into_response()
}

/// What every response carries.
pub(crate) fn stamp(headers: &mut HeaderMap, id: HeaderValue, allowed_origin: Option<HeaderValue>) {
    headers.insert(REQUEST_ID, id);
    if let Some(origin) = allowed_origin {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
        headers.insert(header::VARY, HeaderValue::from_static("origin"));
    }
}

fn with_type(content_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().reserve(8);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
