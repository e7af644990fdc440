//! The `terminal` tool, which runs a command in the editor's own terminal.

use std::{path::PathBuf, sync::Arc, time::Duration};

use agent_client_protocol::{self as acp, v1::schema::*};
use futures_util::{FutureExt, future::BoxFuture};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;
use waypost_registry::{Origin, Tool, ToolOutput, ToolProvider};

use crate::editor::Editor;

pub(crate) const NAME: &str = "terminal";
const DEFAULT_SECONDS: u64 = 180;
const MAX_SECONDS: u64 = 3600;
const MAX_OUTPUT_BYTES: u64 = 64 << 10;

pub(crate) struct EditorTerminal(pub(crate) Editor);

#[derive(Deserialize)]
struct Arguments {
    command: String,
    workdir: Option<PathBuf>,
    timeout: Option<u64>,
}

/// Releasing a terminal kills its command, so a cancelled turn leaves nothing running.
struct Running<'a>(&'a Editor, TerminalId);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let Editor { connection, session, .. } = self.0;
        let released = connection.send_request(ReleaseTerminalRequest::new(session.clone(), self.1.clone()));
        connection.spawn(released.block_task().map(|_| Ok(()))).ok();
    }
}

impl ToolProvider for EditorTerminal {
    fn tools(&self) -> Vec<Arc<Tool>> {
        let properties = json!({
            "command": {"type": "string"},
            "workdir": {"type": "string", "description": "Absolute, or relative to the project's folder"},
            "timeout": {"type": "integer", "description": format!("In seconds; {DEFAULT_SECONDS} by default")},
        });
        let description =
            "Runs a shell command on the user's machine, and returns its output and exit code.".to_owned();
        let parameters = json!({"type": "object", "properties": properties, "required": ["command"]});
        vec![Arc::new(Tool { name: NAME.to_owned(), description, parameters })]
    }

    fn call<'a>(&'a self, _: &'a Tool, arguments: Value, _: &'a Origin) -> BoxFuture<'a, ToolOutput> {
        self.run(arguments).map(|outcome| outcome.unwrap_or_else(|error| ToolOutput::error(error.to_string()))).boxed()
    }
}

impl EditorTerminal {
    async fn run(&self, arguments: Value) -> acp::Result<ToolOutput> {
        let Arguments { command, workdir, timeout: seconds } = serde_json::from_value(arguments)?;
        let Editor { connection, session, cwd, .. } = &self.0;
        let request = CreateTerminalRequest::new(session.clone(), "sh")
            .args(vec!["-c".to_owned(), command])
            .cwd(workdir.map_or_else(|| cwd.clone(), |folder| cwd.join(folder)))
            .output_byte_limit(MAX_OUTPUT_BYTES);
        let running = Running(&self.0, connection.send_request(request).block_task().await?.terminal_id);
        let id = || running.1.clone();

        let seconds = seconds.unwrap_or(DEFAULT_SECONDS).clamp(1, MAX_SECONDS);
        let exit = connection.send_request(WaitForTerminalExitRequest::new(session.clone(), id())).block_task();
        let (code, error) = match timeout(Duration::from_secs(seconds), exit).await {
            Ok(exit) => (exit?.exit_status.exit_code, None),
            Err(_) => (None, Some(format!("The command was stopped after {seconds} s."))),
        };
        let read = connection.send_request(TerminalOutputRequest::new(session.clone(), id())).block_task().await?;
        let cut = if read.truncated { "[The start of the output was cut off.]\n" } else { "" };
        let result = json!({"output": format!("{cut}{}", read.output), "exit_code": code, "error": error});
        Ok(ToolOutput { is_error: error.is_some(), ..ToolOutput::text(result.to_string()) })
    }
}
