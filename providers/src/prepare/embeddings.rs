//! Embeddings: splits requests that exceed a provider's batch size, and returns vectors in the client's format.

use crate::classify;
use crate::client_api::{Api, Operation};
use crate::dialect::{Dialect, MAX_INPUTS, Target};
use crate::error::{Failure, Result};
use crate::model::{Usage, Vectors};
use crate::request::Inbound;
use crate::wire::json::{Edits, Index, Json, Out};

/// The format in which the client expects its vectors.
#[derive(Default)]
pub(crate) struct VectorFormat {
    pub base64: bool,
    /// The model and the number of inputs, if the reply is to be translated.
    pub translated: Option<(String, usize)>,
    /// The token count from the reply's headers, if they have one.
    pub input_tokens: Option<u64>,
}

/// Splits a request with more inputs than the target accepts into batches. Empty if no split is needed.
pub(crate) fn split(inbound: &Inbound, target: &Target<'_>) -> Result<Vec<Inbound>> {
    if inbound.api().operation() != Operation::Embeddings {
        return Ok(Vec::new());
    }
    let (root, input) = (inbound.root(), inbound.client_api().embedding_inputs(inbound.root()));
    // A list of numbers is one input, in tokens.
    if input.first().u64().is_some() {
        return Ok(Vec::new());
    }
    let size = target.quirks.max_embedding_inputs.unwrap_or_else(|| target.dialect.max_embedding_inputs(target.model));
    let size = size.max(1);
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
pub fn join_embeddings(api: Api, answers: &[Vec<u8>], usage: Option<Usage>) -> Result<Vec<u8>> {
    api.client_api().join_vectors(answers, usage)
}

impl VectorFormat {
    pub(crate) fn forwarded(root: Json<'_>) -> Self {
        Self { base64: root.get("encoding_format").is("base64"), ..Self::default() }
    }

    pub(crate) fn write(
        &self,
        api: Api,
        dialect: &dyn Dialect,
        body: &str,
        out: &mut Vec<u8>,
    ) -> Result<Option<Usage>> {
        let client = api.client_api();
        let Some((model, count)) = &self.translated else { return client.forward_vectors(body, self.base64, out) };
        let mut index = Index::default();
        let is_whole = |reply: &Vectors<'_>| {
            reply.vectors.len() == *count
                && reply.vectors.iter().all(|vector| vector.some_text().is_some() || vector.first().f64().is_some())
        };
        let reply = index.read(body).ok().and_then(|reply| dialect.read_embeddings(reply)).filter(is_whole);
        let mut reply = reply.ok_or_else(|| classify::no_answer(body))?;
        reply.input_tokens = reply.input_tokens.or(self.input_tokens);
        client.write_vectors(&reply, model, self.base64).ok_or_else(|| classify::no_answer(body))?.write(out);
        Ok(reply.input_tokens.map(|input| Usage { input, ..Usage::default() }))
    }
}
