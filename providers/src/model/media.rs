//! Images, documents and sound.

use std::borrow::Cow;

use crate::wire::file_type;
use crate::wire::json::{Json, Text};

#[derive(Clone, Debug)]
pub struct Media<'a> {
    pub kind: MediaKind,
    pub source: Source<'a>,
    /// A document's file name or title, or empty.
    pub name: Text<'a>,
    /// An image's `detail` level, or empty.
    pub detail: Text<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MediaKind {
    Image,
    Document,
    Audio,
}

#[derive(Clone, Debug)]
pub enum Source<'a> {
    Data { media_type: Cow<'a, str>, base64: Text<'a> },
    Url(Text<'a>),
}

impl<'a> Media<'a> {
    pub fn new(kind: MediaKind, source: Source<'a>) -> Self {
        Self { kind, source, name: Text::default(), detail: Text::default() }
    }

    /// Reads a file of either OpenAI dialect. `data` is a URL, or bare base64, which is assumed to be a PDF.
    pub(crate) fn file(data: Json<'a>, holder: Json<'a>) -> Self {
        let source = match Source::from_url(data.tag()) {
            Source::Url(base64) if !data.tag().contains(':') => {
                Source::Data { media_type: "application/pdf".into(), base64 }
            }
            source => source,
        };
        let is_image = matches!(&source, Source::Data { media_type, .. } if media_type.starts_with("image/"));
        let kind = if is_image { MediaKind::Image } else { MediaKind::Document };
        Self { name: holder.get("filename").text(), ..Self::new(kind, source) }
    }

    /// Corrects the media type of inline data from its first bytes. Returns whether the declared type was wrong.
    pub(crate) fn correct_type(&mut self) -> bool {
        let Source::Data { media_type, base64 } = &mut self.source else { return false };
        let Some(actual) = file_type::of_base64(base64.as_escaped()) else { return false };
        let kind = match actual.split('/').next() {
            Some("image") => MediaKind::Image,
            Some("audio") => MediaKind::Audio,
            _ => MediaKind::Document,
        };
        let was_wrong = *media_type != actual || self.kind != kind;
        (*media_type, self.kind) = (actual.into(), kind);
        was_wrong
    }

    /// The file name, or a default, for a dialect that requires one.
    pub(crate) fn file_name(&self) -> Text<'_> {
        self.name.some().unwrap_or(Text::plain("document.pdf"))
    }
}

impl<'a> Source<'a> {
    /// Parses a URL, and splits it into type and data if it is a base64 `data:` URL. The input is JSON-escaped.
    pub(crate) fn from_url(escaped: &'a str) -> Self {
        let data = escaped.strip_prefix("data:").and_then(|rest| rest.split_once(','));
        match data.and_then(|(head, data)| Some((head.strip_suffix(";base64")?.split(';').next()?, data))) {
            Some((media_type, data)) => {
                Self::Data { media_type: Text::escaped(media_type).into_plain(), base64: Text::escaped(data) }
            }
            None => Self::Url(Text::escaped(escaped)),
        }
    }

    /// Reads the `source` of a Messages image or document.
    pub(crate) fn read(source: Json<'a>) -> Option<Self> {
        match source.get("type").tag() {
            "base64" => {
                Some(Self::Data { media_type: source.get("media_type").str()?, base64: source.get("data").text() })
            }
            "url" => Some(Self::from_url(source.get("url").tag())),
            _ => None,
        }
    }

    /// The URL, which for data is a `data:` one.
    pub fn to_url(&self) -> Text<'_> {
        match self {
            Self::Url(url) => url.borrowed(),
            Self::Data { media_type, base64 } => {
                let media_type = Text::plain(&**media_type);
                Text::escaped(["data:", media_type.as_escaped(), ";base64,", base64.as_escaped()].concat())
            }
        }
    }
}
