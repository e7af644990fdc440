//! Edits a Messages request for a provider of the same dialect.

use http::{HeaderMap, HeaderName, HeaderValue};

use super::{BETA, history, request::read_thinking};
use crate::catalog::ThinkingOff;
use crate::client_api::forward::Forward;
use crate::dialect::messages::{VERSION, version_header};
use crate::error::{Failure, Result};
use crate::model::{SchemaSubset, Thinking};
use crate::translate::fit::{forced_call_instruction, without_billing};
use crate::translate::schema;
use crate::wire::json::{Out, Text, object};

/// Fields that need a beta flag. Each row has the flag's prefix, the top-level fields, and the fields of a tool.
const BETA_FIELDS: [(&str, &[&str], &[&str]); 4] = [
    ("context-management", &["context_management"], &[]),
    ("mcp-client", &["mcp_servers"], &[]),
    ("fast-mode", &["speed"], &[]),
    ("advanced-tool-use", &[], &["defer_loading", "input_examples", "allowed_callers"]),
];

pub(super) fn forward(counts_tokens: bool, request: &mut Forward<'_>) -> Result<(String, HeaderMap)> {
    if counts_tokens && request.target.quirks.no_token_count {
        return Err(Failure::unsupported(format!("{} can't count tokens", request.target.provider)));
    }
    let headers = headers(request);
    drop_billing(request);
    fit_schemas(request);
    fit_tool_choice(request);
    let may_think = history::fit(request)?;
    let limit = if counts_tokens { None } else { request.fit_limit("max_tokens") };
    fit_thinking(request, limit, may_think);
    if counts_tokens {
        return Ok(("/v1/messages/count_tokens".into(), headers));
    }
    request.fit_generation();
    Ok(("/v1/messages".into(), headers))
}

fn headers(request: &mut Forward<'_>) -> HeaderMap {
    let (sent, mut headers) = (request.headers, version_header());
    if let Some(version) = sent.get(VERSION) {
        headers.insert(VERSION, version.clone());
    }
    let Some(allowed) = &request.target.quirks.allowed_betas else {
        headers.extend(sent.get_all(BETA).iter().map(|flags| (HeaderName::from_static(BETA), flags.clone())));
        return headers;
    };
    let flags = sent.get_all(BETA).iter().filter_map(|flags| flags.to_str().ok()).flat_map(|flags| flags.split(','));
    let is_allowed = |flag: &&str| allowed.iter().any(|prefix| flag.starts_with(prefix.as_str()));
    let (kept, refused): (Vec<_>, Vec<_>) = flags.map(str::trim).filter(|flag| !flag.is_empty()).partition(is_allowed);
    if !refused.is_empty() {
        request.changes.dropped(BETA);
    }
    for (prefix, fields, tool_fields) in BETA_FIELDS {
        if refused.iter().any(|flag| flag.starts_with(prefix)) {
            fields.iter().for_each(|field| request.drop_field(field));
            for tool in request.root.get("tools").items() {
                for field in tool_fields.iter().filter(|field| request.edits.remove(tool, field)) {
                    request.changes.dropped(format_args!("tool.{field}"));
                }
            }
        }
    }
    if let Some(flags) = HeaderValue::try_from(kept.join(",")).ok().filter(|_| !kept.is_empty()) {
        headers.insert(BETA, flags);
    }
    headers
}

fn drop_billing(request: &mut Forward<'_>) {
    let system = request.root.get("system");
    let text = system.first().get("text").or(system);
    let Some(rest) = without_billing(text.tag()).filter(|_| !request.target.quirks.billing_block) else { return };
    request.changes.dropped("billing_block");
    match Text::escaped(rest) {
        rest if !rest.is_blank() => request.edits.replace(text, rest),
        _ if system.items().nth(1).is_some() => request.edits.remove_item(system.first()),
        _ => _ = request.edits.remove(request.root, "system"),
    }
}

fn fit_schemas(request: &mut Forward<'_>) {
    for tool in request.root.get("tools").items() {
        request.fit_tool_schema(tool, "input_schema");
    }
    let output = request.root.get("output_config").get("format").get("schema");
    // A schema that can't be rewritten is sent unchanged, because the provider may support it by now.
    if let Some(subset @ SchemaSubset::Closed) = request.family.schemas
        && schema::exceeds_closed(output)
        && let Ok(Some(fitted)) = schema::for_output(output.raw(), subset)
    {
        request.edits.replace(output, &fitted);
        request.changes.rewrote("output_schema");
    }
}

