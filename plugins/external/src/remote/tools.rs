use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use serde::Deserialize;
use serde_json::{Value, json};
use waypost_registry::{Origin, Tool, ToolOutput, ToolProvider};

use super::Registrar;
use crate::{process::Process, registration::ToolSpec};

pub(super) fn register(registrar: &mut Registrar<'_>, process: &Arc<Process>, specs: &[ToolSpec]) {
    let taken: Vec<_> = registrar.registries.tool_providers.iter().flat_map(|(_, provider)| provider.tools()).collect();
    // `mcp__` names are reserved: an MCP server that is down lists no tools, but keys still hold grants for them.
    let is_taken = |name: &str| name.starts_with("mcp__") || taken.iter().any(|tool| tool.name == name);
    let (plugin, mut tools) = (&process.launch.name, Vec::new());
    for ToolSpec { name, description, parameters } in specs {
        if !(1..=64).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
            registrar.warn(format!("its tool {name:?} is left out; use up to 64 letters, digits, `_` and `-`"));
        } else if is_taken(name) && !registrar.plugin.entry.allow_tool_override {
            let advice = format!("set plugins.entries.{plugin}.allow_tool_override: true");
            registrar
                .warn(format!("its tool `{name}` is left out; to let it replace the other of that name, {advice}"));
        } else {
            let mut parameters = parameters.clone();
            parameters.entry("type").or_insert("object".into());
            let (name, description) = (name.clone(), description.clone());
            tools.push(Arc::new(Tool { name, description, parameters: parameters.into() }));
        }
    }
    if !tools.is_empty() {
        let provider: Arc<dyn ToolProvider> = Arc::new(RemoteTools { process: process.clone(), tools });
        registrar.add("tool provider", |it| &mut it.tool_providers, plugin, provider);
    }
}

struct RemoteTools {
    process: Arc<Process>,
    tools: Vec<Arc<Tool>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Answer {
    Text(String),
    Blocks {
        content: Vec<Value>,
        structured: Option<Value>,
        #[serde(default)]
        is_error: bool,
    },
}

impl ToolProvider for RemoteTools {
    fn tools(&self) -> Vec<Arc<Tool>> {
        self.tools.clone()
    }

    fn call<'a>(&'a self, tool: &'a Tool, arguments: Value, origin: &'a Origin) -> BoxFuture<'a, ToolOutput> {
        let (caller, session) = (origin.caller.owner(), &origin.session);
        let params = json!({"name": tool.name, "arguments": arguments, "caller": caller, "session_id": session});
        let output = |answer| match answer {
            Ok(Answer::Text(text)) => ToolOutput::text(text),
            Ok(Answer::Blocks { content, structured, is_error }) => ToolOutput { content, structured, is_error },
            Err(error) => ToolOutput::error(json!({"error": format!("{error}")}).to_string()),
        };
        self.process.call("tool.call", params, Some(origin)).map(output).boxed()
    }
}
