//! Lower-case phrases that identify failures which the HTTP status alone does not distinguish.

/// Phrases that may be logged in place of a message that contains them.
pub(super) const ALL: [&[&str]; 10] = [
    OVERFLOW,
    NO_CREDIT,
    BAD_CREDENTIAL,
    TOO_LARGE,
    RATE_LIMIT,
    UNKNOWN_MODEL,
    CONTENT_POLICY,
    INCAPABLE,
    OUTPUT_LIMIT,
    &["overloaded", "unavailable", "timeout", "timed out", "blocked", "permission", "not found", "internal"],
];

pub(super) const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "context_window_exceeded",
    "exceed_context_size",
    "too_many_prompt_tokens",
    "maximum context length",
    "max context length",
    "maximum prompt length",
    "maximum model length",
    "context length exceeded",
    "exceeds the context",
    "exceed the context",
    "exceeds context",
    "context window exceeds",
    "available context size",
    "greater than the context length",
    "longer than the model's context",
    "context the overflows",
    "prompt is too long",
    "prompt too long",
    "prompt exceeds",
    "prompt length exceeds",
    "input exceeds the",
    "input length exceeds",
    "input too long",
    "context is too long",
    "context limit exceeded",
    "context window exceeded",
    "exceeds the model's context",
    "input is too long",
    "input tokens exceed",
    "input token count",
    "range of input length",
    "exceeded model token limit",
    "reduce the length of the messages",
    "too many total text bytes",
];

pub(super) const OUTPUT_LIMIT: &[&str] =
    &["max_tokens", "max_completion_tokens", "max_output_tokens", "maxoutputtokens"];

pub(super) const NO_CREDIT: &[&str] = &[
    "insufficient_quota",
    "insufficient credit",
    "insufficient balance",
    "insufficient_balance",
    "insufficient funds",
    "credit balance",
    "out of credits",
    "any credits",
    "available credits",
    "spending limit",
    "key limit exceeded",
    "billing_hard_limit",
    "billing_not_active",
    "billing_error",
    "api usage limits",
    "spend limit",
    "spend_limit",
    "out of extra usage",
    "arrearage",
];

/// A spending cap, which may be reported with the status and the error type of a rate limit.
pub(super) const SPEND_CAP: &[&str] = &["spend_limit_reached", "api usage limits"];

pub(super) const BAD_CREDENTIAL: &[&str] = &[
    "api_key_invalid",
    "invalid_api_key",
    "invalid api key",
    "invalid x-api-key",
    "incorrect api key",
    "api key not valid",
    "api key expired",
    "authentication_error",
    "authentication failed",
    "unauthenticated",
    "security token included in the request",
    "signature we calculated",
    "token_expired",
    "token has expired",
];

pub(super) const RATE_LIMIT: &[&str] =
    &["rate_limit", "rate limit", "rate-limit", "ratelimit", "too many requests", "resource_exhausted", "throttl"];

/// A rate limit or lack of credit that a smaller request would have passed.
pub(super) const TOO_LARGE: &[&str] = &[
    "too large",
    "too_large",
    "must be reduced",
    "reduce your message",
    "fewer max_tokens",
    "can only afford",
    "long context",
];

/// A credential that works, but not for this request.
pub(super) const MISSING_SCOPE: &[&str] = &["missing scope", "insufficient permissions", "insufficient_scope"];

pub(super) const UNKNOWN_MODEL: &[&str] = &[
    "model_not_found",
    "model not found",
    "model not exist",
    "model does not exist",
    "model_not_supported",
    "model_decommissioned",
    "invalid_model",
    "invalid model",
    "unknown model",
    "unknown_model",
    "no such model",
    "not a valid model",
    "model identifier is invalid",
    "on-demand throughput",
    "deploymentnotfound",
    "model is not supported when using",
    "model has been deprecated",
    "model has been retired",
    "model is retired",
    "has been decommissioned",
    "reached the end of its life",
];

pub(super) const CONTENT_POLICY: &[&str] = &[
    "content_policy",
    "content policy",
    "content_filter",
    "content management policy",
    "content filter",
    "responsibleaipolicyviolation",
    "safety system",
    "prohibited_content",
    "data_inspection_failed",
    "inappropriate content",
    "sensitive content",
    "content exists risk",
    "usage policy",
    "usage policies",
    "usage guidelines",
    "moderation",
    "flagged",
];

/// The request is valid, but this model lacks a capability that it needs.
pub(super) const INCAPABLE: &[&str] =
    &["does not support tools", "does not support image", "image input is not supported", "not a multimodal model"];

pub(super) const MISSING_STATE: &[&str] = &["previous_response", "previous response", "item with id"];

/// A feature that another model may have.
pub(super) const UNSUPPORTED: &[&str] = &["not support", "n't support", "unsupported"];

/// Messages with these phrases quote the caller's request, so no other phrase in them can be trusted.
pub(super) const QUOTES_REQUEST: &[&str] = &[
    "invalid value",
    "invalid type",
    "invalid schema",
    "unknown parameter",
    "unsupported parameter",
    "unrecognized request",
    "extra inputs",
    "extra_forbidden",
    "tool_use_failed",
];

pub(super) const SIGNATURE: &[&str] = &[
    "signature",
    "encrypted_content",
    "encrypted content",
    "redacted_thinking",
    "reasoning_details",
    "of type 'reasoning'",
    "'reasoning' item",
    "item with id 'rs_",
];

pub(super) const SYSTEM_TURN: &[&str] =
    &["role \"system\"", "role 'system'", "role `system`", "'user' or 'assistant'", "system message must be"];
