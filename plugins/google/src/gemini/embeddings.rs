//! Encodes embedding requests, whose format differs between the Gemini API and Vertex AI.

use waypost_providers::json::{Json, Out};
use waypost_providers::model::{Embeddings, Vectors};
use waypost_providers::{Encoded, object};

use super::{path, resource_name};

pub(super) fn batch<'a>(request: &'a Embeddings<'a>, model: &str) -> Encoded<'a> {
    let one = |text| {
        object! {
            "model": resource_name(model),
            "content": object! { "parts": vec![object! { "text": text }] },
            "outputDimensionality": request.dimensions,
        }
    };
    let requests: Out<'_> = request.inputs.iter().map(one).collect();
    Encoded::new(path(model, "batchEmbedContents"), object! { "requests": requests })
}

pub(super) fn predict<'a>(request: &'a Embeddings<'a>, model: &str) -> Encoded<'a> {
    let instances: Out<'_> = request.inputs.iter().map(|text| object! { "content": text }).collect();
    // By default, Vertex silently truncates an input that is too long.
    let parameters = object! { "autoTruncate": false, "outputDimensionality": request.dimensions };
    Encoded::new(path(model, "predict"), object! { "instances": instances, "parameters": parameters })
}

pub(super) fn read(reply: Json<'_>) -> Option<Vectors<'_>> {
    let list = reply.get("embeddings").or(reply.get("predictions")).some()?;
    let embeddings = || list.items().map(|item| item.get("embeddings").or(item));
    let mut counts = embeddings().map(|embedding| embedding.get("statistics").get("token_count").u64());
    let counted = counts.try_fold(0_u64, |sum, count| sum.checked_add(count?));
    Some(Vectors {
        vectors: embeddings().map(|embedding| embedding.get("values").some()).collect::<Option<_>>()?,
        input_tokens: reply.get("usageMetadata").get("promptTokenCount").u64().or(counted),
    })
}
