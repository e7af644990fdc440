//! Everything that names a provider and a model: the main model, chains, routes, aliases and tasks.

use indexmap::IndexMap;

use super::{provider, server::count, unused};
use crate::reader::{Section, Setting, Severity};
use crate::{Alias, Endpoint, RouteOptions, RouteSettings, Share, Strategy, TargetSettings, TaskSettings, tree::Kind};

/// The aliases of the model-name key under `model`, in order of precedence.
pub(crate) const MAIN_MODEL_KEYS: &[&str] = &["default", "model", "name"];
/// The keys under `model` that are specific to one provider, and must not carry over to another.
#[rustfmt::skip]
pub(crate) const ENDPOINT_KEYS: &[&str] = &[
    "base_url", "baseUrl", "api_base", "api_key", "apiKey", "api", "api_keys", "key_env", "keyEnv", "api_key_env",
    "apiKeyEnv", "key_cmd", "auth_mode", "api_mode", "apiMode", "transport", "extra_headers", "default_headers",
    "extra_body", "context_length", "contextLength", "key_cmd_env", "key_file",
];

pub(crate) fn provider_name(name: &str) -> String {
    name.trim().to_lowercase().replace(' ', "-")
}

/// Whether `name` is a keyword for "the default provider", and so can't name a real one.
pub(super) fn is_reserved_provider(name: &str) -> bool {
    matches!(name, "auto" | "main")
}

/// Refuses a name for a route or an alias that no request could reach.
fn check_name(name: &str, entry: &Setting<'_>) {
    if name.is_empty() || named_model(name.to_owned()).is_none() {
        entry.fail("this name stands for the main model in a request; rename it, and to make it the default set `model` to the new name");
    } else if name.starts_with("aux:") {
        entry.fail(
            "a name that starts with `aux:` stands for a side task; rename it, or set the task under `auxiliary`",
        );
    } else if name.trim() != name || name.contains(char::is_control) {
        entry.fail("no request can name this; remove the spaces at its ends, and any control character");
    }
}

fn named_provider(setting: &Setting<'_>) -> Option<String> {
    setting.text().map(|name| provider_name(&name)).filter(|name| !is_reserved_provider(name))
}

fn named_model(name: String) -> Option<String> {
    (!matches!(name.to_lowercase().as_str(), "auto" | "default")).then_some(name)
}

fn target(section: &mut Section<'_>, model_keys: &[&'static str]) -> TargetSettings {
    let provider = named_provider(&section.get("provider"));
    let model = section.any(model_keys).text().and_then(named_model);
    let base_url = section.any(&["base_url", "api_base", "baseUrl"]);
    let api_key = section.any(&["api_key", "api", "apiKey"]);
    let endpoint = provider::endpoint(section, &base_url, &api_key);
    let info = provider::target_info(section);
    let (place, limits) = (section.setting.place(), provider::limits(&section.get("limits")));
    TargetSettings { place, provider, model, endpoint, info, limits, share: None, route: None }
}

/// A target written as one string. Resolution decides later whether it starts with a provider's name.
fn short_target(setting: &Setting<'_>, name: Option<String>) -> TargetSettings {
    TargetSettings { place: setting.place(), model: name.and_then(named_model), ..TargetSettings::default() }
}

