//! Adds cache markers for a model that needs them, if a chat or Responses request has none of its own.

use crate::dialect::{Target, messages};
use crate::model::{Block, Cache, Changes, Part, Request, Role};

/// No model caches a shorter prompt.
const MIN_TOKENS: u64 = 512;

/// Marks the end of the system prompt, which other conversations share, and the end of the prompt, which the next turn
/// starts with. The previous user turn is marked too, because providers look back only a limited distance.
pub(crate) fn place_cache_markers(
    request: &mut Request<'_>,
    target: &Target<'_>,
    tokens: impl FnOnce() -> u64,
    changes: &mut Changes,
) {
    let mut blocks = request.system.iter().chain(request.turns.iter().flat_map(|turn| &turn.blocks));
    let has_markers = blocks.any(|block| block.cache.is_some())
        || request.tools.iter().any(|tool| tool.cache.is_some())
        || request.settings.has("cache_control")
        || (target.extra_body.contains_key("cache_control") && target.dialect.name() == messages::NAME);
    let is_one_short_question = request.tools.is_empty() && request.turns.len() == 1 && tokens() < MIN_TOKENS;
    if has_markers || is_one_short_question || !target.family().needs_cache_markers || target.quirks.no_auto_cache {
        return;
    }
    match request.tools.last_mut() {
        Some(tool) if request.system.is_empty() => tool.cache = Some(Cache::Brief),
        _ => mark(&mut request.system),
    }
    let users_turns = request.turns.iter_mut().rev().filter(|turn| turn.role == Role::User);
    users_turns.take(2).for_each(|turn| mark(&mut turn.blocks));
    changes.set("cache_control", "auto");
}

fn mark(blocks: &mut [Block<'_>]) {
    if let Some(last) = blocks.iter_mut().rfind(|block| !matches!(block.part, Part::Reasoning(_) | Part::Opaque(_))) {
        last.cache = Some(Cache::Brief);
    }
}
