use http::HeaderMap;

use crate::dialect::{Dialect, Encoded, Target, chat::ChatCompletions};
use crate::error::{Failure, Result};
use crate::model::{Changes, Decoder, Request, Rules};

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
