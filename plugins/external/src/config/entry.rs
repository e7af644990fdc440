//! One plugin's settings, under `plugins.entries`.

use std::{collections::HashMap, time::Duration};

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use waypost_config::{Config, ConfigError};
use waypost_registry::HookPoint;

use super::grants::Grants;

const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

/// The value of `plugins.entries.NAME`.
#[derive(Clone, Deserialize, PartialEq)]
#[serde(default)]
pub(crate) struct Entry {
    pub(crate) python: Option<String>,
    /// Environment variables that the plugin gets even if they are undeclared or hold secrets.
    pub(crate) env: Vec<String>,
    pub(crate) allow_tool_override: bool,
    /// The names of providers and other entries that the plugin may replace with its own.
    pub(crate) allow_override: Vec<String>,
    pub(crate) llm: Option<Grants>,
    on_failure: FailurePolicy,
    #[serde(deserialize_with = "duration")]
    pub(crate) start_timeout: Duration,
    /// The timeout for a hook that a request waits for.
    #[serde(deserialize_with = "duration")]
    pub(crate) hook_timeout: Duration,
    /// The timeout for any other call.
    #[serde(deserialize_with = "duration")]
    pub(crate) timeout: Duration,
    /// The whole entry, including the plugin's own keys. It is passed to the plugin as its settings.
    #[serde(skip)]
    pub(crate) raw: Value,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum OnFailure {
    Allow,
    Block,
}

#[derive(Clone, Deserialize, PartialEq)]
#[serde(untagged, expecting = "expected one of allow, block; or a map from a hook's name to one of those")]
enum FailurePolicy {
    All(OnFailure),
    ByHook(HashMap<HookPoint, OnFailure>),
}

impl Default for Entry {
    fn default() -> Self {
        Self {
            python: None,
            env: Vec::new(),
            allow_tool_override: false,
            allow_override: Vec::new(),
            llm: None,
            on_failure: FailurePolicy::ByHook(HashMap::new()),
            start_timeout: Duration::from_secs(15),
            hook_timeout: Duration::from_secs(5),
            timeout: Duration::from_secs(120),
            raw: Value::Null,
        }
    }
}

impl Entry {
    pub(crate) fn read(config: &Config, name: &str) -> Result<Self, ConfigError> {
        let raw = entry(config, name)?.unwrap_or_else(|| Value::Object(Default::default()));
        Ok(Self { raw, ..entry(config, name)?.unwrap_or_default() })
    }

    pub(crate) fn blocks_on_failure(&self, point: HookPoint) -> bool {
        let choice = match &self.on_failure {
            FailurePolicy::All(choice) => Some(choice),
            FailurePolicy::ByHook(choices) => choices.get(&point),
        };
        point.is_awaited() && choice.map_or(HookPoint::GUARDS.contains(&point), |choice| *choice == OnFailure::Block)
    }
}

/// Reads only this plugin's entry, so that a mistake in a disabled plugin's entry cannot fail the config.
pub(super) fn entry<T: DeserializeOwned>(config: &Config, name: &str) -> Result<Option<T>, ConfigError> {
    config.setting(&["plugins", "entries", name])
}

fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    let text = String::deserialize(from)?;
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text).ok(),
    };
    duration
        .filter(|duration| !duration.is_zero() && *duration <= MAX_TIMEOUT)
        .ok_or_else(|| Error::custom("expected a time-out such as 5, 500ms or 2m, above zero and at most a day"))
}
