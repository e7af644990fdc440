//! The simulated providers. Each sends a request's answer, or the rest of a resumed one, unless a fault is injected.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use bytes::Bytes;
use fastrand::usize;
use futures_util::future::{self, BoxFuture};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use http::{HeaderMap, HeaderName, StatusCode};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use waypost_config::{Config, ConfigError};
use waypost_providers::{Api, ChatCompletions, Dialect, Failure, FailureKind, Messages, Responses};
use waypost_registry::{Call, Plugin, Registries, Reply, Transport, TransportBuilder, TransportOptions};

use super::client::{history_field, list};
use super::provider;
use super::scenario::{RequestSpec, Scenario, millis, one_in, one_of};

#[derive(Clone)]
pub(super) struct Upstream {
    scenario: Arc<Scenario>,
    began: Instant,
    log: Arc<Mutex<Vec<ProviderCall>>>,
}

#[derive(Clone, Debug)]
pub(super) struct ProviderCall {
    pub request: usize,
    pub provider: usize,
    pub at: Duration,
    pub fault: Option<Fault>,
    /// Alive for as long as the gateway holds the call open.
    pub connection: Weak<()>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    Unreachable,
    Silent,
    Status(u16),
    /// A 429, with its `retry-after-ms`.
    Limited(u64),
    /// A reply that is truncated at a random byte.
    Cut(Cut),
    /// When asked to resume, the model starts again in different words.
    Rewords,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cut {
    Closes,
    Resets,
    Stalls,
    Pings,
    ErrorEvent,
}

impl Fault {
    fn draw() -> Self {
        match fastrand::u8(..16) {
            0 => Self::Unreachable,
            1 => Self::Silent,
            2..=4 => Self::Status(one_of([400, 401, 402, 403, 404, 408, 429, 500, 500, 503, 529])),
            5..=6 => Self::Limited(one_of([300, 1500, 20_000])),
            _ => Self::Cut(one_of([Cut::Closes, Cut::Resets, Cut::Stalls, Cut::Pings, Cut::ErrorEvent])),
        }
    }
}

impl Upstream {
    pub(super) fn new(scenario: Arc<Scenario>) -> Self {
        Self { scenario, began: Instant::now(), log: Arc::default() }
    }

    pub(super) fn calls(&self) -> Vec<ProviderCall> {
        self.log.lock().unwrap().clone()
    }

