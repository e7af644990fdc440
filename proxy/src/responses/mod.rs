//! The stateful side of the Responses API, which Waypost provides for every provider.
//!
//! It wraps the pipeline. Before it, [`history`] replaces what a request refers to with the items themselves, so the
//! pipeline sees a request that any target can serve. After it, the response is stored, before the client sees its end.

pub(crate) mod background;
mod compaction;
pub(crate) mod history;

use std::{borrow::Cow, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::time::timeout;
use waypost_providers::{Api, ApiError, Inbound, ResponseEdits, ids, ids::stable_hash};

use self::history::{Request, Unstored};
use crate::cluster::responses::{ResponseFields, Responses};
use crate::pipeline::output::{Output, OutputBody};
use crate::pipeline::{call::ModelCall, context::RequestContext, error::CallError, reply::CACHE};
use crate::policy;

/// The answer is paid for, so the client gets it after this long even if it is not stored.
const SAVE_TIMEOUT: Duration = Duration::from_secs(5);

/// The caller's stored responses. `None` if Waypost stores none.
pub(crate) fn store_of(context: &RequestContext) -> Option<Responses> {
    context.gateway.responses.of(context.caller.owner(), &context.runtime.settings.stored_responses)
}

pub(crate) async fn run(call: Box<ModelCall>, inbound: Inbound) -> Result<Output, CallError> {
    let (call, request) = prepare(call, inbound, &[]).await?;
    match request.inbound.is_background() && request.inbound.api() == Api::Responses {
        true => background::start(call, request).boxed().await,
        false => answer(call, request).await,
    }
}

/// `unstored` are the responses that only the caller's connection remembers.
pub(crate) async fn prepare(
    call: Box<ModelCall>,
    inbound: Inbound,
    unstored: &[Arc<Unstored>],
) -> Result<(Box<ModelCall>, Request), CallError> {
    match history::resolve(&call.context, inbound, unstored).await {
        Ok(request) => Ok((call, request)),
        Err(refusal) => Err(call.refuse(refusal)),
    }
}

pub(crate) async fn answer(call: Box<ModelCall>, request: Request) -> Result<Output, CallError> {
    let context = call.context.clone();
    let output = call_model(call, request.inbound.clone()).await?;
    if request.inbound.api() != Api::Responses {
        return Ok(output);
    }
    Ok(deliver(context, request, output).await)
}

/// Stores the response if the request asks for that, and makes it tell the truth about its state.
pub(crate) async fn deliver(context: Arc<RequestContext>, request: Request, output: Output) -> Output {
    let store = store_of(&context).filter(|_| request.inbound.asks_to_store());
    // Each stored response needs an id of its own, and the cache repeats the first one's.
    let is_cached = output.headers.iter().any(|(name, value)| name == CACHE && value == "hit");
    let id = (is_cached && store.is_some()).then(|| ids::fresh("resp"));
    let edits = ResponseEdits { id, is_stored: store.is_some(), ..request.edits() };
    // A request that is not stored need not be kept while its answer streams.
    let mut delivery = Delivery { context, edits, unsaved: store.map(|store| (store, request)) };
    let body = match output.body {
        OutputBody::Json(bytes) => {
            delivery.save(&String::from_utf8_lossy(&bytes)).await;
            OutputBody::Json(changed(&bytes, delivery.edits.apply(&bytes)))
        }
        OutputBody::Events(events) => OutputBody::Events(
            stream::unfold((events, delivery), |(mut events, mut delivery)| async {
                let bytes = events.next().await?;
                Some((delivery.pass(bytes).await, (events, delivery)))
            })
            .boxed(),
        ),
    };
    Output { body, ..output }
}

async fn call_model(call: Box<ModelCall>, inbound: Inbound) -> Result<Output, CallError> {
    let unknown_id = inbound.previous_response_id().map(Cow::into_owned);
    let outcome = match inbound.api() == Api::ResponsesCompact || inbound.has_compaction_trigger() {
        true => policy::run(call, inbound, |call, inbound| compaction::run(call, inbound).boxed()).await,
        false => policy::run(call, inbound, policy::call_model).await,
    };
    outcome.map_err(|failure| match unknown_id {
        // Waypost has no such response, and no target could have it.
        Some(id) if failure.error.code == "unsupported_request" => {
            CallError { error: ApiError { attempts: failure.error.attempts, ..history::not_found(&id) }, ..failure }
        }
        _ => failure,
    })
}

struct Delivery {
    context: Arc<RequestContext>,
    edits: ResponseEdits,
    unsaved: Option<(Responses, Request)>,
}

impl Delivery {
    async fn pass(&mut self, events: Bytes) -> Bytes {
        if let Some(response) = self.unsaved.as_ref().and_then(|_| ResponseEdits::last_response(&events)) {
            self.save(&response).boxed().await;
        }
        changed(&events, self.edits.apply_to_events(&events))
    }

    /// If it fails, the response says `store: false`.
    async fn save(&mut self, response: &str) {
        let Some((store, request)) = self.unsaved.take() else { return };
        let (fields, edited) = (ResponseFields::of(response), self.edits.apply(response.as_bytes()));
        if !fields.is_answer() || fields.id.is_empty() {
            self.edits.is_stored = false;
            return;
        }
        let (edited, holder) = (String::from_utf8_lossy(&edited), holder(&self.context, &fields));
        let holder = holder.filter(|_| self.edits.id.is_none());
        let failure = match timeout(SAVE_TIMEOUT, store.save(request.input(), &edited, holder)).await {
            Ok(Ok(_)) => return,
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("the database took over {SAVE_TIMEOUT:?}"),
        };
        tracing::warn!(id = self.context.id.to_str().ok(), "a response was not stored: {failure}");
        self.edits.is_stored = false;
    }
}

/// The issuer that says that it stores this response too. Some servers repeat `store` and keep no conversations, so
/// the reply must show that it knows `previous_response_id`.
fn holder(context: &RequestContext, fields: &ResponseFields) -> Option<u64> {
    fields.store.filter(|is_stored| *is_stored && fields.has_previous_id_field)?;
    context.gateway.failover.memory().of_caller(stable_hash(&[context.caller.owner()]), None).issuer_of(&fields.id)
}

fn changed(original: &Bytes, edited: Cow<'_, [u8]>) -> Bytes {
    if let Cow::Owned(edited) = edited { edited.into() } else { original.clone() }
}
