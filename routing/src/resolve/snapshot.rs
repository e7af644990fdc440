//! One config, compiled. A request keeps the snapshot that it started with.

use std::{collections::HashMap, sync::Arc, time::Duration};

use indexmap::IndexMap;
use waypost_config::{CapacityLimits, JsonObject, ModelInfo, Problem, RouteOptions, RoutingSettings, Share};
use wildmatch::WildMatch;

use crate::plan::listing::{Listing, Listings};
use crate::resolve::names::Names;
use crate::resolve::{Interrupt, Resolver, RouteQuery};
use crate::{plan::Plan, plan::provider::Provider, resolve::error::ResolveError, resolve::levels::LevelResult};

pub struct Snapshot {
    pub policy: RoutingSettings,
    /// Targets that can never work, and settings that were ignored. They don't stop the server.
    pub warnings: Vec<Problem>,
    /// Whether any provider is called with its callers' own tokens.
    pub has_passthrough: bool,
    pub(crate) providers: IndexMap<Arc<str>, Arc<Provider>>,
    pub(crate) names: Names,
    /// The providers that may be the default, best first. `when_running` has the local servers to try after them.
    pub(crate) with_credential: Vec<Arc<Provider>>,
    pub(crate) when_running: Vec<Arc<Provider>>,
    pub(crate) main: TargetRef,
    pub(crate) from_env: TargetRef,
    pub(crate) fallbacks: Vec<TargetRef>,
    /// Routes and exact aliases.
    pub(crate) named: IndexMap<String, Named>,
    /// Aliases with wildcards, the most specific first.
    pub(crate) patterns: Vec<(WildMatch, Named)>,
    pub(crate) tasks: IndexMap<String, Arc<Task>>,
    pub(crate) delegation: Task,
    pub(crate) listings: Listings,
    /// By target id. A limit holds however a request reaches the target, and not only through the entry that sets it.
    pub(crate) limits: HashMap<u64, CapacityLimits>,
    pub(crate) provider_routing: JsonObject,
}

/// A target as the config wrote it. Resolution fills in whichever half is missing.
#[derive(Clone, Default)]
pub(crate) struct TargetRef {
    pub(crate) provider: Option<Arc<Provider>>,
    pub(crate) model: Option<String>,
    pub(crate) info: ModelInfo,
    pub(crate) share: Option<Share>,
}

#[derive(Clone)]
pub(crate) enum Named {
    /// A complete chain, to which `fallback_providers` is not added.
    Route(Arc<[TargetRef]>, RouteOptions),
    /// Followed by the fallback chain.
    Alias(Box<TargetRef>),
}

pub(crate) struct Task {
    pub(crate) name: Arc<str>,
    pub(crate) pick: TargetRef,
    pub(crate) timeout: Option<Duration>,
    pub(crate) fallbacks: Option<Vec<TargetRef>>,
}

impl TargetRef {
    pub(crate) fn is_blank(&self) -> bool {
        self.provider.is_none() && self.model.is_none()
    }
}

/// A chain of targets in the config, identified by how a request selects it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Chain {
    Main,
    /// A route or an alias.
    Named(String),
    /// An alias with wildcards.
    Pattern(String),
    /// A side task, as `aux:TASK`.
    Task(String),
    Subagent,
}

impl Chain {
    pub fn name(&self) -> &str {
        match self {
            Self::Main => "auto",
            Self::Named(name) | Self::Pattern(name) | Self::Task(name) => name,
            Self::Subagent => "subagent",
        }
    }

    /// A request that takes this chain.
    pub fn query(&self) -> RouteQuery<'_> {
        match self {
            Self::Subagent => RouteQuery { surface: Some(self.name()), ..RouteQuery::default() },
            _ => RouteQuery { model: Some(self.name()), ..RouteQuery::default() },
        }
    }
}

