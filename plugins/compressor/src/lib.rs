//! A context engine that summarises a conversation's old turns with the `auxiliary.compression` model.
//!
//! A client sends its whole history every time, so summaries are cached. Later requests reuse a summary while it fits,
//! which keeps the provider's prompt cache valid. After that, only the newer turns are summarised into it.

use std::sync::Arc;

use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use moka::sync::Cache;
use serde_json::Value;
use sha2::{Digest, Sha256};
use waypost_config::{Config, ConfigError};
use waypost_providers::{Passage, estimate_tokens};
use waypost_registry::{Completion, ContextEngine, Host, Origin, Plugin, Registries, Summary, summarise};

const CACHE_BYTES: u64 = 32 << 20;
const MAX_SUMMARY_TOKENS: u64 = 4096;

/// A cache of summaries, keyed by a hash of the caller and the passages that each replaces.
#[derive(Clone)]
pub struct Compressor(Cache<[u8; 32], Arc<str>>);

impl Default for Compressor {
    fn default() -> Self {
        let weigh = |_: &_, text: &Arc<str>| u32::try_from(text.len() + 256).unwrap_or(u32::MAX);
        Self(Cache::builder().max_capacity(CACHE_BYTES).weigher(weigh).build())
    }
}

impl Plugin for Compressor {
    fn name(&self) -> &'static str {
        "compressor"
    }

    fn register(&self, _: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        registries.context_engines.add("compressor", Arc::new(self.clone()));
        Ok(())
    }
}

impl ContextEngine for Compressor {
    fn summarise<'a>(
        &'a self,
        passages: &'a [Passage],
        budget: u64,
        origin: &'a Origin,
        host: &'a dyn Host,
    ) -> BoxFuture<'a, Result<Summary, String>> {
        Box::pin(async move {
            let cuts = cuts(origin.caller.owner(), passages);
            let known = |cut: &Cut| Some((cut.at, self.0.get(&cut.key)?));
            let fits = |cut: &Cut| {
                known(cut).filter(|(_, text)| cut.tokens_after + estimate_tokens(text.len() as u64) <= budget)
            };
            if let Some((replaces, text)) = cuts.iter().find_map(fits) {
                return Ok(Summary { replaces, text: text.to_string() });
            }

            // Keep at most half of the token budget as recent turns. The rest is for the summary and future turns.
            let cut = cuts.iter().find(|cut| cut.tokens_after <= budget / 2).or(cuts.last());
            let cut = cut.ok_or("there are no old turns")?;
            let (from, notes) = cuts[..cut.at].iter().rev().find_map(known).unwrap_or_default();
            let transcript: String = passages[from..cut.at].iter().map(|passage| &*passage.text).collect();
            let limit = (budget.saturating_sub(cut.tokens_after) / 2).min(MAX_SUMMARY_TOKENS);
            let complete = |mut request: Value| {
                request["model"] = "aux:compression".into();
                let call = Completion { purpose: "summary".to_owned(), ..Completion::new(request, origin.clone()) };
                host.complete(call).map_ok(|reply| reply.body).boxed()
            };
            let text =
                summarise(notes.to_string(), &transcript, limit, complete).await.map_err(|why| why.to_string())?;
            self.0.insert(cut.key, text.as_str().into());
            Ok(Summary { replaces: cut.at, text })
        })
    }
}

/// A boundary between two passages, where a summary could end.
struct Cut {
    at: usize,
    /// A hash of the caller and of every passage before the cut.
    key: [u8; 32],
    tokens_after: u64,
}

fn cuts(caller: &str, passages: &[Passage]) -> Vec<Cut> {
    let (mut key, mut tokens_after) = (Sha256::digest(caller), passages.iter().map(|it| it.tokens).sum::<u64>());
    let cut = |(at, before): (usize, &Passage)| {
        key = Sha256::new().chain_update(key).chain_update(&before.text).finalize();
        tokens_after -= before.tokens;
        Cut { at, key: key.into(), tokens_after }
    };
    (1..passages.len()).zip(passages).map(cut).collect()
}
