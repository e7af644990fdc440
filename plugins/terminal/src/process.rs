//! Runs the local program of a built-in backend, with bounded time and output.

use std::{process::Stdio, time::Duration};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::{process::Command, time::timeout};
use waypost_registry::{ScriptOutput, TerminalError};

use crate::output::BoundedOutput;

/// The script must send its own errors to standard output, so that standard error has only the program's. The program
/// has failed if it writes there and exits with `failure_code`.
pub(crate) async fn run(
    mut command: Command,
    input: &[u8],
    time_limit: Duration,
    failure_code: i32,
) -> Result<ScriptOutput, TerminalError> {
    let program = command.as_std().get_program().display().to_string();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().map_err(|error| {
        TerminalError(format!("`{program}` cannot be run: {error}. The operator must install it on Waypost's PATH"))
    })?;
    // Standard input stays open to the end, since its closing tells the other side that Waypost has gone.
    let (mut stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (mut output, mut errors) = (BoundedOutput::default(), BoundedOutput::default());
    let write = async {
        if let Some(stdin) = &mut stdin {
            stdin.write_all(input).await.ok();
        }
    };
    let work = async { tokio::join!(child.wait(), write, read(stdout, &mut output), read(stderr, &mut errors)).0 };
    let Ok(status) = timeout(time_limit, work).await else {
        return Ok(ScriptOutput { output: output.into_text(), exit_code: None });
    };
    let errors = errors.into_text();
    match status.ok().and_then(|status| status.code()) {
        Some(code) if code != failure_code || errors.trim().is_empty() => {
            Ok(ScriptOutput { output: output.into_text(), exit_code: Some(code) })
        }
        _ => Err(TerminalError(format!("`{program}` failed: {:.2000}", errors.trim()))),
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>, output: &mut BoundedOutput) {
    let Some(mut pipe) = pipe else { return };
    let mut buffer = vec![0; 16 << 10];
    while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
        output.push(&buffer[..length]);
    }
}
