//! Encodes the shared model as a chat request.

use super::{decode, fields};
use crate::catalog::{MaxTokensField, ReasoningControl, ReasoningHistory};
use crate::dialect::{Encoded, Target};
use crate::error::Result;
use crate::model::{
    Block, Cache, Changes, Format, Media, MediaKind, Part, Request, Role, Source, Thinking, Tool, ToolChoice, Turn,
};
use crate::wire::json::{Index, Out, Text, object};

const SETTINGS: [&str; 9] = [
    "temperature",
    "top_p",
    "stop",
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "parallel_tool_calls",
    "user",
    "prompt_cache_key",
];

pub(super) fn encode<'a>(request: &'a Request<'a>, target: &Target<'a>, changes: &mut Changes) -> Result<Encoded<'a>> {
    let quirks = target.quirks;
    let mut messages = vec![message("system", &request.system, target)?];
    for turn in &request.turns {
        match turn.role {
            Role::System => messages.push(message("system", &turn.blocks, target)?),
            Role::Assistant => messages.push(assistant(turn, target)?),
            Role::User => user(turn, target, &mut messages, changes)?,
        }
    }
    let asks_for_usage = request.stream && !quirks.no_stream_options;
    let mut body = object! {
        "model": target.model,
        "tools": Out::from_iter(request.tools.iter().map(tool)).unless_empty(),
        "messages": messages,
        "tool_choice": request.tool_choice.as_ref().map(tool_choice),
        "response_format": request.format.as_ref().map(format),
        "stream": request.stream.then_some(true),
        "stream_options": asks_for_usage.then(|| object! { "include_usage": true }),
    };
    let limit_field = match quirks.max_tokens_field.or(target.family().max_tokens_field) {
        Some(MaxTokensField::MaxCompletionTokens) => "max_completion_tokens",
        Some(MaxTokensField::MaxTokens) | None => "max_tokens",
    };
    body = body.with(limit_field, request.max_tokens);
    for name in SETTINGS.into_iter().chain(quirks.cache_markers.then_some("cache_control")) {
        body = body.with(name, request.settings.take(name));
    }
    Ok(Encoded::new("/chat/completions", with_reasoning(body, request, target, changes)))
}

fn with_reasoning<'a>(body: Out<'a>, request: &Request<'a>, target: &Target<'a>, changes: &mut Changes) -> Out<'a> {
    let Some(thinking) = request.thinking else { return body };
    let mut effort = || thinking.effort().and_then(|effort| target.effort_name("reasoning_effort", effort, changes));
    match target.quirks.reasoning_control {
        ReasoningControl::Effort => body.with("reasoning_effort", thinking.effort_for(target, changes)),
        ReasoningControl::ReasoningObject => match thinking {
            Thinking::Budget(tokens) => body.with("reasoning", object! { "max_tokens": tokens }),
            Thinking::Effort(_) => body.with("reasoning", object! { "effort": effort() }.unless_empty()),
            _ => body.with("reasoning", object! { "enabled": !thinking.is_off() }),
        },
        ReasoningControl::ThinkingSwitch => {
            // These providers refuse a forced tool call while thinking is on.
            let is_on = !thinking.is_off() && !request.forces_a_call();
            if is_on == thinking.is_off() {
                changes.dropped("thinking");
            }
            body.with("thinking", object! { "type": if is_on { "enabled" } else { "disabled" } })
        }
        ReasoningControl::None => {
            changes.dropped("thinking");
            body.with("reasoning_effort", Out::Absent)
        }
    }
}

fn user<'a>(turn: &'a Turn<'a>, target: &Target<'a>, messages: &mut Vec<Out<'a>>, changes: &mut Changes) -> Result<()> {
    let mut rest = turn.blocks.as_slice();
    while let [Block { part: Part::Result(result), cache, .. }, after @ ..] = rest {
        let content = match target.quirks.cache_markers {
            true => vec![text_part(result.text()).with("cache_control", cache.map(Cache::control))].into(),
            false => Out::from(result.text()),
        };
        messages.push(object! { "role": "tool", "tool_call_id": &result.id, "content": content });
        rest = after;
    }
    if target.quirks.no_user_after_tool && !rest.is_empty() && rest.len() < turn.blocks.len() {
        messages.push(object! { "role": "assistant", "content": "I have the results." });
        changes.rewrote("turn_order");
    }
    messages.push(message("user", rest, target)?);
    Ok(())
}

