//! Classifies a provider's error as a [`Failure`]. `ReplyReader::failure` may then correct the kind for the call.
//!
//! The HTTP status decides wherever it is unambiguous. Otherwise the body is searched for known phrases.

mod allowance;
mod error_body;
mod phrases;
mod wait;

use http::{HeaderMap, StatusCode};
use jiff::Timestamp;

pub use self::allowance::{Allowance, allowances};
use self::error_body::ErrorBody;
use crate::error::{Failure, FailureKind, FailureScope, RefusalCause, RefusalDetail};

/// Optional parts that an attempt included. A retry with plain history leaves out the signatures and the system turns.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct OptionalParts {
    pub usage_option: bool,
    pub signatures: bool,
    pub system_turns: bool,
}

impl OptionalParts {
    /// A translation is assumed to include them all. If that is wrong, it costs only one more refused attempt.
    pub(crate) const TRANSLATED: Self = Self { usage_option: true, signatures: true, system_turns: true };
}

/// Classifies any non-2xx reply, or an error event in a stream that corresponds to an HTTP status.
pub fn refusal(status: StatusCode, headers: &HeaderMap, body: &str) -> Failure {
    refusal_of(OptionalParts::default(), status, headers, body)
}

pub(crate) fn refusal_of(sent: OptionalParts, status: StatusCode, headers: &HeaderMap, body: &str) -> Failure {
    let error_body = ErrorBody::read(body);
    let blames_history = (sent.signatures && error_body.mentions(phrases::SIGNATURE))
        || (sent.system_turns && error_body.mentions(phrases::SYSTEM_TURN));
    let kind = match kind(status.as_u16(), &error_body) {
        FailureKind::Invalid if blames_history => FailureKind::InvalidHistory,
        kind => kind,
    };
    let refusal = kind.is_refusal().then(|| {
        let details = error_body.raw.as_deref().and_then(|raw| serde_json::from_str(raw).ok());
        let (code, param) = (error_body.code.clone(), error_body.param.clone());
        Box::new(RefusalDetail { cause: cause(status, &error_body), code, param, details })
    });
    let mut failure =
        Failure { status: Some(status), refusal, ..build_failure(kind, status.as_u16(), headers, error_body) };
    if failure.message.is_empty() {
        (failure.message, failure.diagnosis) = (format!("the provider answered {status}"), None);
    }
    failure
}

fn cause(status: StatusCode, error_body: &ErrorBody) -> RefusalCause {
    let is_incapable = error_body.mentions(phrases::INCAPABLE) || error_body.mentions(phrases::UNSUPPORTED);
    match status {
        _ if is_content_policy(error_body) => RefusalCause::ContentPolicy,
        StatusCode::NOT_FOUND => RefusalCause::MissingState,
        _ if is_incapable => RefusalCause::Incapable,
        _ => RefusalCause::Unknown,
    }
}

fn is_content_policy(error_body: &ErrorBody) -> bool {
    error_body.mentions(phrases::CONTENT_POLICY) && !error_body.mentions(phrases::QUOTES_REQUEST)
}

/// Classifies an error inside a 2xx reply. It counts as transient unless it is clearly something else.
pub fn inside_success(body: &str) -> Failure {
    let error_body = ErrorBody::read(body);
    let kind = match error_body.status {
        Some(status @ (401 | 402 | 429)) => kind(status, &error_body),
        None | Some(400 | 403) if is_content_policy(&error_body) => FailureKind::Invalid,
        _ => kind_from_text(&error_body).unwrap_or(FailureKind::Transient),
    };
    let (cause, code) = (RefusalCause::ContentPolicy, error_body.code.clone());
    let refusal = (kind == FailureKind::Invalid).then(|| Box::new(RefusalDetail { cause, code, ..Default::default() }));
    let mut failure =
        Failure { refusal, ..build_failure(kind, error_body.status.unwrap_or(200), &HeaderMap::new(), error_body) };
    if failure.message.is_empty() {
        failure.message = "the provider reported an error".into();
    }
    failure
}

/// Classifies a successful reply that holds no answer. Some providers report errors that way, in fields of their own.
pub fn no_answer(body: &str) -> Failure {
    let stated = ErrorBody::stated(body).is_some();
    if stated { inside_success(body) } else { Failure::transient("the provider's reply holds no answer") }
}

