//! A caller key's permissions and limits. Keys in the config and keys issued at run time both use this type.

use std::{path::Path, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::reader::{Reader, Section, Severity};
use crate::{ConfigError, Env, Settings, nearest, schema, yaml};

/// Issued keys are stored in this form, so a field may be added but never renamed.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Grant {
    /// Routes, aliases, tasks and models, by name or pattern. `None` allows all.
    pub models: Option<Vec<String>>,
    /// Tools, slash commands and skills, by name or pattern.
    pub tools: Vec<String>,
    /// Files, vector stores and other things that the operator stored at a provider, by id or pattern.
    pub files: Vec<String>,
    pub expires: Option<Timestamp>,
    pub rpm: Option<u32>,
    pub tpm: Option<u32>,
    pub concurrency: Option<u32>,
    pub budget: Option<Budget>,
    /// The budget of each end user that the key's requests name.
    pub user_budget: Option<Budget>,
    /// The team whose limits apply besides these.
    pub team: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Budget {
    pub usd: f64,
    pub per: Per,
}

/// A budget's period. Days, weeks and months are calendar ones, in UTC. A week starts on Monday.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Per {
    Day,
    Week,
    Month,
    Total,
}

impl Grant {
    /// Reads the grant of a caller that has no key of its own, and so no `team` or `user_budget`.
    pub fn from_json(fields: &serde_json::Value) -> Result<Self, ConfigError> {
        read_json(fields, schema::grant)
    }

    /// Reads JSON by the same rules, and with the same messages, as an entry under `keys`.
    pub fn from_key_json(fields: &serde_json::Value) -> Result<Self, ConfigError> {
        read_json(fields, schema::key_grant)
    }

    pub fn has_budget(&self) -> bool {
        self.budget.is_some() || self.user_budget.is_some()
    }

    /// Warnings about likely mistakes in `models`. Any model name is valid there, so only near misses are reported.
    pub fn likely_typos(&self, settings: &Settings) -> Vec<String> {
        let is_provider = |name: &str| settings.providers.contains_key(&name.to_ascii_lowercase());
        let is_known = |name: &str| name == "auto" || name.contains(['*', ':']) || settings.is_route_or_alias(name);
        let warning = |name: &String| match nearest(name, settings.routes.keys().map(String::as_str).chain(["auto"])) {
            _ if is_known(name) => None,
            _ if is_provider(name) => Some(format!("`{name}` is read as a model; for the provider, write `{name}:*`")),
            meant => meant.map(|meant| format!("no route is called `{name}`; did you mean `{meant}`?")),
        };
        self.models.iter().flatten().filter_map(warning).collect()
    }
}

/// Reads a JSON object as a section of the config.
pub(crate) fn read_json<T>(fields: &serde_json::Value, read: fn(&mut Section<'_>) -> T) -> Result<T, ConfigError> {
    let (env, file) = (Env::default(), Path::new("request"));
    let tree = yaml::parse(&fields.to_string(), file)?;
    let usage = Default::default();
    let reader = Reader::new(&env, file, &usage);
    let mut section = reader.root(&tree).section();
    let value = read(&mut section);
    section.finish(Severity::Error, &[]);
    reader.finish().map(|_| value)
}

/// Parses a length of time with its unit, such as `24h` or `30d`.
pub fn parse_span(text: &str) -> Option<Duration> {
    humantime::parse_duration(text).ok()
}

/// Whether a key may have this name. Logs and metrics reserve `operator` and `anonymous` for callers without one.
pub fn is_key_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.chars().all(|mark| mark.is_alphanumeric() || "-_.@".contains(mark))
        && !["operator", "anonymous"].contains(&name)
}

/// A data owner is a key name with an optional `~suffix`, so it can't collide with the operator's or a cron job's.
pub fn is_owner(owner: &str) -> bool {
    owner.splitn(2, '~').all(is_key_name)
}
