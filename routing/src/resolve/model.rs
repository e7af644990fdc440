//! Resolves a model name, which may be a route, an alias, a name with a provider prefix, or missing.

use std::sync::Arc;

use waypost_providers::{Failure, FailureKind, ProviderKind};

use crate::plan::{Source, Target};
use crate::resolve::snapshot::{Named, TargetRef};
use crate::resolve::{Choice, Interrupt, Resolver, Step, extend, is_auto};
use crate::{plan::provider::Provider, resolve::error::ResolveError};

/// A parsed `provider:model` or `provider/model`.
struct Prefixed<'p, 'n> {
    provider: &'p Arc<Provider>,
    slash: bool,
    model: &'n str,
}

impl<'a> Resolver<'a> {
    pub(super) fn any_model(self, model: Option<&str>) -> Step<Choice> {
        match model {
            Some(model) => {
                self.alias(model).map_or_else(|| self.plain(model), |(named, matched)| self.expand(named, matched))
            }
            None => self.main_model(),
        }
    }

    /// Resolves a name only if it selects a provider by itself, as a route, an alias or a prefix does.
    pub(super) fn named_by_request(self, model: &str) -> Step<Option<Choice>> {
        self.alias(model)
            .map_or_else(|| self.by_prefix(model), |(named, matched)| self.expand(named, matched).map(Some))
    }

    pub(super) fn at_provider(self, provider: &Arc<Provider>, model: Option<&str>) -> Step<Choice> {
        if let Some(named) = model.and_then(|model| self.snapshot.named.get(model)) {
            return Ok(self.expand(named, None)?.only_at(provider)?);
        }
        let model = model.map(|model| match self.split(model) {
            Some(split) if split.provider.id == provider.id && !split.slash => split.model,
            _ => model,
        });
        Ok(Choice::one(Source::Request, "the request names the provider", self.target(provider, model)?))
    }

    /// A target from the config, whose model may be a route or an alias.
    pub(super) fn pick(self, pick: &TargetRef) -> Step<Choice> {
        match (&pick.provider, pick.model.as_deref()) {
            (None, model) => Ok(self.any_model(model)?.with_info_of(pick)),
            (Some(_), _) => self.literal(pick),
        }
    }

    /// A target of a route or an alias. Its model is never expanded again, so there can be no cycle.
    fn literal(self, pick: &TargetRef) -> Step<Choice> {
        let choice = match (&pick.provider, pick.model.as_deref()) {
            (Some(provider), model) => {
                Choice::one(Source::Config, "the config names it", self.target(provider, model)?)
            }
            (None, model) => self.plain(model.unwrap_or_default())?,
        };
        Ok(choice.with_info_of(pick))
    }

