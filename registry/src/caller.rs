//! The identity of a caller, and the context that it passes to plugins.

use std::sync::Arc;

use serde::Serialize;
use waypost_config::{Grant, TeamSettings};

#[derive(Clone, Debug, PartialEq)]
pub enum Caller {
    /// Holds the admin key, or calls from this machine while no key exists.
    Operator,
    /// Calls from another machine while no key exists.
    Anonymous,
    Key(Arc<Key>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Key {
    /// Identifies the key for spending, rate limits and the ledger.
    pub name: Arc<str>,
    /// Identifies the key's stored data. A new key that reuses a name gets a different owner.
    pub owner: Arc<str>,
    pub grant: Grant,
    /// The team that `grant` names, as it was when the request was authenticated.
    pub team: Option<Arc<Team>>,
    /// Set if the caller signed on through OIDC, and did not present a key.
    pub person: Option<Person>,
}

#[derive(Debug, PartialEq)]
pub struct Team {
    pub name: Arc<str>,
    pub settings: TeamSettings,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Person {
    pub user: Arc<str>,
    pub role: Role,
}

/// What a caller may do under `/admin`. Each role may do all that the ones before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Reads its own team's keys, usage and requests.
    Member,
    /// Reads everything but prompts.
    Viewer,
    Admin,
}

/// The end user and the tags that a request's cost is recorded under.
#[derive(Clone, Debug, Default)]
pub struct Attribution {
    pub user: Option<Arc<str>>,
    /// Sorted, and separated by commas.
    pub tags: Option<Arc<str>>,
}

impl Key {
    /// For a caller with no secret, such as a cron job. Its name is also its owner.
    pub fn new(name: &str, grant: Grant) -> Self {
        Self { name: name.into(), owner: name.into(), grant, team: None, person: None }
    }

    /// Whether its own budget, its team's or an end user's can apply to its calls.
    pub fn has_budget(&self) -> bool {
        self.grant.has_budget() || self.team.as_ref().is_some_and(|team| team.settings.has_budget())
    }

    /// Its own list of allowed models, and its team's. A target must be in each that is set.
    pub fn model_lists(&self) -> impl Iterator<Item = &[String]> {
        let of_team = self.team.as_ref().and_then(|team| team.settings.models.as_deref());
        self.grant.models.as_deref().into_iter().chain(of_team)
    }
}

impl Caller {
    pub fn name(&self) -> &str {
        match self {
            Self::Operator => "operator",
            Self::Anonymous => "anonymous",
            Self::Key(key) => &key.name,
        }
    }

    /// The id to store this caller's data under. Never use its name for that, since a name can be reused.
    pub fn owner(&self) -> &str {
        self.key().map_or(self.name(), |key| &key.owner)
    }

    pub fn key(&self) -> Option<&Key> {
        if let Self::Key(key) = self { Some(key) } else { None }
    }

    pub fn team(&self) -> Option<&Team> {
        self.key()?.team.as_deref()
    }

    pub fn person(&self) -> Option<&Person> {
        self.key()?.person.as_ref()
    }

    /// `None` for a caller that may not use `/admin` at all.
    pub fn role(&self) -> Option<Role> {
        if *self == Self::Operator { Some(Role::Admin) } else { self.person().map(|person| person.role) }
    }

    /// Whether the caller may use a tool, slash command or skill. A key may use only those that it was granted.
    pub fn may_use(&self, name: &str) -> bool {
        match self {
            Self::Operator => true,
            Self::Anonymous => false,
            Self::Key(key) => key.grant.tools.iter().any(|granted| wildmatch::WildMatch::new(granted).matches(name)),
        }
    }
}

/// The context of a call to a plugin. The plugin passes it back with any call that it makes to the host.
#[derive(Clone, Debug)]
pub struct Origin {
    pub caller: Caller,
    pub session: Option<Arc<str>>,
    /// `agent`, `subagent`, `cron`, `acp`, `mcp` and so on.
    pub surface: Option<Arc<str>>,
    /// The plugin making the call, if any. Its model calls skip its own `llm_request` hooks.
    pub plugin: Option<Arc<str>>,
    /// Set inside an `llm_request` hook. Calls from there fire no hooks, so two hooks can't recurse into each other.
    pub in_request_hook: bool,
    /// Set for a call that the operator's config adds to a request that is already admitted, such as a summary.
    pub is_side_call: bool,
    /// The `traceparent` of the enclosing span.
    pub trace: Option<Arc<str>>,
    pub attribution: Attribution,
    /// The nesting depth of tool calls.
    pub depth: u8,
}

impl Origin {
    pub fn new(caller: Caller) -> Self {
        Self {
            caller,
            session: None,
            surface: None,
            plugin: None,
            in_request_hook: false,
            is_side_call: false,
            trace: None,
            attribution: Attribution::default(),
            depth: 0,
        }
    }
}
