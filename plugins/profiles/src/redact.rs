//! Removes the secrets from a config. Each is replaced by a `${VAR}` reference, which the installing user sets.

use std::collections::BTreeSet;

use waypost_config::Document;

use crate::settings::{Holds, ITEM, classify, label, prune};

/// Programs whose first argument is the package or script to run, and so is not a secret.
const LAUNCHERS: &[&str] = &["bunx", "node", "npx", "python", "python3", "uvx"];
/// A longer URL path segment may be a token.
const LONGEST_PATH_WORD: usize = 10;

#[derive(Default)]
pub(crate) struct Findings {
    /// Every variable that the redacted config refers to.
    pub(crate) variables: BTreeSet<String>,
    pub(crate) unknown: BTreeSet<String>,
    /// The values that were replaced.
    pub(crate) replaced: Vec<String>,
}

pub(crate) fn redact(config: &Document) -> (Document, Findings) {
    let mut findings = Findings::default();
    let redacted = prune(config, &mut |path, value| {
        let Some(setting) = classify(path) else {
            // `server.listen` is dropped without a report, since an install assigns a new address.
            if path != ["server", "listen"] {
                findings.unknown.insert(label(path));
            }
            return None;
        };
        let Some(text) = value.as_text() else {
            // The typo `{Authorization:abc}` parses as a key with no value, and that key holds a secret.
            return (setting.holds == Holds::Words || *value != Document::Null).then(|| value.clone());
        };
        let (literal, references) = split_references(text);
        let is_safe = literal.trim().is_empty()
            || match setting.holds {
                Holds::Words => !is_misplaced_key(path, text),
                Holds::Url => is_bare_url(&literal, text),
                Holds::Secret => !references.is_empty() && matches!(literal.trim(), "Bearer" | "Basic" | "token"),
                Holds::Data => text.parse::<bool>().is_ok() || is_quantity(path, text),
                Holds::Command => is_public_word(config, path, text),
            };
        if is_safe {
            findings.variables.extend(references);
            return Some(value.clone());
        }
        findings.replaced.push(text.to_owned());
        Some(Document::text(format!("${{{}}}", findings.new_variable(path))))
    });
    (redacted, findings)
}

impl Findings {
    fn new_variable(&mut self, path: &[&str]) -> String {
        let words: Vec<_> = path.iter().copied().filter(|key| *key != ITEM).collect();
        let stem = words.join("_").replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_uppercase();
        let (mut name, mut count) = (stem.clone(), 1);
        while !self.variables.insert(name.clone()) {
            count += 1;
            name = format!("{stem}_{count}");
        }
        name
    }
}

pub(crate) fn looks_secret(name: &str) -> bool {
    let name = name.rsplit('.').find(|key| *key != ITEM).unwrap_or_default().to_lowercase();
    ["key", "token", "secret", "pass", "authorization", "pin"].iter().any(|word| name.contains(word))
}

/// Splits text into its literal part and its `${NAME}` names. `${NAME:-x}` stays literal, since `x` may be a secret.
pub(crate) fn split_references(text: &str) -> (String, Vec<String>) {
    let mut pieces = text.split("${");
    let (mut literal, mut names) = (pieces.next().unwrap_or_default().to_owned(), Vec::new());
    for piece in pieces {
        match piece.split_once('}').filter(|(name, _)| is_variable_name(name)) {
            Some((name, rest)) => {
                names.push(name.to_owned());
                literal.push_str(rest);
            }
            None => literal.extend(["${", piece]),
        }
    }
    (literal, names)
}

fn is_variable_name(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn is_misplaced_key(path: &[&str], text: &str) -> bool {
    let names_variable = path.last().is_some_and(|key| key.to_lowercase().ends_with("env"));
    names_variable && (!is_variable_name(text) || text.contains(char::is_lowercase))
}

fn is_quantity(path: &[&str], text: &str) -> bool {
    let name = path.join(".");
    text.len() < 8 && text.parse::<f64>().is_ok() && (name.ends_with("tokens") || !looks_secret(&name))
}

fn is_bare_url(literal: &str, whole: &str) -> bool {
    let after_scheme = literal.split_once("://").map(|(_, rest)| rest);
    let Some(address) = after_scheme.or(whole.starts_with("${").then_some(literal)) else { return false };
    let is_word = |piece: &str| piece.len() <= LONGEST_PATH_WORD && !piece.contains(char::is_uppercase);
    !literal.contains(['@', '?', '#', '$', '=', ';', ' ']) && address.split('/').skip(1).all(is_word)
}

/// Any argument may be a token, so only the program, the names of options and what a launcher runs are kept.
fn is_public_word(config: &Document, path: &[&str], text: &str) -> bool {
    let is_name = text.chars().all(|c| c.is_ascii_alphanumeric() || "@~/._-".contains(c));
    let [section, server, "args", ..] = path else { return is_name };
    let is_option = match text.strip_prefix("--") {
        Some(option) => option.chars().all(|c| c.is_ascii_lowercase() || c == '-'),
        None => text.len() == 2 && text.starts_with('-'),
    };
    let launched = || {
        let server = config.get(section)?.get(server)?;
        let program = server.get("command")?.as_text()?.rsplit('/').next()?;
        let Document::List(args) = server.get("args").filter(|_| LAUNCHERS.contains(&program))? else { return None };
        args.iter().filter_map(Document::as_text).find(|arg| !matches!(*arg, "-y" | "--yes" | "-m"))
    };
    is_option || is_name && !text.starts_with('-') && launched() == Some(text)
}
