//! The state and helpers that the `waypost plugins` subcommands share.

use std::io::{self, Write};

use waypost_config::{Config, bad_usage, nearest, set_plugin_enabled};
use waypost_registry::{CliHost, CommandError};

use crate::{
    config::settings::Settings,
    discovery::{self, Discovered},
};

/// The loaded config and the discovered plugins.
pub(super) struct CliContext<'a> {
    pub(super) host: &'a dyn CliHost,
    pub(super) config: Config,
    pub(super) settings: Settings,
    pub(super) found: Vec<Discovered>,
    pub(super) bundled: &'a [&'static str],
}

impl CliContext<'_> {
    pub(super) fn find(&self, name: &str) -> Result<&Discovered, CommandError> {
        self.found.iter().find(|found| found.is_called(name)).ok_or_else(|| {
            bad_usage(match nearest(name, self.found.iter().map(|found| &*found.name)) {
                _ if self.bundled.contains(&name) => format!("{name} is built in; only a cargo feature changes that"),
                Some(close) => format!("there is no plugin `{name}`; did you mean `{close}`?"),
                None => format!("there is no plugin `{name}`; `waypost plugins list` shows those that there are"),
            })
        })
    }

    pub(super) fn check_new_name(&self, name: &str) -> Result<(), CommandError> {
        if !is_plain_name(name) || name.len() > 64 {
            let advice = "use up to 64 letters, digits, `-`, `_` and `.`";
            return Err(bad_usage(format!("{name:?} cannot name a plugin; {advice}")));
        }
        let folder = discovery::plugins_folder(&self.config.home).join(name);
        if self.find(name).is_ok() || self.bundled.contains(&name) || folder.symlink_metadata().is_ok() {
            return Err(format!("there is already a plugin `{name}`; update it, or remove it first").into());
        }
        Ok(())
    }

    pub(super) fn enable_or_disable(&self, name: &str, on: bool) -> Result<(), CommandError> {
        match self.find(name) {
            Ok(found) => self.set_enabled(found, on),
            // A plugin that is no longer installed can still be disabled.
            Err(_) if !on && self.settings.enabled().any(|it| it == name) => self.set_name_enabled(name, false),
            Err(error) => self.set_enabled(&Discovered::by_dotted_path(name).ok_or(error)?, on),
        }
    }

    pub(super) fn set_enabled(&self, found: &Discovered, on: bool) -> Result<(), CommandError> {
        let is_listed = |name: &&str| self.settings.is_disabled(name) || self.settings.enabled().any(|it| it == *name);
        for other in found.names().filter(|name| *name != found.name).filter(is_listed) {
            set_plugin_enabled(&self.host.sources().config_file(), other, on)?;
        }
        self.set_name_enabled(&found.name, on)
    }

    pub(super) fn set_name_enabled(&self, name: &str, on: bool) -> Result<(), CommandError> {
        set_plugin_enabled(&self.host.sources().config_file(), name, on)?;
        print_line(&format!("{name} is {}.", if on { "enabled" } else { "disabled" }))
    }

    pub(super) fn choose(&self) -> Result<(), CommandError> {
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
pub(super) fn print_line(text: &str) -> Result<(), CommandError> {
    Ok(writeln!(io::stdout(), "{}", text.replace(|c: char| c.is_control() && c != '\n', ""))?)
}

pub(super) fn summary(found: &Discovered) -> String {
    let text = found.manifest.error.as_ref().or(found.manifest.description.as_ref());
    format!("{:.80}", text.and_then(|text| text.lines().next()).unwrap_or_default())
}

pub(super) fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}
