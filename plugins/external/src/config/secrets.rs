//! Identifies secrets, so that they are withheld from plugins and masked in their output.

use std::{collections::HashMap, sync::LazyLock};

use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::Value;
use waypost_config::{Alias, Config};

/// Shorter values are not searched for in other text. They are usually flags or names, and would match by chance.
pub(crate) const MIN_LENGTH: usize = 12;
/// Variables with these prefixes hold cloud credentials or Waypost's own settings.
const PROTECTED_PREFIXES: [&str; 4] = ["AWS_", "AZURE_", "GOOGLE_APPLICATION_", "WAYPOST_"];

static CATALOG_KEYS: LazyLock<Vec<String>> =
    LazyLock::new(|| waypost_providers::builtin().into_iter().flatten().flat_map(|spec| spec.key_env).collect());

/// Whether a variable looks like a built-in provider's key under another name. It does if it has that key's value, or
/// if it is a secret of the same vendor, as `OPENAI_ADMIN_KEY` is.
pub(crate) fn resembles_provider_key(config: &Config, provider_keys: &[&str], variable: &str) -> bool {
    let vendor = |name: &str| name.trim_start_matches("HERMES_").split('_').next().map(str::to_owned);
    let mut keys = CATALOG_KEYS.iter().map(String::as_str).chain(provider_keys.iter().copied());
    keys.any(|key| {
        config.env.get(key) == config.env.get(variable) || (is_secret_name(variable) && vendor(key) == vendor(variable))
    })
}

/// Whether a plugin needs a grant for this variable: it is named as a provider's key, or holds a secret of the config.
/// `provider_keys` adds to the catalog's key variables.
pub(crate) fn is_protected(config: &Config, provider_keys: &[&str], variable: &str) -> bool {
    let settings = &config.settings;
    let tasks = settings.auxiliary.values().chain([&settings.delegation]);
    let aliases = settings.model_aliases.values().filter_map(|alias| match alias {
        Alias::Target(target) => Some(&**target),
        Alias::Route { .. } => None,
    });
    let targets = (tasks.flat_map(|task| task.fallback_chain.iter().flatten().chain([&task.target])))
        .chain(settings.routes.values().flat_map(|route| &route.targets))
        .chain(&settings.fallback_providers)
        .chain(aliases)
        .chain([&settings.model]);
    let providers = settings.providers.values().map(|provider| &provider.endpoint);
    let endpoints: Vec<_> = targets.map(|target| &target.endpoint).chain(providers).collect();

    let mut names = (CATALOG_KEYS.iter().cloned())
        .chain(provider_keys.iter().map(|name| (*name).to_owned()))
        .chain(endpoints.iter().filter_map(|endpoint| endpoint.key_env.clone()))
        .chain(endpoints.iter().flat_map(|endpoint| endpoint.key_cmd_env.clone()));
    // `NAME_2` is another key in the same pool as `NAME`.
    let pool = variable.rsplit_once('_').filter(|(_, number)| number.parse::<u32>().is_ok()).map(|(name, _)| name);
    let (server, store) = (&settings.server, &settings.store);
    let mut secrets = (endpoints.iter().flat_map(|it| it.api_keys.iter().chain(it.extra_headers.values())))
        .chain(settings.providers.values().filter_map(|provider| provider.oauth.client_secret.as_ref()))
        .chain(settings.keys.values().map(|key| &key.key))
        .chain([&server.admin_key, &server.metrics_token, &store.database_url, &store.redis_url].into_iter().flatten());

    let is_in = |secret: &str| {
        config.env.get(variable).is_some_and(|it| it == secret || (it.len() >= MIN_LENGTH && secret.contains(it)))
    };
    let servers: HashMap<String, ToolServer> = config.section("mcp_servers").unwrap_or_default();
    let program: ToolServer = config.section("claude_cli").unwrap_or_default();
    let mut given =
        servers.values().chain([&program]).flat_map(|server| [&server.env, &server.headers]).flatten().flatten();
    let destinations: HashMap<String, HashMap<String, String>> = config.section("destinations").unwrap_or_default();
    let mut addresses =
        destinations.values().flat_map(|it| ["url", "token", "secret"].map(|key| it.get(key))).flatten();

    PROTECTED_PREFIXES.iter().any(|prefix| variable.starts_with(prefix))
        || names.any(|name| name == variable || Some(&*name) == pool)
        || secrets.any(|secret| is_in(secret.expose_secret()))
        || given.any(|(_, value)| is_in(value))
        || (is_secret_name(variable) && servers.values().any(|it| is_in(&format!("{} {}", it.url, it.args))))
        || addresses.any(|value| is_in(value))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolServer {
    url: Value,
    args: Value,
    env: Option<HashMap<String, String>>,
    headers: Option<HashMap<String, String>>,
}

fn is_secret_name(name: &str) -> bool {
    ["key", "token", "secret", "pass"].iter().any(|word| name.to_lowercase().contains(word))
}

/// Returns the values in a plugin's settings whose key suggests a secret, such as `token`.
pub(crate) fn in_settings(settings: &Value) -> Vec<&str> {
    let fields = settings.as_object().into_iter().flatten();
    fields
        .flat_map(|(name, it)| it.as_str().filter(|_| is_secret_name(name)).into_iter().chain(in_settings(it)))
        .collect()
}
