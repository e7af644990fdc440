use futures_util::future::BoxFuture;
use waypost_providers::Passage;

use crate::{Host, Origin};

/// Shortens a conversation that fits in no target's context window.
pub trait ContextEngine: Send + Sync {
    /// The summary and the remaining passages should total at most `room` tokens. The last passage is always kept. The
    /// implementation enforces its own timeout, and its error is shown to the caller.
    fn summarise<'a>(
        &'a self,
        passages: &'a [Passage],
        room: u64,
        origin: &'a Origin,
        host: &'a dyn Host,
    ) -> BoxFuture<'a, Result<Summary, String>>;
}

#[derive(serde::Deserialize)]
pub struct Summary {
    /// How many leading passages the summary replaces.
    pub replaces: usize,
    pub text: String,
}
