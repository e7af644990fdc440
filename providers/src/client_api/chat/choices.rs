//! Tracks the choices of a forwarded chat reply, and fixes only the deviations that would break a client.

use crate::dialect::chat::{calls::Calls, ending::EndSignals, fields};
use crate::error::{Failure, Result};
use crate::memory::{Issuer, StoredKind};
use crate::stream::Progress;
use crate::stream::framing::{check_size, invalid_arguments};
use crate::wire::ids;
use crate::wire::json::{Edits, Json, Out, Text, object};

const MAX_CHOICES: usize = 128;

#[derive(Default)]
pub(super) struct Choices {
    /// False for the legacy completions API, whose choices hold `text` in place of a message.
    pub(super) is_chat: bool,
    pub(super) progress: Progress,
    issuer: Issuer,
    choices: Vec<Choice>,
    usage_came_last: bool,
}

#[derive(Default)]
struct Choice {
    index: u64,
    calls: Calls,
    /// The latest finish reason, unless content has followed it.
    reason: Option<&'static str>,
    /// Content has followed a finish reason.
    finished_early: bool,
    has_text: bool,
    /// The client has been sent this choice's finish reason.
    is_closed: bool,
}

#[derive(Default)]
pub(super) struct Fixes<'a> {
    pub edits: Edits<'a>,
    pub has_content: bool,
    /// The indexes of the choices that get a finish reason in this chunk.
    pub finished: Vec<u64>,
    /// The indexes of the choices that continue in this chunk although they already had a finish reason.
    pub resumed: Vec<u64>,
}

impl Choices {
    pub(super) fn new(is_chat: bool, issuer: Issuer) -> Self {
        Self { is_chat, issuer, ..Self::default() }
    }

    pub(super) fn is_complete(&self) -> bool {
        !self.choices.is_empty() && self.choices.iter().all(|choice| choice.reason.is_some())
    }

    /// Whether nothing but usage is expected to follow.
    pub(super) fn has_stopped(&self) -> bool {
        self.is_complete() && self.choices.iter().all(|choice| !choice.finished_early && choice.has_valid_calls())
    }

    /// Whether this choice's finish reason can be sent now. If not, [`close`](Self::close) sends one later.
    pub(super) fn may_close(&mut self, index: u64) -> bool {
        let Some(choice) = self.choices.iter_mut().find(|choice| choice.index == index) else { return true };
        choice.is_closed = choice.has_valid_calls();
        choice.is_closed
    }

    /// Fails if the stream was truncated. `saw_done` is whether `[DONE]` arrived.
    pub(super) fn check_end(&self, saw_done: bool) -> Result<()> {
        let is_whole = |choice: &Choice| {
            let ending = EndSignals { saw_done, has_usage: self.usage_came_last, calls: &choice.calls };
            ending.is_complete(choice.reason.is_some(), choice.finished_early, choice.has_text)
        };
        if !self.choices.is_empty() && self.choices.iter().all(is_whole) { Ok(()) } else { Err(Failure::unfinished()) }
    }

