//! Compiles a route to a flat list of targets, with the routes that it names expanded in place.

use waypost_config::{RouteSettings, Share, Strategy, TargetSettings, nearest};

use super::{Compiler, providers::is_blank};
use crate::resolve::snapshot::TargetRef;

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
        self.expand(name, route, None, &mut expansion);
        expansion.picks
    }

    /// `outer` is the share of the entry that names this route. If it has one, all the targets join its tier.
    fn expand(&mut self, name: &'a str, route: &'a RouteSettings, outer: Option<Share>, all: &mut Expansion<'a>) {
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
            let share = outer.or(own.map(|own| Share { tier, strategy, ..own }));
            match self.inner_route(entry, &all.path) {
                Some((name, inner)) => self.expand(name, inner, share, all),
                None if entry.route.is_some() => {}
                None => all.picks.push(TargetRef { share, ..self.concrete(entry) }),
            }
        }
        all.path.pop();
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
