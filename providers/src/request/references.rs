//! What a request refers to besides its model: other models, stored objects, and work that costs extra.

use std::borrow::Cow;

use super::Inbound;
use crate::client_api::references::{StoredId, always_searches};

impl Inbound {
    /// The other models that the request asks the provider to call, such as fallbacks or an advisor.
    pub fn inner_models(&self) -> Vec<Cow<'_, str>> {
        self.client_api().inner_models(self.root())
    }

    /// The ids of everything stored at the provider that the request would read or continue.
    pub fn stored_ids(&self) -> Vec<StoredId<'_>> {
        self.client_api().stored_ids(self.root())
    }

    /// Whether the provider may run tools or fetch input, at a cost that the request's size does not show.
    pub fn has_hosted_work(&self) -> bool {
        self.client_api().has_hosted_work(self.root())
    }

    /// The highest output limit set for an inner model, and the number of hosted tool uses allowed.
    pub fn inner_limits(&self) -> (Option<u64>, Option<u64>) {
        let root = self.root();
        let parts = || root.get("tools").items().chain(root.get("fallbacks").items());
        let uses = parts().filter_map(|part| part.get("max_uses").u64()).reduce(u64::saturating_add);
        (parts().filter_map(|part| part.get("max_tokens").u64()).max(), uses.or(root.get("max_tool_calls").u64()))
    }

    /// Whether a search fee is due even if the reply mentions none.
    pub fn always_searches(&self) -> bool {
        always_searches(self.root())
    }
}
