//! The parts of Gemini's wire format that its client API shares with the provider dialects, which a plugin registers.

mod decode;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub(crate) use self::decode::Chunks;
use super::Target;
use crate::stream::framing::FramedDecoder;

pub const NAME: &str = "gemini";
/// The same format for generation, except that tool calls have no ids.
pub const VERTEX: &str = "vertex";
/// Marks a signature that came on a tool call. Some clients replay it before the text that preceded the call.
pub const ON_A_CALL: &str = "call";
/// The placeholder signature that Google prescribes for a tool call that Gemini did not make.
pub const NO_SIGNATURE: &str = "skip_thought_signature_validator";
pub const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'@');

pub type ReplyDecoder = FramedDecoder<Chunks>;

/// A Gemini model's generation, inferred from its name. It decides which request features the model accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Gemini 2.5 and earlier.
    Two,
    /// Gemini 3 and later, and the `-latest` names.
    Three,
    Gemma,
    /// An unrecognized name, such as a gateway's alias. It is sent only what both `Two` and `Three` accept.
    Unknown,
}

impl Family {
    pub fn of(target: &Target<'_>) -> Self {
        match target.family() {
            rules if rules.family == "gemini" && rules.efforts.is_empty() => Self::Two,
            rules if rules.family == "gemini" => Self::Three,
            _ if bare_name(target.model).starts_with("gemma-") => Self::Gemma,
            _ => Self::Unknown,
        }
    }

    /// Whether the model may refuse a tool call of the current turn that has no signature.
    pub fn needs_signatures(self) -> bool {
        matches!(self, Self::Three | Self::Unknown)
    }
}

pub fn bare_name(model: &str) -> &str {
    ["models/", "google/"].into_iter().find_map(|prefix| model.strip_prefix(prefix)).unwrap_or(model)
}

pub fn resource_name(model: &str) -> String {
    format!("models/{}", bare_name(model))
}

/// The caller chooses the model's name, so it is escaped: it must not select another API method.
pub fn path(model: &str, method: &str) -> String {
    format!("/models/{}:{method}", utf8_percent_encode(bare_name(model), ESCAPED))
}
