//! Strings that stay escaped.

use std::borrow::Cow;

use bytes::Bytes;

/// The inside of a JSON string, escapes included. It can be joined and written without being decoded, so a
/// surrogate pair that a provider split between two deltas comes out whole.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Text<'a>(pub(super) Cow<'a, str>);

impl<'a> Text<'a> {
    /// Escapes ordinary text.
    pub fn plain(text: impl Into<Cow<'a, str>>) -> Self {
        let text = text.into();
        if !needs_escapes(&text) {
            return Self(text);
        }
        let mut quoted = serde_json::to_string(&text).unwrap_or_default();
        quoted.pop();
        Self(quoted.split_off(1).into())
    }

    /// Wraps text that is already escaped. The caller guarantees that it is valid inside a JSON string.
    pub(crate) fn escaped(text: impl Into<Cow<'a, str>>) -> Self {
        Self(text.into())
    }

    pub fn as_escaped(&self) -> &str {
        &self.0
    }

    pub fn to_plain(&self) -> Cow<'_, str> {
        self.borrowed().into_plain()
    }

    pub fn into_plain(self) -> Cow<'a, str> {
        if !self.0.contains('\\') {
            return self.0;
        }
        // Decoded as bytes, because a lone surrogate is valid JSON but not a valid `String`.
        let bytes: Bytes = serde_json::from_str(&["\"", &self.0, "\""].concat()).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned().into()
    }

    pub fn borrowed(&self) -> Text<'_> {
        Text(Cow::Borrowed(&self.0))
    }

    /// `None` if it is empty.
    pub fn some(&self) -> Option<Text<'_>> {
        (!self.is_empty()).then(|| self.borrowed())
    }

    pub fn into_owned(self) -> Text<'static> {
        Text(self.0.into_owned().into())
    }

    pub fn push(&mut self, more: &Text<'_>) {
        self.0.to_mut().push_str(&more.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether there is nothing but white space.
    pub fn is_blank(&self) -> bool {
        let mut rest = self.0.trim_start();
        while let Some(after) = ["\\n", "\\t", "\\r"].iter().find_map(|escape| rest.strip_prefix(escape)) {
            rest = after.trim_start();
        }
        rest.is_empty()
    }

    /// Joins the texts with blank lines. A single text is not copied.
    pub fn paragraphs(texts: impl IntoIterator<Item = Self>) -> Self {
        let join = |mut all: Self, next: Self| {
            all.0.to_mut().extend(["\\n\\n", &next.0]);
            all
        };
        texts.into_iter().filter(|text| !text.is_empty()).reduce(join).unwrap_or_default()
    }
}

fn needs_escapes(text: &str) -> bool {
    text.bytes().any(|byte| matches!(byte, b'"' | b'\\' | ..b' '))
}
