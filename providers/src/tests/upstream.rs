//! A fake target, sample requests and a reader of replies for the tests of dialect plugins, which include it by path.

use std::sync::Arc;

use http::HeaderMap;
use serde_json::{Value, json};
use waypost_config::ModelInfo;
use waypost_providers::model::{Decoder, Event};
use waypost_providers::{Api, ConversationMemory, Dialect, Failure, Inbound, Prepared, Quirks, Target};

/// A target, and what the proxy would remember between its requests.
pub(super) struct Upstream {
    pub dialect: Arc<dyn Dialect>,
    pub model: &'static str,
    pub info: ModelInfo,
    pub memory: ConversationMemory,
}

impl Upstream {
    pub(super) fn prepare(&self, api: Api, request: &Value) -> Result<Prepared, Failure> {
        Inbound::parse(api, request.to_string().into(), &HeaderMap::new()).unwrap().prepare(&Target {
            output_cap: None,
            provider: "cloud",
            credential: "",
            model: self.model,
            info: &self.info,
            dialect: &self.dialect,
            quirks: &Quirks::default(),
            extra_body: &Default::default(),
            plain_history: false,
            memory: &self.memory,
        })
    }

    /// The body that is sent, and the changes that are reported.
    pub(super) fn send(&self, api: Api, request: &Value) -> (Value, String) {
        let Prepared { body, changes, .. } = self.prepare(api, request).unwrap();
        (serde_json::from_slice(&body).unwrap(), changes.join(" "))
    }

    /// What the client gets for a reply.
    pub(super) fn answer(&self, api: Api, request: &Value, reply: Value) -> Value {
        let (mut relay, mut out) = (self.prepare(api, request).unwrap().reader.relay(&HeaderMap::new()), Vec::new());
        relay.push(reply.to_string().as_bytes(), &mut out).and_then(|()| relay.finish(&mut out)).unwrap();
        serde_json::from_slice(&out).unwrap()
    }

    pub(super) fn refusal(&self, status: u16, headers: HeaderMap, body: Value) -> Failure {
        let reader = self.prepare(Api::Chat, &hello(json!({}))).unwrap().reader;
        reader.failure(status.try_into().unwrap(), &headers, body.to_string().into())
    }
}

pub(super) fn show(event: Event<'_>) -> String {
    match event {
        Event::Text(text) => format!("text {}", text.to_plain()),
        Event::Reasoning(text) => format!("thought {}", text.to_plain()),
        Event::Signature(signature) if signature.redacted => format!("redacted {}", signature.value.to_plain()),
        Event::Signature(signature) => format!("signed {}", signature.value.to_plain()),
        Event::Call { index, id, name } => format!("call {index} {}#{}", name.to_plain(), id.to_plain()),
        Event::Arguments { index, text } => format!("args {index} {}", text.to_plain()),
        Event::Stop(stop) => format!("{stop:?}"),
        other => format!("{other:?}"),
    }
}

/// Each event that a new decoder gives for these pieces, as `show` words it.
pub(super) fn decode<'a, D: Decoder + Default>(
    mut pieces: impl Iterator<Item = &'a [u8]>,
) -> Result<Vec<String>, Failure> {
    let (mut reply, mut events) = (D::default(), Vec::new());
    let mut sink = |event: Event<'_>| {
        events.push(show(event));
        Ok(())
    };
    pieces.try_for_each(|piece| reply.push(piece, &mut sink))?;
    reply.finish(&mut sink).map(|()| events)
}

pub(super) fn hello(mut fields: Value) -> Value {
    fields["messages"] = json!([{"role": "user", "content": "Hello"}]);
    fields
}

pub(super) fn call(id: &str, name: &str, arguments: &str) -> Value {
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
}

pub(super) fn extend(request: &mut Value, messages: impl IntoIterator<Item = Value>) {
    request["messages"].as_array_mut().unwrap().extend(messages);
}

pub(super) fn screenshot_history() -> Value {
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}});
    json!({"max_tokens": 99, "tools": [{"name": "look", "input_schema": {"type": "object"}}], "messages": [
        {"role": "user", "content": "Look"},
        {"role": "assistant", "content": [
            {"type": "text", "text": "Looking"},
            {"type": "tool_use", "id": "a", "name": "look", "input": {}},
        ]},
        {"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "Seen"}, image]},
            {"type": "text", "text": "And?"},
        ]},
    ]})
}

pub(super) const SCHEMA: &str = r##"{"$schema":"s","type":"object","properties":{"pattern":{"$ref":"#/$defs/n"},"answer":{"minimum":1.0,"maximum":9007199254740993}},"additionalProperties":false}"##;
