//! Converts a request or an answer of any client dialect to OpenAI chat, which is the format that plugins read.

use std::sync::Arc;

use bytes::Bytes;
use waypost_config::ModelInfo;

use crate::catalog::Quirks;
use crate::client_api::{Api, ReplyOptions};
use crate::dialect::{Target, chat::ChatCompletions};
use crate::memory::{ConversationMemory, Issuer};
use crate::request::Inbound;
use crate::stream::{CheckedRelay, relay_all};
use crate::translate::reply::{ReplyMeta, Translated};

impl Inbound {
    /// The request as OpenAI chat. `None` if it is not a conversation, or can't be translated.
    pub fn as_chat(&self, memory: &ConversationMemory) -> Option<Bytes> {
        if self.api() == Api::Chat {
            return Some(self.bytes().clone());
        }
        let target = Target {
            provider: "",
            credential: "",
            model: self.model().unwrap_or_default(),
            // No family's rules apply: plugins read what the client asked for, not what its model would be sent.
            info: &ModelInfo { family: Some(String::new()), ..ModelInfo::default() },
            dialect: &(Arc::new(ChatCompletions) as _),
            quirks: &Quirks { system_messages: true, ..Quirks::default() },
            extra_body: &Default::default(),
            plain_history: false,
            memory,
            output_cap: None,
        };
        self.api().is_conversation().then(|| self.build(&target))?.ok().map(|prepared| prepared.body)
    }
}

/// Converts everything that a client of `api` was sent, as one body or as events, to one chat completion.
pub fn answer_as_chat(api: Api, answer: &[u8]) -> Option<Vec<u8>> {
    let chat = Api::Chat.client_api();
    let relay = match api {
        Api::Chat => chat.relay(ReplyOptions { wants_usage: true, ..ReplyOptions::default() }),
        _ if !api.is_conversation() => return None,
        _ => {
            let (decoder, writer) = (api.client_api().decoder(), chat.writer());
            CheckedRelay::boxed(Translated::new(decoder, writer, ReplyMeta::default(), Issuer::default()))
        }
    };
    relay_all(relay, answer)
}
