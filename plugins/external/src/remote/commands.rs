//! Slash commands, and subcommands of `waypost`.

use std::io::{self, Write};
use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use serde_json::{Value, json};
use waypost_config::bad_usage;
use waypost_registry::{Caller, CommandError, DynamicCommand, Origin, SlashCommand};

use super::adapter::Adapter;
use crate::{calls::CallKind, process::Process, registration::CommandSpec};

/// A subcommand needs no timeout, because the user can interrupt it.
const NO_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub(super) struct RemoteCommand {
    pub(super) process: Arc<Process>,
    pub(super) spec: CommandSpec,
}

impl SlashCommand for RemoteCommand {
    fn description(&self) -> &str {
        &self.spec.description
    }

    fn arguments(&self) -> &str {
        &self.spec.arguments
    }

    fn run<'a>(&'a self, arguments: &'a str, origin: &'a Origin) -> BoxFuture<'a, Result<String, String>> {
        let params = json!({"name": self.spec.name, "arguments": arguments, "session_id": origin.session});
        let answer = self.process.call::<Option<String>>("command.run", params, Some(origin));
        answer.map(|answer| answer.map(Option::unwrap_or_default).map_err(|error| error.to_string())).boxed()
    }
}

impl DynamicCommand for Adapter {
    fn run(&self, arguments: Vec<String>) -> BoxFuture<'_, Result<(), CommandError>> {
        Box::pin(async move {
            let (name, folder) = (&self.name, std::env::current_dir()?);
            let params = json!({"name": name, "arguments": arguments, "cwd": folder.to_string_lossy()});
            let origin = Origin { surface: Some("cli".into()), ..Origin::new(Caller::Operator) };
            let mut options = self.process.options("cli.run", CallKind::Other, Some(&origin));
            options.timeout = NO_TIMEOUT;
            let (call, mut chunks) = self.process.call_streaming(options, params);
            let mut call = pin!(call);
            let status = loop {
                tokio::select! {
                    biased;
                    Some((chunk, reply)) = chunks.recv() => {
                        _ = reply.send(tokio::task::spawn_blocking(move || use_terminal(&chunk)).await??);
                    }
                    status = &mut call => break status?.as_i64().unwrap_or_default(),
                }
            };
            match status {
                0 => Ok(()),
                2 => Err(bad_usage(format!("`waypost {name} --help` shows how to use it"))),
                _ => Err(format!("{name} ended with status {status}").into()),
            }
        })
    }
}

fn use_terminal(chunk: &Value) -> io::Result<Value> {
    let text = |stream| chunk[stream].as_str().unwrap_or_default().as_bytes();
    io::stdout().write_all(text("stdout")).and_then(|()| io::stdout().flush())?;
    io::stderr().write_all(text("stderr"))?;
    let mut line = String::new();
    if chunk["read_line"] == true {
        io::stdin().read_line(&mut line)?;
    }
    Ok(line.into())
}
