//! Bedrock's Converse API. It has one request format for all vendors' models, and each model supports a subset.

mod embeddings;
mod event_stream;
#[cfg(test)]
#[path = "../../../../providers/src/tests/upstream.rs"]
mod harness;
mod messages;
mod reasoning;
mod reply;
#[cfg(test)]
mod reply_tests;
mod request;
#[cfg(test)]
mod request_tests;

use http::{HeaderMap, StatusCode};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use waypost_providers::model::{Decoder, Embeddings, Replay, Request, Rules, Vectors};
use waypost_providers::{Changes, Dialect, Encoded, Failure, FailureKind, Result, Target, json::Json};

use crate::settings::Guardrail;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub(crate) struct Converse {
    pub guardrail: Option<Guardrail>,
}

/// This dialect lists no models, because the list belongs to another AWS service on another host.
impl Dialect for Converse {
    fn name(&self) -> &'static str {
        "bedrock_converse"
    }

    fn rules(&self, target: &Target<'_>) -> Rules {
        let family = Family::of(target);
        let takes_extras = matches!(family, Family::Claude | Family::Nova);
        Rules {
            cache_markers: takes_extras || target.quirks.cache_markers,
            media_in_results: takes_extras,
            error_results: takes_extras,
            strict_tools: true,
            calls_need_tools: true,
            // All Bedrock models share one issuer id, but most refuse Claude's reasoning, so only Claude gets any.
            replay: if family == Family::Claude { Replay::Signed } else { Replay::Nothing },
            max_temperature: Some(1.0),
            ..Rules::default()
        }
    }

    fn encode<'a>(&self, request: &'a Request<'a>, target: &Target<'a>, changes: &mut Changes) -> Result<Encoded<'a>> {
        let guardrail = self.guardrail.as_ref().map(|guardrail| request::guardrail(guardrail, request.stream));
        let body = request::body(request, target, changes)?.with("guardrailConfig", guardrail);
        Ok(Encoded::new(path(target.model, if request.stream { "converse-stream" } else { "converse" })?, body))
    }

    fn decoder(&self, _: &HeaderMap) -> Box<dyn Decoder> {
        Box::<reply::Reply>::default()
    }

    fn encode_embeddings<'a>(&self, request: &'a Embeddings<'a>, target: &Target<'a>) -> Result<Encoded<'a>> {
        Ok(Encoded::new(path(target.model, "invoke")?, embeddings::body(request, target.model)?))
    }

    fn max_embedding_inputs(&self, model: &str) -> usize {
        if embeddings::is_cohere(model) { 96 } else { 1 }
    }

    fn embedded_tokens(&self, headers: &HeaderMap) -> Option<u64> {
        headers.get("x-amzn-bedrock-input-token-count")?.to_str().ok()?.parse().ok()
    }

    fn read_embeddings<'a>(&self, reply: Json<'a>) -> Option<Vectors<'a>> {
        embeddings::read(reply)
    }

    /// Bedrock names an error's class in a header. For a few classes, the HTTP status alone is misleading.
    fn failure_kind(&self, status: StatusCode, headers: &HeaderMap, body: &str) -> Option<FailureKind> {
        let class = headers.get("x-amzn-errortype").and_then(|class| class.to_str().ok()).unwrap_or_default();
        let is_overflow = status == StatusCode::BAD_REQUEST && body.contains("Too many input tokens");
        match class.split(':').next() {
            Some("ServiceQuotaExceededException" | "ThrottlingException") => Some(FailureKind::RateLimited),
            _ if status == StatusCode::FAILED_DEPENDENCY => Some(FailureKind::Transient),
            _ => is_overflow.then_some(FailureKind::Overflow),
        }
    }
}

/// A model's family, inferred from its name. It decides which request features the model accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Family {
    Claude,
    Nova,
    OpenAi,
    /// Llama and Mistral, which refuse a message that mixes tool blocks with other blocks.
    SeparateToolBlocks,
    Other,
}

impl Family {
    fn of(target: &Target<'_>) -> Self {
        let names = [
            ("claude", Self::Claude),
            ("nova", Self::Nova),
            ("openai.", Self::OpenAi),
            ("meta.", Self::SeparateToolBlocks),
            ("mistral.", Self::SeparateToolBlocks),
        ];
        // A profile's ARN hides the model's name. Only Claude has `adaptive_thinking`, which a `family` also sets.
        let unnamed = if target.info.adaptive_thinking.is_some() { Self::Claude } else { Self::Other };
        let model = target.info.family.as_deref().unwrap_or(target.model);
        names.into_iter().find(|(name, _)| model.contains(name)).map_or(unnamed, |(_, family)| family)
    }
}

/// The caller chooses the model's name, so it is escaped and checked: it must not select another API action.
pub(crate) fn path(model: &str, action: &str) -> Result<String> {
    if model.trim_matches('.').is_empty() {
        return Err(Failure::new(FailureKind::UnknownModel, format!("`{model}` is not a model's name")));
    }
    Ok(format!("/model/{}/{action}", utf8_percent_encode(model, ESCAPED)))
}
