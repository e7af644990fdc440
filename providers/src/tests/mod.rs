//! Tests of whole exchanges, through the crate's public API.

mod client;
mod defaults;
mod errors;
mod families;
mod forwarding;
mod history;
mod inspection;
mod odd_servers;
mod plugin;
mod properties;
mod provider;
mod reply_parts;
mod requests;
mod resume;
mod schemas;
mod streams;
mod tools;

use std::sync::Arc;

use client::{history_field, list};
use http::{HeaderMap, StatusCode};
use provider::sse;
use serde_json::{Value, json};
use waypost_config::{JsonObject, ModelInfo};

use crate::Api::{self, Chat, Messages, Responses};
use crate::{ApiError, ConversationMemory, Dialect, Failure, Inbound, Prepared, Progress, Quirks, Target};

const APIS: [Api; 3] = [Chat, Responses, Messages];

/// Every client with every provider.
fn pairs() -> impl Iterator<Item = (Api, Api)> {
    APIS.into_iter().flat_map(|client| APIS.map(|provider| (client, provider)))
}

#[derive(Clone)]
pub(crate) struct Provider {
    pub name: &'static str,
    pub model: &'static str,
    pub credential: &'static str,
    pub dialect: Arc<dyn Dialect>,
    pub info: ModelInfo,
    pub quirks: Quirks,
    pub extra_body: JsonObject,
    pub plain_history: bool,
    pub memory: ConversationMemory,
    pub output_cap: Option<u64>,
    pub client_headers: HeaderMap,
}

impl Provider {
    pub(crate) fn speaking(api: Api) -> Self {
        Self {
            name: api.name(),
            model: "m",
            credential: "",
            dialect: match api {
                Responses => Arc::new(crate::Responses),
                Messages => Arc::new(crate::Messages),
                _ => Arc::new(crate::ChatCompletions),
            },
            info: ModelInfo { max_output_tokens: Some(16384), ..ModelInfo::default() },
            quirks: Quirks::default(),
            extra_body: JsonObject::new(),
            plain_history: false,
            memory: ConversationMemory::default(),
            output_cap: None,
            client_headers: HeaderMap::new(),
        }
    }

    /// A provider whose model has no metadata except what its name implies.
    fn serving(api: Api, model: &'static str) -> Self {
        let info = crate::ModelRules::of(model, &ModelInfo::default()).info.clone();
        Self { model, info, ..Self::speaking(api) }
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn prepare(&self, api: Api, body: impl ToString) -> Result<Prepared, Failure> {
        self.prepare_parsed(&Inbound::parse(api, body.to_string().into(), &self.client_headers).unwrap())
    }

    pub(crate) fn prepare_parsed(&self, inbound: &Inbound) -> Result<Prepared, Failure> {
        let Self { name, credential, dialect, info, quirks, extra_body, plain_history, memory, .. } = self;
        inbound.prepare(&Target {
            provider: name,
            credential,
            model: self.model,
            info,
            dialect,
            quirks,
            extra_body,
            plain_history: *plain_history,
            memory,
            output_cap: self.output_cap,
        })
    }

    /// The body that the provider gets, and the changes.
    fn gets(&self, api: Api, body: impl ToString) -> (Value, Vec<String>) {
        let prepared = self.prepare(api, body).unwrap();
        (serde_json::from_slice(&prepared.body).unwrap(), prepared.changes.into_iter().map(Into::into).collect())
    }

    /// As [`gets`](Self::gets), for a simple question with these fields added.
    fn gets_with(&self, api: Api, fields: Value) -> (Value, Vec<String>) {
        self.gets(api, asking(api, fields))
    }

    fn refuses(&self, api: Api, body: impl ToString) -> String {
        let failure = self.prepare(api, body).err().unwrap();
        assert_eq!(failure.kind, crate::FailureKind::Unsupported);
        failure.message
    }

    fn errs(&self, api: Api, body: impl ToString, status: u16, error: impl ToString) -> Failure {
        let (reader, status) = (self.prepare(api, body).unwrap().reader, StatusCode::from_u16(status).unwrap());
        reader.failure(status, &HeaderMap::new(), error.to_string().into())
    }

    fn answers(&self, api: Api, body: impl ToString, reply: &str) -> Relayed {
        self.answers_in_pieces(api, body, &[reply.as_bytes()])
    }

    fn answers_in_pieces(&self, api: Api, body: impl ToString, pieces: &[&[u8]]) -> Relayed {
        let (mut relay, mut out) = (self.prepare(api, body).unwrap().reader.relay(&HeaderMap::new()), Vec::new());
        let pushed = pieces.iter().try_for_each(|piece| relay.push(piece, &mut out));
        let failure = pushed.and_then(|()| relay.finish(&mut out)).err();
        if failure.is_some() && relay.progress().committed {
            relay.fail(&ApiError::new(StatusCode::BAD_GATEWAY, "stream_broken", "It broke."), &mut out);
        }
        Relayed { api, text: String::from_utf8(out).unwrap(), failure, progress: relay.progress() }
    }
}

struct Relayed {
    api: Api,
    text: String,
    failure: Option<Failure>,
    progress: Progress,
}

impl Relayed {
    fn events(&self) -> Vec<Value> {
        let data = self.text.lines().filter_map(|line| line.strip_prefix("data: ")).filter(|data| *data != "[DONE]");
        data.map(|data| serde_json::from_str(data).unwrap()).collect()
    }

    /// The reply as a client puts it together.
    fn body(&self) -> Value {
        assert!(self.failure.is_none(), "{:?}", self.failure);
        serde_json::from_str(&self.text).unwrap_or_else(|_| client::assemble(self.api, &self.events()))
    }

    fn seen(&self) -> client::Seen {
        client::read(self.api, &self.body())
    }
}

/// What a client gets from a plain provider of this dialect, which sends `reply` to a simple question.
fn exchange(client: Api, provider: Api, stream: bool, reply: &str) -> Relayed {
    Provider::speaking(provider).answers(client, ask(client, stream), reply)
}

pub(crate) fn parse(api: Api, body: impl ToString) -> Inbound {
    Inbound::parse(api, body.to_string().into(), &HeaderMap::new()).unwrap()
}

fn ask(api: Api, stream: bool) -> Value {
    let mut body = json!({"model": "m", "stream": stream, history_field(api): [{"role": "user", "content": "Hi"}]});
    if api == Chat && stream {
        body["stream_options"] = json!({"include_usage": true});
    }
    body
}

fn asking(api: Api, fields: Value) -> Value {
    let mut body = ask(api, false);
    body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    body
}

/// One field of each item, joined with spaces.
fn each(items: &Value, field: &str) -> String {
    list(items).iter().map(|item| item[field].as_str().unwrap_or("-")).collect::<Vec<_>>().join(" ")
}
