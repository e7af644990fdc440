//! Runs an MCP server as a child process, which is stopped when Waypost exits.

use std::{io, process::Stdio, time::Duration};

use tokio::{
    process::{Child, ChildStdin, ChildStdout},
    time::timeout,
};
use waypost_config::Env;
use waypost_registry::{Errands, Lifeline, Registries};

use crate::Program;

const GRACE: Duration = Duration::from_secs(1);

pub(crate) struct Process {
    server: Child,
    /// Stops the process group when dropped, or when Waypost dies. `None` on a machine with no shell.
    lifeline: Option<Lifeline>,
}

impl Process {
    pub(crate) fn spawn(program: &Program, env: &Env) -> io::Result<(Self, (ChildStdout, ChildStdin))> {
        let lifeline = Lifeline::new().ok();
        let errands = Errands::new(env, &Registries::default());
        let mut command = errands.command(program.command.as_os_str(), &["LC_ALL", "SHELL", "TERM", "TZ"]);
        command.args(&program.args).envs(&program.env).process_group(lifeline.as_ref().map_or(0, Lifeline::group));
        if let Some(folder) = &program.cwd {
            command.current_dir(folder);
        }
        // Discard stderr, since a server may print the secrets that it was given.
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let pipes = server.stdout.take().zip(server.stdin.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok((Self { server, lifeline }, pipes))
    }

    /// Call this after closing the server's stdin. It may exit by itself, then gets SIGTERM, and is finally killed.
    pub(crate) async fn end(mut self) {
        timeout(GRACE, self.server.wait()).await.ok();
        drop(self.lifeline);
        timeout(GRACE, self.server.wait()).await.ok();
    }
}
