//! Reads a client's request for speech, a transcript, an image, a video, a ranking or a moderation.

use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;
use serde_json::{Value, json};

use super::Inbound;
use crate::client_api::{Api, fields::optional};
use crate::error::ApiError;
use crate::media::{Codecs, Job, Media, Part, Upload, form, reply};
use crate::wire::json::Json;

/// Assumes 128 kbit/s to estimate a recording's length from its size.
const AUDIO_BYTES_A_SECOND: usize = 16_000;
const USUAL_VIDEO_SECONDS: u64 = 4;
const MAX_DOCUMENTS: usize = 10_000;
/// Providers that charge by the search count one for this many documents.
const DOCUMENTS_A_SEARCH: usize = 100;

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
        Media::Rerank => searches(root),
        Media::Moderation => root.get("input").some().map(|_| 1).ok_or_else(|| ApiError::missing("input")),
        Media::VideoStatus | Media::VideoContent => Ok(0),
    }
}

/// Checks a request to rerank, and returns how many searches it counts as.
fn searches(root: Json<'_>) -> Result<u64, ApiError> {
    let is_text = |value: Json<'_>| value.is_string() || value.is_object();
    optional(root, "query", "a string", |query| is_text(query).then_some(()))?
        .ok_or_else(|| ApiError::missing("query"))?;
    optional(root, "top_n", "a whole number above 0", |count| count.u64().filter(|count| *count > 0))?;
    optional(root, "return_documents", "true or false", Json::bool)?;
    let count = optional(root, "documents", "an array of 1 to 10,000 strings or objects", |list| {
        Some(list.items().count()).filter(|count| (1..=MAX_DOCUMENTS).contains(count) && list.items().all(is_text))
    })?;
    Ok(count.ok_or_else(|| ApiError::missing("documents"))?.div_ceil(DOCUMENTS_A_SEARCH) as u64)
}
