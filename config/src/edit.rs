//! Edits the user's config file, to set the main model or to enable or disable a plugin.
//!
//! Each step splices the text, so comments and layout are kept. A splice can't handle every YAML shape, so its result
//! is parsed again and compared with the same edit made on the tree. If they differ, nothing is written.

use std::{ops::Range, path::Path};

use indexmap::IndexMap;

use crate::files::{read_text, write_private};
use crate::schema::{ENDPOINT_KEYS, MAIN_MODEL_KEYS, provider_name};
use crate::tree::{Kind, Node};
use crate::{ConfigError, Place, Problem, de::boolean, yaml};

/// Older spellings, at the root, of keys under `model`.
const ROOT_KEYS: &[&str] = &["provider", "base_url", "api_base", "context_length"];

/// With no `provider`, the file's is kept. If the provider changes, the old one's URL and key are commented out.
pub fn set_main_model(file: &Path, provider: Option<&str>, model: &str) -> Result<(), ConfigError> {
    save(file, &switch(read_text(file)?.unwrap_or_default(), file, provider, model)?)
}

/// Adds `name` to `plugins.enabled`, or removes it. Enabling also removes it from `plugins.disabled`.
pub fn set_plugin_enabled(file: &Path, name: &str, enabled: bool) -> Result<(), ConfigError> {
    let old = read_text(file)?.unwrap_or_default();
    let mut new = toggle(old.clone(), file, name, enabled)?;
    if new == old {
        return Ok(());
    }
    // A server would reject a prefix of the old text as a truncated file, so add a trailing comment.
    if old.starts_with(&new) {
        new += "\n# The end of the file.\n";
    }
    save(file, &new)
}

fn save(file: &Path, text: &str) -> Result<(), ConfigError> {
    write_private(file, text.as_bytes())
        .map_err(|error| Problem::new(Place::file(file), format!("cannot be written: {error}")).into())
}

fn toggle(text: String, file: &Path, name: &str, enabled: bool) -> Result<String, Problem> {
    let mut draft = Draft { tree: yaml::parse(&text, file)?, text, file, section: "plugins" };
    // `plugins` may itself be the list of enabled plugins.
    let is_list = matches!(draft.find(&["plugins"]), Some(Node { kind: Kind::List(items), .. }) if !items.is_empty());
    let key = |key| (!is_list).then_some(key);
    if !(is_list && enabled) {
        draft.unlist(key(if enabled { "disabled" } else { "enabled" }), name)?;
    }
    if enabled {
        draft.list(key("enabled"), name)?;
    }
    Ok(draft.text)
}

fn switch(text: String, file: &Path, provider: Option<&str>, model: &str) -> Result<String, Problem> {
    if model.trim().is_empty() || provider.is_some_and(|provider| provider.trim().is_empty()) {
        return Err(Problem::new(Place::default(), "the name of a model or provider cannot be blank"));
    }
    let mut draft = Draft { tree: yaml::parse(&text, file)?, text, file, section: "model" };
    let written = |path| draft.find(path).filter(|node| !node.is_blank())?.as_text();
    let old_provider = provider_name(written(&["model", "provider"]).or(written(&["provider"])).unwrap_or("auto"));
    let new_provider = provider.map(provider_name).filter(|provider| *provider != old_provider);

    let model = scalar(model.trim());
    match draft.find(&["model"]) {
        Some(section) if section.as_map().is_some_and(|map| !map.is_empty()) => {
            let key = MAIN_MODEL_KEYS.iter().find(|key| section.get(key).is_some()).unwrap_or(&"default");
            draft.set(&["model"], key, &model)?;
        }
        Some(_) if new_provider.is_none() => draft.set(&[], "model", &model)?,
        None if draft.tree.mark.line == 0 => draft.append_section("default", &model)?,
        _ => draft.set(&[], "model", &format!("{{default: {model}}}"))?,
    }
    if let Some(provider) = new_provider {
        draft.set(&["model"], "provider", &scalar(&provider))?;
        ENDPOINT_KEYS.iter().try_for_each(|key| draft.comment_out(&["model"], key))?;
        ROOT_KEYS.iter().try_for_each(|key| draft.comment_out(&[], key))?;
    }
    Ok(draft.text)
}

/// Quotes a name that any YAML parser could take for something other than text.
fn scalar(name: &str) -> String {
    let plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        && boolean(name).is_none()
        && !name.eq_ignore_ascii_case("null");
    if plain { name.to_owned() } else { serde_json::Value::from(name).to_string() }
}

