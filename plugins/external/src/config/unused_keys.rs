//! Warnings about keys under `plugins.entries` that have no effect.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use waypost_config::{Config, nearest};
use waypost_registry::HookPoint;

use super::{entry::entry, grants::Grants, settings::Settings};
use crate::registration::hook_point;

/// Without `env` and `llm`, which are near too many words.
const ENTRY_KEYS: [&str; 6] =
    ["python", "allow_tool_override", "on_failure", "start_timeout", "hook_timeout", "timeout"];

/// The entries' keys that have no effect. Any key of an entry may be the plugin's own, so there only a near miss of
/// ours is pointed out.
pub(crate) fn warnings(config: &Config) -> Vec<String> {
    type Names = BTreeMap<String, IgnoredAny>;
    #[derive(Default, Deserialize)]
    struct Section {
        entries: Option<Names>,
    }
    let settings = Settings::read(config).unwrap_or_default();
    let entries = config.section::<Section>("plugins").unwrap_or_default().entries.unwrap_or_default();
    let lacking: Vec<_> = settings.enabled().filter(|name| !entries.contains_key(*name)).collect();
    let idle = entries.keys().filter(|name| !settings.enabled().any(|enabled| enabled == *name));
    let mut warnings = near_misses("plugins.entries", idle, &lacking);
    for name in settings.enabled() {
        let (path, written) = (format!("plugins.entries.{name}"), entry::<Value>(config, name).ok().flatten());
        let written = written.unwrap_or_default();
        warnings.extend(near_misses(&path, keys(&written), &ENTRY_KEYS));
        let grants = keys(&written["llm"]).filter(|key| !Grants::KEYS.contains(&key.as_str()));
        warnings.extend(grants.map(|key| {
            format!("{path}.llm: `{key:.64}` has no effect; the keys here are {}", Grants::KEYS.join(", "))
        }));
        let observers = keys(&written["on_failure"]).filter(|key| !hook_point(key).is_some_and(HookPoint::is_awaited));
        warnings
            .extend(observers.map(|key| format!("{path}.on_failure: `{key}` has no effect; no request waits for it")));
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
