//! Converts between ACP content blocks and OpenAI chat messages.

use std::path::PathBuf;

use agent_client_protocol::v1::schema::{EmbeddedResourceResource::TextResourceContents, *};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{editor::Editor, error::Error, files, terminal};

pub(crate) fn user_message(prompt: Vec<ContentBlock>) -> Result<Value, Error> {
    let text = |text: String| json!({"type": "text", "text": text});
    let part = |block| match block {
        ContentBlock::Text(block) => Ok(text(block.text)),
        ContentBlock::ResourceLink(link) => Ok(text(format!("[{}]({})", link.name, link.uri))),
        ContentBlock::Resource(EmbeddedResource { resource: TextResourceContents(file), .. }) => {
            Ok(text(format!("<file uri=\"{}\">\n{}\n</file>", file.uri, file.text)))
        }
        ContentBlock::Image(ImageContent { mime_type, data, .. }) => {
            Ok(json!({"type": "image_url", "image_url": {"url": format!("data:{mime_type};base64,{data}")}}))
        }
        _ => Err(Error::Content),
    };
    let parts = prompt.into_iter().map(part).collect::<Result<Vec<_>, _>>()?;
    Ok(json!({"role": "user", "content": parts}))
}

/// Converts one part of a user message back to a content block.
pub(crate) fn block(part: &Value) -> ContentBlock {
    let image = part["image_url"]["url"].as_str().and_then(|url| url.strip_prefix("data:")?.split_once(";base64,"));
    match image {
        Some((mime_type, data)) => ContentBlock::Image(ImageContent::new(data, mime_type)),
        None => part["text"].as_str().unwrap_or_default().into(),
    }
}

/// Converts a model's tool call. It gets a fresh id, since some providers give every call the same one.
pub(crate) fn tool_call(editor: &Editor, call: &Value) -> ToolCall {
    let arguments = call["function"]["arguments"].as_str().and_then(|text| serde_json::from_str(text).ok());
    let name = call["function"]["name"].as_str().unwrap_or_default();
    describe(editor, ToolCallId::new(Uuid::new_v4().to_string()), name, arguments.unwrap_or_default())
}

pub(crate) fn describe(editor: &Editor, id: ToolCallId, name: &str, arguments: Value) -> ToolCall {
    let path = arguments["path"].as_str().map(|path| editor.cwd.join(path));
    let on_file = |verb, kind, path: PathBuf| {
        let call = ToolCall::new(id.clone(), format!("{verb} {}", path.display()));
        call.kind(kind).locations(vec![ToolCallLocation::new(path)])
    };
    let call = match (name, path) {
        (files::READ, Some(path)) => on_file("Read", ToolKind::Read, path),
        (files::WRITE, Some(path)) => on_file("Write", ToolKind::Edit, path),
        (terminal::NAME, _) => {
            ToolCall::new(id.clone(), arguments["command"].as_str().unwrap_or(name)).kind(ToolKind::Execute)
        }
        _ => ToolCall::new(id.clone(), name),
    };
    call.name(name.to_owned()).raw_input(arguments)
}

pub(crate) fn result(message: &Value, is_error: bool) -> ToolCallUpdateFields {
    let status = if is_error { ToolCallStatus::Failed } else { ToolCallStatus::Completed };
    let text = message["content"].as_str().unwrap_or_default();
    ToolCallUpdateFields::new().status(status).content(vec![text.into()])
}
