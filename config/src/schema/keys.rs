//! The `keys` section. A mistake here could grant more access than intended, so it is an error and not a warning.

use indexmap::IndexMap;
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};

use super::server::{access_key, count};
use crate::reader::{Section, Setting, Severity};
use crate::{Budget, Grant, KeySettings, Per, is_key_name, is_owner, tree::Kind};

/// Redis scripts compare spending as doubles, which hold billionths of a dollar exactly up to nine million dollars.
const MAX_BUDGET_USD: f64 = 9e6;
const MAX_MODELS: usize = 256;

pub(super) fn keys(setting: &Setting<'_>, admin_key: Option<&SecretString>) -> IndexMap<String, KeySettings> {
    let (mut keys, mut names) = (IndexMap::new(), IndexMap::new());
    names.extend(admin_key.map(|key| (key.expose_secret().to_owned(), "server.admin_key")));
    for (name, entry) in setting.entries() {
        let Some(key) = key(&entry) else { continue };
        if !is_key_name(name) {
            entry.fail("a key's name is up to 64 letters, digits and `-_.@`, and not `operator` or `anonymous`");
        }
        if let Some(other) = names.insert(key.key.expose_secret().to_owned(), name) {
            entry.fail(format_args!("holds the same key as `{other}`; give each its own"));
        }
        keys.insert(name.to_owned(), key);
    }
    keys
}

fn key(entry: &Setting<'_>) -> Option<KeySettings> {
    if !entry.is_map() {
        return Some(KeySettings { key: access_key(entry)?, owner: None, grant: Grant::default() });
    }
    let mut section = entry.section();
    let (key, grant) = (section.get("key"), grant(&mut section));
    let owner = section.get("owner").parse("a key's owner, as `waypost keys list --json` shows it", |owner| {
        is_owner(owner).then(|| owner.to_owned())
    });
    let limits = ["expires", "rpm", "tpm", "concurrency", "budget"].map(|name| section.get(name));
    for blank in limits.iter().filter(|limit| limit.node.is_some() && limit.is_blank()) {
        blank.warn("is blank, so the key has no such limit; fill it in, or remove it");
    }
    section.finish(Severity::Error, &[]);
    if key.node.is_none() {
        entry.fail("has no `key`; add one, such as `key: \"${CI_KEY}\"`");
        return None;
    }
    Some(KeySettings { key: access_key(&key)?, owner, grant })
}

pub(crate) fn grant(section: &mut Section<'_>) -> Grant {
    let lists = [section.get("models"), section.get("routes")];
    let models = lists.iter().filter_map(allowed).reduce(|models, routes| [models, routes].concat());
    let expires =
        section.get("expires").parse("a date such as 2027-01-31, or a time such as 2027-01-31T12:00Z", timestamp);
    let mut limit = |name| count(&section.get(name), 1..=1_000_000_000);
    let (rpm, tpm, concurrency) = (limit("rpm"), limit("tpm"), limit("concurrency"));
    let (tools, files) = (section.get("tools").texts(), section.get("files").texts());
    Grant { models, tools, files, expires, rpm, tpm, concurrency, budget: budget(&section.get("budget")) }
}

/// Reads an allow-list. A blank value, as from an unset variable, is an error, so that it can't mean "allow all".
fn allowed(list: &Setting<'_>) -> Option<Vec<String>> {
    list.node?;
    let names = list.texts();
    if names.is_empty() && !matches!(list.kind(), Kind::List(items) if items.is_empty()) {
        list.fail("is empty; list what the key may use, or remove this to allow everything");
    }
    if names.len() > MAX_MODELS {
        list.fail(format_args!("has more than {MAX_MODELS} names; use patterns such as `openai:*`"));
    }
    Some(names)
}

/// Parses a timestamp. A bare date means midnight UTC at its start.
fn timestamp(text: &str) -> Option<Timestamp> {
    text.parse().or_else(|_| format!("{text}T00:00Z").parse()).ok()
}

fn budget(setting: &Setting<'_>) -> Option<Budget> {
    if !setting.is_set() && !setting.is_map() {
        return None;
    }
    let mut section = setting.section();
    let (usd, per) = (section.get("usd"), section.get("per"));
    if usd.is_blank() || per.is_blank() {
        setting.fail("needs `usd` and `per`, as in {usd: 20, per: month}");
    }
    section.finish(Severity::Error, &[]);
    let usd = usd.parse("US dollars from 0 to 9000000, such as 20 or 0.5", |text| {
        text.parse().ok().filter(|usd| (0.0..=MAX_BUDGET_USD).contains(usd))
    });
    let per = per.choice(&[("day", Per::Day), ("month", Per::Month), ("total", Per::Total), ("all", Per::Total)]);
    Some(Budget { usd: usd?, per: per? })
}
