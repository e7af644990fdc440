//! Converts each entry of `model_list` to a target.

use waypost_config::Document;
use waypost_providers::ModelRules;

use super::source::{Source, plain};
use super::{report::Report, vendors, vendors::Vendor};

/// Settings that LiteLLM adds to a request that lacks them, and that Waypost adapts to each dialect.
const DEFAULTS: [(&str, &str); 4] = [
    ("temperature", "temperature"),
    ("max_completion_tokens", "max_tokens"),
    ("max_tokens", "max_tokens"),
    ("reasoning_effort", "reasoning_effort"),
];
#[rustfmt::skip]
const BODY_FIELDS: [&str; 15] = [
    "top_p", "top_k", "min_p", "seed", "stop", "presence_penalty", "frequency_penalty", "repetition_penalty", "thinking",
    "response_format", "parallel_tool_calls", "service_tier", "dimensions", "chat_template_kwargs", "voice",
];
/// LiteLLM's price, Waypost's, and the factor between them.
#[rustfmt::skip]
const PRICES: [(&str, &str, f64); 9] = [
    ("input_cost_per_token", "input", 1e6), ("output_cost_per_token", "output", 1e6),
    ("cache_read_input_token_cost", "cache_read", 1e6), ("cache_creation_input_token_cost", "cache_write", 1e6),
    ("input_cost_per_image", "unit", 1.0), ("output_cost_per_image", "unit", 1.0), ("input_cost_per_second", "unit", 1.0),
    ("input_cost_per_character", "unit", 1.0), ("input_cost_per_query", "unit", 1.0),
];
const ABILITIES: [(&str, &str); 4] = [
    ("supports_vision", "supports_vision"),
    ("supports_function_calling", "supports_tools"),
    ("supports_reasoning", "supports_reasoning"),
    ("supports_pdf_input", "supports_pdf"),
];

#[derive(Clone)]
pub(super) struct Deployment {
    /// Its `model_name`.
    pub(super) group: String,
    /// `None` for `*`, which stands for any provider's models.
    pub(super) target: Option<Document>,
    /// Its `weight`, `rpm` and `tpm`. LiteLLM shares a group's traffic by the first that the group has.
    pub(super) shares: [Option<f64>; 3],
    pub(super) order: Option<f64>,
}

pub(super) fn read_all(
    root: &mut Source,
    variables: &Source,
    config: &mut Document,
    report: &mut Report,
) -> Vec<Deployment> {
    let (credentials, mut deployments) = (root.list("credential_list"), Vec::new());
    for (at, entry) in root.list("model_list").into_iter().enumerate() {
        let mut entry = Source::new(format!("model_list[{at}]"), entry);
        let Some(group) = entry.text("model_name").map(|name| name.trim().to_owned()) else {
            report.leave_out_model(&entry.path, "it has no `model_name`");
            continue;
        };
        entry.path = format!("model_list[{group}]");
        let (mut params, mut info) = (entry.section("litellm_params"), entry.section("model_info"));
        let wanted = params.text("litellm_credential_name");
        let named = credentials
            .iter()
            .find(|it| wanted.is_some() && it.get("credential_name").and_then(Document::as_text) == wanted.as_deref());
        for (key, value) in named
            .and_then(|it| it.get("credential_values"))
            .map(|it| Source::new(String::new(), it.clone()).rest)
            .unwrap_or_default()
        {
            params.rest.entry(key).or_insert(value);
        }
        // LiteLLM also takes these beside `litellm_params`.
        for key in ["rpm", "tpm"] {
            entry
                .rest
                .shift_remove(key)
                .into_iter()
                .for_each(|value| _ = params.rest.entry(key.to_owned()).or_insert(value));
        }

        let shares = ["weight", "rpm", "tpm"].map(|key| params.number(key).filter(|share| *share >= 0.0));
        let mut target = match endpoint(&group, &mut params, &mut info, variables, config) {
            Ok(target) => target,
            Err(why) => {
                report.leave_out_model(&entry.path, &why);
                continue;
            }
        };
        if let Some(target) = &mut target {
            let limits =
                [("rpm", shares[1]), ("tpm", shares[2]), ("concurrency", params.number("max_parallel_requests"))];
            for (name, limit) in
                limits.into_iter().filter_map(|(name, limit)| Some((name, limit.filter(|it| *it >= 1.0)?)))
            {
                *target.entry("limits").entry(name) = plain(limit.round());
            }
            request_settings(&mut params, target);
            model_facts(&mut params, &mut info, target);
        }
        deployments.push(Deployment { group, target, shares, order: params.number("order") });
        [entry, params, info].into_iter().for_each(|rest| report.leave_out(rest));
    }
    deployments
}

