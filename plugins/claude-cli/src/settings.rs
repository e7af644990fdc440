//! The config's `claude_cli` section, and the command line that is built from it.

use std::path::{self, PathBuf};

use indexmap::IndexMap;
use serde::Deserialize;
use tokio::process::Command;
use waypost_config::{Config, ConfigError};
use waypost_registry::Registries;
use waypost_support::PluginIo;

/// The variables that the CLI inherits, for its login. Not `ANTHROPIC_API_KEY`, which would be billed instead of the
/// login, and not `ANTHROPIC_BASE_URL`, which may point at Waypost.
const VARIABLES: &[&str] = &["CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN", "NODE_EXTRA_CA_CERTS"];

const FLAGS: &[&str] = &[
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--include-partial-messages",
    "--system-prompt-snapshot=off",
    // Callers must not get the operator's own hooks, CLAUDE.md, MCP servers, skills or permissions.
    "--setting-sources=",
    "--strict-mcp-config",
    "--disable-slash-commands",
    "--permission-mode=dontAsk",
];

const SWITCHES: [(&str, &str); 5] = [
    // Otherwise `@path` in a prompt would read that file, even with no tools.
    ("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1"),
    // All callers share one working folder, so they would also share the CLI's memory.
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    // Waypost's failover does the retrying.
    ("CLAUDE_CODE_MAX_RETRIES", "0"),
    ("CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK", "1"),
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
];

const SHORTEST_SECRET: usize = 8;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Section {
    command: Option<String>,
    cwd: Option<String>,
    tools: Vec<String>,
    env: IndexMap<String, String>,
}

pub(crate) struct Settings {
    pub(crate) program: PathBuf,
    pub(crate) folder: PathBuf,
    tools: Vec<String>,
    env: IndexMap<String, String>,
    plugin_io: PluginIo,
}

impl Settings {
    pub(crate) fn read(config: &Config, registries: &Registries) -> Result<Self, ConfigError> {
        let Section { command, cwd, tools, env } = config.section("claude_cli")?;
        // The CLI runs in another working folder, so every path is made absolute.
        let locate = |path: &str| {
            let path = config.home.root().join(config.env.path(path));
            path::absolute(&path).unwrap_or(path)
        };
        let command = command.as_deref().unwrap_or("claude");
        let program = if command.contains('/') { locate(command) } else { command.into() };
        let folder = locate(cwd.as_deref().unwrap_or("claude-cli"));
        Ok(Self { program, folder, tools, env, plugin_io: PluginIo::new(&config.env, registries) })
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = self.plugin_io.command(self.program.as_ref(), VARIABLES);
        command.current_dir(&self.folder).envs(&self.env).envs(SWITCHES).args(FLAGS);
        // A rule such as `Bash(git log *)` enables the tool `Bash`, and allows only the matching uses.
        let names: Vec<_> = self.tools.iter().filter_map(|rule| rule.split('(').next()).collect();
        command.arg(format!("--tools={}", names.join(",")));
        command.args(self.tools.iter().map(|rule| format!("--allowed-tools={rule}")));
        command
    }

    /// Redacts secrets from the CLI's error text, which is passed on to callers and logs.
    pub(crate) fn scrub(&self, text: &str) -> String {
        let given = self.env.values().map(String::as_str).chain(self.plugin_io.env.get("CLAUDE_CODE_OAUTH_TOKEN"));
        let secrets = given.filter(|value| value.len() >= SHORTEST_SECRET);
        secrets.fold(text.trim().to_owned(), |text, secret| text.replace(secret, "[redacted]"))
    }
}
