//! The WebSocket transport of the Responses API.
//!
//! Each message is a request of its own: it is authenticated with the handshake's headers under the current config,
//! and goes through the pipeline. Messages with one `stream_id` form a lane, and run in order. Lanes run side by side.

use std::collections::VecDeque;
use std::future::{poll_fn, ready};
use std::{io, net::IpAddr, pin::pin, sync::Arc, task::Poll, time::Duration};

use axum::{body::Body, extract::Request, response::Response};
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream, SelectAll};
use futures_util::{FutureExt, SinkExt, StreamExt};
use http::{HeaderMap, HeaderValue, StatusCode, header};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{MissedTickBehavior, interval, sleep};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig, frame::coding::CloseCode};
use tokio_tungstenite::tungstenite::{Error, Message};
use waypost_providers::socket::{Create, error_message, messages};
use waypost_providers::{Api, ApiError, Inbound, ResponseEdits};
use waypost_routing::overloaded;

use super::metered::Metered;
use crate::endpoints::wrong_method;
use crate::gateway::{Gateway, ShutdownStage};
use crate::pipeline::context::{RequestContext, request_id};
use crate::pipeline::output::{Output, OutputBody};
use crate::pipeline::{authenticate::authenticate, call::ModelCall, error::CallError, quota, resolve};
use crate::responses::{self, history::Unstored, store_of};

/// As at OpenAI, so clients know to reconnect.
const MAX_AGE: Duration = Duration::from_secs(60 * 60);
const MAX_LANES: usize = 32;
const MAX_WAITING: usize = 16;
const READ_BUFFER_BYTES: usize = 16 << 10;

/// The server puts this in a request that asks for an upgrade. The connection's own task runs the session that a
/// handler leaves in it, so a session counts against `max_connections`, and a shutdown waits for it.
#[derive(Clone)]
pub(crate) struct Upgrade {
    pub(crate) peer: IpAddr,
    pub(crate) session: Arc<Mutex<Option<BoxFuture<'static, ()>>>>,
}

pub(super) async fn upgrade(context: RequestContext, mut request: Request) -> Response {
    let (Ok(accepted), Some(Upgrade { peer, session })) =
        (create_response_with_body(&request, Body::empty), request.extensions_mut().remove())
    else {
        let mut response = wrong_method(request).await;
        response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("POST"));
        return response;
    };
    let upgraded = hyper::upgrade::on(&mut request);
    let mut handshake = request.map(drop);
    // This names the transport, and the provider is called over HTTP.
    if handshake.headers().get("openai-beta").is_some_and(|beta| beta.as_bytes().starts_with(b"responses_websockets")) {
        handshake.headers_mut().remove("openai-beta");
    }
    let serve = async move {
        let Ok(upgraded) = upgraded.await else { return };
        tracing::debug!(id = context.id.to_str().ok(), "opened a WebSocket");
        let limit = Some(context.runtime.settings.server.max_body_bytes);
        let config = WebSocketConfig::default().read_buffer_size(READ_BUFFER_BYTES);
        let config = Some(config.max_message_size(limit).max_frame_size(limit));
        let metered = Metered::new(TokioIo::new(upgraded), context.memory().permit());
        let socket = WebSocketStream::from_raw_socket(metered, Role::Server, config).await;
        let (keep_alive, gateway) = (context.runtime.snapshot.policy.keep_alive, context.gateway.clone());
        drop(context);
        let session = Session { socket, gateway, peer, handshake, lanes: Vec::new(), running: SelectAll::new() };
        session.run(keep_alive).await.ok();
    };
    *session.lock() = Some(serve.boxed());
    accepted
}

struct Session {
    socket: WebSocketStream<Metered<TokioIo<Upgraded>>>,
    gateway: Arc<Gateway>,
    peer: IpAddr,
    handshake: http::Request<()>,
    lanes: Vec<Lane>,
    /// The steps of the requests in flight, each with its lane's index.
    running: SelectAll<BoxStream<'static, (usize, Step)>>,
}

#[derive(Default)]
struct Lane {
    id: Option<String>,
    is_busy: bool,
    waiting: VecDeque<Create>,
    latest: Option<Arc<Unstored>>,
}

enum Step {
    Send(Vec<String>),
    /// Sets what the lane remembers. It comes before the response's last event, after which the client may name it.
    Remember(Option<Unstored>),
    /// A request that continued from this response has failed.
    Forget(Option<String>),
    Done,
}