/// The target's provider, model, URL and key.
fn endpoint(
    group: &str,
    params: &mut Source,
    info: &mut Source,
    variables: &Source,
    config: &mut Document,
) -> Result<Option<Document>, String> {
    let (model, stated) = (params.text("model").ok_or("it has no `model`")?, params.text("custom_llm_provider"));
    if model == "*" && stated.is_none() {
        return Ok(None);
    } else if group.contains("${") || (model.starts_with("${") && stated.is_none()) {
        return Err(
            "a variable holds its name or its provider; write those out in the file, and import it again".into()
        );
    }
    let (prefix, model) =
        vendors::split(&model, stated.as_deref()).ok_or("its `model` names no provider; write it as PROVIDER/MODEL")?;
    let unknown = || {
        format!("Waypost has no provider `{prefix:.40}`; if it speaks OpenAI chat, write `openai/` and an `api_base`")
    };
    let Vendor { mut provider, url, key_variable } = vendors::by_prefix(prefix).ok_or_else(unknown)?;
    let (mut base_url, key) = (params.text("api_base").or_else(|| params.text("base_url")), params.text("api_key"));
    // LiteLLM falls back to a variable such as OPENAI_API_BASE. Ignoring it would send private traffic to the vendor.
    let url_variable = format!("{}_API_BASE", prefix.trim_end_matches("_chat").to_uppercase().replace('-', "_"));
    base_url =
        base_url.or_else(|| Source::new(String::new(), Document::Map(variables.rest.clone())).text(&url_variable));
    if base_url.is_none()
        && url.is_none()
        && !matches!(provider, "azure-openai" | "azure-foundry" | "bedrock" | "vertex")
    {
        let reference = match provider {
            "ollama" => format!("${{{url_variable}:-http://127.0.0.1:11434}}/v1"),
            _ => format!("${{{url_variable}:-}}"),
        };
        *config.entry("providers").entry(provider).entry("base_url") = Document::text(reference);
    }
    let (mut target, mut model) = (Document::Null, model);
    let mut api_mode = info.text("mode").filter(|mode| mode == "responses");
    if let Some(rest) = model.strip_prefix("responses/") {
        (model, api_mode) = (rest, Some("responses".to_owned()));
    }

    let mut default_key = key_variable.map(|name| format!("${{{name}}}"));
    match provider {
        // LiteLLM's `openai/` is also how any compatible server is named. Such a server may need no key.
        "openai" if base_url.as_ref().is_some_and(|url| !url.contains("api.openai.com")) => {
            (provider, default_key) = ("custom", Some("${OPENAI_API_KEY:-}".to_owned()));
        }
        "ollama" => base_url = base_url.map(|url| format!("{}/v1", url.trim_end_matches('/').trim_end_matches("/v1"))),
        "anthropic" => base_url = base_url.map(|url| url.trim_end_matches("/v1/messages").to_owned()),
        "azure-openai" | "azure-foundry" => {
            let variable = if provider == "azure-openai" { "${AZURE_API_BASE}" } else { "${AZURE_AI_API_BASE}" };
            base_url.get_or_insert_with(|| variable.to_owned());
            model = ["o_series/", "gpt5_series/"].iter().fold(model, |model, route| model.trim_start_matches(route));
        }
        "bedrock" => {
            model = ["converse/", "invoke/"].iter().fold(model, |model, route| model.trim_start_matches(route));
            let regional =
                params.text("aws_region_name").map(|region| format!("https://bedrock-runtime.{region}.amazonaws.com"));
            base_url = params.text("aws_bedrock_runtime_endpoint").or(base_url).or(regional);
        }
        "vertex" => base_url = base_url.or_else(|| vertex_url(params)),
        _ => {}
    }
    match url {
        Some("") if base_url.is_none() => return Err("it has no `api_base`".into()),
        Some("") => provider = "custom",
        Some(url) => *config.entry("providers").entry(provider).entry("base_url") = Document::text(url),
        None => {}
    }
    let entry = config.entry("providers").entry(provider);
    if let Some(seconds) = params.number("timeout").filter(|seconds| *seconds > 0.0) {
        // The timeout is a provider's, so its deployments get the longest of theirs.
        let longest = entry.get("request_timeout_seconds").and_then(super::source::number).unwrap_or_default();
        *entry.entry("request_timeout_seconds") = plain(seconds.max(longest));
    }

    *target.entry("provider") = plain(provider);
    *target.entry("model") = plain(model);
    let uses_identity = matches!(provider, "bedrock" | "vertex") && base_url.is_some() && key.is_none();
    let auth_mode = uses_identity.then(|| if provider == "bedrock" { "aws" } else { "google" }.to_owned());
    for (name, value) in
        [("base_url", base_url), ("api_mode", api_mode), ("api_key", key.or(default_key)), ("auth_mode", auth_mode)]
    {
        value.into_iter().for_each(|value| *target.entry(name) = Document::text(value));
    }
    Ok(Some(target))
}

