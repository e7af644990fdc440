//! The Messages dialect, as providers speak it.

pub(crate) mod decode;
mod encode;

use http::{HeaderMap, HeaderName, HeaderValue};

use super::{Dialect, Encoded, Target};
use crate::error::Result;
use crate::model::{Changes, Decoder, Replay, Request, Rules};
use crate::stream::framing::FramedDecoder;
use crate::wire::ids;
use crate::wire::json::{Json, Out};

pub(crate) const NAME: &str = "anthropic_messages";
pub(crate) const VERSION: HeaderName = HeaderName::from_static("anthropic-version");

pub struct Messages;

impl Dialect for Messages {
    fn name(&self) -> &'static str {
        NAME
    }

    fn key_header(&self) -> HeaderName {
        HeaderName::from_static("x-api-key")
    }

    fn base_url<'a>(&self, configured: &'a str) -> &'a str {
        ["/v1/messages", "/v1"].iter().find_map(|suffix| configured.strip_suffix(suffix)).unwrap_or(configured)
    }

    fn models_request(&self) -> Option<(&'static str, HeaderMap)> {
        Some(("/v1/models?limit=1000", version_header()))
    }

    fn rules(&self, target: &Target<'_>) -> Rules {
        Rules {
            cache_markers: true,
            media_in_results: true,
            error_results: true,
            strict_tools: true,
            replay: if target.quirks.unsigned_thinking { Replay::AnyText } else { Replay::Signed },
            max_temperature: Some(1.0),
            ..Rules::default()
        }
    }

    fn encode<'a>(&self, request: &'a Request<'a>, target: &Target<'a>, changes: &mut Changes) -> Result<Encoded<'a>> {
        encode::encode(request, target, changes)
    }

    fn encode_count<'a>(
        &self,
        request: &'a Request<'a>,
        target: &Target<'a>,
        changes: &mut Changes,
    ) -> Result<Encoded<'a>> {
        /// The endpoint refuses any field that is not part of the prompt.
        const COUNTED: [&str; 6] = ["model", "messages", "system", "tools", "tool_choice", "thinking"];
        let mut encoded = encode::encode(request, target, changes)?;
        if let Out::Object(fields) = &mut encoded.body {
            fields.retain(|(name, _)| COUNTED.contains(&&**name));
        }
        Ok(Encoded { path: "/v1/messages/count_tokens".into(), ..encoded })
    }

    fn read_count(&self, reply: Json<'_>) -> Option<u64> {
        reply.get("input_tokens").u64()
    }

    fn decoder(&self, _: &HeaderMap) -> Box<dyn Decoder> {
        Box::new(FramedDecoder::<decode::ReplyDecoder>::default())
    }

    fn takes_call_id(&self, id: &str) -> bool {
        ids::is_simple(id, 128)
    }
}

pub(crate) fn version_header() -> HeaderMap {
    HeaderMap::from_iter([(VERSION, HeaderValue::from_static("2023-06-01"))])
}
