//! Reads a request's `generationConfig`, and writes the operator's defaults into it.

use super::fields::{config, get, is_named, number, spelling};
use super::schema::to_json_schema;
use crate::client_api::defaults::Defaults;
use crate::dialect::Target;
use crate::dialect::gemini::{Family, NAME, VERTEX};
use crate::error::{Failure, Result};
use crate::model::{Changes, Format, Request, Thinking, ThinkingDisplay};
use crate::wire::json::{Json, Out, Text};

/// Each setting that other dialects have too, with its name there.
#[rustfmt::skip]
const RENAMED: [(&str, &str); 5] = [
    ("temperature", "temperature"), ("topP", "top_p"), ("seed", "seed"), ("presencePenalty", "presence_penalty"),
    ("frequencyPenalty", "frequency_penalty"),
];
#[rustfmt::skip]
const HANDLED: [&str; 9] = [
    "topK", "stopSequences", "maxOutputTokens", "candidateCount", "thinkingConfig", "responseMimeType",
    "responseSchema", "responseJsonSchema", "responseModalities",
];

pub(super) fn read<'a>(root: Json<'a>, target: &Target<'_>, changes: &mut Changes) -> Result<Request<'a>> {
    let needs_gemini = |what: &str| Err(Failure::unsupported(format!("{what} needs a provider that speaks Gemini")));
    let can_make = |kind: Json<'_>| {
        kind.tag().eq_ignore_ascii_case("text")
            || (kind.tag().eq_ignore_ascii_case("image") && target.family().makes_images)
    };
    if number(config(root, "candidateCount")) > Some(1) {
        return needs_gemini("`candidateCount` above 1");
    } else if !config(root, "responseModalities").one_or_many().all(can_make) {
        return needs_gemini("output other than text");
    }
    let format = match config(root, "responseMimeType").str().as_deref() {
        None | Some("" | "text/plain") => None,
        Some("application/json") => Some(read_format(root)),
        Some(_) => return needs_gemini("this `responseMimeType`"),
    };
    let shows_thoughts = get(config(root, "thinkingConfig"), "includeThoughts").bool() == Some(true);
    let mut request = Request {
        max_tokens: number(config(root, "maxOutputTokens")).filter(|tokens| *tokens > 0),
        thinking: read_thinking(root),
        display: if shows_thoughts { ThinkingDisplay::Summary("auto") } else { ThinkingDisplay::Hidden },
        format,
        ..Request::default()
    };
    request.settings.set("top_k", number(config(root, "topK")));
    request.settings.set("stop", Out::from_iter(config(root, "stopSequences").one_or_many()).unless_empty());
    for (key, value) in get(root, "generationConfig").fields().filter(|(_, value)| !value.is_empty()) {
        match RENAMED.iter().find(|(name, _)| is_named(key, name)) {
            // Google reads a quoted number as a number.
            Some((_, name)) if value.is_string() && value.tag().parse::<serde_json::Number>().is_ok() => {
                request.settings.set(name, Out::Raw(value.tag().into()));
            }
            Some((_, name)) => request.settings.set(name, value),
            None if HANDLED.iter().any(|name| is_named(key, name)) => {}
            None => changes.dropped(key.tag()),
        }
    }
    Ok(request)
}

fn read_format(root: Json<'_>) -> Format<'_> {
    let schema = match (config(root, "responseJsonSchema").some(), config(root, "responseSchema").some()) {
        (Some(standard), _) => standard.raw().into(),
        (None, Some(own)) => to_json_schema(own).to_string().into(),
        (None, None) => return Format::Object,
    };
    Format::Schema { schema, name: Text::default(), description: Text::default(), strict: false }
}

pub(super) fn read_thinking(root: Json<'_>) -> Option<Thinking<'_>> {
    let thinking = config(root, "thinkingConfig");
    let (level, budget) = (get(thinking, "thinkingLevel").tag(), get(thinking, "thinkingBudget"));
    let effort = ["minimal", "low", "medium", "high"].into_iter().find(|name| name.eq_ignore_ascii_case(level));
    match (effort, number(budget)) {
        (Some(effort), _) => Some(Thinking::Effort(effort)),
        (_, Some(0)) => Some(Thinking::Off),
        (_, Some(tokens)) => Some(Thinking::Budget(tokens)),
        // A budget of -1 leaves it to the model.
        _ => budget.some().map(|_| Thinking::Auto),
    }
}

pub(super) fn add_defaults(request: &mut Defaults<'_>) {
    let Defaults { root, target, values, edits, changes } = request;
    let own = get(*root, "generationConfig");
    let mut added = Vec::new();
    if let Some(temperature) = values.temperature.filter(|_| get(own, "temperature").is_null()) {
        added.push(("temperature", Out::from(temperature)));
        changes.set("temperature", temperature);
    }
    if let Some(limit) = values.max_tokens.filter(|_| get(own, "maxOutputTokens").is_null()) {
        added.push(("maxOutputTokens", limit.into()));
        changes.set("maxOutputTokens", limit);
    }
    if let Some(effort) = values.reasoning_effort {
        added.push(("thinkingConfig", thinking_config(get(own, "thinkingConfig"), Thinking::Effort(effort), target)));
        changes.set("reasoning_effort", effort);
    }
    if !added.is_empty() {
        let set = |all: Out<'static>, (name, value)| all.with(name, value);
        let others = own.fields().filter(|(key, _)| !added.iter().any(|(name, _)| is_named(*key, name)));
        let others = others.map(|(key, value)| (key.tag().to_owned().into(), Out::copy_of(value))).collect();
        edits.set(*root, spelling(*root, "generationConfig"), added.into_iter().fold(Out::Object(others), set));
    }
}

/// Gemini 2.5 takes only a budget. Other targets get a level, which a translation reads as an effort.
fn thinking_config(own: Json<'_>, thinking: Thinking<'static>, target: &Target<'_>) -> Out<'static> {
    /// The highest budget that every Gemini 2.5 model takes.
    const MAX_BUDGET: u64 = 24576;
    let is_native = [NAME, VERTEX].contains(&target.dialect.name());
    let config = Out::Object(Vec::new()).with("includeThoughts", Out::copy_of(get(own, "includeThoughts")));
    match thinking.effort() {
        _ if is_native && Family::of(target) != Family::Three => {
            config.with("thinkingBudget", thinking.budget().min(MAX_BUDGET))
        }
        _ if thinking.is_off() && !is_native => config.with("thinkingBudget", 0_u64),
        Some("none" | "minimal") => config.with("thinkingLevel", target.family().nearest_effort("minimal")),
        Some(level @ ("low" | "medium")) => config.with("thinkingLevel", target.family().nearest_effort(level)),
        _ => config.with("thinkingLevel", "high"),
    }
}
