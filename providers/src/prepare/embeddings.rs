//! Embeddings: splits requests that exceed a provider's batch size, and returns vectors in the requested encoding.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::classify;
use crate::client_api::Operation;
use crate::dialect::{Dialect, MAX_INPUTS, Target, chat::fields};
use crate::error::{Failure, Result};
use crate::model::{Changes, Embeddings, Usage};
use crate::request::Inbound;
use crate::stream::framing::unreadable;
use crate::wire::json::{Edits, Index, Json, Out, object};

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

/// The format in which the client expects its vectors.
#[derive(Default)]
pub(crate) struct VectorFormat {
    pub base64: bool,
    /// The model and the number of inputs, if the reply is to be translated.
    pub translated: Option<(String, usize)>,
    /// The token count from the reply's headers, if they have one.
    pub input_tokens: Option<u64>,
}

pub(crate) fn read_request<'a>(root: Json<'a>, target: &Target<'_>, changes: &mut Changes) -> Result<Embeddings<'a>> {
    let input = root.get("input");
    let inputs = input.one_or_many().map(|input| input.is_string().then(|| input.text()));
    let inputs = inputs.collect::<Option<Vec<_>>>().filter(|inputs| !inputs.is_empty());
    let inputs = inputs.ok_or_else(|| Failure::unsupported(format!("{} embeds only text", target.provider)))?;
    let known = ["model", "models", "input", "dimensions", "encoding_format"];
    let unknown = root.fields().filter(|(key, value)| !value.is_null() && !known.contains(&key.tag()));
    unknown.for_each(|(key, _)| changes.dropped(key.tag()));
    Ok(Embeddings { inputs, dimensions: root.get("dimensions").u64() })
}

/// Splits a request with more inputs than the target accepts into batches. Empty if no split is needed.
pub(crate) fn split(inbound: &Inbound, target: &Target<'_>) -> Result<Vec<Inbound>> {
    let root = inbound.root();
    // A list of numbers is one input, in tokens.
    if inbound.api().operation() != Operation::Embeddings || root.get("input").first().u64().is_some() {
        return Ok(Vec::new());
    }
    let size = target.quirks.max_embedding_inputs.unwrap_or_else(|| target.dialect.max_embedding_inputs(target.model));
    let (input, size) = (root.get("input"), size.max(1));
    let calls = input.items().count().div_ceil(size);
    if calls <= 1 {
        return Ok(Vec::new());
    }
    // Every batch repeats the other fields, so bound their total size as well as the number of calls.
    if calls > MAX_INPUTS || (root.raw().len() - input.raw().len()) * calls > root.raw().len() + MAX_INPUTS * 4096 {
        let message =
            format!("{} embeds {size} inputs a call, and this needs too many calls; send fewer", target.model);
        return Err(Failure::unsupported(message));
    }
    let batch = |inputs: &[Json<'_>]| {
        let mut edits = Edits::default();
        edits.replace(input, Out::from_iter(inputs.iter().copied()));
        inbound.with_body(edits.apply(root).into()).map_err(|error| Failure::unsupported(error.message))
    };
    input.items().collect::<Vec<_>>().chunks(size).map(batch).collect()
}

/// Merges the answers to a request's batches, in order, into one answer.
pub fn join_embeddings(answers: &[Vec<u8>], usage: Option<Usage>) -> Result<Vec<u8>> {
    let usage = usage.map(|usage| serde_json::json!({"prompt_tokens": usage.prompt(), "total_tokens": usage.total()}));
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

impl VectorFormat {
    pub(crate) fn forwarded(root: Json<'_>) -> Self {
        Self { base64: root.get("encoding_format").is("base64"), ..Self::default() }
    }

    pub(crate) fn write(&self, dialect: &dyn Dialect, body: &str, out: &mut Vec<u8>) -> Result<Option<Usage>> {
        let Some((model, count)) = &self.translated else { return self.forward(body, out) };
        let mut index = Index::default();
        let reply = index.read(body).ok().and_then(|reply| dialect.read_embeddings(reply));
        let reply = reply.filter(|reply| reply.vectors.len() == *count).ok_or_else(|| classify::no_answer(body))?;
        let data = reply.vectors.iter().enumerate().map(|(index, vector)| {
            vector.first().f64()?;
            let vector =
                if self.base64 { self.recode(vector.raw())?.get().to_owned().into() } else { vector.raw().into() };
            Some(object! { "object": "embedding", "index": index, "embedding": Out::Raw(vector) })
        });
        let data = data.collect::<Option<Vec<_>>>().ok_or_else(|| classify::no_answer(body))?;
        let input_tokens = reply.input_tokens.or(self.input_tokens);
        let usage = input_tokens.map(|tokens| object! { "prompt_tokens": tokens, "total_tokens": tokens });
        object! { "object": "list", "data": data, "model": model.as_str(), "usage": usage }.write(out);
        Ok(input_tokens.map(|input| Usage { input, ..Usage::default() }))
    }

    /// Passes the reply on unchanged, unless the provider ignored `encoding_format`.
    fn forward(&self, body: &str, out: &mut Vec<u8>) -> Result<Option<Usage>> {
        let list = serde_json::from_str::<EmbeddingList<'_>>(body).ok().filter(|list| !list.data.is_empty());
        let mut list = list.ok_or_else(|| classify::no_answer(body))?;
        let usage = list.usage.and_then(|usage| fields::read_usage(Index::default().read(usage.get()).ok()?));
        let (wrong, mut is_recoded) = (if self.base64 { '[' } else { '"' }, false);
        for item in list.data.iter_mut().filter(|item| item.embedding.get().starts_with(wrong)) {
            let recoded =
                self.recode(item.embedding.get()).ok_or_else(|| unreadable("an embedding is not a vector"))?;
            (item.embedding, is_recoded) = (Cow::Owned(recoded), true);
        }
        match is_recoded {
            true => list.write(out)?,
            false => out.extend_from_slice(body.as_bytes()),
        }
        Ok(usage)
    }

    /// Converts a vector to the requested encoding from the other one. Base64 holds little-endian 32-bit floats.
    fn recode(&self, vector: &str) -> Option<Box<RawValue>> {
        if self.base64 {
            let floats: Vec<f32> = serde_json::from_str(vector).ok()?;
            let bytes: Vec<_> = floats.into_iter().flat_map(f32::to_le_bytes).collect();
            return serde_json::value::to_raw_value(&BASE64_STANDARD.encode(bytes)).ok();
        }
        let bytes = BASE64_STANDARD.decode(serde_json::from_str::<String>(vector).ok()?).ok()?;
        let (floats, []) = bytes.as_chunks() else { return None };
        serde_json::value::to_raw_value(&floats.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect::<Vec<_>>()).ok()
    }
}
