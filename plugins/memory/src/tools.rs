//! `memory_search`, `memory_save` and `memory_forget`.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use waypost_registry::{Memory, MemoryError, Origin, Tool, ToolOutput, ToolProvider};

const SEARCH: &str = "memory_search";
const SAVE: &str = "memory_save";
const FORGET: &str = "memory_forget";
const DEFAULT_LIMIT: u64 = 10;
const MAX_LIMIT: u64 = 100;
const MAX_ARGUMENT_BYTES: usize = 64 << 10;

pub(crate) struct Tools {
    memory: Arc<dyn Memory>,
    tools: [Arc<Tool>; 3],
}

impl Tools {
    pub(crate) fn over(memory: Arc<dyn Memory>) -> Self {
        let tool = |name: &str, description: &str, needed: &str, properties: Value| {
            let parameters = json!({"type": "object", "properties": properties, "required": [needed]});
            Arc::new(Tool { name: name.to_owned(), description: description.to_owned(), parameters })
        };
        let (text, limit) = (json!({"type": "string"}), json!({"type": "integer", "minimum": 1, "maximum": MAX_LIMIT}));
        let search = "Finds notes from earlier conversations by their words. An empty query gives the latest.";
        let tools = [
            tool(SEARCH, search, "query", json!({"query": text, "limit": limit})),
            tool(SAVE, "Keeps the facts in a text for later conversations.", "text", json!({"text": text})),
            tool(FORGET, "Removes a note that is wrong or out of date.", "id", json!({"id": text})),
        ];
        Self { memory, tools }
    }

    async fn run(&self, tool: &str, arguments: &Value, origin: &Origin) -> Result<Value, MemoryError> {
        let text = |name: &str| {
            let text = arguments[name].as_str().filter(|text| text.len() <= MAX_ARGUMENT_BYTES);
            text.ok_or_else(|| MemoryError(format!("`{name}` must be a text of at most 64 KiB")))
        };
        match tool {
            SEARCH => {
                let limit = arguments["limit"].as_u64().unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT);
                Ok(json!({"notes": self.memory.recall(text("query")?, limit as usize, origin).await?}))
            }
            SAVE => Ok(json!({"notes": self.memory.remember(text("text")?, origin).await?})),
            _ if self.memory.forget(text("id")?, origin).await? => Ok(json!({"forgotten": true})),
            _ => Err(MemoryError(format!("there is no note with that id; {SEARCH} gives each note's"))),
        }
    }
}

impl ToolProvider for Tools {
    fn tools(&self) -> Vec<Arc<Tool>> {
        self.tools.to_vec()
    }

    fn call<'a>(&'a self, tool: &'a Tool, arguments: Value, origin: &'a Origin) -> BoxFuture<'a, ToolOutput> {
        Box::pin(async move {
            match self.run(&tool.name, &arguments, origin).await {
                Ok(result) => ToolOutput::text(result.to_string()),
                Err(why) => ToolOutput::error(json!({"error": why.0}).to_string()),
            }
        })
    }
}
