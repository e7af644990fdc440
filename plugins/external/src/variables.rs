//! Decides which environment variables a plugin gets, and reports those that it reads but was not given.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use waypost_config::Config;

use crate::config::{entry::Entry, secrets};
use crate::discovery::Discovered;

/// Words that say what kind of plugin it is, and so are not part of its variables' names.
const KIND_WORDS: [&str; 8] = ["HERMES", "WAYPOST", "PLUGIN", "PLATFORM", "PROVIDER", "AGENT", "MEMORY", "WEB"];
/// Libraries read these to describe the terminal and the system. A plugin works without them.
#[rustfmt::skip]
const INCIDENTAL_PREFIXES: [&str; 22] = [
    "TERM", "COLORTERM", "COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR", "SHELL", "PWD", "EDITOR", "VISUAL", "PAGER",
    "LC_", "LANGUAGE", "XDG_", "PYTHON", "VIRTUAL_ENV", "CONDA_", "WSL", "HOSTNAME", "SSH_TTY", "SSH_CLIENT",
    "SSH_CONNECTION",
];
const MAX_MISSING: usize = 1000;
const MAX_NAME_BYTES: usize = 128;

/// The names that the plugin's own variables start with, after an optional `HERMES_`.
///
/// `observability/langfuse` has `LANGFUSE`, and `hermes-ssh-plugin` has `SSH`.
pub(crate) fn families(found: &Discovered) -> BTreeSet<String> {
    let folder = found.folder().and_then(|folder| folder.file_name()?.to_str());
    found.names().chain(folder).filter_map(family).collect()
}

fn family(name: &str) -> Option<String> {
    let name = name.rsplit('/').next()?.to_ascii_uppercase();
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let is_own = |word: &&str| !KIND_WORDS.contains(word);
    Some(words.get(words.iter().position(is_own)?..=words.iter().rposition(is_own)?)?.join("_"))
}

fn is_in_family(variable: &str, family: &str) -> bool {
    let rest = variable.strip_prefix("HERMES_").unwrap_or(variable).strip_prefix(family);
    rest.is_some_and(|rest| rest.starts_with('_'))
}

/// Returns the variables that the config grants, and those declared or in the plugin's family that hold no secret of
/// someone else's. `provider_keys` names the key variables of built-in plugins' providers.
pub(crate) fn given<'a>(
    found: &'a Discovered,
    entry: &'a Entry,
    config: &'a Config,
    provider_keys: &[&str],
    warnings: &mut Vec<String>,
) -> BTreeMap<&'a str, &'a str> {
    let mut own: BTreeMap<_, _> = entry.env.iter().filter_map(|name| Some((&**name, config.env.get(name)?))).collect();
    let is_protected = |name| secrets::is_protected(config, provider_keys, name);
    for (name, required) in found.manifest.variables() {
        match config.env.get(name) {
            _ if own.contains_key(name) => {}
            None if required => warnings.push(format!("needs {name}; export it, or add it to the home's .env")),
            None => {}
            Some(_) if is_protected(name) => {
                warnings.push(format!("does not get the secret {name}; {}", grant(&found.name, entry, &[name])));
            }
            Some(value) => _ = own.insert(name, value),
        }
    }
    let families = families(found);
    let related = config.env.iter().filter(|(name, _)| families.iter().any(|family| is_in_family(name, family)));
    let is_safe = |name| !is_protected(name) && !secrets::resembles_provider_key(config, provider_keys, name);
    own.extend(related.filter(|(name, value)| !value.is_empty() && is_safe(name)));
    own
}

/// The line of the config that grants `names`, as well as what is granted now.
fn grant(plugin: &str, entry: &Entry, names: &[&str]) -> String {
    let all: Vec<_> = entry.env.iter().map(String::as_str).chain(names.iter().copied()).collect();
    format!("to grant that, set plugins.entries.{plugin}.env: [{}]", all.join(", "))
}

/// The variables that a process has read and found missing.
pub(crate) struct MissingVariables {
    /// The names that were set in Waypost when the process was launched.
    were_set: BTreeSet<String>,
    read: Mutex<BTreeSet<String>>,
}

/// Always equal, so that a new variable that the plugin does not get is no reason to restart it.
impl PartialEq for MissingVariables {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl MissingVariables {
    pub(crate) fn new(config: &Config) -> Self {
        let set = config.env.iter().filter(|(_, value)| !value.is_empty());
        Self { were_set: set.map(|(name, _)| name.to_owned()).collect(), read: Mutex::default() }
    }

    /// Records a read. Returns a warning the first time, if Waypost has the variable.
    pub(crate) fn record(&self, name: &str, plugin: &str, entry: &Entry) -> Option<String> {
        let is_incidental = INCIDENTAL_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        let mut read = self.read.lock();
        let has_room = read.len() < MAX_MISSING && name.len() <= MAX_NAME_BYTES;
        let is_new = !is_incidental && has_room && read.insert(name.to_owned());
        (is_new && self.were_set.contains(name)).then(|| withheld(plugin, entry, &[name]))
    }

    /// One warning about all that it has read so far and that `config` has. Declared ones have their own warning.
    pub(crate) fn warning(&self, found: &Discovered, entry: &Entry, config: &Config) -> Option<String> {
        let read = self.read.lock();
        let is_declared = |name: &str| found.manifest.variables().any(|(declared, _)| declared == name);
        let names = read.iter().map(String::as_str).filter(|name| config.env.get(name).is_some() && !is_declared(name));
        let names: Vec<_> = names.collect();
        (!names.is_empty()).then(|| withheld(&found.name, entry, &names))
    }
}

fn withheld(plugin: &str, entry: &Entry, names: &[&str]) -> String {
    format!("it read {}, which it does not get; {}", names.join(", "), grant(plugin, entry, names))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_is_the_name_without_the_words_for_its_kind() {
        for (name, expected) in [
            ("observability/langfuse", Some("LANGFUSE")),
            ("hermes-plugin-web-tiny.fish", Some("TINY_FISH")),
            ("ntfy-platform", Some("NTFY")),
            ("security-guidance", Some("SECURITY_GUIDANCE")),
            ("hermes-plugin", None),
            ("", None),
        ] {
            assert_eq!(family(name).as_deref(), expected);
        }
        assert!(is_in_family("HERMES_NTFY_TOPIC", "NTFY") && is_in_family("NTFY_TOPIC", "NTFY"));
        assert!(!is_in_family("NTFYX_TOPIC", "NTFY") && !is_in_family("MY_NTFY_TOPIC", "NTFY"));
    }
}
