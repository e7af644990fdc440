//! What routing needs to know of a request in order to choose among its targets.

use super::Inbound;
use crate::client_api::Operation;
use crate::error::ApiError;
use crate::wire::json::Edits;

const PREFERENCES: &str = "provider";

impl Inbound {
    /// The JSON text of the prompt's parts. Requests whose texts begin alike can share a provider's prompt cache.
    pub fn prompt_texts(&self) -> impl Iterator<Item = &str> {
        self.client_api().prompt_fields().iter().filter_map(|field| Some(self.root().get(field).some()?.raw()))
    }

    /// The JSON text of the request's `provider` field.
    pub fn provider_preferences(&self) -> Option<&str> {
        let preferences = self.root().get(PREFERENCES);
        preferences.exists().then(|| preferences.raw())
    }

    pub fn without_provider_preferences(&self) -> Result<Self, ApiError> {
        // A media call is built afresh from its fields, and leaves the object out then.
        if self.media_parts.is_some() {
            return Ok(self.clone());
        }
        let mut edits = Edits::default();
        edits.remove(self.root(), PREFERENCES);
        self.with_body(edits.apply(self.root()).into())
    }

    /// Whether a provider may do more for this request than answer it, so that it must not be sent twice at once.
    pub fn has_side_effects(&self) -> bool {
        self.api.operation() == Operation::Media
            || self.has_hosted_work()
            || self.provider_state_field().is_some()
            || ["store", "background"].iter().any(|field| self.root().get(field).bool() == Some(true))
    }
}