fn kind(status: u16, error_body: &ErrorBody) -> FailureKind {
    use FailureKind::*;
    match status {
        ..=399 | 407 | 508 => Unreachable,
        401 if error_body.mentions(phrases::MISSING_SCOPE) => Forbidden,
        401 => BadCredential,
        402 => NoCredit,
        429 if error_body.mentions(phrases::SPEND_CAP) => NoCredit,
        429 if error_body.mentions(phrases::NO_CREDIT) && !error_body.mentions(&["rate_limit"]) => NoCredit,
        429 => RateLimited,
        500 if is_overflow(error_body) => Overflow,
        408 | 500.. => Transient,
        404 if error_body.mentions(phrases::MISSING_STATE) => Invalid,
        404 => UnknownModel,
        _ => kind_from_text(error_body).unwrap_or_else(|| match status {
            403 if error_body.mentions(phrases::CONTENT_POLICY) => Invalid,
            403 => Forbidden,
            _ if error_body.mentions(phrases::UNKNOWN_MODEL) => UnknownModel,
            _ if error_body.mentions(phrases::INCAPABLE) => InvalidHere,
            _ => Invalid,
        }),
    }
}

/// The kind of failure that the message alone identifies, whatever the status.
fn kind_from_text(error_body: &ErrorBody) -> Option<FailureKind> {
    // A message that quotes the request is ignored, or a caller's own text could get a credential disabled.
    if error_body.mentions(phrases::QUOTES_REQUEST) && !is_overflow(error_body) {
        return None;
    }
    [
        (error_body.mentions(phrases::NO_CREDIT), FailureKind::NoCredit),
        (error_body.mentions(phrases::BAD_CREDENTIAL), FailureKind::BadCredential),
        (error_body.mentions(phrases::RATE_LIMIT), FailureKind::RateLimited),
        (is_overflow(error_body), FailureKind::Overflow),
    ]
    .into_iter()
    .find_map(|(matches, kind)| matches.then_some(kind))
}

/// An output limit that is too high is not a context overflow, because a shorter prompt would not fix it.
fn is_overflow(error_body: &ErrorBody) -> bool {
    let blames_output =
        error_body.mentions(phrases::OUTPUT_LIMIT) && !error_body.mentions(&["context_length_exceeded"]);
    let output = ["in the completion", "in the output", "output tokens"].into_iter().find_map(|phrase| {
        error_body.message.split_once(phrase)?.0.split_whitespace().next_back()?.parse::<u32>().ok()
    });
    let output_fills_context =
        output.zip(token_counts(&error_body.message).1).is_some_and(|(output, limit)| output >= limit);
    error_body.mentions(phrases::OVERFLOW) && !blames_output && !output_fills_context
}

fn scope(kind: FailureKind, status: u16, error_body: &ErrorBody) -> FailureScope {
    let is_limit = matches!(kind, FailureKind::RateLimited | FailureKind::NoCredit);
    match status {
        _ if is_limit && error_body.mentions(phrases::TOO_LARGE) => FailureScope::Request,
        // CDNs use the 52x statuses for an origin that is down or overloaded.
        429 | 503 | 521..=523 | 529 => FailureScope::Target,
        // A non-JSON 502 is a load balancer with no backend. An aggregator's is JSON, and may wrap any failure.
        502 if error_body.is_page => FailureScope::Target,
        _ => FailureScope::Unclear,
    }
}

fn build_failure(kind: FailureKind, status: u16, headers: &HeaderMap, error_body: ErrorBody) -> Failure {
    let now = Timestamp::now();
    let reset = || (kind == FailureKind::RateLimited).then(|| wait::until_reset(headers, now)).flatten();
    let retry_after = wait::stated(headers, &error_body, now).or_else(reset);
    let (prompt_tokens, context_tokens) =
        if kind == FailureKind::Overflow { token_counts(&error_body.message) } else { (None, None) };
    let (scope, diagnosis) = (scope(kind, status, &error_body), error_body.diagnosis());
    let failure = Failure::new(kind, error_body.message).logged_as(diagnosis);
    Failure { scope, retry_after, prompt_tokens, context_tokens, ..failure }
}

/// Extracts the prompt size and the context size. Of a message's first two counts, the prompt is the larger.
fn token_counts(message: &str) -> (Option<u32>, Option<u32>) {
    if message.contains("bytes") || message.contains(" by ") {
        return (None, None);
    }
    let words = message.split_whitespace().map(|word| word.trim_matches(|mark: char| mark.is_ascii_punctuation()));
    let mut counts = words.filter_map(|word| word.replace(',', "").parse::<u32>().ok()).filter(|count| *count >= 128);
    match (counts.next(), counts.next()) {
        (Some(first), Some(second)) => (Some(first.max(second)), Some(first.min(second))),
        (only, _) => (None, only.filter(|_| message.contains("max"))),
    }
}
