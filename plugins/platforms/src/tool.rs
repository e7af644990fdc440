use std::sync::Arc;

use futures_util::future::BoxFuture;
use indexmap::IndexMap;
use serde_json::{Value, json};
use waypost_registry::{Origin, PlatformAdapter, Registry, Tool, ToolOutput, ToolProvider};

pub(crate) struct SendMessage {
    tool: Arc<Tool>,
    adapters: IndexMap<String, Arc<dyn PlatformAdapter>>,
}

impl SendMessage {
    pub(crate) fn to(adapters: &Registry<Arc<dyn PlatformAdapter>>) -> Self {
        let names: Vec<_> = adapters.names().collect();
        let properties = json!({"to": {"type": "string", "enum": names}, "text": {"type": "string"}});
        let tool = Tool {
            name: "send_message".to_owned(),
            description: "Sends plain text to the people at a destination.".to_owned(),
            parameters: json!({"type": "object", "properties": properties, "required": ["to", "text"]}),
        };
        let adapters = adapters.iter().map(|(name, adapter)| (name.to_owned(), adapter.clone())).collect();
        Self { tool: Arc::new(tool), adapters }
    }
}

impl ToolProvider for SendMessage {
    fn tools(&self) -> Vec<Arc<Tool>> {
        vec![self.tool.clone()]
    }

    fn call<'a>(&'a self, _: &'a Tool, arguments: Value, _: &'a Origin) -> BoxFuture<'a, ToolOutput> {
        Box::pin(async move {
            let Some(adapter) = arguments["to"].as_str().and_then(|name| self.adapters.get(name)) else {
                let names: Vec<_> = self.adapters.keys().map(String::as_str).collect();
                return ToolOutput::error(format!("`to` must be one of: {}.", names.join(", ")));
            };
            let Some(text) = arguments["text"].as_str().filter(|text| !text.trim().is_empty()) else {
                return ToolOutput::error("`text` must hold the message.");
            };
            match adapter.send(text).await {
                Ok(()) => ToolOutput::text("Sent."),
                Err(why) => ToolOutput::error(format!("Not delivered: {why}")),
            }
        })
    }
}
