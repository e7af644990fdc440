//! Subcommands that plugins add to `waypost`.

use std::sync::Arc;

use clap::{ArgMatches, Command};
use futures_util::future::{BoxFuture, LocalBoxFuture};
use waypost_config::{Config, Sources};

use crate::Host;

/// A [`waypost_config::ConfigError`] ends the process with status 2, and any other error with 1.
pub type CommandError = Box<dyn std::error::Error + Send + Sync>;

/// Which of a command's subcommands make a change that belongs in the audit trail.
#[derive(Clone, Copy, Default)]
pub struct Audited {
    pub subcommands: &'static [&'static str],
    /// The ids of the arguments that name what is changed. No other is recorded, since it may be a secret.
    pub names: &'static [&'static str],
}

pub trait CliCommand {
    fn definition(&self) -> Command;

    fn audited(&self) -> Audited {
        Audited::default()
    }

    fn run<'a>(&'a self, args: &'a ArgMatches, host: &'a dyn CliHost) -> LocalBoxFuture<'a, Result<(), CommandError>>;
}

/// A subcommand that is known only once the config is loaded. It parses its own arguments.
pub trait DynamicCommand: Send + Sync {
    fn run(&self, arguments: Vec<String>) -> BoxFuture<'_, Result<(), CommandError>>;
}

/// The services that the `waypost` binary offers to a plugin's command.
pub trait CliHost {
    /// The home directory, and where the config comes from.
    fn sources(&self) -> &Sources;

    /// Starts the log on standard error, for a command that stays running.
    fn log(&self) -> Result<(), CommandError>;

    /// Loads the config, and starts all that a server has except its listener and its background services.
    fn host(&self) -> LocalBoxFuture<'_, Result<Arc<dyn Host>, CommandError>>;

    /// Serves a fixed config until a signal stops it. `greet` turns the base URL into the text to print.
    fn serve(&self, config: Config, greet: fn(&str) -> String) -> LocalBoxFuture<'_, Result<(), CommandError>>;
}
