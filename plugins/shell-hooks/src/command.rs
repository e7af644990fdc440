//! Runs a hook's command, with limits on its time and its output.

use std::process::{Output, Stdio};
use std::{io, path::PathBuf, time::Duration};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::{sync::Semaphore, time::timeout};
use waypost_config::Config;
use waypost_support::{PluginIo, ProcessGroup};

const MAX_RUNNING: usize = 16;
/// Room for a rewritten request.
const MAX_OUTPUT_BYTES: u64 = 32 << 20;

pub(crate) struct Program {
    io: PluginIo,
    path: PathBuf,
    arguments: Vec<String>,
    variables: Vec<String>,
    home: PathBuf,
    timeout: Duration,
    running: Semaphore,
}

impl Program {
    pub(crate) fn new(
        config: &Config,
        io: &PluginIo,
        line: Option<String>,
        variables: Vec<String>,
        timeout: Duration,
    ) -> Result<Self, String> {
        let line = line.ok_or("its `command` is missing, or names a variable that is not set")?;
        let mut words = shlex::split(&line).ok_or("its `command` has a quote that is not closed")?.into_iter();
        let (program, home) = (words.next().ok_or("its `command` is empty")?, config.home.root().to_owned());
        let path = if program.contains('/') { home.join(config.env.path(&program)) } else { program.into() };
        let running = Semaphore::new(MAX_RUNNING);
        Ok(Self { io: io.clone(), path, arguments: words.collect(), variables, home, timeout, running })
    }

    pub(crate) fn is_missing(&self) -> bool {
        self.path.components().count() > 1 && !self.path.exists()
    }

    pub(crate) async fn run(&self, input: &str) -> Result<Output, String> {
        match timeout(self.timeout, self.run_to_end(input)).await {
            Ok(output) => output.map_err(|error| format!("its command can't be run: {error}")),
            Err(_) => Err(format!("its command took over {:?}", self.timeout)),
        }
    }

    async fn run_to_end(&self, input: &str) -> io::Result<Output> {
        let (_permit, group) = (self.running.acquire().await, ProcessGroup::new()?);
        let variables: Vec<_> = self.variables.iter().map(String::as_str).collect();
        let mut command = self.io.command(self.path.as_os_str(), &variables);
        command.args(&self.arguments).current_dir(&self.home).process_group(group.group());
        command.env("WAYPOST_HOME", &self.home).env("HERMES_HOME", &self.home);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let write = async {
            if let Some(mut stdin) = stdin {
                // A command need not read its input.
                stdin.write_all(input.as_bytes()).await.ok();
            }
            Ok(())
        };
        let ((), stdout, stderr, status) = tokio::try_join!(write, read(stdout), read(stderr), child.wait())?;
        Ok(Output { status, stdout, stderr })
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let (pipe, mut bytes) = (pipe.ok_or(io::ErrorKind::BrokenPipe)?, Vec::new());
    if pipe.take(MAX_OUTPUT_BYTES + 1).read_to_end(&mut bytes).await? as u64 > MAX_OUTPUT_BYTES {
        return Err(io::Error::other(format!("it wrote over {MAX_OUTPUT_BYTES} bytes")));
    }
    Ok(bytes)
}
