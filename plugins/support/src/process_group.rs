use std::{io, process::Stdio};

use tokio::process::{Child, Command};

const SCRIPT: &str = "trap '' HUP INT TERM; read -r _; kill -s TERM 0; sleep 1; kill -s KILL 0";

/// A shell that leads a process group, and ends all of it when its own input closes. That happens when this is dropped
/// and however Waypost ends, so it holds for a hung child, for that child's children, and after a `SIGKILL`.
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

    /// For a child's `process_group`.
    pub fn group(&self) -> i32 {
        self.group
    }
}
