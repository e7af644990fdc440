//! `waypost import`: moving in from another product.

mod hermes;
mod litellm;

use std::path::PathBuf;

use clap::Subcommand;
use waypost_registry::CommandError;

use crate::context::Context;

#[derive(Subcommand)]
pub(crate) enum ImportCommand {
    /// Copy a Hermes Agent home's config, variables, skills and plugins into this home
    Hermes {
        /// Hermes Agent's home [default: $HERMES_HOME, else ~/.hermes]
        home: Option<PathBuf>,
    },
    /// Print a LiteLLM config as a Waypost config, and report on standard error what was left out
    Litellm { file: PathBuf },
}

pub(crate) async fn run(context: &Context, command: ImportCommand) -> Result<(), CommandError> {
    match command {
        ImportCommand::Hermes { home } => hermes::run(context, home).await,
        ImportCommand::Litellm { file } => litellm::run(&file),
    }
}
