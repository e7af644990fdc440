//! The chat completions dialect, as providers speak it.

pub(crate) mod arguments;
pub(crate) mod calls;
mod decode;
pub(crate) mod embeddings;
mod encode;
pub(crate) mod ending;
pub(crate) mod fields;
pub(crate) mod merge;

use http::HeaderMap;

use super::{Dialect, Encoded, Target};
use crate::catalog::ReasoningHistory;
use crate::error::Result;
use crate::model::{Changes, Decoder, Embeddings, Replay, Request, Rules, SchemaSubset, Vectors};
use crate::stream::framing::FramedDecoder;
use crate::wire::json::Json;

pub(crate) const NAME: &str = "chat_completions";

pub struct ChatCompletions;

impl Dialect for ChatCompletions {
    fn name(&self) -> &'static str {
        NAME
    }

    fn base_url<'a>(&self, configured: &'a str) -> &'a str {
        configured.strip_suffix("/chat/completions").unwrap_or(configured)
    }

    fn models_request(&self) -> Option<(&'static str, HeaderMap)> {
        Some(("/models", HeaderMap::new()))
    }

    fn rules(&self, target: &Target<'_>) -> Rules {
        let any_schema = SchemaSubset::StrictOrAny { object_root: target.quirks.standard_only };
        Rules {
            system_turns: target.quirks.system_messages && !target.plain_history,
            assistant_first: true,
            cache_markers: target.quirks.cache_markers,
            image_detail: true,
            strict_tools: true,
            json_mode: true,
            // The model's family decides, because a gateway passes the schema on to that model's own API.
            schemas: target.family().schemas.unwrap_or(any_schema),
            replay: match target.quirks.reasoning_history {
                ReasoningHistory::Accepted => Replay::Own,
                ReasoningHistory::Required => Replay::AnyText,
                ReasoningHistory::Refused => Replay::Nothing,
            },
            max_stop_sequences: Some(4),
            ..Rules::default()
        }
    }

    fn encode<'a>(&self, request: &'a Request<'a>, target: &Target<'a>, changes: &mut Changes) -> Result<Encoded<'a>> {
        encode::encode(request, target, changes)
    }

    fn decoder(&self, _: &HeaderMap) -> Box<dyn Decoder> {
        Box::new(FramedDecoder::<decode::ReplyDecoder>::default())
    }

    fn encode_embeddings<'a>(&self, request: &'a Embeddings<'a>, target: &Target<'a>) -> Result<Encoded<'a>> {
        Ok(embeddings::encode(request, target.model))
    }

    fn read_embeddings<'a>(&self, reply: Json<'a>) -> Option<Vectors<'a>> {
        embeddings::read(reply)
    }

    fn takes_call_id(&self, id: &str) -> bool {
        id.len() <= 40
    }
}
