//! Detects requests that continue state held by one provider, such as an earlier response or a thread.
//!
//! Any other provider would answer without that history. Vendors keep adding such fields, so they are also detected by
//! name patterns.

use super::Inbound;
use crate::error::{Failure, Result};
use crate::wire::json::Json;

impl Inbound {
    /// The name of the field by which the request continues provider-held state, if any.
    pub fn provider_state_field(&self) -> Option<&str> {
        let state = self.root().fields().find(|(key, value)| is_state(key.tag(), *value));
        let refers = || self.root().get("input").items().any(|item| item.get("type").is("item_reference"));
        state.map(|(key, _)| key.tag()).or_else(|| refers().then_some("item_reference"))
    }

    /// Fails if the request continues provider-held state, which a translation can't carry over.
    pub(crate) fn reject_provider_state(&self) -> Result<()> {
        let Some(field) = self.provider_state_field() else { return Ok(()) };
        let why = "continues state that only a provider of the client's own dialect can hold; send the whole history";
        Err(Failure::unsupported(format!("`{field:.64}` {why}")))
    }
}

pub(crate) fn is_state(key: &str, value: Json<'_>) -> bool {
    let names_earlier = |key: &str, value: Json<'_>| {
        (key.starts_with("previous_") || key.starts_with("parent_")) && key.ends_with("_id") && !value.is_empty()
    };
    let continues = |(key, value): (Json<'_>, Json<'_>)| {
        names_earlier(key.tag(), value) || (key.is("type") && value.is("continue"))
    };
    match key {
        "conversation" | "container" | "thread" if value.is_string() || !value.get("id").is_empty() => {
            !value.is_empty()
        }
        "prompt" => !value.get("id").is_empty(),
        "cached_content" | "cachedContent" => !value.is_empty(),
        // These only label a request, or compare it with an earlier one.
        "metadata" | "client_metadata" | "diagnostics" => false,
        _ => names_earlier(key, value) || value.fields().any(continues),
    }
}
