//! Compiles the config and the registries into a [`Snapshot`].
//!
//! A mistake that leaves the operator's meaning unclear is an error. A target that cannot work, such as one with no
//! key, is a warning: the rest of its chain still serves, and the attempt log shows it as skipped.

mod chains;
mod client;
mod credentials;
mod providers;
mod routes;

use std::{collections::HashMap, sync::Arc};

use indexmap::IndexMap;
use waypost_config::{CapacityLimits, Config, ConfigError, Place, Problem, ProviderSettings};
use waypost_providers::{AutoPick, ProviderKind};
use waypost_registry::{Registries, Transport, TransportOptions};

use crate::resolve::{Resolver, snapshot::TargetRef};
use crate::{plan::listing::Listings, plan::provider::Provider, resolve::names::Names, resolve::snapshot::Snapshot};

struct Compiler<'a> {
    config: &'a Config,
    registries: &'a Registries,
    names: Names,
    /// The config's `providers`, by id rather than by the name they were written under.
    declared: IndexMap<Arc<str>, &'a ProviderSettings>,
    providers: IndexMap<Arc<str>, Arc<Provider>>,
    main_id: Option<Arc<str>>,
    transports: HashMap<TransportOptions, Arc<dyn Transport>>,
    /// The entries that set `limits`.
    limited: Vec<(Place, TargetRef, CapacityLimits)>,
    has_passthrough: bool,
    errors: Vec<Problem>,
    warnings: Vec<Problem>,
}

impl Snapshot {
    pub fn compile(config: &Config, registries: &Registries) -> Result<Self, ConfigError> {
        let settings = &config.settings;
        let mut compiler = Compiler {
            config,
            registries,
            names: Names::default(),
            declared: IndexMap::new(),
            providers: IndexMap::new(),
            main_id: None,
            transports: HashMap::new(),
            limited: Vec::new(),
            has_passthrough: false,
            errors: Vec::new(),
            warnings: Vec::new(),
        };
        compiler.add_providers();
        let main = compiler.main();
        for (name, (place, _)) in &settings.credential_pool_strategies {
            if compiler.names.id(name).is_none() {
                compiler.warn(place, compiler.names.unknown(name));
            }
        }
        let from_env = compiler.env_target();
        let fallbacks = compiler.chain(&settings.fallback_providers);
        let (named, patterns) = compiler.named();
        let tasks = compiler.tasks();
        let delegation = compiler.task("delegation", &settings.delegation, None);
        compiler.warn_of_grant_typos();

        compiler.check_provider_routing();

        let Compiler { names, providers, limited, has_passthrough, mut errors, warnings, .. } = compiler;
        let mut snapshot = Self {
            policy: settings.routing.clone(),
            warnings,
            has_passthrough,
            with_credential: ranked(&providers, AutoPick::WithCredential),
            when_running: ranked(&providers, AutoPick::WhenRunning),
            providers,
            names,
            main,
            from_env,
            fallbacks,
            named,
            patterns,
            tasks,
            delegation,
            listings: Listings::new(),
            limits: HashMap::new(),
            provider_routing: settings.provider_routing.clone(),
        };
        for (place, pick, limits) in limited {
            let Some(targets) = (Resolver { snapshot: &snapshot, listings: &[] }).targets_of(&pick) else {
                let message = "`limits` needs a provider and a model here; name both, or set it on the provider";
                push_unique(&mut errors, Problem { place, message: message.to_owned() });
                continue;
            };
            for target in targets {
                let known = snapshot.limits.entry(target.stable_id()).or_default();
                *known = known.min(limits);
            }
        }
        if errors.is_empty() { Ok(snapshot) } else { Err(ConfigError(errors)) }
    }
}

impl Compiler<'_> {
    fn error(&mut self, place: &Place, message: String) {
        push_unique(&mut self.errors, Problem { place: place.clone(), message });
    }

    fn warn(&mut self, place: &Place, message: String) {
        push_unique(&mut self.warnings, Problem { place: place.clone(), message });
    }
}

/// A provider is built again for each entry that overrides it, which would repeat its problems.
fn push_unique(problems: &mut Vec<Problem>, problem: Problem) {
    if !problems.contains(&problem) {
        problems.push(problem);
    }
}

fn ranked(providers: &IndexMap<Arc<str>, Arc<Provider>>, wanted: AutoPick) -> Vec<Arc<Provider>> {
    let auto = |provider: &Provider| match provider.spec.kind {
        // Any program may be listening on the default port, but a URL that the operator set can be trusted.
        ProviderKind::Local if !provider.at_stock_url => AutoPick::WhenRunning,
        _ => provider.spec.auto,
    };
    let mut found: Vec<_> =
        providers.values().filter(|provider| provider.client.is_ok() && auto(provider) == wanted).cloned().collect();
    found.sort_by_key(|provider| (provider.spec.auto_rank.unwrap_or(u8::MAX), provider.id.clone()));
    found
}
