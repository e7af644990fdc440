//! `background: true`. Waypost itself keeps the call running, so it works with every provider, falls back like any
//! other, and is charged once. Any replica can show or cancel it, through the database.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::{BoxFuture, ready};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};
use waypost_providers::{ApiError, ResponseEdits};

use super::{SAVE_TIMEOUT, call_model, history::Request, store_of};
use crate::cluster::responses::{ResponseFields, Responses, ResponsesError, Signal, Turn};
use crate::gateway::{ShutdownStage, background::Job};
use crate::pipeline::output::{Output, OutputBody};
use crate::pipeline::{call::ModelCall, context::RequestContext, error::CallError};

const POLL_EVERY: Duration = Duration::from_millis(500);
const POLLS_A_HEARTBEAT: u64 = 8;
const SAVE_TRIES: u32 = 12;
const STOPPED: &str = "Waypost stopped before the answer was complete.";

type Running = BoxFuture<'static, Result<Output, CallError>>;

pub(super) async fn start(mut call: Box<ModelCall>, request: Request) -> Result<Output, CallError> {
    let context = call.context.clone();
    let Some(store) = store_of(&context).filter(|_| request.inbound.asks_to_store()) else {
        // A client that streams gets the answer even if nothing is stored.
        if request.inbound.streams() {
            return super::answer(call, request).await;
        }
        let message = "A `background` response must be stored, which needs `store` and stored_responses.enabled.";
        return Err(call.refuse(ApiError::invalid("invalid_request", Some("background"), message)));
    };
    let queued = request.inbound.empty_response("queued");
    let id = ResponseFields::of(&String::from_utf8_lossy(&queued)).id;
    let edits = ResponseEdits { id: Some(id.clone()), is_background: true, is_stored: true, ..request.edits() };
    let queued = String::from_utf8_lossy(&edits.apply(&queued)).into_owned();
    let ready_to_run = request.inbound.without_background();
    let (inbound, job) =
        match ready_to_run.and_then(|it| Ok((it, context.gateway.background.start(context.caller.owner(), &id)?))) {
            Ok(both) => both,
            Err(refusal) => return Err(call.refuse(refusal)),
        };

    // The client is told of a refusal, such as a spent budget, at once.
    let (admitted, is_admitted) = oneshot::channel();
    call.admitted = Some(admitted);
    let mut running: Running = call_model(call, inbound).boxed();
    tokio::select! {
        biased;
        outcome = &mut running => running = ready(Ok(outcome?)).boxed(),
        _ = is_admitted => {}
    }
    let turn = store.save(request.input(), &queued, None).await.map_err(ApiError::from)?.name;
    store.signal(&turn, Signal::Running).await.map_err(ApiError::from)?;

    let streams = request.inbound.streams();
    let body = match streams {
        true => OutputBody::Events(follow(job.events.subscribe(), None)),
        false => OutputBody::Json(queued.clone().into()),
    };
    job.events.send_replace(ResponseEdits::event("response.created", &queued, &[]));
    tokio::spawn(Worker { context, store, turn, edits, queued, streams, job, _request: request }.run(running));
    Ok(Output { headers: Vec::new(), body })
}

/// The response object as it stands now. A background turn's own copy is written only at its start and its end.
pub(crate) async fn current(store: &Responses, mut turn: Turn) -> Result<Turn, ResponsesError> {
    let fields = turn.fields();
    if fields.background != Some(true) {
        return Ok(turn);
    }
    let (status, error) = if store.has_signal(&turn.name, Signal::Cancel).await? {
        ("cancelled", None)
    } else if !fields.is_running() {
        return Ok(turn);
    } else if store.has_signal(&turn.name, Signal::Running).await? {
        ("in_progress", None)
    } else {
        ("failed", Some(("server_error", STOPPED)))
    };
    let response = with_status(turn.response.get(), status, error);
    turn.response = serde_json::value::RawValue::from_string(response).map_err(|_| ResponsesError::Format)?;
    Ok(turn)
}

/// The events of a background response from `after` on. If another replica runs it, they come when it has ended.
pub(crate) fn events(
    context: &RequestContext,
    store: Responses,
    id: String,
    after: Option<u64>,
) -> BoxStream<'static, Bytes> {
    if let Some(events) = context.gateway.background.events(context.caller.owner(), &id) {
        return follow(events, after);
    }
    let ended = async move {
        loop {
            let turn = current(&store, store.find(&id).await.ok()??).await.ok()?;
            match (turn.fields(), turn.events) {
                (fields, _) if fields.is_running() => sleep(POLL_EVERY).await,
                (_, Some(events)) => return Some(ResponseEdits::events_after(events.as_bytes(), after)),
                (fields, None) => {
                    let kind = if fields.is_answer() { fields.status.unwrap_or_default() } else { "failed".to_owned() };
                    return Some(ResponseEdits::event(&format!("response.{kind}"), turn.response.get(), &[]));
                }
            }
        }
    };
    stream::once(ended).filter_map(|events| ready(events.map(Bytes::from))).boxed()
}

