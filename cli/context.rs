//! The state that all commands share: config sources, plugins, and the gateway once it is started.

use std::{cell::OnceCell, sync::Arc};

use futures_util::future::join_all;
use tracing_appender::non_blocking::WorkerGuard;
use waypost_config::{Config, ConfigError, Env, Home, Sources, bad_usage};
use waypost_proxy::{Admin, Gateway, Runtime, Stores};
use waypost_registry::{CommandError, Plugin, Registries};
use waypost_routing::ResolveError;

use crate::{args::Global, output};

pub(crate) struct Context {
    pub(crate) sources: Sources,
    pub(crate) plugins: Vec<Box<dyn Plugin>>,
    gateway: OnceCell<Arc<Gateway>>,
    /// Held until exit, so that lines logged during shutdown are flushed.
    pub(crate) logs: OnceCell<WorkerGuard>,
}

impl Context {
    pub(crate) fn new(global: Global, plugins: Vec<Box<dyn Plugin>>) -> Result<Self, ConfigError> {
        let process_env = Env::from_process();
        let home = Home::locate(&process_env, global.profile.as_deref())?;
        let sources = Sources { home, file: global.config, process_env, flags: Vec::new() };
        Ok(Self { sources, plugins, gateway: OnceCell::new(), logs: OnceCell::new() })
    }

    pub(crate) async fn compile(&self, config: &Config) -> Result<Runtime, ConfigError> {
        Runtime::new(config, &self.plugins).await
    }

    /// Loads and compiles the config, and prints its warnings.
    pub(crate) async fn runtime(&self) -> Result<Runtime, ConfigError> {
        let runtime = self.compile(&self.sources.load()?).await?;
        runtime.warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
        Ok(runtime)
    }

    /// Opens the stores without starting any plugin process. Only the `store` section is read, so that a key can be
    /// revoked from a shell that lacks the server's other secrets.
    pub(crate) fn stores(&self) -> Result<Stores, ConfigError> {
        let config = self.sources.load_sections(|key| key == "store")?;
        Stores::open(&config, &Registries::load(&self.plugins, &config)?)
    }

    /// The audit trail names the shell's user, which is only as trustworthy as access to the database.
    pub(crate) fn admin<'a>(&self, stores: &'a Stores) -> Admin<'a> {
        let login = ["SUDO_USER", "USER", "USERNAME"].into_iter().find_map(|name| self.sources.process_env.get(name));
        Admin { actor: login.map_or("cli".to_owned(), |login| format!("cli:{login}")), stores }
    }

    pub(crate) async fn start(&self, runtime: Runtime) -> Result<Arc<Gateway>, CommandError> {
        let gateway = Gateway::start(runtime).await?;
        self.gateway.get_or_init(|| gateway.clone());
        join_all(self.plugins.iter().map(|plugin| plugin.attach(gateway.host()))).await;
        Ok(gateway)
    }

    /// Plugins stop before the ledger closes, since their last calls may still need recording.
    pub(crate) async fn stop(&self) -> Result<(), CommandError> {
        if let Some(gateway) = self.gateway.get() {
            gateway.end_sessions();
        }
        join_all(self.plugins.iter().map(|plugin| plugin.stop())).await;
        if let Some(gateway) = self.gateway.get() {
            gateway.close().await?;
        }
        Ok(())
    }
}

pub(crate) fn unresolved(error: ResolveError) -> CommandError {
    if error == ResolveError::NoProvider { error.into() } else { bad_usage(error.to_string()) }
}
