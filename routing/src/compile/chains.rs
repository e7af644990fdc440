//! Compiles the config's targets: the main model, fallbacks, routes, aliases and tasks.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use indexmap::IndexMap;
use waypost_config::{Alias, ModelInfo, Place, TargetSettings, TaskSettings, nearest};
use waypost_providers::{Api, ModelRules};
use wildmatch::WildMatch;

use crate::resolve::snapshot::{Named, TargetRef, Task};
use crate::{compile::Compiler, compile::providers::is_blank, plan::provider::Provider};

const PROVIDER_VARIABLES: [&str; 2] = ["WAYPOST_PROVIDER", "HERMES_INFERENCE_PROVIDER"];
const MODEL_VARIABLES: [&str; 2] = ["WAYPOST_MODEL", "HERMES_INFERENCE_MODEL"];

impl Compiler<'_> {
    /// Compiles `model`. Its provider settings replace that provider's everywhere else in the config too.
    pub(super) fn main(&mut self) -> TargetRef {
        let entry = &self.config.settings.model;
        let mut pick = self.required(entry);
        if let Some(provider) = pick.provider.take() {
            let mut settings = provider.settings.clone();
            match &entry.model {
                Some(model) => {
                    let info = settings.models.entry(model.clone()).or_default();
                    *info = entry.info.clone().or(info);
                }
                None => settings.info = entry.info.clone().or(&settings.info),
            }
            let provider = self.provider(provider.spec.clone(), settings);
            self.names.add(&provider.id, &provider.id);
            self.providers.insert(provider.id.clone(), provider.clone());
            self.main_id = Some(provider.id.clone());
            pick.provider = Some(provider);
        }
        pick
    }

    pub(super) fn env_target(&mut self) -> TargetRef {
        let env = &self.config.env;
        let first = |names: [&'static str; 2]| {
            let (name, value) = names.into_iter().find_map(|name| Some((name, env.get(name)?)))?;
            (!crate::resolve::is_auto(value)).then(|| (name, value.to_owned()))
        };
        let (variable, provider) = first(PROVIDER_VARIABLES).unzip();
        let entry = TargetSettings {
            place: Place(variable.unwrap_or_default().to_owned()),
            provider,
            model: first(MODEL_VARIABLES).map(|(_, model)| model),
            ..TargetSettings::default()
        };
        // If the config names a provider, the variable is unused, so a bad value must not stop startup.
        if self.config.settings.model.provider.is_some() { self.pick(&entry) } else { self.required(&entry) }
    }

    pub(super) fn chain(&mut self, entries: &[TargetSettings]) -> Vec<TargetRef> {
        entries.iter().for_each(|entry| self.warn_of_model_typo(entry));
        entries.iter().map(|entry| self.pick(entry)).collect()
    }

    /// Any text is a valid model name, so a typo in a fallback would otherwise go unnoticed until an outage.
    fn warn_of_model_typo(&mut self, entry: &TargetSettings) {
        let is_bare = entry.provider.is_none() && is_blank(&entry.endpoint);
        let Some(model) =
            entry.model.as_deref().filter(|model| is_bare && !self.config.settings.is_route_or_alias(model))
        else {
            return;
        };
        let meant = match model.split_once(':') {
            None => self.names.id(model).map(|id| format!("{id}:MODEL")),
            // `llama3:8b` is a model and its tag.
            Some((head, _)) if self.names.id(head).is_some() || head.contains(char::is_numeric) => None,
            Some((head, tail)) => nearest(head, self.providers.keys().map(|id| &**id)).map(|id| format!("{id}:{tail}")),
        };
        if let Some(meant) = meant {
            let message = format!("`{model}` is read as a model of the main provider; did you mean `{meant}`?");
            self.warn(&entry.place, message);
        }
    }

    pub(super) fn warn_of_grant_typos(&mut self) {
        let settings = &self.config.settings;
        for (name, key) in &settings.keys {
            for typo in key.grant.likely_typos(settings) {
                self.warn(&Place(format!("keys.{name}")), typo);
            }
        }
        for (name, team) in &settings.teams {
            for typo in team.likely_typos(settings) {
                self.warn(&Place(format!("teams.{name}")), typo);
            }
        }
    }

    /// Only a warning, because the plugin that provides the engine may be down.
    fn warn_of_unknown_engine(&mut self, route: &str, engine: &str) {
        let engines = &self.registries.context_engines;
        if engines.get(engine).is_none() {
            let known = engines.names().collect::<Vec<_>>().join(", ");
            let message =
                format!("no context engine is called `{engine}`; name one of [{known}], or enable its plugin");
            self.warn(&Place(format!("routes.{route}")), message);
        }
    }

    pub(super) fn named(&mut self) -> (IndexMap<String, Named>, Vec<(WildMatch, Named)>) {
        let settings = &self.config.settings;
        let mut named = IndexMap::new();
        for (name, route) in &settings.routes {
            route.options.context_engine.iter().for_each(|engine| self.warn_of_unknown_engine(name, engine));
            let picks = self.route(name, route).into();
            named.insert(name.clone(), Named::Route(picks, route.options.clone()));
        }
        let mut patterns = Vec::new();
        for (name, alias) in &settings.model_aliases {
            let (place, meaning) = match alias {
                Alias::Target(entry) => (&entry.place, Named::Alias(Box::new(self.concrete(entry)))),
                Alias::Route { place, route, defaults } => match named.get(route) {
                    Some(Named::Route(picks, options)) if settings.routes.contains_key(route) => {
                        let mut picks = picks.to_vec();
                        picks.iter_mut().for_each(|pick| pick.info.defaults = defaults.or(pick.info.defaults));
                        (place, Named::Route(picks.into(), options.clone()))
                    }
                    _ => {
                        let hint = nearest(route, settings.routes.keys().map(String::as_str))
                            .map_or("add it under `routes`".to_owned(), |known| format!("did you mean `{known}`?"));
                        self.error(place, format!("no route is called `{route}`; {hint}"));
                        continue;
                    }
                },
            };
            if name.contains(['*', '?']) {
                patterns.push((WildMatch::new(name), meaning));
            } else if named.insert(name.clone(), meaning).is_some() {
                self.error(place, format!("`{name}` is both a route and an alias; rename one"));
            }
        }
        patterns.sort_by_key(|(pattern, _)| Reverse(pattern.pattern_chars().iter().filter(|&&c| c != '*').count()));
        (named, patterns)
    }

    /// Returns the tasks, keyed by each lower-case name and alias.
    pub(super) fn tasks(&mut self) -> IndexMap<String, Arc<Task>> {
        let configured = &self.config.settings.auxiliary;
        let find = |name: &str| configured.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, task)| task);
        let mut tasks = IndexMap::new();
        self.warn_of_duplicate_tasks();
        for (name, known) in self.registries.auxiliary_tasks.iter() {
            let names = || [name].into_iter().chain(known.aliases.iter().copied());
            let settings = names().find_map(find).cloned().unwrap_or_default();
            let task = Arc::new(self.task(name, &settings, Some(known.timeout)));
            tasks.extend(names().map(|name| (name.to_owned(), task.clone())));
        }
        for (name, settings) in configured {
            let name = name.to_ascii_lowercase();
            if !tasks.contains_key(&name) {
                let task = Arc::new(self.task(&name, settings, None));
                tasks.insert(name, task);
            }
        }
        tasks
    }

    /// Warns of two entries that name the same task, since only one takes effect.
    fn warn_of_duplicate_tasks(&mut self) {
        let (mut seen, known) = (IndexMap::new(), &self.registries.auxiliary_tasks);
        for name in self.config.settings.auxiliary.keys() {
            let lower = name.to_ascii_lowercase();
            let task = known.iter().find(|(_, task)| task.aliases.contains(&&*lower)).map(|(task, _)| task.to_owned());
            if let Some(other) = seen.insert(task.unwrap_or(lower), name) {
                let message = format!("is the same task as auxiliary.{other}, so one has no effect; keep one");
                self.warn(&Place(format!("auxiliary.{name}")), message);
            }
        }
    }

    pub(super) fn task(&mut self, name: &str, settings: &TaskSettings, timeout: Option<Duration>) -> Task {
        Task {
            name: name.into(),
            pick: self.pick(&settings.target),
            timeout: settings.timeout.or(timeout),
            fallbacks: settings.fallback_chain.as_deref().map(|entries| self.chain(entries)),
        }
    }

    /// Compiles an entry of a route or an alias. It can't default to the main model, which may itself be that route.
    pub(super) fn concrete(&mut self, entry: &TargetSettings) -> TargetRef {
        let pick = self.pick(entry);
        if pick.is_blank() {
            self.error(&entry.place, "this entry names no target; give it a provider and a model".to_owned());
        }
        pick
    }

    /// Compiles an entry whose provider must exist, because requests would otherwise go where the operator didn't mean.
    fn required(&mut self, entry: &TargetSettings) -> TargetRef {
        if let Some(name) = entry.provider.as_deref().filter(|name| self.names.id(name).is_none()) {
            self.error(&entry.place, self.names.unknown(name));
            return TargetRef::default();
        }
        self.pick(entry)
    }

    fn pick(&mut self, entry: &TargetSettings) -> TargetRef {
        let provider = match self.provider_of(entry) {
            Ok(None) if !is_blank(&entry.endpoint) => self.main_provider_with(entry),
            Ok(provider) => provider,
            Err(name) => Some(self.missing(name)),
        };
        let prefix =
            || entry.model.as_deref()?.split_once(':').and_then(|(name, _)| self.providers.get(self.names.id(name)?));
        if let Some(failure) = provider.as_ref().or_else(prefix).and_then(|provider| provider.client.as_ref().err()) {
            self.warn(&entry.place, format!("this target can never answer: {failure}"));
        }
        self.warn_of_unknown_family(&entry.place, &entry.info, provider.as_deref());
        let pick = TargetRef { provider, model: entry.model.clone(), info: entry.info.clone(), share: entry.share };
        if entry.limits.is_set() {
            self.limited.push((entry.place.clone(), pick.clone(), entry.limits));
        }
        pick
    }

    /// A plugin's dialect may know families of its own, so only the others are checked.
    pub(super) fn warn_of_unknown_family(&mut self, place: &Place, info: &ModelInfo, provider: Option<&Provider>) {
        let mode = provider.and_then(|provider| provider.client.as_ref().ok()).map(|client| client.main_api_mode());
        let is_built_in = |mode| Api::DIALECTS.iter().any(|api| api.api_mode() == mode);
        if let Some(family) = info.family.as_ref().filter(|_| mode.is_none_or(is_built_in))
            && !ModelRules::of(family, info).is_known()
        {
            let hint = "give the model's own name, such as claude-opus-5 or gpt-5.5";
            self.warn(place, format!("`family: {family}` is no known family, so no family's rules apply; {hint}"));
        }
    }

    /// An entry that sets a key or body fields but no provider applies them to the main provider.
    fn main_provider_with(&mut self, entry: &TargetSettings) -> Option<Arc<Provider>> {
        let Some(provider) = self.main_id.as_deref().map(str::to_owned) else {
            self.warn(&entry.place, "these endpoint settings are ignored; add `provider` or `base_url`".to_owned());
            return None;
        };
        self.provider_of(&TargetSettings { provider: Some(provider), ..entry.clone() }).ok().flatten()
    }
}
