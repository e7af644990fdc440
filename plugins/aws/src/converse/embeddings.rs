//! Embeddings on Bedrock. Converse has none, so the body is in the vendor's format: Cohere's, or otherwise Titan's.

use waypost_providers::json::{Json, Out};
use waypost_providers::model::{Embeddings, Vectors};
use waypost_providers::{Failure, Result, object};

pub(super) fn is_cohere(model: &str) -> bool {
    model.contains("cohere.")
}

pub(super) fn body<'a>(request: &'a Embeddings<'a>, model: &str) -> Result<Out<'a>> {
    match (is_cohere(model), request.inputs.as_slice()) {
        (true, texts) => Ok(object! {
            "texts": texts.iter().collect::<Out<'_>>(),
            "input_type": "search_document",
            "truncate": "NONE",
            "output_dimension": request.dimensions,
        }),
        (false, [text]) => Ok(object! { "inputText": text, "dimensions": request.dimensions }),
        (false, _) => Err(Failure::unsupported(format!("{model} embeds one input a call; unset max_embedding_inputs"))),
    }
}

pub(super) fn read(reply: Json<'_>) -> Option<Vectors<'_>> {
    let many = reply.get("embeddings");
    let vectors = match reply.get("embedding").some() {
        Some(one) => vec![one],
        None => many.get("float").or(many).some()?.items().collect(),
    };
    Some(Vectors { vectors, input_tokens: reply.get("inputTextTokenCount").u64() })
}