impl Session {
    async fn run(mut self, keep_alive: Duration) -> Result<(), Error> {
        let (mut too_old, mut pings, gateway) = (pin!(sleep(MAX_AGE)), interval(keep_alive), self.gateway.clone());
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        pings.reset();
        loop {
            let is_idle = !self.lanes.iter().any(|lane| lane.is_busy);
            let stage = if is_idle { ShutdownStage::Draining } else { ShutdownStage::CutOff };
            // The server wakes every connection when a shutdown reaches its next stage.
            let stopping = poll_fn(|_| if gateway.has_reached(stage) { Poll::Ready(()) } else { Poll::Pending });
            tokio::select! {
                biased;
                () = stopping => {
                    let error = ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "shutting_down", "Waypost is stopping.");
                    return self.close((!is_idle).then_some(error), CloseCode::Restart).await;
                }
                Some((lane, step)) = self.running.next() => self.take_step(lane, step).await?,
                () = &mut too_old, if is_idle => {
                    let message = "A connection lasts 60 minutes. Open a new one.";
                    let error = ApiError::invalid("websocket_connection_limit_reached", None, message);
                    return self.close(Some(error), CloseCode::Normal).await;
                }
                message = self.socket.next() => match message {
                    Some(Ok(message)) => self.receive(message).await?,
                    Some(Err(Error::Capacity(_))) => {
                        let message = "The message is over server.max_body_bytes. Send less, or raise that.";
                        let error = ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message);
                        return self.close(Some(error), CloseCode::Size).await;
                    }
                    Some(Err(Error::Io(error))) if error.kind() == io::ErrorKind::OutOfMemory => {
                        let error = overloaded("The message does not fit in the memory that is free", "max_buffered_bytes");
                        return self.close(Some(error), CloseCode::Again).await;
                    }
                    Some(Err(_)) | None => return Ok(()),
                },
                _ = pings.tick() => self.socket.send(Message::Ping(Default::default())).await?,
            }
        }
    }

    async fn receive(&mut self, message: Message) -> Result<(), Error> {
        self.socket.get_mut().message_ended(message.len());
        let create = match message {
            Message::Text(text) => Create::read(&text),
            Message::Binary(_) => Err(ApiError::invalid("invalid_request", None, "Send JSON in a text message.")),
            _ => return Ok(()),
        };
        let stream_id = create.as_ref().ok().and_then(|create| create.stream_id.clone());
        match create.and_then(|create| self.enqueue(create)) {
            Ok(lane) => self.start_next(lane),
            Err(error) => self.socket.send(error_message(&error, None, stream_id.as_deref()).into()).await?,
        }
        Ok(())
    }

    fn enqueue(&mut self, mut create: Create) -> Result<usize, ApiError> {
        let too_many = |what: String| {
            ApiError::new(
                StatusCode::TOO_MANY_REQUESTS,
                "rate_limit_exceeded",
                format!("A connection may have {what}."),
            )
        };
        if self.lanes.iter().map(|lane| lane.waiting.len()).sum::<usize>() >= MAX_WAITING {
            return Err(too_many(format!("{MAX_WAITING} requests waiting. Wait for a response to end")));
        }
        let permit = self.context()?.memory().permit();
        permit.grow(create.body.len())?;
        create.body = permit.attach_to(create.body);
        let known = self.lanes.iter().position(|lane| lane.id == create.stream_id);
        let at = known.or((self.lanes.len() < MAX_LANES).then_some(self.lanes.len()));
        let at = at.ok_or_else(|| too_many(format!("{MAX_LANES} values of `stream_id`. Use one again")))?;
        self.lanes.extend(known.is_none().then(|| Lane { id: create.stream_id.clone(), ..Lane::default() }));
        self.lanes[at].waiting.push_back(create);
        Ok(at)
    }

    fn start_next(&mut self, at: usize) {
        let lane = &mut self.lanes[at];
        let Some(create) = lane.waiting.pop_front_if(|_| !lane.is_busy) else { return };
        lane.is_busy = true;
        let mut headers = self.handshake.headers().clone();
        headers.extend(create.headers.clone());
        let unstored = self.lanes.iter().filter_map(|lane| lane.latest.clone()).collect();
        let steps = steps(self.context(), headers, create, unstored).flatten_stream().chain(stream::iter([Step::Done]));
        self.running.push(steps.map(move |step| (at, step)).boxed());
    }

    async fn take_step(&mut self, at: usize, step: Step) -> Result<(), Error> {
        let lane = &mut self.lanes[at];
        match step {
            Step::Send(all) => self.socket.send_all(&mut stream::iter(all).map(|text| Ok(text.into()))).await?,
            Step::Remember(latest) => lane.latest = latest.map(Arc::new),
            Step::Forget(id) => _ = lane.latest.take_if(|latest| Some(&latest.id) == id.as_ref()),
            Step::Done => {
                lane.is_busy = false;
                self.start_next(at);
            }
        }
        Ok(())
    }

    /// A key may be revoked, and the config reloaded, while a connection is open.
    fn context(&self) -> Result<RequestContext, ApiError> {
        let (gateway, runtime) = (self.gateway.clone(), self.gateway.runtime());
        let caller = authenticate(&gateway, &runtime, self.peer, &self.handshake)?;
        Ok(RequestContext { gateway, runtime, caller, id: request_id(&HeaderMap::new()), options: Default::default() })
    }

    async fn close(mut self, error: Option<ApiError>, code: CloseCode) -> Result<(), Error> {
        self.running.clear();
        if let Some(error) = error {
            self.socket.feed(error_message(&error, None, None).into()).await?;
        }
        self.socket.close(Some(CloseFrame { code, reason: Default::default() })).await
    }
}

