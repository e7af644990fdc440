//! The dialects of endpoints that can't chat.

use http::HeaderMap;

use super::{Compatible, MediaCall, MediaCodec, MediaRequest};
use crate::dialect::{Dialect, Encoded, Target, chat::ChatCompletions};
use crate::error::{Failure, Result};
use crate::model::{Changes, Decoder, Request, Rules};

pub(crate) const RERANK: &str = "rerank";

/// The dialect of a provider that cannot chat. It serves what the media registries hold under its id.
pub struct MediaOnly;

impl Dialect for MediaOnly {
    fn name(&self) -> &'static str {
        "media"
    }

    fn rules(&self, target: &Target<'_>) -> Rules {
        ChatCompletions.rules(target)
    }

    fn encode<'a>(&self, _: &'a Request<'a>, target: &Target<'a>, _: &mut Changes) -> Result<Encoded<'a>> {
        Err(Failure::unsupported(format!("{} serves media, not chat", target.provider)))
    }

    fn decoder(&self, headers: &HeaderMap) -> Box<dyn Decoder> {
        ChatCompletions.decoder(headers)
    }
}

/// Version 2 of Cohere's rerank API, which has its own path beside a provider's OpenAI-compatible one.
pub struct RerankOnly;

impl Dialect for RerankOnly {
    fn name(&self) -> &'static str {
        RERANK
    }

    fn base_url<'a>(&self, configured: &'a str) -> &'a str {
        let endings = ["/compatibility/v1", "/v2/rerank", "/v2", "/v1"];
        endings.into_iter().find_map(|ending| configured.strip_suffix(ending)).unwrap_or(configured)
    }

    fn rules(&self, target: &Target<'_>) -> Rules {
        MediaOnly.rules(target)
    }

    fn encode<'a>(&self, _: &'a Request<'a>, target: &Target<'a>, _: &mut Changes) -> Result<Encoded<'a>> {
        Err(Failure::unsupported(format!("{} reranks, and does not chat", target.provider)))
    }

    fn decoder(&self, headers: &HeaderMap) -> Box<dyn Decoder> {
        MediaOnly.decoder(headers)
    }
}

impl MediaCodec for RerankOnly {
    fn encode(&self, request: MediaRequest<'_>, changes: &mut Changes) -> Result<MediaCall> {
        Ok(MediaCall { path: "/v2/rerank".to_owned(), ..Compatible.encode(request, changes)? })
    }

    fn translates(&self) -> bool {
        false
    }
}
