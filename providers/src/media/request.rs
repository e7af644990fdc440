//! The forms in which a media request arrives, and the view of it that a codec gets.

use std::sync::Arc;

use bytes::Bytes;

use waypost_config::JsonObject;

use super::{Media, MediaCodec, Part};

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
