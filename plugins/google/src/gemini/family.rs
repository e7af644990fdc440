//! Infers a Gemini model's generation from its name. The generation decides which request features it accepts.

use waypost_providers::Target;

use super::bare_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    /// Gemini 2.5 and earlier.
    Two,
    /// Gemini 3 and later, and the `-latest` names.
    Three,
    Gemma,
    /// An unrecognized name, such as a gateway's alias. It is sent only what both `Two` and `Three` accept.
    Unknown,
}

impl Family {
    pub(super) fn of(target: &Target<'_>) -> Self {
        match target.family() {
            rules if rules.family == "gemini" && rules.efforts.is_empty() => Self::Two,
            rules if rules.family == "gemini" => Self::Three,
            _ if bare_name(target.model).starts_with("gemma-") => Self::Gemma,
            _ => Self::Unknown,
        }
    }

    pub(super) fn may_demand_signed_calls(self) -> bool {
        matches!(self, Self::Three | Self::Unknown)
    }
}
