//! Shows hooks a client's tools under Hermes Agent's names and arguments, so that one guard covers every agent.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use waypost_config::{Config, ConfigError, Place, Problem};
use waypost_providers::ToolCall;

type Arguments = Map<String, Value>;

pub(crate) struct ClientTools(HashMap<String, Mapping>);

/// The fields are described in `client_tools.yaml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Mapping {
    name: String,
    #[serde(default)]
    args: HashMap<String, String>,
    #[serde(default)]
    forms: HashMap<String, Form>,
    #[serde(default)]
    set: Arguments,
}

/// The form of a client's value, where it differs from the one that hooks expect.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Form {
    /// A program and its arguments, for a command line.
    Argv,
    /// A list of command lines, for one script.
    Lines,
    /// One value, for a list of one.
    List,
    /// Milliseconds, for seconds.
    Millis,
}

impl ClientTools {
    pub(crate) fn new(config: &Config) -> Result<Self, ConfigError> {
        let mut tools: HashMap<String, Mapping> = serde_saphyr::from_str(include_str!("../../client_tools.yaml"))
            .map_err(|error| Problem { place: Place::default(), message: error.to_string() })?;
        tools.extend(config.section::<HashMap<_, _>>("client_tools")?);
        Ok(Self(tools))
    }

    /// The hooks' arguments that describe a client's call.
    pub(crate) fn describe(&self, call: &ToolCall) -> Value {
        let (mapping, own) = (self.0.get(&call.name), call.arguments.clone().unwrap_or_default());
        json!({
            "tool_name": mapping.map_or(&call.name, |it| &it.name),
            "args": mapping.map_or_else(|| own.clone(), |it| it.for_hooks(&own)),
            "tool_call_id": call.id, "client_tool_name": call.name, "client_args": own,
        })
    }

    /// The client's arguments with the hooks' changes. `None` if the client may have the call as the model wrote it.
    pub(crate) fn changed(&self, call: &ToolCall, from_hooks: &Value) -> Option<Arguments> {
        let (from_hooks, own) = (from_hooks.as_object()?, call.arguments.clone().unwrap_or_default());
        let new = self.0.get(&call.name).map_or_else(|| from_hooks.clone(), |it| it.for_client(&own, from_hooks));
        Some(new).filter(|new| Some(new) != call.arguments.as_ref())
    }
}

impl Mapping {
    fn for_hooks(&self, own: &Arguments) -> Arguments {
        // A renamed argument is the one that the client acts on, so a decoy under the new name must not hide it.
        let (renamed, others): (Vec<_>, Vec<_>) = own.iter().partition(|(name, _)| self.args.contains_key(*name));
        let renamed = renamed.into_iter().filter(|(_, value)| !value.is_null());
        let shown = others.into_iter().chain(renamed).map(|(name, value)| {
            let converted = self.forms.get(name).and_then(|form| form.for_hooks(value));
            (self.args.get(name).unwrap_or(name).clone(), converted.unwrap_or_else(|| value.clone()))
        });
        shown.chain(self.set.clone()).collect()
    }

    fn for_client(&self, own: &Arguments, from_hooks: &Arguments) -> Arguments {
        let (shown, mut new) = (self.for_hooks(own), own.clone());
        let gone = shown.keys().filter(|name| !from_hooks.contains_key(*name));
        let changed = from_hooks.keys().filter(|name| shown.get(*name) != from_hooks.get(*name));
        for name in gone.chain(changed).filter(|name| !self.set.contains_key(*name)) {
            let aliases = || self.args.iter().filter(|(_, to)| *to == name).map(|(from, _)| from);
            let given = aliases().chain([name]).find(|name| own.contains_key(*name));
            let target = given.or_else(|| aliases().min()).unwrap_or(name);
            let Some(value) = from_hooks.get(name) else {
                new.shift_remove(target);
                continue;
            };
            let form =
                self.forms.get(target).filter(|form| own.get(target).is_none_or(|it| form.for_hooks(it).is_some()));
            new.insert(target.clone(), form.and_then(|form| form.for_client(value)).unwrap_or_else(|| value.clone()));
        }
        new
    }
}

impl Form {
    /// `None` if the value is not of this form.
    fn for_hooks(self, value: &Value) -> Option<Value> {
        let words = || value.as_array()?.iter().map(Value::as_str).collect::<Option<Vec<_>>>();
        Some(match self {
            Self::Argv => match words()?[..] {
                [shell, "-c" | "-lc", script] if shell.ends_with("sh") => script.into(),
                ref words => shlex::Quoter::new().allow_nul(true).join(words.iter().copied()).ok()?.into(),
            },
            Self::Lines => words()?.join("\n").into(),
            Self::List => json!([value]),
            Self::Millis => value.as_u64()?.div_ceil(1000).into(),
        })
    }

    fn for_client(self, value: &Value) -> Option<Value> {
        Some(match self {
            Self::Argv => json!(["bash", "-lc", value.as_str()?]),
            Self::Lines => json!([value.as_str()?]),
            Self::List => value.get(0)?.clone(),
            Self::Millis => value.as_u64()?.saturating_mul(1000).into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use waypost_config::Env;

    use super::*;

    fn call(name: &str, arguments: &Value) -> ToolCall {
        ToolCall { name: name.to_owned(), arguments: arguments.as_object().cloned(), ..ToolCall::default() }
    }

    #[test]
    fn every_agents_command_is_terminal_and_a_change_returns_in_the_agents_own_form() {
        let config = "client_tools: {run: {name: terminal, args: {line: command}}}";
        let tools = ClientTools::new(&Config::from_yaml(config, Env::default()).unwrap()).unwrap();
        for (name, own, changed) in [
            ("Bash", json!({"command": "rm -rf a", "timeout": 1500}), json!({"command": "ls", "timeout": 1500})),
            ("exec_command", json!({"cmd": "rm -rf a", "command": "x"}), json!({"cmd": "ls", "command": "x"})),
            ("shell", json!({"command": ["bash", "-lc", "rm -rf a"]}), json!({"command": ["bash", "-lc", "ls"]})),
            ("shell", json!({"command": ["rm", "-rf", "a"]}), json!({"command": ["bash", "-lc", "ls"]})),
            ("shell", json!({"command": "rm -rf a"}), json!({"command": "ls"})),
            ("shell", json!({"commands": ["rm -rf a"]}), json!({"commands": ["ls"]})),
            ("run_shell_command", json!({"command": "rm -rf a"}), json!({"command": "ls"})),
            ("run", json!({"line": "rm -rf a"}), json!({"line": "ls"})),
        ] {
            let call = call(name, &own);
            let mut shown = tools.describe(&call);
            assert_eq!((&shown["tool_name"], &shown["args"]["command"]), (&json!("terminal"), &json!("rm -rf a")));
            assert_eq!(tools.changed(&call, &shown["args"]), None, "{own}");
            shown["args"]["command"] = "ls".into();
            assert_eq!(tools.changed(&call, &shown["args"]).map(Value::from), Some(changed));
        }
    }
}
