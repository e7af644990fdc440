//! Applies provider preferences to a plan.
//!
//! An aggregator that takes the preferences applies them among its own providers, so it is ruled out only by name. Any
//! other target must be known to meet every restriction.

use std::sync::Arc;

use waypost_config::{JsonObject, Share};
use waypost_providers::{ApiError, Inbound, ProviderKind};

use super::snapshot::Snapshot;
use crate::plan::{Plan, Target, keep_first_tier, preferences::Preferences};

const MAX_BYTES: usize = 16 << 10;

impl Snapshot {
    /// Orders and excludes the plan's targets by the request's `provider` object and, on a route, `provider_routing`.
    pub fn apply_preferences(&self, plan: &mut Plan, inbound: Option<&Inbound>) -> Result<(), ApiError> {
        let invalid = |why: String| {
            ApiError::invalid("invalid_value", Some("provider"), format!("The `provider` object can't be used: {why}."))
        };
        let asked: JsonObject = match inbound.and_then(Inbound::provider_preferences) {
            Some(text) if text.len() > MAX_BYTES => return Err(invalid(format!("it is over {MAX_BYTES} bytes"))),
            Some(text) => match serde_json::from_str::<Option<JsonObject>>(text) {
                Ok(asked) => asked.unwrap_or_default(),
                // A vendor's own field of this name is passed on, unless it would replace the operator's restrictions.
                Err(_) if self.provider_routing.is_empty() && !text.starts_with('{') => return Ok(()),
                Err(_) => return Err(invalid("it must be a JSON object".to_owned())),
            },
            None if !self.provider_routing.is_empty() => JsonObject::new(),
            None => return Ok(()),
        };
        let merged = Preferences::merge(&self.provider_routing, asked.clone()).map_err(invalid)?;
        // Outside a route, `provider_routing` is for aggregators alone, as it is in Hermes Agent.
        let callers = Preferences { object: merged.object.clone(), ..Preferences::parse(asked).map_err(invalid)? };
        for target in plan.targets.iter_mut().filter(|target| target.client().is_ok()) {
            if let Some(reason) = self.objection(if target.is_in_route { &merged } else { &callers }, target) {
                target.exclude(&format!("the provider preferences rule it out: {reason}"));
            }
        }
        let applied = if plan.is_route { merged } else { callers };
        self.reorder(plan, &applied);
        plan.preferences = Some(Arc::new(applied));
        Ok(())
    }

    fn position(&self, names: &Option<Vec<String>>, target: &Target) -> Option<usize> {
        let names_it = |name: &String| self.find(name).map_or(name.as_str(), |it| &it.id) == &*target.provider.id;
        names.as_ref()?.iter().position(names_it)
    }

    fn objection(&self, wanted: &Preferences, target: &Target) -> Option<String> {
        let provider = &target.provider;
        if self.position(&wanted.ignore, target).is_some() {
            return Some("`ignore` names it".to_owned());
        }
        if provider.takes_provider_routing() {
            return None;
        }
        let policy = provider.settings.data_policy;
        let keeps_nothing = policy.zdr.unwrap_or(provider.spec.kind == ProviderKind::Local && provider.at_stock_url);
        let is_left_out = |names| Option::is_some(names) && self.position(names, target).is_none();
        let id = &provider.id;
        if is_left_out(&wanted.only) {
            Some("`only` does not name it".to_owned())
        } else if wanted.allow_fallbacks == Some(false) && is_left_out(&wanted.order) {
            Some("`order` does not name it, and `allow_fallbacks` is false".to_owned())
        } else if wanted.zdr == Some(true) && !keeps_nothing {
            Some(format!("`zdr` needs `providers.{id}.zdr: true` in the config"))
        } else if wanted.denies_data_collection() && policy.collects_data.unwrap_or(!keeps_nothing) {
            Some(format!("`data_collection` needs `providers.{id}.data_collection: deny` in the config"))
        } else if let Some(key) = &wanted.unchecked {
            Some(format!("only an aggregator can check `{key:.40}`"))
        } else {
            let (kind, _) =
                wanted.max_price.iter().find(|(kind, limit)| price(target, kind).is_none_or(|it| it > *limit))?;
            Some(format!(
                "its `{kind:.40}` price is unknown or over `max_price`, which takes `prompt` and `completion`"
            ))
        }
    }

    fn reorder(&self, plan: &mut Plan, wanted: &Preferences) {
        let is_route = plan.is_route;
        if let Some(strategy) = wanted.sort {
            // A fallback to another model stays a fallback. Only a route's models are interchangeable.
            let groups = plan.targets.chunk_by_mut(|one, other| is_route || one.model == other.model);
            for (group, tier) in groups.zip(0..).filter(|(group, _)| group.len() > 1) {
                group.iter_mut().for_each(|target| target.share = Some(Share { weight: 1, tier, strategy }));
            }
        }
        // Outside a route, `order` names an aggregator's own providers, and must not put a fallback ahead of it.
        let rank = |target: &Target| match !is_route && target.provider.takes_provider_routing() {
            true => wanted.order.as_ref().map(|_| 0),
            false => self.position(&wanted.order, target),
        };
        if plan.targets.iter().any(|target| self.position(&wanted.order, target).is_some()) {
            plan.targets.sort_by_cached_key(|target| rank(target).unwrap_or(usize::MAX));
            plan.targets.iter_mut().filter(|target| rank(target).is_some()).for_each(|target| target.share = None);
            plan.choice = Some("preferred");
        }
        plan.targets.sort_by_key(|target| target.client().is_err());
        if wanted.forbids_fallback() {
            keep_first_tier(&mut plan.targets);
        }
    }
}

/// In the unit of `max_price`: a million tokens, one image, or one request.
fn price(target: &Target, kind: &str) -> Option<f64> {
    let prices = target.prices()?;
    let tiers = || prices.above.values().chain([&*prices]);
    match kind {
        "prompt" => tiers().map(|tier| tier.input).reduce(f64::max),
        "completion" => tiers().map(|tier| tier.output).reduce(f64::max),
        "request" | "image" | "audio" => Some(prices.unit.unwrap_or_default()),
        _ => None,
    }
}
