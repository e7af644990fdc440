//! The `waypost plugins` command.

mod install;
mod list;
mod source;
mod venv;

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use clap::{ArgMatches, Command, arg};
use futures_util::future::LocalBoxFuture;
use waypost_config::{Config, bad_usage, nearest, set_plugin_enabled};
use waypost_registry::{CliCommand, CliHost, CommandError};

use self::install::InstallOptions;
use crate::discovery::{self, Discovered, HERMES_PACKAGE};
use crate::{config::Settings, loader::Loader};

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
                .arg(arg!(<SOURCE> "USER/REPO[/SUBDIR] on GitHub, a git URL[#SUBDIR], or a folder"))
                .arg(arg!(--name <NAME> "Install it under this name"))
                .arg(arg!(--venv "Install its Python dependencies in a private environment, without asking"))
                .arg(arg!(--enable "Enable it too")),
            named("venv", "Install a plugin's Python dependencies in a private environment")
                .arg(arg!([PACKAGE]... "More packages to install there")),
            named("update", "Fetch a plugin again from where it was installed"),
            named("remove", "Disable a plugin, and delete its folder from the home"),
            named("enable", "Add a plugin to plugins.enabled"),
            named("disable", "Take a plugin out of plugins.enabled"),
            named("new", "Write a small Python plugin in the home, to start from"),
        ])
    }

    fn run<'a>(&'a self, args: &'a ArgMatches, host: &'a dyn CliHost) -> LocalBoxFuture<'a, Result<(), CommandError>> {
        Box::pin(async move {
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
                "install" => {
                    let (enable, venv) = (args.get_flag("enable"), args.get_flag("venv"));
                    install::install(&ctx, text("SOURCE"), InstallOptions { name: args.get_one("name"), enable, venv })
                        .await
                }
                "venv" => {
                    let packages = args.get_many("PACKAGE").into_iter().flatten().cloned().collect();
                    venv::create(&ctx, text("NAME"), packages).await
                }
                "update" => install::update(&ctx, text("NAME")).await,
                "remove" => install::remove(&ctx, text("NAME")),
                "new" => install::create(&ctx, text("NAME")),
                _ => ctx.enable_or_disable(text("NAME"), command == "enable"),
            }
        })
    }
}

/// The loaded config and the discovered plugins.
struct CliContext<'a> {
    host: &'a dyn CliHost,
    config: Config,
    settings: Settings,
    found: Vec<Discovered>,
    bundled: &'a [&'static str],
}

impl CliContext<'_> {
    fn find(&self, name: &str) -> Result<&Discovered, CommandError> {
        self.found.iter().find(|found| found.is_called(name)).ok_or_else(|| {
            bad_usage(match nearest(name, self.found.iter().map(|found| &*found.name)) {
                _ if self.bundled.contains(&name) => format!("{name} is built in; only a cargo feature changes that"),
                Some(close) => format!("there is no plugin `{name}`; did you mean `{close}`?"),
                None => format!("there is no plugin `{name}`; a plugin is a folder with a plugin.yaml, and `waypost plugins list` shows them"),
            })
        })
    }

    fn check_new_name(&self, name: &str) -> Result<(), CommandError> {
        if !is_plain_name(name) || name.len() > 64 {
            let advice = "use up to 64 letters, digits, `-`, `_` and `.`";
            return Err(bad_usage(format!("{name:?} cannot name a plugin; {advice}")));
        }
        let folder = discovery::plugins_folder(&self.config.home).join(name);
        let is_taken = self.find(name).is_ok_and(|found| found.source != HERMES_PACKAGE);
        if is_taken || self.bundled.contains(&name) || folder.symlink_metadata().is_ok() {
            return Err(
                format!("there is already a plugin `{name}`; update it, remove it, or choose another name").into()
            );
        }
        Ok(())
    }

    fn enable_or_disable(&self, name: &str, on: bool) -> Result<(), CommandError> {
        match self.find(name) {
            Ok(found) => self.set_enabled(found, on),
            // A plugin that is no longer installed can still be disabled.
            Err(_) if !on && self.settings.enabled().any(|it| it == name) => self.set_name_enabled(name, false),
            Err(error) => self.set_enabled(&Discovered::by_dotted_path(name).ok_or(error)?, on),
        }
    }

    fn set_enabled(&self, found: &Discovered, on: bool) -> Result<(), CommandError> {
        let is_listed = |name: &&str| self.settings.is_disabled(name) || self.settings.enabled().any(|it| it == *name);
        for other in found.names().filter(|name| *name != found.name).filter(is_listed) {
            set_plugin_enabled(&self.host.sources().config_file(), other, on)?;
        }
        self.set_name_enabled(&found.name, on)
    }

    fn set_name_enabled(&self, name: &str, on: bool) -> Result<(), CommandError> {
        set_plugin_enabled(&self.host.sources().config_file(), name, on)?;
        print_line(&format!("{name} is {}.", if on { "enabled" } else { "disabled" }))
    }

    fn choose(&self) -> Result<(), CommandError> {
        let was_on = |found: &Discovered| found.is_enabled(&self.settings);
        let line = |found: &Discovered| format!("{}  {}", found.name, summary(found)).replace(char::is_control, " ");
        let chosen = dialoguer::MultiSelect::new()
            .with_prompt("Space switches a plugin, Enter saves, Esc leaves")
            .items_checked(self.found.iter().map(|found| (line(found), was_on(found))))
            .report(false)
            .interact_opt()?;
        let Some(chosen) = chosen else { return Ok(()) };
        let mut changed = self.found.iter().enumerate().filter(|(at, found)| chosen.contains(at) != was_on(found));
        changed.try_for_each(|(_, found)| self.set_enabled(found, !was_on(found)))
    }
}

/// Prints a line without control characters, since plugins supply some of the text and could send escape sequences.
fn print_line(text: &str) -> Result<(), CommandError> {
    Ok(writeln!(io::stdout(), "{}", text.replace(|c: char| c.is_control() && c != '\n', ""))?)
}

fn summary(found: &Discovered) -> String {
    let text = found.manifest.error.as_ref().or(found.manifest.description.as_ref());
    format!("{:.80}", text.and_then(|text| text.lines().next()).unwrap_or_default())
}

fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}
