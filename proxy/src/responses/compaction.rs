//! Serves `/responses/compact` and `compaction_trigger`.
//!
//! If the request's first target speaks Responses, it is asked. If it doesn't, or gives no compaction, a model writes a
//! summary, and the compaction item carries that. Such an item works with every provider and needs no stored state.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use http::{HeaderName, HeaderValue, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};
use waypost_providers::{Api, ApiError, Inbound, ResponseEdits, Usage};
use waypost_registry::{SummaryError, summarise};

use crate::pipeline::output::{Output, OutputBody};
use crate::pipeline::reply::CHANGED;
use crate::pipeline::{self, call::ModelCall, context::RequestContext, error::CallError, resolve};

const TASK: &str = "compression";
const SUMMARY_TOKENS: u64 = 4096;

pub(super) async fn run(mut call: Box<ModelCall>, inbound: Inbound) -> Result<Output, CallError> {
    let (api, transcript) = (inbound.api(), inbound.transcript());
    let plan = match resolve::plan(&call.context, &inbound).await {
        Ok(plan) => plan,
        Err(refusal) => return Err(call.refuse(refusal)),
    };
    let first = plan.targets.iter().find_map(|target| Some(target.client().ok()?.api_mode(api, &target.model)));
    // Only its issuer can read an earlier compaction, wherever in the chain that is.
    let Some(transcript) = transcript else { return pipeline::run(call, inbound).await.map(Output::from) };
    if first != Some(api.api_mode()) {
        return by_summary(call.discard(), &inbound, &transcript).await;
    }
    // A fallback's compaction could not be read by the first target, to which the conversation will return.
    let context = RequestContext::clone(&call.context);
    Arc::make_mut(&mut call.context).options.no_fallback = true;
    match by_provider(call, inbound.clone()).await {
        Some(output) => Ok(output),
        None => by_summary(context, &inbound, &transcript).await,
    }
}

/// The answer is read whole, because a server that doesn't know the trigger may ignore it and just go on talking.
async fn by_provider(call: Box<ModelCall>, inbound: Inbound) -> Option<Output> {
    let (streams, permit) = (inbound.streams(), call.context.memory().permit());
    let Output { headers, body } = pipeline::run(call, inbound).await.ok()?.into();
    let (mut pieces, mut whole) = (body.into_stream(), Vec::new());
    while let Some(piece) = pieces.next().await {
        permit.grow(piece.len()).ok()?;
        whole.extend_from_slice(&piece);
    }
    let response: Value = match streams {
        true => serde_json::from_str(&ResponseEdits::last_response(&whole)?).ok()?,
        false => serde_json::from_slice(&whole).ok()?,
    };
    let is_compaction = |item: &Value| item["type"].as_str().is_some_and(|kind| kind.starts_with("compaction"));
    response["output"].as_array()?.iter().find(|item| is_compaction(item))?;
    Some(Output { headers, body: OutputBody::new(permit.attach_to(whole.into()), streams) })
}

/// The calls are the caller's own, so that hooks see the transcript, and the key's rates and budget apply.
async fn by_summary(mut context: RequestContext, inbound: &Inbound, transcript: &str) -> Result<Output, CallError> {
    let preferences: Option<Value> = inbound.provider_preferences().and_then(|it| serde_json::from_str(it).ok());
    let mut routing = json!({"model": inbound.model(), "models": inbound.models(), "provider": preferences});
    (context.options.session, context.options.purpose) = (None, "compaction".to_owned());
    // Without a model of its own, the task stays with the request's, where the conversation has been all along.
    if context.runtime.snapshot.has_model_for(TASK) {
        (context.options.task, context.options.provider) = (Some(TASK.into()), None);
        (context.options.has_operators_model, routing["models"]) = (true, Value::Null);
    }

    let calls = Mutex::new(Calls::default());
    let complete = |mut request: Value| {
        let set = routing.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        set.for_each(|(field, value)| request[field] = value.clone());
        let (context, calls) = (context.clone(), &calls);
        async move {
            let outcome = pipeline::chat(context, &request).await;
            calls.lock().add(outcome)
        }
        .boxed()
    };
    let summary = summarise(String::new(), transcript, SUMMARY_TOKENS, complete).await;
    let Calls { usage, mut headers, failure } = calls.into_inner();
    let summary = match (summary, failure) {
        (Ok(summary), _) => summary,
        (Err(SummaryError::Failed(_)), Some(failure)) => return Err(failure),
        (Err(why), _) => {
            let message = format!("The conversation could not be compacted: {why}.");
            return Err(ApiError::new(StatusCode::BAD_GATEWAY, "compaction_failed", message).into());
        }
    };
    headers.retain(|(name, _)| name != CHANGED);
    headers.push((CHANGED, HeaderValue::from_static("emulated:compaction")));
    let answer: Bytes = inbound.compacted(&summary, usage);
    let answer = if inbound.api() == Api::Responses { inbound.replay(&answer).unwrap_or_default() } else { answer };
    Ok(Output { headers, body: OutputBody::new(answer, inbound.streams()) })
}

/// What the calls for one summary came to.
#[derive(Default)]
struct Calls {
    usage: Usage,
    headers: Vec<(HeaderName, HeaderValue)>,
    failure: Option<CallError>,
}

impl Calls {
    fn add(&mut self, outcome: Result<pipeline::reply::Reply, CallError>) -> Result<Value, ApiError> {
        let reply = outcome.map_err(|failure| self.failure.insert(failure).error.clone())?;
        self.usage.add(&reply.record().bill.usage);
        self.headers = reply.headers();
        Ok(reply.whole().and_then(|body| serde_json::from_slice(body).ok()).unwrap_or_default())
    }
}
