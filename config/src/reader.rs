//! Cursors over the tree. An invalid value is recorded as a problem and reads as unset, so one pass finds every error.

use std::{cell::RefCell, fmt::Display, path::Path, time::Duration};

use indexmap::IndexMap;
use serde::de::DeserializeOwned;

use crate::problem::{display_key, unknown_key};
use crate::tree::{Kind, Node};
use crate::{ConfigError, Env, JsonObject, Place, Problem, env::ExpandError, usage::Usage};

/// Longer than any realistic timeout, and far too short to overflow an `Instant`.
const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub(crate) struct Reader<'a> {
    pub(crate) env: &'a Env,
    pub(crate) file: &'a Path,
    pub(crate) usage: &'a Usage,
    errors: RefCell<Vec<Problem>>,
    warnings: RefCell<Vec<Problem>>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(env: &'a Env, file: &'a Path, usage: &'a Usage) -> Self {
        Self { env, file, usage, errors: RefCell::default(), warnings: RefCell::default() }
    }

    pub(crate) fn root(&'a self, node: &'a Node) -> Setting<'a> {
        Setting { reader: self, node: Some(node), path: String::new() }
    }

    /// The warnings, if there was no error.
    pub(crate) fn finish(self) -> Result<Vec<Problem>, ConfigError> {
        let errors = self.errors.into_inner();
        if errors.is_empty() { Ok(self.warnings.into_inner()) } else { Err(ConfigError(errors)) }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Severity {
    Warning,
    Error,
}

/// A cursor at one value, which may be absent.
#[derive(Clone)]
pub(crate) struct Setting<'a> {
    pub(crate) reader: &'a Reader<'a>,
    pub(crate) node: Option<&'a Node>,
    pub(crate) path: String,
}

impl<'a> Setting<'a> {
    pub(crate) fn kind(&self) -> &'a Kind {
        self.node.map_or(&Kind::Null, |node| &node.kind)
    }

    pub(crate) fn is_set(&self) -> bool {
        self.node.is_some_and(|node| !node.is_blank())
    }

    /// Unset, or expanding to nothing.
    pub(crate) fn is_blank(&self) -> bool {
        !self.is_set() || matches!(self.expanded(), Some(Ok(text)) if text.trim().is_empty())
    }

    pub(crate) fn is_map(&self) -> bool {
        matches!(self.kind(), Kind::Map(_))
    }

    pub(crate) fn place(&self) -> Place {
        let Some(node) = self.node else { return Place::default() };
        node.set_by.clone().map_or_else(|| Place::line(self.reader.file, node.mark.line), Place)
    }

    pub(crate) fn problem(&self, message: impl Display) -> Problem {
        let separator = if self.path.is_empty() { "" } else { ": " };
        Problem::new(self.place(), format!("{}{separator}{message}", self.path))
    }

    pub(crate) fn report(&self, severity: Severity, message: impl Display) {
        let problems = match severity {
            Severity::Warning => &self.reader.warnings,
            Severity::Error => &self.reader.errors,
        };
        problems.borrow_mut().push(self.problem(message));
    }

    pub(crate) fn warn(&self, message: impl Display) {
        self.report(Severity::Warning, message);
    }

    pub(crate) fn fail(&self, message: impl Display) {
        self.report(Severity::Error, message);
    }

    pub(crate) fn child(&self, key: &str) -> Self {
        let separator = if self.path.is_empty() { "" } else { "." };
        let path = format!("{}{separator}{}", self.path, display_key(key));
        Self { reader: self.reader, node: self.node.and_then(|node| node.get(key)), path }
    }

    /// The entries of a map whose keys the user chooses.
    pub(crate) fn entries(&self) -> Vec<(&'a str, Self)> {
        self.map().into_iter().flatten().map(|(key, _)| (key.as_str(), self.child(key))).collect()
    }

    /// Reads this as a map with a fixed set of keys.
    pub(crate) fn section(&self) -> Section<'a> {
        Section { map: self.map(), setting: self.clone(), known: Vec::new() }
    }

    fn map(&self) -> Option<&'a IndexMap<String, Node>> {
        if self.is_set() && !self.is_map() {
            self.fail("expected a map of `key: value`");
        }
        self.node?.as_map()
    }

    /// The items of a list. Anything else is a list of one.
    pub(crate) fn items(&self) -> Vec<Self> {
        let item = |(index, node)| Self { node: Some(node), path: format!("{}[{index}]", self.path), ..*self };
        match self.kind() {
            Kind::List(items) => items.iter().enumerate().map(item).collect(),
            _ if self.is_set() => vec![self.clone()],
            _ => Vec::new(),
        }
    }

    /// A scalar's text, or `None` for other kinds. `${VAR}` is expanded only in the file, not in variables or flags.
    pub(crate) fn expanded(&self) -> Option<Result<String, ExpandError>> {
        let node = self.node?;
        let text = node.as_text()?;
        Some(if node.set_by.is_some() { Ok(text.to_owned()) } else { self.reader.env.expand(text) })
    }

    /// The expanded and trimmed text, or `None` if that is blank.
    pub(crate) fn text(&self) -> Option<String> {
        if matches!(self.kind(), Kind::List(_) | Kind::Map(_)) {
            self.fail("expected a single value, not a list or map");
        }
        let text = self.expanded()?.map_err(|error| self.fail(error)).ok()?;
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// A list of strings, or one comma-separated string.
    pub(crate) fn texts(&self) -> Vec<String> {
        if let Kind::List(_) = self.kind() {
            return self.items().iter().filter_map(Self::text).collect();
        }
        let text = self.text().unwrap_or_default();
        text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    pub(crate) fn parse<T>(&self, expected: impl Display, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let value = parse(&self.text()?);
        if value.is_none() {
            self.fail(format_args!("expected {expected}"));
        }
        value
    }

    /// One of a few words, in any letter case, and with `-` for `_`.
    pub(crate) fn choice<T: Copy>(&self, words: &[(&str, T)]) -> Option<T> {
        let names: Vec<_> = words.iter().map(|(word, _)| *word).collect();
        self.parse(format_args!("one of {}", names.join(", ")), |text| {
            words.iter().find(|(word, _)| word.eq_ignore_ascii_case(&text.replace('-', "_"))).map(|(_, value)| *value)
        })
    }

    pub(crate) fn flag(&self) -> Option<bool> {
        self.parse("true or false", crate::de::boolean)
    }

    /// Seconds, or a number with a unit.
    pub(crate) fn duration(&self) -> Option<Duration> {
        self.parse("a duration such as 90, 500ms or 30m, not negative and at most a year", |text| {
            let duration = match text.parse() {
                Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
                Err(_) => humantime::parse_duration(text).ok(),
            };
            duration.filter(|&duration| duration <= MAX_DURATION)
        })
    }

    /// A duration for which zero means unset, as in Hermes Agent.
    pub(crate) fn timeout(&self) -> Option<Duration> {
        self.duration().filter(|duration| !duration.is_zero())
    }

    pub(crate) fn json_object(&self) -> JsonObject {
        let json = self.map().map(|_| self.deserialize());
        json.and_then(|json| json.map_err(|problem| self.reader.errors.borrow_mut().push(problem)).ok())
            .unwrap_or_default()
    }

    pub(crate) fn deserialize<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        T::deserialize(self).map_err(|error| error.into_problem(self))
    }
}

