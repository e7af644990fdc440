//! `waypost acp`: an agent for editors, over the Agent Client Protocol on standard input and output.

mod agent;
mod content;
mod editor;
mod error;
mod files;
mod instructions;
mod listing;
mod rpc;
mod servers;
mod session;
mod terminal;
mod transcript;
mod turn;

use clap::{ArgMatches, Command};
use futures_util::future::LocalBoxFuture;
use tokio::signal::unix::{SignalKind, signal};
use waypost_config::{Config, ConfigError};
use waypost_registry::{CliCommand, CliHost, CommandError, Plugin, Registries};

pub struct Acp;

impl Plugin for Acp {
    fn name(&self) -> &'static str {
        "acp"
    }

    fn register(&self, _: &Config, _: &mut Registries) -> Result<(), ConfigError> {
        Ok(())
    }

    fn cli_commands(&self) -> Vec<Box<dyn CliCommand>> {
        vec![Box::new(Self)]
    }
}

impl CliCommand for Acp {
    fn definition(&self) -> Command {
        Command::new("acp").about("Be an editor's agent, over the Agent Client Protocol on standard input and output")
    }

    fn run<'a>(&'a self, _: &'a ArgMatches, host: &'a dyn CliHost) -> LocalBoxFuture<'a, Result<(), CommandError>> {
        Box::pin(async {
            host.log()?;
            let agent = agent::Agent::new(host.host().await?);
            // Editors often stop an agent with a signal, and the ledger must still be written.
            let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
            tokio::select! {
                served = rpc::serve(&agent) => served?,
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            Ok(())
        })
    }
}
