//! `destinations` and `alerts`.

use indexmap::IndexMap;
use serde::Deserialize;
use url::Url;
use waypost_config::{Config, ConfigError, Place, Problem};

use crate::known::PLATFORMS;
use crate::platform::{Address, Platform};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    platform: String,
    url: Option<String>,
    #[serde(default)]
    token: String,
    #[serde(default)]
    chat: String,
    #[serde(default)]
    secret: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Alerts {
    pub(crate) deliver: Vec<String>,
}

pub(crate) fn destinations(config: &Config) -> Result<Vec<(String, &'static Platform, Address)>, ConfigError> {
    let read = |(name, entry): (String, Entry)| match entry.check() {
        Ok((platform, address)) => Ok((name, platform, address)),
        Err(message) => Err(Problem { place: Place(format!("destinations.{name}")), message }.into()),
    };
    config.section::<IndexMap<String, Entry>>("destinations")?.into_iter().map(read).collect()
}

/// Checks a Telegram bot's settings by the same rules as a destination's.
pub(crate) fn telegram(
    url: Option<String>,
    token: String,
    chat: String,
) -> Result<(&'static Platform, Address), String> {
    Entry { platform: "telegram".to_owned(), url, token, chat, secret: String::new() }.check()
}

impl Entry {
    fn check(self) -> Result<(&'static Platform, Address), String> {
        let Self { platform, url, token, chat, secret } = self;
        let names = || PLATFORMS.each_ref().map(|platform| platform.name).join(", ");
        let platform = PLATFORMS.iter().find(|known| known.name == platform);
        let platform = platform.ok_or_else(|| format!("`platform` must be one of {}", names()))?;
        for (key, value) in [("token", &token), ("chat", &chat), ("secret", &secret)] {
            if value.is_empty() && platform.needs.contains(&key) {
                return Err(format!("{} needs a `{key}`", platform.name));
            }
        }
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("`token` must be one word of ASCII; look for a stray space or line break".into());
        }
        let url = url.as_deref().or(platform.url).and_then(|url| Url::parse(url).ok());
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| format!("{} needs a `url` that starts with https:// or http://", platform.name))?;
        Ok((platform, Address { url, token, chat, secret }))
    }
}
