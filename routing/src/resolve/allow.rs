//! Checks targets against a key's allowed models. It goes by where a request would be sent, not by how it is spelled.

use wildmatch::WildMatch;

use crate::resolve::{RouteQuery, is_auto};
use crate::{plan::Target, resolve::snapshot::Snapshot};

impl Snapshot {
    /// A name covers a target if it matches its `model` or `provider:model`, or if a request for that name goes there.
    /// A route, a task and `auto` cover their whole chains; any other name does not cover its fallbacks.
    pub async fn allows(&self, names: &[String], asked: &RouteQuery<'_>, targets: &[Target]) -> Vec<bool> {
        let matches_name = |target: &Target| {
            let full = target.to_string();
            let names_provider = |name: &str| name.split_once(':').is_some_and(|(head, _)| self.find(head).is_some());
            names.iter().any(|name| {
                (name.contains(':') && matches(name, &full)) || (matches(name, &target.model) && !names_provider(name))
            })
        };
        let mut allowed: Vec<bool> = targets.iter().map(matches_name).collect();

        let task = asked.task.map(|task| format!("aux:{task}"));
        let asked = task.as_deref().or(asked.model.map(str::trim));
        let asked = asked.filter(|asked| names.iter().any(|name| self.names(name, asked)));
        for name in asked.into_iter().chain(names.iter().map(String::as_str).filter(|name| !name.contains('*'))) {
            if !allowed.contains(&false) {
                break;
            }
            let is_chain = is_auto(name) || name.starts_with("aux:");
            let query = RouteQuery { model: Some(name), models: (!is_chain).then_some(&[]), ..RouteQuery::default() };
            let Ok(plan) = self.plan(&query).await else { continue };
            for (target, allowed) in targets.iter().zip(&mut allowed) {
                *allowed |= plan.targets.iter().any(|covered| covered.is_same(target));
            }
        }
        allowed
    }

    /// Whether `name` matches `asked`. A model pattern such as `claude-*` must not match the provider `claude-cli`.
    fn names(&self, name: &str, asked: &str) -> bool {
        let head = asked.split([':', '/']).next().unwrap_or(asked);
        let is_special = is_auto(head) || head == "aux" || self.find(head).is_some();
        matches(name, asked) && (!is_special || name == asked || name.contains([':', '/']))
    }
}

fn matches(name: &str, text: &str) -> bool {
    name == text || (name.contains('*') && WildMatch::new(name).matches(text))
}
