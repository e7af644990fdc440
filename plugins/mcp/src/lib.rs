//! MCP in both directions: the tools of `mcp_servers` join the registry, and `/mcp` serves the registry.

mod endpoint;
mod error;
mod login;
mod names;
mod oauth;
mod process;
mod readers;
mod remote;
mod server;
mod session;
mod settings;
mod sse;

use std::io::{self, Write};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use rmcp::model::Implementation;
use waypost_config::{Config, ConfigError, Env};
use waypost_registry::{CliCommand, Host, Plugin, Registries, ToolConnector, ToolProvider, ToolServer};

pub use crate::settings::{Description, Filter, Location, OAuth, Program, Remote};
use crate::{server::Server, settings::Section};

#[derive(Default)]
pub struct Mcp(Mutex<State>);

#[derive(Default)]
struct State {
    attached: bool,
    start_wait: Duration,
    /// Weak, because the registries own the servers: a server stops when the last config that has it is dropped.
    servers: Vec<Weak<Server>>,
    /// Keeps a reload's new servers alive between `prepare` and `register`.
    prepared: Vec<Arc<Server>>,
}

impl State {
    fn live(&self) -> Vec<Arc<Server>> {
        self.servers.iter().filter_map(Weak::upgrade).collect()
    }

    /// The section's servers. A running server whose description has not changed is reused.
    fn adopt(&mut self, section: Section, env: &Env) -> Vec<Arc<Server>> {
        let live = self.live();
        self.start_wait = section.start_wait;
        self.servers.retain(|server| server.strong_count() > 0);
        let adopt = |description| {
            live.iter().find(|server| *server.description() == description).cloned().unwrap_or_else(|| {
                let server = Arc::new(Server::new(description, env));
                self.servers.push(Arc::downgrade(&server));
                server
            })
        };
        section.servers.into_iter().map(adopt).collect()
    }
}

async fn start(servers: &[Arc<Server>], wait: Duration) {
    let outcomes = join_all(servers.iter().map(|server| server.start(wait))).await;
    // A CLI command has no logger, but its user still needs to know why tools are missing.
    if !tracing::dispatcher::has_been_set() {
        for error in outcomes.into_iter().filter_map(Result::err) {
            writeln!(io::stderr(), "warning: {error}").ok();
        }
    }
}

impl Plugin for Mcp {
    fn name(&self) -> &'static str {
        "mcp"
    }

    fn prepare<'a>(&'a self, config: &'a Config) -> BoxFuture<'a, ()> {
        Box::pin(async {
            if self.0.lock().attached
                && let Ok(section) = Section::read(config, &mut Vec::new())
            {
                let wait = section.start_wait;
                let servers = self.0.lock().adopt(section, &config.env);
                start(&servers, wait).await;
                self.0.lock().prepared = servers;
            }
        })
    }

    fn register(&self, config: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        let section = Section::read(config, &mut registries.warnings)?;
        let mut state = self.0.lock();
        for server in state.adopt(section, &config.env) {
            registries.tool_providers.add(format!("mcp-{}", server.description().name), server);
        }
        state.prepared.clear();
        registries.tool_connectors.add("mcp", Arc::new(Connector(config.env.clone())));
        registries.routes.add(endpoint::PATH, Arc::new(endpoint::Endpoint));
        Ok(())
    }

    fn cli_commands(&self) -> Vec<Box<dyn CliCommand>> {
        vec![Box::new(login::McpCommand)]
    }

    fn attach(&self, _: Arc<dyn Host>) -> BoxFuture<'_, ()> {
        let mut state = self.0.lock();
        state.attached = true;
        let (servers, wait) = (state.live(), state.start_wait);
        async move { start(&servers, wait).await }.boxed()
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        let servers = self.0.lock().live();
        async move { _ = join_all(servers.iter().map(|server| server.stop())).await }.boxed()
    }
}

struct Connector(Env);

impl ToolConnector for Connector {
    fn connect(&self, servers: Vec<(String, ToolServer)>) -> BoxFuture<'_, Vec<Arc<dyn ToolProvider>>> {
        let (names, servers): (Vec<_>, Vec<_>) = servers.into_iter().unzip();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let describe = |(name, server): (&&str, _)| {
            let location = match server {
                ToolServer::Program { command, args, env, cwd } => {
                    Location::Program(Program { command, args, env: env.into_iter().collect(), cwd: Some(cwd) })
                }
                ToolServer::Remote { url, headers, is_sse } => {
                    Location::Remote(Remote { url, headers, verify_tls: true, ca_file: None, is_sse, oauth: None })
                }
            };
            Description { prefix: names::prefix(name, &names), ..Description::new(name, location) }
        };
        let servers: Vec<_> =
            names.iter().zip(servers).map(describe).map(|it| Arc::new(Server::new(it, &self.0))).collect();
        Box::pin(async move {
            start(&servers, settings::START_WAIT).await;
            servers.into_iter().map(|server| server as Arc<dyn ToolProvider>).collect()
        })
    }
}

fn identity() -> Implementation {
    Implementation::new("waypost", env!("CARGO_PKG_VERSION"))
}
