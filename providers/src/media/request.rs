//! A client's request for media, and what each target is sent for it.

use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;
use serde_json::{Value, json};
use waypost_config::JsonObject;

use super::{ExpectedReply, Media, MediaCall, MediaCodec, Part, form};
use crate::{
    classify::OptionalParts,
    client_api::Api,
    dialect::Target,
    error::{ApiError, Failure, FailureKind},
    model::Changes,
    prepare::{Prepared, Reader, extra_body::RESERVED_FIELDS, reader::ReplyKind},
    request::Inbound,
};

/// 128 kbit/s, for a recording whose length nobody tells.
const AUDIO_BYTES_A_SECOND: usize = 16_000;
const USUAL_VIDEO_SECONDS: u64 = 4;

/// By a provider's id, or by the `api_mode` of any provider.
pub type Codecs = Vec<(String, Arc<dyn MediaCodec>)>;

pub enum Upload {
    Json(Bytes),
    Form(Vec<Part>),
    FollowUp(Job),
}

pub struct Job {
    /// The provider's own.
    pub id: String,
    /// The label of the credential that made it. No other can see it.
    pub credential: Arc<str>,
    pub variant: Option<String>,
}

/// A request, as it stands for one target.
pub struct MediaRequest<'a> {
    pub media: Media,
    pub model: &'a str,
    /// All but the model and the files, with the operator's own added. A follow-up has `id` and `variant`.
    pub fields: JsonObject,
    pub(super) form: Option<&'a [Part]>,
}

impl<'a> MediaRequest<'a> {
    pub fn text(&self, field: &str) -> Option<&str> {
        self.fields.get(field)?.as_str()
    }

    pub fn files(&self) -> impl Iterator<Item = &'a Part> + use<'a> {
        self.form.into_iter().flatten().filter(|part| part.file_name.is_some())
    }
}

/// What an [`Inbound`] holds beside its JSON.
#[derive(Clone)]
pub(crate) struct MediaParts {
    media: Media,
    codecs: Codecs,
    form: Option<Vec<Part>>,
    credential: Option<Arc<str>>,
    pub(crate) units: u64,
}

impl Inbound {
    /// A form's fields stand as the body, so keys, routing and the ledger read it like any other.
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

    /// The request with another body. A request for media keeps its files, and is measured again.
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
    let text = |field| {
        let missing =
            || ApiError::invalid("missing_required_parameter", Some(field), format!("`{field}` is required."));
        root.get(field).str().ok_or_else(missing)
    };
    match media {
        Media::Speech => Ok(text("input")?.chars().count() as u64),
        Media::Transcription | Media::Translation => {
            let bytes = form.iter().map(|part| part.bytes.len()).sum::<usize>().max(inbound.bytes().len());
            Ok(bytes.div_ceil(AUDIO_BYTES_A_SECOND) as u64)
        }
        Media::Image | Media::ImageEdit => text("prompt").map(|_| inbound.choices()),
        Media::Video => {
            let wrong = || ApiError::invalid("invalid_type", Some("seconds"), "`seconds` must be a number, such as 8.");
            let seconds = root.get("seconds").some().map(|given| super::reply::seconds(given).ok_or_else(wrong));
            seconds.unwrap_or(Ok(USUAL_VIDEO_SECONDS))
        }
        Media::VideoStatus | Media::VideoContent => Ok(0),
    }
}

impl MediaParts {
    pub(crate) fn prepare(&self, inbound: &Inbound, target: &Target<'_>) -> Result<Prepared, Failure> {
        let Self { media, units, .. } = *self;
        let named = |name: &str| self.codecs.iter().find(|(own, _)| own == name).map(|(_, codec)| codec.clone());
        let codec = named(target.provider).or_else(|| named(target.dialect.name()));
        let codec = codec.ok_or_else(|| Failure::unsupported(format!("it does not serve {}", media.registry())))?;
        if let Some(owner) = self.credential.as_deref().filter(|owner| *owner != target.credential) {
            let message = format!("only {owner} can see this job, and that credential is resting; ask again later");
            return Err(Failure::new(FailureKind::Unconfigured, message));
        }

        let mut changes = Changes::default();
        let fields = fields_for(inbound, target, &mut changes)?;
        let request = MediaRequest { media, model: target.model, fields, form: self.form.as_deref() };
        let wants_text = matches!(request.text("response_format"), Some("text" | "srt" | "vtt"));
        let MediaCall { method, path, headers, body } = codec.encode(request, &mut changes)?;
        let changes = changes.into_tokens();
        let is_priced_by_token = target.info.cost.as_ref().is_some_and(|cost| cost.unit.is_none_or(|usd| usd == 0.0));
        let reader = Reader {
            api: inbound.api(),
            streams: false,
            dialect: target.dialect.clone(),
            issuer: target.issuer(),
            optional: OptionalParts::default(),
            altered: codec.translates() || !changes.is_empty(),
            reply_kind: ReplyKind::Media(Box::new(ExpectedReply {
                media,
                codec,
                units,
                wants_text,
                is_priced_by_token,
            })),
        };
        Ok(Prepared { batches: Vec::new(), method, path, headers, body, changes, reader })
    }
}

fn fields_for(inbound: &Inbound, target: &Target<'_>, changes: &mut Changes) -> Result<JsonObject, Failure> {
    let unreadable = |error| Failure::new(FailureKind::Invalid, format!("The request body can't be read: {error}."));
    let mut fields: JsonObject = serde_json::from_slice(inbound.bytes()).map_err(unreadable)?;
    fields.retain(|field, value| !value.is_null() && field != "model" && field != "models");
    for field in target.quirks.dropped_fields(target.model) {
        fields.shift_remove(field).inspect(|_| changes.dropped(field));
    }
    for (field, value) in target.extra_body.iter().filter(|(field, _)| !RESERVED_FIELDS.contains(&field.as_str())) {
        fields.entry(field).or_insert_with(|| value.clone());
    }
    Ok(fields)
}
