//! A plugin's manifest, `plugin.yaml`.

use serde::Deserialize;
use waypost_providers::ProviderSpec;
use waypost_registry::{HookPoint, ModelMetadata};

use crate::registration::hook_point;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Manifest {
    pub(crate) name: Option<String>,
    pub(crate) version: Option<String>,
    pub(crate) description: Option<String>,
    pub(crate) author: Option<String>,
    /// A program and its arguments, to run in the plugin's folder.
    pub(crate) command: Vec<String>,
    pub(crate) python: Option<String>,
    requires_env: Option<Vec<Variable>>,
    optional_env: Option<Vec<Variable>>,
    provides_hooks: Option<Vec<String>>,
    provides_middleware: Option<Vec<String>>,
    hooks: Option<Vec<String>>,
    pub(crate) providers: Vec<ProviderSpec>,
    pub(crate) model_metadata: ModelMetadata,
    /// Why the file cannot be used.
    #[serde(skip)]
    pub(crate) error: Option<String>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
enum Variable {
    Name(String),
    Described { name: String },
}

impl Manifest {
    pub(crate) fn parse(text: &str) -> Self {
        serde_saphyr::from_str::<Option<Self>>(text).map(Option::unwrap_or_default).unwrap_or_else(|error| {
            // A syntax error must not disable a guard, so look for the plugin's name and guards in the raw text.
            let guards = HookPoint::GUARDS.map(HookPoint::name);
            let hooks = Some(guards.into_iter().filter(|name| text.contains(name)).collect());
            let name = text.lines().find_map(|line| line.strip_prefix("name:")?.split_whitespace().next());
            let name = name.map(|name| name.trim_matches(['"', '\'']).to_owned());
            Self { name, hooks, ..Self::invalid(error.without_snippet()) }
        })
    }

    pub(crate) fn invalid(why: impl std::fmt::Display) -> Self {
        Self { error: Some(format!("its plugin.yaml cannot be used: {why}")), ..Self::default() }
    }

    /// Returns each declared environment variable's name, and whether it is required.
    pub(crate) fn variables(&self) -> impl Iterator<Item = (&str, bool)> {
        [(&self.requires_env, true), (&self.optional_env, false)].into_iter().flat_map(|(list, required)| {
            list.iter().flatten().map(move |(Variable::Name(name) | Variable::Described { name })| (&**name, required))
        })
    }

    pub(crate) fn hooks(&self) -> impl Iterator<Item = HookPoint> {
        let lists = [&self.provides_hooks, &self.provides_middleware, &self.hooks];
        lists.into_iter().flatten().flatten().filter_map(|name| hook_point(name))
    }
}
