//! Claude on Vertex AI: the Messages dialect, with the model in the path and the version in the body.

use http::{HeaderMap, HeaderName};
use percent_encoding::utf8_percent_encode;
use waypost_providers::gemini::ESCAPED;
use waypost_providers::json::{Index, Out};
use waypost_providers::model::{Decoder, Request, Rules};
use waypost_providers::{Changes, Dialect, Encoded, Failure, Messages, RequestParts, Result, Target};

use crate::gemini::Gemini;

const VERSION: &str = "vertex-2023-10-16";

pub(crate) struct VertexClaude;

impl Dialect for VertexClaude {
    /// Uses the Messages dialect's name and not its own `api_mode`, so that Messages requests are forwarded.
    fn name(&self) -> &'static str {
        Messages.name()
    }

    fn key_header(&self) -> HeaderName {
        Gemini::Vertex.key_header()
    }

    fn base_url<'a>(&self, configured: &'a str) -> &'a str {
        configured.rsplit_once("/publishers/").map_or(configured, |(location, _)| location)
    }

    fn takes_call_id(&self, id: &str) -> bool {
        Messages.takes_call_id(id)
    }

    fn rules(&self, target: &Target<'_>) -> Rules {
        Messages.rules(target)
    }

    fn encode<'a>(&self, request: &'a Request<'a>, target: &Target<'a>, changes: &mut Changes) -> Result<Encoded<'a>> {
        Messages.encode(request, target, changes)
    }

    fn decoder(&self, headers: &HeaderMap) -> Box<dyn Decoder> {
        Messages.decoder(headers)
    }

    fn address(&self, request: RequestParts<'_>, target: &Target<'_>) -> Result<()> {
        let mut index = Index::default();
        let body = str::from_utf8(request.body).ok().and_then(|body| index.read(body).ok());
        let body = body.ok_or_else(|| Failure::unsupported("the request is too deeply nested for Vertex AI"))?;
        let model = target.model.strip_prefix("anthropic/").unwrap_or(target.model);
        let (resource, method, in_body) = match body.get("stream").bool() {
            _ if request.path.ends_with("/count_tokens") => ("count-tokens", "rawPredict", Some(model)),
            Some(true) => (model, "streamRawPredict", None),
            _ => (model, "rawPredict", None),
        };
        // The caller chooses the model's name, so it is escaped: it must not select another API method.
        *request.path = format!("/publishers/anthropic/models/{}:{method}", utf8_percent_encode(resource, ESCAPED));
        *request.body = Out::fields_of(body).with("model", in_body).with("anthropic_version", VERSION).to_vec().into();
        request.headers.remove("anthropic-version");
        Ok(())
    }
}
