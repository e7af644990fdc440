//! Speech, transcription, images, video, reranking and moderation. Clients use OpenAI's formats, or Cohere's for
//! reranking, and a [`MediaCodec`] converts for each provider. Replies are buffered so that a truncated one can still fail over. Only a large file is streamed.

mod compatible;
mod dialect;
pub(crate) mod form;
pub(crate) mod reply;
pub(crate) mod rerank;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use bytes::Bytes;
pub use compatible::Compatible;
pub(crate) use dialect::RERANK;
pub use dialect::{MediaOnly, RerankOnly};
pub use form::Part;
use http::{HeaderMap, HeaderValue, Method, header::CONTENT_TYPE};
use serde_json::Value;
use waypost_config::JsonObject;

use crate::error::Result;
use crate::model::Changes;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Media {
    Speech,
    Transcription,
    Translation,
    Image,
    ImageEdit,
    Video,
    VideoStatus,
    VideoContent,
    Rerank,
    Moderation,
}

impl Media {
    /// The name in logs and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Speech => "speech",
            Self::Transcription => "transcription",
            Self::Translation => "translation",
            Self::Image => "image",
            Self::ImageEdit => "image_edit",
            Self::Video => "video",
            Self::VideoStatus => "video_status",
            Self::VideoContent => "video_content",
            Self::Rerank => "rerank",
            Self::Moderation => "moderation",
        }
    }

    /// The name of its codec registry, which is also the auxiliary task that serves a request with no model.
    pub fn registry(self) -> &'static str {
        match self {
            Self::Speech => "tts",
            Self::Transcription | Self::Translation => "transcription",
            Self::Image | Self::ImageEdit => "image_gen",
            Self::Video | Self::VideoStatus | Self::VideoContent => "video_gen",
            Self::Rerank | Self::Moderation => self.name(),
        }
    }

    /// The size of an ordinary request, in the units that it is priced by: characters, seconds, images or searches.
    pub fn ordinary_units(self) -> u64 {
        match self {
            Self::Speech => 4096,
            Self::Transcription | Self::Translation => 600,
            Self::Image | Self::ImageEdit | Self::Rerank | Self::Moderation => 1,
            Self::Video | Self::VideoStatus | Self::VideoContent => 8,
        }
    }

    /// Whether the model makes something, and so may bill for output tokens.
    pub fn generates(self) -> bool {
        !self.is_follow_up() && !self.scores_text()
    }

    /// Whether the model only reads text and returns scores, so that a price for input tokens covers a call.
    pub fn scores_text(self) -> bool {
        matches!(self, Self::Rerank | Self::Moderation)
    }

    /// The model that the API documents for a request that names none.
    pub fn default_model(self) -> Option<&'static str> {
        (self == Self::Moderation).then_some("omni-moderation-latest")
    }

    /// Whether the request polls or downloads a job that was created, and paid for, earlier.
    pub fn is_follow_up(self) -> bool {
        matches!(self, Self::VideoStatus | Self::VideoContent)
    }
}

/// Codecs keyed by a provider's id, or by an `api_mode` to serve every provider of that dialect.
pub type Codecs = Vec<(String, Arc<dyn MediaCodec>)>;

pub enum Upload {
    Json(Bytes),
    Form(Vec<Part>),
    FollowUp(Job),
}

pub struct Job {
    /// The provider's own id for the job.
    pub id: String,
    /// The label of the credential that created the job. No other credential can see it.
    pub credential: Arc<str>,
    pub variant: Option<String>,
}

/// A media request for one target.
pub struct MediaRequest<'a> {
    pub media: Media,
    pub model: &'a str,
    /// Every field except the model and files, plus the operator's `extra_body`. A follow-up has `id` and `variant`.
    pub fields: JsonObject,
    pub(crate) form: Option<&'a [Part]>,
}

impl<'a> MediaRequest<'a> {
    pub fn text(&self, field: &str) -> Option<&str> {
        self.fields.get(field)?.as_str()
    }

    pub fn files(&self) -> impl Iterator<Item = &'a Part> + use<'a> {
        self.form.into_iter().flatten().filter(|part| part.file_name.is_some())
    }
}

pub trait MediaCodec: Send + Sync {
    /// Anything that the provider can't accept must be noted in `changes`, or refused as `Unsupported`.
    fn encode(&self, request: MediaRequest<'_>, changes: &mut Changes) -> Result<MediaCall>;

    /// Converts a successful reply's body to OpenAI's format.
    fn decode(&self, body: Vec<u8>) -> Result<Vec<u8>> {
        Ok(body)
    }

    /// Whether the codec converts the request. If so, a refusal may be its fault, and the next target is tried.
    fn translates(&self) -> bool {
        true
    }
}

pub struct MediaCall {
    pub method: Method,
    /// Appended to the base URL. It starts with `/` and may have a query.
    pub path: String,
    /// Never includes a credential.
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl MediaCall {
    pub fn json(path: impl Into<String>, body: &Value) -> Self {
        Self::post(path.into(), HeaderValue::from_static("application/json"), body.to_string().into())
    }

    fn post(path: String, content_type: HeaderValue, body: Bytes) -> Self {
        Self { method: Method::POST, path, headers: HeaderMap::from_iter([(CONTENT_TYPE, content_type)]), body }
    }

    fn get(path: String) -> Self {
        Self { method: Method::GET, path, headers: HeaderMap::new(), body: Bytes::new() }
    }
}

/// Whether text is safe as one segment of a URL path: it can't add a segment or a query, or climb with `..`.
pub fn is_path_segment(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:=".contains(&byte))
}
