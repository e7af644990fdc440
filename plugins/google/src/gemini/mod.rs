//! Gemini's `generateContent`, as the Gemini API and Vertex AI speak it.

mod contents;
mod embeddings;
#[cfg(test)]
#[path = "../../../../providers/src/tests/upstream.rs"]
mod harness;
#[cfg(test)]
mod reply_tests;
mod request;
#[cfg(test)]
mod request_tests;
mod thinking;

use http::{HeaderMap, HeaderName, StatusCode};
use waypost_providers::gemini::{self, Family, ReplyDecoder, bare_name, path, resource_name};
use waypost_providers::json::{Index, Json};
use waypost_providers::model::{Decoder, Embeddings, Replay, Request, Rules, SchemaSubset, Vectors};
use waypost_providers::{Changes, Dialect, Encoded, Failure, FailureKind, ListedModel, Result, Target, object};

/// The `api_mode` of Claude on Vertex AI.
pub(crate) const CLAUDE_API_MODE: &str = "vertex_anthropic";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Gemini {
    Api,
    /// Vertex AI refuses call ids, lists no models, and has its own formats for token counts and embeddings.
    Vertex,
}

impl Dialect for Gemini {
    fn name(&self) -> &'static str {
        match self {
            Self::Api => gemini::NAME,
            Self::Vertex => gemini::VERTEX,
        }
    }

    fn key_header(&self) -> HeaderName {
        HeaderName::from_static("x-goog-api-key")
    }

    fn api_mode_by_model(&self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Api => &[],
            Self::Vertex => &[("*claude-*", CLAUDE_API_MODE)],
        }
    }

    fn models_request(&self) -> Option<(&'static str, HeaderMap)> {
        (*self == Self::Api).then(|| ("/models?pageSize=1000", HeaderMap::new()))
    }

    fn read_models(&self, body: &[u8]) -> Option<Vec<ListedModel>> {
        let mut index = Index::default();
        let models = index.read(str::from_utf8(body).ok()?).ok()?.get("models").some()?;
        let listed = |model: Json<'_>| {
            let id = bare_name(&model.get("name").str()?).to_owned();
            Some(ListedModel { id, context_length: model.get("inputTokenLimit").u64() })
        };
        Some(models.items().filter_map(listed).collect())
    }

    fn rules(&self, target: &Target<'_>) -> Rules {
        Rules {
            media_in_results: Family::of(target) == Family::Three,
            no_system_prompt: bare_name(target.info.family.as_deref().unwrap_or(target.model)).starts_with("gemma-3"),
            error_results: true,
            json_mode: true,
            schemas: SchemaSubset::Open,
            replay: Replay::Own,
            max_temperature: Some(2.0),
            max_stop_sequences: Some(5),
            ..Rules::default()
        }
    }

    fn encode<'a>(&self, request: &'a Request<'a>, target: &Target<'a>, changes: &mut Changes) -> Result<Encoded<'a>> {
        let method = if request.stream { "streamGenerateContent?alt=sse" } else { "generateContent" };
        let body = request::prompt(*self, request, target, changes)?.with("toolConfig", request::tool_config(request));
        if request.format.is_some() && !request.tools.is_empty() && Family::of(target) == Family::Two {
            let message = format!("{} does not take tools and a JSON format together", target.model);
            return Err(Failure::unsupported(message));
        }
        let body = body.with("generationConfig", request::generation_config(request, target, changes));
        Ok(Encoded::new(path(target.model, method), body))
    }

    fn decoder(&self, _: &HeaderMap) -> Box<dyn Decoder> {
        Box::<ReplyDecoder>::default()
    }

    fn encode_count<'a>(
        &self,
        request: &'a Request<'a>,
        target: &Target<'a>,
        changes: &mut Changes,
    ) -> Result<Encoded<'a>> {
        let prompt = request::prompt(*self, request, target, changes)?;
        let body = match self {
            Self::Api => object! { "generateContentRequest": prompt.with("model", resource_name(target.model)) },
            Self::Vertex => prompt,
        };
        Ok(Encoded::new(path(target.model, "countTokens"), body))
    }

    fn read_count(&self, reply: Json<'_>) -> Option<u64> {
        reply.get("totalTokens").u64()
    }

    fn encode_embeddings<'a>(&self, request: &'a Embeddings<'a>, target: &Target<'a>) -> Result<Encoded<'a>> {
        match self {
            Self::Api => Ok(embeddings::batch(request, target.model)),
            Self::Vertex => Ok(embeddings::predict(request, target.model)),
        }
    }

    fn max_embedding_inputs(&self, model: &str) -> usize {
        match self {
            Self::Api => 100,
            Self::Vertex if model.contains("gemini") => 1,
            Self::Vertex => 250,
        }
    }

    fn read_embeddings<'a>(&self, reply: Json<'a>) -> Option<Vectors<'a>> {
        embeddings::read(reply)
    }

    /// An unsupported country or a project without billing gives a 400, but every request would fail the same way.
    fn failure_kind(&self, status: StatusCode, _: &HeaderMap, body: &str) -> Option<FailureKind> {
        let mut index = Index::default();
        let body = index.read(body).ok()?;
        let is_barred = body.first().or(body).get("error").get("status").is("FAILED_PRECONDITION");
        (status == StatusCode::BAD_REQUEST && is_barred).then_some(FailureKind::Forbidden)
    }
}
