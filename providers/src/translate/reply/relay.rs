//! The relay for a translated reply, which connects the provider's decoder to the client's writer.

use super::{Kind, ReplyMeta, ReplyState, State, Writer};
use crate::error::{ApiError, Failure, Result};
use crate::memory::Issuer;
use crate::model::{Decoder, Event, Signature};
use crate::stream::{Progress, Relay, framing::check_size};
use crate::wire::{ids, json::Text};

const MAX_PHASE_BYTES: usize = 64;

pub(crate) struct Translated {
    decoder: Box<dyn Decoder>,
    output: Output,
}

struct Output {
    reply: ReplyState,
    writer: Box<dyn Writer>,
    issuer: Issuer,
    progress: Progress,
    bytes_kept: usize,
    /// How many blocks have been sent completely. Only the next one streams, and later ones are buffered.
    closed: usize,
    /// How many bytes of the next block have been sent, if it has been opened.
    sent_bytes: Option<usize>,
}

impl Translated {
    pub(crate) fn new(decoder: Box<dyn Decoder>, writer: Box<dyn Writer>, context: ReplyMeta, issuer: Issuer) -> Self {
        let (id, created) = (ids::fresh(""), crate::wire::unix_time());
        let reply = ReplyState { id, created, issuer: issuer.id, context, ..ReplyState::default() };
        let progress = Progress::default();
        Self { decoder, output: Output { reply, writer, issuer, progress, bytes_kept: 0, closed: 0, sent_bytes: None } }
    }
}

impl Relay for Translated {
    fn push(&mut self, chunk: &[u8], out: &mut Vec<u8>) -> Result<()> {
        self.decoder.push(chunk, &mut |event| self.output.take(event, out))
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.decoder.finish(&mut |event| self.output.take(event, out))?;
        self.output.take(Event::Done, out)
    }

    fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>) {
        self.output.writer.fail(&self.output.reply, error, out);
    }

    fn progress(&self) -> Progress {
        let Output { reply, progress, bytes_kept, .. } = &self.output;
        Progress { usage: reply.usage, stopped: reply.stop.is_some(), kept_bytes: *bytes_kept, ..*progress }
    }
}

impl Output {
    fn take(&mut self, event: Event<'_>, out: &mut Vec<u8>) -> Result<()> {
        if let Event::Text(text) | Event::Refusal(text) | Event::Reasoning(text) | Event::Arguments { text, .. } =
            &event
        {
            self.progress.content_bytes += text.as_escaped().len() as u64;
        }
        match event {
            _ if self.progress.done => {}
            Event::Done => self.end(out)?,
            Event::Usage(usage) => self.reply.usage = Some(usage),
            Event::Model(model) if model.is_empty() || self.progress.committed => {}
            Event::Model(model) => self.reply.context.model = model.into_owned(),
            Event::Skipped => self.skip(),
            Event::Heartbeat => self.progress.saw_heartbeat(),
            // Content after the stop reason is ignored.
            _ if self.reply.stop.is_some() => {}
            Event::Text(text) | Event::Refusal(text) | Event::Reasoning(text) | Event::Arguments { text, .. }
                if text.is_empty() => {}
            Event::Phase(phase) if phase.as_escaped().len() > MAX_PHASE_BYTES => self.skip(),
            Event::Phase(phase) => self.reply.phase = phase.into_owned(),
            Event::Citation(citation) => {
                self.bytes_kept += citation.url.as_escaped().len() + citation.title.as_escaped().len();
                check_size(self.bytes_kept)?;
                if !self.reply.add_citation(citation, self.closed) {
                    self.skip();
                }
            }
            Event::Image { .. } if !self.writer.has_images() => self.skip(),
            Event::Image { media_type, base64 } => {
                self.add(&[&media_type, &base64], out, |reply| reply.add_image(&media_type, &base64))?
            }
            Event::Break => self.reply.end_run(),
            Event::Text(text) => self.add(&[&text], out, |reply| reply.add_text(Kind::Text, &text))?,
            Event::Refusal(text) => self.add(&[&text], out, |reply| reply.add_text(Kind::Refusal, &text))?,
            Event::Reasoning(text) => {
                self.add(&[&text], out, |reply| reply.add_text(Kind::Reasoning(Signature::default()), &text))?
            }
            Event::Arguments { index, text } => self.add(&[&text], out, |reply| reply.add_arguments(index, &text))?,
            Event::Signature(signature) => {
                self.add(&[&signature.value, &signature.label], out, |reply| reply.add_signature(signature.clone()))?
            }
            Event::Call { index, id, name } => {
                self.add(&[&id, &name], out, |reply| reply.add_call(index, id.borrowed(), name.borrowed()))?
            }
            Event::Stop(stop) => {
                self.reply.stop(stop)?;
                self.reply.save_reasoning(&self.issuer);
                self.flush(out);
            }
        }
        Ok(())
    }

    fn skip(&mut self) {
        self.progress.skipped = self.progress.skipped.saturating_add(1);
        self.progress.events += 1;
    }

    fn add(
        &mut self,
        texts: &[&Text<'_>],
        out: &mut Vec<u8>,
        change: impl FnOnce(&mut ReplyState) -> Result<()>,
    ) -> Result<()> {
        self.bytes_kept += texts.iter().map(|text| text.as_escaped().len()).sum::<usize>();
        check_size(self.bytes_kept)?;
        change(&mut self.reply)?;
        if !self.reply.blocks.is_empty() {
            self.flush(out);
        }
        Ok(())
    }

    /// Writes everything that is still unsent, up to and including the first block that is still open.
    fn flush(&mut self, out: &mut Vec<u8>) {
        if self.reply.context.streams && !self.progress.committed {
            self.writer.start(&self.reply, out);
        }
        self.progress.saw_content();
        while let Some(block) = self.reply.blocks.get(self.closed).filter(|_| self.reply.context.streams) {
            let is_growing = block.state == State::Open;
            if is_growing && !block.streams() {
                return;
            }
            let text = block.text.as_escaped();
            let sent_bytes = self.sent_bytes.replace(text.len()).unwrap_or_else(|| {
                self.writer.open(&self.reply, self.closed, out);
                0
            });
            if sent_bytes < text.len() {
                self.writer.delta(&Text::escaped(&text[sent_bytes..]), out);
            }
            if is_growing {
                return;
            }
            self.writer.close(&self.reply, self.closed, out);
            (self.closed, self.sent_bytes) = (self.closed + 1, None);
        }
    }

    fn end(&mut self, out: &mut Vec<u8>) -> Result<()> {
        match self.reply.stop {
            None => return Err(Failure::unfinished()),
            Some(_) if self.reply.context.streams => self.writer.end(&self.reply, out),
            Some(_) => self.writer.whole(&self.reply, out)?,
        }
        self.progress.done = true;
        Ok(())
    }
}
