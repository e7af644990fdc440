//! Connects to the MCP servers that the editor supplies for a session.

use std::{path::Path, sync::Arc};

use agent_client_protocol::v1::schema::{HttpHeader, McpServer, McpServerHttp, McpServerSse, McpServerStdio};
use http::{HeaderName, HeaderValue};
use url::Url;
use waypost_registry::{Host, ToolProvider, ToolServer};

use crate::error::Error;

const PROTOCOL: &str = "mcp";

pub(crate) type Tools = Vec<Arc<dyn ToolProvider>>;

pub(crate) fn can_connect(host: &dyn Host) -> bool {
    host.registries().tool_connectors.get(PROTOCOL).is_some()
}

pub(crate) async fn connect(host: &dyn Host, servers: Vec<McpServer>, cwd: &Path) -> Result<Tools, Error> {
    let servers = servers.into_iter().map(|server| describe(server, cwd)).collect::<Result<Vec<_>, _>>()?;
    match (host.registries().tool_connectors.get(PROTOCOL), servers.first()) {
        (_, None) => Ok(Vec::new()),
        (None, Some((name, _))) => Err(Error::Server(name.clone(), "needs a build with the `mcp` feature")),
        (Some(connector), _) => Ok(connector.connect(servers).await),
    }
}

fn describe(server: McpServer, cwd: &Path) -> Result<(String, ToolServer), Error> {
    match server {
        McpServer::Stdio(McpServerStdio { name, command, args, env, .. }) => {
            let env = env.into_iter().map(|variable| (variable.name, variable.value)).collect();
            Ok((name, ToolServer::Program { command, args, env, cwd: cwd.to_owned() }))
        }
        McpServer::Http(McpServerHttp { name, url, headers, .. }) => remote(name, &url, &headers, false),
        McpServer::Sse(McpServerSse { name, url, headers, .. }) => remote(name, &url, &headers, true),
        _ => {
            Err(Error::Server("unnamed".to_owned(), "uses an unknown transport; give its command or its HTTP address"))
        }
    }
}

fn remote(name: String, url: &str, headers: &[HttpHeader], is_sse: bool) -> Result<(String, ToolServer), Error> {
    let wrong = |cure| Error::Server(name.clone(), cure);
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| wrong("needs an address that starts with http:// or https://"))?;
    let headers = headers.iter().map(header).collect::<Option<_>>();
    let headers = headers.ok_or_else(|| wrong("needs headers that each have a plain name and one line"))?;
    Ok((name, ToolServer::Remote { url, headers, is_sse }))
}

fn header(header: &HttpHeader) -> Option<(HeaderName, HeaderValue)> {
    let mut value = HeaderValue::try_from(header.value.trim()).ok()?;
    value.set_sensitive(true);
    Some((HeaderName::try_from(&header.name).ok()?, value))
}
