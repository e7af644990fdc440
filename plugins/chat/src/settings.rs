//! The part of `platforms.NAME` that is the same for every platform: who may talk, and with which key.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use waypost_config::{Config, ConfigError, Grant, Place, Problem};
use waypost_registry::{Key, MemorySettings};

const DEFAULT_MAX_ROUNDS: usize = 30;
/// The fields of a caller key that a platform sets for all its people.
const GRANT_FIELDS: [&str; 5] = ["tools", "models", "budget", "rpm", "tpm"];

pub(crate) struct Settings {
    pub(crate) model: String,
    pub(crate) system_prompt: Option<String>,
    pub(crate) max_rounds: usize,
    pub(crate) offers_pairing: bool,
    pub(crate) memory: MemorySettings,
    /// For people who have paired.
    paired: Access,
    /// The people that the config lets in.
    users: IndexMap<String, Access>,
}

struct Access {
    grant: Grant,
    /// Whether the operator has set no `budget`, so that the grant has the default one.
    has_default_budget: bool,
}

#[derive(Default, Deserialize)]
struct Section {
    model: Option<String>,
    system_prompt: Option<String>,
    max_rounds: Option<usize>,
    pairing: Option<bool>,
    users: Option<IndexMap<String, Option<Map<String, Value>>>>,
}

impl Settings {
    pub(crate) fn read(config: &Config, platform: &str) -> Result<Self, ConfigError> {
        let section: Section = config.setting(&["platforms", platform])?;
        let problem = |message| Problem { place: Place(format!("platforms.{platform}")), message };
        let mut shared = Map::new();
        for field in GRANT_FIELDS {
            let value: Option<Value> = config.setting(&["platforms", platform, field])?;
            shared.extend(value.map(|value| (field.to_owned(), value)));
        }
        let grant = |own: Map<String, Value>| {
            let mut fields = shared.clone();
            fields.extend(own.into_iter().filter(|(_, value)| !value.is_null()));
            let has_default_budget = !fields.contains_key("budget");
            fields.entry("budget").or_insert(json!({"usd": 5, "per": "day"}));
            fields.retain(|name, value| name != "budget" || value != "unlimited");
            let grant = Grant::from_json(&fields.into()).map_err(|ConfigError(problems)| {
                ConfigError(problems.into_iter().map(|it| problem(it.message)).collect())
            })?;
            if grant.has_budget() && !config.settings.ledger.enabled {
                let message =
                    "each person has a budget, which needs the ledger; switch it on, or set `budget: unlimited`";
                return Err(ConfigError::from(problem(message.to_owned())));
            }
            Ok(Access { grant, has_default_budget })
        };

        // Hermes Agent's list of people, which has no settings for each.
        let listed = config.env.get(&format!("{}_ALLOWED_USERS", platform.to_ascii_uppercase())).unwrap_or_default();
        let listed = listed.split(',').map(str::trim).filter(|id| !id.is_empty()).map(|id| (id.to_owned(), None));
        let users = listed.chain(section.users.into_iter().flatten());
        let users = users.map(|(id, own)| Ok((id, grant(own.unwrap_or_default())?)));

        let max_rounds = section.max_rounds.unwrap_or(DEFAULT_MAX_ROUNDS);
        if !(2..=200).contains(&max_rounds) {
            return Err(problem("`max_rounds` must be from 2 to 200".to_owned()).into());
        }
        let system_prompt = match section.system_prompt {
            None => config.read_and_watch(&config.home.root().join("SOUL.md"))?,
            given => given,
        };
        Ok(Self {
            model: section.model.unwrap_or_else(|| "auto".to_owned()),
            system_prompt,
            max_rounds,
            offers_pairing: section.pairing.unwrap_or(true),
            memory: MemorySettings::read(config)?,
            users: users.collect::<Result<_, ConfigError>>()?,
            paired: grant(Map::new())?,
        })
    }

    pub(crate) fn lists(&self, user: &str) -> bool {
        self.users.contains_key(user)
    }

    pub(crate) fn has_default_budget(&self, user: &str) -> bool {
        self.access(user).has_default_budget
    }

    fn access(&self, user: &str) -> &Access {
        self.users.get(user).unwrap_or(&self.paired)
    }

    /// Each person has the key `PLATFORM:USER`. Caller keys can't have a colon, so none shares its budget or memory.
    pub(crate) fn key(&self, platform: &str, user: &str, more_tools: &[&str]) -> Arc<Key> {
        let mut grant = self.access(user).grant.clone();
        grant.tools.extend(more_tools.iter().map(|tool| (*tool).to_owned()));
        grant.models.iter_mut().for_each(|models| models.push(self.model.clone()));
        Arc::new(Key::new(&format!("{platform}:{user}"), grant))
    }
}