fn fit_tool_choice(request: &mut Forward<'_>) {
    let choice = request.root.get("tool_choice");
    if request.family.no_forced_tools
        && matches!(choice.get("type").tag(), "any" | "tool")
        && let Some(last) = request.root.get("messages").items().last()
    {
        let demand = forced_call_instruction(choice.get("name").some_text());
        request.edits.insert_after(last, object! { "role": "user", "content": demand });
        request.edits.replace(choice, Out::fields_of(choice).with("type", "auto").with("name", Out::Absent));
        request.changes.rewrote("tool_choice");
    }
}

/// Switches thinking off with the value that this model accepts, or sets the lowest effort if it always thinks.
fn fit_thinking_off(request: &mut Forward<'_>) {
    let (stated, config) = (request.get("thinking").get("type"), request.get("output_config"));
    let word = match request.family.thinking_off {
        None => return request.fit_effort(config, "effort"),
        Some(ThinkingOff::Disabled) => "disabled",
        Some(ThinkingOff::BetweenTools) => "between_tools",
        Some(ThinkingOff::Impossible) => {
            request.drop_field("thinking");
            if !config.get("effort").is_null() {
                return request.fit_effort(config, "effort");
            }
            let lowest = request.target.effort_name("reasoning_effort", "none", &mut request.changes);
            return set_effort(request, lowest);
        }
    };
    if !stated.is(word) {
        request.set("thinking", object! { "type": word });
        request.changes.rewrote("thinking");
    }
    request.fit_effort(config, "effort");
}

/// Sets only `effort`. Replacing all of `output_config` would discard other edits inside it.
fn set_effort<'a>(request: &mut Forward<'a>, effort: Option<&'a str>) {
    match (request.get("output_config").some(), effort) {
        (_, None) => {}
        (Some(config), Some(effort)) => request.edits.set(config, "effort", effort),
        (None, Some(effort)) => request.set("output_config", object! { "effort": effort }),
    }
}

/// Converts between budgeted and adaptive thinking. `may_think` is whether the history allows a budget.
fn fit_thinking(request: &mut Forward<'_>, limit: Option<u64>, may_think: bool) {
    let (info, stated, config) = (request.target.info, request.get("thinking"), request.get("output_config"));
    let asked = match read_thinking(request.root).filter(|_| stated.is_object()) {
        Some(Thinking::Off) => return fit_thinking_off(request),
        Some(asked) if !asked.is_off() => asked,
        _ => return request.fit_effort(config, "effort"),
    };
    let has_budget = matches!(asked, Thinking::Budget(_));
    let restated = |kind: &'static str| object! { "type": kind, "display": stated.get("display") };
    let (is_adaptive, mut effort_fits) = (info.adaptive_thinking.unwrap_or(!has_budget), true);
    if info.supports_reasoning == Some(false) || !(is_adaptive || may_think) {
        stop_thinking(request);
        effort_fits = has_budget;
    } else if is_adaptive && has_budget {
        request.set("thinking", restated("adaptive"));
        if config.get("effort").is_null() {
            set_effort(request, asked.effort());
        }
        request.changes.rewrote("thinking");
    } else if !is_adaptive && (!has_budget || limit != request.root.get("max_tokens").u64()) {
        effort_fits = has_budget;
        match asked.budget_within(limit.unwrap_or(u64::MAX)) {
            Some(budget) if asked == Thinking::Budget(budget) => {}
            Some(budget) => {
                request.set("thinking", restated("enabled").with("budget_tokens", budget));
                request.changes.set("thinking_budget", budget);
            }
            None => stop_thinking(request),
        }
    }
    // A model that can't think adaptively takes no effort level either.
    if effort_fits {
        request.fit_effort(config, "effort");
    } else if request.edits.remove(config, "effort") {
        request.changes.dropped("reasoning_effort");
    }
}

fn stop_thinking(request: &mut Forward<'_>) {
    request.drop_field("thinking");
    // A `clear_thinking` context edit is refused while thinking is off.
    for edit in request.get("context_management").get("edits").items() {
        if edit.get("type").tag().starts_with("clear_thinking") {
            request.edits.remove_item(edit);
        }
    }
}
