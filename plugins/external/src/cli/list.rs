use comfy_table::{Table, presets};
use serde_json::{Value, json};
use waypost_registry::CommandError;

use super::{CliContext, print_line, summary};
use crate::{discovery::Discovered, error::place_of, loader::Loader, remote::has_entries};

/// Prints the list of plugins. Their warnings are printed to standard error when the host starts.
pub(super) async fn print(ctx: &CliContext<'_>, loader: &Loader, as_json: bool) -> Result<(), CommandError> {
    let registries = ctx.host.host().await?.registries();
    let loaded = loader.loaded()?;
    let describe = |found: &Discovered| {
        let enabled = loaded.plugins.iter().find(|plugin| plugin.found.name == found.name);
        let warnings = registries.warnings.iter().filter(|warning| warning.place == place_of(&found.name));
        let warnings: Vec<_> = warnings.map(|warning| &warning.message).collect();
        let status = match enabled.map(|plugin| (plugin.failure(), &plugin.process)) {
            None => "disabled",
            Some((Some(_), _)) => "failed",
            // Each warning about a plugin says that something was left out, or withheld from it.
            Some(_) if !warnings.is_empty() && has_entries(&registries, &found.name) => "partial",
            Some(_) if !warnings.is_empty() => "inactive",
            Some((None, Some(_))) => "running",
            Some((None, None)) => "enabled",
        };
        let providers = &registries.providers;
        let own_providers = providers.names().filter(|id| providers.plugin_of(id).is_some_and(|it| **it == found.name));
        let subcommands = &registries.cli_commands;
        let is_own = |name: &&str| subcommands.plugin_of(name).is_some_and(|plugin| **plugin == found.name);
        json!({
            "name": found.name, "status": status, "source": found.source, "version": found.manifest.version,
            "description": summary(found), "folder": found.folder().map(|folder| folder.to_string_lossy()),
            "installed": found.installed(&ctx.config),
            "subcommands": subcommands.names().filter(is_own).collect::<Vec<_>>(),
            "providers": own_providers.collect::<Vec<_>>(), "warnings": warnings,
        })
    };
    let bundled = ctx.bundled.iter().map(|name| json!({"name": name, "status": "enabled", "source": "bundled"}));
    let missing = loaded.missing.iter().map(|plugin| json!({"name": plugin.name, "status": "missing"}));
    let plugins: Vec<_> = bundled.chain(ctx.found.iter().map(describe)).chain(missing).collect();
    if as_json {
        return print_line(&format!("{:#}", Value::from(plugins)));
    }
    let (columns, mut table) = (["name", "status", "source", "version", "description"], Table::new());
    table.load_style(presets::NOTHING).set_header(columns.map(str::to_uppercase));
    table.add_rows(plugins.iter().map(|plugin| columns.map(|column| plugin[column].as_str().unwrap_or_default())));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    print_line(&table.trim_fmt())
}
