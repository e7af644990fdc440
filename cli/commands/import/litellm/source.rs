//! A map in a LiteLLM config, from which settings are taken as they are carried over.

use indexmap::IndexMap;
use waypost_config::Document;

#[derive(Default)]
pub(super) struct Source {
    /// Where it is in the file, such as `router_settings`.
    pub(super) path: String,
    pub(super) rest: IndexMap<String, Document>,
}

impl Source {
    pub(super) fn new(path: String, document: Document) -> Self {
        let mut rest = if let Document::Map(map) = document { map } else { IndexMap::new() };
        rest.retain(|_, value| value.has_children() || value.as_text().is_some_and(|text| !text.is_empty()));
        Self { path, rest }
    }

    /// As in LiteLLM, an included list is appended, and anything else replaces what was there.
    pub(super) fn include(&mut self, other: Self) {
        for (key, value) in other.rest {
            match (self.rest.entry(key).or_insert(Document::Null), value) {
                (Document::List(items), Document::List(more)) => items.extend(more),
                (old, new) => *old = new,
            }
        }
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.rest.contains_key(key)
    }

    pub(super) fn path_of(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }

    /// The value as Waypost's config writes it.
    pub(super) fn take(&mut self, key: &str) -> Option<Document> {
        self.rest.shift_remove(key).map(with_references)
    }

    pub(super) fn text(&mut self, key: &str) -> Option<String> {
        self.rest.get(key)?.as_text()?;
        self.take(key)?.as_text().map(str::to_owned)
    }

    /// Anything but a number stays, to be reported.
    pub(super) fn number(&mut self, key: &str) -> Option<f64> {
        number(self.rest.get(key)?).inspect(|_| _ = self.take(key))
    }

    pub(super) fn flag(&mut self, key: &str) -> bool {
        let is = |words: &[&str]| {
            let text = self.rest.get(key).and_then(Document::as_text).unwrap_or_default();
            words.iter().any(|word| text.eq_ignore_ascii_case(word))
        };
        let (is_on, is_off) = (is(&["true", "yes", "on"]), is(&["false", "no", "off"]));
        self.rest.retain(|name, _| name != key || !(is_on || is_off));
        is_on
    }

    pub(super) fn section(&mut self, key: &str) -> Self {
        let map = self.rest.get(key).filter(|value| matches!(value, Document::Map(_))).cloned();
        let map = map.inspect(|_| _ = self.rest.shift_remove(key));
        Self::new(self.path_of(key), map.unwrap_or(Document::Null))
    }

    pub(super) fn list(&mut self, key: &str) -> Vec<Document> {
        self.rest.shift_remove(key).map(items).unwrap_or_default()
    }
}

pub(super) fn items(document: Document) -> Vec<Document> {
    if let Document::List(items) = document { items } else { vec![document] }
}

pub(super) fn number(value: &Document) -> Option<f64> {
    value.as_text()?.replace('_', "").parse().ok().filter(|number: &f64| number.is_finite())
}

/// A number or a boolean.
pub(super) fn plain(value: impl ToString) -> Document {
    Document::Text { text: value.to_string(), quoted: false }
}

/// Turns `os.environ/NAME` into `${NAME}`. LiteLLM expands nothing else, but a file that has `${NAME}` is a template
/// for a tool that does, so that stays a reference too.
fn with_references(document: Document) -> Document {
    match document {
        Document::Text { text, quoted } => match text.strip_prefix("os.environ/") {
            Some(name) => Document::text(format!("${{{}}}", name.trim())),
            None => Document::Text { text, quoted },
        },
        Document::List(items) => Document::List(items.into_iter().map(with_references).collect()),
        Document::Map(map) => Document::Map(map.into_iter().map(|(key, it)| (key, with_references(it))).collect()),
        Document::Null => Document::Null,
    }
}
