//! Resolves a request to a [`Plan`]. This is pure: the same snapshot and listings always give the same plan.
//!
//! This file handles the request's task, surface, headers and chain. [`model`] parses a model name, and [`levels`]
//! finds a provider for a name that includes none.

mod allow;
mod closed;
pub(crate) mod error;
pub(crate) mod levels;
mod model;
pub(crate) mod model_list;
pub(crate) mod names;
mod restrict;
pub(crate) mod snapshot;

use std::sync::Arc;

use waypost_config::RouteOptions;
use waypost_providers::{Inbound, Operation, media::Media};

use crate::plan::{Plan, Source, Target, keep_first_tier};
use crate::resolve::snapshot::{Snapshot, TargetRef, Task};
use crate::{plan::listing::Listing, plan::provider::Provider, resolve::error::ResolveError};

const MAX_NAME_BYTES: usize = 512;
const MAX_MODELS: usize = 32;

/// The parts of a request that decide where it goes.
#[derive(Clone, Copy, Default)]
pub struct RouteQuery<'a> {
    pub model: Option<&'a str>,
    /// Replaces the fallback chain.
    pub models: Option<&'a [String]>,
    pub provider: Option<&'a str>,
    pub task: Option<&'a str>,
    pub surface: Option<&'a str>,
    /// Keeps only the first target, or the first group of weighted targets.
    pub no_fallback: bool,
    /// Vectors or relevance scores from two models cannot be compared, so only a route may mix them.
    pub embeddings: bool,
    /// Whether the request is for audio, images or video, which the main model and its fallbacks can't serve.
    pub media: bool,
}

impl<'a> RouteQuery<'a> {
    pub fn of(inbound: &'a Inbound) -> Self {
        let (api, media) = (inbound.api(), inbound.api().media().is_some());
        let embeddings = api.operation() == Operation::Embeddings || api.media() == Some(Media::Rerank);
        Self { model: inbound.model(), models: inbound.models(), embeddings, media, ..Self::default() }
    }

    fn is_subagent(&self) -> bool {
        self.surface.is_some_and(|surface| surface.eq_ignore_ascii_case("subagent"))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Resolver<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) listings: &'a [(Arc<Provider>, Listing)],
}

pub(crate) enum Interrupt {
    NeedsListing(Arc<Provider>),
    Failed(ResolveError),
}

impl From<ResolveError> for Interrupt {
    fn from(error: ResolveError) -> Self {
        Self::Failed(error)
    }
}

type Step<T> = Result<T, Interrupt>;

/// The first targets of a plan, before the fallback chain is added.
struct Choice {
    source: Source,
    reason: &'static str,
    targets: Vec<Target>,
    route: Option<RouteOptions>,
}

impl Choice {
    fn one(source: Source, reason: &'static str, target: Target) -> Self {
        Self { source, reason, targets: vec![target], route: None }
    }

    fn because(self, source: Source, reason: &'static str) -> Self {
        Self { source, reason, ..self }
    }
}

pub(crate) fn is_auto(model: &str) -> bool {
    ["", "auto", "default"].iter().any(|word| word.eq_ignore_ascii_case(model))
}

impl<'a> Resolver<'a> {
    pub(crate) fn plan(self, query: &RouteQuery<'_>) -> Step<Plan> {
        let (model, models) = named_models(query)?;
        let (task, model) = match model.and_then(|model| model.strip_prefix("aux:")) {
            Some(task) => (Some(task), None),
            None => (query.task, model),
        };
        let task = task.map(|name| self.task(name)).transpose()?;
        let is_chat = !query.embeddings && !query.media;
        if !is_chat && model.is_none() && task.is_none_or(|task| task.pick.model.is_none()) {
            return Err(ResolveError::NoModel.into());
        }

        let choice = match (task, query.provider) {
            // A media or embeddings task with no model must not inherit the main model, which is for chat.
            (Some(task), _) if !is_chat && task.pick.model.is_none() => self.any_model(model)?,
            (Some(task), _) => self.for_task(task, model)?,
            (None, None) if query.is_subagent() && is_chat => self.for_subagent(model)?,
            (None, None) => self.any_model(model)?,
            (None, Some(provider)) => self.at_provider(self.snapshot.provider(provider)?, model)?,
        };
        let choice = match (task, query.provider) {
            (Some(_), Some(provider)) => choice.only_at(self.snapshot.provider(provider)?)?,
            _ => choice,
        };

        let Choice { source, reason, mut targets, route } = choice;
        let head = targets.len();
        if query.no_fallback {
            keep_first_tier(&mut targets);
        } else if let Some(models) = models {
            for model in models {
                extend(&mut targets, self.any_model(Some(model.as_str()).filter(|model| !is_auto(model))))?;
            }
        } else {
            for pick in self.fallbacks(task, query.is_subagent(), route.is_some()) {
                extend(&mut targets, self.pick(pick))?;
            }
        }
        let has_own_chain = || models.is_some() || task.is_some_and(|task| task.fallbacks.is_some());
        if (query.embeddings || (query.media && !has_own_chain())) && targets.len() > head {
            let tail = targets.split_off(head);
            let same = |target: &Target| targets.iter().any(|first| first.model == target.model);
            let tail: Vec<_> = tail.into_iter().filter(same).collect();
            targets.extend(tail);
        }
        let timeout = task.or(query.is_subagent().then_some(&self.snapshot.delegation)).and_then(|task| task.timeout);
        let task = task.map(|task| task.name.clone());
        if !self.snapshot.limits.is_empty() {
            for target in &mut targets {
                target.limits = self.snapshot.limits.get(&target.stable_id()).copied().unwrap_or_default();
            }
        }
        Ok(Plan { task, timeout, ..Plan::new(source, reason, targets, route) })
    }

