//! Applies provider preferences, orders the plan, and keeps a conversation on the target and credential that answered
//! it.

use std::sync::Arc;

use bytes::Bytes;
use waypost_providers::{ApiError, Inbound, ids::stable_hash};
use waypost_routing::{Conversation, Plan, Selection};

use super::{call::ModelCall, context::RequestContext, filters::ResponseFilter};
use crate::{accounting::record::Record, gateway::Gateway};

/// A conversation, and the ids of the target and credentials that it is pinned to.
pub(super) type Affinity = Option<(Conversation, Vec<u64>)>;

pub(super) async fn find_affinity(context: &RequestContext, inbound: &Inbound, plan: &Plan) -> Affinity {
    let conversation = Conversation::of(context.caller.owner(), context.options.session.as_deref(), inbound, plan)?;
    let pins = context.gateway.pins.find(&conversation, plan).await;
    Some((conversation, pins))
}

pub(super) fn apply_preferences(context: &RequestContext, inbound: &Inbound, plan: &mut Plan) -> Result<(), ApiError> {
    context.runtime.snapshot.apply_preferences(plan, Some(inbound))?;
    // A context engine's own model is outside the plan, and the preferences can't be held against it.
    if plan.preferences.as_ref().is_some_and(|preferences| preferences.limits_readers()) {
        plan.route.context_engine = None;
    }
    Ok(())
}

/// Returns the pins, which failover needs in order to choose a credential.
pub(super) fn order(call: &mut ModelCall, inbound: &Inbound, plan: &mut Plan, affinity: Affinity) -> Vec<u64> {
    let Some((conversation, pins)) = affinity else { return Vec::new() };
    let context = &call.context;
    if plan.is_weighted() {
        let (seed, is_continued) = (conversation.seed(), conversation.is_continued());
        let (size, caller_hash) = (&call.record.log.size, stable_hash(&[context.caller.owner()]));
        context
            .gateway
            .failover
            .load
            .order(plan, &Selection { inbound, size, caller_hash, seed, pins: &pins, is_continued });
        if context.options.no_fallback || plan.preferences.as_ref().is_some_and(|it| it.forbids_fallback()) {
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
