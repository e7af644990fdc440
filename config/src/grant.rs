//! What a caller key may do. A key in the config and one issued at run time share this shape.

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    ConfigError, Env, Settings, nearest,
    reader::{Reader, Severity},
    schema, yaml,
};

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
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Budget {
    pub usd: f64,
    pub per: Per,
}

/// Days and months are the calendar's, in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Per {
    Day,
    Month,
    Total,
}

impl Grant {
    /// Reads JSON by the same rules, and with the same messages, as an entry under `keys`.
    pub fn from_json(fields: &serde_json::Value) -> Result<Self, ConfigError> {
        let (env, file) = (Env::default(), Path::new("request"));
        let tree = yaml::parse(&fields.to_string(), file)?;
        let usage = Default::default();
        let reader = Reader::new(&env, file, &usage);
        let mut section = reader.root(&tree).section();
        let grant = schema::grant(&mut section);
        section.finish(Severity::Error, &[]);
        reader.finish().map(|_| grant)
    }

    /// Its list may name any model, so only near misses are pointed out.
    pub fn doubts(&self, settings: &Settings) -> Vec<String> {
        let is_provider = |name: &str| settings.providers.contains_key(&name.to_ascii_lowercase());
        let is_known = |name: &str| name == "auto" || name.contains(['*', ':']) || settings.is_named(name);
        let doubt = |name: &String| match nearest(name, settings.routes.keys().map(String::as_str).chain(["auto"])) {
            _ if is_known(name) => None,
            _ if is_provider(name) => Some(format!("`{name}` is read as a model; for the provider, write `{name}:*`")),
            meant => meant.map(|meant| format!("no route is called `{name}`; did you mean `{meant}`?")),
        };
        self.models.iter().flatten().filter_map(doubt).collect()
    }
}

/// A name stands in logs, metrics and reports, beside those of the callers who hold no named key.
pub fn is_key_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.chars().all(|mark| mark.is_alphanumeric() || "-_.@".contains(mark))
        && !["operator", "anonymous"].contains(&name)
}

/// An owner is a key's name, perhaps with `~` and a suffix. So it is never the operator's or a job's.
pub fn is_owner(owner: &str) -> bool {
    owner.splitn(2, '~').all(is_key_name)
}
