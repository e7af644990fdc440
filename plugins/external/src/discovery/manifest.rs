//! A plugin's manifest, `plugin.yaml`.

use serde::Deserialize;
use serde_json::Value;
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
    /// These three are read loosely, since a shape that Waypost doesn't expect must not stop the plugin.
    kind: Value,
    provides_tools: Value,
    pip_dependencies: Value,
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

    pub(crate) fn pip_dependencies(&self) -> Vec<&str> {
        texts(&self.pip_dependencies)
    }

    /// Whether it says that the plugin has tools, hooks, or a provider of some kind.
    pub(crate) fn promises_something(&self) -> bool {
        let has_kind = self.kind.as_str().is_some_and(|kind| kind != "standalone");
        has_kind || !texts(&self.provides_tools).is_empty() || self.hooks().next().is_some()
    }

    pub(crate) fn hooks(&self) -> impl Iterator<Item = HookPoint> {
        let lists = [&self.provides_hooks, &self.provides_middleware, &self.hooks];
        lists.into_iter().flatten().flatten().filter_map(|name| hook_point(name))
    }
}

fn texts(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().chain([list]).filter_map(Value::as_str).collect()
}
