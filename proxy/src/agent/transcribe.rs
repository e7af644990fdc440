//! Transcribes a voice message for a plugin, through the same pipeline as an HTTP request.

use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;
use serde_json::Value;
use waypost_providers::media::{Media, Part, Upload};
use waypost_providers::{Api, ApiError, Inbound};

use crate::pipeline::{self, call::ModelCall, context::RequestContext};

const MEDIA: Media = Media::Transcription;

pub(super) async fn transcribe(
    mut context: RequestContext,
    audio: Bytes,
    content_type: &str,
) -> Result<String, ApiError> {
    let (file_name, content_type) = (Some(file_name(content_type)), Some(content_type.to_owned()));
    let mut parts = vec![Part { name: "file".to_owned(), file_name, content_type, bytes: audio }];
    if context.runtime.snapshot.has_model_for(MEDIA.registry()) {
        context.options.task = Some(MEDIA.registry().into());
    } else if let Some(model) = MEDIA.default_model() {
        parts.push(Part { name: "model".to_owned(), file_name: None, content_type: None, bytes: model.into() });
    }
    context.options.has_operators_model = true;
    let codecs = context.runtime.registries.media(MEDIA).iter().map(|(name, codec)| (name.to_owned(), codec.clone()));
    let inbound = Inbound::media(MEDIA, Upload::Form(parts), codecs.collect())?;
    let call = ModelCall::new(Api::Media(MEDIA), Arc::new(context));
    let mut reply = pipeline::run(call, inbound).await.map_err(|failed| failed.error)?;

    let (mut body, permit) = (Vec::new(), reply.context().memory().permit());
    while let Some(bytes) = reply.next().await {
        permit.grow(bytes.len())?;
        body.extend_from_slice(&bytes);
    }
    reply.check()?;
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let unreadable = || ApiError::new(StatusCode::BAD_GATEWAY, "stream_broken", "The transcript has no `text`.");
    body["text"].as_str().map(str::to_owned).ok_or_else(unreadable)
}

/// Providers tell the format from the file's name.
fn file_name(content_type: &str) -> String {
    let subtype = content_type.split(['/', ';']).nth(1).unwrap_or_default();
    let extension = match subtype.trim().trim_start_matches("x-") {
        "mpeg" | "mp3" => "mp3",
        "mp4" | "m4a" | "aac" => "m4a",
        "wav" | "wave" => "wav",
        "webm" => "webm",
        "flac" => "flac",
        _ => "ogg",
    };
    format!("voice.{extension}")
}
