//! A JSON value to be written, which borrows its long strings.

use std::borrow::Cow;

use serde_json::Value;

use super::{Json, Text};

/// Builds an [`Out`] object. A field whose value is `None` is left out.
#[macro_export]
macro_rules! object {
    ($($key:literal: $value:expr),* $(,)?) => {
        $crate::json::Out::Object(vec![$(($key.into(), $crate::json::Out::from($value))),*])
    };
}

pub(crate) use object;

#[derive(Clone, Debug, Default)]
pub enum Out<'a> {
    /// Left out of the object or array that holds it.
    #[default]
    Absent,
    Null,
    Number(u64),
    Text(Text<'a>),
    /// Valid JSON, written as it is.
    Raw(Cow<'a, str>),
    Array(Vec<Out<'a>>),
    Object(Vec<(Cow<'a, str>, Out<'a>)>),
}

impl<'a> Out<'a> {
    pub const EMPTY_ARRAY: Self = Self::Array(Vec::new());

    /// An object's fields as they were written, ready to be changed.
    pub fn fields_of(object: Json<'a>) -> Self {
        let field = |(key, value): (Json<'a>, Json<'a>)| (key.text().into_plain(), Self::Raw(value.raw().into()));
        Self::Object(object.fields().map(field).collect())
    }

    /// Copies a value, so that it can outlive its document.
    pub(crate) fn copy_of(json: Json<'_>) -> Self {
        json.some().map_or(Self::Absent, |json| Self::Raw(json.raw().to_owned().into()))
    }

    /// As [`fields_of`](Self::fields_of), for an object that outlives its document.
    pub(crate) fn copy_of_fields(object: Json<'_>) -> Self {
        let owned = |text: &str| Cow::Owned(text.to_owned());
        Self::Object(object.fields().map(|(key, value)| (owned(key.tag()), Self::Raw(owned(value.raw())))).collect())
    }

    /// An object with its `type` put first.
    pub(crate) fn typed(mut self, kind: &'a str) -> Self {
        if let Self::Object(fields) = &mut self {
            fields.insert(0, ("type".into(), kind.into()));
        }
        self
    }

    pub fn or_null(self) -> Self {
        if self.is_absent() { Self::Null } else { self }
    }

    /// Replaces an empty array or object with `Absent`.
    pub fn unless_empty(self) -> Self {
        match &self {
            Self::Array(items) if items.iter().all(Self::is_absent) => Self::Absent,
            Self::Object(fields) if fields.iter().all(|(_, value)| value.is_absent()) => Self::Absent,
            _ => self,
        }
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    /// A field of an object, added as absent if it wasn't there.
    pub fn field(&mut self, key: &'a str) -> Option<&mut Self> {
        let Self::Object(fields) = self else { return None };
        if fields.iter().all(|(name, _)| name != key) {
            fields.push((key.into(), Self::Absent));
        }
        fields.iter_mut().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// An object with one field set.
    pub fn with(mut self, key: &'a str, value: impl Into<Self>) -> Self {
        if let Some(field) = self.field(key) {
            *field = value.into();
        }
        self
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.size());
        self.write(&mut out);
        out
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Absent | Self::Null => out.extend_from_slice(b"null"),
            Self::Number(number) => drop(serde_json::to_writer(out, number)),
            Self::Text(text) => quote(text, out),
            Self::Raw(json) => out.extend_from_slice(json.as_bytes()),
            Self::Array(items) => {
                out.push(b'[');
                for item in items.iter().filter(|item| !item.is_absent()) {
                    item.write(out);
                    out.push(b',');
                }
                close(b']', out);
            }
            Self::Object(fields) => {
                out.push(b'{');
                for (key, value) in fields.iter().filter(|(_, value)| !value.is_absent()) {
                    quote(&Text::plain(&**key), out);
                    out.push(b':');
                    value.write(out);
                    out.push(b',');
                }
                close(b'}', out);
            }
        }
    }

    /// Estimates the serialized size, so that a large body needs only one allocation.
    fn size(&self) -> usize {
        match self {
            Self::Absent | Self::Null | Self::Number(_) => 20,
            Self::Text(Text(text)) | Self::Raw(text) => text.len() + 2,
            Self::Array(items) => items.iter().map(|item| item.size() + 1).sum::<usize>() + 2,
            Self::Object(fields) => fields.iter().map(|(key, value)| key.len() + value.size() + 4).sum::<usize>() + 2,
        }
    }
}

fn quote(text: &Text<'_>, out: &mut Vec<u8>) {
    out.push(b'"');
    out.extend_from_slice(text.as_escaped().as_bytes());
    out.push(b'"');
}

fn close(bracket: u8, out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}

macro_rules! conversions {
    ($($value:ident: $from:ty => $out:expr,)*) => {
        $(impl<'a> From<$from> for Out<'a> {
            fn from($value: $from) -> Self {
                $out
            }
        })*
    };
}

conversions! {
    text: &'a str => Self::Text(Text::plain(text)),
    text: String => Self::Text(Text::plain(text)),
    text: Cow<'a, str> => Self::Text(Text::plain(text)),
    text: Text<'a> => Self::Text(text),
    text: &'a Text<'_> => Self::Text(text.borrowed()),
    flag: bool => Self::Raw(if flag { "true" } else { "false" }.into()),
    number: u64 => Self::Number(number),
    number: usize => Self::Number(number as u64),
    number: f64 => Self::from(&Value::from(number)),
    value: &Value => Self::Raw(value.to_string().into()),
    json: Json<'a> => json.some().map_or(Self::Absent, |json| Self::Raw(json.raw().into())),
    items: Vec<Out<'a>> => Self::Array(items),
}

impl<'a, T: Into<Out<'a>>> From<Option<T>> for Out<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Into::into)
    }
}

impl<'a, T: Into<Out<'a>>> FromIterator<T> for Out<'a> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::Array(items.into_iter().map(Into::into).collect())
    }
}