    /// The targets that an entry of the config stands for. `None` if that depends on a provider's list of models.
    pub(crate) fn targets_of(self, pick: &TargetRef) -> Option<Vec<Target>> {
        self.pick(pick).ok().map(|choice| choice.targets)
    }

    fn task(self, name: &str) -> Result<&'a Task, ResolveError> {
        let tasks = &self.snapshot.tasks;
        tasks.get(&name.to_ascii_lowercase()).map(Arc::as_ref).ok_or_else(|| ResolveError::UnknownTask {
            name: name.to_owned(),
            known: tasks.keys().map(String::as_str).collect::<Vec<_>>().join(", "),
        })
    }

    fn for_task(self, task: &Task, model: Option<&str>) -> Step<Choice> {
        if !task.pick.is_blank() {
            return Ok(self.pick(&task.pick)?.because(Source::Request, "the task has its own model"));
        }
        // If no main model is configured, the caller's model is a better guess than a provider's default.
        let chosen = self.snapshot.main.model.is_some() || self.snapshot.from_env.model.is_some();
        let choice = self.any_model(model.filter(|_| !chosen))?;
        Ok(choice.because(Source::Request, "the task follows the main model"))
    }

    /// For a subagent, the config's `delegation` replaces its `model`.
    fn for_subagent(self, model: Option<&str>) -> Step<Choice> {
        let delegation = &self.snapshot.delegation.pick;
        if delegation.is_blank() {
            return self.any_model(model);
        }
        if let Some(model) = model
            && let Some(choice) = self.named_by_request(model)?
        {
            return Ok(choice);
        }
        let pick = TargetRef { model: delegation.model.clone().or(model.map(str::to_owned)), ..delegation.clone() };
        Ok(self.pick(&pick)?.because(Source::Config, "`delegation` names it"))
    }

    fn fallbacks(self, task: Option<&'a Task>, subagent: bool, is_route: bool) -> &'a [TargetRef] {
        let own = task.and_then(|task| task.fallbacks.as_deref());
        let follows_main = task.is_none_or(|task| task.pick.is_blank());
        match own {
            Some(own) => own,
            None if is_route || !follows_main => &[],
            None if subagent => self.snapshot.delegation.fallbacks.as_deref().unwrap_or_default(),
            None => &self.snapshot.fallbacks,
        }
    }
}

/// Validates and returns the request's model and chain. Without `model`, the first of `models` is used.
fn named_models<'a>(query: &RouteQuery<'a>) -> Result<(Option<&'a str>, Option<&'a [String]>), ResolveError> {
    let models = query.models.unwrap_or_default();
    if models.len() > MAX_MODELS {
        return Err(ResolveError::TooManyModels(MAX_MODELS));
    }
    let mut names =
        [query.model, query.provider, query.task].into_iter().flatten().chain(models.iter().map(String::as_str));
    if names.any(|name| name.len() > MAX_NAME_BYTES || name.contains(char::is_control)) {
        return Err(ResolveError::BadName(MAX_NAME_BYTES));
    }
    let first = query.model.into_iter().chain(models.first().map(String::as_str)).map(str::trim);
    Ok((first.into_iter().find(|model| !is_auto(model)), query.models))
}

/// Appends the targets that are new. A fallback with no provider is skipped, so that it can't fail the request.
fn extend(targets: &mut Vec<Target>, choice: Step<Choice>) -> Step<()> {
    let more = match choice {
        Ok(choice) => choice.targets,
        Err(Interrupt::Failed(ResolveError::NoProvider)) => return Ok(()),
        Err(other) => return Err(other),
    };
    for target in more {
        if !targets.iter().any(|earlier| earlier.is_same(&target)) {
            targets.push(target);
        }
    }
    Ok(())
}
