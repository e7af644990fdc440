//! Slash commands, and subcommands of `waypost`.

use std::{
    io::{self, Write},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use serde_json::{Value, json};
use waypost_registry::{Caller, CommandError, LateCommand, Origin, SlashCommand};

use super::registrar::Turn;
use crate::{
    calls::{Lane, Terms},
    error::bad_usage,
    process::Process,
    registration::OfferedCommand,
};

/// A person is there to interrupt it.
const NO_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub(super) fn register(turn: &mut Turn<'_>, process: &Arc<Process>, slash: &[OfferedCommand], cli: &[OfferedCommand]) {
    let remote = |offered: &OfferedCommand| Arc::new(Remote { process: process.clone(), offered: offered.clone() });
    for offered in slash {
        turn.add("command", |it| &mut it.commands, &offered.name, remote(offered) as _);
    }
    for offered in cli {
        turn.add("subcommand", |it| &mut it.cli_commands, &offered.name, remote(offered) as _);
    }
}

struct Remote {
    process: Arc<Process>,
    offered: OfferedCommand,
}

impl SlashCommand for Remote {
    fn description(&self) -> &str {
        &self.offered.description
    }

    fn arguments(&self) -> &str {
        &self.offered.arguments
    }

    fn run<'a>(&'a self, arguments: &'a str, origin: &'a Origin) -> BoxFuture<'a, Result<String, String>> {
        let params = json!({"name": self.offered.name, "arguments": arguments, "session_id": origin.session});
        let answer = self.process.call::<Option<String>>("command.run", params, Some(origin));
        answer.map(|answer| answer.map(Option::unwrap_or_default).map_err(|error| error.to_string())).boxed()
    }
}

impl LateCommand for Remote {
    fn run(&self, arguments: Vec<String>) -> BoxFuture<'_, Result<(), CommandError>> {
        async move {
            let (name, folder) = (&self.offered.name, std::env::current_dir()?);
            let params = json!({"name": name, "arguments": arguments, "cwd": folder.to_string_lossy()});
            let origin = Origin { surface: Some("cli".into()), ..Origin::new(Caller::Operator) };
            let terms = Terms { timeout: NO_TIMEOUT, ..self.process.terms(Lane::Work, Some(&origin)) };
            let (call, mut pieces) = self.process.call_in_pieces("cli.run", params, terms);
            let mut call = pin!(call);
            let status = loop {
                tokio::select! {
                    biased;
                    Some((piece, reply)) = pieces.recv() => {
                        _ = reply.send(tokio::task::spawn_blocking(move || use_terminal(&piece)).await??);
                    }
                    status = &mut call => break status?.as_i64().unwrap_or_default(),
                }
            };
            match status {
                0 => Ok(()),
                2 => Err(bad_usage(format!("`waypost {name} --help` shows how to use it"))),
                _ => Err(format!("{name} ended with status {status}").into()),
            }
        }
        .boxed()
    }
}

fn use_terminal(piece: &Value) -> io::Result<Value> {
    let text = |stream| piece[stream].as_str().unwrap_or_default().as_bytes();
    io::stdout().write_all(text("stdout")).and_then(|()| io::stdout().flush())?;
    io::stderr().write_all(text("stderr"))?;
    let mut line = String::new();
    if piece["read_line"] == true {
        io::stdin().read_line(&mut line)?;
    }
    Ok(line.into())
}
