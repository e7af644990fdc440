//! The typed registries, and the traits that plugins implement and call.
//!
//! The registries are filled afresh for each config, so a reload and a start take the same path. What must outlive a
//! reload, such as a cached token, belongs to the [`Plugin`] value.

mod alert;
mod caller;
mod command;
mod context;
mod hooks;
mod host;
mod identity;
mod memory;
mod platform;
mod pool;
mod route;
mod service;
pub mod store;
mod summary;
mod table;
mod terminal;
mod tools;
mod transport;

use std::{sync::Arc, time::Duration};

pub use alert::{Alert, AlertListener};
pub use caller::{Attribution, Caller, Key, Origin, Person, Role, Team};
pub use command::{Audited, CliCommand, CliHost, CommandError, DynamicCommand};
pub use context::{ContextEngine, Summary};
use futures_util::{FutureExt, future::BoxFuture};
pub use hooks::{Hook, HookArguments, HookEntry, HookPoint};
pub use host::{Completed, Completion, Host, TurnEvent};
pub use identity::Identity;
use indexmap::IndexMap;
pub use memory::{Memory, MemoryError, MemoryFuture, MemorySettings, Note};
pub use platform::{Attachment, ChatMessage, ChatPlatform, PlatformAdapter, PlatformFuture, Received, Undelivered};
pub use pool::{CredentialSource, Found, KeySource, Pooled, PooledSecret};
pub use route::{Route, RouteBody};
pub use service::Service;
pub use summary::{SummaryError, summarise};
pub use table::Registry;
pub use terminal::{Mount, Script, ScriptOutput, TerminalBackend, TerminalError};
pub use tools::{Skill, SlashCommand, Tool, ToolConnector, ToolOutput, ToolProvider, ToolServer};
pub use transport::{CONVERSATION, Call, Reply, Transport, TransportBuilder, TransportOptions};
use waypost_config::{Config, ConfigError, ModelInfo, Place, Problem};
use waypost_providers::media::{Media, MediaCodec};
use waypost_providers::{Dialect, ProviderSpec};

pub trait Plugin: Send + Sync {
    fn name(&self) -> &'static str;

    /// The top-level sections of the config that only this plugin knows.
    fn sections(&self) -> &'static [&'static str] {
        &[]
    }

    /// The variables that hold its providers' keys. Other plugins' processes don't get them without a grant.
    fn key_variables(&self) -> &'static [&'static str] {
        &[]
    }

    /// Async setup before `register`, such as starting a process. It must enforce its own timeout. Commands that need
    /// only the stores skip it.
    fn prepare<'a>(&'a self, _config: &'a Config) -> BoxFuture<'a, ()> {
        async {}.boxed()
    }

    /// Adds this plugin's entries, after checking its own section of the config.
    fn register(&self, config: &Config, registries: &mut Registries) -> Result<(), ConfigError>;

    /// Called after every plugin has registered, for entries and checks that depend on the others' entries.
    fn after_registration(&self, _config: &Config, _registries: &mut Registries) -> Result<(), ConfigError> {
        Ok(())
    }

    /// Called once, when the host exists. Commands that only read the config never call it. Startup waits for this, so
    /// it must be brief.
    fn attach(&self, _host: Arc<dyn Host>) -> BoxFuture<'_, ()> {
        async {}.boxed()
    }

    /// Called once, before the process exits. It must enforce its own timeout.
    fn stop(&self) -> BoxFuture<'_, ()> {
        async {}.boxed()
    }

    /// Subcommands of `waypost`. They are not in a registry, because they are needed before any config is loaded.
    fn cli_commands(&self) -> Vec<Box<dyn CliCommand>> {
        Vec::new()
    }
}