/// Runs one request, and returns the steps that its answer makes.
async fn steps(
    context: Result<RequestContext, ApiError>,
    headers: HeaderMap,
    create: Create,
    unstored: Vec<Arc<Unstored>>,
) -> BoxStream<'static, Step> {
    let (stream_id, mut previous_id) = (create.stream_id.clone(), None);
    let answering = async {
        let mut call = ModelCall::new(Api::Responses, Arc::new(context?));
        let inbound = match read(&mut call, &create, &headers) {
            Ok(inbound) => inbound,
            Err(refusal) => return Err(call.refuse(refusal)),
        };
        previous_id = inbound.previous_response_id().map(String::from);
        let (call, request) = responses::prepare(call, inbound, &unstored).await?;
        let (context, inbound) = (call.context.clone(), request.inbound.clone());
        let output = match create.generates {
            true => responses::answer(call, request).await?,
            false => responses::deliver(context.clone(), request, warm_up(call, &inbound).await?).await,
        };
        let is_stored = inbound.asks_to_store() && store_of(&context).is_some();
        Ok::<_, CallError>((output, context, (!is_stored).then_some(inbound)))
    };
    let (Output { headers, body }, context, to_remember) = match answering.await {
        Ok(answered) => answered,
        Err(CallError { error, native_body, .. }) => {
            let message = error_message(&error, native_body.as_deref(), stream_id.as_deref());
            return stream::iter([Step::Forget(previous_id), Step::Send(vec![message])]).boxed();
        }
    };
    let all = headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let mut headers = Some(all.chain(context.id.to_str().map(|id| ("x-request-id", id))).collect::<Value>());
    let to_steps = move |events: bytes::Bytes| {
        let last = to_remember.as_ref().and_then(|inbound| Some((inbound, ResponseEdits::last_response(&events)?)));
        let remember = last.map(|(inbound, response)| match Unstored::new(&context, inbound, &response) {
            None => Step::Forget(previous_id.take()),
            latest => Step::Remember(latest),
        });
        stream::iter(remember.into_iter().chain([Step::Send(messages(&events, stream_id.as_deref(), &mut headers))]))
    };
    body.into_stream().filter(|events| ready(!events.is_empty())).flat_map(to_steps).boxed()
}

fn read(call: &mut ModelCall, create: &Create, headers: &HeaderMap) -> Result<Inbound, ApiError> {
    if call.read_options(headers)?.tools.is_some() {
        return Err(ApiError::invalid("invalid_header", None, "x-waypost-tools works on /v1/chat/completions."));
    }
    Inbound::parse(Api::Responses, create.body.clone(), headers)
}

/// Answers `generate: false` with an empty response, and calls no model.
async fn warm_up(call: Box<ModelCall>, inbound: &Inbound) -> Result<Output, CallError> {
    let context = call.discard();
    resolve::plan(&context, inbound).await?;
    quota::peek(&context).await?;
    quota::count_poll(&context).await?;
    let events = inbound.replay(&inbound.empty_response("completed")).unwrap_or_default();
    Ok(Output { headers: Vec::new(), body: OutputBody::new(events, true) })
}
