//! Distinguishes a truncated file, as after a full disk, from an edited one.
//!
//! A truncated file is often still valid, and grants more than the original: a key without its budget, half a secret,
//! no guard. Truncation can be detected only when the new text is a prefix of the text that was loaded before.

use std::collections::BTreeSet;

use crate::problem::display_key;
use crate::tree::{Kind, Node};
use crate::{Config, Place, Problem};

const KEYS: &str = "keys";

/// The contents of the config file and `.env`. A missing file is empty.
#[derive(Clone, Default)]
pub(crate) struct FileTexts {
    pub(crate) config: String,
    pub(crate) env: String,
}

impl Config {
    /// The top-level keys that were added, removed or edited since `earlier`.
    pub fn changed_sections(&self, earlier: &Self) -> BTreeSet<String> {
        let names = [self, earlier].into_iter().filter_map(|config| config.tree.as_map()).flat_map(|map| map.keys());
        names.filter(|name| self.tree.get(name) != earlier.tree.get(name)).map(|name| display_key(name)).collect()
    }

    /// Fails if a file is now a prefix of what it was in `earlier`, and settings were lost as a result.
    ///
    /// Losing only whole entries of `keys` is allowed: that grants nothing, and a revocation must always take effect.
    pub fn check_not_truncated(&self, earlier: &Self) -> Result<(), Problem> {
        let is_cut = |now: &str, before: &str| now.len() < before.len() && before.starts_with(now);
        let (now, before) = (&self.texts, &earlier.texts);
        let lost_settings = || !only_lost_keys(&self.tree, &earlier.tree);
        let is_mid_line = || {
            let rest = before.env.get(now.env.len()..).unwrap_or_default();
            !now.env.is_empty() && !now.env.ends_with('\n') && !rest.starts_with(['\r', '\n'])
        };
        let file = if is_cut(&now.config, &before.config) && lost_settings() {
            earlier.file.clone().unwrap_or_default()
        } else if is_cut(&now.env, &before.env) && (is_mid_line() || (now.config == before.config && lost_settings())) {
            self.home.env_file()
        } else {
            return Ok(());
        };
        let message = "is gone, empty or cut short, which could lift a limit or a guard. Restore it; or, if you \
                       removed its end on purpose, add a comment there or restart";
        Err(Problem::new(Place::file(&file), message))
    }
}

fn only_lost_keys(now: &Node, before: &Node) -> bool {
    fn entries(node: Option<&Node>) -> impl Iterator<Item = (&String, &Node)> {
        node.and_then(Node::as_map).into_iter().flatten()
    }
    let others = |root| entries(Some(root)).filter(|(name, node)| *name != KEYS && node.kind != Kind::Null);
    others(now).eq(others(before))
        && entries(now.get(KEYS)).all(|(name, key)| before.get(KEYS).and_then(|keys| keys.get(name)) == Some(key))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use secrecy::ExposeSecret;

    use crate::load::tests::sources;

    const CONFIG: &str = "server:
  admin_key: the-admin-key
  metrics_token: the-token
plugins:
  enabled:
    - guard
keys:
  ana:
    key: key-of-ana
    models: [a, b]
    rpm: 100
  bo:
    key: key-of-bo
    budget: {usd: 1, per: day}
";

    #[test]
    fn no_prefix_of_a_config_is_taken_unless_it_lost_only_whole_keys() {
        let dir = tempfile::tempdir().unwrap();
        let sources = sources(dir.path());
        fs::write(sources.config_file(), CONFIG).unwrap();
        let whole = sources.load().unwrap();
        let mut key_counts = Vec::new();
        for length in 0..CONFIG.len() {
            fs::write(sources.config_file(), &CONFIG[..length]).unwrap();
            let Some(cut) = sources.load().ok().filter(|cut| cut.check_not_truncated(&whole).is_ok()) else { continue };
            assert!(CONFIG[..length].contains("- guard"), "{length}");
            for (name, key) in &cut.settings.keys {
                let before = &whole.settings.keys[name];
                assert_eq!((key.key.expose_secret(), &key.grant), (before.key.expose_secret(), &before.grant));
            }
            key_counts.push(cut.settings.keys.len());
        }
        key_counts.dedup();
        assert_eq!(key_counts, [0, 1, 2]);
    }

    #[test]
    fn a_dotenv_may_lose_a_line_but_not_half_a_secret_or_a_setting() {
        let dir = tempfile::tempdir().unwrap();
        let sources = sources(dir.path());
        let text = "WAYPOST__SERVER__METRICS_TOKEN=token\nADMIN=a-long-secret\nOTHER=1\n";
        fs::write(sources.home.env_file(), text).unwrap();
        let whole = sources.load().unwrap();
        for (end, is_taken) in [("OTHER", true), ("\nOTHER", true), ("long-secret", false), ("WAYPOST", false)] {
            fs::write(sources.home.env_file(), &text[..text.find(end).unwrap()]).unwrap();
            assert_eq!(sources.load().unwrap().check_not_truncated(&whole).is_ok(), is_taken, "{end}");
        }
    }
}