struct Draft<'a> {
    file: &'a Path,
    text: String,
    tree: Node,
    /// The top-level key that is being changed.
    section: &'static str,
}

impl Draft<'_> {
    fn find(&self, path: &[&str]) -> Option<&Node> {
        path.iter().try_fold(&self.tree, |node, key| node.get(key))
    }

    fn newline(&self) -> &'static str {
        if self.text.contains("\r\n") { "\r\n" } else { "\n" }
    }

    fn slice(&self, range: Range<usize>) -> &str {
        self.text.get(range).unwrap_or_default()
    }

    fn line_start(&self, at: usize) -> usize {
        let before = self.slice(0..at);
        before.len() - before.rsplit(['\n', '\u{feff}']).next().unwrap_or_default().len()
    }

    /// Sets `key` in the map at `path` to `value`, which is YAML.
    fn set(&mut self, path: &[&str], key: &str, value: &str) -> Result<(), Problem> {
        let entry = format!("{key}: {value}");
        let parsed = yaml::parse(&entry, self.file)?;
        let expected = edited(self.tree.clone(), path, |map| map.extend(parsed.as_map().cloned().unwrap_or_default()));

        let map = self.find(path).unwrap_or(&self.tree);
        let line = map.mark.line.max(1);
        let (range, text) = match map.get(key) {
            // An omitted value has no text of its own to replace, so the key is written again.
            Some(old) if old.kind == Kind::Null && !self.is_spelled_null(old) => {
                let colon = self.slice(old.mark.start..self.text.len()).find(':').unwrap_or_default();
                (old.mark.start..old.mark.start + colon + 1, entry)
            }
            Some(old) => (old.mark.value.clone(), value.to_owned()),
            None => {
                let start = map.mark.value.start;
                if self.slice(map.mark.value.clone()).starts_with('{') {
                    (start + 1..start + 1, format!("{entry}, "))
                } else {
                    let indent = self.slice(self.line_start(start)..start);
                    (start..start, format!("{entry}{}{indent}", self.newline()))
                }
            }
        };
        self.splice(range, &text, &expected, line)
    }

    /// Adds the section, with one entry, at the end of the file.
    fn append_section(&mut self, key: &str, value: &str) -> Result<(), Problem> {
        let (end, newline) = (self.text.len(), self.newline());
        let gap = if self.text.is_empty() || self.text.ends_with('\n') { "" } else { newline };
        let section = format!("{}:{newline}  {key}: {value}{newline}", self.section);
        let parsed = yaml::parse(&section, self.file)?;
        let expected = edited(self.tree.clone(), &[], |map| map.extend(parsed.as_map().cloned().unwrap_or_default()));
        self.splice(end..end, &format!("{gap}{section}"), &expected, 1)
    }

    /// Appends `name` to the section's list under `key`, or else to the section, unless it is there already.
    fn list(&mut self, key: Option<&str>, name: &str) -> Result<(), Problem> {
        let (section, item) = (self.section, scalar(name));
        let mut items = self.items(key);
        if items.iter().any(|item| item.as_text() == Some(name)) {
            return Ok(());
        }
        let Some(last) = items.last().map(|last| last.mark.value.clone()) else {
            let (alone, key) = (format!("[{item}]"), key.unwrap_or("enabled"));
            return match self.find(&[section]) {
                Some(map) if map.as_map().is_some_and(|map| !map.is_empty()) => self.set(&[section], key, &alone),
                None if !self.slice(self.tree.mark.value.clone()).starts_with('{') => self.append_section(key, &alone),
                _ => self.set(&[], section, &format!("{{{key}: {alone}}}")),
            };
        };
        let (at, text) = match self.bullet(last.start) {
            Some(bullet) => (self.line_end(last.end), format!("{}{bullet}{item}", self.newline())),
            None => (last.end, format!(", {item}")),
        };
        items.push(Node { kind: Kind::Scalar { text: name.to_owned(), quoted: item != name }, ..Node::default() });
        self.splice_list(key, at..at, &text, Kind::List(items))
    }

    fn unlist(&mut self, key: Option<&str>, name: &str) -> Result<(), Problem> {
        let mut items = self.items(key);
        let Some(at) = items.iter().position(|item| item.as_text() == Some(name)) else { return Ok(()) };
        let Range { mut start, mut end } = items.remove(at).mark.value;
        let bullet = self.bullet(start);
        let kind = if items.is_empty() && bullet.is_some() { Kind::Null } else { Kind::List(items) };
        let (before, after) = (self.slice(0..start).trim_end_matches(' '), self.slice(end..self.text.len()));
        let blanks = |text: &str| text.len() - text.trim_start_matches(' ').len();
        match (bullet, after.trim_start_matches(' ').strip_prefix(',')) {
            // A comment beside the name stays, on a line of its own.
            (Some(_), _) if after.trim_start_matches(' ').starts_with('#') => {
                (start, end) = (before.len() - 1, end + blanks(after));
            }
            (Some(_), _) => {
                (start, end) = (self.line_start(start).saturating_sub(self.newline().len()), self.line_end(end));
            }
            (None, Some(rest)) => end += after.len() - rest.len() + blanks(rest),
            (None, None) => start = before.strip_suffix(',').map_or(start, str::len),
        }
        self.splice_list(key, start..end, "", kind)?;
        self.unlist(key, name)
    }

    fn find_list(&self, key: Option<&str>) -> Option<&Node> {
        self.find(&[self.section]).and_then(|section| key.map_or(Some(section), |key| section.get(key)))
    }

    fn items(&self, key: Option<&str>) -> Vec<Node> {
        match self.find_list(key) {
            Some(Node { kind: Kind::List(items), .. }) => items.clone(),
            Some(one) if !one.is_blank() => vec![one.clone()],
            _ => Vec::new(),
        }
    }

    /// The indent and `-` before the list item at byte offset `item`, or `None` if the list is not in block style.
    fn bullet(&self, item: usize) -> Option<&str> {
        Some(self.slice(self.line_start(item)..item)).filter(|before| before.trim() == "-")
    }

    fn line_end(&self, at: usize) -> usize {
        self.slice(at..self.text.len()).find(['\r', '\n']).map_or(self.text.len(), |length| at + length)
    }

    fn splice_list(&mut self, key: Option<&str>, range: Range<usize>, with: &str, kind: Kind) -> Result<(), Problem> {
        let list = Node { kind, ..Node::default() };
        let (parent, name) = key.map_or((None, self.section), |key| (Some(self.section), key));
        let expected = edited(self.tree.clone(), parent.as_slice(), |map| drop(map.insert(name.to_owned(), list)));
        let line = self.find_list(key).map_or(1, |list| list.mark.line);
        self.splice(range, with, &expected, line)
    }

    fn is_spelled_null(&self, node: &Node) -> bool {
        self.slice(node.mark.value.clone()).starts_with(['~', 'n', 'N'])
    }

    fn comment_out(&mut self, path: &[&str], key: &str) -> Result<(), Problem> {
        let Some(old) = self.find(path).and_then(|map| map.get(key)).filter(|old| !old.is_blank()) else {
            return Ok(());
        };
        let (line, range) = (old.mark.line, old.mark.start..old.mark.value.end);
        let indent = self.slice(self.line_start(range.start)..range.start);
        let lines = self.slice(range.clone()).trim_end();
        let comment = format!("# {}", lines.replace(&format!("\n{indent}"), &format!("\n{indent}# ")));
        let range = range.start..range.start + lines.len();
        let expected = edited(self.tree.clone(), path, |map| drop(map.shift_remove(key)));
        self.splice(range, &comment, &expected, line).map_err(|problem| {
            let cure = "move it under `providers` or remove it, then try again";
            Problem::new(problem.place, format!("`{key}` is the old provider's and cannot be commented out; {cure}"))
        })
    }

    fn splice(&mut self, range: Range<usize>, with: &str, expected: &Node, line: usize) -> Result<(), Problem> {
        let text = [self.slice(0..range.start), with, self.slice(range.end..self.text.len())].concat();
        let tree = yaml::parse(&text, self.file).ok().filter(|tree| tree == expected).ok_or_else(|| {
            let message =
                format!("`{}` cannot be changed without changing something else; edit the file by hand", self.section);
            Problem::new(Place::line(self.file, line), message)
        })?;
        (self.text, self.tree) = (text, tree);
        Ok(())
    }
}

