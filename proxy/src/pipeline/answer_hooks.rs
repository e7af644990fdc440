//! Lets `transform_llm_output` hooks rewrite or stop an answer's text. They need all of it, so the answer is held.

use serde_json::{Value, json};
use waypost_providers::{ApiError, Inbound, WholeAnswer};
use waypost_registry::HookPoint;

use super::{context::RequestContext, error::CallError, reply::Reply};
use crate::hooks::Hooks;

pub(super) fn apply_to(context: &RequestContext, inbound: &Inbound) -> bool {
    context.runtime.has_hook(HookPoint::TransformLlmOutput)
        && context.options.is_callers_own()
        && inbound.api().is_conversation()
}

pub(super) async fn run(mut reply: Reply, request: &Inbound) -> Result<Reply, CallError> {
    match transform(&mut reply, request).await {
        Ok(()) => Ok(reply),
        Err(error) => Err(CallError { headers: reply.headers(), ..error.into() }),
    }
}

async fn transform(reply: &mut Reply, request: &Inbound) -> Result<(), ApiError> {
    let context = reply.context().clone();
    let (permit, mut sent) = (context.memory().permit(), Vec::new());
    while let Some(bytes) = reply.next().await {
        permit.grow(bytes.len())?;
        sent.extend_from_slice(&bytes);
    }
    reply.check()?;

    let (answer, origin) = (WholeAnswer::read(request, &sent)?, context.origin());
    let hooks = Hooks { registries: &context.runtime.registries, origin: &origin };
    let (model, has_calls) = (reply.record().target().map(|it| it.model.clone()), !answer.calls().is_empty());
    let mut new_texts = Vec::new();
    for text in answer.texts().into_iter().map(Value::from) {
        let arguments = |new: Option<&Value>| json!({"response_text": new.unwrap_or(&text), "model": model, "has_tool_calls": has_calls});
        let new = match text == "" {
            true => None,
            false => hooks.ask(&context.gateway.telemetry, HookPoint::TransformLlmOutput, arguments).await?.replacement,
        };
        new_texts.push(new.filter(|new| *new != text).and_then(|new| serde_json::from_value::<String>(new).ok()));
    }
    let is_changed = new_texts.iter().any(Option::is_some);
    let body = if is_changed { answer.with_texts(&new_texts)?.write(request)? } else { sent.into() };
    reply.replace_body(permit.attach_to(body));
    Ok(())
}
