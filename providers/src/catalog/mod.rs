//! What Waypost knows about providers and models, as data: provider specs, their quirks, and model families.
//!
//! Each built-in provider is one file in `providers/catalog/`, embedded at build time. Limits and prices come from
//! models.dev (MIT) and LiteLLM's price table (MIT), and a figure that both lack is left out.
//! `scripts/catalog_drift.py` refreshes them.

mod family;
mod quirks;
mod spec;

use std::time::{Duration, SystemTime};

use jiff::Timestamp;

pub use family::{ModelRules, ThinkingOff};
pub use quirks::{MaxTokensField, Quirks, ReasoningControl, ReasoningHistory, ToolIds};
pub use spec::{AutoPick, CliLogin, ProviderKind, ProviderSpec};

/// Each file's name without `.yaml`, and its text.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/catalog.rs"));

#[derive(Debug, thiserror::Error)]
pub enum CatalogError {
    #[error(transparent)]
    Yaml(Box<serde_saphyr::Error>),
    #[error("a provider needs `{0}`")]
    Missing(&'static str),
    #[error("catalog/{name}.yaml: {cause}")]
    InFile { name: &'static str, cause: Box<Self> },
}

/// Every built-in provider, in order of id.
pub fn builtin() -> Result<Vec<ProviderSpec>, CatalogError> {
    let parse = |&(name, text): &(&'static str, &str)| {
        ProviderSpec::from_yaml(text).map_err(|cause| CatalogError::InFile { name, cause: Box::new(cause) })
    };
    FILES.iter().map(parse).collect()
}

/// When the catalog was last refreshed.
pub fn catalog_date() -> Option<SystemTime> {
    start_of(include_str!("../../catalog/DATE").trim())
}

fn start_of(day: &str) -> Option<SystemTime> {
    let start: Timestamp = format!("{day}T00:00:00Z").parse().ok()?;
    Some(SystemTime::UNIX_EPOCH + Duration::from_secs(start.as_second().try_into().ok()?))
}

impl ProviderSpec {
    /// When the provider shuts a model down, if it has announced a date.
    pub fn retirement(&self, model: &str) -> Option<SystemTime> {
        start_of(self.retirements.get(model)?)
    }

    /// Reads one catalog file.
    pub fn from_yaml(text: &str) -> Result<Self, CatalogError> {
        let spec: Self = serde_saphyr::from_str(text).map_err(|error| CatalogError::Yaml(Box::new(error)))?;
        match (spec.id.as_str(), spec.api_mode.as_str()) {
            ("", _) => Err(CatalogError::Missing("id")),
            (_, "") => Err(CatalogError::Missing("api_mode")),
            _ => Ok(spec),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    fn assert_unshared(names: impl Fn(&ProviderSpec) -> Vec<String>) {
        let mut owners = HashMap::new();
        for spec in builtin().unwrap() {
            for name in names(&spec) {
                assert_eq!(owners.insert(name.clone(), spec.id.clone()), None, "{} has `{name}` too", spec.id);
            }
        }
    }

    #[test]
    fn every_file_parses_and_is_named_for_its_id() {
        let ids: Vec<_> = builtin().unwrap().into_iter().map(|spec| spec.id).collect();
        assert_eq!(ids, FILES.iter().map(|&(name, _)| name).collect::<Vec<_>>());
    }

    #[test]
    fn a_name_means_one_provider() {
        assert_unshared(|spec| spec.aliases.iter().chain([&spec.id]).map(|name| name.to_lowercase()).collect());
    }

    #[test]
    fn a_variable_belongs_to_one_provider() {
        assert_unshared(|spec| spec.key_env.iter().chain(&spec.base_url_env).chain(&spec.host_env).cloned().collect());
    }

    #[test]
    fn every_dialect_is_a_known_one() {
        let known = ["chat_completions", "codex_responses", "anthropic_messages", "gemini", "rerank"];
        for spec in builtin().unwrap() {
            for mode in spec.also_speaks.keys().chain(spec.api_mode_by_model.values()).chain([&spec.api_mode]) {
                assert!(known.contains(&mode.as_str()), "{}: {mode}", spec.id);
            }
        }
    }

    #[test]
    fn a_hosted_provider_has_https_a_key_and_a_default_model() {
        let hosted = |spec: &ProviderSpec| matches!(spec.kind, ProviderKind::Vendor | ProviderKind::Aggregator);
        for spec in builtin().unwrap().into_iter().filter(hosted) {
            let mut urls = spec.also_speaks.values().flatten().chain([spec.base_url.as_ref().unwrap()]);
            assert!(urls.all(|url| url.starts_with("https://")), "{}", spec.id);
            assert!(!spec.key_env.is_empty() || spec.cli_login.is_some(), "{}", spec.id);
            assert!(!spec.base_url_env.is_empty(), "{}", spec.id);
            assert!(spec.default_model.is_some_and(|model| spec.models.contains_key(&model)), "{}", spec.id);
        }
    }

    #[test]
    fn no_default_model_was_retired_when_the_catalog_was_refreshed() {
        for spec in builtin().unwrap() {
            assert!(spec.retirements.keys().all(|model| spec.retirement(model).is_some()), "{}", spec.id);
            let retirement = spec.default_model.as_ref().and_then(|model| spec.retirement(model));
            assert!(retirement.is_none_or(|day| day > catalog_date().unwrap()), "{}", spec.id);
        }
    }

    #[test]
    fn no_login_comes_with_another_products_client_id() {
        assert!(builtin().unwrap().iter().all(|spec| spec.oauth.client_id.is_none()));
    }

    #[test]
    fn reads_limits_and_price_tiers() {
        let spec = ProviderSpec::from_yaml(
            "id: a\napi_mode: gemini\nmodels:\n  m-2.5: {context_length: 9, cost: {input: 1, above: {5: {input: 2.5}}}}",
        );
        let model = &spec.unwrap().models["m-2.5"];
        let cost = model.cost.as_ref().unwrap();
        assert_eq!((model.context_length, cost.input, cost.above[&5].input), (Some(9), 1.0, 2.5));
    }

    #[test]
    fn refuses_a_misspelt_or_incomplete_file() {
        let refusal = |text| ProviderSpec::from_yaml(text).unwrap_err().to_string();
        assert!(refusal("id: a\nbase_ulr: u").contains("unknown field `base_ulr`"));
        assert_eq!(refusal("id: a"), "a provider needs `api_mode`");
    }
}
