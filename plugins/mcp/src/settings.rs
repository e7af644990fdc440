//! The `mcp_servers` section, which uses Hermes Agent's keys.

use std::{path::PathBuf, time::Duration};

use http::{HeaderMap, HeaderName, HeaderValue};
use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, de::IgnoredAny};
use url::Url;
use waypost_config::{Config, ConfigError, Place, Problem, nearest};
use wildmatch::WildMatch;

use crate::names;

const SECTION: &str = "mcp_servers";
pub(crate) const START_WAIT: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(86_400);

/// The keys that Waypost reads, then those that only Hermes Agent reads.
#[rustfmt::skip]
const KEYS: &[&str] = &[
    "command", "args", "env", "cwd", "url", "headers", "ssl_verify", "enabled", "timeout", "connect_timeout",
    "keepalive_interval", "tools", "transport", "auth", "oauth", "client_cert",
    "client_key", "elicitation", "idle_timeout_seconds", "max_lifetime_seconds", "sampling", "skip_preflight",
    "supports_parallel_tool_calls", "type",
];

/// All of one server's settings. No `Debug`, since most of them may be secret.
#[derive(PartialEq)]
pub struct Description {
    pub name: String,
    /// What the names of its tools start with.
    pub prefix: String,
    pub location: Location,
    pub tools: Filter,
    pub call_timeout: Duration,
    pub connect_timeout: Duration,
    pub refresh_every: Duration,
}

#[derive(PartialEq)]
pub enum Location {
    Program(Program),
    Remote(Remote),
}

#[derive(Default, PartialEq)]
pub struct Program {
    pub command: PathBuf,
    pub args: Vec<String>,
    pub env: IndexMap<String, String>,
    pub cwd: Option<PathBuf>,
}

#[derive(Clone, PartialEq)]
pub struct Remote {
    pub url: Url,
    pub headers: HeaderMap,
    pub verify_tls: bool,
    pub ca_file: Option<PathBuf>,
    /// It speaks the older transport, HTTP with server-sent events.
    pub is_sse: bool,
    pub oauth: Option<OAuth>,
}

#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct OAuth {
    /// Without one, Waypost registers itself with the server's login service.
    pub(crate) client_id: Option<String>,
    pub(crate) client_secret: Option<String>,
    pub(crate) scope: Option<String>,
    pub(crate) redirect_port: u16,
    /// Where the login is saved.
    #[serde(skip)]
    pub(crate) file: PathBuf,
}

impl Description {
    pub fn new(name: &str, location: Location) -> Self {
        Self {
            name: name.to_owned(),
            prefix: names::prefix(name, &[]),
            location,
            tools: Filter::default(),
            call_timeout: Duration::from_secs(300),
            connect_timeout: Duration::from_secs(60),
            refresh_every: Duration::from_secs(180),
        }
    }
}

/// Patterns over the server's own tool names. An unknown key is an error, since a typo could expose hidden tools.
#[derive(Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    include: Option<Vec<String>>,
    exclude: Option<Vec<String>>,
    /// Whether to offer the tools that read resources, or prompts. If unset, the two lists decide.
    pub(crate) resources: Option<bool>,
    pub(crate) prompts: Option<bool>,
}

impl Filter {
    pub(crate) fn allows(&self, tool: &str) -> bool {
        let names = |patterns: &Vec<String>| patterns.iter().any(|pattern| WildMatch::new(pattern).matches(tool));
        self.include.as_ref().is_none_or(|include| include.is_empty() || names(include))
            && !self.exclude.as_ref().is_some_and(names)
    }
}

pub(crate) struct Section {
    pub(crate) servers: Vec<Description>,
    pub(crate) start_wait: Duration,
}

impl Section {
    pub(crate) fn read(config: &Config, warnings: &mut Vec<Problem>) -> Result<Self, ConfigError> {
        let switches: IndexMap<String, Switch> = config.section(SECTION)?;
        let keys: IndexMap<String, IndexMap<String, IgnoredAny>> = config.section(SECTION)?;
        let entries: IndexMap<String, Deferred> = config.section(SECTION)?;
        let all_names: Vec<&str> = switches.keys().map(String::as_str).collect();

        let mut servers = Vec::new();
        for (((name, Deferred(entry)), switch), keys) in entries.into_iter().zip(switches.values()).zip(keys.values()) {
            if switch.enabled == Some(false) {
                continue;
            }
            let problem = |message| Problem { place: Place(format!("{SECTION}.{name}")), message };
            warnings.extend(keys.keys().filter_map(|key| unknown_key_warning(key)).map(problem));
            warnings.extend(keys.keys().filter_map(|key| misplaced(key, keys.contains_key("url"))).map(problem));
            let entry = entry.map_err(|message| Problem { place: Place::default(), message })?;
            if entry.client_cert.is_some() {
                warnings.push(problem("is left out: client certificates are not supported".to_owned()));
                continue;
            }
            let description = entry.describe(&name, config).map_err(problem)?;
            servers.push(Description { prefix: names::prefix(&name, &all_names), ..description });
        }
        let asked = config.section::<Option<f64>>("mcp_discovery_timeout")?.and_then(seconds);
        Ok(Self { servers, start_wait: asked.unwrap_or_default().max(START_WAIT) })
    }
}

