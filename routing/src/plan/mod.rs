//! A [`Plan`] is the result of resolution: the targets to try for one request.

pub(crate) mod listing;
pub(crate) mod preferences;
pub(crate) mod prefixes;
pub(crate) mod provider;

use std::{borrow::Cow, fmt, sync::Arc, time::Duration};

use waypost_config::{CapacityLimits, Cost, ModelInfo, RouteOptions, Share, Strategy};
use waypost_providers::{Failure, ProviderKind, ids::stable_hash};

use crate::plan::{preferences::Preferences, prefixes::Prefixes};
use crate::{plan::provider::Provider, upstream::client::UpstreamClient};

/// The level of precedence that named the provider.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Request,
    Config,
    Env,
    Default,
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Self::Request => "request",
            Self::Config => "config",
            Self::Env => "env",
            Self::Default => "default",
        }
    }
}

#[derive(Clone)]
pub struct Plan {
    pub source: Source,
    /// Why that level chose as it did.
    pub reason: &'static str,
    /// In the order to try them.
    pub targets: Vec<Target>,
    pub task: Option<Arc<str>>,
    /// The side task's timeout for each attempt.
    pub timeout: Option<Duration>,
    pub route: RouteOptions,
    /// Whether the targets are those of a route, and not a model and its fallbacks.
    pub is_route: bool,
    pub preferences: Option<Arc<Preferences>>,
    /// Why the first target is first, if that was decided for this request.
    pub choice: Option<&'static str>,
    /// Set if a strategy ordered the targets, and so needs their calls measured.
    pub(crate) prefixes: Option<Arc<Prefixes>>,
}

impl Plan {
    pub(crate) fn new(source: Source, reason: &'static str, targets: Vec<Target>, route: Option<RouteOptions>) -> Self {
        let (task, timeout, preferences, choice, prefixes) = Default::default();
        let (is_route, route) = (route.is_some(), route.unwrap_or_default());
        Self { source, reason, targets, task, timeout, route, is_route, preferences, choice, prefixes }
    }

    /// The same plan with another list of targets.
    pub fn with_targets(&self, targets: Vec<Target>) -> Self {
        Self { targets, ..self.clone() }
    }
}

/// Keeps only the first target, or the first group of weighted targets.
pub(crate) fn keep_first_tier(targets: &mut Vec<Target>) {
    targets.truncate(targets.chunk_by(Target::shares_with).next().map_or(0, <[_]>::len));
}

#[derive(Clone)]
pub struct Target {
    pub provider: Arc<Provider>,
    pub model: Arc<str>,
    pub info: ModelInfo,
    pub share: Option<Share>,
    /// Whether a route named it, even if that route is only a fallback of this plan.
    pub(crate) is_in_route: bool,
    /// Its own limits. Its provider may have more.
    pub limits: CapacityLimits,
    /// The prices of the other models that this request asks the provider to call, where they are known.
    pub inner_prices: Vec<Cost>,
    /// Why no model could be found for it, or why this request may not use it.
    pub(crate) fault: Option<Box<Failure>>,
}

impl Target {
    pub fn new(provider: &Arc<Provider>, model: &str) -> Self {
        let (info, inner_prices, limits) = (provider.info(model), Vec::new(), CapacityLimits::default());
        Self {
            provider: provider.clone(),
            model: model.into(),
            info,
            share: None,
            is_in_route: false,
            limits,
            inner_prices,
            fault: None,
        }
    }

    /// The client that calls this target, or why it can't be called.
    pub fn client(&self) -> Result<&UpstreamClient, &Failure> {
        let client = self.provider.client.as_ref()?;
        self.fault.as_deref().map_or(Ok(client), Err)
    }

    /// Empty if the target can't be called.
    pub fn base_url(&self) -> &str {
        self.client().map_or("", UpstreamClient::base_url)
    }

    /// Makes failover skip this target. It stays in the plan, so that the attempt log shows the reason.
    pub fn exclude(&mut self, reason: &str) {
        self.fault = Some(Box::new(Failure::unsupported(reason)));
    }

    /// `None` if the prices are unknown. A local or keyless server is assumed to be free.
    pub fn prices(&self) -> Option<Cow<'_, Cost>> {
        let is_free = || {
            self.provider.spec.kind == ProviderKind::Local
                || self.provider.client.as_ref().is_ok_and(UpstreamClient::is_keyless)
        };
        self.info.cost.as_ref().map(Cow::Borrowed).or_else(|| is_free().then(Cow::default))
    }

    /// The highest of the target's own prices and its `inner_prices`.
    pub fn highest_prices(&self) -> Option<Cow<'_, Cost>> {
        let all = self.inner_prices.iter().map(Cow::Borrowed).chain([self.prices()?]);
        all.max_by(|one, other| (one.input + one.output).total_cmp(&(other.input + other.output)))
    }

    /// Whether its provider is called with the caller's own token, even if this request may not use it.
    pub fn is_passthrough(&self) -> bool {
        self.provider.client.as_ref().is_ok_and(UpstreamClient::is_passthrough)
    }

    pub fn is_text_only(&self) -> bool {
        self.info.supports_vision == Some(false)
    }

    /// The id that conversations are pinned to. It is the same on every replica.
    pub fn stable_id(&self) -> u64 {
        stable_hash(&[self.provider.scope(), &self.model])
    }

    pub fn strategy(&self) -> Strategy {
        self.share.map(|share| share.strategy).unwrap_or_default()
    }

    pub(crate) fn shares_with(&self, next: &Self) -> bool {
        self.share.zip(next.share).is_some_and(|(one, other)| one.tier == other.tier)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.model == other.model && Arc::ptr_eq(&self.provider, &other.provider)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.provider.id, self.model)
    }
}
