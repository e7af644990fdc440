//! The untyped config tree: scalars, lists and maps, each with its source location.

use std::ops::Range;

use indexmap::IndexMap;

/// No `Debug`: any text may be a secret.
#[derive(Clone, Default)]
pub(crate) struct Node {
    pub(crate) kind: Kind,
    pub(crate) mark: Mark,
    /// The variable or flag that this came from, if not from the file.
    pub(crate) set_by: Option<String>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) enum Kind {
    #[default]
    Null,
    /// Kept as written, so that the model `3.10` does not become the number 3.1.
    Scalar {
        text: String,
        quoted: bool,
    },
    List(Vec<Node>),
    Map(IndexMap<String, Node>),
}

/// A position in the file. For a map's value, `line` and `start` are those of its key.
#[derive(Clone, Default)]
pub(crate) struct Mark {
    pub(crate) line: usize,
    pub(crate) start: usize,
    pub(crate) value: Range<usize>,
}

impl Node {
    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        self.as_map()?.get(key)
    }

    pub(crate) fn as_map(&self) -> Option<&IndexMap<String, Self>> {
        if let Kind::Map(map) = &self.kind { Some(map) } else { None }
    }

    pub(crate) fn as_text(&self) -> Option<&str> {
        if let Kind::Scalar { text, .. } = &self.kind { Some(text) } else { None }
    }

    /// Null, empty or only whitespace. Hermes Agent's configs use these for "unset".
    pub(crate) fn is_blank(&self) -> bool {
        self.kind == Kind::Null || self.as_text().is_some_and(|text| text.trim().is_empty())
    }
}

/// Equality compares contents and ignores source locations.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind
    }
}
