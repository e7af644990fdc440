//! A signature and its issuer as one string, `wp1:issuer:kind:label:value`, in a field that the client sends back.
//!
//! It needs no state, so it holds across restarts and replicas. It is no secret and proves nothing: the provider
//! checks the value.

use crate::model::{Reasoning, Signature};
use crate::wire::json::Text;

pub(crate) const MARK: &str = "wp1:";

pub(crate) fn seal(issuer: u64, signature: &Signature<'_>) -> Text<'static> {
    let kind = if signature.redacted { "r" } else { "s" };
    let label = Some(signature.label.as_escaped()).filter(|label| !label.contains(':')).unwrap_or_default();
    Text::escaped(format!("{MARK}{issuer:x}:{kind}:{label}:{}", signature.value.as_escaped()))
}

/// Reasoning as a client replayed it, if its signature is an envelope. `token` is the inside of a JSON string.
pub(crate) fn open<'a>(token: &'a str, text: &Text<'a>) -> Option<Reasoning<'a>> {
    let mut fields = token.strip_prefix(MARK)?.splitn(4, ':');
    let issuer = u64::from_str_radix(fields.next()?, 16).ok()?;
    let (redacted, label, value) = (fields.next()? == "r", fields.next()?, fields.next()?);
    let signature = Signature { value: Text::escaped(value), label: Text::escaped(label), redacted };
    Some(Reasoning { text: text.clone(), signature, issuer: Some(issuer) })
}

/// For reasoning that broke off before it was signed. Every provider takes it for another's, and so is not sent it.
pub(crate) fn unsigned() -> Text<'static> {
    seal(0, &Signature::default())
}
