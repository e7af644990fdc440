//! Runs an MCP server as a child process, which is stopped when Waypost exits.

use std::{io, process::Stdio, time::Duration};

use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::time::timeout;
use waypost_config::Env;
use waypost_registry::Registries;
use waypost_support::{PluginIo, ProcessGroup};

use crate::Program;

const GRACE: Duration = Duration::from_secs(1);

pub(crate) struct Process {
    server: Child,
    /// Stops the process group when dropped, or when Waypost dies. `None` on a machine with no shell.
    process_group: Option<ProcessGroup>,
}

impl Process {
    pub(crate) fn spawn(program: &Program, env: &Env) -> io::Result<(Self, (ChildStdout, ChildStdin))> {
        let process_group = ProcessGroup::new().ok();
        let plugin_io = PluginIo::new(env, &Registries::default());
        let mut command = plugin_io.command(program.command.as_os_str(), &["LC_ALL", "SHELL", "TERM", "TZ"]);
        command.args(&program.args).envs(&program.env);
        command.process_group(process_group.as_ref().map_or(0, ProcessGroup::group));
        if let Some(folder) = &program.cwd {
            command.current_dir(folder);
        }
        // Discard stderr, since a server may print the secrets that it was given.
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let pipes = server.stdout.take().zip(server.stdin.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok((Self { server, process_group }, pipes))
    }

    /// Call this after closing the server's stdin. It may exit by itself, then gets SIGTERM, and is finally killed.
    pub(crate) async fn end(mut self) {
        timeout(GRACE, self.server.wait()).await.ok();
        drop(self.process_group);
        timeout(GRACE, self.server.wait()).await.ok();
    }
}
