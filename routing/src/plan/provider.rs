//! A provider as the catalog, the config and the environment together describe it.

use std::sync::Arc;

use waypost_auth::Credential;
use waypost_config::{Cost, ModelInfo, OAuth, ProviderSettings};
use waypost_providers::{Failure, ModelRules, ProviderKind, ProviderSpec, ids::stable_hash};
use wildmatch::WildMatch;

use crate::upstream::client::UpstreamClient;

pub struct Provider {
    pub id: Arc<str>,
    pub spec: ProviderSpec,
    /// The plugin that registered it, or `None` for one of the user's own.
    pub plugin: Option<Arc<str>>,
    /// Whether it uses the catalog's default URL.
    pub at_stock_url: bool,
    /// The client that calls this provider, or why it can't be called.
    pub client: Result<UpstreamClient, Failure>,
    /// Tells apart in metrics the targets that give this provider a `base_url` of their own. Otherwise empty.
    pub endpoint_label: Arc<str>,
    pub(crate) settings: ProviderSettings,
    pub(crate) own_models: OwnModels,
}

impl Provider {
    pub fn default_model(&self) -> Option<&str> {
        self.settings.default_model.as_deref().or(self.spec.default_model.as_deref())
    }

    /// The models that the user's config names for this provider.
    pub fn configured_models(&self) -> impl Iterator<Item = &str> {
        self.settings.default_model.iter().chain(self.settings.models.keys()).map(String::as_str)
    }

    /// A model's metadata from the config, filled in from the catalog and then from its family's rules.
    pub fn info(&self, model: &str) -> ModelInfo {
        self.info_with(model, ModelInfo::default())
    }

    /// Like `info`, but the metadata in one config entry takes precedence.
    pub(crate) fn info_with(&self, model: &str, entry: ModelInfo) -> ModelInfo {
        // The caller's own account pays for a passthrough call, so the catalog's prices don't apply.
        let is_passthrough = self.client.as_ref().is_ok_and(UpstreamClient::is_passthrough);
        let free = is_passthrough.then(|| ModelInfo { cost: Some(Cost::default()), ..ModelInfo::default() });
        let own = [self.settings.models.get(model), Some(&self.settings.info)];
        let sources = own.into_iter().chain([free.as_ref(), self.spec.models.get(model)]);
        let info = sources.flatten().fold(entry, ModelInfo::or);
        let family = ModelRules::of(model, &info);
        info.or(&family.info)
    }

    pub fn configured_info(&self, model: &str) -> ModelInfo {
        self.settings.models.get(model).cloned().unwrap_or_default().or(&self.settings.info)
    }

    /// Whether the config or the catalog names the model, as opposed to a name that only a caller has used.
    pub fn knows(&self, model: &str) -> bool {
        self.has_configured(model) || self.spec.models.contains_key(model)
    }

    /// Whether the operator has set it up, as opposed to a local server or cloud identity that may not be there.
    pub fn is_set_up(&self) -> bool {
        let has_key = |client: &UpstreamClient| client.credentials.iter().any(Credential::is_key);
        let is_chosen = !self.at_stock_url || self.settings.endpoint.auth_mode.is_some();
        self.client.as_ref().is_ok_and(|client| has_key(client) || is_chosen)
    }

    pub fn oauth(&self) -> OAuth {
        self.settings.oauth.clone().or(&self.spec.oauth)
    }

    /// Fields that are added to the body of every request.
    pub fn extra_body(&self) -> &waypost_config::JsonObject {
        &self.settings.endpoint.extra_body
    }

    pub fn lists_models(&self) -> bool {
        self.settings.discover_models.unwrap_or(!self.spec.unlisted)
    }

    /// The provider's id and URL.
    pub(crate) fn scope(&self) -> &str {
        self.client.as_ref().map_or(&self.id, |client| &client.scope)
    }

    /// The same for every entry with this id and URL.
    pub fn stable_id(&self) -> u64 {
        stable_hash(&[self.scope()])
    }

    pub(crate) fn takes_provider_routing(&self) -> bool {
        self.settings.takes_provider_routing.unwrap_or(self.spec.takes_provider_routing)
    }

    pub(crate) fn is_same_endpoint(&self, other: &Self) -> bool {
        self.id == other.id
            && self.client.as_ref().ok().map(UpstreamClient::base_url)
                == other.client.as_ref().ok().map(UpstreamClient::base_url)
    }

    pub(crate) fn has_configured(&self, model: &str) -> bool {
        self.settings.default_model.as_deref() == Some(model) || self.settings.models.contains_key(model)
    }

    /// Whether the provider may serve any model name, as a local server or a custom URL may.
    pub(crate) fn serves_anything(&self) -> bool {
        !self.at_stock_url || matches!(self.spec.kind, ProviderKind::Local | ProviderKind::Custom)
    }

    pub(crate) fn is_vendor_of(&self, model: &str) -> bool {
        self.spec.kind == ProviderKind::Vendor && self.own_models.contains(model)
    }
}

/// Patterns for a provider's own model names. A leading `!` excludes a pattern.
pub(crate) struct OwnModels {
    included: Vec<WildMatch>,
    excluded: Vec<WildMatch>,
}

impl OwnModels {
    pub(crate) fn new(patterns: &[String]) -> Self {
        let included = patterns.iter().map(String::as_str).filter(|pattern| !pattern.starts_with('!'));
        let excluded = patterns.iter().filter_map(|pattern| pattern.strip_prefix('!'));
        Self { included: included.map(WildMatch::new).collect(), excluded: excluded.map(WildMatch::new).collect() }
    }

    pub(crate) fn contains(&self, model: &str) -> bool {
        let matches = |patterns: &[WildMatch]| patterns.iter().any(|pattern| pattern.matches(model));
        matches(&self.included) && !matches(&self.excluded)
    }
}
