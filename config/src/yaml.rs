//! YAML text to a tree, with aliases and merge keys resolved within limits.

use std::{collections::HashMap, path::Path};

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, Span, StrInput, StructureStyle};
use indexmap::IndexMap;

use crate::tree::{Kind, Mark, Node};
use crate::{Place, Problem, problem::display_key};

pub(crate) const MAX_DEPTH: usize = 32;
/// Limits on alias expansion. Both count every copy that an anchor or alias makes.
const MAX_NODES: usize = 100_000;
const MAX_TEXT_BYTES: usize = 8 << 20;

/// The file's map of settings, which is empty for an empty file.
pub(crate) fn parse(text: &str, file: &Path) -> Result<Node, Problem> {
    let mut builder = Builder { events: Parser::new_from_str(text), file, anchors: HashMap::new(), nodes: 0, bytes: 0 };
    let mut root = Node { kind: Kind::Map(IndexMap::new()), ..Node::default() };
    while let Next::Node(document) = builder.next(0)? {
        match document.kind {
            Kind::Null => {}
            Kind::Map(_) if root.mark.line == 0 => root = document,
            Kind::Map(_) => return Err(builder.problem(&document.mark, "a second document; remove the `---` above")),
            _ => return Err(builder.problem(&document.mark, "expected `key: value` lines, with a space after `:`")),
        }
    }
    Ok(root)
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    file: &'a Path,
    anchors: HashMap<usize, Node>,
    nodes: usize,
    bytes: usize,
}

enum Next {
    Node(Node),
    /// The enclosing list, map or stream ends at this byte.
    End(usize),
}

impl Builder<'_> {
    fn next(&mut self, depth: usize) -> Result<Next, Problem> {
        let (event, span) = loop {
            match self.events.next().transpose().map_err(|error| self.syntax(&error))? {
                Some((Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. }, _)) => {}
                Some((Event::Comment { .. }, _)) => {}
                Some(event) => break event,
                None => return Ok(Next::End(0)),
            }
        };
        let mut mark = mark(&span);
        if event.tag().is_some_and(|tag| !tag.is_yaml_core_schema()) {
            return Err(self.problem(&mark, "tags are not supported; quote a value that starts with `!`"));
        }
        let (kind, anchor) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let quoted =
                    !matches!(style, ScalarStyle::Plain { .. }) || tag.is_some_and(|tag| tag.suffix() == "str");
                self.count_node(&mark, depth, value.len())?;
                let null = !quoted && matches!(&*value, "" | "~" | "null" | "Null" | "NULL");
                (if null { Kind::Null } else { Kind::Scalar { text: value.into_owned(), quoted } }, anchor_id)
            }
            Event::SequenceStart { style, anchor_id, .. } => {
                (Kind::List(self.children(style, &mut mark, depth)?), anchor_id)
            }
            Event::MappingStart { style, anchor_id, .. } => {
                let children = self.children(style, &mut mark, depth)?;
                (Kind::Map(self.pair_up(children)?), anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let anchored = self.anchors.get(&anchor_id).cloned();
                let anchored =
                    anchored.ok_or_else(|| self.problem(&mark, "an alias cannot be inside its own anchor"))?;
                self.count_copy(&anchored, &mark, depth)?;
                (anchored.kind, 0)
            }
            _ => return Ok(Next::End(mark.value.end)),
        };
        let node = Node { kind, mark, set_by: None };
        if anchor != 0 {
            self.count_copy(&node, &node.mark, depth)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Next::Node(node))
    }

    /// Reads to the end of a list or map, and extends `mark` to cover it.
    fn children(&mut self, style: StructureStyle, mark: &mut Mark, depth: usize) -> Result<Vec<Node>, Problem> {
        self.count_node(mark, depth, 0)?;
        let mut children = Vec::new();
        loop {
            match self.next(depth + 1)? {
                Next::Node(child) => {
                    mark.value.end = child.mark.value.end;
                    children.push(child);
                }
                Next::End(end) => {
                    // A block's end event comes after any trailing comments, so only a flow collection's is used.
                    if style == StructureStyle::Flow {
                        mark.value.end = end;
                    }
                    return Ok(children);
                }
            }
        }
    }

    fn pair_up(&self, children: Vec<Node>) -> Result<IndexMap<String, Node>, Problem> {
        let mut map = IndexMap::<String, Node>::new();
        let mut merged = Vec::new();
        let mut children = children.into_iter();
        while let (Some(key), Some(mut value)) = (children.next(), children.next()) {
            value.mark = Mark { value: value.mark.value, ..key.mark };
            let Kind::Scalar { text: key, quoted } = key.kind else {
                return Err(self.problem(&value.mark, "a key must be text; quote a value that starts with `{`"));
            };
            if key == "<<" && !quoted {
                match value.kind {
                    Kind::List(maps) => merged.extend(maps),
                    _ => merged.push(value),
                }
            } else if let Some(first) = map.get(&key) {
                let message =
                    format!("duplicate key `{}`, first on line {}; keep one", display_key(&key), first.mark.line);
                return Err(self.problem(&value.mark, message));
            } else {
                map.insert(key, value);
            }
        }
        for source in merged {
            let Kind::Map(entries) = source.kind else {
                return Err(self.problem(&source.mark, "`<<` takes a map or a list of maps"));
            };
            for (key, value) in entries {
                map.entry(key).or_insert(value);
            }
        }
        Ok(map)
    }

    fn count_node(&mut self, mark: &Mark, depth: usize, bytes: usize) -> Result<(), Problem> {
        self.nodes += 1;
        self.bytes += bytes;
        if depth > MAX_DEPTH {
            return Err(self.problem(mark, format!("nested more than {MAX_DEPTH} levels deep")));
        }
        if self.nodes > MAX_NODES || self.bytes > MAX_TEXT_BYTES {
            let limits = format!("{MAX_NODES} keys and values or {} MiB of text", MAX_TEXT_BYTES >> 20);
            return Err(self.problem(mark, format!("more than {limits}, counting what aliases repeat")));
        }
        Ok(())
    }

    fn count_copy(&mut self, node: &Node, mark: &Mark, depth: usize) -> Result<(), Problem> {
        self.count_node(mark, depth, node.as_text().map_or(0, str::len))?;
        match &node.kind {
            Kind::List(items) => items.iter().try_for_each(|item| self.count_copy(item, mark, depth + 1)),
            Kind::Map(map) => map.iter().try_for_each(|(key, value)| {
                self.count_node(mark, depth + 1, key.len())?;
                self.count_copy(value, mark, depth + 1)
            }),
            Kind::Null | Kind::Scalar { .. } => Ok(()),
        }
    }

    fn syntax(&self, error: &ScanError) -> Problem {
        let cure = match error.kind() {
            ErrorKind::TabNotAllowed
            | ErrorKind::TabInBlockIndentation
            | ErrorKind::TabInIndentation
            | ErrorKind::TabAtBlockScalarStart
            | ErrorKind::TabInPlainScalar => "indent with spaces, not tabs",
            _ if error.info().contains("``") => "remove the Markdown fence around it",
            _ => "check the indentation, and quote values such as \"${VAR}\" that hold punctuation",
        };
        Problem::new(Place::line(self.file, error.marker().line()), format!("not YAML: {}; {cure}", error.info()))
    }

    fn problem(&self, mark: &Mark, message: impl Into<String>) -> Problem {
        Problem::new(Place::line(self.file, mark.line), message)
    }
}

