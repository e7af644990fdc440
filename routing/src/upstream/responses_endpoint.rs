//! Chooses between a provider's Chat Completions and Responses endpoints.
//!
//! Some models take tools together with reasoning only over Responses. Such requests go there if the provider is
//! known to have that endpoint. Otherwise they are sent as chat, since a gateway may bridge the two itself, until the
//! provider answers that Responses is required.

use std::sync::atomic::{AtomicU8, Ordering};

use waypost_config::ModelInfo;
use waypost_providers::{Api, Failure, Inbound};

use super::client::{Endpoint, UpstreamClient};

/// A model's name and metadata.
type Model<'a> = (&'a str, &'a ModelInfo);

const UNTRIED: u8 = 0;
const DEMANDED: u8 = 1;
const MISSING: u8 = 2;

/// A Responses endpoint that a chat provider may have under its base URL, and what its errors have shown about it.
pub(crate) struct UnlistedResponses {
    endpoint: Endpoint,
    state: AtomicU8,
}

impl UnlistedResponses {
    pub(crate) fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, state: AtomicU8::new(UNTRIED) }
    }
}

impl UpstreamClient {
    pub(crate) fn endpoint_for(&self, inbound: &Inbound, model: Model<'_>) -> &Endpoint {
        let usual = self.endpoint(inbound.api(), model.0);
        let listed = self.other_endpoints.iter().find(|endpoint| speaks(endpoint, Api::Responses));
        let unlisted = self.unlisted_responses.as_ref().filter(|it| it.state.load(Ordering::Relaxed) == DEMANDED);
        match listed.or(unlisted.map(|it| &it.endpoint)) {
            Some(responses) if speaks(usual, Api::Chat) && self.needs_responses(inbound, model) => responses,
            _ => usual,
        }
    }

    /// Learns from a failure at `used`, and says whether the request should now go to the other endpoint.
    pub(crate) fn should_switch_endpoint(
        &self,
        used: &Endpoint,
        inbound: &Inbound,
        model: Model<'_>,
        failure: &Failure,
    ) -> bool {
        let Some(UnlistedResponses { endpoint, state }) = &self.unlisted_responses else { return false };
        match failure.status.map(|status| status.as_u16()) {
            Some(404 | 405 | 501) if std::ptr::eq(used, endpoint) && !failure.message.contains("model") => {
                state.store(MISSING, Ordering::Relaxed);
            }
            Some(400) if failure.message.contains("/responses") && self.needs_responses(inbound, model) => {
                state.compare_exchange(UNTRIED, DEMANDED, Ordering::Relaxed, Ordering::Relaxed).ok();
            }
            _ => return false,
        }
        !std::ptr::eq(used, self.endpoint_for(inbound, model))
    }

    fn needs_responses(&self, inbound: &Inbound, model: Model<'_>) -> bool {
        inbound.needs_responses(model.0, model.1, &self.extra_body)
    }
}

pub(crate) fn speaks(endpoint: &Endpoint, api: Api) -> bool {
    endpoint.dialect.name() == api.api_mode()
}
