//! Classifies each setting: what kind of value it holds, and whether an untrusted profile may set it.
//!
//! This is an allow-list. A setting that is added to the config but not here is left out of an export, and held back by
//! an install.

use waypost_config::Document;

/// In a path, stands for any item of a list.
pub(crate) const ITEM: &str = "-";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Holds {
    Words,
    Url,
    Secret,
    /// Free-form: numbers and flags are safe, and text may be anything.
    Data,
    /// The name of a program, or one of its arguments.
    Command,
}

#[derive(Clone, Copy)]
pub(crate) struct Setting {
    pub(crate) holds: Holds,
    /// It runs no program, reads no file, and gives nobody access. An untrusted profile may set it, if `review` agrees.
    pub(crate) inert: bool,
}

const fn inert(holds: Holds) -> Option<Setting> {
    Some(Setting { holds, inert: true })
}

const fn privileged(holds: Holds) -> Option<Setting> {
    Some(Setting { holds, inert: false })
}

#[rustfmt::skip]
const TARGET_WORDS: &[&str] = &[
    "provider", "model", "default", "default_model", "defaultModel", "id", "name", "route", "enabled", "api_mode",
    "apiMode", "transport", "discover_models", "timeout", "request_timeout_seconds", "stale_timeout_seconds",
    "context_length", "contextLength", "max_tokens", "max_output_tokens", "supports_vision", "supports_pdf",
    "supports_tools", "supports_reasoning", "supports_prefill", "adaptive_thinking", "reasoning_effort", "key_env",
    "keyEnv", "api_key_env", "apiKeyEnv", "temperature", "family", "weight", "tier", "resume",
    "content_policy_fallback", "context_engine", "strategy", "hedge", "zdr", "data_collection",
    "takes_provider_routing",
];

pub(crate) fn classify(path: &[&str]) -> Option<Setting> {
    use Holds::{Command, Data, Secret, Url, Words};
    match path.strip_suffix(&[ITEM]).unwrap_or(path) {
        ["providers" | "auxiliary"] | ["providers" | "auxiliary", _] => inert(Data),
        ["llm", "backend"] | ["agent", "model"] | ["memory", "provider" | "memory_enabled"] => inert(Words),
        ["model", "entra", "scope"] => privileged(Words),
        ["model", "aliases", _, rest @ ..]
        | ["providers" | "auxiliary" | "routes" | "model_aliases", _, rest @ ..]
        | ["model" | "llm" | "delegation" | "fallback_providers" | "fallback_model" | "custom_providers", rest @ ..] => {
            target(rest)
        }
        ["base_url" | "api_base"] => inert(Url),
        ["provider" | "context_length" | "timezone" | "mcp_discovery_timeout" | "_config_version"]
        | ["routing" | "ledger" | "cache" | "stored_responses" | "credential_pool_strategies", _]
        | ["provider_routing", _, ..]
        | ["bedrock" | "vertex", "region" | "project_id"]
        | ["server", "max_body_bytes" | "max_buffered_bytes" | "max_connections"]
        | ["server", "drain_delay" | "drain_timeout" | "session_idle"]
        | ["keys", _, "models" | "routes" | "tools" | "expires" | "rpm" | "tpm" | "concurrency" | "owner"]
        | ["keys", _, "team"]
        | ["teams", _]
        | ["teams", _, "models" | "routes" | "rpm" | "tpm" | "concurrency"]
        | ["keys" | "teams", _, "budget" | "user_budget", "usd" | "per"] => inert(Words),
        // Leaving a guard out would let through what it should block. A guard whose command is held back blocks.
        ["bedrock", "guardrail", _] | ["hooks", _, ITEM, "matcher" | "timeout" | "fail_closed" | "on_failure"] => {
            inert(Words)
        }
        ["hooks", _, ITEM, "command"] => privileged(Secret),
        // These could hide a tool from a guard, or give a hook a provider's key.
        ["client_tools", _, ..] | ["hooks", _, ITEM, "env"] => privileged(Words),
        ["keys", _] | ["keys", _, "key" | "key_sha256"] | ["server", "admin_key" | "metrics_token"] => inert(Secret),
        ["server", "oidc", "client_secret"] => privileged(Secret),
        ["server", "oidc", "issuer" | "redirect_url"] => privileged(Url),
        ["server", "oidc", "audience" | "client_id" | "scopes" | "session" | "default_team"]
        | ["server", "oidc", "user_claim" | "team_claim" | "role_claim"]
        | ["server", "oidc", "roles", _]
        | ["teams", _, "groups"]
        | ["server", "allowed_hosts" | "cors_origins" | "allow_unauthenticated"]
        | ["server", "trusted_proxies"]
        | ["server", "tls", "cert" | "key" | "client_ca" | "client_crl"]
        | ["keys", _, "files"]
        | ["store", "budgets_fail_open"]
        | ["plugins", "enabled" | "disabled"]
        | ["mcp_servers", _, "enabled" | "transport" | "cwd" | "ssl_verify" | "auth"]
        | ["mcp_servers", _, "timeout" | "connect_timeout" | "keepalive_interval"]
        | ["mcp_servers", _, "tools", "include" | "exclude"] => privileged(Words),
        ["store", "database_url" | "redis_url"] | ["mcp_servers", _, "url"] => privileged(Url),
        ["mcp_servers", _, "oauth", "client_id" | "scope" | "redirect_port"]
        | ["mcp_servers", _, "tools", "resources" | "prompts"]
        | ["skills", "external_dirs"] => privileged(Words),
        ["mcp_servers", _, "oauth", "client_secret"] => privileged(Secret),
        ["skills", "disabled"] => inert(Words),
        ["tts" | "stt", "provider" | "enabled"]
        | ["tts" | "stt", _, "voice" | "voice_id" | "model_id" | "speed" | "language"] => inert(Words),
        ["tts" | "stt", _, rest @ ..] => target(rest),
        ["mcp_servers", _, "command" | "args"] => privileged(Command),
        ["mcp_servers", _, "env" | "headers", _] | ["mcp_servers", _, "client_cert"] => privileged(Secret),
        ["cron", "jobs", _, ..] | ["alerts", "deliver"] | ["destinations", _, "platform" | "chat"] => privileged(Words),
        // A webhook's URL is itself a secret.
        ["destinations", _, "url" | "token" | "secret"] => privileged(Secret),
        ["claude_cli", "command"] => privileged(Command),
        ["claude_cli", "tools" | "cwd"] => privileged(Words),
        ["claude_cli", "env", _] => privileged(Secret),
        ["plugins", ..] => privileged(Data),
        _ => None,
    }
}

