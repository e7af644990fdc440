//! A team's limits. Teams in the config and teams created at run time both use this type.

use serde::{Deserialize, Serialize};

use crate::{Budget, ConfigError, Grant, grant::read_json, schema};

/// Created teams are stored in this form, so a field may be added but never renamed.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct TeamSettings {
    /// As a key's. A request must be allowed by both lists.
    pub models: Option<Vec<String>>,
    pub rpm: Option<u32>,
    pub tpm: Option<u32>,
    pub concurrency: Option<u32>,
    pub budget: Option<Budget>,
    /// The budget of each end user, over all of the team's keys.
    pub user_budget: Option<Budget>,
    /// The values of an OIDC token's team claim that select this team. With none, its name does.
    pub groups: Vec<String>,
}

impl TeamSettings {
    /// Reads JSON by the same rules, and with the same messages, as an entry under `teams`.
    pub fn from_json(fields: &serde_json::Value) -> Result<Self, ConfigError> {
        read_json(fields, schema::team)
    }

    pub fn has_budget(&self) -> bool {
        self.budget.is_some() || self.user_budget.is_some()
    }

    /// As [`Grant::likely_typos`].
    pub fn likely_typos(&self, settings: &crate::Settings) -> Vec<String> {
        Grant { models: self.models.clone(), ..Grant::default() }.likely_typos(settings)
    }
}
