//! `/mcp` serves a caller's tools, and its skills as MCP prompts. It is stateless, so any replica can answer.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::{BoxFuture, ready};
use futures_util::{StreamExt, stream};
use http::{HeaderValue, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, GetPromptRequestParams, GetPromptResponse,
    GetPromptResult, ListPromptsResult, ListToolsResult, PaginatedRequestParams, Prompt, PromptMessage, Role,
    ServerCapabilities, ServerConfig, Tool,
};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler, service::RequestContext};
use serde::Deserialize;
use serde_json::{Value, json};
use waypost_registry::{Host, Origin, Route, RouteBody, Skill, ToolOutput};

pub(crate) const PATH: &str = "/mcp";

type Reply = Response<RouteBody>;

pub(crate) struct Endpoint;

impl Route for Endpoint {
    fn handle(&self, request: Request<Bytes>, origin: Origin, host: Arc<dyn Host>) -> BoxFuture<'_, Reply> {
        Box::pin(async move {
            if request.uri().path().trim_end_matches('/') != PATH {
                return not_found("MCP is served at /mcp, over streamable HTTP.");
            }
            if request.headers().contains_key("mcp-session-id") {
                return not_found("Waypost issued no such session. Initialize again, without Mcp-Session-Id.");
            }
            // The gateway has already checked `Host`, `Origin` and the body's size against the operator's settings.
            let config = StreamableHttpServerConfig::default()
                .with_legacy_session_mode(false)
                .with_json_response(true)
                .disable_allowed_hosts()
                .with_max_request_body_bytes(usize::MAX);
            let handler = Handler { host, origin: Origin { surface: Some("mcp".into()), ..origin } };
            let sessions = Arc::new(NeverSessionManager::default());
            let service = StreamableHttpService::new(move || Ok(handler.clone()), sessions, config);
            let response = service.handle(request.map(Full::new)).await;
            response.map(|body| body.into_data_stream().map(|Ok(bytes)| bytes).boxed())
        })
    }
}

fn not_found(message: &str) -> Reply {
    let body = json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32600, "message": message}});
    let mut response = Response::new(stream::once(ready(body.to_string().into())).boxed());
    *response.status_mut() = StatusCode::NOT_FOUND;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// Handles one caller's MCP request, and exposes only what that caller may use.
#[derive(Clone)]
struct Handler {
    host: Arc<dyn Host>,
    origin: Origin,
}

type Page = Option<PaginatedRequestParams>;
type Context = RequestContext<RoleServer>;

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_prompts().enable_tools().build())
            .with_server_info(crate::identity())
    }

    async fn list_tools(&self, _: Page, _: Context) -> Result<ListToolsResult, ErrorData> {
        let tools = self.host.tools(&self.origin).into_iter().map(|tool| {
            let mut schema = tool.parameters.as_object().cloned().unwrap_or_default();
            // Clients reject the whole list if one schema lacks `type`.
            schema.insert("type".into(), "object".into());
            Tool::new(tool.name.clone(), tool.description.clone(), schema)
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(&self, request: CallToolRequestParams, context: Context) -> Result<CallToolResponse, ErrorData> {
        let call = self.host.call_tool(&request.name, request.arguments.unwrap_or_default().into(), &self.origin);
        let output = match context.ct.run_until_cancelled(call).await {
            Some(Ok(output)) => output,
            Some(Err(error)) if error.status == StatusCode::NOT_FOUND => {
                return Err(ErrorData::invalid_params(error.message, None));
            }
            // Return a hook's refusal as a tool result, so that the model sees it and can try something else.
            Some(Err(error)) => ToolOutput::error(error.message),
            None => ToolOutput::error("The call was cancelled."),
        };
        let block = |it: &Value| ContentBlock::deserialize(it).unwrap_or_else(|_| ContentBlock::text(it.to_string()));
        let mut result = CallToolResult::success(output.content.iter().map(block).collect());
        (result.structured_content, result.is_error) = (output.structured, Some(output.is_error));
        Ok(result.into())
    }

    async fn list_prompts(&self, _: Page, _: Context) -> Result<ListPromptsResult, ErrorData> {
        let registries = self.host.registries();
        let skills = registries.skills.iter().filter(|(name, _)| self.origin.caller.may_use(name));
        let prompt = |(name, skill): (&str, &Skill)| Prompt::new(name, Some(&skill.description), None);
        Ok(ListPromptsResult::with_all_items(skills.map(prompt).collect()))
    }

    async fn get_prompt(&self, request: GetPromptRequestParams, _: Context) -> Result<GetPromptResponse, ErrorData> {
        let (name, registries) = (&request.name, self.host.registries());
        let unknown = || ErrorData::invalid_params(format!("This caller has no prompt `{name:.64}`."), None);
        let skill = registries.skills.get(name).filter(|_| self.origin.caller.may_use(name)).ok_or_else(unknown)?;
        let text = skill.read().await.map_err(|error| ErrorData::internal_error(error.message, None))?;
        let messages = vec![PromptMessage::new_text(Role::User, text)];
        Ok(GetPromptResult::new(messages).with_description(&skill.description).into())
    }
}
