//! The Responses dialect, as providers speak it.

mod decode;
mod encode;

use http::HeaderMap;

use super::{Dialect, Encoded, Target, chat::embeddings};
use crate::error::Result;
use crate::model::{Changes, Decoder, Embeddings, Replay, Request, Rules, SchemaSubset, Vectors};
use crate::stream::framing::FramedDecoder;
use crate::wire::json::Json;

pub(crate) const NAME: &str = "codex_responses";
pub(crate) const ENCRYPTED_REASONING: &str = "reasoning.encrypted_content";

pub struct Responses;

impl Dialect for Responses {
    fn name(&self) -> &'static str {
        NAME
    }

    fn base_url<'a>(&self, configured: &'a str) -> &'a str {
        configured.strip_suffix("/responses").unwrap_or(configured)
    }

    fn models_request(&self) -> Option<(&'static str, HeaderMap)> {
        Some(("/models", HeaderMap::new()))
    }

    fn rules(&self, target: &Target<'_>) -> Rules {
        Rules {
            system_turns: !target.plain_history,
            assistant_first: true,
            media_in_results: true,
            phases: true,
            image_detail: true,
            strict_tools: true,
            json_mode: true,
            schemas: SchemaSubset::StrictOrAny { object_root: true },
            replay: Replay::Own,
            ..Rules::default()
        }
    }

    fn encode<'a>(&self, request: &'a Request<'a>, target: &Target<'a>, changes: &mut Changes) -> Result<Encoded<'a>> {
        encode::encode(request, target, changes)
    }

    fn decoder(&self, _: &HeaderMap) -> Box<dyn Decoder> {
        Box::new(FramedDecoder::<decode::ReplyDecoder>::default())
    }

    fn signs_for_one_credential(&self) -> bool {
        true
    }

    fn encode_embeddings<'a>(&self, request: &'a Embeddings<'a>, target: &Target<'a>) -> Result<Encoded<'a>> {
        Ok(embeddings::encode(request, target.model))
    }

    fn read_embeddings<'a>(&self, reply: Json<'a>) -> Option<Vectors<'a>> {
        embeddings::read(reply)
    }

    fn takes_call_id(&self, id: &str) -> bool {
        id.len() <= 64
    }
}
