//! The `waypost plugins` command.

mod context;
mod install;
mod list;
mod new;

use std::{
    io::{self, IsTerminal},
    sync::Arc,
};

use clap::{ArgMatches, Command, arg};
use futures_util::{FutureExt, future::LocalBoxFuture};
use waypost_registry::{CliCommand, CliHost, CommandError};

use self::context::CliContext;
use crate::{config::settings::Settings, discovery, loader::Loader};

pub(crate) struct PluginsCommand {
    pub(crate) bundled: Vec<&'static str>,
    pub(crate) loader: Arc<Loader>,
}

impl CliCommand for PluginsCommand {
    fn definition(&self) -> Command {
        let named = |name, about| Command::new(name).about(about).arg(arg!(<NAME> "The plugin's name"));
        Command::new("plugins").about("Manage plugins; alone, choose which are enabled").subcommands([
            Command::new("list")
                .about("List the plugins, and start the enabled ones to see that they work")
                .arg(arg!(--json "Print JSON")),
            Command::new("install")
                .about("Put a plugin in the home; none of its code runs until it is enabled")
                .arg(arg!(<SOURCE> "USER/REPO on GitHub, a git URL, or a folder"))
                .arg(arg!(--enable "Enable it too")),
            named("update", "Fetch a plugin again from where it was installed"),
            named("remove", "Disable a plugin, and delete its folder from the home"),
            named("enable", "Add a plugin to plugins.enabled"),
            named("disable", "Take a plugin out of plugins.enabled"),
            named("new", "Write a small Python plugin in the home, to start from"),
        ])
    }

    fn run<'a>(&'a self, args: &'a ArgMatches, host: &'a dyn CliHost) -> LocalBoxFuture<'a, Result<(), CommandError>> {
        async move {
            let config = host.sources().load()?;
            let settings = Settings::read(&config)?;
            let found = discovery::all(&config, &settings).await;
            let ctx = CliContext { host, config, settings, found, bundled: &self.bundled };
            let Some((command, args)) = args.subcommand() else {
                let can_ask = io::stdin().is_terminal() && io::stderr().is_terminal() && !ctx.found.is_empty();
                return if can_ask { ctx.choose() } else { list::print(&ctx, &self.loader, false).await };
            };
            let text = |name| args.get_one::<String>(name).map_or("", String::as_str);
            match command {
                "list" => list::print(&ctx, &self.loader, args.get_flag("json")).await,
                "install" => install::install(&ctx, text("SOURCE"), args.get_flag("enable")).await,
                "update" => install::update(&ctx, text("NAME")).await,
                "remove" => install::remove(&ctx, text("NAME")),
                "new" => new::write(&ctx, text("NAME")),
                _ => ctx.enable_or_disable(text("NAME"), command == "enable"),
            }
        }
        .boxed_local()
    }
}
