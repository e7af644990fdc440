//! The `keys` and `teams` sections. A mistake here could grant more access than intended, so it is an error and not a warning.

use hex::FromHex;
use indexmap::IndexMap;
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use super::server::{access_key, count};
use crate::reader::{Section, Setting, Severity};
use crate::{Budget, Grant, KeySettings, Per, TeamSettings, is_key_name, is_owner, nearest, tree::Kind};

/// Redis scripts compare spending as doubles, which hold billionths of a dollar exactly up to nine million dollars.
const MAX_BUDGET_USD: f64 = 9e6;
const MAX_MODELS: usize = 256;

pub(super) fn keys(
    setting: &Setting<'_>,
    admin_key: Option<&SecretString>,
    teams: &IndexMap<String, TeamSettings>,
) -> IndexMap<String, KeySettings> {
    let (mut keys, mut names) = (IndexMap::new(), IndexMap::new());
    names.extend(admin_key.map(|key| (sha256(key), "server.admin_key")));
    for (name, entry) in setting.entries() {
        let Some(key) = key(&entry) else { continue };
        if !is_key_name(name) {
            entry.fail("a key's name is up to 64 letters, digits and `-_.@`, and not `operator` or `anonymous`");
        }
        if let Some(other) = names.insert(key.sha256, name) {
            entry.fail(format_args!("holds the same key as `{other}`; give each its own"));
        }
        if let Some(team) = key.grant.team.as_ref().filter(|team| !teams.contains_key(*team)) {
            let hint = nearest(team, teams.keys().map(String::as_str)).map(|it| format!("did you mean `{it}`?"));
            entry
                .child("team")
                .fail(format_args!("is not under `teams`; {}", hint.as_deref().unwrap_or("add it there")));
        }
        keys.insert(name.to_owned(), key);
    }
    keys
}

fn key(entry: &Setting<'_>) -> Option<KeySettings> {
    if !entry.is_map() {
        let key = access_key(entry)?;
        return Some(KeySettings { sha256: sha256(&key), key, owner: None, grant: Grant::default() });
    }
    let mut section = entry.section();
    let (key, hash, grant) = (section.get("key"), section.get("key_sha256"), key_grant(&mut section));
    let owner = section.get("owner").parse("a key's owner, as `waypost keys list --json` shows it", |owner| {
        is_owner(owner).then(|| owner.to_owned())
    });
    warn_of_blank_limits(entry);
    section.finish(Severity::Error, &[]);
    match (key.node, hash.node) {
        (Some(_), None) => access_key(&key).map(|key| KeySettings { sha256: sha256(&key), key, owner, grant }),
        (None, Some(_)) => {
            access_key(&hash)?;
            let sha256 = hash.parse("the key's SHA-256, as 64 hex digits", |text| <[u8; 32]>::from_hex(text).ok())?;
            Some(KeySettings { key: hex::encode(sha256).into(), sha256, owner, grant })
        }
        (None, None) => {
            entry.fail("has no `key`; add one, such as `key: \"${CI_KEY}\"`");
            None
        }
        (Some(_), Some(_)) => {
            entry.fail("has both `key` and `key_sha256`; remove one");
            None
        }
    }
}

fn sha256(key: &SecretString) -> [u8; 32] {
    Sha256::digest(key.expose_secret()).into()
}

fn warn_of_blank_limits(entry: &Setting<'_>) {
    let limits = ["expires", "rpm", "tpm", "concurrency", "budget", "user_budget"].map(|name| entry.child(name));
    for blank in limits.iter().filter(|limit| limit.node.is_some() && limit.is_blank()) {
        blank.warn("is blank, so there is no such limit; fill it in, or remove it");
    }
}

pub(super) fn teams(setting: &Setting<'_>) -> IndexMap<String, TeamSettings> {
    let read = |(name, entry): (&str, Setting<'_>)| {
        if !is_key_name(name) {
            entry.fail("a team's name is up to 64 letters, digits and `-_.@`, and not `operator` or `anonymous`");
        }
        let mut section = entry.section();
        let team = team(&mut section);
        warn_of_blank_limits(&entry);
        section.finish(Severity::Error, &[]);
        (name.to_owned(), team)
    };
    setting.entries().into_iter().map(read).collect()
}

pub(crate) fn team(section: &mut Section<'_>) -> TeamSettings {
    let Grant { models, rpm, tpm, concurrency, budget: own, .. } = limits(section);
    let (user_budget, groups) = (budget(&section.get("user_budget")), section.get("groups").texts());
    TeamSettings { models, rpm, tpm, concurrency, budget: own, user_budget, groups }
}

pub(crate) fn key_grant(section: &mut Section<'_>) -> Grant {
    let team = section.get("team");
    // As from an unset variable. It must not free the key from its team's limits.
    if team.node.is_some_and(|node| node.kind != Kind::Null) && team.is_blank() {
        team.fail("is empty; name a team, or remove this");
    }
    Grant { team: team.text(), user_budget: budget(&section.get("user_budget")), ..grant(section) }
}

pub(crate) fn grant(section: &mut Section<'_>) -> Grant {
    let expires =
        section.get("expires").parse("a date such as 2027-01-31, or a time such as 2027-01-31T12:00Z", timestamp);
    Grant { tools: section.get("tools").texts(), files: section.get("files").texts(), expires, ..limits(section) }
}

/// The fields that keys and teams both have.
fn limits(section: &mut Section<'_>) -> Grant {
    let lists = [section.get("models"), section.get("routes")];
    let models = lists.iter().filter_map(allowed).reduce(|models, routes| [models, routes].concat());
    let mut limit = |name| count(&section.get(name), 1..=1_000_000_000);
    let (rpm, tpm, concurrency) = (limit("rpm"), limit("tpm"), limit("concurrency"));
    Grant { models, rpm, tpm, concurrency, budget: budget(&section.get("budget")), ..Grant::default() }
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
    let per = per.choice(&[
        ("day", Per::Day),
        ("week", Per::Week),
        ("month", Per::Month),
        ("total", Per::Total),
        ("all", Per::Total),
    ]);
    Some(Budget { usd: usd?, per: per? })
}
