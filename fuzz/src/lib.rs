//! Helpers for the fuzz targets. The first few bytes of an input select options, and the rest is what is parsed.

#[path = "../../plugins/aws/src/converse/mod.rs"]
mod converse;
#[path = "../../plugins/google/src/gemini/mod.rs"]
mod gemini;

/// A stand-in for the AWS plugin's settings, which `converse` imports.
mod settings {
    pub(crate) struct Guardrail {
        pub guardrail_identifier: Option<String>,
        pub guardrail_version: Option<String>,
        pub stream_processing_mode: Option<String>,
        pub trace: Option<String>,
    }
}

use std::sync::{Arc, LazyLock};

use http::HeaderMap;
use serde::de::IgnoredAny;
use waypost_config::ModelInfo;
use waypost_providers::json::{Index, Text};
use waypost_providers::{Api, ChatCompletions, ConversationMemory, Dialect, Failure, Inbound, Messages, Prepared};
use waypost_providers::{Quirks, Responses, Target, sse};

pub static MEMORY: LazyLock<ConversationMemory> = LazyLock::new(ConversationMemory::default);

pub fn pick<T: Clone>(options: &[T], byte: u8) -> T {
    options[usize::from(byte) % options.len()].clone()
}

pub fn dialects() -> [Arc<dyn Dialect>; 6] {
    [
        Arc::new(ChatCompletions),
        Arc::new(Responses),
        Arc::new(Messages),
        Arc::new(gemini::Gemini::Api),
        Arc::new(gemini::Gemini::Vertex),
        Arc::new(converse::Converse { guardrail: None }),
    ]
}

/// Prepares a request for a fake target. Each bit of `traits` switches one of the target's properties.
pub fn prepare(inbound: &Inbound, dialect: &Arc<dyn Dialect>, traits: u8) -> Result<Prepared, Failure> {
    let has = |bit: u8| traits >> bit & 1 == 1;
    let info = ModelInfo { supports_prefill: Some(has(0)), max_output_tokens: Some(4096), ..ModelInfo::default() };
    inbound.prepare(&Target {
        output_cap: None,
        provider: "lab",
        credential: "",
        model: pick(&["m", "anthropic.claude-sonnet-4", "gemini-2.5-pro", "gemini-3-pro"], traits >> 3),
        info: &info,
        dialect,
        quirks: &Quirks { function_tools_only: has(1), ..Quirks::default() },
        extra_body: &Default::default(),
        plain_history: has(2),
        memory: &MEMORY,
    })
}

pub fn question(api: Api, streams: bool) -> Inbound {
    if api == Api::Gemini {
        let body = format!(r#"{{"model": "m", "stream": {streams}, "contents": {{"parts": {{"text": "Hi"}}}}}}"#);
        return Inbound::parse(api, body.into(), &HeaderMap::new()).unwrap();
    }
    let field = if matches!(api, Api::Responses | Api::Embeddings) { "input" } else { "messages" };
    let history = if api == Api::Embeddings { r#""Hi""# } else { r#"[{"role": "user", "content": "Hi"}]"# };
    let body = format!(r#"{{"model": "m", "stream": {streams}, "{field}": {history}}}"#);
    Inbound::parse(api, body.into(), &HeaderMap::new()).unwrap()
}

/// Returns the bytes that the client is sent for a provider's reply, and whether the answer was complete.
pub fn relay(prepared: Prepared, reply: &[u8], piece_bytes: usize) -> (Vec<u8>, bool) {
    let (mut relay, mut out) = (prepared.reader.relay(&HeaderMap::new()), Vec::new());
    let pushed = reply.chunks(piece_bytes).try_for_each(|piece| relay.push(piece, &mut out));
    let is_whole = pushed.and_then(|()| relay.finish(&mut out)).is_ok();
    assert_eq!(is_whole, relay.progress().done);
    (out, is_whole)
}

#[track_caller]
pub fn assert_json(bytes: &[u8]) {
    let text = str::from_utf8(bytes).unwrap();
    assert!(serde_json::from_str::<IgnoredAny>(text).is_ok(), "{text}");
}

/// Extracts the answer's text from a client's stream, and asserts that it consists of complete JSON events.
pub fn text_of(api: Api, stream: &[u8]) -> Text<'static> {
    assert!(stream.is_empty() || stream.ends_with(b"\n\n"));
    let (mut text, mut index) = (Text::default(), Index::default());
    let read = |sse::Event { name, data }: sse::Event<'_>| {
        if data != "[DONE]" {
            assert_json(data.as_bytes());
            let event = index.read(data).unwrap_or_default();
            let kind = Some(event.get("type").tag()).filter(|kind| !kind.is_empty()).unwrap_or(name);
            let piece = match (api, kind) {
                (Api::Chat, _) => event.get("choices").first().get("delta").get("content"),
                (Api::Responses, "response.output_text.delta") => event.get("delta"),
                (Api::Gemini, _) => {
                    let mut parts = event.get("candidates").first().get("content").get("parts").items();
                    let said = parts.find(|it| it.get("thought").bool() != Some(true) && !it.get("text").is_empty());
                    said.unwrap_or_default().get("text")
                }
                (Api::Messages, "content_block_start") => event.get("content_block").get("text"),
                (Api::Messages, "content_block_delta") => event.get("delta").get("text"),
                _ => Default::default(),
            };
            text.push(&piece.text());
        }
        Ok(())
    };
    sse::Parser::default().push(stream, read).unwrap();
    text
}