/// Classifies a path inside a provider or target entry.
fn target(path: &[&str]) -> Option<Setting> {
    use Holds::{Data, Secret, Url, Words};
    match path {
        [] | ["models" | "fallback_chain"] | ["cost" | "quirks" | "limits", ..] => inert(Words),
        [key] if TARGET_WORDS.contains(key) => inert(Words),
        [ITEM | "fallback_chain" | "targets", rest @ ..] | ["models", _, rest @ ..] => target(rest),
        ["base_url" | "baseUrl" | "api_base" | "url" | "api"] => inert(Url),
        ["api_key" | "apiKey" | "api_keys"] | ["extra_headers" | "default_headers", _] => inert(Secret),
        ["extra_body", ..] => inert(Data),
        ["auth_mode" | "key_file" | "key_cmd_env" | "ssl_ca_cert" | "ssl_verify"]
        | ["oauth", "client_id" | "scope" | "refresh_header"] => privileged(Words),
        ["oauth", "device_url" | "authorize_url" | "token_url" | "redirect_uri"] => privileged(Url),
        ["key_cmd"] | ["oauth", "client_secret"] => privileged(Secret),
        _ => None,
    }
}

/// Copies the config, mapping each leaf through `keep`. A list or map that loses all its values is dropped too.
pub(crate) fn prune(config: &Document, keep: &mut impl FnMut(&[&str], &Document) -> Option<Document>) -> Document {
    fn walk<'a>(
        node: &'a Document,
        path: &mut Vec<&'a str>,
        keep: &mut impl FnMut(&[&str], &Document) -> Option<Document>,
    ) -> Option<Document> {
        if !node.has_children() {
            return if path.is_empty() { None } else { keep(path, node) };
        }
        let mut below = |key: &'a str, child: &'a Document| {
            path.push(key);
            let kept = walk(child, path, keep);
            path.pop();
            kept
        };
        let kept = match node {
            Document::Map(map) => {
                Document::Map(map.iter().filter_map(|(key, child)| Some((key.clone(), below(key, child)?))).collect())
            }
            Document::List(items) => Document::List(items.iter().filter_map(|item| below(ITEM, item)).collect()),
            _ => return None,
        };
        kept.has_children().then_some(kept)
    }
    walk(config, &mut Vec::new(), keep).unwrap_or_else(|| Document::Map(Default::default()))
}

/// A setting's name for reports. In an unknown section even a key may be a secret, so only the section is named.
pub(crate) fn label(path: &[&str]) -> String {
    let is_known = |section: &str| classify(&[section]).or(classify(&[section, "enabled"])).is_some();
    let known = classify(path).is_some() || path.first().is_some_and(|section| is_known(section));
    let keys = path.iter().take(if known { 3 } else { 1 }).filter(|key| **key != ITEM);
    // A typo such as `{api_key:abc}` makes a secret part of the key.
    keys.filter_map(|key| key.split([':', '=', ' ']).next()).collect::<Vec<_>>().join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_that_the_schema_reads_is_classified() {
        let schema = |file| format!("{}/../../config/src/{file}.rs", env!("CARGO_MANIFEST_DIR"));
        for (file, start, end, place) in [
            ("oauth", "fn read", "\0", "providers.p.oauth"),
            ("schema/keys", "fn key", "fn teams", "keys.k"),
            ("schema/keys", "fn teams", "fn key_grant", "teams.t"),
            ("schema/keys", "fn key_grant", "fn budget", "keys.k"),
            ("schema/oidc", "fn oidc", "\0", "server.oidc"),
            ("schema/provider", "fn provider", "fn cost", "providers.p"),
            ("schema/server", "fn server", "\0", "server"),
            ("schema/state", "fn store", "fn ledger", "store"),
            ("schema/target", "fn share", "\0", "routes.r.targets.-"),
        ] {
            let source = std::fs::read_to_string(schema(file)).unwrap();
            let source = source.split_once(start).unwrap().1.split(end).next().unwrap();
            for key in source.split("section.get(\"").skip(1).filter_map(|rest| rest.split('"').next()) {
                let is_known =
                    |child| classify(&format!("{place}.{key}{child}").split('.').collect::<Vec<_>>()).is_some();
                assert!(
                    key == "listen" || ["", ".usd", ".scope", ".issuer", ".cert"].into_iter().any(is_known),
                    "{place}.{key}"
                );
            }
        }
    }
}
