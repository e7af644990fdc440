//! The `providers` section: endpoints, credentials and model metadata.

use std::path::PathBuf;

use indexmap::IndexMap;

use super::{provider_name, server::count, target::is_reserved_provider, unused};
use crate::env::{is_variable_name, real_secret};
use crate::reader::{Section, Setting, Severity};
use crate::{CapacityLimits, DataPolicy};
use crate::{Cost, EFFORTS, Endpoint, ModelInfo, OAuth, Place, PoolStrategy, ProviderSettings, RequestDefaults};

/// Reads `providers`, then the entries of the legacy `custom_providers` list whose names are not taken.
pub(super) fn providers(named: &Setting<'_>, listed: &Setting<'_>) -> IndexMap<String, ProviderSettings> {
    let mut providers = IndexMap::new();
    for (name, entry) in named.entries() {
        check_name(&provider_name(name), &entry);
        if let Some(first) = providers.insert(provider_name(name), provider(&entry)) {
            entry.fail(format_args!("is the same name as the provider at {}; rename one", first.place.0));
        }
    }
    for entry in listed.items() {
        let Some(name) = entry.child("name").text().map(|name| provider_name(&name)) else {
            entry.warn("has no `name`, so it cannot be used");
            continue;
        };
        entry.child("name").mark_read(&[]);
        check_name(&name, &entry);
        if let Some(first) = providers.get(&name) {
            entry.warn(format_args!("is ignored: the provider at {} has the same name", first.place.0));
        } else {
            providers.insert(name, provider(&entry));
        }
    }
    providers
}

fn check_name(name: &str, entry: &Setting<'_>) {
    let name = name.strip_prefix("custom:").unwrap_or(name);
    if name.is_empty() || is_reserved_provider(name) {
        entry.fail(
            "a target that names the provider `auto` or `main`, or none, means the main model's; rename this one",
        );
    } else if name == "aux" {
        entry.warn("`aux:MODEL` in a request means a side task, and not this provider; rename it");
    }
}

fn provider(setting: &Setting<'_>) -> ProviderSettings {
    let mut section = setting.section();
    if section.get("enabled").flag() == Some(false) {
        // The other keys are not read, so their variables need not be set.
        return ProviderSettings { place: setting.place(), disabled: true, ..ProviderSettings::default() };
    }
    let base_url = section.any(&["base_url", "url", "api", "api_base", "baseUrl"]);
    let api_key = section.any(&["api_key", "apiKey"]);
    let provider = ProviderSettings {
        place: setting.place(),
        disabled: false,
        endpoint: endpoint(&mut section, &base_url, &api_key),
        default_model: section.any(&["default_model", "model", "defaultModel"]).text(),
        models: models(&section.get("models")),
        info: model_info(&mut section),
        quirks: section.get("quirks").json_object(),
        discover_models: section.get("discover_models").flag(),
        request_timeout: section.get("request_timeout_seconds").timeout(),
        idle_timeout: section.get("stale_timeout_seconds").timeout(),
        ssl_ca_cert: path(&section.get("ssl_ca_cert")),
        ssl_verify: section.get("ssl_verify").flag(),
        oauth: OAuth::read(&section.get("oauth")),
        limits: limits(&section.get("limits")),
        data_policy: DataPolicy {
            zdr: section.get("zdr").flag(),
            collects_data: section.get("data_collection").choice(&[("allow", true), ("deny", false)]),
        },
        takes_provider_routing: section.get("takes_provider_routing").flag(),
        ignores_saved_credentials: false,
    };
    section.finish(Severity::Warning, unused::PROVIDER);
    provider
}

pub(super) fn limits(setting: &Setting<'_>) -> CapacityLimits {
    if setting.is_set() && !setting.is_map() {
        setting.fail("expected a map, such as `{concurrency: 8, rpm: 600, tpm: 200000}`");
        return CapacityLimits::default();
    }
    let mut section = setting.section();
    let [concurrency, rpm, tpm] = ["concurrency", "rpm", "tpm"].map(|key| count(&section.get(key), 1..=1_000_000_000));
    section.finish(Severity::Error, &[]);
    CapacityLimits { concurrency, rpm, tpm }
}

