//! The chat completions dialect, with the completions and embeddings endpoints beside it.

pub(crate) mod arguments;
pub(crate) mod calls;
mod decode;
mod encode;
pub(crate) mod ending;
pub(crate) mod fields;
pub(crate) mod merge;

use http::{HeaderMap, HeaderName, header::AUTHORIZATION};

use super::{Dialect, Encoded, Target};
use crate::error::Failure;
use crate::model::{Changes, Decoder, Request, Rules};
use crate::stream::framing::FramedDecoder;

pub(crate) const NAME: &str = "chat_completions";

pub struct ChatCompletions;

impl Dialect for ChatCompletions {
    fn name(&self) -> &'static str {
        NAME
    }

    fn key_header(&self) -> HeaderName {
        AUTHORIZATION
    }

    fn base_url<'a>(&self, configured: &'a str) -> &'a str {
        configured.strip_suffix("/chat/completions").unwrap_or(configured)
    }

    fn models_request(&self) -> Option<(&'static str, HeaderMap)> {
        Some(("/models", HeaderMap::new()))
    }

    fn rules(&self, target: &Target<'_>) -> Rules {
        encode::rules(target)
    }

    fn encode<'a>(
        &self,
        request: &'a Request<'a>,
        target: &Target<'a>,
        changes: &mut Changes,
    ) -> Result<Encoded<'a>, Failure> {
        encode::encode(request, target, changes)
    }

    fn decoder(&self, _: &HeaderMap) -> Box<dyn Decoder> {
        Box::new(FramedDecoder::<decode::ReplyDecoder>::default())
    }

    fn takes_call_id(&self, id: &str) -> bool {
        id.len() <= 40
    }
}