fn vertex_url(params: &mut Source) -> Option<String> {
    let project = params.text("vertex_project").or_else(|| params.text("vertex_ai_project"))?;
    let region = params.text("vertex_location").or_else(|| params.text("vertex_ai_location"));
    let region = region.as_deref().unwrap_or("us-central1");
    let host = if region == "global" { String::new() } else { format!("{region}-") };
    Some(format!("https://{host}aiplatform.googleapis.com/v1/projects/{project}/locations/{region}/publishers/google"))
}

fn request_settings(params: &mut Source, target: &mut Document) {
    for (theirs, ours) in DEFAULTS {
        params.take(theirs).into_iter().for_each(|value| *target.entry(ours) = value);
    }
    let mut fields = params.section("extra_body");
    let own: Vec<_> = fields.rest.keys().cloned().collect();
    for field in own.iter().map(String::as_str).chain(BODY_FIELDS) {
        let value = fields.take(field).or_else(|| params.take(field));
        value.into_iter().for_each(|value| *target.entry("extra_body").entry(field) = value);
    }
    if let Some(headers) = params.take("extra_headers").or_else(|| params.take("headers")) {
        *target.entry("extra_headers") = headers;
    }
    if let Some(organization) = params.text("organization") {
        *target.entry("extra_headers").entry("OpenAI-Organization") = Document::text(organization);
    }
}

fn model_facts(params: &mut Source, info: &mut Source, target: &mut Document) {
    for (theirs, ours, factor) in PRICES {
        if let Some(price) = [params.number(theirs), info.number(theirs)].into_iter().flatten().next() {
            // Rounded, since 2e-6 times a million is not exactly 2.
            *target.entry("cost").entry(ours) = plain((price * factor * 1e9).round() / 1e9);
        }
    }
    for (theirs, ours) in [("max_input_tokens", "context_length"), ("max_output_tokens", "max_output_tokens")] {
        info.number(theirs).into_iter().for_each(|tokens| *target.entry(ours) = plain(tokens.round()));
    }
    for (theirs, ours) in ABILITIES.into_iter().filter(|(theirs, _)| info.has(theirs)).collect::<Vec<_>>() {
        *target.entry(ours) = plain(info.flag(theirs));
    }
    let base = info.rest.get("base_model").and_then(Document::as_text).and_then(|name| name.rsplit('/').next());
    if let Some(family) = base.filter(|name| ModelRules::of(name, &Default::default()).is_known()).map(plain) {
        info.take("base_model");
        *target.entry("family") = family;
    }
}