/// Reads `model`, merged with its legacy top-level keys, and `model.aliases`.
pub(super) fn main_model(root: &mut Section<'_>) -> (TargetSettings, IndexMap<String, Alias>) {
    let mut section = root.get("model").section();
    let mut model = target(&mut section, MAIN_MODEL_KEYS);

    // Hermes Agent reads the main model's `max_tokens` as a limit too.
    model.info.max_output_tokens = model.info.max_output_tokens.or(model.info.defaults.max_tokens);

    let (provider, base_url) = (root.get("provider"), root.any(&["base_url", "api_base"]));
    let context_length = root.get("context_length");
    if provider.is_set() && !section.get("provider").is_set() {
        model.provider = named_provider(&provider);
        model.place = provider.place();
    } else {
        provider.mark_skipped();
    }
    if model.endpoint.base_url.is_some() {
        base_url.mark_skipped();
    }
    if model.info.context_length.is_some() {
        context_length.mark_skipped();
    }
    if model.place.0.is_empty() {
        model.place = base_url.place();
    }
    model.endpoint.base_url = model.endpoint.base_url.or_else(|| base_url.text());
    model.info.context_length = model.info.context_length.or_else(|| provider::tokens(&context_length));

    let (llm, agent) = (root.get("llm"), root.get("agent"));
    if model.provider.is_none() && model.endpoint.base_url.is_none() && !model.endpoint.has_key_source() {
        model = llm_form(&llm, model);
    } else if llm.is_set() {
        llm.warn("is not used, since `model` has a provider, URL or key; keep one of the two");
    }
    // Only `agent.model` is read. The other keys of `agent` belong to Hermes Agent.
    agent.mark_skipped();
    if model.model.is_none() && agent.child("model").is_set() {
        [&agent, &agent.child("model")].iter().for_each(|setting| setting.mark_read(&[]));
        model.model = agent.child("model").text().and_then(named_model);
    }

    let aliases = aliases(&section.get("aliases"));
    section.finish(Severity::Warning, unused::MODEL);
    (model, aliases)
}

/// Reads `llm: {backend, model, api_key}`. The key belongs to the backend, so either both are used or neither.
fn llm_form(llm: &Setting<'_>, main: TargetSettings) -> TargetSettings {
    if !llm.is_set() {
        return main;
    }
    let mut section = llm.section();
    let backend = named_provider(&section.get("backend"));
    let short = target(&mut section, &["model"]);
    section.finish(Severity::Warning, &[]);
    if backend.is_some() {
        llm.child("provider").mark_skipped();
    }
    if main.model.is_some() {
        llm.child("model").mark_skipped();
    }
    let Endpoint { api_mode, auth_mode, extra_headers, extra_body, .. } = &main.endpoint;
    if api_mode.is_some() || auth_mode.is_some() || !extra_headers.is_empty() || !extra_body.is_empty() {
        llm.warn(
            "replaces the `api_mode`, `auth_mode`, `extra_headers` and `extra_body` under `model`; move them here",
        );
    }
    let (provider, model) = (backend.or(short.provider), main.model.or(short.model));
    TargetSettings { provider, model, info: main.info.or(&short.info), ..short }
}

fn is_empty(target: &TargetSettings) -> bool {
    target.provider.is_none() && target.model.is_none() && target.endpoint.base_url.is_none()
}

fn share(section: &mut Section<'_>) -> Option<Share> {
    let (weight, tier) = (section.get("weight"), section.get("tier"));
    if tier.is_set() && !weight.is_set() {
        tier.fail("only targets with a `weight` share a tier; add `weight: 1`");
    }
    let tier = count(&tier, 0..=1000).unwrap_or_default();
    Some(Share { weight: count(&weight, 0..=1_000_000)?, tier, strategy: Strategy::Ordered })
}

fn chain(setting: &Setting<'_>, is_route: bool) -> Vec<TargetSettings> {
    let (severity, unused) = if is_route { (Severity::Error, &[][..]) } else { (Severity::Warning, unused::FALLBACK) };
    if let Kind::Scalar { .. } = setting.kind() {
        let targets = setting.texts().into_iter().map(|name| short_target(setting, Some(name)));
        return targets.filter(|target| !is_empty(target)).collect();
    }
    let entry = |entry: &Setting<'_>| {
        let target = if entry.is_map() {
            let mut section = entry.section();
            let share = is_route.then(|| share(&mut section)).flatten();
            let route = is_route.then(|| section.get("route").text()).flatten();
            let target = TargetSettings { share, route, ..target(&mut section, &["model"]) };
            section.finish(severity, unused);
            if target.route.is_some() && (!is_empty(&target) || target.limits.is_set()) {
                entry.fail("names a route, so it can't also have a `provider`, `model`, `base_url` or `limits`");
            }
            target
        } else {
            short_target(entry, entry.text())
        };
        if is_empty(&target) && target.route.is_none() {
            entry.report(severity, "names no `provider`, `model` or `base_url`, so it cannot be used");
            return None;
        }
        Some(target)
    };
    match setting.kind() {
        Kind::Map(map) if map.is_empty() => Vec::new(),
        _ => setting.items().iter().filter_map(entry).collect(),
    }
}

