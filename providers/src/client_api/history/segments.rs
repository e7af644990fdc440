//! Splits a conversation for summarizing, only at points where no tool call is separated from its result.

use std::{collections::HashMap, fmt::Write, ops::Range};

use super::Layout;
use crate::model::estimate;
use crate::wire::json::{Edits, Json, object};

pub(crate) const ACKNOWLEDGEMENT: &str = "Understood.";
const INTRODUCTION: &str = "The earlier part of this conversation no longer fits, and this summary stands in for it:";

/// One user message, or one model message with the results of its calls. System messages belong to none.
#[derive(Debug)]
pub struct Passage {
    /// A plain-text transcript. Reasoning is left out, and an image or file is only named.
    pub text: String,
    /// The estimated size of the original messages, not of the transcript.
    pub tokens: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Speaker {
    User,
    Model,
    Tool,
}

pub(super) fn split(layout: Layout, root: Json<'_>) -> Vec<Passage> {
    let items = messages(layout, root);
    let passage = |range: Range<usize>| {
        let mut text = String::new();
        items[range.clone()].iter().for_each(|item| transcribe(*item, &mut text));
        Passage { text, tokens: items[range].iter().copied().map(estimate::tokens_of).sum() }
    };
    ranges(&items).into_iter().map(passage).collect()
}

pub(super) fn with_summary(layout: Layout, root: Json<'_>, count: usize, summary: &str) -> Option<(Vec<u8>, usize)> {
    let items = messages(layout, root);
    let (old, kept) = items.split_at(ranges(&items).get(count)?.start);
    let (first, rest) = old.split_first()?;
    let mut edits = Edits::default();
    edits.replace(*first, object! { "role": "user", "content": introduced(summary) });
    // Some chat templates refuse two user messages in a row.
    if speaker(*kept.first()?) == Speaker::User {
        edits.insert_after(*first, object! { "role": "assistant", "content": ACKNOWLEDGEMENT });
    }
    rest.iter().for_each(|item| edits.remove_item(*item));
    Some((edits.apply(root), old.len()))
}

/// The text of the user message that carries a summary.
pub(crate) fn introduced(summary: &str) -> String {
    format!("{INTRODUCTION}\n\n{summary}")
}

fn messages(layout: Layout, root: Json<'_>) -> Vec<Json<'_>> {
    root.get(layout.field).items().filter(|item| !matches!(item.get("role").tag(), "system" | "developer")).collect()
}

fn ranges(items: &[Json<'_>]) -> Vec<Range<usize>> {
    let (mut starts, mut calls) = (Vec::new(), HashMap::new());
    let mut previous = None;
    for (at, item) in items.iter().enumerate() {
        let now = speaker(*item);
        if at == 0 || now == Speaker::User || (now == Speaker::Model && previous != Some(now)) {
            starts.push(at);
        }
        for id in call_ids(*item) {
            match (now, calls.get(id)) {
                // Messages between a call and its result go in the same passage as both.
                (Speaker::Tool, Some(called)) => starts.truncate(starts.partition_point(|start| start <= called)),
                (Speaker::Model, _) => _ = calls.insert(id, at),
                _ => {}
            }
        }
        previous = Some(now);
    }
    let ends = starts.iter().copied().skip(1).chain([items.len()]);
    starts.iter().zip(ends).map(|(start, end)| *start..end).collect()
}

fn speaker(item: Json<'_>) -> Speaker {
    match item.get("role").tag() {
        "user" if item.get("content").items().any(|part| part.get("type").is("tool_result")) => Speaker::Tool,
        "user" => Speaker::User,
        "tool" | "function" => Speaker::Tool,
        _ if item.get("type").tag().ends_with("_output") => Speaker::Tool,
        _ => Speaker::Model,
    }
}

/// The ids of the tool calls that an item makes or answers.
fn call_ids(item: Json<'_>) -> impl Iterator<Item = &str> {
    let listed = item.get("tool_calls").items().chain(item.get("content").items());
    let listed = listed.map(|part| part.get("tool_use_id").or(part.get("id")));
    listed.chain([item.get("tool_call_id"), item.get("call_id")]).map(Json::tag).filter(|id| !id.is_empty())
}

fn transcribe(item: Json<'_>, text: &mut String) {
    let who = match speaker(item) {
        _ if matches!(item.get("type").tag(), "reasoning" | "compaction_trigger" | "additional_tools") => return,
        Speaker::User => "User",
        Speaker::Model => "Assistant",
        Speaker::Tool => "Tool",
    };
    text.extend([who, ":"]);
    let content = item.get("content").or(item.get("output"));
    let own_call = item.get("call_id").exists() && !content.exists();
    let parts = content.one_or_many().chain(item.get("tool_calls").items()).chain(own_call.then_some(item));
    parts.for_each(|part| transcribe_part(part, text));
    text.push('\n');
}

fn transcribe_part(part: Json<'_>, text: &mut String) {
    let (call, kind) = (part.get("function").or(part), part.get("type").tag());
    let arguments = call.get("arguments").or(call.get("input")).or(call.get("action"));
    if let Some(words) = part.get("text").or(part.get("refusal")).or(part).str() {
        text.extend([" ", &words]);
    } else if arguments.exists() {
        let arguments = arguments.str().unwrap_or(arguments.raw().into());
        write!(text, " [calls {} with {arguments}]", call.get("name").or(part.get("type")).tag()).ok();
    } else if part.get("stdout").exists() {
        ["stdout", "stderr"].into_iter().for_each(|stream| transcribe_part(part.get(stream), text));
    } else if kind == "tool_result" {
        part.get("content").one_or_many().for_each(|inner| transcribe_part(inner, text));
    } else if !kind.is_empty() && !kind.ends_with("thinking") {
        write!(text, " [{kind}]").ok();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{Api, Inbound, tests::parse};

    fn request(api: Api, field: &str, items: &Value) -> Inbound {
        parse(api, json!({field: items}))
    }

    fn said(role: &str, content: impl Into<Value>) -> Value {
        json!({"role": role, "content": content.into()})
    }

    #[test]
    fn every_dialect_keeps_a_call_with_its_result() {
        let function = json!({"name": "ls", "arguments": "{}"});
        let chat = [
            json!({"role": "assistant", "content": null, "tool_calls": [{"id": "c", "function": function}]}),
            json!({"role": "tool", "tool_call_id": "c", "content": "a.txt"}),
        ];
        let thinking = json!({"type": "thinking", "thinking": "hm", "signature": "s"});
        let messages = [
            said("assistant", json!([thinking, {"type": "tool_use", "id": "c", "name": "ls", "input": {}}])),
            said("user", json!([{"type": "tool_result", "tool_use_id": "c", "content": [{"text": "a.txt"}]}])),
        ];
        let responses = [
            json!({"type": "reasoning", "encrypted_content": "s"}),
            json!({"type": "function_call", "call_id": "c", "name": "ls", "arguments": "{}"}),
            json!({"type": "function_call_output", "call_id": "c", "output": "a.txt"}),
        ];
        for (api, field, round) in [
            (Api::Chat, "messages", &chat[..]),
            (Api::Messages, "messages", &messages),
            (Api::Responses, "input", &responses),
        ] {
            let inbound = request(api, field, &[&[said("user", "look")], round, round].concat().into());
            let texts: Vec<_> = inbound.passages().into_iter().map(|passage| passage.text).collect();
            let call = "Assistant: [calls ls with {}]\nTool: a.txt\n";
            assert_eq!(texts, ["User: look\n", call, call], "{api:?}");

            let (shorter, replaced) = inbound.with_summary(2, "short").unwrap().unwrap();
            let summary = said("user", format!("{INTRODUCTION}\n\nshort"));
            let expected = request(api, field, &[&[summary], round].concat().into());
            assert_eq!((shorter.bytes(), replaced), (expected.bytes(), 1 + round.len()));
        }
    }

    #[test]
    fn instructions_stay_and_a_late_result_holds_on_to_its_call() {
        let items = json!([
            said("developer", "rules"), said("user", "one"), said("developer", "more rules"),
            {"type": "function_call", "call_id": "c", "name": "ls", "arguments": "{}"}, said("user", "meanwhile"),
            {"type": "function_call_output", "call_id": "c", "output": "a.txt"}, said("user", "two"),
        ]);
        let inbound = request(Api::Responses, "input", &items);
        assert_eq!(inbound.passages().len(), 3);
        let (shorter, _) = inbound.with_summary(2, "short").unwrap().unwrap();
        let roles: Vec<_> = shorter.root().get("input").items().map(|item| item.get("role").tag()).collect();
        assert_eq!(roles, ["developer", "user", "assistant", "developer", "user"]);
        assert!(inbound.with_summary(0, "").is_none() && inbound.with_summary(3, "").is_none());
    }
}
