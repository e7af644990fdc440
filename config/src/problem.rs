//! Config errors and warnings, with their locations.

use std::{error::Error, path::Path};

use crate::Place;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}{}{message}", place.0, if place.0.is_empty() { "" } else { ": " })]
pub struct Problem {
    pub place: Place,
    pub message: String,
}

impl Problem {
    pub(crate) fn new(place: Place, message: impl Into<String>) -> Self {
        Self { place, message: message.into() }
    }
}

impl Place {
    pub(crate) fn file(file: &Path) -> Self {
        Self(file.display().to_string())
    }

    pub(crate) fn line(file: &Path, line: usize) -> Self {
        Self(format!("{}:{line}", file.display()))
    }
}

/// Every error found, so that the user can fix them all at once.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}", .0.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))]
pub struct ConfigError(pub Vec<Problem>);

impl From<Problem> for ConfigError {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

/// A command-line mistake. It is a `ConfigError`, so that the process exits with status 2.
pub fn bad_usage(message: impl Into<String>) -> Box<dyn Error + Send + Sync> {
    Box::new(ConfigError::from(Problem::new(Place::default(), message)))
}

/// The known word that `word` is most likely a typo of, if any is close.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let max_edits = (word.len() / 3).max(1);
    known
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= max_edits)
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= max_edits)
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}

/// Shortens a map key for display. A typo such as `{api_key:sk-1}` makes a secret part of the key.
pub(crate) fn display_key(key: &str) -> String {
    let name = key.split([':', '=', ' ']).next().unwrap_or_default();
    let looks_random = name.len() >= 24 && name.contains(|c: char| c.is_ascii_digit());
    let name: String = name.chars().take(if looks_random { 4 } else { 64 }).collect();
    if name == key { name } else { format!("{name}...") }
}

pub(crate) fn unknown_key(key: &str, known: &[&str], unused: &[&str]) -> String {
    let key = display_key(key);
    let close = |keys: &[&str]| nearest(key.trim_end_matches('.'), keys.iter().copied()).map(str::to_owned);
    match close(known).or_else(|| close(unused)) {
        Some(close) => format!("unknown key `{key}`; did you mean `{close}`?"),
        None => format!("unknown key `{key}`; the keys here are {}", known.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_what_is_close() {
        let known = ["retries", "routes", "deadline"];
        assert_eq!(nearest("Retires", known), Some("retries"));
        assert_eq!(nearest("route", known), Some("routes"));
        assert_eq!(nearest("colour", known), None);
    }

    #[test]
    fn shows_one_problem_a_line() {
        let problems = vec![Problem::new(Place("a.yaml:3".into()), "first"), Problem::new(Place::default(), "second")];
        assert_eq!(ConfigError(problems).to_string(), "a.yaml:3: first\nsecond");
    }
}
