//! Tools that read and write through the editor, which knows of unsaved changes. Waypost opens no file itself.

use std::{path::PathBuf, sync::Arc};

use agent_client_protocol::{self as acp, v1::schema::Diff};
use futures_util::{FutureExt, future::BoxFuture};
use serde::Deserialize;
use serde_json::{Value, json};
use waypost_registry::{Origin, Tool, ToolOutput, ToolProvider};

use crate::editor::Editor;

pub(crate) const READ: &str = "read_text_file";
pub(crate) const WRITE: &str = "write_text_file";

pub(crate) struct Files(pub(crate) Editor);

#[derive(Deserialize)]
struct Read {
    path: PathBuf,
    line: Option<u32>,
    limit: Option<u32>,
}

#[derive(Deserialize)]
struct Write {
    path: PathBuf,
    content: String,
}

impl ToolProvider for Files {
    fn tools(&self) -> Vec<Arc<Tool>> {
        let tool = |name: &str, description: &str, properties: Value, required: &[&str]| {
            let parameters = json!({"type": "object", "properties": properties, "required": required});
            Arc::new(Tool { name: name.to_owned(), description: description.to_owned(), parameters })
        };
        let path = json!({"type": "string", "description": "Absolute, or relative to the project's folder"});
        let count = |description| json!({"type": "integer", "description": description});
        let read = self.0.files.read_text_file.then(|| {
            let properties =
                json!({"path": path, "line": count("The first line, from 1"), "limit": count("How many lines")});
            tool(READ, "Read a text file as the editor has it.", properties, &["path"])
        });
        let write = self.0.files.write_text_file.then(|| {
            let properties = json!({"path": path, "content": {"type": "string"}});
            tool(WRITE, "Create a text file, or replace all of its content.", properties, &["path", "content"])
        });
        read.into_iter().chain(write).collect()
    }

    fn call<'a>(&'a self, tool: &'a Tool, arguments: Value, _: &'a Origin) -> BoxFuture<'a, ToolOutput> {
        let failed = |error: acp::Error| ToolOutput::error(error.to_string());
        self.run(&tool.name, arguments).map(move |outcome| outcome.map_or_else(failed, ToolOutput::text)).boxed()
    }
}

impl Files {
    async fn run(&self, name: &str, arguments: Value) -> acp::Result<String> {
        let editor = &self.0;
        if name == READ {
            let Read { path, line, limit } = serde_json::from_value(arguments)?;
            return editor.read(editor.cwd.join(path), line, limit).await;
        }
        let Write { path, content } = serde_json::from_value(arguments)?;
        editor.write(editor.cwd.join(path), content).await.map(|()| "Written.".to_owned())
    }
}

/// The diff that a write would make, to show in the permission request.
pub(crate) async fn preview(editor: &Editor, name: &str, arguments: &Value) -> Option<Diff> {
    if name != WRITE || !editor.files.write_text_file || !editor.files.read_text_file {
        return None;
    }
    let Write { path, content } = Write::deserialize(arguments).ok()?;
    let path = editor.cwd.join(path);
    let before = editor.read(path.clone(), None, None).await.ok();
    Some(Diff::new(path, content).old_text(before))
}