fn assistant<'a>(turn: &'a Turn<'a>, target: &Target<'a>) -> Result<Out<'a>> {
    let (mut calls, mut thoughts, mut details) = (Vec::new(), Vec::new(), Vec::new());
    let (mut field, mut message_extra, mut call_extra) = ("reasoning_content", None, None);
    for block in &turn.blocks {
        match &block.part {
            Part::Call(call) => calls.push(object! {
                "id": &call.id,
                "type": "function",
                "function": object! { "name": &call.name, "arguments": &*call.arguments },
                "extra_content": call_extra.take(),
                "cache_control": block.cache.map(Cache::control),
            }),
            Part::Reasoning(reasoning) => {
                thoughts.push(reasoning.text.borrowed());
                // The signature came back from the client, so it is parsed again and not trusted to be JSON.
                let (value, mut index) = (reasoning.signature.value.to_plain(), Index::default());
                let value = index.read(&value).unwrap_or_default();
                match reasoning.signature.label.as_escaped() {
                    decode::ON_CALL => call_extra = Some(Out::copy_of(value)),
                    decode::ON_MESSAGE => message_extra = Some(Out::copy_of(value)),
                    decode::IN_REASONING => {
                        field = "reasoning";
                        details.extend(value.items().map(Out::copy_of));
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }
    let mut thoughts = Some(Text::paragraphs(thoughts)).filter(|text| !text.is_empty());
    if target.quirks.reasoning_history == ReasoningHistory::Required {
        (field, thoughts) = ("reasoning_content", thoughts.or(Some(fields::no_reasoning())));
    }
    let message = object! {
        "role": "assistant",
        "content": content(&turn.blocks, target)?.or_null(),
        "tool_calls": Out::Array(calls).unless_empty(),
        "reasoning_details": Out::Array(details).unless_empty(),
        "extra_content": message_extra,
    };
    Ok(message.with(field, thoughts))
}

fn message<'a>(role: &'a str, blocks: &'a [Block<'a>], target: &Target<'a>) -> Result<Out<'a>> {
    if blocks.is_empty() {
        return Ok(Out::Absent);
    }
    Ok(object! { "role": role, "content": content(blocks, target)? })
}

/// Uses a plain string where possible, because every server accepts one. The choice never depends on where cache
/// markers are, because they move between turns.
fn content<'a>(blocks: &'a [Block<'a>], target: &Target<'a>) -> Result<Out<'a>> {
    if !target.quirks.cache_markers && !blocks.iter().any(|block| matches!(block.part, Part::Media(_))) {
        let text = Text::paragraphs(blocks.iter().filter_map(|block| block.part.text()));
        return Ok(if text.is_empty() { Out::Absent } else { text.into() });
    }
    let mut parts = Vec::with_capacity(blocks.len());
    for block in blocks {
        let part = match &block.part {
            Part::Text(text) => text_part(text.borrowed()),
            Part::Media(media) => media_part(media).ok_or_else(|| media.refused_by(target))?,
            _ => continue,
        };
        parts.push(part.with("cache_control", block.cache.map(Cache::control)));
    }
    Ok(Out::Array(parts).unless_empty())
}

fn text_part(text: Text<'_>) -> Out<'_> {
    object! { "type": "text", "text": text }
}

fn media_part<'a>(media: &'a Media<'a>) -> Option<Out<'a>> {
    let (kind, body) = match (media.kind, &media.source) {
        (MediaKind::Image, source) => {
            let detail = media.detail.some().map(|detail| match detail.as_escaped() {
                "original" => Text::plain("high"),
                _ => detail,
            });
            ("image_url", object! { "url": source.to_url(), "detail": detail })
        }
        (MediaKind::Document, source @ Source::Data { .. }) => {
            ("file", object! { "filename": media.file_name(), "file_data": source.to_url() })
        }
        _ => return None,
    };
    Some(object! { "type": kind }.with(kind, body))
}

fn tool<'a>(tool: &'a Tool<'a>) -> Out<'a> {
    let function = object! {
        "name": &tool.name,
        "description": tool.description.some(),
        "parameters": tool.schema.clone(),
        "strict": tool.strict.then_some(true),
    };
    object! { "type": "function", "function": function, "cache_control": tool.cache.map(Cache::control) }
}

fn tool_choice<'a>(choice: &'a ToolChoice<'a>) -> Out<'a> {
    match choice {
        ToolChoice::Auto => "auto".into(),
        ToolChoice::None => "none".into(),
        ToolChoice::Required => "required".into(),
        ToolChoice::Named(name) => object! { "type": "function", "function": object! { "name": name } },
    }
}

fn format<'a>(format: &'a Format<'a>) -> Out<'a> {
    match format.spec() {
        Some(spec) => object! { "type": "json_schema", "json_schema": spec },
        None => object! { "type": "json_object" },
    }
}
