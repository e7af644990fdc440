//! A config file as written, for export and install: variables are not expanded, and scalars stay untyped text.

use std::{fmt, path::Path};

use indexmap::IndexMap;

use crate::tree::{Kind, Node};
use crate::{Problem, files::read_text, yaml};

/// A YAML tree with aliases and merge keys resolved and comments dropped. `Display` writes equivalent YAML.
#[derive(Clone, PartialEq)]
pub enum Document {
    Null,
    Text { text: String, quoted: bool },
    List(Vec<Self>),
    Map(IndexMap<String, Self>),
}

impl Document {
    /// A missing file reads as an empty map.
    pub fn read(file: &Path) -> Result<Self, Problem> {
        Self::parse(&read_text(file)?.unwrap_or_default(), file)
    }

    /// `file` is used only in error messages.
    pub fn parse(text: &str, file: &Path) -> Result<Self, Problem> {
        yaml::parse(text, file).map(Self::of)
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), quoted: true }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        if let Self::Map(map) = self { map.get(key) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text { text, .. } = self { Some(text) } else { None }
    }

    /// The value under `key`, inserted as null if absent. If `self` is not a map, it becomes an empty one first.
    pub fn entry(&mut self, key: &str) -> &mut Self {
        match self {
            Self::Map(map) => map.entry(key.to_owned()).or_insert(Self::Null),
            _ => {
                *self = Self::Map(IndexMap::new());
                self.entry(key)
            }
        }
    }

    fn of(node: Node) -> Self {
        match node.kind {
            Kind::Null => Self::Null,
            Kind::Scalar { text, quoted } => Self::Text { text, quoted },
            Kind::List(items) => Self::List(items.into_iter().map(Self::of).collect()),
            Kind::Map(map) => Self::Map(map.into_iter().map(|(key, value)| (key, Self::of(value))).collect()),
        }
    }

    /// `lead` goes before the first line, and `indent` spaces before each of the others.
    fn write(&self, f: &mut fmt::Formatter<'_>, lead: &str, indent: usize) -> fmt::Result {
        let margin = " ".repeat(indent);
        let margin = |line: usize| if line == 0 { lead } else { &margin };
        match self {
            Self::Null => writeln!(f, "{lead}null"),
            Self::Text { text, quoted } => writeln!(f, "{lead}{}", scalar(text, *quoted)),
            Self::List(items) if items.is_empty() => writeln!(f, "{lead}[]"),
            Self::Map(map) if map.is_empty() => writeln!(f, "{lead}{{}}"),
            Self::List(items) => {
                let mut items = items.iter().enumerate();
                items.try_for_each(|(line, item)| item.write(f, &format!("{}- ", margin(line)), indent + 2))
            }
            Self::Map(map) => map.iter().enumerate().try_for_each(|(line, (key, value))| {
                let gap = if value.has_children() { format!("\n{}", " ".repeat(indent + 2)) } else { " ".into() };
                value.write(f, &format!("{}{}:{gap}", margin(line), scalar(key, false)), indent + 2)
            }),
        }
    }

    pub fn has_children(&self) -> bool {
        matches!(self, Self::List(items) if !items.is_empty()) || matches!(self, Self::Map(map) if !map.is_empty())
    }
}

impl fmt::Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, "", 0)
    }
}

fn scalar(text: &str, quoted: bool) -> String {
    let is_plain = text.contains(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_./+-".contains(c))
        && !text.eq_ignore_ascii_case("null");
    if is_plain && !quoted { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_it_writes_reads_back_the_same() {
        let text = "\u{feff}a: &a {v: 3.10, n: '7', '<<': \"x\\n# y\"} # note\r\nb: [*a, [-1, '${X}'], {}, [], ~]\r\n";
        let [document, empty] = [text, ""].map(|text| Document::parse(text, Path::new("c")).unwrap());
        for document in [document, empty] {
            assert!(Document::parse(&document.to_string(), Path::new("c")).unwrap() == document, "{document}");
        }
    }
}
