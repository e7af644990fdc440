//! Hermes Agent's shell hooks, under the config's `hooks`. Waypost can't run them, so those that guard fail closed.

use std::{future, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use regex_lite::Regex;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use waypost_config::{Config, ConfigError, Place, Problem};
use waypost_registry::{Hook, HookArguments, HookEntry, HookPoint, Origin, Registries};

const ADVICE: &str = "Waypost does not run shell hooks. Write it as a plugin, or give its entry `on_failure: allow`";

#[derive(Default, Deserialize)]
struct Section {
    llm_request: Option<Vec<Entry>>,
    pre_llm_call: Option<Vec<Entry>>,
    tool_request: Option<Vec<Entry>>,
    pre_tool_call: Option<Vec<Entry>>,
    // Observer hooks are ignored. They are declared so that `check` doesn't report them as typos of the fields above.
    #[serde(rename = "post_llm_call", default)]
    _post_llm_call: IgnoredAny,
    #[serde(rename = "post_tool_call", default)]
    _post_tool_call: IgnoredAny,
}

#[derive(Deserialize)]
struct Entry {
    /// A regular expression that must match the whole tool name.
    matcher: Option<String>,
    fail_closed: Option<bool>,
    on_failure: Option<OnFailure>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum OnFailure {
    Allow,
    Block,
}

/// Registers a hook that always fails in place of each guard.
pub(crate) fn block_for_shell_hooks(config: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
    let Section { llm_request, pre_llm_call, tool_request, pre_tool_call, .. } = config.section("hooks")?;
    registries.set_current_plugin("config");
    for (point, entries) in [
        (HookPoint::LlmRequest, llm_request),
        (HookPoint::PreLlmCall, pre_llm_call),
        (HookPoint::ToolRequest, tool_request),
        (HookPoint::PreToolCall, pre_tool_call),
    ] {
        for (index, Entry { matcher, fail_closed, on_failure }) in entries.into_iter().flatten().enumerate() {
            let is_guard = HookPoint::GUARDS.contains(&point) || fail_closed == Some(true);
            if !on_failure.map_or(is_guard, |choice| choice == OnFailure::Block) {
                continue;
            }
            let name = format!("hooks.{}[{index}]", point.name());
            // A pattern that we can't compile, such as Python-only syntax, is treated as matching every tool.
            let tools = matcher.and_then(|matcher| Regex::new(&format!("^(?:{})$", matcher.trim())).ok());
            let message = format!("blocks all that it guards, since {ADVICE}");
            registries.warnings.push(Problem { place: Place(name.clone()), message });
            registries
                .hooks
                .add(name, HookEntry { point, hook: Arc::new(BlockingStub { tools }), blocks_on_failure: true });
        }
    }
    Ok(())
}

struct BlockingStub {
    /// The tools to block. `None` means every call.
    tools: Option<Regex>,
}

impl Hook for BlockingStub {
    fn ask<'a>(&'a self, arguments: &'a HookArguments, _: &'a Origin) -> BoxFuture<'a, Result<Vec<Value>, String>> {
        #[derive(Deserialize)]
        struct Call {
            tool_name: String,
        }
        let is_other_tool = |tools: &Regex| {
            serde_json::from_str(arguments.get()).is_ok_and(|call: Call| !tools.is_match(&call.tool_name))
        };
        let passes = self.tools.as_ref().is_some_and(is_other_tool);
        future::ready(if passes { Ok(Vec::new()) } else { Err(ADVICE.to_owned()) }).boxed()
    }

    fn notify(&self, _: &HookArguments, _: &Origin) {}
}
