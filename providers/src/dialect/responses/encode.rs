//! Encodes the shared model as a Responses request. It sends the whole history, and asks that nothing be stored.

use super::decode::RAW_TEXT;
use crate::dialect::{Encoded, Target};
use crate::error::Result;
use crate::model::{
    Block, Changes, Format, Media, MediaKind, Part, Reasoning, Request, Role, Source, ThinkingDisplay, Tool,
    ToolChoice, Turn,
};
use crate::wire::json::{Out, Text, object};

const MIN_LIMIT: u64 = 16;
const SETTINGS: [&str; 7] = [
    "temperature",
    "top_p",
    "parallel_tool_calls",
    "user",
    "safety_identifier",
    "prompt_cache_key",
    "prompt_cache_retention",
];

pub(super) fn encode<'a>(request: &'a Request<'a>, target: &Target<'a>, changes: &mut Changes) -> Result<Encoded<'a>> {
    let mut input = Vec::new();
    if lacks_word_json(request) {
        let role = if target.quirks.developer_role == Some(false) { "system" } else { "developer" };
        input.push(object! { "type": "message", "role": role, "content": "Answer in JSON." });
        changes.rewrote("response_format");
    }
    for turn in &request.turns {
        add_turn(turn, target, &mut input, changes)?;
    }
    if request.max_tokens.is_some_and(|limit| limit < MIN_LIMIT) {
        changes.set("max_tokens", MIN_LIMIT);
    }
    let hosted = request.hosted_tools.iter().map(|tool| Out::from(tool.json));
    let instructions = Some(request.system_text());
    let text = object! {
        "format": request.format.as_ref().map(format),
        "verbosity": request.settings.take("verbosity"),
    };
    let may_reason = target.info.supports_reasoning.unwrap_or(true);
    let mut body = object! {
        "model": target.model,
        "tools": Out::from_iter(request.tools.iter().map(tool).chain(hosted)).unless_empty(),
        "instructions": instructions.filter(|text| !text.is_empty() || target.quirks.requires_instructions),
        "input": input,
        "tool_choice": request.tool_choice.as_ref().map(tool_choice),
        "max_output_tokens": request.max_tokens.map(|limit| limit.max(MIN_LIMIT)),
        "reasoning": reasoning_settings(request, target, changes),
        "text": text.unless_empty(),
        "store": false,
        "include": may_reason.then(|| Out::from_iter([super::ENCRYPTED_REASONING])),
        "stream": request.stream.then_some(true),
    };
    for name in SETTINGS {
        body = body.with(name, request.settings.take(name));
    }
    Ok(Encoded::new("/responses", body))
}

fn reasoning_settings<'a>(request: &Request<'a>, target: &Target<'a>, changes: &mut Changes) -> Out<'a> {
    let effort = request.thinking.and_then(|thinking| thinking.effort_for(target, changes));
    let summary = match (request.display, request.thinking) {
        _ if target.info.supports_reasoning == Some(false) => None,
        (ThinkingDisplay::Summary(detail), _) => Some(detail),
        (ThinkingDisplay::Unstated, Some(thinking)) if !thinking.is_off() => Some("auto"),
        _ => None,
    };
    object! { "effort": effort, "summary": summary }.unless_empty()
}

/// JSON mode is refused unless the input mentions JSON, and `instructions` don't count.
fn lacks_word_json(request: &Request<'_>) -> bool {
    let mut texts = request.turns.iter().flat_map(Turn::parts).filter_map(Part::text);
    let mentions_json =
        |text: Text<'_>| text.as_escaped().as_bytes().windows(4).any(|it| it.eq_ignore_ascii_case(b"json"));
    matches!(request.format, Some(Format::Object)) && !texts.any(mentions_json)
}

