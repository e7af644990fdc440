//! Reads a Messages request into the shared model.

use crate::dialect::messages::NAME;
use crate::memory::envelope;
use crate::model::{
    Block, Cache, Call, Changes, Format, Media, MediaKind, Opaque, Part, Reasoning, Request, Role, Settings, Signature,
    Source, Thinking, ThinkingDisplay, Tool, ToolChoice, ToolResult, report_unhandled,
};
use crate::wire::json::{Json, Text};

const HANDLED: [&str; 7] =
    ["system", "messages", "max_tokens", "thinking", "output_config", "output_format", "metadata"];

pub(super) fn read_request<'a>(root: Json<'a>, changes: &mut Changes) -> Request<'a> {
    let (config, choice) = (root.get("output_config"), root.get("tool_choice"));
    report_unhandled(config, "output_config", &["effort", "format"], changes);
    let mut request = Request {
        max_tokens: root.get("max_tokens").u64(),
        thinking: read_thinking(root),
        display: read_display(root),
        format: config.get("format").or(root.get("output_format")).get("schema").some().map(read_format),
        tool_choice: match choice.get("type").tag() {
            "auto" => Some(ToolChoice::Auto),
            "none" => Some(ToolChoice::None),
            "any" => Some(ToolChoice::Required),
            "tool" => Some(ToolChoice::Named(choice.get("name").text())),
            _ => None,
        },
        settings: Settings::read(root, &HANDLED),
        ..Request::default()
    };
    request.settings.set("user", root.get("metadata").get("user_id").some_text());
    if choice.get("disable_parallel_tool_use").bool() == Some(true) {
        request.settings.set("parallel_tool_calls", false);
    }

    read_content(Role::System, root.get("system"), &mut request, changes);
    for message in root.get("messages").items() {
        report_unhandled(message, "message", &["role", "content"], changes);
        read_content(Role::read(message.get("role")), message.get("content"), &mut request, changes);
    }
    for tool in root.get("tools").items() {
        if matches!(tool.get("type").tag(), "" | "custom") {
            let handled = ["type", "name", "description", "input_schema", "strict", "cache_control"];
            report_unhandled(tool, "tool", &handled, changes);
            request.tools.push(Tool::function(tool, tool.get("input_schema")));
        } else {
            request.hosted_tools.push(Opaque { dialect: NAME, json: tool, essential: false });
        }
    }
    request
}

pub(super) fn read_thinking(root: Json<'_>) -> Option<Thinking<'_>> {
    let (thinking, effort) = (root.get("thinking"), root.get("output_config").get("effort").tag());
    match thinking.get("budget_tokens").u64() {
        _ if matches!(thinking.get("type").tag(), "disabled" | "between_tools") => Some(Thinking::Off),
        Some(budget) => Some(Thinking::Budget(budget)),
        None if !effort.is_empty() => Some(Thinking::Effort(effort)),
        None => thinking.is_object().then_some(Thinking::Auto),
    }
}

pub(crate) fn read_display(root: Json<'_>) -> ThinkingDisplay<'_> {
    match root.get("thinking").get("display").tag() {
        "" => ThinkingDisplay::Unstated,
        "omitted" => ThinkingDisplay::Hidden,
        _ => ThinkingDisplay::Summary("auto"),
    }
}

/// In the Messages API, an output schema is always strict.
fn read_format(schema: Json<'_>) -> Format<'_> {
    Format::Schema { schema: schema.raw().into(), name: Text::default(), description: Text::default(), strict: true }
}

fn read_content<'a>(role: Role, content: Json<'a>, request: &mut Request<'a>, changes: &mut Changes) {
    for block in content.one_or_many() {
        let cache = Cache::read(block).or_else(|| block.get("content").items().filter_map(Cache::read).last());
        let reasoning = |text, token: Json<'a>, signature| {
            Part::Reasoning(envelope::open(token.tag(), &text).unwrap_or(Reasoning { text, signature, issuer: None }))
        };
        let part = match block.get("type").tag() {
            "thinking" => {
                let token = block.get("signature");
                reasoning(block.get("thinking").text(), token, Signature::new(token.text()))
            }
            "redacted_thinking" => {
                reasoning(Text::default(), block.get("data"), Signature::redacted(block.get("data").text()))
            }
            "tool_use" => Part::Call(Call {
                id: block.get("id").text(),
                name: block.get("name").text(),
                arguments: block.get("input").raw().into(),
                ..Call::default()
            }),
            "tool_result" => Part::Result(ToolResult {
                id: block.get("tool_use_id").text(),
                content: block.get("content").one_or_many().map(|part| read_part(part, role, changes)).collect(),
                is_error: block.get("is_error").bool() == Some(true),
                ..ToolResult::default()
            }),
            _ => read_part(block, role, changes),
        };
        request.push(role, Block::new(part, cache));
    }
}

fn read_part<'a>(part: Json<'a>, role: Role, changes: &mut Changes) -> Part<'a> {
    let (source, title) = (part.get("source"), part.get("title").text());
    let citations = part.get("citations");
    if citations.first().exists() || citations.get("enabled").bool() == Some(true) {
        changes.dropped("citations");
    }
    let passages = |content: Json<'a>| content.one_or_many().map(|passage| passage.get("text").or(passage).text());
    let is_text = |content: Json<'a>| content.one_or_many().all(|passage| passage.get("text").or(passage).is_string());
    match (part.get("type").tag(), Source::read(source)) {
        _ if part.is_string() => Part::Text(part.text()),
        ("text", _) => Part::Text(part.get("text").text()),
        ("image", Some(source)) => Part::Media(Media::new(MediaKind::Image, source)),
        ("document", Some(source)) => {
            if !part.get("context").is_empty() {
                changes.dropped("document.context");
            }
            Part::Media(Media { name: title, ..Media::new(MediaKind::Document, source) })
        }
        ("document", None) if !source.get("type").is("file") && is_text(source.get("content")) => {
            changes.rewrote("text_document");
            let heading = [title, part.get("context").text()].into_iter();
            Part::Text(Text::paragraphs(heading.chain(passages(source.get("data").or(source.get("content"))))))
        }
        ("search_result", _) => {
            changes.rewrote("search_result");
            Part::Text(Text::paragraphs([title, source.text()].into_iter().chain(passages(part.get("content")))))
        }
        ("tool_reference", _) => Part::Text(part.get("tool_name").text()),
        (kind, _) => {
            let essential = role == Role::User || kind == "compaction";
            Part::Opaque(Opaque { dialect: NAME, json: part, essential })
        }
    }
}
