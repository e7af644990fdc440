//! Turns a provider's refusal into a [`Failure`], from its status, headers and body.

mod error_body;
mod phrases;
mod wait;

use http::{HeaderMap, StatusCode};
use jiff::Timestamp;

use self::error_body::Complaint;
use crate::error::{Blame, Failure, FailureKind, Refusal, RefusalCause};

/// The optional things that an attempt carried. A cautious one does without the signatures and system turns.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Optional {
    pub usage_ask: bool,
    pub signatures: bool,
    pub system_turns: bool,
}

impl Optional {
    /// What any translation may carry. A wrong guess costs one more refusal.
    pub(crate) const TRANSLATED: Self = Self { usage_ask: true, signatures: true, system_turns: true };
}

/// Classifies a reply that is not a success. Also for an error in a stream that stands for a status.
pub fn refusal(status: StatusCode, headers: &HeaderMap, body: &str) -> Failure {
    refusal_of(Optional::default(), status, headers, body)
}

pub(crate) fn refusal_of(sent: Optional, status: StatusCode, headers: &HeaderMap, body: &str) -> Failure {
    let complaint = Complaint::read(body);
    let amendable = (sent.signatures && complaint.mentions(phrases::SIGNATURE))
        || (sent.system_turns && complaint.mentions(phrases::SYSTEM_TURN));
    let kind = match kind(status.as_u16(), &complaint) {
        FailureKind::Invalid if amendable => FailureKind::Amendable,
        kind => kind,
    };
    let refusal = kind.is_refusal().then(|| {
        let details = complaint.raw.as_deref().and_then(|raw| serde_json::from_str(raw).ok());
        let (code, param) = (complaint.code.clone(), complaint.param.clone());
        Box::new(Refusal { cause: cause(status, &complaint), code, param, details })
    });
    let mut failure = Failure { status: Some(status), refusal, ..describe(kind, status.as_u16(), headers, complaint) };
    if failure.message.is_empty() {
        (failure.message, failure.diagnosis) = (format!("the provider answered {status}"), None);
    }
    failure
}

fn cause(status: StatusCode, complaint: &Complaint) -> RefusalCause {
    match status {
        _ if is_content_policy(complaint) => RefusalCause::ContentPolicy,
        StatusCode::NOT_FOUND => RefusalCause::MissingState,
        _ if complaint.mentions(phrases::INCAPABLE) || complaint.mentions(phrases::UNSUPPORTED) => {
            RefusalCause::Incapable
        }
        _ => RefusalCause::Unknown,
    }
}

fn is_content_policy(complaint: &Complaint) -> bool {
    complaint.mentions(phrases::CONTENT_POLICY) && !complaint.mentions(phrases::QUOTES_REQUEST)
}

/// Classifies an error that came in a successful reply. It is transient unless it is plainly something else.
pub fn inside_success(body: &str) -> Failure {
    let complaint = Complaint::read(body);
    let kind = match complaint.status {
        Some(status @ (401 | 402 | 429)) => kind(status, &complaint),
        None | Some(400 | 403) if is_content_policy(&complaint) => FailureKind::Invalid,
        _ => plain_kind(&complaint).unwrap_or(FailureKind::Transient),
    };
    let refusal = (kind == FailureKind::Invalid).then(|| {
        Box::new(Refusal { cause: RefusalCause::ContentPolicy, code: complaint.code.clone(), ..Refusal::default() })
    });
    let mut failure =
        Failure { refusal, ..describe(kind, complaint.status.unwrap_or(200), &HeaderMap::new(), complaint) };
    if failure.message.is_empty() {
        failure.message = "the provider reported an error".into();
    }
    failure
}

/// Classifies a successful reply that holds no answer. Some providers report errors that way, in fields of their own.
pub fn no_answer(body: &str) -> Failure {
    let stated = Complaint::stated(body).is_some();
    if stated { inside_success(body) } else { Failure::transient("the provider's reply holds no answer") }
}

