//! Stop sequences for a provider that refuses them: the answer is cut here, on its way to the client.
//!
//! The provider's reply is still read to its end, because all of it is billed and only the end has the usage.

use std::{collections::BTreeMap, mem};

use serde_json::{Value, json};

use crate::{
    client_api::Api,
    error::{ApiError, Failure},
    request::Inbound,
    stream::{Progress, Relay, framing::unreadable},
    wire::{
        json::Json,
        sse::{self, Parser},
    },
};

const MAX_SEQUENCES: usize = 64;
const MAX_SEQUENCE_BYTES: usize = 256;
const MAX_CHOICES: usize = 1024;

pub struct StopSequences {
    sequences: Vec<String>,
    api: Api,
    streams: bool,
}

impl StopSequences {
    /// The client's own list, which may be longer than the one that was `sent`. `None` if it can't be applied.
    pub(super) fn of(inbound: &Inbound, sent: Json<'_>) -> Option<Self> {
        let own = inbound.root().get(if inbound.api().is_messages() { "stop_sequences" } else { "stop" });
        let usable = |stop: Json<'_>| Some(stop.str().filter(|stop| stop.len() <= MAX_SEQUENCE_BYTES)?.into_owned());
        let mut sequences: Vec<_> = own.some().unwrap_or(sent).one_or_many().map(usable).collect::<Option<_>>()?;
        sequences.retain(|sequence| !sequence.is_empty());
        (sequences.len() <= MAX_SEQUENCES).then(|| Self { sequences, api: inbound.api(), streams: inbound.streams() })
    }

    pub fn apply_to(self, relay: Box<dyn Relay>) -> Box<dyn Relay> {
        let cutter = Cutter { stops: self, texts: BTreeMap::new(), open_block: None };
        Box::new(Stopping { relay, parser: Parser::default(), cutter })
    }

    /// Adds a piece to a text, and gives what the client may have. An end that may begin a sequence is held back.
    fn pass(&self, text: &mut Text, piece: &str, is_last: bool) -> String {
        text.held.push_str(piece);
        let found = self.sequences.iter().filter_map(|stop| Some((text.held.find(stop)?, stop)));
        // A model stops at the sequence that is complete first.
        if let Some((at, stop)) = found.min_by_key(|(at, stop)| (at + stop.len(), *at)) {
            text.stopped_by = Some(stop.clone());
            text.held.truncate(at);
            return mem::take(&mut text.held);
        }
        let length = text.held.len();
        let may_begin = |at: &usize| {
            text.held.get(*at..).is_some_and(|end| self.sequences.iter().any(|stop| stop.starts_with(end)))
        };
        let held_from = (length.saturating_sub(MAX_SEQUENCE_BYTES)..length).find(may_begin).filter(|_| !is_last);
        let held = text.held.split_off(held_from.unwrap_or(length));
        mem::replace(&mut text.held, held)
    }
}

/// One choice's text so far.
#[derive(Default)]
struct Text {
    held: String,
    stopped_by: Option<String>,
}

struct Stopping {
    relay: Box<dyn Relay>,
    parser: Parser,
    cutter: Cutter,
}

impl Stopping {
    /// `written` is whole events or the whole body, in the client's dialect.
    fn cut(&mut self, written: &[u8], out: &mut Vec<u8>) -> Result<(), Failure> {
        if self.cutter.stops.streams {
            return self.parser.push(written, |event| self.cutter.event(event, out));
        }
        if !written.is_empty() {
            let mut reply = serde_json::from_slice(written).map_err(unreadable)?;
            self.cutter.whole(&mut reply);
            out.extend_from_slice(reply.to_string().as_bytes());
        }
        Ok(())
    }
}

impl Relay for Stopping {
    fn push(&mut self, chunk: &[u8], out: &mut Vec<u8>) -> Result<(), Failure> {
        let mut written = Vec::new();
        let pushed = self.relay.push(chunk, &mut written);
        self.cut(&written, out).and(pushed)
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<(), Failure> {
        let mut written = Vec::new();
        let finished = self.relay.finish(&mut written);
        self.cut(&written, out).and(finished)
    }

    fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>) {
        self.relay.fail(error, out);
    }

    fn progress(&self) -> Progress {
        self.relay.progress()
    }
}

struct Cutter {
    stops: StopSequences,
    /// By choice. Messages has one.
    texts: BTreeMap<u64, Text>,
    /// Messages: the index of the text block that is open.
    open_block: Option<Value>,
}

impl Cutter {
    fn whole(&mut self, reply: &mut Value) {
        for choice in items(reply, "choices") {
            self.choice(choice, &mut Text::default(), true);
        }
        let mut text = Text::default();
        if let Some(blocks) = reply.get_mut("content").and_then(Value::as_array_mut) {
            blocks.retain_mut(|block| {
                let is_kept = text.stopped_by.is_none();
                if let Some(Value::String(piece)) = block.get_mut("text").filter(|_| is_kept) {
                    *piece = self.stops.pass(&mut text, piece, true);
                }
                is_kept
            });
        }
        set_stop_reason(reply, &text);
    }