fn mark(span: &Span) -> Mark {
    let value = span.byte_range().unwrap_or_default();
    Mark { line: span.start.line(), start: value.start, value }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(text: &str) -> Node {
        parse(text, Path::new("c")).unwrap()
    }

    fn refusal(text: &str) -> String {
        parse(text, Path::new("c")).err().unwrap().to_string()
    }

    #[test]
    fn the_way_a_file_was_saved_makes_no_difference() {
        assert!(tree("\u{feff}---\r\na:\r\n\r\n  b: c  \r\n...\r\n") == tree("a: {b: c}"));
        for empty in ["", "\n", "# nothing yet\n", "---\n", "\u{feff}"] {
            assert!(tree(empty) == tree("{}"));
        }
    }

    #[test]
    fn own_keys_beat_merged_ones_and_earlier_merges_beat_later() {
        let root = tree("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}");
        assert!(root.get("c") == Some(&tree("{x: 3, y: 1, z: 2}")));
    }

    #[test]
    fn refusals_name_the_line_and_the_cause() {
        for (text, line, cause) in [
            ("a:\n\tb: sk-secret", "c:2:", "not tabs"),
            ("a: 1\nb: 2\na: sk-secret", "c:3:", "duplicate key `a`, first on line 1"),
            ("a: 1\n---\nb: 2", "c:3:", "second document"),
            ("key:sk-secret", "c:1:", "a space after"),
            ("a: \"sk-secret", "c:1:", "not YAML"),
            ("a: *sk-secret", "c:1:", "not YAML"),
            ("a: {key: ${KEY}}", "c:1:", "quote"),
            ("```yaml\na: 1\n```", "c:1:", "Markdown fence"),
            ("a: !sk-secret", "c:1:", "tags"),
            ("a: &a [*a]", "c:1:", "own anchor"),
        ] {
            let refusal = refusal(text);
            assert!(refusal.starts_with(line) && refusal.contains(cause) && !refusal.contains("secret"), "{refusal}");
        }
    }

    #[test]
    fn refuses_what_would_grow_without_bound() {
        let chain = |first: &str, levels: usize, copies: usize| {
            let level = |n: usize| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n}, ").repeat(copies));
            format!("a0: &a0 {first}\n{}", (0..levels).map(level).collect::<String>())
        };
        assert!(refusal(&chain("x", 12, 9)).contains("100000 keys and values"));
        assert!(refusal(&chain(&"x".repeat(100_000), 1, 100)).contains("8 MiB"));
        assert!(refusal(&chain("x", 40, 1)).contains("32 levels"));
        assert!(refusal(&format!("a: {}{}", "[".repeat(40), "]".repeat(40))).contains("32 levels"));
    }
}