fn follow(log: watch::Receiver<Vec<u8>>, after: Option<u64>) -> BoxStream<'static, Bytes> {
    let next = move |(mut log, sent): (watch::Receiver<Vec<u8>>, usize)| async move {
        let (events, length) = {
            let all = log.wait_for(|all| all.len() > sent).await.ok()?;
            (ResponseEdits::events_after(&all[sent..], after), all.len())
        };
        Some((Bytes::from(events), (log, length)))
    };
    stream::unfold((log, 0), next).filter(|events| ready(!events.is_empty())).boxed()
}

struct Worker {
    context: Arc<RequestContext>,
    store: Responses,
    turn: String,
    edits: ResponseEdits,
    /// The response object that the client was first given.
    queued: String,
    streams: bool,
    job: Job,
    /// Holds the request's share of the memory budget.
    _request: Request,
}

impl Worker {
    async fn run(self, running: Running) {
        let outcome = tokio::select! {
            outcome = self.read(running) => outcome,
            stopped = self.watch() => Err(stopped),
        };
        let (response, last_events) = outcome.unwrap_or_else(|error| {
            let code = ResponseEdits::error_code(&error);
            let response = with_status(&self.queued, "failed", Some((code, &error.message)));
            let event = ResponseEdits::event("response.failed", &response, &self.job.events.borrow());
            (response, event)
        });
        let events = self
            .streams
            .then(|| String::from_utf8_lossy(&[&self.job.events.borrow()[..], &last_events].concat()).into_owned());
        for _ in 0..SAVE_TRIES {
            match timeout(SAVE_TIMEOUT, self.store.finish(&self.turn, &response, events.clone())).await {
                Ok(Ok(())) => break,
                Ok(Err(error)) => tracing::warn!("a background response could not be stored: {error}"),
                Err(_) => tracing::warn!("a background response could not be stored in {SAVE_TIMEOUT:?}"),
            }
            sleep(SAVE_TIMEOUT).await;
        }
        self.job.events.send_modify(|all| all.extend(last_events));
    }

    /// Returns the response object, and the events that end the stream. Those are sent only once it is stored.
    async fn read(&self, running: Running) -> Result<(String, Vec<u8>), ApiError> {
        let mut events = match running.await.map_err(|failure| failure.error)?.body {
            OutputBody::Json(bytes) => {
                return Ok((String::from_utf8_lossy(&self.edits.apply(&bytes)).into_owned(), Vec::new()));
            }
            OutputBody::Events(events) => events,
        };
        let permit = self.context.memory().permit();
        while let Some(bytes) = events.next().await {
            let edited = self.edits.apply_to_events(&bytes);
            permit.grow(edited.len())?;
            if let Some(response) = ResponseEdits::last_response(&edited) {
                return Ok((response, edited.into_owned()));
            }
            self.job.events.send_modify(|all| all.extend_from_slice(&edited));
        }
        Err(ApiError::new(StatusCode::BAD_GATEWAY, "stream_broken", "The answer broke off and is incomplete."))
    }

    /// Shows that the turn is alive, and returns when it must stop.
    async fn watch(&self) -> ApiError {
        let stopped = |message| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "cancelled", message);
        for polls in 1.. {
            sleep(POLL_EVERY).await;
            if self.context.gateway.has_reached(ShutdownStage::CutOff) {
                break;
            } else if self.store.has_signal(&self.turn, Signal::Cancel).await.unwrap_or_default() {
                return stopped("The response was cancelled.");
            } else if polls % POLLS_A_HEARTBEAT == 0 {
                self.store.signal(&self.turn, Signal::Running).await.ok();
            }
        }
        stopped(STOPPED)
    }
}

fn with_status(response: &str, status: &str, error: Option<(&str, &str)>) -> String {
    let mut response: serde_json::Map<String, Value> = serde_json::from_str(response).unwrap_or_default();
    response.insert("status".to_owned(), status.into());
    response.insert("error".to_owned(), error.map(|(code, message)| json!({"code": code, "message": message})).into());
    Value::from(response).to_string()
}
