//! OpenAI's embeddings endpoint, for a client of another dialect. Providers that speak Responses have it too.

use crate::dialect::Encoded;
use crate::model::{Embeddings, Vectors};
use crate::wire::json::{Json, Out, object};

pub(crate) fn encode<'a>(request: &'a Embeddings<'a>, model: &'a str) -> Encoded<'a> {
    let input: Out<'_> = request.inputs.iter().collect();
    let body = object! { "model": model, "input": input, "dimensions": request.dimensions };
    // Some providers default to packed integers.
    Encoded::new("/embeddings", body.with("encoding_format", "float"))
}

pub(crate) fn read(reply: Json<'_>) -> Option<Vectors<'_>> {
    let mut items: Vec<_> = reply.get("data").some()?.items().collect();
    items.sort_by_key(|item| item.get("index").u64());
    let vectors = items.into_iter().map(|item| item.get("embedding")).collect();
    Some(Vectors { vectors, input_tokens: reply.get("usage").get("prompt_tokens").u64() })
}