fn add_turn<'a>(turn: &'a Turn<'a>, target: &Target<'a>, out: &mut Vec<Out<'a>>, changes: &mut Changes) -> Result<()> {
    let (mut content, mut calls) = (Vec::new(), Vec::new());
    // Other dialects' clients can't send `phase` back, so infer it: text beside tool calls is commentary.
    let usual_phase = if turn.calls().next().is_some() { "commentary" } else { "final_answer" };
    let usual_phase = target.family().phases.then_some(usual_phase);
    for Block { part, phase, .. } in &turn.blocks {
        // Some servers want results straight after their calls, so text that followed a call goes before it.
        let items = if calls.is_empty() { &mut *out } else { &mut calls };
        match part {
            Part::Call(call) => calls.push(object! {
                "type": "function_call",
                "call_id": &call.id,
                "name": &call.name,
                "arguments": &*call.arguments,
            }),
            Part::Result(result) => {
                let is_text = result.content.iter().all(|part| matches!(part, Part::Text(_)));
                let parts = result.content.iter().map(|part| input_part(part, target));
                let output = if is_text { result.text().into() } else { parts.collect::<Result<Out<'_>>>()? };
                items.push(object! { "type": "function_call_output", "call_id": &result.id, "output": output });
            }
            Part::Reasoning(reasoning) => items.push(reasoning_item(reasoning, changes)),
            _ if turn.role != Role::Assistant => content.push(input_part(part, target)?),
            Part::Text(text) => out.push(
                object! { "type": "message", "role": "assistant", "content": text, "phase": phase.or(usual_phase) },
            ),
            _ => items.push(input_part(part, target)?),
        }
    }
    out.append(&mut calls);
    if !content.is_empty() {
        let role = match (turn.role, target.quirks.developer_role) {
            (Role::System, Some(false)) => "system",
            (Role::System, _) => "developer",
            _ => "user",
        };
        out.push(object! { "type": "message", "role": role, "content": content });
    }
    Ok(())
}

fn reasoning_item<'a>(reasoning: &'a Reasoning<'a>, changes: &mut Changes) -> Out<'a> {
    let Reasoning { text, signature, .. } = reasoning;
    let parts = |kind| Out::from_iter(text.some().map(|text| object! { "type": kind, "text": text }));
    if !signature.value.is_empty() {
        let (id, summary) = (signature.label.some(), parts("summary_text"));
        object! { "type": "reasoning", "id": id, "summary": summary, "encrypted_content": &signature.value }
    } else if signature.label == Text::plain(RAW_TEXT) {
        object! { "type": "reasoning", "summary": Out::EMPTY_ARRAY, "content": parts("reasoning_text") }
    } else {
        changes.dropped("reasoning");
        Out::Absent
    }
}

fn input_part<'a>(part: &'a Part<'a>, target: &Target<'a>) -> Result<Out<'a>> {
    Ok(match part {
        Part::Media(media) => media_part(media).ok_or_else(|| media.refused_by(target))?,
        Part::Opaque(opaque) => opaque.json.into(),
        _ => object! { "type": "input_text", "text": part.text() },
    })
}

fn media_part<'a>(media: &'a Media<'a>) -> Option<Out<'a>> {
    let url = media.source.to_url();
    Some(match (media.kind, &media.source) {
        (MediaKind::Image, _) => {
            let detail = media.detail.some().unwrap_or(Text::plain("auto"));
            object! { "type": "input_image", "image_url": url, "detail": detail }
        }
        (MediaKind::Document, Source::Url(_)) => object! { "type": "input_file", "file_url": url },
        (MediaKind::Document, _) => object! { "type": "input_file", "filename": media.file_name(), "file_data": url },
        (MediaKind::Audio, _) => return None,
    })
}

fn tool<'a>(tool: &'a Tool<'a>) -> Out<'a> {
    object! {
        "type": "function",
        "name": &tool.name,
        "description": tool.description.some(),
        "parameters": tool.schema.clone(),
        "strict": tool.strict,
    }
}

fn tool_choice<'a>(choice: &'a ToolChoice<'a>) -> Out<'a> {
    match choice {
        ToolChoice::Auto => "auto".into(),
        ToolChoice::None => "none".into(),
        ToolChoice::Required => "required".into(),
        ToolChoice::Named(name) => object! { "type": "function", "name": name },
    }
}

fn format<'a>(format: &'a Format<'a>) -> Out<'a> {
    format.spec().map_or_else(|| object! { "type": "json_object" }, |spec| spec.with("type", "json_schema"))
}
