//! Reads a Responses request into the shared model.

use crate::dialect::responses::{ENCRYPTED_REASONING, NAME};
use crate::error::Result;
use crate::memory::envelope;
use crate::model::{
    Block, Cache, Call, Changes, Format, Media, MediaKind, Opaque, Part, Reasoning, Request, Role, Settings, Signature,
    Source, Thinking, ThinkingDisplay, Tool, ToolKind, ToolResult, report_unhandled,
};
use crate::wire::json::{Json, Text};

const HANDLED: [&str; 7] = ["input", "instructions", "max_output_tokens", "reasoning", "text", "include", "store"];
const SEARCH_TOOL: &str = "tool_search";

pub(super) fn read_request<'a>(root: Json<'a>, changes: &mut Changes) -> Result<Request<'a>> {
    let is_used = |field: &&str| !root.get(field).is_empty() && root.get(field).bool() != Some(false);
    if let Some(field) = ["previous_response_id", "conversation", "prompt", "background"].into_iter().find(is_used) {
        return Err(super::missing_state(field));
    }
    let (reasoning, text) = (root.get("reasoning"), root.get("text"));
    report_unhandled(reasoning, "reasoning", &["effort", "summary", "generate_summary"], changes);
    if root.get("include").items().any(|what| !what.is(ENCRYPTED_REASONING)) {
        changes.dropped("include");
    }
    let mut request = Request {
        max_tokens: root.get("max_output_tokens").u64(),
        thinking: read_thinking(root),
        display: match reasoning.get("summary").or(reasoning.get("generate_summary")).tag() {
            "" => ThinkingDisplay::Unstated,
            "none" => ThinkingDisplay::Hidden,
            detail => ThinkingDisplay::Summary(detail),
        },
        format: Format::read(text.get("format")),
        settings: Settings::read(root, &HANDLED),
        ..Request::default()
    };
    request.settings.set("verbosity", text.get("verbosity"));

    read_tools(root.get("tools"), &mut request, changes);
    request.push(Role::System, Part::Text(root.get("instructions").text()));
    for item in root.get("input").one_or_many() {
        read_item(item, &mut request, changes);
    }
    request.choose_tools(root.get("tool_choice"));
    Ok(request)
}

pub(super) fn read_thinking(root: Json<'_>) -> Option<Thinking<'_>> {
    Some(root.get("reasoning").get("effort").tag()).filter(|effort| !effort.is_empty()).map(Thinking::Effort)
}

fn read_tools<'a>(tools: Json<'a>, request: &mut Request<'a>, changes: &mut Changes) {
    for outer in tools.items() {
        let is_group = outer.get("type").is("namespace");
        let namespace = if is_group { outer.get("name").text() } else { Text::default() };
        if is_group && !outer.get("description").is_empty() {
            changes.dropped("namespace.description");
        }
        for tool in if is_group { outer.get("tools") } else { outer }.one_or_many() {
            let function = || Tool::function(tool, tool.get("parameters"));
            let read = match tool.get("type").tag() {
                "function" => function(),
                "custom" => Tool::custom(tool),
                SEARCH_TOOL if tool.get("execution").is("client") => {
                    Tool { name: Text::plain(SEARCH_TOOL), kind: ToolKind::Search, ..function() }
                }
                _ => {
                    request.hosted_tools.push(Opaque { dialect: NAME, json: tool, essential: false });
                    continue;
                }
            };
            if tool.get("defer_loading").bool() == Some(true) {
                changes.dropped("tool.defer_loading");
            }
            request.tools.push(Tool { namespace: namespace.clone(), ..read });
        }
    }
}

fn read_item<'a>(item: Json<'a>, request: &mut Request<'a>, changes: &mut Changes) {
    let id = item.get("call_id");
    let result = |content| Part::Result(ToolResult { id: id.text(), content, ..ToolResult::default() });
    let part = match item.get("type").tag() {
        _ if item.is_string() => return request.push(Role::User, Part::Text(item.text())),
        "" | "message" if item.get("role").exists() => {
            let phase = Some(item.get("phase").tag()).filter(|phase| !phase.is_empty());
            let role = Role::read(item.get("role"));
            for part in item.get("content").one_or_many() {
                request.push(role, Block { part: read_part(part), cache: Cache::read(part), phase });
            }
            return;
        }
        "additional_tools" => return read_tools(item.get("tools"), request, changes),
        "reasoning" => Part::Reasoning(read_reasoning(item)),
        "function_call" => Part::Call(Call::read(id, item, false)),
        "custom_tool_call" => Part::Call(Call::read(id, item, true)),
        "function_call_output" | "custom_tool_call_output" => {
            result(item.get("output").one_or_many().map(read_part).collect())
        }
        "tool_search_call" if id.is_string() => {
            Part::Call(Call { name: Text::plain(SEARCH_TOOL), ..Call::read(id, item, false) })
        }
        "tool_search_output" if id.is_string() => {
            let known = request.tools.len();
            read_tools(item.get("tools"), request, changes);
            let found = request.tools[known..].iter().map(|tool| tool.name.clone());
            result(vec![Part::Text(Text::paragraphs([Text::plain("Tools found:")].into_iter().chain(found)))])
        }
        // References and compactions stand for history that only their issuer can read, so they can't be dropped.
        kind => {
            let essential = matches!(kind, "" | "item_reference" | "compaction" | "compaction_trigger");
            Part::Opaque(Opaque { dialect: NAME, json: item, essential })
        }
    };
    request.push(Role::Assistant, part);
}

fn read_reasoning(item: Json<'_>) -> Reasoning<'_> {
    let parts = Some(item.get("summary")).filter(|summary| !summary.is_empty()).unwrap_or(item.get("content"));
    let text = Text::paragraphs(parts.items().map(|part| part.get("text").text()));
    let token = item.get("encrypted_content");
    let signature = Signature { label: item.get("id").text(), ..Signature::new(token.text()) };
    envelope::open(token.tag(), &text).unwrap_or(Reasoning { text, signature, issuer: None })
}

fn read_part(part: Json<'_>) -> Part<'_> {
    let (image, file) = (part.get("image_url"), part.get("file_data").or(part.get("file_url")));
    match part.get("type").tag() {
        _ if part.is_string() => Part::Text(part.text()),
        "input_text" | "output_text" | "text" => Part::Text(part.get("text").text()),
        "refusal" => Part::Text(part.get("refusal").text()),
        "input_image" if image.is_string() => {
            let source = Source::from_url(image.tag());
            Part::Media(Media { detail: part.get("detail").text(), ..Media::new(MediaKind::Image, source) })
        }
        "input_file" if file.is_string() => Part::Media(Media::file(file, part)),
        _ => Part::Opaque(Opaque { dialect: NAME, json: part, essential: true }),
    }
}
