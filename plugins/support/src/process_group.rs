use std::{io, process::Stdio};

use tokio::process::{Child, Command};

const SCRIPT: &str = "trap '' HUP INT TERM; read -r _; kill -s TERM 0; sleep 1; kill -s KILL 0";

/// A shell that leads a process group, and kills the group when its stdin closes. That happens on drop and whenever
/// Waypost exits, even by `SIGKILL`, so hung children and grandchildren are killed too.
pub struct ProcessGroup {
    _shell: Child,
    group: i32,
}

impl ProcessGroup {
    pub fn new() -> io::Result<Self> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SCRIPT]).env_clear().process_group(0);
        let shell = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let group = shell.id().and_then(|id| id.try_into().ok()).ok_or(io::ErrorKind::NotFound)?;
        Ok(Self { _shell: shell, group })
    }

    /// The id to pass to `Command::process_group`.
    pub fn group(&self) -> i32 {
        self.group
    }
}
