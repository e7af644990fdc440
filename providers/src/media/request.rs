//! A client's request for media, and what each target is sent for it.

use std::sync::Arc;

use bytes::Bytes;

use waypost_config::JsonObject;

use super::{Media, MediaCodec, Part};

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
