//! Reads a client's request for speech, a transcript, an image or a video.

use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;
use serde_json::{Value, json};

use super::Inbound;
use crate::client_api::Api;
use crate::error::ApiError;
use crate::media::{Codecs, Job, Media, Part, Upload, form, reply};

/// Assumes 128 kbit/s to estimate a recording's length from its size.
const AUDIO_BYTES_A_SECOND: usize = 16_000;
const USUAL_VIDEO_SECONDS: u64 = 4;

/// What a media request holds in addition to its JSON body.
#[derive(Clone)]
pub(crate) struct MediaParts {
    pub media: Media,
    pub codecs: Codecs,
    pub form: Option<Vec<Part>>,
    pub credential: Option<Arc<str>>,
    pub units: u64,
}

impl Inbound {
    /// A form's fields become the JSON body, so that authorization, routing and accounting need no special case.
    pub fn media(media: Media, upload: Upload, codecs: Codecs) -> Result<Self, ApiError> {
        let (body, form, credential) = match upload {
            Upload::Json(body) => (body, None, None),
            Upload::Form(parts) => (Value::from(form::fields(&parts)).to_string().into(), Some(parts), None),
            Upload::FollowUp(Job { id, credential, variant }) => {
                (json!({"id": id, "variant": variant}).to_string().into(), None, Some(credential))
            }
        };
        let mut inbound = Self::parse(Api::Media(media), body, &HeaderMap::new())?;
        let units = units(media, &inbound, form.as_deref().unwrap_or_default())?;
        inbound.media_parts = Some(Arc::new(MediaParts { media, codecs, form, credential, units }));
        Ok(inbound)
    }

    /// The request with another body. A media request keeps its files, and its billable units are recomputed.
    pub fn rewritten(&self, body: Bytes) -> Result<Self, ApiError> {
        let mut inbound = self.with_body(body)?;
        if let Some(media_parts) = self.media_parts.as_deref() {
            let units = units(media_parts.media, &inbound, media_parts.form.as_deref().unwrap_or_default())?;
            inbound.media_parts = Some(Arc::new(MediaParts { units, ..media_parts.clone() }));
        }
        Ok(inbound)
    }
}

fn units(media: Media, inbound: &Inbound, form: &[Part]) -> Result<u64, ApiError> {
    let root = inbound.root();
    let text = |field| root.get(field).str().ok_or_else(|| ApiError::missing(field));
    match media {
        Media::Speech => Ok(text("input")?.chars().count() as u64),
        Media::Transcription | Media::Translation => {
            let bytes = form.iter().map(|part| part.bytes.len()).sum::<usize>().max(inbound.bytes().len());
            Ok(bytes.div_ceil(AUDIO_BYTES_A_SECOND) as u64)
        }
        Media::Image | Media::ImageEdit => text("prompt").map(|_| inbound.choices()),
        Media::Video => {
            let wrong = || ApiError::invalid("invalid_type", Some("seconds"), "`seconds` must be a number, such as 8.");
            let seconds = root.get("seconds").some().map(|given| reply::seconds(given).ok_or_else(wrong));
            seconds.unwrap_or(Ok(USUAL_VIDEO_SECONDS))
        }
        Media::VideoStatus | Media::VideoContent => Ok(0),
    }
}
