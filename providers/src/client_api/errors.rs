//! OpenAI's error format, which Chat and Responses share, and on which the Messages format builds.

use crate::dialect::{chat, messages, responses};
use crate::error::{ApiError, Failure};
use crate::wire::json::{Json, Out, object};

pub(super) fn openai_body(error: &ApiError) -> Out<'_> {
    object! { "error": details(error) }
}

/// The object under `error`.
pub(super) fn details(error: &ApiError) -> Out<'_> {
    let refusal = error.refusal.as_deref();
    object! {
        "type": match error.status.as_u16() {
            401 => "authentication_error",
            403 => "permission_error",
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        },
        "message": error.message.as_str(),
        "param": Out::from(refusal.and_then(|refusal| refusal.param.as_deref()).or(error.param)).or_null(),
        "code": refusal.and_then(|refusal| refusal.code.as_deref()).unwrap_or(error.code),
        "provider_error": refusal.and_then(|refusal| refusal.details.as_ref()),
        "attempts": error.attempts.as_ref(),
    }
}

pub(super) fn openai_overflow(failure: &Failure) -> String {
    match failure.prompt_tokens.zip(failure.context_tokens) {
        Some((prompt, limit)) => format!(
            "This model's maximum context length is {limit} tokens. However, your messages resulted in {prompt} \
             tokens, which exceeds the context window."
        ),
        None => format!("The input exceeds the context window (maximum context length): {}", failure.message),
    }
}

pub(super) fn is_openai_error(api_mode: &str, body: Json<'_>) -> bool {
    let error = body.get("error");
    // Servers that speak an OpenAI dialect may leave out the error's type.
    let has_type = error.get("type").is_string() || [chat::NAME, responses::NAME].contains(&api_mode);
    api_mode != messages::NAME && error.get("message").is_string() && has_type && !body.get("type").is("error")
}
