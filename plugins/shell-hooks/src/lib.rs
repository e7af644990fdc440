//! Runs the commands under the config's `hooks`, in Hermes Agent's format. Every build includes it, so that no build
//! ignores a guard.

mod command;
mod protocol;

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use indexmap::IndexMap;
use regex_lite::Regex;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use tokio::{runtime::Handle, sync::Semaphore};
use waypost_config::{Config, ConfigError, Place, Problem};
use waypost_registry::{Hook, HookArguments, HookEntry, HookPoint, Origin, Plugin, Registries};
use waypost_support::PluginIo;

use self::command::Program;

const DEFAULT_TIMEOUT_SECONDS: u64 = 60;
const MAX_TIMEOUT_SECONDS: u64 = 300;
/// An observer's events are dropped while this many wait or run.
const MAX_PENDING_EVENTS: usize = 256;

pub struct ShellHooks;

#[derive(Deserialize)]
struct Entry {
    /// `None` if it can't be read, as when a profile's install held it back. The hook then fails, so a guard blocks.
    #[serde(default, deserialize_with = "if_readable")]
    command: Option<String>,
    /// A regular expression that must match the whole tool name.
    matcher: Option<String>,
    timeout: Option<u64>,
    /// The variables that the command gets, besides the ordinary ones.
    #[serde(default)]
    env: Vec<String>,
    fail_closed: Option<bool>,
    on_failure: Option<OnFailure>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum OnFailure {
    Allow,
    Block,
}

fn if_readable<'de, D: Deserializer<'de>>(value: D) -> Result<Option<String>, D::Error> {
    Ok(String::deserialize(value).ok())
}

impl Plugin for ShellHooks {
    fn name(&self) -> &'static str {
        "shell-hooks"
    }

    fn register(&self, config: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        let io = PluginIo::new(&config.env, registries);
        for event in config.section::<IndexMap<String, serde::de::IgnoredAny>>("hooks")?.into_keys() {
            let Ok(point) = serde_json::from_value::<HookPoint>(event.as_str().into()) else {
                if let Some(guard) = misspelt_guard(&event) {
                    let message = format!("there is no such hook, so it would guard nothing; did you mean `{guard}`?");
                    return Err(Problem { place: Place(format!("hooks.{event}")), message }.into());
                }
                let message = "Waypost has no such hook, so it never runs; check its spelling".to_owned();
                registries.warnings.push(Problem { place: Place(format!("hooks.{event}")), message });
                continue;
            };
            for (index, entry) in config.setting::<Vec<Entry>>(&["hooks", &event])?.into_iter().enumerate() {
                let name = format!("hooks.{event}[{index}]");
                let mut warn = |message| registries.warnings.push(Problem { place: Place(name.clone()), message });
                let choice = entry.on_failure.map(|choice| choice == OnFailure::Block).or(entry.fail_closed);
                let blocks_on_failure = point.is_awaited() && choice.unwrap_or(HookPoint::GUARDS.contains(&point));

                let matcher = entry.matcher.as_deref().map(str::trim).filter(|matcher| !matcher.is_empty());
                let tools = matcher.and_then(|matcher| Regex::new(&format!("^(?:{})$", alternatives(matcher))).ok());
                if matcher.is_some() && tools.is_none() {
                    warn("runs for every tool, since Waypost can't read its `matcher`".to_owned());
                }
                let seconds = entry.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS).clamp(1, MAX_TIMEOUT_SECONDS);
                let program = Program::new(config, &io, entry.command, entry.env, Duration::from_secs(seconds));
                if let Err(why) = &program {
                    warn(format!(
                        "{}, since {why}",
                        if blocks_on_failure { "blocks all that it guards" } else { "can't run" }
                    ));
                }
                if program.as_ref().is_ok_and(Program::is_missing) {
                    warn("its `command` names a file that is not there".to_owned());
                }
                let pending = Arc::new(Semaphore::new(MAX_PENDING_EVENTS));
                let hook = ShellHook { name: name.clone(), point, tools, program: program.map(Arc::new), pending };
                registries.hooks.add(name, HookEntry { point, hook: Arc::new(hook), blocks_on_failure });
            }
        }
        Ok(())
    }
}

fn misspelt_guard(event: &str) -> Option<String> {
    let letters = |name: &str| name.to_lowercase().replace(['_', '-'], "").replace("tooluse", "toolcall");
    let is_near = |guard: &String| strsim::damerau_levenshtein(&letters(event), &letters(guard)) <= 2;
    HookPoint::GUARDS.map(HookPoint::name).into_iter().find(is_near)
}

/// A tool's name has no comma or space, so `a, b` can only mean either of the two.
fn alternatives(matcher: &str) -> String {
    let separators: &[char] = if matcher.contains('{') { &['|'] } else { &['|', ','] };
    matcher.split(separators).map(str::trim).collect::<Vec<_>>().join("|")
}

struct ShellHook {
    name: String,
    point: HookPoint,
    /// `None` matches every tool.
    tools: Option<Regex>,
    program: Result<Arc<Program>, String>,
    pending: Arc<Semaphore>,
}

impl ShellHook {
    /// What the command reads. `None` if the event is about a tool that it does not match.
    fn input(&self, arguments: &HookArguments) -> Result<Option<String>, String> {
        let arguments: Value = serde_json::from_str(arguments.get()).map_err(|error| error.to_string())?;
        let names: Vec<_> =
            ["tool_name", "client_tool_name"].iter().filter_map(|key| arguments[key].as_str()).collect();
        let matches = |tools: &Regex| names.is_empty() || names.iter().any(|name| tools.is_match(name));
        Ok(self.tools.as_ref().is_none_or(matches).then(|| protocol::input(self.point, arguments)))
    }
}

impl Hook for ShellHook {
    fn ask<'a>(&'a self, arguments: &'a HookArguments, _: &'a Origin) -> BoxFuture<'a, Result<Vec<Value>, String>> {
        Box::pin(async move {
            let Some(input) = self.input(arguments)? else { return Ok(Vec::new()) };
            let output = self.program.clone()?.run(&input).await?;
            Ok(vec![protocol::verdict(self.point, &output)?])
        })
    }

    fn notify(&self, arguments: &HookArguments, _: &Origin) {
        let (Ok(Some(input)), Ok(program), Ok(runtime)) =
            (self.input(arguments), self.program.clone(), Handle::try_current())
        else {
            return;
        };
        let name = self.name.clone();
        let Ok(permit) = self.pending.clone().try_acquire_owned() else {
            return tracing::warn!("the hook {name} can't keep up, so it misses an event");
        };
        runtime.spawn(async move {
            if let Err(why) = program.run(&input).await.and_then(|output| protocol::check_status(&output)) {
                tracing::warn!("the hook {name} failed: {why}");
            }
            drop(permit);
        });
    }
}
