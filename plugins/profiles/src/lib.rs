//! `waypost profile`: separate homes, to make, switch between, share and install.

mod alias;
mod archive;
mod bundle;
mod error;
mod export;
mod git;
mod homes;
mod install;
mod redact;
mod review;
mod settings;

use std::io::{self, Write};
use std::path::PathBuf;

use clap::{ArgMatches, Command, FromArgMatches, Subcommand};
use futures_util::future::LocalBoxFuture;
use waypost_config::{Config, ConfigError, Home, Sources};
use waypost_registry::{CliCommand, CliHost, CommandError, Plugin, Registries};

use crate::error::Error;

pub struct Profiles;

impl Plugin for Profiles {
    fn name(&self) -> &'static str {
        "profiles"
    }

    fn register(&self, _: &Config, _: &mut Registries) -> Result<(), ConfigError> {
        Ok(())
    }

    fn cli_commands(&self) -> Vec<Box<dyn CliCommand>> {
        vec![Box::new(Self)]
    }
}

#[derive(Subcommand)]
enum Action {
    /// Make an empty profile, with a port of its own
    Create { name: String },
    /// List the profiles
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Choose the profile for commands that have no -p; `default` is the home itself
    Use { name: String },
    /// Delete a profile, with its credentials and its ledger
    Delete {
        name: String,
        /// Really delete it
        #[arg(short, long)]
        yes: bool,
    },
    /// Pack a profile's config, plugins and skills, without its secrets
    Export {
        name: String,
        /// The archive to write [default: NAME.tar.gz]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Make a profile from a git URL, github.com/USER/REPO, a folder or a .tar.gz, holding back whatever could run code or leak data
    Install {
        source: String,
        /// What to call it [default: the source's own name]
        #[arg(long)]
        name: Option<String>,
        /// Hold nothing back
        #[arg(long, short_alias = 'y', alias = "yes")]
        trust: bool,
    },
    /// Enable what `install` held back
    Trust { name: String },
    /// Write a command, waypost-NAME, that stands for `waypost -p NAME`
    Alias {
        name: String,
        /// Where to put it [default: ~/.local/bin]
        #[arg(long, value_name = "FOLDER")]
        dir: Option<PathBuf>,
    },
}

impl CliCommand for Profiles {
    fn definition(&self) -> Command {
        Action::augment_subcommands(Command::new("profile"))
            .about("Keep separate homes, each with its own config, credentials, plugins and data")
            .subcommand_required(true)
            .arg_required_else_help(true)
    }

    fn run<'a>(&'a self, args: &'a ArgMatches, host: &'a dyn CliHost) -> LocalBoxFuture<'a, Result<(), CommandError>> {
        Box::pin(async {
            let report = perform(Action::from_arg_matches(args)?, host.sources()).await;
            Ok(writeln!(io::stdout(), "{}", report.map_err(Error::for_exit)?.trim_end())?)
        })
    }
}

/// Runs the action, and returns the text to print.
async fn perform(action: Action, sources: &Sources) -> Result<String, Error> {
    let (env, base) = (&sources.process_env, &Home::base(&sources.process_env)?);
    match action {
        Action::Create { name } => homes::create(base, &name),
        Action::List { json } => homes::list(base, &sources.home, json),
        Action::Use { name } => homes::choose(base, &name),
        Action::Delete { name, yes } => homes::delete(base, &name, yes).inspect(|_| alias::remove(base, env, &name)),
        Action::Export { name, output } => {
            let home = base.existing_profile(&name)?;
            export::export(&home, &name, &output.unwrap_or_else(|| format!("{name}.tar.gz").into()))
        }
        Action::Install { source, name, trust } => {
            install::install(base, env, &source, &name.unwrap_or_else(|| install::name_of(&source)), trust).await
        }
        Action::Trust { name } => install::trust(&base.existing_profile(&name)?, &name),
        Action::Alias { name, dir } => alias::write(base, env, &name, dir),
    }
}

/// A heading and its items, or nothing if there are none. Items may be untrusted, so control characters are replaced.
fn paragraph(heading: &str, items: impl IntoIterator<Item = impl ToString>) -> String {
    let line = |item: String| format!("  {}\n", item.replace(char::is_control, "?"));
    let lines: String = items.into_iter().map(|item| line(item.to_string())).collect();
    if lines.is_empty() { lines } else { format!("\n{heading}\n{lines}") }
}
