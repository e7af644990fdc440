//! The [`Relay`], which turns a provider's 2xx reply into the client's bytes and reports its progress.

use super::framing::{Frame, Framer};
use crate::error::{ApiError, Failure, Result};
use crate::model::{Usage, charges};

/// Provider bytes in, client bytes out: events if the client streams, else one JSON body written by `finish`.
pub trait Relay: Send {
    /// Appends only whole events. On an error `out` keeps the good events before it, and never the provider's error.
    fn push(&mut self, chunk: &[u8], out: &mut Vec<u8>) -> Result<()>;

    /// Call when no more bytes will come, for whatever reason. Fails if the answer is not complete.
    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()>;

    /// Ends a stream that has begun with the client dialect's error event.
    fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>);

    fn progress(&self) -> Progress;
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// Content or a stop reason has arrived. Until then, the output may be discarded and another target tried.
    pub committed: bool,
    /// Counts events, except pings, comments and empty deltas.
    pub events: u64,
    /// Counts pings inside an open block, which show that the model is still working.
    pub heartbeats: u32,
    /// The answer has ended, and only its usage may follow.
    pub stopped: bool,
    /// The terminal event, or the whole body, was written.
    pub done: bool,
    pub usage: Option<Usage>,
    /// Blocks of the reply that have no form in the client's dialect, and were left out.
    pub skipped: u32,
    /// The bytes of text, reasoning and tool arguments so far, to estimate usage if the reply reports none.
    pub content_bytes: u64,
    /// The bytes of whole events that the relay keeps until the reply ends.
    pub kept_bytes: usize,
    /// The fees for hosted tools so far, in the unit of `Charges::fees`, in case the usage never arrives.
    pub fees: u32,
    /// A hash of a forwarded response's id. `Inbound::continues` returns it for a request that continues from it.
    pub response_id: Option<u64>,
    /// The billable units of media that were generated or transcribed, as in `Inbound::units`.
    pub units: u64,
    /// Set only for a media reply.
    pub content_type: Option<&'static str>,
}

impl Progress {
    /// Whether the reply is a file that is being streamed through. Its bytes do not mark where it ends.
    pub fn is_file(&self) -> bool {
        self.content_type.is_some() && !self.done
    }

    pub(crate) fn saw_hosted_tool(&mut self, tool: &str) {
        self.fees = self.fees.saturating_add(charges::fee(tool));
    }

    pub(crate) fn saw_heartbeat(&mut self) {
        self.heartbeats = self.heartbeats.wrapping_add(1);
    }

    pub(crate) fn saw_content(&mut self) {
        self.committed = true;
        self.events += 1;
    }
}

/// Passes on the frames of a reply that is already in the client's dialect.
pub(crate) trait Passthrough: Send {
    /// The end of the bytes is a [`Frame::End`].
    fn frame(&mut self, frame: Frame<'_>, out: &mut Vec<u8>) -> Result<()>;
    fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>);
    fn progress(&self) -> Progress;
}

pub(crate) struct PassthroughRelay<W>(Framer, W);

impl<W: Passthrough + 'static> PassthroughRelay<W> {
    pub(crate) fn boxed(handler: W) -> Box<dyn Relay> {
        CheckedRelay::boxed(Self(Framer::default(), handler))
    }
}

impl<W: Passthrough> Relay for PassthroughRelay<W> {
    fn push(&mut self, chunk: &[u8], out: &mut Vec<u8>) -> Result<()> {
        self.0.push(chunk, |frame| until_done(&mut self.1, frame, out))
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.0.finish(|frame| until_done(&mut self.1, frame, out))?;
        until_done(&mut self.1, Frame::End, out)
    }

    fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>) {
        self.1.fail(error, out);
    }

    fn progress(&self) -> Progress {
        self.1.progress()
    }
}

fn until_done(handler: &mut impl Passthrough, frame: Frame<'_>, out: &mut Vec<u8>) -> Result<()> {
    if handler.progress().done { Ok(()) } else { handler.frame(frame, out) }
}

const MAX_PREAMBLE_BYTES: usize = 64 << 20;

/// Enforces for any relay that input after the end is ignored, a failure is final, and pre-content output is bounded.
pub(crate) struct CheckedRelay<R> {
    relay: R,
    preamble_bytes: usize,
    failure: Option<Box<Failure>>,
}

impl<R: Relay + 'static> CheckedRelay<R> {
    pub(crate) fn boxed(relay: R) -> Box<dyn Relay> {
        Box::new(Self { relay, preamble_bytes: 0, failure: None })
    }

    fn run(&mut self, out: &mut Vec<u8>, step: impl FnOnce(&mut R, &mut Vec<u8>) -> Result<()>) -> Result<()> {
        if let Some(failure) = &self.failure {
            return Err(Failure::clone(failure));
        }
        if self.relay.progress().done {
            return Ok(());
        }
        let before = out.len();
        let mut result = step(&mut self.relay, out);
        let progress = self.relay.progress();
        if progress.done {
            return Ok(());
        }
        self.preamble_bytes = self.preamble_bytes.saturating_add(out.len() - before);
        if !progress.committed && self.preamble_bytes > MAX_PREAMBLE_BYTES {
            result = Err(Failure::transient("the provider keeps sending events that hold no content"));
        }
        self.failure = result.clone().err().map(Box::new);
        result
    }
}

impl<R: Relay + 'static> Relay for CheckedRelay<R> {
    fn push(&mut self, chunk: &[u8], out: &mut Vec<u8>) -> Result<()> {
        self.run(out, |relay, out| relay.push(chunk, out))
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.run(out, |relay, out| relay.finish(out).and(Err(Failure::unfinished())))
    }

    fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>) {
        self.relay.fail(error, out);
    }

    fn progress(&self) -> Progress {
        self.relay.progress()
    }
}

/// Runs a complete reply through a relay. `None` if the relay rejects it.
pub(crate) fn relay_all(mut relay: Box<dyn Relay>, reply: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::with_capacity(reply.len());
    relay.push(reply, &mut out).and_then(|()| relay.finish(&mut out)).ok().map(|()| out)
}
