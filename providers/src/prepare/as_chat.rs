//! A request or an answer of any client dialect as OpenAI chat, which is what plugins read.

use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;
use waypost_config::ModelInfo;

use crate::{
    catalog::Quirks,
    client_api::{Api, chat},
    dialect::{Dialect, Target, chat::ChatCompletions, messages::Messages, responses::Responses},
    memory::{Issuer, Memory},
    request::Inbound,
    stream::{CheckedRelay, PassthroughRelay},
    translate::reply::{Context, Translated},
    wire::json::{Edits, Json, Out, object},
};

pub(crate) fn request(inbound: &Inbound, memory: &Memory) -> Option<Bytes> {
    match inbound.api() {
        Api::Chat => Some(inbound.bytes().clone()),
        Api::Responses | Api::Messages => {
            let target = Target {
                provider: "",
                credential: "",
                model: inbound.model().unwrap_or_default(),
                // Plugins read what the client asked for, and not what its model would be sent.
                info: &ModelInfo { family: Some(String::new()), ..ModelInfo::default() },
                dialect: &(Arc::new(ChatCompletions) as _),
                quirks: &Quirks { system_messages: true, ..Quirks::default() },
                extra_body: &Default::default(),
                cautious: false,
                memory,
                output_cap: None,
            };
            inbound.prepare(&target).ok().map(|prepared| prepared.body)
        }
        Api::Completions | Api::Embeddings | Api::CountTokens | Api::Media(_) => None,
    }
}

/// One chat completion, from all that a client of `api` was sent, whole or as events.
pub fn answer_as_chat(api: Api, answer: &[u8]) -> Option<Vec<u8>> {
    let translated = |dialect: &dyn Dialect| {
        let (decoder, writer) = (dialect.decoder(&HeaderMap::new()), Box::<chat::Write>::default());
        CheckedRelay::boxed(Translated::new(decoder, writer, Context::default(), Issuer::anonymous(), false))
    };
    let mut relay = match api {
        Api::Chat => PassthroughRelay::boxed(chat::ForwardedReply::new(
            chat::Choices::new(api, Issuer::anonymous()),
            false,
            true,
            false,
        )),
        Api::Responses => translated(&Responses),
        Api::Messages => translated(&Messages),
        Api::Completions | Api::Embeddings | Api::CountTokens | Api::Media(_) => return None,
    };
    let mut out = Vec::new();
    relay.push(answer, &mut out).and_then(|()| relay.finish(&mut out)).ok().map(|()| out)
}

/// The body with a text after the last thing that the user said. Tool results are not the user's words.
pub(crate) fn with_context(api: Api, root: Json<'_>, context: &str) -> Option<Vec<u8>> {
    let history = root.get("messages").or(root.get("input"));
    let is_users = |message: &Json<'_>| {
        message.get("role").is("user") && !message.get("content").items().any(|part| part.get("type").is("tool_result"))
    };
    let content = if history.is_string() { history } else { history.items().filter(is_users).last()?.get("content") };
    let mut edits = Edits::default();
    match content.str() {
        Some(text) => edits.replace(content, format!("{text}\n\n{context}")),
        None => {
            let added = object! { "type": if api == Api::Responses { "input_text" } else { "text" }, "text": context };
            edits.replace(content.some()?, content.items().map(Out::from).chain([added]).collect::<Vec<_>>());
        }
    }
    Some(edits.apply(root))
}
