//! Converts every tool to a function with a name that all providers accept, and remembers the client's name.

use std::collections::{HashMap, HashSet};
use std::mem;

use super::Fitter;
use crate::error::{Failure, Result};
use crate::model::{Part, Request, ToolChoice, ToolKind};
use crate::wire::{ids, json::Text};

const MAX_NAME_BYTES: usize = 64;

/// A tool as the client declared it.
#[derive(Clone, Default)]
pub(crate) struct ClientTool {
    pub name: Text<'static>,
    pub namespace: Text<'static>,
    pub kind: ToolKind,
}

/// Maps the name sent to the provider to the client's tool, for tools that were renamed or converted.
#[derive(Default)]
pub(crate) struct ToolNames(HashMap<String, ClientTool>);

impl ToolNames {
    pub(crate) fn restore(&self, name: Text<'_>) -> ClientTool {
        let known = self.0.get(name.as_escaped()).cloned();
        known.unwrap_or_else(|| ClientTool { name: name.into_owned(), ..ClientTool::default() })
    }
}

impl Fitter<'_> {
    pub(super) fn fit_tools(&mut self, request: &mut Request<'_>) -> Result<ToolNames> {
        let (mut names, mut taken, mut flat_names) = (ToolNames::default(), HashSet::new(), HashMap::new());
        request.tools.retain_mut(|tool| {
            let key = (mem::take(&mut tool.namespace), tool.name.clone());
            if flat_names.contains_key(&key) {
                self.changes.dropped("duplicate_tool");
                return false;
            }
            tool.name = flatten(&key.0, &key.1);
            if !taken.insert(tool.name.clone()) {
                tool.name = hashed(&key.0, &key.1);
            }
            if tool.name != key.1 || tool.kind != ToolKind::Function {
                self.changes.rewrote(if tool.kind == ToolKind::Function { "tool_names" } else { "custom_tools" });
                let (namespace, name) = (key.0.clone().into_owned(), key.1.clone().into_owned());
                names.0.insert(tool.name.as_escaped().into(), ClientTool { name, namespace, kind: tool.kind });
            }
            if !self.rules.strict_tools && mem::take(&mut tool.strict) {
                self.changes.dropped("strict");
            }
            if !self.rules.cache_markers && tool.cache.take().is_some() {
                self.changes.dropped("cache_control");
            }
            flat_names.insert(key, tool.name.clone());
            true
        });

        let rename = |namespace, name| {
            let key = (namespace, name);
            flat_names.get(&key).cloned().unwrap_or_else(|| flatten(&key.0, &key.1))
        };
        for block in request.turns.iter_mut().flat_map(|turn| &mut turn.blocks) {
            if let Part::Call(call) = &mut block.part {
                call.name = rename(mem::take(&mut call.namespace), mem::take(&mut call.name));
            }
        }
        if let Some(ToolChoice::Named(name)) = &mut request.tool_choice {
            // `tool_choice` has no namespace, so prefer a tool that is in none.
            let candidates = flat_names.iter().filter(|((_, declared), _)| declared == name);
            let chosen = candidates.min_by_key(|((namespace, _), _)| namespace.as_escaped());
            *name = chosen.map_or(name.clone(), |(_, flat)| flat.clone());
        }
        self.fit_tool_choice(request)?;
        Ok(names)
    }

    fn fit_tool_choice(&mut self, request: &mut Request<'_>) -> Result<()> {
        request.hosted_tools.retain(|tool| {
            let is_native = tool.dialect == self.target.dialect.name();
            if !is_native {
                self.changes.dropped(format_args!("tool.{}", tool.kind()));
            }
            is_native
        });
        if self.rules.calls_need_tools && request.tool_choice == Some(ToolChoice::None) && !request.tools.is_empty() {
            request.tools.clear();
            self.changes.dropped("tools");
        }
        let has_tools = !request.tools.is_empty() || !request.hosted_tools.is_empty();
        let can_be_met = match &request.tool_choice {
            Some(ToolChoice::Named(name)) => request.tools.iter().any(|tool| tool.name == *name),
            Some(ToolChoice::Required) => has_tools,
            _ => true,
        };
        if !can_be_met {
            let provider = self.target.provider;
            return Err(Failure::unsupported(format!("`tool_choice` needs a tool that {provider} is not offered")));
        }
        if request.forces_a_call() && self.target.family().no_forced_tools {
            let name = if let Some(ToolChoice::Named(name)) = &request.tool_choice { name.some() } else { None };
            request.system.push(Part::Text(forced_call_instruction(name)).into());
            request.tool_choice = Some(ToolChoice::Auto);
            self.changes.rewrote("tool_choice");
        }
        if !has_tools {
            request.tool_choice = None;
            request.settings.remove("parallel_tool_calls");
        }
        Ok(())
    }
}

/// An instruction that stands in for `tool_choice`, for a model that can't be forced to a call.
pub(crate) fn forced_call_instruction(name: Option<Text<'_>>) -> Text<'static> {
    Text::plain(match name {
        Some(name) => format!("You must respond by calling the tool `{}`, and not with text.", name.to_plain()),
        None => "You must respond by calling one of the tools, and not with text.".to_owned(),
    })
}

fn flatten<'a>(namespace: &Text<'a>, name: &Text<'a>) -> Text<'a> {
    let flat = if namespace.is_empty() { name.clone() } else { Text::escaped(joined(namespace, name)) };
    let word = flat.as_escaped();
    let is_plain = ids::is_simple(word, MAX_NAME_BYTES) && word.starts_with(is_valid_start);
    if is_plain { flat } else { hashed(namespace, name) }
}

/// Shortens a name to its end, which is the most specific part, plus a hash of the whole name.
fn hashed(namespace: &Text<'_>, name: &Text<'_>) -> Text<'static> {
    let digest = ids::digest(&[namespace.as_escaped(), name.as_escaped()]);
    let safe = |mark: char| if mark.is_ascii_alphanumeric() || mark == '-' { mark } else { '_' };
    let word: String = joined(namespace, name).chars().map(safe).collect();
    let end = &word[word.len().saturating_sub(MAX_NAME_BYTES - digest.len() - 1)..];
    Text::escaped(format!("{}_{digest}", end.trim_start_matches(|mark| !is_valid_start(mark))))
}

fn joined(namespace: &Text<'_>, name: &Text<'_>) -> String {
    let namespace = namespace.as_escaped();
    let link = if namespace.is_empty() || namespace.ends_with("__") { "" } else { "__" };
    [namespace, link, name.as_escaped()].concat()
}

fn is_valid_start(mark: char) -> bool {
    mark.is_ascii_alphabetic() || mark == '_'
}