pub(super) fn strategies(setting: &Setting<'_>) -> IndexMap<String, (Place, PoolStrategy)> {
    let strategy = |(name, entry): (&str, Setting<'_>)| {
        let strategy = entry.choice(&[
            ("fill_first", PoolStrategy::FillFirst),
            ("round_robin", PoolStrategy::RoundRobin),
            ("least_used", PoolStrategy::LeastUsed),
            ("random", PoolStrategy::Random),
        ])?;
        Some((provider_name(name), (entry.place(), strategy)))
    };
    setting.entries().into_iter().filter_map(strategy).collect()
}

/// The caller looks up `base_url` and `api_key`, because `api` means the URL in a provider but the key in a target.
pub(super) fn endpoint(section: &mut Section<'_>, base_url: &Setting<'_>, api_key: &Setting<'_>) -> Endpoint {
    let keys = api_key.text().into_iter().chain(section.get("api_keys").texts());
    let headers = [section.get("default_headers"), section.get("extra_headers")];
    let header = |(name, value): (&str, Setting<'_>)| Some((name.to_owned(), value.text()?.into()));
    let (key_cmd, key_cmd_env) = (section.get("key_cmd"), section.get("key_cmd_env"));
    if !key_cmd.is_set() {
        key_cmd_env.mark_skipped();
    }
    Endpoint {
        base_url: base_url.text(),
        api_mode: section.any(&["api_mode", "transport", "apiMode"]).text().map(|mode| mode.to_lowercase()),
        api_keys: keys.filter_map(|key| real_secret(&key)).collect(),
        // Later messages quote this variable's name, so reject a secret that was pasted here by mistake.
        key_env: section
            .any(&["key_env", "api_key_env", "keyEnv", "apiKeyEnv"])
            .parse("a variable's name, such as LAB_API_KEY; a key itself goes in `api_key`", |name| {
                is_variable_name(name).then(|| name.to_owned())
            }),
        key_cmd: key_cmd.text().map(Into::into),
        key_cmd_env: key_cmd_env.texts(),
        key_file: path(&section.get("key_file")),
        auth_mode: section.get("auth_mode").text().map(|mode| mode.to_lowercase()).filter(|mode| mode != "api_key"),
        extra_headers: headers.iter().flat_map(Setting::entries).filter_map(header).collect(),
        extra_body: section.get("extra_body").json_object(),
    }
}

/// Resolves a relative path against the config file's folder, so that it does not depend on the working directory.
pub(super) fn path(setting: &Setting<'_>) -> Option<PathBuf> {
    Some(setting.reader.file.parent()?.join(setting.reader.env.path(&setting.text()?)))
}

/// Accepts a map from model id to metadata, a list of ids, or a list of maps that each have an `id`.
fn models(setting: &Setting<'_>) -> IndexMap<String, ModelInfo> {
    let info = |mut section: Section<'_>| {
        let info = model_info(&mut section);
        section.finish(Severity::Warning, unused::PROVIDER_MODEL);
        info
    };
    if setting.is_map() {
        return setting.entries().iter().map(|(id, entry)| ((*id).to_owned(), info(entry.section()))).collect();
    }
    if setting.expanded().is_some() {
        return setting.texts().into_iter().map(|id| (id, ModelInfo::default())).collect();
    }
    let listed = |item: &Setting<'_>| {
        if !item.is_map() {
            return Some((item.text()?, ModelInfo::default()));
        }
        let mut section = item.section();
        let id = section.any(&["id", "name"]);
        if !id.is_set() {
            item.warn("has no `id`, so it cannot be used");
        }
        Some((id.text()?, info(section)))
    };
    setting.items().iter().filter_map(listed).collect()
}

