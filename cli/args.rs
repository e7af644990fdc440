//! The command-line arguments. The doc comments below are the `--help` text.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::commands::{auth::AuthCommand, import::ImportCommand, keys::KeysCommand, tools::ToolsCommand, usage::Usage};
use crate::commands::{search, teams::TeamsCommand};

#[derive(Parser)]
#[command(name = "waypost", version, about)]
pub(crate) struct Args {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Args)]
pub(crate) struct Global {
    /// The config file [default: config.yaml in $WAYPOST_HOME, else in ~/.waypost]
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// Use profiles/NAME in the home as the home
    #[arg(short, long, global = true, value_name = "NAME")]
    pub(crate) profile: Option<String>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run the proxy; it needs no config file
    Serve {
        /// The address to serve on [default: 127.0.0.1:4100]
        #[arg(long, value_name = "ADDR")]
        listen: Option<String>,
    },
    /// Write a short config from the keys and local servers found
    Init {
        /// Replace an existing file, keeping a copy beside it
        #[arg(long)]
        force: bool,
    },
    /// Move in from Hermes Agent or LiteLLM
    #[command(subcommand)]
    Import(ImportCommand),
    /// Check the config, without calling anything
    Check {
        /// Fail on warnings too
        #[arg(long)]
        strict: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Show where a model's requests would go and why, without calling a model
    Explain(Explain),
    /// Send a small request to every target of every chain, and say how to fix each failure
    Doctor(Format),
    /// List the providers, and which of them are set up
    Providers(Format),
    /// List the names that a client can send as its model
    #[command(args_conflicts_with_subcommands = true)]
    Models {
        #[command(subcommand)]
        command: Option<ModelsCommand>,
        /// Only this provider's
        #[arg(long)]
        provider: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Change the main model
    #[command(subcommand)]
    Model(ModelCommand),
    /// Manage the providers' keys and logins
    #[command(subcommand)]
    Auth(AuthCommand),
    /// Send one prompt, with fallbacks, without a server
    Chat(Chat),
    /// Issue, list and revoke the keys that callers authenticate with
    #[command(subcommand)]
    Keys(KeysCommand),
    /// Create and list the teams whose keys share limits and a budget
    #[command(subcommand)]
    Teams(TeamsCommand),
    /// List and call the tools that plugins and MCP servers provide
    #[command(subcommand)]
    Tools(ToolsCommand),
    /// Report requests, tokens and cost
    Usage(Usage),
    /// Find requests in the ledger, or show one
    Requests(search::Requests),
    /// Show who changed keys, teams and the config
    Audit(search::Audit),
    /// Check that a server answers at server.listen
    Ping,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub(crate) enum ModelCommand {
    /// Set the main model in the config file, keeping its comments
    Set {
        /// A model, provider:model, a route or an alias
        model: String,
        #[arg(long)]
        provider: Option<String>,
    },
}

#[derive(Subcommand)]
pub(crate) enum ModelsCommand {
    /// Fetch every model's limits, abilities and prices from models.dev into the home
    Update {
        /// Where the catalogue is
        #[arg(long, default_value = "https://models.dev/api.json")]
        url: url::Url,
    },
}

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Format {
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Explain {
    /// What a client would send as its model
    #[arg(default_value = "auto")]
    pub(crate) model: String,
    /// As the x-waypost-provider header
    #[arg(long)]
    pub(crate) provider: Option<String>,
    /// As the x-waypost-task header
    #[arg(long)]
    pub(crate) task: Option<String>,
    /// As the x-waypost-surface header
    #[arg(long)]
    pub(crate) surface: Option<String>,
    #[command(flatten)]
    pub(crate) format: Format,
}

#[derive(clap::Args)]
pub(crate) struct Chat {
    /// The prompt, or - to read it from standard input
    pub(crate) prompt: String,
    #[arg(long)]
    pub(crate) provider: Option<String>,
    /// A model, provider:model, a route, an alias or aux:TASK
    #[arg(short, long)]
    pub(crate) model: Option<String>,
    /// Registry tools that the model may call, by name or pattern
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub(crate) tools: Vec<String>,
    #[command(flatten)]
    pub(crate) format: Format,
}
