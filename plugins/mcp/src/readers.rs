//! Tools that read a server's resources and prompts. They have Hermes Agent's names.

use rmcp::model::{
    self, GetPromptRequestParams, PaginatedRequestParams, ReadResourceRequestParams, ServerCapabilities,
};
use rmcp::{ErrorData, Peer, RoleClient, ServiceError};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use waypost_registry::ToolOutput;

use crate::Filter;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reader {
    ListResources,
    ReadResource,
    ListPrompts,
    GetPrompt,
}

impl Reader {
    /// Those that the server can answer and the config allows.
    pub(crate) fn offered(server: &ServerCapabilities, filter: &Filter) -> impl Iterator<Item = Self> {
        let resources =
            [Self::ListResources, Self::ReadResource].map(|it| (it, server.resources.is_some(), filter.resources));
        let prompts = [Self::ListPrompts, Self::GetPrompt].map(|it| (it, server.prompts.is_some(), filter.prompts));
        resources.into_iter().chain(prompts).filter_map(|(reader, exists, is_wanted)| {
            (exists && is_wanted.unwrap_or_else(|| filter.allows(&reader.tool().name))).then_some(reader)
        })
    }

    pub(crate) fn tool(self) -> model::Tool {
        let text = json!({"type": "string"});
        let page = json!({"cursor": {"type": "string", "description": "The `nextCursor` of the page before"}});
        let (name, description, properties, required) = match self {
            Self::ListResources => ("list_resources", "Lists this server's resources.", page, None),
            Self::ReadResource => {
                ("read_resource", "Reads one of this server's resources.", json!({"uri": text}), Some("uri"))
            }
            Self::ListPrompts => ("list_prompts", "Lists this server's prompts.", page, None),
            Self::GetPrompt => {
                let properties = json!({"name": text, "arguments": {"type": "object", "additionalProperties": text}});
                (
                    "get_prompt",
                    "Gets one of this server's prompts, with its arguments filled in.",
                    properties,
                    Some("name"),
                )
            }
        };
        let schema = json!({"type": "object", "properties": properties, "required": required.as_slice()});
        model::Tool::new(name, description, model::object(schema))
    }

    pub(crate) async fn call(self, peer: &Peer<RoleClient>, arguments: Value) -> Result<ToolOutput, ServiceError> {
        let content = match self {
            Self::ListResources => {
                let page: PaginatedRequestParams = parse(arguments)?;
                let is_first = page.cursor.is_none();
                let mut listed = json!(peer.list_resources(Some(page)).await?);
                // A server need not have templates.
                if is_first && let Ok(templates) = peer.list_resource_templates(None).await {
                    listed["resourceTemplates"] = json!(templates.resource_templates);
                }
                return Ok(ToolOutput::text(listed.to_string()));
            }
            Self::ListPrompts => {
                return Ok(ToolOutput::text(json!(peer.list_prompts(Some(parse(arguments)?)).await?).to_string()));
            }
            Self::ReadResource => {
                let contents = peer.read_resource(parse::<ReadResourceRequestParams>(arguments)?).await?.contents;
                contents.iter().map(|resource| json!({"type": "resource", "resource": resource})).collect()
            }
            Self::GetPrompt => {
                let messages = peer.get_prompt(parse::<GetPromptRequestParams>(arguments)?).await?.messages;
                messages.iter().map(|message| json!(message.content)).collect()
            }
        };
        Ok(ToolOutput { content, structured: None, is_error: false })
    }
}

fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T, ServiceError> {
    let wrong = |error| ErrorData::invalid_params(format!("The arguments are wrong: {error}."), None);
    serde_json::from_value(arguments).map_err(|error| ServiceError::McpError(wrong(error)))
}
