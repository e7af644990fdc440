//! Puts each result straight after its call, under an id that the target takes.

use std::mem;

use foldhash::HashMap;
use serde::de::IgnoredAny;

use super::Fitter;
use crate::dialect::Target;
use crate::model::{Block, Call, Changes, Part, Request, Role, ToolResult, Turn};
use crate::wire::{ids, json::Text};

/// Makes the ids of one history unique and acceptable. A new id depends only on the old one and its earlier uses.
#[derive(Default)]
pub(crate) struct CallIds<'a>(HashMap<Text<'a>, u32>);

impl<'a> CallIds<'a> {
    /// Registers a call's id, and returns a replacement if it is a duplicate or the target would refuse it.
    pub(crate) fn call(&mut self, id: Text<'a>, target: &Target<'_>, changes: &mut Changes) -> Option<String> {
        *self.0.entry(id.clone()).or_default() += 1;
        self.result(&id, target, changes)
    }

    /// Returns the replacement for a result's id. A result answers the latest call with that id.
    pub(crate) fn result(&self, id: &Text<'a>, target: &Target<'_>, changes: &mut Changes) -> Option<String> {
        let plain = id.to_plain();
        match self.0.get(id) {
            Some(uses) if *uses > 1 || id.is_empty() => {
                changes.rewrote("tool_ids");
                let unique = format!("call_{}", ids::digest(&[&plain, &uses.to_string()]));
                target.adjusted_call_id(&unique, changes).or(Some(unique))
            }
            _ => target.adjusted_call_id(&plain, changes),
        }
    }
}

/// A turn, and one slot for the result of each of its calls.
type Exchange<'a> = (Turn<'a>, Vec<Option<Block<'a>>>);

impl Fitter<'_> {
    pub(super) fn fit_calls(&mut self, request: &mut Request<'_>) {
        let as_text = self.rules.calls_need_tools && request.tools.is_empty();
        let mut ids = CallIds::default();
        for (mut turn, results) in self.pair(mem::take(&mut request.turns)) {
            let calls = turn.blocks.iter_mut().filter_map(|block| match &mut block.part {
                Part::Call(call) => Some(call),
                _ => None,
            });
            let (mut ordered_results, mut media) = (Vec::with_capacity(results.len()), Vec::new());
            for (call, result) in calls.zip(results) {
                if let Some(id) = ids.call(call.id.clone(), self.target, self.changes) {
                    call.id = Text::escaped(id);
                }
                self.fit_arguments(call);
                ordered_results.push(self.result_for(call, result, &mut media));
            }
            ordered_results.append(&mut media);
            if turn.role == Role::System && !self.rules.system_turns && !turn.blocks.is_empty() {
                turn.role = Role::User;
                self.changes.rewrote("system_message");
            }
            for (role, mut blocks) in [(turn.role, turn.blocks), (Role::User, ordered_results)] {
                if as_text {
                    blocks = blocks.into_iter().flat_map(|block| self.rewrite_as_text(block)).collect();
                }
                request.append(role, blocks);
            }
        }
    }

    /// Moves each result to the slot of its call. A result with no matching call stays in place, as text.
    fn pair<'a>(&mut self, turns: Vec<Turn<'a>>) -> Vec<Exchange<'a>> {
        let mut exchanges: Vec<Exchange<'a>> = Vec::with_capacity(turns.len());
        let mut pending = HashMap::default();
        for mut turn in turns {
            let mut results = Vec::new();
            for call in turn.calls() {
                pending.insert(call.id.clone(), (exchanges.len(), results.len()));
                results.push(None);
            }
            if turn.role == Role::User {
                for block in mem::take(&mut turn.blocks) {
                    let Part::Result(result) = &block.part else {
                        turn.blocks.push(block);
                        continue;
                    };
                    match pending.remove(&result.id) {
                        Some((exchange, call)) => exchanges[exchange].1[call] = Some(block),
                        None => turn.blocks.extend(self.rewrite_as_text(block)),
                    }
                }
            }
            exchanges.push((turn, results));
        }
        exchanges
    }

    fn result_for<'a>(&mut self, call: &Call<'a>, result: Option<Block<'a>>, media: &mut Vec<Block<'a>>) -> Block<'a> {
        let note = |text| Part::Text(Text::plain(text));
        let mut block = result.unwrap_or_else(|| {
            self.changes.rewrote("missing_result");
            Part::Result(ToolResult { content: vec![note("The call gave no result.")], ..ToolResult::default() }).into()
        });
        if let Part::Result(result) = &mut block.part {
            (result.id, result.name) = (call.id.clone(), call.name.clone());
            let movable = result.content.iter_mut().filter(|part| !matches!(part, Part::Text(_)));
            for part in movable.filter(|_| !self.rules.media_in_results) {
                media.push(mem::replace(part, note("[attached to the next message]")).into());
                self.changes.rewrote("result_media");
            }
        }
        block
    }

    /// Replaces blank or truncated arguments. Otherwise every later turn of the conversation would be refused.
    fn fit_arguments(&mut self, call: &mut Call<'_>) {
        let arguments = call.arguments.trim_ascii();
        if matches!(arguments, "" | "null") {
            call.arguments = "{}".into();
            self.changes.rewrote("blank_arguments");
        } else if !arguments.starts_with('{') || serde_json::from_str::<IgnoredAny>(arguments).is_err() {
            call.arguments = Call::wrap_input(&Text::plain(arguments)).into();
            self.changes.rewrote("invalid_arguments");
        }
    }

    /// Rewrites a call or a result as ordinary text.
    fn rewrite_as_text<'a>(&mut self, block: Block<'a>) -> Vec<Block<'a>> {
        let (heading, content) = match block.part {
            Part::Call(call) => (format!("[Called {} with {}]", call.name.to_plain(), call.arguments), Vec::new()),
            Part::Result(result) => (format!("[Result of the call {}]", result.id.to_plain()), result.content),
            _ => return vec![block],
        };
        self.changes.rewrote("calls_as_text");
        let mut blocks: Vec<_> =
            [Part::Text(Text::plain(heading))].into_iter().chain(content).map(Block::from).collect();
        if let Some(last) = blocks.last_mut() {
            last.cache = block.cache;
        }
        blocks
    }
}
