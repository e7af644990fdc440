use http::{HeaderMap, HeaderName, header::AUTHORIZATION};

use crate::dialect::chat::ChatCompletions;
use crate::dialect::{Dialect, Encoded, Target};
use crate::error::Failure;
use crate::model::{Changes, Decoder, Request, Rules};

/// The dialect of a provider that cannot chat. It serves what the media registries hold under its id.
pub struct MediaOnly;

impl Dialect for MediaOnly {
    fn name(&self) -> &'static str {
        "media"
    }

    fn key_header(&self) -> HeaderName {
        AUTHORIZATION
    }

    fn models_request(&self) -> Option<(&'static str, HeaderMap)> {
        None
    }

    fn rules(&self, target: &Target<'_>) -> Rules {
        ChatCompletions.rules(target)
    }

    fn encode<'a>(&self, _: &'a Request<'a>, target: &Target<'a>, _: &mut Changes) -> Result<Encoded<'a>, Failure> {
        Err(Failure::unsupported(format!("{} serves media, not chat", target.provider)))
    }

    fn decoder(&self, headers: &HeaderMap) -> Box<dyn Decoder> {
        ChatCompletions.decoder(headers)
    }
}
