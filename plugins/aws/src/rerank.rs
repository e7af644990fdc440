//! Reranking on Bedrock, through `InvokeModel`. Cohere's and Amazon's models both answer in the shape of Cohere's API.

use serde_json::json;
use waypost_providers::media::{MediaCall, MediaCodec, MediaRequest};
use waypost_providers::{Changes, Result};

use crate::converse::path;

const SHARED_FIELDS: [&str; 3] = ["query", "documents", "top_n"];
const COHERE_FIELDS: [&str; 1] = ["max_tokens_per_doc"];

pub(crate) struct Rerank;

impl MediaCodec for Rerank {
    fn encode(&self, request: MediaRequest<'_>, changes: &mut Changes) -> Result<MediaCall> {
        let MediaRequest { model, mut fields, .. } = request;
        let is_cohere = model.contains("cohere.");
        fields.retain(|field, _| {
            let is_known =
                SHARED_FIELDS.contains(&field.as_str()) || (is_cohere && COHERE_FIELDS.contains(&field.as_str()));
            if !is_known {
                changes.dropped(field);
            }
            is_known
        });
        if is_cohere {
            fields.insert("api_version".to_owned(), json!(2));
        }
        Ok(MediaCall::json(path(model, "invoke")?, &fields.into()))
    }
}
