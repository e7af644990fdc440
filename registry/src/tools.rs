//! Tools, slash commands and skills: shared by agents, cron jobs and editors.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use url::Url;
use waypost_providers::ApiError;

use crate::Origin;

pub trait ToolProvider: Send + Sync {
    /// The tools available now. It must not block, and must return identical definitions until something changes.
    fn tools(&self) -> Vec<Arc<Tool>>;

    /// Must enforce its own timeout. Dropping the future cancels the call.
    fn call<'a>(&'a self, tool: &'a Tool, arguments: Value, origin: &'a Origin) -> BoxFuture<'a, ToolOutput>;
}

/// Reaches tool servers that the config does not name, such as an editor's own.
pub trait ToolConnector: Send + Sync {
    /// Each server stays connected until its provider is dropped. This waits briefly; a slow one's tools appear later.
    fn connect(&self, servers: Vec<(String, ToolServer)>) -> BoxFuture<'_, Vec<Arc<dyn ToolProvider>>>;
}

/// Has no `Debug`, because its arguments, variables and headers may hold secrets.
pub enum ToolServer {
    Program { command: PathBuf, args: Vec<String>, env: Vec<(String, String)>, cwd: PathBuf },
    Remote { url: Url, headers: HeaderMap, is_sse: bool },
}

#[derive(Debug, PartialEq)]
pub struct Tool {
    /// Up to 64 letters, digits, `_` and `-`, so that every model accepts it.
    pub name: String,
    pub description: String,
    /// A JSON schema of an object.
    pub parameters: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolOutput {
    /// Content blocks in MCP's shape, such as `{"type": "text", "text": ...}` and `{"type": "image", ...}`.
    pub content: Vec<Value>,
    pub structured: Option<Value>,
    pub is_error: bool,
}

impl ToolOutput {
    pub fn text(text: impl Into<String>) -> Self {
        Self { content: vec![json!({"type": "text", "text": text.into()})], structured: None, is_error: false }
    }

    pub fn error(message: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(message) }
    }

    pub fn to_json(&self) -> Value {
        let text = self.to_text();
        json!({"result": text, "is_error": self.is_error, "content": self.content, "structured": self.structured})
    }

    /// The output's text, with a placeholder for each block that has none.
    pub fn to_text(&self) -> String {
        let text_of = |block: &Value| match block["text"].as_str().or(block["resource"]["text"].as_str()) {
            Some(text) => text.to_owned(),
            None => {
                let kind = block["type"].as_str().unwrap_or("content");
                format!("[{kind} {}]", block["uri"].as_str().unwrap_or("left out"))
            }
        };
        match &self.structured {
            Some(structured) if self.content.is_empty() => structured.to_string(),
            _ => self.content.iter().map(text_of).collect::<Vec<_>>().join("\n"),
        }
    }
}

pub trait SlashCommand: Send + Sync {
    fn description(&self) -> &str;

    /// A usage hint for the command's arguments.
    fn arguments(&self) -> &str;

    /// Returns the text to show, or an error message.
    fn run<'a>(&'a self, arguments: &'a str, origin: &'a Origin) -> BoxFuture<'a, Result<String, String>>;
}

/// Instructions for a model, in a Markdown file.
#[derive(Clone, Debug)]
pub struct Skill {
    pub description: String,
    pub path: PathBuf,
}

impl Skill {
    /// Where its scripts and other files are. Only a `SKILL.md` has a folder of its own.
    pub fn folder(&self) -> Option<&Path> {
        self.path.parent().filter(|_| self.path.ends_with("SKILL.md"))
    }

    /// Its text for an agent. One that can run commands is also told where the skill's scripts are.
    pub async fn instructions(&self, origin: &Origin) -> Result<String, ApiError> {
        let text = self.read().await?;
        let Some(folder) = self.folder().filter(|_| origin.caller.may_use("terminal")) else { return Ok(text) };
        let folder = folder.display().to_string();
        Ok(format!("{}\n\n[This skill's folder: {folder}]", text.replace("${HERMES_SKILL_DIR}", &folder)))
    }

    pub async fn read(&self) -> Result<String, ApiError> {
        tokio::fs::read_to_string(&self.path).await.map_err(|error| {
            let message = format!("The skill's file cannot be read: {error}.");
            ApiError::new(StatusCode::BAD_GATEWAY, "skill_unreadable", message)
        })
    }
}