pub(super) fn fallbacks(setting: &Setting<'_>) -> Vec<TargetSettings> {
    chain(setting, false)
}

pub(super) fn routes(setting: &Setting<'_>) -> IndexMap<String, RouteSettings> {
    let entries = setting.entries().into_iter().inspect(|(name, entry)| check_name(name, entry));
    entries.map(|(name, entry)| (name.to_owned(), route(name, &entry))).collect()
}

/// A list of targets, or a map that has them under `targets`.
fn route(name: &str, setting: &Setting<'_>) -> RouteSettings {
    let name = Some(name.into());
    let route = if setting.child("targets").node.is_some() {
        let mut section = setting.section();
        let targets = chain(&section.get("targets"), true);
        let context_engine = section.get("context_engine").text().map(Into::into);
        let content_policy_fallback = section.get("content_policy_fallback").flag().unwrap_or(false);
        let strategies = [Strategy::Ordered, Strategy::Fastest, Strategy::Cheapest].map(|it| (it.name(), it));
        let strategy = section.get("strategy").choice(&strategies).unwrap_or_default();
        let (hedge, resume) = (section.get("hedge").flag().unwrap_or(false), section.get("resume").flag());
        let options = RouteOptions { name, strategy, hedge, resume, content_policy_fallback, context_engine };
        section.finish(Severity::Error, &[]);
        RouteSettings { targets, options }
    } else {
        RouteSettings { targets: chain(setting, true), options: RouteOptions { name, ..RouteOptions::default() } }
    };
    if route.targets.is_empty() {
        setting.fail("has no target; list at least one, such as `- {provider: NAME, model: NAME}`");
    }
    if !route.targets.iter().filter_map(|target| target.share).is_sorted_by_key(|share| share.tier) {
        setting.fail("its targets are tried as they are listed, so list them in the order of their `tier`");
    }
    route
}

pub(super) fn aliases(setting: &Setting<'_>) -> IndexMap<String, Alias> {
    let entries = setting.entries().into_iter().inspect(|(name, entry)| check_name(name, entry));
    entries.filter_map(|(name, entry)| Some((name.to_owned(), alias(&entry)?))).collect()
}

fn alias(setting: &Setting<'_>) -> Option<Alias> {
    let (target, route) = if setting.is_map() {
        let mut section = setting.section();
        let read = (target(&mut section, &["model"]), section.get("route").text());
        section.finish(Severity::Warning, &[]);
        read
    } else {
        (short_target(setting, setting.text()), None)
    };
    let defaults = target.info.defaults;
    match (route, is_empty(&target)) {
        (Some(route), true) => return Some(Alias::Route { place: target.place, route, defaults }),
        (None, false) => return Some(Alias::Target(Box::new(target))),
        (Some(_), false) => setting.fail("names both a route and a target; keep one"),
        (None, true) => setting.warn("names no `route`, `provider`, `model` or `base_url`, so it cannot be used"),
    }
    None
}

pub(super) fn auxiliary(setting: &Setting<'_>) -> IndexMap<String, TaskSettings> {
    let mut tasks = IndexMap::new();
    for (name, entry) in setting.entries() {
        // Hermes Agent's own settings here are scalars, so a map is a task even if it has one of their names.
        if unused::AUXILIARY.contains(&name) && !entry.is_map() {
            entry.mark_skipped();
        } else if entry.is_set() && !entry.is_map() {
            entry.warn("is ignored; a task is a map, such as `{provider: NAME, model: NAME}`");
        } else {
            tasks.insert(name.to_owned(), task(&entry, unused::TASK));
        }
    }
    tasks
}

pub(super) fn task(setting: &Setting<'_>, unused: &[&str]) -> TaskSettings {
    let mut section = setting.section();
    let chain = section.get("fallback_chain");
    let task = TaskSettings {
        target: target(&mut section, &["model"]),
        timeout: section.get("timeout").timeout(),
        fallback_chain: chain.is_set().then(|| fallbacks(&chain)),
    };
    section.finish(Severity::Warning, unused);
    task
}
