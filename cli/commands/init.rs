use std::{fmt::Write, fs, io::ErrorKind, sync::Arc};

use serde_json::json;
use waypost_config::{Config, write_private};
use waypost_providers::AutoPick;
use waypost_registry::CommandError;
use waypost_routing::{Provider, RouteQuery, Snapshot, Target};

use crate::{context::Context, output};

const MAX_SUGGESTIONS: usize = 3;

pub(crate) async fn run(context: &Context, force: bool) -> Result<(), CommandError> {
    let file = context.sources.config_file();
    let old = match fs::read(&file) {
        Ok(old) => Some(old),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(format!("cannot read {}, so it is not replaced: {error}", file.display()).into()),
    };
    if old.is_some() && !force {
        return Err(format!("{} exists already. Edit it, or replace it with --force", file.display()).into());
    }
    let snapshot = context.compile(&Config::from_yaml("", context.sources.env()?)?).await?.snapshot;
    let found = found(&snapshot).await;

    if let Some(old) = old {
        let mut copies = (1..).map(|number| file.with_added_extension(format!("{number}.bak")));
        let copy = copies.find(|copy| !copy.exists()).unwrap_or_default();
        write_private(&copy, &old)?;
        output::line(format_args!("Kept the old file as {}.", copy.display()))?;
    }
    write_private(&file, text(&found)?.as_bytes())
        .map_err(|error| format!("cannot write {}: {error}", file.display()))?;
    let (file, env_file) = (file.display(), context.sources.home.env_file());
    let advice = format!("put a key such as OPENROUTER_API_KEY in {}", env_file.display());
    Ok(output::line(match found.first() {
        Some(main) => format!("Wrote {file}, with {main} as the main model. Next: `waypost serve`."),
        None => format!("Wrote {file}. No key or local server was found: {advice}."),
    })?)
}

/// The target that `auto` resolves to now, then the default model of each other usable provider.
async fn found(snapshot: &Snapshot) -> Vec<Target> {
    let may_suggest = |provider: &&Arc<Provider>| provider.spec.auto != AutoPick::Never;
    let others = snapshot.candidates().filter(may_suggest).map(|provider| Some(&*provider.id));
    let mut found: Vec<Target> = Vec::new();
    for provider in [None].into_iter().chain(others) {
        let plan = snapshot.plan(&RouteQuery { provider, ..RouteQuery::default() }).await;
        let target = plan.ok().and_then(|plan| plan.targets.into_iter().next());
        let is_new = |new: &Target| found.iter().all(|old| old.provider.id != new.provider.id);
        found.extend(target.filter(|target| target.client().is_ok() && is_new(target)));
    }
    found
}

/// The config file's text. Fallbacks are commented out, because finding a key is not permission to spend on it.
fn text(found: &[Target]) -> Result<String, std::fmt::Error> {
    let mut text = "# Waypost's config. Changes apply as you save; `waypost check` checks them.\n\
                    # Keys come from the environment, or from the .env file in Waypost's home.\n\n\
                    # What the model `auto` means, and who serves a model that names no provider.\n"
        .to_owned();
    // A local server can give a model any name, so quote it. A JSON string is also a valid YAML string.
    let quoted = |target: &Target| json!(target.model.replace("${", "$${"));
    match found.first() {
        Some(main) => writeln!(text, "model:\n  provider: {}\n  default: {}", main.provider.id, quoted(main))?,
        None => text.push_str("# model:\n#   provider: openrouter\n#   default: anthropic/claude-sonnet-5\n"),
    }
    text.push_str("\n# Tried in order when it fails. Remove the marks to switch them on.\n# fallback_providers:\n");
    for other in found.iter().skip(1).take(MAX_SUGGESTIONS) {
        writeln!(text, "#   - {{provider: {}, model: {}}}", other.provider.id, quoted(other))?;
    }
    if found.len() < 2 {
        text.push_str("#   - {provider: ollama, model: \"qwen3:8b\"}\n");
    }
    text.push_str(
        "\n# Side tasks follow the main model unless they have their own. Clients ask for `aux:title_generation`.\n\
         # auxiliary:\n\
         #   title_generation: {provider: ollama, model: \"qwen3:8b\", timeout: 15}\n",
    );
    Ok(text)
}
