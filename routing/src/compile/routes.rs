//! Compiles a route to a flat list of targets, with the routes that it names expanded in place.

use waypost_config::{Place, RouteSettings, Share, Strategy, TargetSettings, nearest};

use super::{Compiler, providers::is_blank};
use crate::{plan::preferences::Preferences, resolve::snapshot::TargetRef};

/// Bounds the entries that one route is expanded from, since nesting can multiply them.
const MAX_ENTRIES: usize = 4096;
const MAX_DEPTH: usize = 16;

#[derive(Default)]
struct Expansion<'a> {
    picks: Vec<TargetRef>,
    /// The routes that are being expanded, outermost first.
    path: Vec<&'a str>,
    entries: usize,
    /// Tiers are numbered afresh, so that those of two routes never merge.
    last_tier: u32,
}

impl<'a> Compiler<'a> {
    pub(super) fn route(&mut self, name: &'a str, route: &'a RouteSettings) -> Vec<TargetRef> {
        let mut expansion = Expansion::default();
        self.expand(name, route, &mut expansion);
        expansion.picks
    }

    fn expand(&mut self, name: &'a str, route: &'a RouteSettings, all: &mut Expansion<'a>) {
        let strategy = route.options.strategy;
        // A strategy chooses among the weighted targets, or among all of them if none has a weight.
        let is_one_tier = strategy != Strategy::Ordered && route.targets.iter().all(|entry| entry.share.is_none());
        let (mut written_tier, mut tier) = (None, 0);
        all.path.push(name);
        for entry in &route.targets {
            all.entries += 1;
            if all.entries > MAX_ENTRIES || all.path.len() > MAX_DEPTH {
                let limits = format!("{MAX_ENTRIES} targets and {MAX_DEPTH} levels");
                self.error(&entry.place, format!("a route may expand to at most {limits}; nest fewer routes"));
                break;
            }
            let own = entry.share.or(is_one_tier.then_some(Share { weight: 1, tier: 0, strategy }));
            if std::mem::replace(&mut written_tier, own.map(|own| own.tier)) != own.map(|own| own.tier) {
                all.last_tier += 1;
                tier = all.last_tier;
            }
            let share = own.map(|own| Share { tier, strategy, ..own });
            match self.inner_route(entry, &all.path) {
                Some((name, inner)) => {
                    let start = all.picks.len();
                    self.expand(name, inner, all);
                    share.into_iter().for_each(|share| join_tier(&mut all.picks[start..], share));
                }
                None if entry.route.is_some() => {}
                None => all.picks.push(TargetRef { share, ..self.concrete(entry) }),
            }
        }
        all.path.pop();
    }

    /// Warns of a `provider_routing` that would leave a route with nothing but aggregators.
    pub(super) fn check_provider_routing(&mut self) {
        let (settings, place) = (&self.config.settings, Place("provider_routing".to_owned()));
        let names_none = |only: &Vec<String>| only.iter().all(|name| self.names.id(name).is_none());
        let cause = match Preferences::parse(settings.provider_routing.clone()) {
            Err(why) => return self.error(&place, why),
            Ok(_) if settings.routes.is_empty() => return,
            Ok(Preferences { unchecked: Some(key), .. }) => format!("Waypost does not know `{key}`"),
            Ok(Preferences { only: Some(only), .. }) if names_none(&only) => "`only` names no provider here".to_owned(),
            Ok(_) => return,
        };
        let cure = "correct it, or move it to providers.openrouter.extra_body.provider";
        self.warn(&place, format!("{cause}, so routes can use only aggregators; {cure}"));
    }

    /// The route that an entry names. A bare name of an enclosing route is a model, since routes often take one's name.
    fn inner_route(&mut self, entry: &TargetSettings, path: &[&str]) -> Option<(&'a str, &'a RouteSettings)> {
        let routes = &self.config.settings.routes;
        let is_bare = entry.provider.is_none() && is_blank(&entry.endpoint);
        let name = entry.route.as_ref().or(entry.model.as_ref().filter(|_| is_bare))?;
        let message = match routes.get_key_value(name) {
            Some((name, route)) if !path.contains(&name.as_str()) => return Some((name, route)),
            _ if entry.route.is_none() => return None,
            Some(_) => format!("the route `{name}` would contain itself; remove this entry"),
            None => match nearest(name, routes.keys().map(String::as_str)) {
                Some(known) => format!("no route is called `{name}`; did you mean `{known}`?"),
                None => format!("no route is called `{name}`; add it under `routes`"),
            },
        };
        self.error(&entry.place, message);
        None
    }
}

/// Puts an inner route's targets in the tier of the entry that names it.
///
/// A strategy chooses among all of them. A weight is divided among the inner route's first tier, and the rest stay
/// fallbacks.
fn join_tier(inner: &mut [TargetRef], entry: Share) {
    let weight = |pick: &TargetRef| u64::from(pick.share.map_or(1, |share| share.weight));
    let same_tier =
        |one: &TargetRef, next: &TargetRef| one.share.zip(next.share).is_some_and(|(a, b)| a.tier == b.tier);
    let first_tier = inner.chunk_by(same_tier).next().unwrap_or_default();
    let (serving, total) = (first_tier.len(), first_tier.iter().map(weight).sum::<u64>().max(1));
    for (at, pick) in inner.iter_mut().enumerate() {
        let weight = match entry.strategy {
            Strategy::Ordered if at < serving => (u64::from(entry.weight) * weight(pick)).div_ceil(total) as u32,
            Strategy::Ordered => 0,
            _ => entry.weight,
        };
        pick.share = Some(Share { weight, ..entry });
    }
}
