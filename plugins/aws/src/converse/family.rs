//! Infers a Bedrock model's family from its name. The family decides which request features it accepts.

use waypost_providers::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    Claude,
    Nova,
    OpenAi,
    /// Llama and Mistral, which refuse a message that mixes tool blocks with other blocks.
    SeparateToolBlocks,
    Other,
}

impl Family {
    pub(super) fn of(target: &Target<'_>) -> Self {
        let names = [
            ("claude", Self::Claude),
            ("nova", Self::Nova),
            ("openai.", Self::OpenAi),
            ("meta.", Self::SeparateToolBlocks),
            ("mistral.", Self::SeparateToolBlocks),
        ];
        // A profile's ARN hides the model's name. Only Claude has `adaptive_thinking`, which a `family` also sets.
        let unnamed = if target.info.adaptive_thinking.is_some() { Self::Claude } else { Self::Other };
        let model = target.info.family.as_deref().unwrap_or(target.model);
        names.into_iter().find(|(name, _)| model.contains(name)).map_or(unnamed, |(_, family)| family)
    }
}

/// Whether the model supports the one-hour prompt cache. Only Claude does, from version 4.5.
pub(super) fn caches_for_an_hour(target: &Target<'_>) -> bool {
    let is_earlier = ["claude-3", "-4-2025", "-4-1-2025"].iter().any(|name| target.model.contains(name));
    Family::of(target) != Family::Nova && !is_earlier
}
