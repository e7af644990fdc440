//! `embedContent`, which has one input, and `batchEmbedContents`, which has a list of such requests.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::GeminiApi;
use super::fields::{get, is_named, number, parts};
use crate::classify;
use crate::client_api::embeddings::{EmbeddingsFormat, encoded, only_text};
use crate::dialect::Target;
use crate::error::{Failure, Result};
use crate::model::{Changes, Embeddings, Usage, Vectors};
use crate::stream::framing::unreadable;
use crate::wire::json::{Json, Out, Text, object};

const HANDLED: [&str; 4] = ["model", "models", "content", "outputDimensionality"];

/// A reply can hold millions of numbers, so its vectors are kept as raw JSON and never indexed.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Reply<'a> {
    #[serde(borrow, skip_serializing)]
    embedding: Option<&'a RawValue>,
    #[serde(borrow)]
    embeddings: Vec<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage_metadata: Option<Counts>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    prompt_token_count: Option<u64>,
}

impl EmbeddingsFormat for GeminiApi {
    fn embedding_inputs<'a>(&self, root: Json<'a>) -> Json<'a> {
        if *self == Self::BatchEmbed { get(root, "requests") } else { Json::default() }
    }

    fn read_embeddings<'a>(
        &self,
        root: Json<'a>,
        target: &Target<'_>,
        changes: &mut Changes,
    ) -> Result<Embeddings<'a>> {
        let requests = || self.embedding_inputs(root).or(root).one_or_many();
        let text = |request: Json<'a>| {
            let texts = parts(get(request, "content")).map(|part| part.get("text").some().map(Json::text));
            texts.collect::<Option<Vec<_>>>().map(Text::paragraphs)
        };
        let inputs = requests().map(text).collect::<Option<Vec<_>>>().filter(|inputs| !inputs.is_empty());
        let mut sizes = requests().map(|request| number(get(request, "outputDimensionality")));
        let dimensions = sizes.next().flatten();
        if sizes.any(|size| size != dimensions) {
            return Err(Failure::unsupported(format!("{} takes one `outputDimensionality` a call", target.provider)));
        }
        let fields = requests().flat_map(Json::fields).filter(|(_, value)| !value.is_null());
        fields
            .filter(|(key, _)| !HANDLED.iter().any(|it| is_named(*key, it)))
            .for_each(|(key, _)| changes.dropped(key.tag()));
        Ok(Embeddings { inputs: inputs.ok_or_else(|| only_text(target))?, dimensions })
    }

    fn write_vectors<'a>(&self, reply: &Vectors<'a>, _: &'a str, _: bool) -> Option<Out<'a>> {
        let all = reply.vectors.iter().map(|vector| Some(object! { "values": encoded(*vector, false)? }));
        let mut all = all.collect::<Option<Vec<_>>>()?.into_iter();
        let body = match self {
            Self::BatchEmbed => object! { "embeddings": all.collect::<Vec<_>>() },
            _ => object! { "embedding": all.next()? },
        };
        Some(body.with("usageMetadata", reply.input_tokens.map(|tokens| object! { "promptTokenCount": tokens })))
    }

    fn forward_vectors(&self, body: &str, _: bool, out: &mut Vec<u8>) -> Result<Option<Usage>> {
        let reply = serde_json::from_str::<Reply<'_>>(body).ok();
        let reply = reply.filter(|reply| reply.embedding.is_some() || !reply.embeddings.is_empty());
        let counts = reply.ok_or_else(|| classify::no_answer(body))?.usage_metadata;
        out.extend_from_slice(body.as_bytes());
        Ok(counts.and_then(|counts| counts.prompt_token_count).map(|input| Usage { input, ..Usage::default() }))
    }

    fn join_vectors(&self, answers: &[Vec<u8>], usage: Option<Usage>) -> Result<Vec<u8>> {
        let usage_metadata = usage.map(|usage| Counts { prompt_token_count: Some(usage.prompt()) });
        let mut all = Reply { usage_metadata, ..Reply::default() };
        for answer in answers {
            all.embeddings.extend(serde_json::from_slice::<Reply<'_>>(answer).map_err(unreadable)?.embeddings);
        }
        serde_json::to_vec(&all).map_err(unreadable)
    }
}
