//! Chat completions or Responses, by what a request needs.
//!
//! Some models take tools together with reasoning only over Responses. A provider that is known to have that endpoint
//! gets such requests there. Any other gets them as chat, since a gateway may bridge the two itself, until it answers
//! that Responses must be used.

use std::sync::atomic::{AtomicU8, Ordering};

use waypost_providers::{Api, Failure, Inbound};

use crate::{
    plan::Target,
    upstream::client::{Link, Wire},
};

const UNTRIED: u8 = 0;
const DEMANDED: u8 = 1;
const MISSING: u8 = 2;

/// The Responses endpoint that a chat provider may have under its base URL, and what it has told of that so far.
pub(crate) struct UnlistedResponses {
    wire: Wire,
    state: AtomicU8,
}

impl UnlistedResponses {
    pub(crate) fn new(wire: Wire) -> Self {
        Self { wire, state: AtomicU8::new(UNTRIED) }
    }
}

impl Link {
    pub(crate) fn wire_for(&self, inbound: &Inbound, target: &Target) -> &Wire {
        let usual = self.wire(inbound.api(), &target.model);
        let listed = self.other_wires.iter().find(|wire| speaks(wire, Api::Responses));
        let unlisted = self.unlisted_responses.as_ref().filter(|it| it.state.load(Ordering::Relaxed) == DEMANDED);
        match listed.or(unlisted.map(|it| &it.wire)) {
            Some(responses) if speaks(usual, Api::Chat) && self.needs_responses(inbound, target) => responses,
            _ => usual,
        }
    }

    /// Learns from a failure at `used`, and says whether the request should now go to the other endpoint.
    pub(crate) fn switches_wire(&self, used: &Wire, inbound: &Inbound, target: &Target, failure: &Failure) -> bool {
        let Some(UnlistedResponses { wire, state }) = &self.unlisted_responses else { return false };
        match failure.status.map(|status| status.as_u16()) {
            Some(404 | 405 | 501) if std::ptr::eq(used, wire) && !failure.message.contains("model") => {
                state.store(MISSING, Ordering::Relaxed);
            }
            Some(400) if failure.message.contains("/responses") && self.needs_responses(inbound, target) => {
                state.compare_exchange(UNTRIED, DEMANDED, Ordering::Relaxed, Ordering::Relaxed).ok();
            }
            _ => return false,
        }
        !std::ptr::eq(used, self.wire_for(inbound, target))
    }

    fn needs_responses(&self, inbound: &Inbound, target: &Target) -> bool {
        inbound.needs_responses(&target.model, &target.info, &self.extra_body)
    }
}

pub(crate) fn speaks(wire: &Wire, api: Api) -> bool {
    wire.dialect.name() == api.api_mode()
}
