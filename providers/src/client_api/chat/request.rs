//! Reads a chat request into the shared model.

use crate::client_api::messages;
use crate::dialect::Target;
use crate::dialect::chat::{NAME, fields};
use crate::error::{Failure, Result};
use crate::model::{
    Block, Cache, Call, Changes, Format, Media, MediaKind, Opaque, Part, Reasoning, Request, Role, Settings, Source,
    Thinking, ThinkingDisplay, Tool, ToolResult,
};
use crate::wire::json::{Json, Text};

const HANDLED: [&str; 8] = [
    "messages",
    "max_tokens",
    "max_completion_tokens",
    "response_format",
    "reasoning_effort",
    "reasoning",
    "thinking",
    "modalities",
];

/// Names a feature of the request that no other dialect supports, if it uses one.
pub(super) fn untranslatable(root: Json<'_>, makes_images: bool) -> Option<&'static str> {
    let is_other_output = |kind: Json<'_>| !kind.is("text") && (!kind.is("image") || !makes_images);
    let features = [
        (root.get("n").u64().is_some_and(|n| n > 1), "`n` above 1"),
        (root.get("modalities").items().any(is_other_output), "output other than text"),
        (!root.get("functions").is_empty(), "`functions`, unlike `tools`,"),
    ];
    features.into_iter().find(|(is_asked, _)| *is_asked).map(|(_, what)| what)
}

pub(super) fn read_request<'a>(root: Json<'a>, target: &Target<'_>, changes: &mut Changes) -> Result<Request<'a>> {
    if let Some(what) = untranslatable(root, target.family().makes_images) {
        return Err(Failure::unsupported(format!("{what} needs a provider that speaks chat completions")));
    }
    let mut request = Request {
        max_tokens: root.get("max_completion_tokens").or(root.get("max_tokens")).u64(),
        thinking: read_thinking(root),
        display: read_display(root),
        format: Format::read(root.get("response_format")),
        settings: Settings::read(root, &HANDLED),
        ..Request::default()
    };
    for message in root.get("messages").items() {
        read_message(message, &mut request, changes);
    }
    for tool in root.get("tools").items() {
        let (function, custom) = (tool.get("function"), tool.get("custom"));
        let read = match (function.is_object(), custom.is_object()) {
            (true, _) => Tool::function(function, function.get("parameters")),
            (_, true) => Tool::custom(custom),
            _ => {
                request.hosted_tools.push(Opaque { dialect: NAME, json: tool, essential: false });
                continue;
            }
        };
        request.tools.push(Tool { cache: Cache::read(tool).or(read.cache), ..read });
    }
    request.choose_tools(root.get("tool_choice"));
    Ok(request)
}

pub(super) fn wants_usage(root: Json<'_>) -> bool {
    root.get("stream_options").get("include_usage").bool() == Some(true)
}

/// Accepts every provider's way of requesting reasoning, because clients use that of their usual provider.
pub(super) fn read_thinking(root: Json<'_>) -> Option<Thinking<'_>> {
    let (reasoning, thinking) = (root.get("reasoning"), root.get("thinking"));
    let effort = root.get("reasoning_effort").or(reasoning.get("effort")).tag();
    let is_switched_off = matches!(thinking.get("type").tag(), "disabled" | "between_tools");
    if is_switched_off || reasoning.get("enabled").bool() == Some(false) {
        Some(Thinking::Off)
    } else if let Some(budget) = reasoning.get("max_tokens").or(thinking.get("budget_tokens")).u64() {
        Some(Thinking::Budget(budget))
    } else if !effort.is_empty() {
        Some(Thinking::Effort(effort))
    } else {
        (!reasoning.is_empty() || !thinking.is_empty()).then_some(Thinking::Auto)
    }
}

fn read_display(root: Json<'_>) -> ThinkingDisplay<'_> {
    let reasoning = root.get("reasoning");
    match (reasoning.get("exclude").bool(), reasoning.get("summary").tag()) {
        (Some(true), _) => ThinkingDisplay::Hidden,
        (_, "") => messages::request::read_display(root),
        (_, detail) => ThinkingDisplay::Summary(detail),
    }
}

fn read_message<'a>(message: Json<'a>, request: &mut Request<'a>, changes: &mut Changes) {
    let (role, content) = (Role::read(message.get("role")), message.get("content"));
    if matches!(message.get("role").tag(), "tool" | "function") {
        let cache = Cache::read(message).or_else(|| content.items().filter_map(Cache::read).last());
        let (id, content) = (message.get("tool_call_id").text(), content.one_or_many().map(read_part).collect());
        return request.push(role, Block::new(Part::Result(ToolResult { id, content, ..Default::default() }), cache));
    }
    for (key, value) in message.fields().filter(|(_, value)| !value.is_empty()) {
        match key.tag() {
            "name" | "audio" | "images" | "function_call" => changes.dropped(format_args!("message.{}", key.tag())),
            "reasoning_details" | "extra_content" if fields::signatures(value).next().is_some() => {
                changes.dropped("signatures")
            }
            _ => {}
        }
    }
    let is_assistant = role == Role::Assistant;
    if is_assistant && let Some(text) = fields::reasoning(message).1.some_text() {
        request.push(role, Part::Reasoning(Reasoning { text, ..Reasoning::default() }));
    }
    for part in content.one_or_many().chain(message.get("refusal").some()) {
        request.push(role, Block::new(read_part(part), Cache::read(part)));
    }
    for call in message.get("tool_calls").items() {
        let is_custom = call.get("type").is("custom");
        let read = Call::read(call.get("id"), call.get(if is_custom { "custom" } else { "function" }), is_custom);
        request.push(role, Block::new(Part::Call(read), Cache::read(call)));
        if !call.get("extra_content").is_empty() {
            changes.dropped("signatures");
        }
    }
    let blocks = request.turns.last_mut().map_or(&mut request.system, |turn| &mut turn.blocks);
    if let (Some(cache), Some(last)) = (Cache::read(message), blocks.last_mut()) {
        last.cache = Some(cache);
    }
}

fn read_part(part: Json<'_>) -> Part<'_> {
    let kind = part.get("type").tag();
    let body = part.get(kind);
    match kind {
        _ if part.is_string() => Part::Text(part.text()),
        "text" | "refusal" => Part::Text(body.text()),
        "image_url" => {
            let source = Source::from_url(body.get("url").or(body).tag());
            Part::Media(Media { detail: body.get("detail").text(), ..Media::new(MediaKind::Image, source) })
        }
        "file" if body.get("file_data").is_string() => Part::Media(Media::file(body.get("file_data"), body)),
        "input_audio" => {
            let media_type = format!("audio/{}", body.get("format").tag()).into();
            Part::Media(Media::new(MediaKind::Audio, Source::Data { media_type, base64: body.get("data").text() }))
        }
        _ if part.is_null() => Part::Text(Text::default()),
        _ => Part::Opaque(Opaque { dialect: NAME, json: part, essential: kind != "thinking" }),
    }
}
