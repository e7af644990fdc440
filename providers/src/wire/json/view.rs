//! A lenient view of a JSON value. A missing value, or one of the wrong type, reads as empty and never fails.

use std::{borrow::Cow, fmt, iter, ops::Range};

use super::{Text, index::Node};

/// A value inside an indexed document. The default is a missing value.
#[derive(Clone, Copy, Default)]
pub struct Json<'a> {
    pub(super) source: &'a str,
    pub(super) nodes: &'a [Node],
}

impl<'a> Json<'a> {
    /// The value as it was written, or `""` if it is missing.
    pub fn raw(self) -> &'a str {
        self.source.get(self.span()).unwrap_or_default()
    }

    /// The length of [`raw`](Self::raw), without touching the text.
    pub(crate) fn raw_len(self) -> usize {
        self.span().len()
    }

    // Inlined, so that a key of known length is compared without a call.
    #[inline(always)]
    pub fn get(self, key: &str) -> Self {
        let mut rest = self.contents(b'{');
        while let [name, value, ..] = rest {
            let (nodes, after) = rest[1..].split_at(value.count as usize);
            if name.equals(key, self.source) {
                return Self { nodes, ..self };
            }
            rest = after;
        }
        Self::default()
    }

    /// An object's keys and values.
    pub fn fields(self) -> impl Iterator<Item = (Self, Self)> {
        let mut rest = self.contents(b'{');
        iter::from_fn(move || {
            let (key, value) = (rest.split_off(..1)?, rest.split_off(..rest.first()?.count as usize)?);
            Some((Self { nodes: key, ..self }, Self { nodes: value, ..self }))
        })
    }

    /// An array's items.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let mut rest = self.contents(b'[');
        iter::from_fn(move || Some(Self { nodes: rest.split_off(..rest.first()?.count as usize)?, ..self }))
    }

    /// An array's items, or else the value itself unless it is null.
    pub fn one_or_many(self) -> impl Iterator<Item = Self> {
        self.items().chain(self.some().filter(|value| !value.is_array()))
    }

    pub fn first(self) -> Self {
        self.items().next().unwrap_or_default()
    }

    /// This value and all keys and values inside it.
    pub fn descendants(self) -> impl Iterator<Item = Self> {
        let subtree =
            move |(at, node): (usize, &Node)| Self { nodes: &self.nodes[at..][..node.count as usize], ..self };
        self.nodes.iter().enumerate().map(subtree)
    }

    /// `None` if the value is missing or null.
    pub fn some(self) -> Option<Self> {
        (!self.is_null()).then_some(self)
    }

    /// This value, or the other if this one is missing or null.
    pub fn or(self, other: Self) -> Self {
        self.some().unwrap_or(other)
    }

    pub fn exists(self) -> bool {
        !self.nodes.is_empty()
    }

    /// Whether the value is missing or null.
    pub fn is_null(self) -> bool {
        matches!(self.lead(), 0 | b'n')
    }

    /// Whether the value is missing, null, `""`, `[]` or `{}`.
    pub fn is_empty(self) -> bool {
        match self.lead() {
            b'"' => self.span().len() == 2,
            b'[' | b'{' => self.nodes.len() == 1,
            _ => self.is_null(),
        }
    }

    pub fn is_object(self) -> bool {
        self.lead() == b'{'
    }

    pub fn is_array(self) -> bool {
        self.lead() == b'['
    }

    pub fn is_string(self) -> bool {
        self.lead() == b'"'
    }

    /// Whether the value is this string.
    #[inline(always)]
    pub fn is(self, word: &str) -> bool {
        self.nodes.first().is_some_and(|node| node.lead == b'"' && node.equals(word, self.source))
    }

    /// A string with its escapes left in, or `""`. For matching against keywords.
    pub fn tag(self) -> &'a str {
        let string = self.nodes.first().filter(|node| node.lead == b'"');
        string.and_then(|node| self.source.get(node.inside())).unwrap_or_default()
    }

    /// The string, still escaped, for passing on. Any other type reads as empty.
    pub fn text(self) -> Text<'a> {
        Text::escaped(self.tag())
    }

    /// A string that is not empty.
    pub fn some_text(self) -> Option<Text<'a>> {
        Some(self.text()).filter(|text| !text.is_empty())
    }

    pub fn str(self) -> Option<Cow<'a, str>> {
        let string = self.nodes.first().filter(|node| node.lead == b'"')?;
        Some(if string.has_escapes { self.text().into_plain() } else { self.tag().into() })
    }

    pub fn bool(self) -> Option<bool> {
        matches!(self.lead(), b't' | b'f').then(|| self.lead() == b't')
    }

    /// A whole number, also when it is written as `5.0`.
    pub fn u64(self) -> Option<u64> {
        let whole = |number: &f64| *number >= 0.0 && number.fract() == 0.0;
        self.some()?.raw().parse().ok().or_else(|| self.f64().filter(whole).map(|number| number as u64))
    }

    pub fn f64(self) -> Option<f64> {
        self.raw().parse().ok().filter(|number: &f64| number.is_finite())
    }

    pub(super) fn span(self) -> Range<usize> {
        self.nodes.first().map_or(0..0, Node::span)
    }

    fn lead(self) -> u8 {
        self.nodes.first().map_or(0, |node| node.lead)
    }

    fn contents(self, opener: u8) -> &'a [Node] {
        if self.lead() == opener { &self.nodes[1..] } else { &[] }
    }
}

/// These methods are valid only for string nodes.
impl Node {
    fn inside(&self) -> Range<usize> {
        self.start as usize + 1..self.end as usize - 1
    }

    #[inline(always)]
    fn equals(&self, word: &str, source: &str) -> bool {
        if self.has_escapes {
            return self.equals_with_escapes(word, source);
        }
        (self.end - self.start) as usize == word.len() + 2
            && source.as_bytes().get(self.inside()) == Some(word.as_bytes())
    }

    #[cold]
    fn equals_with_escapes(&self, word: &str, source: &str) -> bool {
        source.get(self.inside()).is_some_and(|text| Text::escaped(text).into_plain() == word)
    }
}

impl fmt::Debug for Json<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.raw())
    }
}
