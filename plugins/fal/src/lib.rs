//! Image generation through fal's synchronous endpoints. A model's name is its URL path at fal.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use waypost_config::{Config, ConfigError, JsonObject};
use waypost_providers::media::{Media, MediaCall, MediaCodec, MediaRequest, Part, is_path_segment};
use waypost_providers::{Changes, Failure, classify};
use waypost_registry::{Plugin, Registries, embedded_provider, store::unix_millis};

/// OpenAI fields with no common equivalent at fal, which are dropped. Other fields, such as `seed`, are passed on.
const UNMATCHED: [&str; 8] =
    ["background", "input_fidelity", "moderation", "output_compression", "partial_images", "quality", "style", "user"];

pub struct Fal;

impl Plugin for Fal {
    fn name(&self) -> &'static str {
        "fal"
    }

    fn key_variables(&self) -> &'static [&'static str] {
        &["FAL_KEY"]
    }

    fn register(&self, _: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        registries.providers.add("fal", embedded_provider(include_str!("../fal.yaml"))?);
        registries.image_gen.add("fal", Arc::new(Self));
        Ok(())
    }
}

impl MediaCodec for Fal {
    fn encode(&self, request: MediaRequest<'_>, changes: &mut Changes) -> Result<MediaCall, Failure> {
        if !request.model.split('/').all(is_path_segment) {
            return Err(Failure::unsupported("its models have names such as fal-ai/flux/dev"));
        }
        let files = request.files();
        let MediaRequest { media, model, mut fields, .. } = request;
        if fields.shift_remove("stream").is_some_and(|stream| stream == true) {
            return Err(Failure::unsupported("it does not stream images"));
        }
        for field in UNMATCHED {
            if fields.shift_remove(field).is_some() {
                changes.dropped(field);
            }
        }
        if media == Media::ImageEdit {
            attach(&mut fields, files)?;
        }
        if let Some(size) = fields.shift_remove("size").filter(|size| size != "auto") {
            let size = image_size(&size).ok_or_else(|| Failure::unsupported("it takes a `size` such as 1024x768"))?;
            fields.insert("image_size".to_owned(), size);
        }
        let count = fields.shift_remove("n").unwrap_or(1.into());
        fields.insert("num_images".to_owned(), count);
        // With `sync_mode`, fal returns the image itself as a data URL.
        let wants_bytes = fields.shift_remove("response_format").is_none_or(|format| format != "url");
        fields.insert("sync_mode".to_owned(), wants_bytes.into());
        Ok(MediaCall::json(format!("/{model}"), &fields.into()))
    }

    fn decode(&self, body: Vec<u8>) -> Result<Vec<u8>, Failure> {
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        let images = reply["images"].as_array().into_iter().flatten().chain(reply.get("image"));
        let image = |url: &str| match url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
            Some((_, data)) => json!({"b64_json": data}),
            None => json!({"url": url}),
        };
        let data: Vec<_> = images.filter_map(|it| it["url"].as_str()).map(image).collect();
        if data.is_empty() {
            return Err(classify::no_answer(&String::from_utf8_lossy(&body)));
        }
        Ok(json!({"created": unix_millis() / 1000, "data": data}).to_string().into())
    }
}

fn image_size(size: &Value) -> Option<Value> {
    let (width, height) = size.as_str()?.split_once('x')?;
    Some(json!({"width": width.parse::<u32>().ok()?, "height": height.parse::<u32>().ok()?}))
}

/// Some models read `image_url` and others `image_urls`, so one image goes as both.
fn attach<'a>(fields: &mut JsonObject, files: impl Iterator<Item = &'a Part>) -> Result<(), Failure> {
    // OpenAI's masks are transparent where the image may change, and fal's are white there.
    let masked = || Failure::unsupported("it reads masks differently; give its own kind as `mask_url`");
    if fields.contains_key("mask") {
        return Err(masked());
    }
    let linked = |image: &Value| {
        let url = image["image_url"].as_str().map(str::to_owned);
        url.ok_or_else(|| Failure::unsupported("it takes an image as a file or an `image_url`"))
    };
    let uploaded = |file: &Part| {
        let kind = file.content_type.as_deref().filter(|kind| kind.starts_with("image/")).unwrap_or("image/png");
        let url = || format!("data:{kind};base64,{}", BASE64_STANDARD.encode(&file.bytes));
        (file.field() != "mask").then(url).ok_or_else(masked)
    };
    let listed = fields.shift_remove("images").unwrap_or_default();
    let images = listed.as_array().into_iter().flatten().map(linked).chain(files.map(uploaded));
    let images = images.collect::<Result<Vec<_>, _>>()?;
    if let [only] = images.as_slice() {
        fields.insert("image_url".to_owned(), only.as_str().into());
    }
    fields.insert("image_urls".to_owned(), images.into());
    Ok(())
}
