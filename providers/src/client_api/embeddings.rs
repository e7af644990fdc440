//! How a client API asks for embeddings and gets them back.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::classify;
use crate::dialect::{Target, chat::fields};
use crate::error::{Failure, Result};
use crate::model::{Changes, Embeddings, Usage, Vectors};
use crate::stream::framing::unreadable;
use crate::wire::json::{Index, Json, Out, object};

/// The default methods handle OpenAI's format. `base64` is whether the client asked for that encoding.
pub(crate) trait EmbeddingsFormat {
    /// The list that is split if the target takes fewer inputs at once.
    fn embedding_inputs<'a>(&self, root: Json<'a>) -> Json<'a> {
        root.get("input")
    }

    /// Reads the request, for a provider of another dialect.
    fn read_embeddings<'a>(
        &self,
        root: Json<'a>,
        target: &Target<'_>,
        changes: &mut Changes,
    ) -> Result<Embeddings<'a>> {
        let inputs = root.get("input").one_or_many().map(|input| input.is_string().then(|| input.text()));
        let inputs = inputs.collect::<Option<Vec<_>>>().filter(|inputs| !inputs.is_empty());
        let inputs = inputs.ok_or_else(|| only_text(target))?;
        let known = ["model", "models", "input", "dimensions", "encoding_format"];
        let unknown = root.fields().filter(|(key, value)| !value.is_null() && !known.contains(&key.tag()));
        unknown.for_each(|(key, _)| changes.dropped(key.tag()));
        Ok(Embeddings { inputs, dimensions: root.get("dimensions").u64() })
    }

    /// Writes the vectors of a translated request. `None` if one of them can't be encoded.
    fn write_vectors<'a>(&self, reply: &Vectors<'a>, model: &'a str, base64: bool) -> Option<Out<'a>> {
        let data = reply.vectors.iter().enumerate().map(|(index, vector)| {
            Some(object! { "object": "embedding", "index": index, "embedding": encoded(*vector, base64)? })
        });
        let usage = reply.input_tokens.map(|tokens| object! { "prompt_tokens": tokens, "total_tokens": tokens });
        Some(object! { "object": "list", "data": data.collect::<Option<Vec<_>>>()?, "model": model, "usage": usage })
    }

    /// Passes a reply of this dialect on unchanged, unless the provider ignored `encoding_format`.
    fn forward_vectors(&self, body: &str, base64: bool, out: &mut Vec<u8>) -> Result<Option<Usage>> {
        let list = serde_json::from_str::<EmbeddingList<'_>>(body).ok().filter(|list| !list.data.is_empty());
        let mut list = list.ok_or_else(|| classify::no_answer(body))?;
        let usage = list.usage.and_then(|usage| fields::read_usage(Index::default().read(usage.get()).ok()?));
        let (wrong, mut is_recoded) = (if base64 { '[' } else { '"' }, false);
        for item in list.data.iter_mut().filter(|item| item.embedding.get().starts_with(wrong)) {
            let recoded =
                recode(item.embedding.get(), base64).ok_or_else(|| unreadable("an embedding is not a vector"))?;
            (item.embedding, is_recoded) = (Cow::Owned(recoded), true);
        }
        match is_recoded {
            true => list.write(out)?,
            false => out.extend_from_slice(body.as_bytes()),
        }
        Ok(usage)
    }

    /// Merges the answers to a request's batches, in order, into one answer.
    fn join_vectors(&self, answers: &[Vec<u8>], usage: Option<Usage>) -> Result<Vec<u8>> {
        let usage =
            usage.map(|usage| serde_json::json!({"prompt_tokens": usage.prompt(), "total_tokens": usage.total()}));
        let usage = usage.as_ref().map(serde_json::value::to_raw_value).transpose().map_err(unreadable)?;
        let mut all = EmbeddingList { object: "", data: Vec::new(), model: None, usage: usage.as_deref() };
        for answer in answers {
            let mut answer: EmbeddingList<'_> = serde_json::from_slice(answer).map_err(unreadable)?;
            answer.data.sort_by_key(|item| item.index);
            all.model = answer.model;
            all.data.append(&mut answer.data);
        }
        all.data.iter_mut().enumerate().for_each(|(index, item)| item.index = Some(index));
        let mut out = Vec::with_capacity(answers.iter().map(Vec::len).sum());
        all.write(&mut out).map(|()| out)
    }
}

/// A vector of either encoding, in the one that is asked for.
pub(super) fn encoded(vector: Json<'_>, base64: bool) -> Option<Out<'_>> {
    if vector.is_string() == base64 {
        Some(vector.into())
    } else {
        Some(Out::Raw(recode(vector.raw(), base64)?.get().to_owned().into()))
    }
}

pub(super) fn only_text(target: &Target<'_>) -> Failure {
    Failure::unsupported(format!("{} embeds only text", target.provider))
}

/// A reply can hold millions of numbers, so its vectors are kept as raw JSON and never indexed.
#[derive(Deserialize, Serialize)]
struct EmbeddingList<'a> {
    #[serde(skip_deserializing)]
    object: &'static str,
    #[serde(borrow)]
    data: Vec<Item<'a>>,
    #[serde(borrow)]
    model: Option<&'a RawValue>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    usage: Option<&'a RawValue>,
}

#[derive(Deserialize, Serialize)]
struct Item<'a> {
    #[serde(skip_deserializing)]
    object: &'static str,
    index: Option<usize>,
    #[serde(borrow, deserialize_with = "borrowed")]
    embedding: Cow<'a, RawValue>,
}

fn borrowed<'de: 'a, 'a, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Cow<'a, RawValue>, D::Error> {
    <&RawValue>::deserialize(deserializer).map(Cow::Borrowed)
}

impl EmbeddingList<'_> {
    fn write(mut self, out: &mut Vec<u8>) -> Result<()> {
        self.object = "list";
        self.data.iter_mut().for_each(|item| item.object = "embedding");
        serde_json::to_writer(out, &self).map_err(unreadable)
    }
}

/// Converts a vector to the requested encoding from the other one. Base64 holds little-endian 32-bit floats.
fn recode(vector: &str, base64: bool) -> Option<Box<RawValue>> {
    if base64 {
        let floats: Vec<f32> = serde_json::from_str(vector).ok()?;
        let bytes: Vec<_> = floats.into_iter().flat_map(f32::to_le_bytes).collect();
        return serde_json::value::to_raw_value(&BASE64_STANDARD.encode(bytes)).ok();
    }
    let bytes = BASE64_STANDARD.decode(serde_json::from_str::<String>(vector).ok()?).ok()?;
    let (floats, []) = bytes.as_chunks() else { return None };
    let floats = floats.iter().map(|bytes| Some(f32::from_le_bytes(*bytes)).filter(|number| number.is_finite()));
    serde_json::value::to_raw_value(&floats.collect::<Option<Vec<_>>>()?).ok()
}