/// A map that remembers which keys were asked for, so that the rest can be reported.
pub(crate) struct Section<'a> {
    pub(crate) setting: Setting<'a>,
    map: Option<&'a IndexMap<String, Node>>,
    known: Vec<&'static str>,
}

impl<'a> Section<'a> {
    pub(crate) fn get(&mut self, key: &'static str) -> Setting<'a> {
        self.any(&[key])
    }

    /// Reads a key that has aliases. The first that is set wins, but one set by a variable or flag beats the file.
    pub(crate) fn any(&mut self, spellings: &[&'static str]) -> Setting<'a> {
        self.known.extend(spellings);
        let rank = |key: &&str| self.map?.get(*key).map(|node| (!node.is_blank(), node.set_by.is_some()));
        let key = spellings.iter().copied().rev().max_by_key(rank).unwrap_or_default();
        let setting = self.setting.child(key);
        spellings.iter().filter(|other| **other != key).for_each(|other| self.setting.child(other).mark_skipped());
        if let Some(usual) = spellings.first().filter(|_| key.contains(char::is_uppercase)) {
            setting.warn(format_args!("read as `{usual}`; rename it"));
        }
        setting
    }

    /// Reports keys that were neither read nor listed in `unused`. `x-` keys are allowed, to hold YAML anchors.
    pub(crate) fn finish(mut self, severity: Severity, unused: &[&str]) {
        unused.iter().filter(|key| !self.known.contains(key)).for_each(|key| self.setting.child(key).mark_skipped());
        let unknown = |key: &&String| {
            !(self.known.contains(&key.as_str()) || unused.contains(&key.as_str()) || key.starts_with("x-"))
        };
        let unknown: Vec<_> = self.map.into_iter().flat_map(IndexMap::keys).filter(unknown).collect();
        self.known.retain(|key| !key.contains(char::is_uppercase));
        for key in unknown {
            let at_key = Setting { path: self.setting.path.clone(), ..self.setting.child(key) };
            at_key.report(severity, unknown_key(key, &self.known, unused));
        }
    }
}
