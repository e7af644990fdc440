//! Hands the request to failover, which calls the plan's targets.

use futures_util::FutureExt;
use http::{HeaderMap, HeaderValue, header};
use waypost_providers::{Inbound, Operation, ids::stable_hash};
use waypost_registry::CONVERSATION;
use waypost_routing::{Answer, Exhausted, FailoverInput, Plan};

use super::{call::ModelCall, context::RequestContext, count_tokens, shorten};

/// The request's bytes are freed when this returns, unless its stream may have to be resumed.
pub(super) async fn send(
    call: &mut ModelCall,
    inbound: Inbound,
    plan: Plan,
    pins: Vec<u64>,
) -> Result<Answer, Exhausted> {
    let context = &*call.context;
    let RequestContext { gateway, runtime, caller, options, .. } = context;
    let mut headers: HeaderMap =
        options.via.iter().chain([&gateway.via]).map(|via| (header::VIA, via.clone())).collect();
    headers.extend(conversation_header(context, &plan).map(|name| (CONVERSATION, name)));
    let input = FailoverInput {
        policy: runtime.snapshot.policy.clone(),
        plan,
        inbound,
        headers,
        pins,
        caller_hash: stable_hash(&[caller.owner()]),
        caller_token: options.passthrough.as_ref().map(|passthrough| passthrough.token.clone()),
        origin: Some(context.origin()),
        on_stored: (caller.key().is_some() || gateway.needs_key()).then(|| gateway.stored_ids.recorder(caller)),
        memory_share: Some(context.memory()),
    };
    if input.inbound.api().operation() == Operation::CountTokens {
        count_tokens::send(&gateway.token_counter, input, &mut call.record.log).boxed().await
    } else if shorten::applies(context, &input) {
        shorten::send(call, input).boxed().await
    } else {
        gateway.failover.run(&input, &mut call.record.log).await
    }
}

/// Names the session, for a target that remembers its earlier turns. A side task is not one of those turns.
pub(super) fn conversation_header(context: &RequestContext, plan: &Plan) -> Option<HeaderValue> {
    let session =
        context.options.session.as_ref().filter(|_| context.options.is_callers_own() && plan.task.is_none())?;
    plan.targets.iter().find(|target| target.client().is_ok_and(|client| client.keeps_conversations()))?;
    format!("{} {session}", context.caller.owner()).try_into().ok()
}
