//! What resolution decides.

pub(crate) mod listing;
pub(crate) mod provider;

use std::{borrow::Cow, fmt, sync::Arc, time::Duration};

use waypost_config::{Cost, ModelInfo, RouteOptions, Share};
use waypost_providers::{Failure, ProviderKind, ids::stable_hash};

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
    /// The task's own limit on each attempt.
    pub timeout: Option<Duration>,
    pub route: RouteOptions,
}

#[derive(Clone)]
pub struct Target {
    pub provider: Arc<Provider>,
    pub model: Arc<str>,
    pub info: ModelInfo,
    pub share: Option<Share>,
    /// The prices of the other models that this request asks the provider to call, where they are known.
    pub inner_prices: Vec<Cost>,
    /// Why no model could be found for it, or why this request may not use it.
    pub(crate) fault: Option<Box<Failure>>,
}

impl Target {
    pub fn new(provider: &Arc<Provider>, model: &str) -> Self {
        let (info, inner_prices) = (provider.info(model), Vec::new());
        Self { provider: provider.clone(), model: model.into(), info, share: None, inner_prices, fault: None }
    }

    /// The way to call it, or why there is none.
    pub fn client(&self) -> Result<&UpstreamClient, &Failure> {
        let client = self.provider.client.as_ref()?;
        self.fault.as_deref().map_or(Ok(client), Err)
    }

    /// Empty where there is no way to call it.
    pub fn base_url(&self) -> &str {
        self.client().map_or("", UpstreamClient::base_url)
    }

    /// Keeps the walk from calling it. It stays in the plan, so that the trail says why.
    pub fn exclude(&mut self, reason: &str) {
        self.fault = Some(Box::new(Failure::unsupported(reason)));
    }

    /// `None` where they are unknown. A server that runs locally or takes no key charges nothing.
    pub fn prices(&self) -> Option<Cow<'_, Cost>> {
        let is_free = || {
            self.provider.spec.kind == ProviderKind::Local
                || self.provider.client.as_ref().is_ok_and(UpstreamClient::is_keyless)
        };
        self.info.cost.as_ref().map(Cow::Borrowed).or_else(|| is_free().then(Cow::default))
    }

    /// Its own prices, or those of a dearer model that the request names inside.
    pub fn highest_prices(&self) -> Option<Cow<'_, Cost>> {
        let all = self.inner_prices.iter().map(Cow::Borrowed).chain([self.prices()?]);
        all.max_by(|one, other| (one.input + one.output).total_cmp(&(other.input + other.output)))
    }

    pub fn is_text_only(&self) -> bool {
        self.info.supports_vision == Some(false)
    }

    /// What a conversation is pinned to. It is the same on every replica.
    pub fn stable_id(&self) -> u64 {
        stable_hash(&[self.provider.client.as_ref().map_or(&self.provider.id, |client| &client.scope), &self.model])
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
