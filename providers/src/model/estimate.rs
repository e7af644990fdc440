//! Estimates token counts without a tokenizer. It errs high, because a low count makes clients compact too late.

use crate::wire::json::Json;

const PROMPT_FIELDS: [&str; 8] =
    ["system", "instructions", "messages", "input", "prompt", "tools", "response_format", "output_config"];
/// The length of text that costs about as much as the largest image after the provider scales it down.
pub(crate) const IMAGE_BYTES: usize = 5600;
/// A file's size is divided by this, because it is base64 and consists mostly of fonts and pictures.
pub(crate) const FILE_SHRINKAGE: usize = 8;

pub(crate) fn prompt_tokens(root: Json<'_>) -> u64 {
    estimate_tokens(PROMPT_FIELDS.iter().map(|field| weight(root.get(field)) as u64).sum())
}

pub(crate) fn tokens_of(value: Json<'_>) -> u64 {
    estimate_tokens(weight(value) as u64)
}

/// Prose has about four bytes to a token, and code and JSON about three.
pub fn estimate_tokens(bytes: u64) -> u64 {
    bytes.saturating_mul(2).div_ceil(7)
}

fn weight(value: Json<'_>) -> usize {
    if value.is_array() {
        return value.items().map(weight).sum();
    }
    if !value.is_object() {
        return value.raw_len();
    }
    match value.get("type").tag() {
        "image" | "image_url" | "input_image" => IMAGE_BYTES,
        "document" if !value.get("source").get("type").is("base64") => weight(value.get("source")),
        "document" | "file" | "input_file" | "input_audio" => IMAGE_BYTES + value.raw_len() / FILE_SHRINKAGE,
        _ => {
            let read = value.fields().filter(|(key, _)| !key.is("signature") && !key.is("encrypted_content"));
            read.map(|(key, value)| key.raw_len() + weight(value)).sum()
        }
    }
}