    /// The arguments and finish reasons that are still unsent at the end of a stream, as one choice per chunk.
    pub(super) fn close(&mut self) -> Result<Vec<Out<'static>>> {
        let mut missing = Vec::new();
        for choice in self.choices.iter_mut().filter(|choice| !choice.is_closed) {
            let mut calls = Vec::new();
            let functions = choice.calls.list.iter_mut().enumerate().filter(|(_, call)| !call.is_custom);
            for (index, call) in functions.filter(|(_, call)| call.is_announced) {
                call.arguments.end(choice.reason == Some("length"));
                let rest = call.arguments.take().some().map(Text::into_owned);
                calls.extend(rest.map(|rest| object! { "index": index, "function": object! { "arguments": rest } }));
            }
            if !choice.has_valid_calls() {
                return Err(invalid_arguments());
            }
            let with_delta = |delta: Out<'static>| match self.is_chat {
                false => object! { "index": choice.index, "text": "" },
                true => object! { "index": choice.index, "delta": delta },
            };
            if !calls.is_empty() {
                missing.push(with_delta(object! { "tool_calls": calls }).with("finish_reason", Out::Null));
            }
            let usual = if choice.calls.list.iter().any(|call| call.is_announced) { "tool_calls" } else { "stop" };
            let reason = choice.reason.filter(|reason| *reason != "stop").unwrap_or(usual);
            missing.push(with_delta(object! {}).with("finish_reason", reason));
        }
        Ok(missing)
    }

    /// Reads a chunk of a stream, or a whole reply.
    pub(super) fn read<'a>(&mut self, reply: Json<'a>, is_whole: bool) -> Result<Fixes<'a>> {
        let usage = fields::read_reply_usage(reply);
        self.progress.usage = usage.or(self.progress.usage);
        let mut fixes = Fixes::default();
        for (position, choice) in (0..).zip(reply.get("choices").items()) {
            let index = choice.get("index").u64().unwrap_or_else(|| {
                fixes.edits.set(choice, "index", position);
                position
            });
            self.read_choice(choice, index, is_whole, &mut fixes)?;
        }
        self.usage_came_last = usage.is_some() || (self.usage_came_last && !fixes.has_content);
        Ok(fixes)
    }

    fn read_choice<'a>(&mut self, choice: Json<'a>, index: u64, is_whole: bool, fixes: &mut Fixes<'a>) -> Result<()> {
        let state = find_choice(&mut self.choices, index)?;
        let message = choice.get(if is_whole { "message" } else { "delta" });
        let mut text = if !self.is_chat { choice.get("text").tag().len() } else { 0 };
        let (mut has_content, mut reasoning, mut calls) = (text > 0, 0, Json::default());
        for (key, value) in message.fields().filter(|(_, value)| !value.is_empty()) {
            match key.tag() {
                "content" if value.is_array() => text += flatten_content(message, &mut fixes.edits),
                "content" | "refusal" => text += value.tag().len(),
                // Some servers fill two of these with the same text.
                "reasoning" | "reasoning_content" | "reasoning_text" => reasoning = reasoning.max(value.tag().len()),
                "images" => {}
                "tool_calls" => calls = value,
                "reasoning_details" | "extra_content" => {
                    fields::signatures(value).for_each(|token| self.issuer.record(token))
                }
                "function_call" | "audio" if value.fields().any(|(_, field)| field.some_text().is_some()) => {
                    self.issuer.report_stored(value.get("id").tag(), StoredKind::Item);
                    text += value.get("arguments").or(value.get("transcript")).tag().len();
                }
                _ => continue,
            }
            has_content = true;
        }

        let stated = choice.get("finish_reason");
        let has_calls = calls.exists() || !state.calls.list.is_empty();
        let mut reason = fields::finish_reason(stated, has_calls)?;
        let adds_content = text + reasoning > 0 || calls.exists();
        if state.reason.is_some() && (adds_content || (is_cut(reason) && !is_cut(state.reason))) {
            (state.reason, state.is_closed) = (None, false);
            state.finished_early |= adds_content;
            fixes.resumed.push(index);
        }
        reason = reason.filter(|_| state.reason.is_none());
        let is_missing = is_whole && has_content && reason.is_none();
        if is_missing || (state.finished_early && reason == Some("stop")) {
            reason = Some(if has_calls { "tool_calls" } else { "stop" });
        }
        state.reason = state.reason.or(reason);
        state.has_text |= text > 0;
        for call in calls.items() {
            fields::signatures(call.get("extra_content")).for_each(|token| self.issuer.record(token));
            let arguments = call.get("function").get("arguments").or(call.get("custom").get("input"));
            text += fields::arguments(arguments, false).as_escaped().len();
            fix_call(call, state, is_whole, &mut fixes.edits)?;
        }
        if is_whole && !state.has_valid_calls() {
            return Err(invalid_arguments());
        }
        match reason {
            Some(reason) if !stated.is(reason) => fixes.edits.set(choice, "finish_reason", reason),
            None if !stated.is_null() => fixes.edits.replace(stated, Out::Null),
            _ => {}
        }
        self.progress.content_bytes += (text + reasoning) as u64;
        fixes.has_content |= adds_content;
        fixes.finished.extend(reason.filter(|_| !is_whole).map(|_| index));
        if has_content || reason.is_some() {
            self.progress.saw_content();
        }
        if calls.exists() {
            self.progress.kept_bytes = self.choices.iter().map(|choice| choice.calls.bytes).sum();
            check_size(self.progress.kept_bytes)?;
        }
        if reason.is_some() || self.progress.stopped {
            self.progress.stopped = self.is_complete() && self.choices.iter().all(|choice| !choice.finished_early);
        }
        Ok(())
    }
}

