//! Image generation and editing with Gemini's image models, and generation with Imagen.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use waypost_config::JsonObject;
use waypost_providers::gemini::{bare_name, path};
use waypost_providers::media::{Media, MediaCall, MediaCodec, MediaRequest, Part};
use waypost_providers::{Changes, Failure, FailureKind, RefusalCause, RefusalDetail, Result, classify};
use waypost_registry::store::unix_millis;

const IMAGEN_RATIOS: [(u32, u32); 5] = [(1, 1), (3, 4), (4, 3), (9, 16), (16, 9)];
const GEMINI_RATIOS: [(u32, u32); 10] =
    [(1, 1), (2, 3), (3, 2), (3, 4), (4, 3), (4, 5), (5, 4), (9, 16), (16, 9), (21, 9)];
const BLOCKED: [&str; 5] = ["SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST", "RECITATION", "SPII"];

pub(crate) struct Images;

impl MediaCodec for Images {
    fn encode(&self, request: MediaRequest<'_>, changes: &mut Changes) -> Result<MediaCall> {
        let files = request.files();
        let MediaRequest { media, model, mut fields, .. } = request;
        let mut take = |field| fields.shift_remove(field).unwrap_or_default();
        if take("stream") == true {
            return Err(Failure::unsupported("it does not stream images"));
        } else if take("response_format") == "url" {
            return Err(Failure::unsupported("it has no URLs for its images; ask for `b64_json`"));
        }
        let is_imagen = bare_name(model).starts_with("imagen-");
        let ratio = aspect_ratio(&take("size"), if is_imagen { &IMAGEN_RATIOS } else { &GEMINI_RATIOS }, changes)?;
        let (prompt, count) = (take("prompt"), take("n").as_u64().unwrap_or(1));
        let call = match (is_imagen, media) {
            (true, Media::Image) => {
                let mut parameters = json!({"sampleCount": count});
                ratio.into_iter().for_each(|ratio| parameters["aspectRatio"] = ratio.into());
                MediaCall::json(
                    path(model, "predict"),
                    &json!({"instances": [{"prompt": prompt}], "parameters": parameters}),
                )
            }
            (true, _) => return Err(Failure::unsupported(format!("{model} does not edit images"))),
            (false, _) if count > 1 => {
                return Err(Failure::unsupported(format!("{model} makes one image a call; set `n` to 1")));
            }
            (false, _) => {
                let mut parts = vec![json!({"text": prompt})];
                parts.extend(input_images(&mut fields, files)?);
                let mut config = json!({"responseModalities": ["TEXT", "IMAGE"]});
                ratio.into_iter().for_each(|ratio| config["imageConfig"] = json!({"aspectRatio": ratio}));
                let mut body = json!({"contents": [{"role": "user", "parts": parts}], "generationConfig": config});
                fields
                    .shift_remove("safetySettings")
                    .into_iter()
                    .for_each(|settings| body["safetySettings"] = settings);
                MediaCall::json(path(model, "generateContent"), &body)
            }
        };
        fields.keys().for_each(|field| changes.dropped(field));
        Ok(call)
    }

    fn decode(&self, body: Vec<u8>) -> Result<Vec<u8>> {
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        let parts = reply["candidates"][0]["content"]["parts"].as_array().into_iter().flatten();
        // An image that is marked as a thought is a draft.
        let generated = parts.filter(|part| part["thought"] != true).map(|part| (&part["inlineData"], "data"));
        let predicted = reply["predictions"].as_array().into_iter().flatten().map(|it| (it, "bytesBase64Encoded"));
        let images: Vec<_> = generated.chain(predicted).filter(|(image, field)| image[field].is_string()).collect();
        let Some((first, _)) = images.first() else { return Err(no_image(&reply, &body)) };

        let data: Vec<_> = images.iter().map(|(image, field)| json!({"b64_json": image[field]})).collect();
        let mut answer = json!({"created": unix_millis() / 1000, "data": data});
        let format = first["mimeType"].as_str().and_then(|kind| kind.strip_prefix("image/"));
        format.into_iter().for_each(|format| answer["output_format"] = format.into());
        let count = |name| reply["usageMetadata"][name].as_u64();
        if let Some(input) = count("promptTokenCount") {
            let output =
                count("candidatesTokenCount").unwrap_or(0).saturating_add(count("thoughtsTokenCount").unwrap_or(0));
            answer["usage"] =
                json!({"input_tokens": input, "output_tokens": output, "total_tokens": input.saturating_add(output)});
        }
        Ok(answer.to_string().into())
    }
}