/// The tree after applying `edit` to the map at `path`.
fn edited(mut node: Node, path: &[&str], edit: impl FnOnce(&mut IndexMap<String, Node>)) -> Node {
    if let Kind::Map(map) = &mut node.kind {
        match path.split_first() {
            None => edit(map),
            Some((key, rest)) => {
                let child = map.entry((*key).to_owned()).or_default();
                *child = edited(std::mem::take(child), rest, edit);
            }
        }
    }
    node
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn switched(text: &str, provider: Option<&str>, model: &str) -> String {
        switch(text.into(), Path::new("c"), provider, model).unwrap_or_else(|problem| panic!("{text:?}: {problem}"))
    }

    #[test]
    fn changes_only_the_name() {
        for (before, after) in [
            ("# é\nmodel: old # why\nx: 1\n", "# é\nmodel: new # why\nx: 1\n"),
            ("model: {provider: a, name: 'old'}", "model: {provider: a, name: new}"),
            ("\u{feff}model:\r\n    api_key: k\r\n", "\u{feff}model:\r\n    default: new\r\n    api_key: k\r\n"),
            ("model:\n  default: # none\n  provider: a\n", "model:\n  default: new # none\n  provider: a\n"),
            ("model:\nname: 1\n", "model: new\nname: 1\n"),
            ("model: null\n", "model: new\n"),
            ("model: ''\n", "model: new\n"),
            ("# mine", "# mine\nmodel:\n  default: new\n"),
            ("# mine\nx: 1\n", "# mine\nmodel: {default: new}\nx: 1\n"),
        ] {
            assert_eq!(switched(before, None, "new"), after);
        }
    }

    #[test]
    fn switches_a_plugin_and_keeps_every_comment() {
        for (before, on, after) in [
            ("", true, "plugins:\n  enabled: [p]\n"),
            ("x: 1 # why", true, "x: 1 # why\nplugins:\n  enabled: [p]\n"),
            ("{x: 1}", true, "{plugins: {enabled: [p]}, x: 1}"),
            ("plugins: # none\n", true, "plugins: {enabled: [p]} # none\n"),
            (
                "plugins:\n  enabled: # none\n  disabled: [p]\n",
                true,
                "plugins:\n  enabled: [p] # none\n  disabled: []\n",
            ),
            ("plugins: {enabled: [a]} # why", true, "plugins: {enabled: [a, p]} # why"),
            ("plugins:\r\n  enabled:\r\n  - a # why\r\n", true, "plugins:\r\n  enabled:\r\n  - a # why\r\n  - p\r\n"),
            ("plugins: {enabled: [p]}", true, "plugins: {enabled: [p]}"),
            ("plugins: {enabled: [p, a, 'p']}", false, "plugins: {enabled: [a]}"),
            ("plugins:\r\n  enabled:\r\n  - p\r\nx: 1", false, "plugins:\r\n  enabled:\r\nx: 1"),
            ("plugins:\n  enabled:\n    - p # é\n    - a\n", false, "plugins:\n  enabled:\n    # é\n    - a\n"),
            ("# mine", false, "# mine"),
        ] {
            assert_eq!(toggle(before.into(), Path::new("c"), "p", on).as_deref(), Ok(after), "{before:?}");
        }
    }

    #[test]
    fn quotes_names_that_need_it() {
        assert_eq!(switched("model: old", Some("a"), "qwen3:8b"), r#"model: {provider: a, default: "qwen3:8b"}"#);
        assert_eq!(switched("model: {}", None, "3.10"), r#"model: "3.10""#);
    }

    #[test]
    fn the_old_providers_endpoint_does_not_pass_to_the_new_one() {
        let before = "base_url: http://old\nmodel:\n  provider: Old\n  api_key: k # mine\n  default: m\n  \
                      default_headers:\n    X-Key: k\n\n# next\nx: 1\n";
        let after = "# base_url: http://old\nmodel:\n  provider: new\n  # api_key: k # mine\n  default: m\n  \
                     # default_headers:\n  #   X-Key: k\n\n# next\nx: 1\n";
        assert_eq!(switched(before, Some("new"), "m"), after);
        assert_eq!(switched(before, Some("old"), "m"), before);
    }

    #[test]
    fn refuses_rather_than_lose_or_leak_anything() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("config.yaml");
        for (text, cause) in [
            ("model: {provider: a, api_key: k, default: m}\n", "`api_key` is the old provider's"),
            ("x-key: &k\n  api_key: k\n  z: 1\nmodel:\n  <<: *k\n", "`api_key` is the old provider's"),
            ("model: &m {default: m}\nfallback_model: *m\n", "by hand"),
        ] {
            fs::write(&file, text).unwrap();
            let error = set_main_model(&file, Some("b"), "n").unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
            assert_eq!(fs::read_to_string(&file).unwrap(), text);
        }
    }

    #[test]
    fn makes_a_missing_file() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("home/config.yaml");
        set_main_model(&file, Some("a"), "m").unwrap();
        assert_eq!(fs::read_to_string(file).unwrap(), "model:\n  provider: a\n  default: m\n");
    }
}