    async fn answer(&self, call: Call) -> Result<Reply, Failure> {
        let provider: usize = call.url.host_str().unwrap()[1..].parse().unwrap();
        let (at, api) = (self.began.elapsed(), self.scenario.providers[provider].api);
        let body: Value = serde_json::from_slice(&call.body).unwrap();
        let turns: Vec<String> = list(&body[history_field(api)]).iter().map(text_of).collect();
        let spec = self.scenario.specs.iter().find(|spec| spec.name() == turns[0]).unwrap();

        let mut fault = self.scenario.providers[provider].fails_at(at).then(Fault::draw);
        let mut text = text_to_generate(spec, &turns);
        if let Some(said) = turns.get(1).filter(|said| said.trim().len() > 32 && fault.is_some() && one_in(4)) {
            (fault, text) = (Some(Fault::Rewords), format!("{}, or so", &said[..said.ceil_char_boundary(24)]));
        }
        let connection = Arc::new(());
        self.log.lock().unwrap().push(ProviderCall {
            request: spec.id,
            provider,
            at,
            fault,
            connection: Arc::downgrade(&connection),
        });

        sleep(millis(0..one_of([100, 100, 4000]))).await;
        // Some real servers ignore the request's `stream` field.
        let streams = (body["stream"] == true) != one_in(20);
        let reply = || provider::reply(api, streams, &spec.says(&text), false);
        let refusal = || in_pieces(json!({"error": {"message": "Not now."}}).to_string().into());
        let mut headers = HeaderMap::new();
        let (status, body) = match fault {
            None | Some(Fault::Rewords) => (200, in_pieces(reply().into())),
            Some(Fault::Unreachable) => return Err(Failure::new(FailureKind::Unreachable, "connection refused")),
            Some(Fault::Silent) => future::pending().await,
            Some(Fault::Status(status)) => (status, refusal()),
            Some(Fault::Limited(wait)) => {
                headers.insert(HeaderName::from_static("retry-after-ms"), wait.into());
                (429, refusal())
            }
            Some(Fault::Cut(cut)) => (200, cut.of(reply(), api)),
        };
        let body = body.inspect(move |_| _ = &connection).boxed();
        Ok(Reply { status: StatusCode::from_u16(status).unwrap(), headers, body })
    }
}

fn text_of(turn: &Value) -> String {
    let parts = list(&turn["content"]).iter().map(|part| &part["text"]);
    parts.chain([&turn["content"]]).filter_map(Value::as_str).collect()
}

/// The text to generate. After a prefill, a model continues. Told to in a user turn, it may first repeat the last words
/// as instructed, or everything, or nothing.
fn text_to_generate(spec: &RequestSpec, turns: &[String]) -> String {
    let Some(said) = turns.get(1) else { return spec.text.clone() };
    let rest = spec.text.strip_prefix(said).unwrap_or_else(|| panic!("nobody said {said:?} to {spec:?}"));
    let Some((_, last_words)) = turns.get(2).and_then(|instruction| instruction.split_once("\n\n")) else {
        return rest.to_owned();
    };
    let obedient = format!("{last_words}{}", &spec.text[said.trim_end().len()..]);
    one_of([obedient, spec.text.clone(), rest.to_owned()])
}

type Pieces = BoxStream<'static, Result<Bytes, Failure>>;

/// Splits at random bytes, with delays that are too short to cause a timeout.
fn in_pieces(mut bytes: Bytes) -> Pieces {
    let longest = one_of([300, 1000, 100_000]);
    let next = move || (!bytes.is_empty()).then(|| bytes.split_to(usize(1..longest).min(bytes.len())));
    stream::iter(std::iter::from_fn(next)).then(|piece| sleep(millis(0..60)).map(|()| Ok(piece))).boxed()
}

impl Cut {
    fn of(self, reply: String, api: Api) -> Pieces {
        let mut at = usize(..reply.len());
        if matches!(self, Self::Pings | Self::ErrorEvent) {
            at = reply[..reply.floor_char_boundary(at)].rfind("\n\n").map_or(0, |end| end + 2);
        }
        let error = match api {
            Api::Messages => r#"{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}"#,
            Api::Responses => r#"{"type":"response.failed","response":{"error":{"code":"server_error"}}}"#,
            _ => r#"{"error":{"message":"It fell over."}}"#,
        };
        let ping = |()| sleep(Duration::from_secs(1)).map(|()| Ok(": ping\n\n".into()));
        let ending = match self {
            Self::Closes => stream::empty().boxed(),
            Self::Resets => stream::iter([Err(Failure::transient("connection reset"))]).boxed(),
            Self::Stalls => stream::pending().boxed(),
            Self::Pings => stream::repeat(()).then(ping).boxed(),
            Self::ErrorEvent => in_pieces(format!("data: {error}\n\ndata: [DONE]\n\n").into()),
        };
        in_pieces(Bytes::from(reply).slice(..at)).chain(ending).boxed()
    }
}

impl Transport for Upstream {
    fn send(&self, call: Call) -> BoxFuture<'_, Result<Reply, Failure>> {
        self.answer(call).boxed()
    }
}

/// A plugin that serves `sim://` URLs with the given transport, in the three built-in dialects.
pub(crate) struct SimPlugin(pub(crate) Arc<dyn Transport>);

impl TransportBuilder for SimPlugin {
    fn build(&self, _: &TransportOptions) -> Result<Arc<dyn Transport>, Failure> {
        Ok(self.0.clone())
    }
}

impl Plugin for SimPlugin {
    fn name(&self) -> &'static str {
        "simulation"
    }

    fn register(&self, _: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        let dialects: [Arc<dyn Dialect>; 3] = [Arc::new(ChatCompletions), Arc::new(Responses), Arc::new(Messages)];
        dialects.into_iter().for_each(|dialect| registries.dialects.add(dialect.name(), dialect));
        registries.transport_builders.add("sim", Arc::new(Self(self.0.clone())));
        Ok(())
    }
}
