//! Installs a plugin's Python dependencies in a virtual environment of its own.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use waypost_config::{bad_usage, write_private};
use waypost_registry::{CommandError, store::unix_millis};

use super::{CliContext, print_line};
use crate::config::entry::Entry;
use crate::discovery::Discovered;
use crate::python::{self, Venv};

/// `waypost plugins venv`
pub(super) async fn create(ctx: &CliContext<'_>, name: &str, extra: Vec<String>) -> Result<(), CommandError> {
    let found = ctx.find(name)?;
    if Entry::read(&ctx.config, &found.name)?.python.is_some() {
        let setting = format!("plugins.entries.{}.python", found.name);
        return Err(bad_usage(format!("{setting} names its interpreter; remove that, or install the packages there")));
    }
    let requirements = [missing(ctx, found).await?, extra].concat();
    install(ctx, found, &requirements).await
}

/// After an install or an update. Installing a package runs its code, so this needs `--venv` or a yes.
pub(super) async fn offer(ctx: &CliContext<'_>, found: &Discovered, is_wanted: bool) -> Result<(), CommandError> {
    if !found.is_python() {
        return Ok(());
    }
    let requirements = match missing(ctx, found).await {
        Ok(requirements) if requirements.is_empty() => return Ok(()),
        Ok(requirements) => requirements,
        Err(error) if is_wanted => return Err(error),
        Err(error) => return print_line(&format!("Its dependencies were not checked: {error}")),
    };
    print_line(&format!("It uses these Python packages: {}", requirements.join(", ")))?;
    let can_ask = io::stdin().is_terminal() && io::stderr().is_terminal();
    let question = dialoguer::Confirm::new().with_prompt("Install them in a private environment?").default(false);
    if is_wanted || (can_ask && question.interact()?) {
        return install(ctx, found, &requirements).await;
    }
    print_line(&format!("To install them in a private environment: waypost plugins venv {}", found.name))
}

/// Returns the plugin's requirements, or none if its interpreter has them all.
async fn missing(ctx: &CliContext<'_>, found: &Discovered) -> Result<Vec<String>, CommandError> {
    let Some(folder) = found.folder() else { return Ok(Vec::new()) };
    let python = Venv::of(&ctx.config, &found.name).python(&ctx.config).unwrap_or_else(|| base_python(ctx));
    let mut command = python::script(&ctx.config, &python, python::DEPENDENCIES, &[]);
    let output = command.arg("list").arg(folder).args(found.manifest.pip_dependencies()).output().await;
    let output = output.map_err(|error| cannot_run(&python, &error))?;
    if !output.status.success() {
        let errors = String::from_utf8_lossy(&output.stderr);
        return Err(format!("its requirements cannot be read: {}", errors.lines().last().unwrap_or_default()).into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).lines().map(str::to_owned).collect())
}

async fn install(ctx: &CliContext<'_>, found: &Discovered, requirements: &[String]) -> Result<(), CommandError> {
    let (venv, python) = (Venv::of(&ctx.config, &found.name), base_python(ctx));
    let pip_settings: Vec<_> =
        ctx.config.env.iter().map(|(name, _)| name).filter(|it| it.starts_with("PIP_")).collect();
    let mut command = python::script(&ctx.config, &python, python::DEPENDENCIES, &pip_settings);
    let status = command.arg("install").arg(&venv.0).args(requirements).status().await;
    if !status.map_err(|error| cannot_run(&python, &error))?.success() {
        let retry = format!("waypost plugins venv {}", found.name);
        return Err(format!("the packages were not installed, for the reason above; correct it, then: {retry}").into());
    }
    write_private(&venv.marker(), unix_millis().to_string().as_bytes())?;
    print_line(&format!("{} now runs in {}.", found.name, venv.0.display()))
}

/// A manifest's `python` is not used here, since it could name a program in a plugin that is not enabled.
fn base_python(ctx: &CliContext<'_>) -> PathBuf {
    ctx.config.env.path(ctx.settings.python())
}

fn cannot_run(python: &Path, error: &io::Error) -> String {
    format!("cannot run {}: {error}. Install Python, or set plugins.python", python.display())
}