/// Declares [`Registries`] and the methods that must cover all of its fields, so that each registry is listed once.
macro_rules! registries {
    ($($(#[$doc:meta])* $name:ident: $entry:ty,)*) => {
        #[derive(Default)]
        pub struct Registries {
            $($(#[$doc])* pub $name: Registry<$entry>,)*
            /// Problems that the plugins found, and that don't stop the server.
            pub warnings: Vec<Problem>,
        }

        impl Registries {
            /// Records `plugin` as the source of the entries that are added next.
            pub fn set_current_plugin(&mut self, plugin: &str) {
                let plugin: Arc<str> = plugin.into();
                $(self.$name.registering = plugin.clone();)*
            }

            /// Each registry's name, with the name and the plugin of each of its entries.
            pub fn list(&self) -> Vec<(&'static str, Vec<(&str, &str)>)> {
                vec![$((stringify!($name), self.$name.sources().collect()),)*]
            }
        }
    };
}

registries! {
    /// By provider id.
    providers: ProviderSpec,
    /// By `api_mode`.
    dialects: Arc<dyn Dialect>,
    /// By URL scheme.
    transport_builders: Arc<dyn TransportBuilder>,
    /// By `auth_mode`.
    auth_providers: Arc<dyn Identity>,
    /// By source, in the order in which their credentials join a pool.
    credential_pools: Arc<dyn CredentialSource>,
    /// By source. Each overrides the provider catalog and earlier sources.
    model_metadata: ModelMetadata,
    tts: Arc<dyn MediaCodec>,
    transcription: Arc<dyn MediaCodec>,
    image_gen: Arc<dyn MediaCodec>,
    video_gen: Arc<dyn MediaCodec>,
    rerank: Arc<dyn MediaCodec>,
    moderation: Arc<dyn MediaCodec>,
    /// By the name that a route gives as its `context_engine`.
    context_engines: Arc<dyn ContextEngine>,
    auxiliary_tasks: AuxiliaryTask,
    /// By URL scheme. With no URL set, the home's own database is opened as `file:PATH`.
    databases: store::Opener<dyn store::Database>,
    /// By URL scheme.
    coordinators: store::Opener<dyn store::Coordinator>,
    tool_providers: Arc<dyn ToolProvider>,
    /// By the name that `terminal.backend` gives. The chosen one serves the `terminal` entry of `tool_providers`.
    terminal_backends: Arc<dyn TerminalBackend>,
    /// By protocol.
    tool_connectors: Arc<dyn ToolConnector>,
    /// In the order in which they run.
    hooks: HookEntry,
    /// Slash commands, by name without the slash.
    commands: Arc<dyn SlashCommand>,
    /// Subcommands of `waypost`, tried only if no built-in command has the name.
    cli_commands: Arc<dyn DynamicCommand>,
    /// By `plugin:name`.
    skills: Skill,
    /// By path, such as `/mcp`.
    routes: Arc<dyn Route>,
    /// By the name that the operator gave the destination.
    platform_adapters: Arc<dyn PlatformAdapter>,
    /// By the name under `platforms`. Only those that the operator has enabled.
    chat_platforms: Arc<dyn ChatPlatform>,
    alert_listeners: Arc<dyn AlertListener>,
    /// By the name that `memory.provider` gives.
    memory: Arc<dyn Memory>,
    services: Arc<dyn Service>,
}

impl Registries {
    /// Runs each plugin in turn. Where two register one name, the later wins.
    pub fn load(plugins: &[Box<dyn Plugin>], config: &Config) -> Result<Self, ConfigError> {
        let mut registries = Self::default();
        for plugin in plugins {
            registries.set_current_plugin(plugin.name());
            plugin.register(config, &mut registries)?;
        }
        for plugin in plugins {
            registries.set_current_plugin(plugin.name());
            plugin.after_registration(config, &mut registries)?;
        }
        Ok(registries)
    }

    pub fn media(&self, media: Media) -> &MediaRegistry {
        match media {
            Media::Speech => &self.tts,
            Media::Transcription | Media::Translation => &self.transcription,
            Media::Image | Media::ImageEdit => &self.image_gen,
            Media::Video | Media::VideoStatus | Media::VideoContent => &self.video_gen,
            Media::Rerank => &self.rerank,
            Media::Moderation => &self.moderation,
        }
    }

    /// The plugin's route that serves a path, which may be below the route's own.
    pub fn route_for(&self, path: &str) -> Option<&Arc<dyn Route>> {
        let covers = |root: &str| path.strip_prefix(root).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        self.routes.iter().find(|(root, _)| covers(root)).map(|(_, route)| route)
    }
}

/// Reads a provider's data file that a plugin embeds.
pub fn embedded_provider(yaml: &str) -> Result<ProviderSpec, Problem> {
    ProviderSpec::from_yaml(yaml).map_err(|error| Problem { place: Place::default(), message: error.to_string() })
}

/// Keyed by a provider's id, or by an `api_mode` to cover every provider that uses it.
pub type MediaRegistry = Registry<Arc<dyn MediaCodec>>;

/// What is known of models, by provider id and then by model.
pub type ModelMetadata = IndexMap<String, IndexMap<String, ModelInfo>>;

/// A side task that callers may name even when the config does not.
#[derive(Clone, Debug)]
pub struct AuxiliaryTask {
    pub aliases: &'static [&'static str],
    pub timeout: Duration,
}
