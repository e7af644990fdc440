//! Orders a weighted plan, and keeps a conversation on the target and credential that answered it.

use std::sync::Arc;

use bytes::Bytes;
use waypost_providers::{ApiError, Inbound};
use waypost_routing::{Conversation, Plan};

use super::{call::ModelCall, context::RequestContext, filters::ResponseFilter};
use crate::{accounting::record::Record, gateway::Gateway};

/// A conversation, and the ids of the target and credentials that it is pinned to.
pub(super) type Affinity = Option<(Conversation, Vec<u64>)>;

pub(super) async fn find_affinity(context: &RequestContext, inbound: &Inbound, plan: &Plan) -> Affinity {
    let conversation = Conversation::of(context.caller.owner(), context.options.session.as_deref(), inbound, plan)?;
    let pins = context.gateway.pins.find(&conversation, plan).await;
    Some((conversation, pins))
}

/// Returns the pins, which failover needs in order to choose a credential.
pub(super) fn order(call: &mut ModelCall, plan: &mut Plan, affinity: Affinity) -> Vec<u64> {
    let Some((conversation, pins)) = affinity else { return Vec::new() };
    if plan.is_weighted() {
        plan.shuffle(conversation.seed(), &pins);
        if call.context.options.no_fallback {
            plan.targets.truncate(1);
        }
    }
    call.filters.add(PinWriter { gateway: call.context.gateway.clone(), conversation, attempts_seen: 0 });
    pins
}

/// Pins the conversation at the first bytes of the answer, and again if another attempt resumes it.
struct PinWriter {
    gateway: Arc<Gateway>,
    conversation: Conversation,
    attempts_seen: usize,
}

impl ResponseFilter for PinWriter {
    fn filter(&mut self, bytes: Bytes, _: bool, record: &Record) -> Result<Bytes, ApiError> {
        let attempts = record.log.attempts();
        let is_new = std::mem::replace(&mut self.attempts_seen, attempts.len()) < attempts.len();
        if let Some(it) = attempts.last().filter(|attempt| is_new && attempt.failure.is_none()) {
            self.gateway.pins.pin(&self.conversation, &it.target, it.credential_id, it.progress.response_id);
        }
        Ok(bytes)
    }
}