/// Google takes a shape and chooses the pixels itself, so the nearest shape is sent, and reported.
fn aspect_ratio(size: &Value, ratios: &[(u32, u32)], changes: &mut Changes) -> Result<Option<String>> {
    if size.is_null() || size == "auto" {
        return Ok(None);
    }
    let sides = size.as_str().and_then(|size| size.split_once(['x', ':']));
    let asked = sides.and_then(|(width, height)| Some(width.parse::<f64>().ok()? / height.parse::<f64>().ok()?));
    let asked = asked.filter(|ratio| ratio.is_normal() && *ratio > 0.0);
    let asked = asked.ok_or_else(|| Failure::unsupported("it takes a `size` such as 1024x768 or 16:9"))?;
    let distance = |&&(width, height): &&(u32, u32)| (f64::from(width) / f64::from(height) / asked).ln().abs();
    let nearest = ratios.iter().min_by(|one, other| distance(one).total_cmp(&distance(other)));
    Ok(nearest.map(|(width, height)| format!("{width}:{height}")).inspect(|ratio| changes.set("size", ratio)))
}

fn input_images<'a>(fields: &mut JsonObject, files: impl Iterator<Item = &'a Part>) -> Result<Vec<Value>> {
    let masked = || Failure::unsupported("it takes no mask; say in the prompt what to change");
    if fields.contains_key("mask") {
        return Err(masked());
    }
    let inline = |kind: &str, data: &str| json!({"inlineData": {"mimeType": kind, "data": data}});
    let linked = |image: &Value| {
        let parts = image["image_url"].as_str().and_then(|url| url.strip_prefix("data:")?.split_once(";base64,"));
        let (kind, data) = parts.ok_or_else(|| Failure::unsupported("it takes an image as a file or a `data:` URL"))?;
        Ok(inline(kind, data))
    };
    let uploaded = |file: &Part| {
        let kind = file.content_type.as_deref().filter(|kind| kind.starts_with("image/")).unwrap_or("image/png");
        (file.field() != "mask").then(|| inline(kind, &BASE64_STANDARD.encode(&file.bytes))).ok_or_else(masked)
    };
    let listed = fields.shift_remove("images").unwrap_or_default();
    listed.as_array().into_iter().flatten().map(linked).chain(files.map(uploaded)).collect()
}

/// A blocked prompt must not be retried as if the provider were down.
fn no_image(reply: &Value, body: &[u8]) -> Failure {
    let finish = reply["candidates"][0]["finishReason"].as_str();
    let blocked = finish.filter(|reason| BLOCKED.iter().any(|word| reason.ends_with(word)));
    let blocked = blocked.or(reply["promptFeedback"]["blockReason"].as_str());
    match blocked.or(reply["predictions"][0].get("raiFilteredReason").map(|_| "FILTERED")) {
        Some(reason) => {
            let detail = RefusalDetail {
                cause: RefusalCause::ContentPolicy,
                code: Some("content_policy_violation".into()),
                ..Default::default()
            };
            let failure = Failure::new(FailureKind::Invalid, format!("Google blocked the image: {reason:.64}"));
            Failure { refusal: Some(Box::new(detail)), ..failure }
        }
        None if finish.is_some() => Failure::new(FailureKind::InvalidHere, "the model answered without an image"),
        None => classify::no_answer(&String::from_utf8_lossy(body)),
    }
}