    /// For a pattern with one `*`, it also returns the text that the `*` matched.
    fn alias<'n>(self, model: &'n str) -> Option<(&'a Named, Option<&'n str>)> {
        let by_pattern = || {
            let (pattern, named) = self.snapshot.patterns.iter().find(|(pattern, _)| pattern.matches(model))?;
            let pattern = pattern.pattern();
            let matched = pattern.split_once('*').and_then(|(head, tail)| model.strip_prefix(head)?.strip_suffix(tail));
            Some((named, matched))
        };
        self.snapshot.named.get(model).map(|named| (named, None)).or_else(by_pattern)
    }

    /// `matched` takes the place of a `*` in a target's model.
    fn expand(self, named: &Named, matched: Option<&str>) -> Step<Choice> {
        let literal = |pick: &TargetRef| match pick.model.as_deref().filter(|model| model.contains('*')).zip(matched) {
            Some((model, matched)) => {
                self.literal(&TargetRef { model: Some(model.replacen('*', matched, 1)), ..pick.clone() })
            }
            None => self.literal(pick),
        };
        match named {
            Named::Alias(pick) => Ok(literal(pick)?.because(Source::Request, "the model is an alias")),
            Named::Route(picks, options) => {
                let mut targets = Vec::with_capacity(picks.len());
                picks.iter().try_for_each(|pick| extend(&mut targets, literal(pick)))?;
                if targets.is_empty() {
                    return Err(ResolveError::NoProvider.into());
                }
                targets.iter_mut().for_each(|target| target.is_in_route = true);
                let route = Some(options.clone());
                Ok(Choice { source: Source::Request, reason: "the model is a route", targets, route })
            }
        }
    }

    fn plain(self, model: &str) -> Step<Choice> {
        if let Some(choice) = self.by_prefix(model)? {
            return Ok(choice);
        }
        let found = self.implicit_provider(Some(model))?.ok_or(ResolveError::NoProvider)?;
        Ok(Choice::one(found.source, found.reason, Target::new(found.provider, model)))
    }

    fn by_prefix(self, name: &str) -> Step<Option<Choice>> {
        let Some(split) = self.split(name) else { return Ok(None) };
        let prefix = split.provider;
        let always_wins =
            prefix.plugin.is_none() || matches!(prefix.spec.kind, ProviderKind::Local | ProviderKind::Custom);
        if !always_wins && let Some(found) = self.implicit_provider(Some(name))? {
            let otherwise = found.provider;
            let stays_whole = otherwise.has_configured(name)
                || (otherwise.spec.kind == ProviderKind::Aggregator && split.slash && otherwise.id != prefix.id)
                || (otherwise.serves_anything() && prefix.client.is_err());
            if stays_whole {
                return Ok(None);
            }
        }
        // Keep the prefix if it is part of the provider's own model name.
        let model = if prefix.own_models.contains(name) && split.slash { name } else { split.model };
        let target = self.target(prefix, Some(model).filter(|model| !is_auto(model)))?;
        Ok(Some(Choice::one(Source::Request, "the model starts with the provider's name", target)))
    }

    fn split<'n>(self, name: &'n str) -> Option<Prefixed<'a, 'n>> {
        let split = |name: &'n str| {
            let (head, model) = name.split_once([':', '/'])?;
            Some(Prefixed { provider: self.snapshot.find(head)?, slash: name[head.len()..].starts_with('/'), model })
        };
        let own = name.strip_prefix("custom:").and_then(split).filter(|split| split.provider.plugin.is_none());
        own.or_else(|| split(name))
    }

    fn main_model(self) -> Step<Choice> {
        let (main, from_env) = (&self.snapshot.main, &self.snapshot.from_env);
        let chosen = main.model.as_deref().map(|model| (model, Source::Config));
        let chosen = chosen.or(self.env_model().map(|model| (model, Source::Env)));
        match (chosen, &main.provider) {
            (Some((model, _)), Some(provider)) if !self.snapshot.named.contains_key(model) => {
                Ok(Choice::one(Source::Config, "`model` in the config names it", self.target(provider, Some(model))?))
            }
            (Some((model, source)), _) => {
                let choice =
                    self.any_model(Some(model))?.with_info_of(if source == Source::Config { main } else { from_env });
                // If the name itself selects the provider, report the level that supplied the name.
                Ok(if choice.source == Source::Request { Choice { source, ..choice } } else { choice })
            }
            (None, _) => {
                let found = self.implicit_provider(None)?.ok_or(ResolveError::NoProvider)?;
                Ok(Choice::one(found.source, found.reason, self.target(found.provider, None)?))
            }
        }
    }

    /// The environment's model, unless it belongs to a provider that the config has overruled.
    fn env_model(self) -> Option<&'a str> {
        let from_env = &self.snapshot.from_env;
        let overruled = self.snapshot.main.provider.as_ref().zip(from_env.provider.as_ref());
        from_env.model.as_deref().filter(|_| overruled.is_none_or(|(main, env)| main.id == env.id))
    }

    /// Without a `model`, this uses the main model if it is at this provider, and otherwise the provider's default.
    fn target(self, provider: &Arc<Provider>, model: Option<&str>) -> Step<Target> {
        let named = match model {
            Some(model) => Some(model),
            None => self.main_model_at(provider)?.or(provider.default_model()),
        };
        if let Some(model) = named.or_else(|| provider.configured_models().next()) {
            // Strip a vendor's own prefix, since people often write `vendor/model` as aggregators do.
            let own = self.split(model).filter(|split| split.provider.id == provider.id && split.slash);
            let own = own.filter(|_| provider.spec.kind == ProviderKind::Vendor && !provider.serves_anything());
            return Ok(Target::new(provider, own.map_or(model, |split| split.model)));
        }
        let fault = match self.listing(provider)? {
            Ok(models) => match models.iter().find(|model| !model.id.contains("embed")) {
                Some(first) => return Ok(Target::new(provider, &first.id)),
                None => {
                    let hint = format!("name one in the request, or set providers.{}.default_model", provider.id);
                    Failure::new(FailureKind::Unconfigured, format!("it has no default model and lists none; {hint}"))
                }
            },
            Err(failure) => failure.clone(),
        };
        Ok(Target { fault: Some(Box::new(fault)), ..Target::new(provider, "auto") })
    }

    fn main_model_at(self, provider: &Provider) -> Step<Option<&'a str>> {
        let (main, from_env) = (&self.snapshot.main, &self.snapshot.from_env);
        let is_this = |other: &Provider| other.is_same_endpoint(provider);
        if let Some(model) = main.model.as_deref().or(self.env_model()).filter(|model| self.alias(model).is_none()) {
            let owner = match &main.provider {
                Some(owner) => Some(owner),
                None if self.split(model).is_some() => None,
                None => self.implicit_provider(Some(model))?.map(|found| found.provider),
            };
            if owner.is_some_and(|owner| is_this(owner)) {
                return Ok(Some(model));
            }
        }
        Ok(from_env.model.as_deref().filter(|_| from_env.provider.as_deref().is_some_and(is_this)))
    }

    pub(super) fn listing(self, provider: &Arc<Provider>) -> Step<&'a crate::plan::listing::Listing> {
        let known = self.listings.iter().find(|(other, _)| Arc::ptr_eq(provider, other));
        known.map(|(_, listing)| listing).ok_or_else(|| Interrupt::NeedsListing(provider.clone()))
    }
}

impl Choice {
    /// Applies a config entry's model metadata and weight to the targets.
    fn with_info_of(mut self, pick: &TargetRef) -> Self {
        if let [target] = self.targets.as_mut_slice() {
            target.info = match pick.info.family {
                Some(_) => target.provider.info_with(&target.model, pick.info.clone()),
                None => pick.info.clone().or(&target.info),
            };
            target.share = pick.share.or(target.share);
        } else {
            self.targets
                .iter_mut()
                .for_each(|target| target.info.defaults = pick.info.defaults.or(target.info.defaults));
        }
        self
    }

    pub(super) fn only_at(mut self, provider: &Provider) -> Result<Self, ResolveError> {
        self.targets.retain(|target| target.provider.id == provider.id);
        if self.targets.is_empty() { Err(ResolveError::NotAtProvider(provider.id.to_string())) } else { Ok(self) }
    }
}
