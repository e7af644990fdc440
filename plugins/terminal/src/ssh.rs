//! Runs scripts on another machine, with OpenSSH's client.

use std::{ffi::OsString, time::Duration};

use futures_util::future::BoxFuture;
use serde::Deserialize;
use waypost_config::{Config, ConfigError};
use waypost_registry::{Origin, Registries, Script, ScriptOutput, TerminalBackend, TerminalError};
use waypost_support::PluginIo;

use crate::settings::{locate, problem};
use crate::{process, shell};

/// These override the user's SSH config, so that nothing prompts and the remote side gets no way back to this machine.
#[rustfmt::skip]
const OPTIONS: [&str; 10] = [
    "BatchMode=yes", "ConnectTimeout=15", "ServerAliveInterval=15", "LogLevel=ERROR", "ControlPath=none",
    "ForwardAgent=no", "ForwardX11=no", "ClearAllForwardings=yes", "RequestTTY=no", "RemoteCommand=none",
];
const FAILURE_CODE: i32 = 255;

#[derive(Default, Deserialize)]
struct Section {
    ssh_host: Option<String>,
    ssh_user: Option<String>,
    ssh_port: Option<u16>,
    ssh_key: Option<String>,
    ssh_known_hosts: Option<String>,
}

pub(crate) struct Ssh {
    plugin_io: PluginIo,
    arguments: Vec<OsString>,
}

impl Ssh {
    pub(crate) fn new(config: &Config) -> Result<Self, ConfigError> {
        let Section { ssh_host, ssh_user, ssh_port, ssh_key, ssh_known_hosts } = config.section("terminal")?;
        let variable = |name| config.env.get(name).filter(|value| !value.is_empty()).map(str::to_owned);
        let host = ssh_host.or_else(|| variable("TERMINAL_SSH_HOST"));
        let host = host.ok_or_else(|| problem("the ssh backend needs `ssh_host`, or TERMINAL_SSH_HOST".to_owned()))?;

        let mut arguments: Vec<OsString> = OPTIONS.iter().flat_map(|option| ["-o".into(), option.into()]).collect();
        let mut add = |flag: &str, value: OsString| arguments.extend([flag.into(), value]);
        if let Some(file) = ssh_known_hosts {
            let file = locate(config, &file).display().to_string();
            let escaped = file.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%");
            add("-o", format!("UserKnownHostsFile=\"{escaped}\"").into());
            add("-o", "StrictHostKeyChecking=yes".into());
        } else {
            add("-o", "StrictHostKeyChecking=accept-new".into());
        }
        if let Some(user) = ssh_user.or_else(|| variable("TERMINAL_SSH_USER")) {
            add("-l", user.into());
        }
        if let Some(port) = ssh_port.map(|port| port.to_string()).or_else(|| variable("TERMINAL_SSH_PORT")) {
            add("-p", port.into());
        }
        if let Some(key) = ssh_key.or_else(|| variable("TERMINAL_SSH_KEY")) {
            if key.contains("PRIVATE KEY") {
                return Err(problem("`ssh_key` must be the path of the key's file, not the key".to_owned()).into());
            }
            add("-i", locate(config, &key).into());
            add("-o", "IdentitiesOnly=yes".into());
        }
        add("--", host.into());
        Ok(Self { plugin_io: PluginIo::new(&config.env, &Registries::default()), arguments })
    }
}

impl TerminalBackend for Ssh {
    fn run<'a>(&'a self, script: &'a Script, _: &'a Origin) -> BoxFuture<'a, Result<ScriptOutput, TerminalError>> {
        let mut command = self.plugin_io.command("ssh".as_ref(), &["SSH_AUTH_SOCK"]);
        command.args(&self.arguments).arg(remote_command(script.timeout));
        let text = script.cwd.as_deref().map(shell::change_folder).unwrap_or_default() + &script.text;
        // It travels on standard input as one line, so the remote user's login shell never parses it.
        let line = text.replace('\\', r"\\").replace('\n', r"\n") + "\n";
        Box::pin(async move { process::run(command, line.as_bytes(), script.timeout, FAILURE_CODE).await })
    }
}

/// Without a terminal, sshd leaves a command running when its client goes. So one watcher kills the session's processes
/// when standard input closes, and another does it after the timeout, in case the network has failed.
fn remote_command(timeout: Duration) -> String {
    let seconds = timeout.as_secs() + 5;
    format!(
        "exec sh -c 'IFS= read -r script || exit; exec 3<&0; \
         (read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 & (sleep {seconds}; kill -s KILL 0) >/dev/null 2>&1 & \
         sh -c \"$(printf %b \"$script\")\" </dev/null 3<&- 2>&1; exit $?'"
    )
}
