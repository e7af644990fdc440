//! The Messages error format.

use crate::client_api::errors;
use crate::error::{ApiError, Failure};
use crate::wire::json::{Out, object};
use crate::wire::sse;

pub(super) fn body(error: &ApiError) -> Out<'_> {
    let details = errors::details(error).with("param", Out::Absent);
    let details = match error.status.as_u16() {
        402 => details.with("type", "billing_error"),
        404 => details.with("type", "not_found_error"),
        413 => details.with("type", "request_too_large"),
        504 => details.with("type", "timeout_error"),
        503 | 529 => details.with("type", "overloaded_error"),
        500.. => details.with("type", "api_error"),
        _ => details,
    };
    object! { "type": "error", "error": details }
}

pub(super) fn write_error(error: &ApiError, out: &mut Vec<u8>) {
    sse::write("error", &body(error), out);
}

pub(super) fn overflow_message(failure: &Failure) -> String {
    match failure.prompt_tokens.zip(failure.context_tokens) {
        Some((prompt, limit)) => format!("prompt is too long: {prompt} tokens > {limit} maximum"),
        None => format!("prompt is too long: {}", failure.message),
    }
}
