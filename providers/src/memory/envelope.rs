//! Wraps a reasoning signature and its issuer as `wp1:issuer:kind:label:value`, in a field that clients send back.
//!
//! This needs no stored state, so it works across restarts and replicas. It is neither secret nor authenticated,
//! because the provider verifies the value itself.

use crate::model::{Reasoning, Signature};
use crate::wire::json::Text;

pub(crate) const MARK: &str = "wp1:";

pub(crate) fn seal(issuer: u64, signature: &Signature<'_>) -> Text<'static> {
    let kind = if signature.redacted { "r" } else { "s" };
    let label = Some(signature.label.as_escaped()).filter(|label| !label.contains(':')).unwrap_or_default();
    Text::escaped(format!("{MARK}{issuer:x}:{kind}:{label}:{}", signature.value.as_escaped()))
}

/// Unwraps reasoning that a client sent back, if `token` is an envelope. `token` is still JSON-escaped.
pub(crate) fn open<'a>(token: &'a str, text: &Text<'a>) -> Option<Reasoning<'a>> {
    let mut fields = token.strip_prefix(MARK)?.splitn(4, ':');
    let issuer = u64::from_str_radix(fields.next()?, 16).ok()?;
    let (redacted, label, value) = (fields.next()? == "r", fields.next()?, fields.next()?);
    let signature = Signature { value: Text::escaped(value), label: Text::escaped(label), redacted };
    Some(Reasoning { text: text.clone(), signature, issuer: Some(issuer) })
}

/// An envelope for reasoning that was cut off before its signature. It matches no issuer, so it is never replayed.
pub(crate) fn unsigned() -> Text<'static> {
    seal(0, &Signature::default())
}
