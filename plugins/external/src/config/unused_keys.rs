//! Warnings about keys under `plugins.entries` that have no effect.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde_json::Value;
use waypost_config::{Config, nearest};
use waypost_registry::HookPoint;

use super::{Settings, entry::entry, grants::Grants};
use crate::registration::hook_point;

/// Leaves out `env` and `llm`, because too many short words would look like typos of them.
const ENTRY_KEYS: [&str; 7] =
    ["python", "allow_tool_override", "allow_override", "on_failure", "start_timeout", "hook_timeout", "timeout"];

/// Any unknown key in an entry may be the plugin's own setting, so only likely typos of Waypost's keys are reported.
pub(crate) fn warnings(config: &Config) -> Vec<String> {
    let settings = Settings::read(config).unwrap_or_default();
    let entries: BTreeMap<String, IgnoredAny> =
        config.setting(&["plugins", "entries"]).ok().flatten().unwrap_or_default();
    let without_entry: Vec<_> = settings.enabled().filter(|name| !entries.contains_key(*name)).collect();
    let unused = entries.keys().filter(|name| !settings.enabled().any(|enabled| enabled == *name));
    let mut warnings = near_misses("plugins.entries", unused, &without_entry);
    for name in settings.enabled() {
        let (path, written) = (format!("plugins.entries.{name}"), entry::<Value>(config, name).ok().flatten());
        let written = written.unwrap_or_default();
        warnings.extend(near_misses(&path, keys(&written), &ENTRY_KEYS));
        for key in keys(&written["llm"]).filter(|key| !Grants::KEYS.contains(&key.as_str())) {
            let known = Grants::KEYS.join(", ");
            warnings.push(format!("{path}.llm: `{key:.64}` has no effect; the keys here are {known}"));
        }
        for key in keys(&written["on_failure"]).filter(|key| !hook_point(key).is_some_and(HookPoint::is_awaited)) {
            warnings.push(format!("{path}.on_failure: `{key}` has no effect; no request waits for it"));
        }
    }
    warnings
}

fn keys(map: &Value) -> impl Iterator<Item = &String> {
    map.as_object().into_iter().flat_map(|map| map.keys())
}

fn near_misses<'a>(path: &str, keys: impl Iterator<Item = &'a String>, known: &[&str]) -> Vec<String> {
    let meant = |key: &String| nearest(key, known.iter().copied()).filter(|_| !known.contains(&key.as_str()));
    keys.filter_map(|key| Some(format!("{path}: unknown key `{key}`; did you mean `{}`?", meant(key)?))).collect()
}
