//! Chooses a provider when the request names none: from the config, else the environment, else the defaults.

use std::sync::Arc;

use waypost_providers::ProviderKind;

use crate::resolve::{Resolver, RouteQuery, Step, is_auto};
use crate::{plan::Source, plan::provider::Provider};

pub(super) struct ProviderMatch<'a> {
    pub(super) source: Source,
    pub(super) reason: &'static str,
    pub(super) provider: &'a Arc<Provider>,
}

/// The provider that one level of precedence would choose for a request, and why.
pub struct LevelResult {
    pub source: Source,
    pub provider: Option<Arc<str>>,
    pub reason: &'static str,
}

impl<'a> Resolver<'a> {
    pub(super) fn implicit_provider(self, model: Option<&str>) -> Step<Option<ProviderMatch<'a>>> {
        let Some(found) = self.in_config(model).or_else(|| self.in_env()) else { return self.by_default(model) };
        // A vendor at its default URL would answer 404 for another vendor's model, so use that model's own vendor.
        let is_foreign = |model: &&str| {
            let provider = found.provider;
            provider.spec.kind == ProviderKind::Vendor
                && provider.at_stock_url
                && !provider.has_configured(model)
                && !provider.is_vendor_of(model)
        };
        Ok(model.filter(is_foreign).and_then(|model| self.own_vendor(model)).or(Some(found)))
    }

    fn in_config(self, model: Option<&str>) -> Option<ProviderMatch<'a>> {
        let main = self.snapshot.main.provider.as_ref();
        let found = |reason, provider| ProviderMatch { source: Source::Config, reason, provider };
        let mut providers = main.into_iter().chain(self.snapshot.providers());
        let lister = model.and_then(|model| providers.find(|it| it.has_configured(model) && !it.settings.disabled));
        let lister = lister.map(|provider| found("the config lists the model under this provider", provider));
        lister.or(main.map(|provider| found("`model` in the config names it", provider)))
    }

    fn in_env(self) -> Option<ProviderMatch<'a>> {
        let provider = self.snapshot.from_env.provider.as_ref()?;
        Some(ProviderMatch { source: Source::Env, reason: "the environment names it", provider })
    }

    fn by_default(self, model: Option<&str>) -> Step<Option<ProviderMatch<'a>>> {
        let found = |reason, provider| ProviderMatch { source: Source::Default, reason, provider };
        let keyed =
            self.snapshot.with_credential.first().map(|it| found("it is the first provider that is set up", it));
        if let Some(found) = model.and_then(|model| self.own_vendor(model)).or(keyed) {
            return Ok(Some(found));
        }
        for provider in &self.snapshot.when_running {
            if self.listing(provider)?.is_ok() {
                return Ok(Some(found("it is a local server that answers", provider)));
            }
        }
        Ok(None)
    }

    fn own_vendor(self, model: &str) -> Option<ProviderMatch<'a>> {
        let provider = self.snapshot.with_credential.iter().find(|provider| provider.is_vendor_of(model))?;
        Some(ProviderMatch { source: Source::Default, reason: "it is the model's own vendor, and has a key", provider })
    }

    pub(crate) fn level_results(self, query: &RouteQuery<'_>) -> Step<Vec<LevelResult>> {
        let plan = self.plan(query)?;
        let model = query.model.filter(|model| !is_auto(model)).or(plan.targets.first().map(|target| &*target.model));
        let levels = [
            (Source::Request, None, "no provider header, route, alias, task or prefix"),
            (Source::Config, self.in_config(model), "no provider lists the model, and model.provider is unset"),
            (Source::Env, self.in_env(), "WAYPOST_PROVIDER is unset"),
            (Source::Default, self.by_default(model)?, "no key is set, and no local server answers"),
        ];
        let result = |(source, found, no_match_reason): (Source, Option<ProviderMatch<'_>>, &'static str)| {
            let (provider, reason) = match found {
                _ if source == plan.source => (plan.targets.first().map(|target| &target.provider), plan.reason),
                Some(found) if source < plan.source => (Some(found.provider), "it yields another vendor's model"),
                Some(found) => (Some(found.provider), found.reason),
                None => (None, no_match_reason),
            };
            LevelResult { source, provider: provider.map(|provider| provider.id.clone()), reason }
        };
        Ok(levels.into_iter().map(result).collect())
    }
}