fn kind(status: u16, complaint: &Complaint) -> FailureKind {
    use FailureKind::*;
    match status {
        ..=399 | 407 | 508 => Unreachable,
        401 if complaint.mentions(phrases::MISSING_SCOPE) => Forbidden,
        401 => BadCredential,
        402 => NoCredit,
        429 if complaint.mentions(phrases::SPEND_CAP) => NoCredit,
        429 if complaint.mentions(phrases::NO_CREDIT) && !complaint.mentions(&["rate_limit"]) => NoCredit,
        429 => RateLimited,
        500 if is_overflow(complaint) => Overflow,
        408 | 500.. => Transient,
        404 if complaint.mentions(phrases::MISSING_STATE) => Invalid,
        404 => UnknownModel,
        _ => plain_kind(complaint).unwrap_or_else(|| match status {
            403 if complaint.mentions(phrases::CONTENT_POLICY) => Invalid,
            403 => Forbidden,
            _ if complaint.mentions(phrases::UNKNOWN_MODEL) => UnknownModel,
            _ if complaint.mentions(phrases::INCAPABLE) => Mistranslated,
            _ => Invalid,
        }),
    }
}

/// What the words alone make plain.
fn plain_kind(complaint: &Complaint) -> Option<FailureKind> {
    // The caller's own words must not be able to set a credential aside.
    if complaint.mentions(phrases::QUOTES_REQUEST) && !is_overflow(complaint) {
        return None;
    }
    [
        (complaint.mentions(phrases::NO_CREDIT), FailureKind::NoCredit),
        (complaint.mentions(phrases::BAD_CREDENTIAL), FailureKind::BadCredential),
        (complaint.mentions(phrases::RATE_LIMIT), FailureKind::RateLimited),
        (is_overflow(complaint), FailureKind::Overflow),
    ]
    .into_iter()
    .find_map(|(matches, kind)| matches.then_some(kind))
}

/// A shorter prompt is no cure for an output limit that is too high, so that is not an overflow.
fn is_overflow(complaint: &Complaint) -> bool {
    let blames_output = complaint.mentions(phrases::OUTPUT_LIMIT) && !complaint.mentions(&["context_length_exceeded"]);
    let output = ["in the completion", "in the output", "output tokens"]
        .into_iter()
        .find_map(|phrase| complaint.message.split_once(phrase)?.0.split_whitespace().next_back()?.parse::<u32>().ok());
    let output_fills_context =
        output.zip(token_counts(&complaint.message).1).is_some_and(|(output, limit)| output >= limit);
    complaint.mentions(phrases::OVERFLOW) && !blames_output && !output_fills_context
}

fn blame(kind: FailureKind, status: u16, complaint: &Complaint) -> Blame {
    let is_limit = matches!(kind, FailureKind::RateLimited | FailureKind::NoCredit);
    match status {
        _ if is_limit && complaint.mentions(phrases::TOO_LARGE) => Blame::Request,
        // The 52x are a CDN's words for an origin that is down or overloaded.
        429 | 503 | 521..=523 | 529 => Blame::Target,
        // A load balancer with nothing behind it. An aggregator's 502 is JSON, and may pass on any failure.
        502 if complaint.is_page => Blame::Target,
        _ => Blame::Unclear,
    }
}

fn describe(kind: FailureKind, status: u16, headers: &HeaderMap, complaint: Complaint) -> Failure {
    let now = Timestamp::now();
    let reset = || (kind == FailureKind::RateLimited).then(|| wait::until_reset(headers, now)).flatten();
    let retry_after = wait::stated(headers, &complaint, now).or_else(reset);
    let (prompt_tokens, context_tokens) =
        if kind == FailureKind::Overflow { token_counts(&complaint.message) } else { (None, None) };
    let (blame, diagnosis) = (blame(kind, status, &complaint), complaint.diagnosis());
    let failure = Failure::new(kind, complaint.message).logged_as(diagnosis);
    Failure { blame, retry_after, prompt_tokens, context_tokens, ..failure }
}

/// The sizes of the prompt and the context. Of a message's first two counts, the prompt is the larger.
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
