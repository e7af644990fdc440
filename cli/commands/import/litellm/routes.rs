//! Turns each of LiteLLM's model groups into a route, with its fallback groups as later tiers.

use indexmap::{IndexMap, IndexSet};
use waypost_config::Document;

use super::source::{Source, items, plain};
use super::{deployment::Deployment, report::Report};

/// LiteLLM follows a fallback's own fallbacks, to this depth.
const MAX_DEPTH: usize = 5;
const MAX_WEIGHT: f64 = 10_000.0;

type Groups = IndexMap<String, Vec<Deployment>>;
type Fallbacks = IndexMap<String, Vec<String>>;

pub(super) fn write(
    deployments: Vec<Deployment>,
    [router, litellm]: [&mut Source; 2],
    config: &mut Document,
    report: &mut Report,
) {
    let mut groups = Groups::new();
    let is_open = deployments.iter().any(|deployment| deployment.target.is_none());
    for deployment in deployments.into_iter().filter(|deployment| deployment.target.is_some()) {
        groups.entry(deployment.group.clone()).or_default().push(deployment);
    }
    let aliases = read_aliases(router);
    let (fallbacks, strategy) = (read_fallbacks([litellm, &mut *router], &aliases), read_strategy(router, report));
    for name in fallbacks.values().flatten().filter(|name| !groups.contains_key(*name)) {
        report.leave_out_model(&format!("fallbacks[{name}]"), "no model of that name was carried over");
    }

    for name in fallbacks.keys().filter(|name| *name != "*" && !groups.contains_key(*name)) {
        let why = "its fallbacks are left out, since no model has exactly that name; give it a route of its own";
        report.leave_out_model(&format!("fallbacks[{name}]"), why);
    }

    for name in groups.keys() {
        let (mut chain, route) = (IndexSet::new(), route_name(name));
        follow(name, &fallbacks, MAX_DEPTH, &mut chain);
        // A `*` has a meaning only in the group that the request's name matched.
        let chain = chain.into_iter().filter(|group| group == name || !group.contains('*'));
        let tiers: Vec<_> = chain.filter_map(|group| groups.get(group)).flat_map(|group| tiers(group)).collect();
        let targets = Document::List(targets(&tiers, strategy.is_some()));
        match strategy {
            Some(strategy) => {
                *config.entry("routes").entry(&route).entry("strategy") = plain(strategy);
                *config.entry("routes").entry(&route).entry("targets") = targets;
            }
            None => *config.entry("routes").entry(&route) = targets,
        }
        if name.contains('*') {
            *config.entry("model_aliases").entry(name).entry("route") = plain(route);
        } else if route != *name {
            *config.entry("model").entry("default") = plain(&route);
            report.change(&format!("model_list[{name}]"), &format!("it is the route `{route}`, and the main model"));
        }
    }
    for (alias, group) in aliases.iter().filter(|(alias, _)| !groups.contains_key(*alias)) {
        match groups.contains_key(group) && route_name(alias) == *alias {
            true => *config.entry("model_aliases").entry(alias).entry("route") = plain(route_name(group)),
            false => report.leave_out_model(
                &format!("model_group_alias[{alias}]"),
                "its name is reserved, or its model was not carried over",
            ),
        }
    }
    if !is_open && !groups.is_empty() {
        *config.entry("routing").entry("closed_model_list") = plain(true);
    }
}

/// `auto` and `default` stand for the main model, and a pattern needs an alias.
fn route_name(group: &str) -> String {
    match group.to_lowercase().as_str() {
        "auto" | "default" => format!("{group}-route"),
        _ => group.replace('*', "any"),
    }
}

/// Adds `group` and its fallbacks to `chain`, in the order in which LiteLLM tries them.
fn follow<'a>(group: &'a str, fallbacks: &'a Fallbacks, depth: usize, chain: &mut IndexSet<&'a str>) {
    if chain.insert(group) && depth > 0 {
        for next in fallbacks.get(group).or(fallbacks.get("*")).into_iter().flatten() {
            follow(next, fallbacks, depth - 1, chain);
        }
    }
}

/// A group's deployments by their `order`. Those with none come last.
fn tiers(group: &[Deployment]) -> Vec<Vec<&Deployment>> {
    let mut sorted: Vec<_> = group.iter().collect();
    sorted.sort_by(|one, other| one.order.unwrap_or(f64::MAX).total_cmp(&other.order.unwrap_or(f64::MAX)));
    sorted.chunk_by(|one, other| one.order == other.order).map(<[_]>::to_vec).collect()
}

/// With a strategy, every target needs a tier, or the strategy would choose among the fallbacks too.
fn targets(tiers: &[Vec<&Deployment>], has_strategy: bool) -> Vec<Document> {
    let mut targets = Vec::new();
    for (tier, deployments) in tiers.iter().enumerate() {
        let kind = (0..3).find(|&kind| deployments.iter().any(|it| it.shares[kind].is_some()));
        let share = |deployment: &Deployment| kind.map_or(1.0, |kind| deployment.shares[kind].unwrap_or_default());
        let largest = deployments.iter().map(|it| share(it)).fold(0.0, f64::max);
        let is_exact = largest <= MAX_WEIGHT && deployments.iter().all(|it| share(it).fract() == 0.0);
        for (mut target, share) in deployments.iter().filter_map(|it| Some((it.target.clone()?, share(it)))) {
            if deployments.len() > 1 || has_strategy {
                *target.entry("weight") = plain(if is_exact { share } else { (share / largest * MAX_WEIGHT).ceil() });
                if tier > 0 {
                    *target.entry("tier") = plain(tier);
                }
            }
            targets.push(target);
        }
    }
    targets
}

/// The later section wins. `*` has the fallbacks of any group with none of its own.
fn read_fallbacks(sections: [&mut Source; 2], aliases: &IndexMap<String, String>) -> Fallbacks {
    let names = |list: Vec<Document>| -> Vec<_> {
        let names = list.iter().filter_map(|item| item.get("model").unwrap_or(item).as_text());
        names.map(|name| aliases.get(name).map_or(name, String::as_str).to_owned()).collect()
    };
    let mut fallbacks = Fallbacks::new();
    for section in sections {
        let (listed, mut for_all) = (section.list("fallbacks"), section.list("default_fallbacks"));
        for entry in listed.into_iter().rev() {
            match entry {
                Document::Map(map) => fallbacks.extend(map.into_iter().map(|(group, to)| (group, names(items(to))))),
                name => for_all.insert(0, name),
            }
        }
        if !for_all.is_empty() {
            fallbacks.insert("*".to_owned(), names(for_all));
        }
    }
    fallbacks
}

fn read_aliases(router: &mut Source) -> IndexMap<String, String> {
    let group = |entry: &Document| entry.get("model").unwrap_or(entry).as_text().map(str::to_owned);
    router.section("model_group_alias").rest.into_iter().filter_map(|(name, it)| Some((name, group(&it)?))).collect()
}

fn read_strategy(router: &mut Source, report: &mut Report) -> Option<&'static str> {
    match router.text("routing_strategy")?.as_str() {
        "simple-shuffle" => None,
        "latency-based-routing" => Some("fastest"),
        "cost-based-routing" => Some("cheapest"),
        _ => {
            let how = "a group shares traffic by weight, and skips a target that is at its limits or is much busier";
            report.change(&router.path_of("routing_strategy"), how);
            None
        }
    }
}
