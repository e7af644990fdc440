//! Passes a chat or completions reply through to a client of the same dialect.

use super::choices::Choices;
use super::reshape::{self, Aggregator};
use super::{CHUNK, DONE, write_error};
use crate::classify;
use crate::client_api::ReplyOptions;
use crate::error::{ApiError, Result};
use crate::stream::framing::{Frame, check_size, unreadable};
use crate::stream::{Passthrough, Progress};
use crate::wire::json::{Edits, Index, Json, Out, object};
use crate::wire::sse;

#[derive(Default)]
pub(super) struct ForwardedReply {
    choices: Choices,
    /// Collects the stream into one body, if the client did not ask for a stream.
    aggregator: Option<Box<Aggregator>>,
    wants_usage: bool,
    hides_usage: bool,
    /// The event names and data of a chunk with a finish reason and of the chunks after it. Some servers put a reason
    /// on every chunk, so it is held back until the next chunk shows whether the answer really ended.
    held: Vec<(String, String)>,
    held_bytes: usize,
    /// The indexes of the choices that have a finish reason in the held chunks.
    finishing: Vec<u64>,
    /// The first chunk's id, time and model, which are copied into the chunks that Waypost adds.
    head: Out<'static>,
}

impl Passthrough for ForwardedReply {
    fn frame(&mut self, frame: Frame<'_>, out: &mut Vec<u8>) -> Result<()> {
        match frame {
            Frame::Event { name, data } => return self.chunk(name, data, out),
            Frame::Whole(reply) => self.whole(reply, out)?,
            Frame::Done => self.end(true, out)?,
            Frame::End => self.end(false, out)?,
        }
        self.choices.progress.done = true;
        Ok(())
    }

    fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>) {
        write_error(error, out);
    }

    fn progress(&self) -> Progress {
        Progress { kept_bytes: self.choices.progress.kept_bytes + self.held_bytes, ..self.choices.progress }
    }
}

impl ForwardedReply {
    pub(super) fn new(is_chat: bool, ReplyOptions { issuer, streams, wants_usage, hides_usage }: ReplyOptions) -> Self {
        let (choices, aggregator) = (Choices::new(is_chat, issuer), (!streams).then(Box::default));
        Self { choices, aggregator, wants_usage, hides_usage: streams && hides_usage, ..Self::default() }
    }

    fn chunk(&mut self, name: &str, chunk: Json<'_>, out: &mut Vec<u8>) -> Result<()> {
        let mut fixes = self.choices.read(chunk, false)?;
        let choices = chunk.get("choices");
        let brings_usage = choices.is_empty() && !chunk.get("usage").is_null();
        if !self.held.is_empty()
            && (fixes.has_content || !fixes.resumed.is_empty() || (brings_usage && self.choices.has_stopped()))
        {
            self.release(&fixes.resumed, out)?;
        }
        if choices.is_empty() {
            let is_ping = !choices.exists() && (name == "ping" || chunk.get("type").is("ping"));
            if is_ping || (self.hides_usage && brings_usage) {
                return Ok(());
            }
        }
        // Clients skip a chunk that has no `object`, so add it to any chunk that carries a delta or usage.
        let has_content_or_usage = || choices.first().get("delta").is_object() || !chunk.get("usage").is_null();
        if self.choices.is_chat && chunk.get("object").is_empty() && has_content_or_usage() {
            fixes.edits.set(chunk, "object", CHUNK);
        }
        if self.head.is_absent() && !choices.is_empty() {
            let [id, created, model] = ["id", "created", "model"].map(|field| Out::copy_of(chunk.get(field)));
            let kind = if self.choices.is_chat { CHUNK } else { "text_completion" };
            self.head = object! { "id": id, "object": kind, "created": created, "model": model };
        }
        self.finishing.append(&mut fixes.finished);
        let edited = (!fixes.edits.is_empty()).then(|| fixes.edits.apply(chunk));
        let chunk = edited.as_deref().unwrap_or(chunk.raw().as_bytes());
        if self.finishing.is_empty() {
            return self.send(name, chunk, out);
        }
        self.held_bytes += name.len() + chunk.len() + size_of::<(String, String)>();
        self.held.push((name.to_owned(), String::from_utf8_lossy(chunk).into_owned()));
        check_size(self.held_bytes)
    }

    /// Sends the held chunks, without the finish reasons that came too early.
    fn release(&mut self, resumed: &[u64], out: &mut Vec<u8>) -> Result<()> {
        let mut early = std::mem::take(&mut self.finishing);
        early.retain(|index| resumed.contains(index) || !self.choices.may_close(*index));
        self.held_bytes = 0;
        for (name, chunk) in std::mem::take(&mut self.held) {
            if early.is_empty() {
                self.send(&name, chunk.as_bytes(), out)?;
                continue;
            }
            let (mut index, mut edits) = (Index::default(), Edits::default());
            let chunk = index.read(&chunk).map_err(unreadable)?;
            for choice in chunk.get("choices").items() {
                if choice.get("index").u64().is_some_and(|index| early.contains(&index)) {
                    edits.replace(choice.get("finish_reason"), Out::Null);
                }
            }
            self.send(&name, &edits.apply(chunk), out)?;
        }
        Ok(())
    }

    fn end(&mut self, saw_done: bool, out: &mut Vec<u8>) -> Result<()> {
        self.choices.check_end(saw_done)?;
        self.release(&[], out)?;
        for choice in self.choices.close()? {
            self.send("", &self.head.clone().with("choices", vec![choice]).to_vec(), out)?;
        }
        match self.aggregator.take() {
            Some(aggregator) => aggregator.write(self.choices.is_chat, out),
            None => out.extend_from_slice(DONE),
        }
        Ok(())
    }

    fn send(&mut self, name: &str, chunk: &[u8], out: &mut Vec<u8>) -> Result<()> {
        match &mut self.aggregator {
            Some(aggregator) => aggregator.add(chunk)?,
            None => sse::forward(name, chunk, out),
        }
        Ok(())
    }

    fn whole(&mut self, reply: Json<'_>, out: &mut Vec<u8>) -> Result<()> {
        let fixes = self.choices.read(reply, true);
        self.choices.progress.committed &= fixes.is_ok() && self.choices.is_complete();
        let fixes = fixes?;
        if !self.choices.is_complete() {
            return Err(classify::no_answer(reply.raw()));
        }
        let mut reply = fixes.edits.apply(reply);
        match self.aggregator {
            Some(_) => out.append(&mut reply),
            None => reshape::write_as_stream(&reply, self.choices.is_chat, self.wants_usage, out)?,
        }
        Ok(())
    }
}
