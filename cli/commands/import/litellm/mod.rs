//! Converts a LiteLLM config. Each step takes the settings that it carries over, and whatever remains is reported.

mod deployment;
mod report;
mod routes;
mod source;
mod vendors;

use std::path::Path;

use waypost_config::{ConfigError, Document, bad_usage};
use waypost_registry::CommandError;

use self::report::Report;
use self::source::{Source, number, plain};
use crate::output;

const MAX_CACHE_SECONDS: f64 = 365.0 * 86_400.0;
const MAX_RETRIES: f64 = 10.0;

pub(super) fn run(file: &Path) -> Result<(), CommandError> {
    let mut report = Report::default();
    let config = convert(read(file)?, &mut report);
    if config.get("routes").or(config.get("model_aliases")).is_none() {
        report
            .change("model_list", "no model was carried over; models that LiteLLM keeps in its database are not read");
    }
    report.change(
        "prices",
        "a key with a budget needs them; run `waypost models update`, and set `cost` for any other model",
    );
    output::line(config.to_string().trim_end())?;
    output::note(report);
    Ok(())
}

/// Reads the file, with those that it includes.
fn read(file: &Path) -> Result<Source, CommandError> {
    let read = |file: &Path| match file.is_file() {
        true => Ok(Source::new(String::new(), Document::read(file).map_err(ConfigError::from)?)),
        false => Err(bad_usage(format!("{} is not a file", file.display()))),
    };
    let mut root = read(file)?;
    for name in root.list("include").iter().filter_map(Document::as_text) {
        root.include(read(&file.with_file_name(name))?);
    }
    let is_litellm =
        ["model_list", "litellm_settings", "router_settings", "general_settings"].iter().any(|key| root.has(key));
    let other = || bad_usage(format!("{} has no `model_list`, so it is not a LiteLLM config", file.display()));
    if is_litellm { Ok(root) } else { Err(other()) }
}

fn convert(mut root: Source, report: &mut Report) -> Document {
    let mut config = Document::Map(Default::default());
    let [mut router, mut litellm, mut general] =
        ["router_settings", "litellm_settings", "general_settings"].map(|key| root.section(key));
    let mut variables = root.section("environment_variables");
    if let Some(key) = general.take("master_key").or_else(|| variables.take("LITELLM_MASTER_KEY")) {
        *config.entry("server").entry("admin_key") = key;
    } else {
        let advice = "the file has none, so callers need NO key; if LITELLM_MASTER_KEY held it, set `server.admin_key`";
        report.leave_out_protection("general_settings.master_key", advice);
    }

    let deployments = deployment::read_all(&mut root, &variables, &mut config, report);
    routes::write(deployments, [&mut router, &mut litellm], &mut config, report);
    reliability([&mut router, &mut litellm], &mut config, report);

    if general.flag("store_prompts_in_spend_logs") {
        *config.entry("ledger").entry("prompts") = plain(true);
    }
    let mut cache = litellm.section("cache_params");
    // Waypost's cache is on for every request or for none. If it is left off, `cache` is reported.
    let is_partial = cache.has("supported_call_types")
        || cache.rest.get("mode").and_then(Document::as_text).is_some_and(|mode| mode != "default_on");
    if !is_partial && litellm.flag("cache") {
        *config.entry("cache").entry("enabled") = plain(true);
        if let Some(seconds) = cache.take("ttl").as_ref().and_then(number).filter(|seconds| *seconds > 0.0) {
            *config.entry("cache").entry("ttl") = plain(seconds.min(MAX_CACHE_SECONDS));
        }
    }
    for name in variables.rest.keys() {
        report.change(&variables.path_of(name), "if the config refers to it, set it in Waypost's environment or .env");
    }
    [cache, router, litellm, general, root].into_iter().for_each(|rest| report.leave_out(rest));
    config
}

/// LiteLLM takes these from either section, and `router_settings` wins.
fn reliability(mut sections: [&mut Source; 2], config: &mut Document, report: &mut Report) {
    let mut take = |keys: &[&str]| {
        let found = sections
            .iter_mut()
            .flat_map(|section| keys.iter().filter_map(|key| section.number(key)).collect::<Vec<_>>());
        found.collect::<Vec<_>>().first().copied()
    };
    if let Some(retries) = take(&["num_retries"]) {
        *config.entry("routing").entry("retries") = plain(retries.clamp(0.0, MAX_RETRIES).round());
        report.change("num_retries", "it counts for each target, and not for the whole group");
    }
    if let Some(failures) = take(&["allowed_fails"]) {
        *config.entry("routing").entry("breaker_failures") = plain(failures.clamp(0.0, 999.0).round() + 1.0);
    }
    if let Some(seconds) = take(&["cooldown_time"]).filter(|seconds| *seconds > 0.0) {
        *config.entry("routing").entry("breaker_cooldown") = plain(seconds);
    }
    let (timeout, stream_timeout) = (take(&["timeout", "request_timeout"]), take(&["stream_timeout"]));
    if let Some(seconds) = stream_timeout.or(timeout).filter(|seconds| *seconds > 0.0) {
        *config.entry("routing").entry("first_token_timeout") = plain(seconds);
    }
    if let (Some(seconds), Some(Document::Map(_))) = (timeout.filter(|it| *it > 0.0), config.get("providers"))
        && let Document::Map(providers) = config.entry("providers")
    {
        for entry in providers.values_mut().filter(|entry| entry.get("request_timeout_seconds").is_none()) {
            *entry.entry("request_timeout_seconds") = plain(seconds);
        }
    }
    if let Document::Map(sections) = config {
        if let Some(Document::Map(providers)) = sections.get_mut("providers") {
            providers.retain(|_, entry| entry.has_children());
        }
        sections.retain(|_, section| section.has_children());
    }
}