fn model_info(section: &mut Section<'_>) -> ModelInfo {
    info_with_limit(section, &["max_output_tokens", "max_tokens"])
}

/// On a target, `max_tokens` is a default for requests, and not the model's limit.
pub(super) fn target_info(section: &mut Section<'_>) -> ModelInfo {
    let temperature = |text: &str| text.parse().ok().filter(|temperature| (0.0..=2.0).contains(temperature));
    let defaults = RequestDefaults {
        reasoning_effort: effort(&section.get("reasoning_effort")),
        temperature: section.get("temperature").parse("a number from 0 to 2", temperature),
        max_tokens: tokens(&section.get("max_tokens")),
    };
    ModelInfo { defaults, ..info_with_limit(section, &["max_output_tokens"]) }
}

/// Also accepts the synonyms that Hermes Agent's configs use.
fn effort(setting: &Setting<'_>) -> Option<&'static str> {
    setting.parse("none, minimal, low, medium, high, xhigh or max", |word| match &*word.to_ascii_lowercase() {
        "false" | "off" | "disabled" => Some("none"),
        "ultra" => Some("max"),
        word => EFFORTS.into_iter().find(|level| *level == word),
    })
}

fn info_with_limit(section: &mut Section<'_>, limit_keys: &[&'static str]) -> ModelInfo {
    let prices = section.get("cost");
    ModelInfo {
        context_length: tokens(&section.any(&["context_length", "contextLength"])),
        max_output_tokens: tokens(&section.any(limit_keys)),
        supports_vision: section.get("supports_vision").flag(),
        supports_pdf: section.get("supports_pdf").flag(),
        supports_tools: section.get("supports_tools").flag(),
        supports_reasoning: section.get("supports_reasoning").flag(),
        supports_prefill: section.get("supports_prefill").flag(),
        adaptive_thinking: section.get("adaptive_thinking").flag(),
        cost: prices.is_set().then(|| cost(&prices)),
        family: section.get("family").text(),
        defaults: RequestDefaults::default(),
    }
}

/// A token count, where zero means unset.
pub(super) fn tokens(setting: &Setting<'_>) -> Option<u64> {
    setting.parse("a whole number of tokens, such as 32768", token_count).filter(|&tokens| tokens > 0)
}

fn token_count(text: &str) -> Option<u64> {
    text.replace('_', "").parse().ok()
}

fn cost(setting: &Setting<'_>) -> Cost {
    let mut section = setting.section();
    let dollars = |text: &str| text.parse().ok().filter(|price: &f64| price.is_finite() && *price >= 0.0);
    let mut price = |key| section.get(key).parse("US dollars a million tokens, such as 0.25", dollars);
    let tier = |(size, tier): (&str, Setting<'_>)| {
        let size = token_count(size);
        if size.is_none() {
            tier.fail("expected a prompt size in tokens as the key, such as 200000");
        }
        Some((size?, cost(&tier)))
    };
    let variant = |(name, usd): (&str, Setting<'_>)| {
        Some((name.to_lowercase(), usd.parse("US dollars for one image or second, such as 0.08", dollars)?))
    };
    let cost = Cost {
        input: price("input").unwrap_or_default(),
        output: price("output").unwrap_or_default(),
        cache_read: price("cache_read"),
        cache_write: price("cache_write"),
        unit: section.get("unit").parse("US dollars for one image, second or character, such as 0.04", dollars),
        variants: section.get("variants").entries().into_iter().filter_map(variant).collect(),
        above: section.get("above").entries().into_iter().filter_map(tier).collect(),
    };
    if cost.unit == Some(0.0) && !setting.child("input").is_set() && !setting.child("output").is_set() {
        setting.fail("`unit: 0` alone would make this model free; add its `input` and `output` prices, even if 0");
    }
    section.finish(Severity::Warning, &[]);
    cost
}
