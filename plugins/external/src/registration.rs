//! What a plugin registers when it starts. See `docs/plugin-protocol.md` for the fields.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value};
use waypost_providers::ProviderSpec;
use waypost_registry::{HookPoint, ModelMetadata};

/// A plugin's answer to `initialize`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Registration {
    pub(crate) tools: Vec<ToolSpec>,
    pub(crate) hooks: Vec<String>,
    pub(crate) commands: Vec<CommandSpec>,
    pub(crate) cli_commands: Vec<CommandSpec>,
    pub(crate) skills: Vec<SkillSpec>,
    pub(crate) auxiliary_tasks: Vec<TaskSpec>,
    pub(crate) providers: Vec<ProviderSpec>,
    pub(crate) request_preparers: Vec<String>,
    pub(crate) model_metadata: ModelMetadata,
    pub(crate) auth_providers: Vec<String>,
    pub(crate) credential_sources: Vec<CredentialSourceSpec>,
    pub(crate) transports: Vec<String>,
    pub(crate) platform_adapters: Vec<String>,
    pub(crate) chat_platforms: Vec<String>,
    pub(crate) terminal_backends: Vec<String>,
    pub(crate) memory_providers: Vec<String>,
    pub(crate) media_providers: Vec<MediaProviderSpec>,
    pub(crate) context_engines: Vec<String>,
    pub(crate) warnings: Vec<String>,
}

impl Registration {
    pub(crate) fn hook_points(&self) -> impl Iterator<Item = HookPoint> {
        self.hooks.iter().filter_map(|name| hook_point(name))
    }
}

#[derive(Deserialize)]
pub(crate) struct ToolSpec {
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) description: String,
    #[serde(default)]
    pub(crate) parameters: Map<String, Value>,
}

#[derive(Clone, Deserialize)]
pub(crate) struct CommandSpec {
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) description: String,
    #[serde(default)]
    pub(crate) arguments: String,
}

#[derive(Deserialize)]
pub(crate) struct CredentialSourceSpec {
    pub(crate) name: String,
    pub(crate) provider: String,
}

#[derive(Deserialize)]
pub(crate) struct MediaProviderSpec {
    pub(crate) name: String,
    pub(crate) kind: String,
    /// A second name, which is the only one if `name` is taken.
    pub(crate) alias: Option<String>,
    pub(crate) default_model: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct SkillSpec {
    pub(crate) name: String,
    pub(crate) path: PathBuf,
    #[serde(default)]
    pub(crate) description: String,
}

#[derive(Deserialize)]
pub(crate) struct TaskSpec {
    pub(crate) name: String,
    pub(crate) timeout: Option<f64>,
}

pub(crate) fn hook_point(name: &str) -> Option<HookPoint> {
    HookPoint::deserialize(Value::from(name)).ok()
}
