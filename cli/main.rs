//! The `waypost` binary.

mod args;
mod commands;
mod context;
mod logging;
mod output;
mod plugins;

use std::{ffi::OsString, io, num::NonZero, process::ExitCode};

use clap::{ArgMatches, CommandFactory, FromArgMatches, error::ErrorKind};
use tokio::runtime;
use waypost_config::ConfigError;
use waypost_registry::{Audited, CommandError};

use crate::args::{Args, Command, Global, ModelCommand, ModelsCommand};
use crate::commands::{
    auth, chat, check, doctor, explain, import, init, keys, list, model, ping, search, serve, teams, tools, usage,
};
use crate::context::Context;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // On one core, the work-stealing scheduler is pure overhead.
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let mut builder =
        if cores == 1 { runtime::Builder::new_current_thread() } else { runtime::Builder::new_multi_thread() };
    let outcome = builder.enable_all().build().map_err(CommandError::from).and_then(|runtime| {
        let outcome = runtime.block_on(run());
        runtime.shutdown_background();
        outcome
    });
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    if error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    error.to_string().lines().for_each(|line| output::note(format_args!("error: {line}")));
    ExitCode::from(if error.is::<ConfigError>() { 2 } else { 1 })
}

async fn run() -> Result<(), CommandError> {
    let plugins = plugins::built_in();
    let added: Vec<_> = plugins.iter().flat_map(|plugin| plugin.cli_commands()).collect();
    let definition = Args::command().subcommands(added.iter().map(|command| command.definition()));
    let (matches, unknown) = match definition.clone().try_get_matches() {
        Err(error) if error.kind() == ErrorKind::InvalidSubcommand => {
            (definition.clone().allow_external_subcommands(true).get_matches(), Some(error))
        }
        matches => (matches.unwrap_or_else(|error| error.exit()), None),
    };
    let mut context = Context::new(Global::from_arg_matches(&matches)?, plugins)?;
    let find_added = |(name, args)| Some((added.iter().find(|it| it.definition().get_name() == name)?, args));
    let outcome = match (unknown, matches.subcommand().and_then(find_added)) {
        (Some(error), _) => run_plugin_command(&context, &matches, error).await,
        (None, Some((command, args))) => command.run(args, &context).await,
        (None, None) => dispatch(&mut context, definition, &matches).await,
    };
    if let Some((name, args)) = matches.subcommand().filter(|_| outcome.is_ok()) {
        let of_plugin = find_added((name, args)).map(|(command, _)| command.audited());
        audit(&context, name, args, if name == "auth" { auth::AUDITED } else { of_plugin.unwrap_or_default() }).await;
    }
    let stopped = context.stop().await;
    outcome.and(stopped)
}

/// Records a command that has made a change. `keys` and `teams` record their own, in more detail.
async fn audit(context: &Context, command: &str, args: &ArgMatches, Audited { subcommands, names }: Audited) {
    let Some((subcommand, args)) = args.subcommand().filter(|(name, _)| subcommands.contains(name)) else { return };
    let names: Vec<_> =
        names.iter().filter_map(|id| args.try_get_one::<String>(id).ok()?.map(String::as_str)).collect();
    if let Ok(stores) = context.stores() {
        let action = format!("{command}.{subcommand}");
        context.admin(&stores).record(&action, &names.join(" "), serde_json::json!({})).await;
    }
}

/// Runs a subcommand that is not built in, if an enabled plugin provides it. Otherwise exits with clap's error.
async fn run_plugin_command(context: &Context, matches: &ArgMatches, unknown: clap::Error) -> Result<(), CommandError> {
    let runtime = context.runtime().await?;
    let found = matches.subcommand().and_then(|(name, args)| Some((runtime.registries.cli_commands.get(name)?, args)));
    let Some((command, args)) = found.map(|(command, args)| (command.clone(), args)) else {
        context.stop().await?;
        unknown.exit()
    };
    context.start(runtime).await?;
    let arguments = args.get_many::<OsString>("").into_iter().flatten();
    command.run(arguments.map(|argument| argument.to_string_lossy().into_owned()).collect()).await
}

async fn dispatch(context: &mut Context, mut cli: clap::Command, matches: &ArgMatches) -> Result<(), CommandError> {
    match Command::from_arg_matches(matches)? {
        Command::Serve { listen } => {
            context.sources.flags.extend(listen.map(|address| ("server.listen".to_owned(), address)));
            serve::run(context).await
        }
        Command::Init { force } => init::run(context, force).await,
        Command::Import(command) => import::run(context, command).await,
        Command::Check { strict, format } => check::run(context, strict, format).await,
        Command::Explain(request) => explain::run(context, &request).await,
        Command::Doctor(format) => doctor::run(context, format).await,
        Command::Providers(format) => list::providers(context, format).await,
        Command::Models { command: Some(ModelsCommand::Update { url }), .. } => list::update_models(context, url).await,
        Command::Models { provider, format, .. } => list::models(context, provider.as_deref(), format).await,
        Command::Model(ModelCommand::Set { model, provider }) => {
            model::set_model(context, &model, provider.as_deref()).await
        }
        Command::Auth(command) => auth::run(context, command).await,
        Command::Chat(args) => chat::run(context, args).await,
        Command::Keys(command) => keys::run(context, command).await,
        Command::Tools(command) => tools::run(context, command).await,
        Command::Usage(args) => usage::run(context, args).await,
        Command::Teams(command) => teams::run(context, command).await,
        Command::Requests(args) => search::requests(context, args).await,
        Command::Audit(args) => search::audit(context, args).await,
        Command::Ping => ping::run(context),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut cli, "waypost", &mut script);
            Ok(output::line(String::from_utf8_lossy(&script).trim_end())?)
        }
    }
}