impl Choice {
    /// Whether all tool calls have valid JSON arguments. Any arguments pass if the finish reason reports truncation.
    fn has_valid_calls(&self) -> bool {
        let mut calls = self.calls.list.iter().filter(|call| !call.is_custom && !call.is_empty());
        is_cut(self.reason) || calls.all(|call| call.is_announced && call.arguments.is_valid())
    }
}

fn is_cut(reason: Option<&str>) -> bool {
    matches!(reason, Some("length" | "content_filter"))
}

fn find_choice(choices: &mut Vec<Choice>, index: u64) -> Result<&mut Choice> {
    let position = choices.iter().position(|choice| choice.index == index).unwrap_or(choices.len());
    if position == choices.len() && position < MAX_CHOICES {
        choices.reserve_exact(1);
        choices.push(Choice { index, ..Choice::default() });
    }
    choices.get_mut(position).ok_or_else(|| Failure::transient(format!("the provider sent over {MAX_CHOICES} choices")))
}

/// Rewrites content that is a list of chunks as plain strings. Returns the bytes of text and reasoning.
fn flatten_content<'a>(message: Json<'a>, edits: &mut Edits<'a>) -> usize {
    let content = message.get("content");
    let (reasoning, text) = fields::split_chunks(content);
    let bytes = reasoning.as_escaped().len() + text.as_escaped().len();
    if content.items().all(|chunk| matches!(chunk.get("type").tag(), "text" | "thinking")) {
        edits.replace(content, text);
        if !reasoning.is_empty() {
            edits.set(message, "reasoning_content", reasoning);
        }
    }
    bytes
}

/// Normalizes a tool call delta: id, type and name come first and only once, and arguments are never repeated.
fn fix_call<'a>(delta: Json<'a>, choice: &mut Choice, is_whole: bool, edits: &mut Edits<'a>) -> Result<()> {
    let (position, more_name) = choice.calls.add(delta, is_whole, choice.reason.is_some())?;
    let (call, function) = (&mut choice.calls.list[position], delta.get("function"));
    if call.name.is_empty() && !call.is_custom {
        edits.remove_item(delta);
        return Ok(());
    }
    if !is_whole && delta.get("index").u64() != Some(position as u64) {
        edits.set(delta, "index", position);
    }
    if !std::mem::replace(&mut call.is_announced, true) {
        if delta.get("id").is_empty() {
            edits.set(delta, "id", call.id.some().map_or_else(|| Text::escaped(ids::fresh("call")), Text::into_owned));
        }
        if function.exists() && delta.get("type").is_empty() {
            edits.set(delta, "type", "function");
        }
    } else {
        // SDKs concatenate ids and names across deltas, so repeats must be removed.
        if !delta.get("id").is_empty() {
            edits.remove(delta, "id");
        }
        if more_name != function.get("name").text() {
            edits.set(function, "name", more_name);
        }
    }
    if is_whole {
        call.arguments.end(choice.reason == Some("length"));
    }
    let (stated, arguments) = (function.get("arguments"), call.arguments.take());
    if arguments != stated.text() || stated.is_object() {
        edits.set(function, "arguments", arguments.into_owned());
    }
    Ok(())
}
