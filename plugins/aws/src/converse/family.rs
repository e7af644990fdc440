//! What a model's name tells of the requests that it takes.

use waypost_providers::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    Claude,
    Nova,
    OpenAi,
    /// Llama and Mistral, for whom a message holds either tool blocks or others.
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
        // A profile's ARN hides its model. This setting is Claude's alone, and its `family` sets it too.
        let unnamed = if target.info.adaptive_thinking.is_some() { Self::Claude } else { Self::Other };
        let model = target.info.family.as_deref().unwrap_or(target.model);
        names.into_iter().find(|(name, _)| model.contains(name)).map_or(unnamed, |(_, family)| family)
    }
}

/// Only Claude does, from 4.5 on.
pub(super) fn caches_for_an_hour(target: &Target<'_>) -> bool {
    let is_earlier = ["claude-3", "-4-2025", "-4-1-2025"].iter().any(|name| target.model.contains(name));
    Family::of(target) != Family::Nova && !is_earlier
}
