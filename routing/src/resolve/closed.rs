//! `routing.closed_model_list`: callers may name only what the operator named.

use waypost_config::nearest;

use crate::resolve::{RouteQuery, error::ResolveError, is_auto, snapshot::Snapshot};

impl Snapshot {
    /// Whether `name` is a route, an alias, a task or the main model.
    pub fn is_listed(&self, name: &str) -> bool {
        let main = self.main.model.as_deref().or(self.from_env.model.as_deref());
        self.named.contains_key(name)
            || self.patterns.iter().any(|(pattern, _)| pattern.matches(name))
            || main.is_some_and(|main| main == name || is_auto(name))
            || name.strip_prefix("aux:").is_some_and(|task| main.is_some() || self.has_model_for(task))
    }

    /// Fails if the request names any model that is not [listed](Self::is_listed).
    pub fn check_listed(&self, query: &RouteQuery<'_>) -> Result<(), ResolveError> {
        let chain = query.models.unwrap_or_default().iter().map(String::as_str);
        let has_other_source = query.task.is_some_and(|task| self.has_model_for(task));
        let first = query.model.map(str::trim).filter(|model| !is_auto(model));
        let first = first.or(chain.clone().next()).or((!has_other_source).then_some("auto"));
        // With a provider named, any name but a route's or an exact alias's would be sent to it as it is.
        let is_allowed =
            |name: &str| if query.provider.is_some() { self.named.contains_key(name) } else { self.is_listed(name) };
        // In `models`, `aux:` is part of an ordinary model's name.
        let in_chain = chain.clone().find(|name| name.starts_with("aux:") || !is_allowed(name));
        let Some(name) = first.filter(|name| !is_allowed(name)).or(in_chain) else { return Ok(()) };
        let hint = match nearest(name, self.named.keys().map(String::as_str).chain(self.main.model.as_deref())) {
            _ if query.provider.is_some() && self.is_listed(name) => "Leave out x-waypost-provider.".to_owned(),
            Some(meant) => format!("Did you mean `{meant}`?"),
            None => "GET /v1/models lists those that are.".to_owned(),
        };
        Err(ResolveError::NotListed { name: format!("{name:.200}"), hint })
    }
}
