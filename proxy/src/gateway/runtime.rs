use std::{collections::BTreeSet, sync::Arc};

use futures_util::future::join_all;
use serde_json::{Value, json};
use waypost_auth::CallerKeys;
use waypost_config::{Config, ConfigError, Place, Problem, ServerSettings, Settings, Unused};
use waypost_registry::{HookPoint, Plugin, Registries};
use waypost_routing::Snapshot;

use super::tls::Tls;
use crate::{caches::responses::ResponseCache, cluster::Stores, hooks::client_tools::ClientTools};

/// Everything that is built from one version of the config. A reload replaces it whole.
pub struct Runtime {
    pub snapshot: Snapshot,
    /// Warnings from loading the config and from compiling it.
    pub warnings: Vec<Problem>,
    /// The settings that have no effect, such as most of a Hermes Agent config. `check` names them.
    pub unused: Vec<Problem>,
    pub settings: Settings,
    pub registries: Arc<Registries>,
    /// Used only at startup. A running server keeps its stores across reloads.
    pub stores: Stores,
    pub(crate) keys: CallerKeys,
    pub(crate) cache: Option<ResponseCache>,
    pub(crate) client_tools: ClientTools,
    pub(crate) tls: Option<Tls>,
    /// Kept so that a reload can detect a truncated config file.
    config: Config,
}

impl Runtime {
    pub async fn new(config: &Config, plugins: &[Box<dyn Plugin>]) -> Result<Self, ConfigError> {
        join_all(plugins.iter().map(|plugin| plugin.prepare(config))).await;
        let (settings, registries) = (config.settings.clone(), Registries::load(plugins, config)?);
        let client_tools = ClientTools::new(config)?;
        let snapshot = Snapshot::compile(config, &registries)?;
        let sections: Vec<_> = plugins.iter().flat_map(|plugin| plugin.sections()).copied().collect();
        let warnings = config.warnings_except_sections(&sections).chain(&registries.warnings).chain(&snapshot.warnings);
        let Unused { typos, others: unused } = config.unused();
        Ok(Self {
            warnings: warnings.cloned().chain(typos).collect(),
            unused,
            snapshot,
            stores: Stores::open(config, &registries)?,
            keys: CallerKeys::new(&settings),
            cache: ResponseCache::new(&settings.cache),
            client_tools,
            tls: settings.server.tls.as_ref().map(|files| Tls::load(config, files)).transpose()?,
            settings,
            registries: Arc::new(registries),
            config: config.clone(),
        })
    }

    pub(crate) fn has_hook(&self, point: HookPoint) -> bool {
        self.registries.hooks.iter().any(|(_, hook)| hook.point == point)
    }

    /// Prepares to replace `current`. A truncated config, or one that lost its keys, must not widen access.
    pub(super) fn replacing(mut self, current: &Self, needs_key: bool) -> Result<Self, ConfigError> {
        if current.tls.is_some() && self.tls.is_none() {
            let message = "is gone, and only a restart turns TLS off. Put it back, or restart";
            return Err(Problem { place: Place("server.tls".to_owned()), message: message.to_owned() }.into());
        }
        let has_guards = current.registries.hooks.iter().any(|(_, hook)| hook.blocks_on_failure);
        if needs_key || has_guards || current.settings.server.metrics_token.is_some() || current.tls.is_some() {
            self.config.check_not_truncated(&current.config)?;
        }
        if self.keys.is_empty() && !current.keys.is_empty() {
            let message = "the config has no key any more, and callers still need one; only a restart opens the server";
            self.warnings.push(Problem { place: Place::default(), message: message.to_owned() });
        }
        self.keys.keep_requiring_key(&current.keys);
        Ok(self)
    }

    /// For the audit trail: the names of what was edited, and no values, since any may be a secret.
    pub(super) fn changes_since(&self, earlier: &Self) -> Option<Value> {
        let (now, before) = (&self.settings, &earlier.settings);
        let key = |it: &Settings, name: &str| it.keys.get(name).map(|key| (key.sha256, key.grant.clone()));
        let keys: BTreeSet<_> =
            now.keys.keys().chain(before.keys.keys()).filter(|name| key(now, name) != key(before, name)).collect();
        let teams = now.teams.keys().chain(before.teams.keys());
        let teams: BTreeSet<_> = teams.filter(|name| now.teams.get(*name) != before.teams.get(*name)).collect();
        let sections = self.config.changed_sections(&earlier.config);
        (sections.len() + keys.len() + teams.len() > 0)
            .then(|| json!({"sections": sections, "keys": keys, "teams": teams}))
    }

    /// Refuses to listen beyond loopback with no key, since anyone could then spend the operator's credentials.
    pub fn check_exposure(settings: &Settings) -> Result<(), ConfigError> {
        let ServerSettings { listen, allow_unauthenticated, .. } = settings.server;
        if listen.ip().is_loopback() || !CallerKeys::new(settings).is_empty() || allow_unauthenticated {
            return Ok(());
        }
        let message = format!(
            "{listen} can be reached from other machines, and no key guards it. Set server.admin_key or add one \
             under `keys`; or, behind a guard of your own, set server.allow_unauthenticated: true"
        );
        Err(Problem { place: Place("server.listen".to_owned()), message }.into())
    }
}
