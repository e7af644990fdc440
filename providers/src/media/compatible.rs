//! The media codec for providers that have OpenAI's media endpoints, as Waypost's own clients do.

use super::{Media, MediaCall, MediaCodec, MediaRequest, form, is_path_segment};
use crate::error::{Failure, Result};
use crate::model::Changes;

pub struct Compatible;

impl MediaCodec for Compatible {
    fn encode(&self, request: MediaRequest<'_>, _: &mut Changes) -> Result<MediaCall> {
        let path = match request.media {
            Media::Speech => "/audio/speech",
            Media::Transcription => "/audio/transcriptions",
            Media::Translation => "/audio/translations",
            Media::Image => "/images/generations",
            Media::ImageEdit => "/images/edits",
            Media::Video => "/videos",
            Media::Rerank => "/rerank",
            Media::Moderation => "/moderations",
            Media::VideoStatus | Media::VideoContent => return follow_up(&request),
        };
        let MediaRequest { model, mut fields, form, .. } = request;
        let Some(parts) = form else {
            fields.insert("model".to_owned(), model.into());
            return Ok(MediaCall::json(path, &fields.into()));
        };
        let (content_type, body) = form::write(model, &fields, parts)?;
        Ok(MediaCall::post(path.to_owned(), content_type, body.into()))
    }

    fn translates(&self) -> bool {
        false
    }
}

fn follow_up(request: &MediaRequest<'_>) -> Result<MediaCall> {
    let word = |field| request.text(field).filter(|word| is_path_segment(word));
    let id = word("id").ok_or_else(|| Failure::unsupported("the job's id cannot be part of a URL"))?;
    Ok(MediaCall::get(match (request.media, word("variant")) {
        (Media::VideoStatus, _) => format!("/videos/{id}"),
        (_, None) => format!("/videos/{id}/content"),
        (_, Some(variant)) => format!("/videos/{id}/content?variant={variant}"),
    }))
}
