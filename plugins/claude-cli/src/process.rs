//! One run of the CLI. The prompt goes to stdin, never into an argument. Dropping it kills the process group.

use std::{io, process::Stdio, time::Duration};

use tempfile::NamedTempFile;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Take};
use tokio::process::{Child, ChildStderr, ChildStdout};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::{fs, time::timeout};
use waypost_support::ProcessGroup;

use crate::answer::{Answer, CliError};
use crate::{conversations::ResumePoint, request::Request, settings::Settings};

const MAX_OUTPUT_BYTES: u64 = 256 << 20;
const MAX_STDERR_BYTES: u64 = 2 << 10;
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) enum Session<'a> {
    None,
    New,
    Resumed(&'a ResumePoint),
}

pub(crate) struct Process {
    pub(crate) answer: Answer,
    /// Whether the CLI started a turn. It does not if the session to resume no longer exists.
    pub(crate) has_begun: bool,
    child: Child,
    output: Take<BufReader<ChildStdout>>,
    stderr: JoinHandle<String>,
    _system_prompt: NamedTempFile,
    _process_group: ProcessGroup,
}

impl Process {
    pub(crate) async fn start(settings: &Settings, request: &Request, session: Session<'_>) -> io::Result<Self> {
        fs::create_dir_all(&settings.folder).await?;
        let system_prompt = spawn_blocking(NamedTempFile::new).await??;
        fs::write(&system_prompt, request.system()).await?;

        let (mut command, process_group) = (settings.command(), ProcessGroup::new()?);
        command.arg(format!("--model={}", request.model)).arg("--system-prompt-file").arg(system_prompt.path());
        command.args(request.effort().map(|effort| format!("--effort={effort}")));
        match session {
            Session::None => command.arg("--no-session-persistence"),
            Session::New => &mut command,
            Session::Resumed(at) => command.args(["--resume", &at.session, "--resume-session-at", &at.message]),
        };
        command.process_group(process_group.group());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(mut input), Some(output), Some(errors)) = pipes else { return Err(io::ErrorKind::BrokenPipe.into()) };

        // The stdin and stderr tasks both end when the process closes its pipes.
        let line = request.line(matches!(session, Session::Resumed(_)));
        tokio::spawn(async move { input.write_all(line.as_bytes()).await });
        Ok(Self {
            answer: Answer::default(),
            has_begun: false,
            child,
            output: BufReader::new(output).take(MAX_OUTPUT_BYTES),
            stderr: tokio::spawn(read_stderr(errors)),
            _system_prompt: system_prompt,
            _process_group: process_group,
        })
    }

    /// Reads until the answer has events to send.
    pub(crate) async fn advance(&mut self) -> Result<(), CliError> {
        while self.answer.events.is_empty() {
            let mut line = Vec::new();
            if !self.output.read_until(b'\n', &mut line).await.is_ok_and(|length| length > 0) {
                let stderr = timeout(EXIT_TIMEOUT, &mut self.stderr).await.ok().and_then(Result::ok);
                return Err(CliError::new(format!("it ended with no answer. {}", stderr.unwrap_or_default())));
            }
            // A wrapper script may print lines of its own.
            if let Ok(line @ serde_json::Value::Object(_)) = serde_json::from_slice(&line) {
                self.has_begun |= line["type"] != "result";
                self.answer.push(line)?;
            }
        }
        Ok(())
    }

    /// Waits for the CLI to exit, because it writes the end of its session file only then.
    pub(crate) async fn exited(&mut self) {
        drop(timeout(EXIT_TIMEOUT, self.child.wait()).await);
    }
}

async fn read_stderr(mut errors: ChildStderr) -> String {
    let mut words = Vec::new();
    (&mut errors).take(MAX_STDERR_BYTES).read_to_end(&mut words).await.ok();
    tokio::io::copy(&mut errors, &mut tokio::io::sink()).await.ok();
    String::from_utf8_lossy(&words).into_owned()
}