/// The warning for an unknown key. Likely typos get none here, since the config's unused-key check reports them.
fn unknown_key_warning(key: &str) -> Option<String> {
    // A typo such as `{token:abc}` makes a secret part of the key, so show only the name.
    let name = key.split([':', '=', ' ']).next().unwrap_or_default();
    let is_unknown = !KEYS.contains(&key) && nearest(key, KEYS.iter().copied()).is_none();
    is_unknown.then(|| format!("unknown key `{name:.32}`; it is ignored"))
}

/// The warning for a command-only key on a server with a `url`, or for a URL-only key on one without.
fn misplaced(key: &str, is_remote: bool) -> Option<String> {
    match key {
        "command" | "args" | "env" | "cwd" if is_remote => Some(format!("`{key}` has no effect beside a `url`")),
        "headers" | "ssl_verify" | "oauth" if !is_remote => Some(format!("`{key}` has no effect without a `url`")),
        _ => None,
    }
}

#[derive(Deserialize)]
#[serde(expecting = "a map with a `command` or a `url`")]
struct Switch {
    enabled: Option<bool>,
}

/// Defers an entry's error until it is known to be enabled, so that a disabled server's variables need not be set.
struct Deferred(Result<Entry, String>);

impl<'de> Deserialize<'de> for Deferred {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Entry::deserialize(deserializer).map_err(|error| error.to_string())))
    }
}

#[derive(Deserialize)]
struct Entry {
    command: Option<String>,
    args: Option<Vec<String>>,
    env: Option<IndexMap<String, Option<String>>>,
    cwd: Option<String>,
    url: Option<String>,
    headers: Option<IndexMap<String, String>>,
    /// A boolean, or the path of a CA certificate to trust.
    ssl_verify: Option<String>,
    timeout: Option<f64>,
    connect_timeout: Option<f64>,
    keepalive_interval: Option<f64>,
    tools: Option<Filter>,
    transport: Option<String>,
    auth: Option<String>,
    oauth: Option<OAuth>,
    client_cert: Option<IgnoredAny>,
}

impl Entry {
    fn describe(self, name: &str, config: &Config) -> Result<Description, String> {
        let in_home = |path: &str| config.home.root().join(config.env.path(path));
        let location = match (self.url, self.command) {
            (Some(url), _) => {
                let url = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
                let url = url.ok_or("`url` must be an address that starts with http:// or https://")?;
                let verify = self.ssl_verify.as_deref().unwrap_or("true");
                let (verify_tls, ca_file) = match verify.to_lowercase().as_str() {
                    "true" | "yes" | "on" | "1" => (true, None),
                    "false" | "no" | "off" | "0" => (false, None),
                    _ => (true, Some(in_home(verify))),
                };
                let headers = self.headers.iter().flatten().map(header).collect::<Result<_, _>>()?;
                let is =
                    |setting: &Option<String>, word| setting.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(word));
                let file = config.home.root().join("mcp-logins").join(format!("{}.json", names::for_file(name)));
                let oauth = is(&self.auth, "oauth").then(|| OAuth { file, ..self.oauth.unwrap_or_default() });
                Location::Remote(Remote {
                    url,
                    headers,
                    verify_tls,
                    ca_file,
                    is_sse: is(&self.transport, "sse"),
                    oauth,
                })
            }
            (None, Some(command)) => Location::Program(Program {
                command: config.env.path(&command),
                args: self.args.unwrap_or_default(),
                env: self.env.into_iter().flatten().map(|(name, value)| (name, value.unwrap_or_default())).collect(),
                cwd: self.cwd.as_deref().map(in_home),
            }),
            (None, None) => return Err("needs a `command` to run, or a `url` to call".into()),
        };
        let wait = |key: &str, given: Option<f64>, default| {
            given.map_or(Some(default), seconds).ok_or_else(|| format!("`{key}` must be seconds, from 0.1 to 86400"))
        };
        let default = Description::new(name, location);
        Ok(Description {
            tools: self.tools.unwrap_or_default(),
            call_timeout: wait("timeout", self.timeout, default.call_timeout)?,
            connect_timeout: wait("connect_timeout", self.connect_timeout, default.connect_timeout)?,
            refresh_every: wait("keepalive_interval", self.keepalive_interval, default.refresh_every)?,
            ..default
        })
    }
}

fn header((name, value): (&String, &String)) -> Result<(HeaderName, HeaderValue), String> {
    let name = HeaderName::try_from(name).map_err(|_| "a header's name may hold only letters, digits and `-`")?;
    let mut value = HeaderValue::try_from(value.trim()).map_err(|_| format!("the header `{name}` must be one line"))?;
    value.set_sensitive(true);
    Ok((name, value))
}

fn seconds(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok().filter(|wait| seconds >= 0.1 && *wait <= LONGEST_WAIT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ssl_verify_is_any_boolean_or_else_a_file() {
        for (value, expected) in [("0", (false, false)), ("1", (true, false)), ("ca.pem", (true, true))] {
            let yaml = format!("mcp_servers: {{s: {{url: 'https://s.invalid', ssl_verify: {value}}}}}");
            let section =
                Section::read(&Config::from_yaml(&yaml, Default::default()).unwrap(), &mut Vec::new()).unwrap();
            let Location::Remote(remote) = &section.servers[0].location else { panic!() };
            assert_eq!((remote.verify_tls, remote.ca_file.is_some()), expected);
        }
    }
}