    fn event(&mut self, event: sse::Event<'_>, out: &mut Vec<u8>) -> Result<(), Failure> {
        match serde_json::from_str::<Value>(event.data) {
            Ok(data) if self.stops.api.is_messages() && data.is_object() => self.messages_event(data, out),
            Ok(data) if data.is_object() => self.chat_chunk(event.name, data, out)?,
            _ => sse::forward(event.name, event.data.as_bytes(), out),
        }
        Ok(())
    }

    fn chat_chunk(&mut self, name: &str, mut chunk: Value, out: &mut Vec<u8>) -> Result<(), Failure> {
        let mut texts = mem::take(&mut self.texts);
        let mut all_stopped = false;
        if let Some(choices) = chunk.get_mut("choices").and_then(Value::as_array_mut).filter(|it| !it.is_empty()) {
            choices.retain_mut(|choice| {
                let text = texts.entry(choice["index"].as_u64().unwrap_or(0)).or_default();
                let (is_kept, is_last) = (text.stopped_by.is_none(), !choice["finish_reason"].is_null());
                if is_kept {
                    self.choice(choice, text, is_last);
                }
                is_kept
            });
            all_stopped = choices.is_empty();
        }
        self.texts = texts;
        if self.texts.len() > MAX_CHOICES {
            return Err(Failure::transient(format!("the provider sent over {MAX_CHOICES} choices")));
        }
        if !all_stopped || !chunk["usage"].is_null() {
            sse::forward(name, chunk.to_string().as_bytes(), out);
        }
        Ok(())
    }

    fn choice(&self, choice: &mut Value, text: &mut Text, is_last: bool) {
        let Some(choice) = choice.as_object_mut() else { return };
        let (holder, key) = match self.stops.api {
            Api::Completions => (Some(&mut *choice), "text"),
            _ => {
                let part = if self.stops.streams { "delta" } else { "message" };
                (choice.entry(part).or_insert(json!({})).as_object_mut(), "content")
            }
        };
        let Some(holder) = holder else { return };
        let piece = holder.get(key).and_then(Value::as_str);
        // Text does not go on after a call, so what was held back must come before it.
        let has_calls = holder.get("tool_calls").and_then(Value::as_array).is_some_and(|calls| !calls.is_empty());
        let passed = self.stops.pass(text, piece.unwrap_or_default(), is_last || has_calls);
        if piece.is_some() || !passed.is_empty() {
            holder.insert(key.into(), passed.into());
        }
        if text.stopped_by.is_some() {
            holder.shift_remove("tool_calls");
            choice.insert("finish_reason".into(), "stop".into());
        }
    }

    fn messages_event(&mut self, mut event: Value, out: &mut Vec<u8>) {
        let mut write = |event: Value| {
            sse::forward(event["type"].as_str().unwrap_or_default(), event.to_string().as_bytes(), out);
        };
        let delta = |index: &Value, text: String| json!({"type": "content_block_delta", "index": index, "delta": {"type": "text_delta", "text": text}});
        let text = self.texts.entry(0).or_default();
        let kind = event["type"].as_str().unwrap_or_default().to_owned();
        let field = match &*kind {
            _ if kind.starts_with("content_block") && text.stopped_by.is_some() => return,
            "content_block_start" if event["content_block"]["type"] == "text" => {
                self.open_block = Some(event["index"].clone());
                "/content_block/text"
            }
            "content_block_delta" => "/delta/text",
            "content_block_stop" | "message_delta" => {
                if let Some(index) = self.open_block.take().filter(|_| !text.held.is_empty()) {
                    write(delta(&index, mem::take(&mut text.held)));
                }
                event.get_mut("delta").into_iter().for_each(|delta| set_stop_reason(delta, text));
                return write(event);
            }
            _ => return write(event),
        };
        if let Some(Value::String(piece)) = event.pointer_mut(field) {
            *piece = self.stops.pass(text, piece, false);
        }
        let index = event["index"].clone();
        write(event);
        if text.stopped_by.is_some() {
            write(json!({"type": "content_block_stop", "index": index}));
        }
    }
}

/// For Messages.
fn set_stop_reason(holder: &mut Value, text: &Text) {
    if let Some((holder, stop)) = holder.as_object_mut().zip(text.stopped_by.as_deref()) {
        holder.insert("stop_reason".into(), "stop_sequence".into());
        holder.insert("stop_sequence".into(), stop.into());
    }
}

fn items<'a>(holder: &'a mut Value, key: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    holder.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten()
}
