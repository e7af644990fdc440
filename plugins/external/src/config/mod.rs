//! The config's `plugins` section.

pub(crate) mod entry;
pub(crate) mod grants;
pub(crate) mod secrets;
pub(crate) mod unused_keys;

use serde::Deserialize;
use waypost_config::{Config, ConfigError};

/// The section's top-level keys. Unknown keys are accepted, since Hermes Agent has more.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Settings {
    enabled: Option<Vec<String>>,
    disabled: Option<Vec<String>>,
    /// Whether to look in `.waypost/plugins` under the current folder.
    pub(crate) project: bool,
    pub(crate) python: Option<String>,
}

impl Settings {
    /// The section may also be just the list of enabled plugins.
    pub(crate) fn read(config: &Config) -> Result<Self, ConfigError> {
        if config.is_list("plugins") {
            return Ok(Self { enabled: config.section("plugins")?, ..Self::default() });
        }
        config.section("plugins")
    }

    pub(crate) fn enabled(&self) -> impl Iterator<Item = &str> {
        self.enabled.iter().flatten().map(String::as_str).filter(|name| !self.is_disabled(name))
    }

    pub(crate) fn is_disabled(&self, name: &str) -> bool {
        self.disabled.iter().flatten().any(|disabled| disabled == name)
    }

    pub(crate) fn python(&self) -> &str {
        self.python.as_deref().unwrap_or("python3")
    }
}