impl Snapshot {
    /// Whether a chain of the config names this model, with or without its provider in front.
    pub fn names_model(&self, model: &str) -> bool {
        let named = self.named.values().chain(self.patterns.iter().map(|(_, named)| named));
        let in_named = named.flat_map(|named| match named {
            Named::Route(picks, _) => picks,
            Named::Alias(pick) => std::slice::from_ref(&**pick),
        });
        let tasks = self.tasks.values().map(|task| &**task).chain([&self.delegation]);
        let in_tasks = tasks.flat_map(|task| task.fallbacks.iter().flatten().chain([&task.pick]));
        let picks = [&self.main, &self.from_env].into_iter().chain(&self.fallbacks).chain(in_named).chain(in_tasks);
        let mut heads = picks.filter_map(|pick| pick.model.as_deref()?.strip_suffix(model));
        heads.any(|head| head.is_empty() || head.ends_with([':', '/']))
    }

    /// Resolution does no I/O. If it needs a provider's list of models, this fetches the list and resolves again.
    pub async fn plan(&self, query: &RouteQuery<'_>) -> Result<Plan, ResolveError> {
        self.resolve(|resolver| resolver.plan(query)).await
    }

    /// `None` if resolution fails, or needs a provider's list of models.
    pub fn plan_offline(&self, query: &RouteQuery<'_>) -> Option<Plan> {
        Resolver { snapshot: self, listings: &[] }.plan(query).ok()
    }

    /// The provider that each level of precedence would choose for a request on its own.
    pub async fn level_results(&self, query: &RouteQuery<'_>) -> Result<Vec<LevelResult>, ResolveError> {
        self.resolve(|resolver| resolver.level_results(query)).await
    }

    async fn resolve<T>(&self, run: impl Fn(Resolver<'_>) -> Result<T, Interrupt>) -> Result<T, ResolveError> {
        let mut listings = Vec::new();
        loop {
            let provider = match run(Resolver { snapshot: self, listings: &listings }) {
                Ok(resolved) => return Ok(resolved),
                Err(Interrupt::Failed(error)) => return Err(error),
                Err(Interrupt::NeedsListing(provider)) => provider,
            };
            // Boxed, so that the rare fetch does not enlarge every request's future.
            let listing = Box::pin(self.listing(&provider)).await;
            listings.push((provider, listing));
        }
    }

    /// The models that a provider says it serves, from a short-lived cache.
    pub async fn listing(&self, provider: &Provider) -> Listing {
        self.listings.get(provider).await
    }

    pub fn providers(&self) -> impl Iterator<Item = &Arc<Provider>> {
        self.providers.values()
    }

    /// By id or alias, in any letter case.
    pub fn provider(&self, name: &str) -> Result<&Arc<Provider>, ResolveError> {
        self.find(name).ok_or_else(|| ResolveError::UnknownProvider(self.names.unknown(name)))
    }

    pub(crate) fn find(&self, name: &str) -> Option<&Arc<Provider>> {
        self.providers.get(self.names.id(name)?)
    }

    /// The providers that are set up, and the local servers that may be running.
    pub fn candidates(&self) -> impl Iterator<Item = &Arc<Provider>> {
        self.providers().filter(move |provider| {
            provider.is_set_up()
                || (provider.client.is_ok() && provider.configured_models().next().is_some())
                || (self.when_running.iter().chain(&self.main.provider).chain(&self.from_env.provider))
                    .any(|other| Arc::ptr_eq(provider, other) && provider.client.is_ok())
        })
    }

    /// Whether the config gives a task a model of its own.
    pub fn has_model_for(&self, task: &str) -> bool {
        self.tasks.get(task).is_some_and(|task| !task.pick.is_blank())
    }

    /// The main chain, and every other that the config sets.
    pub fn chains(&self) -> Vec<Chain> {
        let is_set =
            |task: &Task| !task.pick.is_blank() || task.fallbacks.as_ref().is_some_and(|picks| !picks.is_empty());
        let tasks = self.tasks.iter().filter(|(name, task)| **name == *task.name && is_set(task));
        let mut chains = vec![Chain::Main];
        chains.extend(self.named.keys().cloned().map(Chain::Named));
        chains.extend(self.patterns.iter().map(|(pattern, _)| Chain::Pattern(pattern.pattern())));
        chains.extend(tasks.map(|(name, _)| Chain::Task(format!("aux:{name}"))));
        if is_set(&self.delegation) {
            chains.push(Chain::Subagent);
        }
        chains
    }
}
