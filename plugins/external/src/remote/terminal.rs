//! A terminal backend that a plugin's process provides.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use waypost_registry::{Origin, Script, ScriptOutput, TerminalBackend, TerminalError};

use super::{Registrar, adapter::Adapter};
use crate::{calls::CallKind, error::CallError};

pub(super) fn register(registrar: &mut Registrar<'_>, adapter: Arc<Adapter>) {
    let name = adapter.name.clone();
    // The chosen backend reads its settings from the file, so `check` must not report them as having no effect.
    if registrar.config.peek(&["terminal", "backend"]) == Some(&name) {
        registrar.config.section::<Value>("terminal").ok();
    }
    registrar.add("terminal backend", |it| &mut it.terminal_backends, &name, adapter as _);
}

impl TerminalBackend for Adapter {
    fn run<'a>(&'a self, script: &'a Script, origin: &'a Origin) -> BoxFuture<'a, Result<ScriptOutput, TerminalError>> {
        let params = json!({
            "name": self.name, "script": script.text, "cwd": script.cwd, "timeout": script.timeout.as_secs(),
            "caller": origin.caller.owner(), "session_id": origin.session,
        });
        // The plugin's own timeout is left for starting a sandbox.
        let mut options = self.process.options("terminal.run", CallKind::Other, Some(origin));
        options.timeout += script.timeout;
        let run = async {
            let answer = self.process.calls()?.call(options, params).await?;
            serde_json::from_value(answer).map_err(|_| CallError::Malformed)
        };
        Box::pin(async { run.await.map_err(|error: CallError| TerminalError(error.to_string())) })
    }
}
