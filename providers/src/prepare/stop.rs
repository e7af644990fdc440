//! Emulates stop sequences for a target that lacks or refuses them, by cutting the answer on its way to the client.
//!
//! The provider's reply is still read to its end, because all of it is billed and only the end has the usage.

use serde_json::Value;

use crate::client_api::Operation;
use crate::error::{ApiError, Failure, Result};
use crate::model::Changes;
use crate::prepare::Prepared;
use crate::request::Inbound;
use crate::stream::stop::{MAX_SEQUENCE_BYTES, StopFilter, StopMatcher};
use crate::stream::{Progress, Relay, framing::unreadable};
use crate::wire::{json::Json, sse};

const MAX_SEQUENCES: usize = 64;

pub struct StopSequences {
    filter: Box<dyn StopFilter>,
    streams: bool,
}

impl StopSequences {
    /// Uses the client's own list, which may be longer than the one that was `sent`. `None` if it can't be applied.
    pub(crate) fn of(inbound: &Inbound, sent: Json<'_>) -> Option<Self> {
        let client = inbound.api().client_api();
        let own = client.stop_sequences(inbound.root());
        let usable = |stop: Json<'_>| Some(stop.str().filter(|stop| stop.len() <= MAX_SEQUENCE_BYTES)?.into_owned());
        let mut sequences: Vec<_> = own.or(sent).one_or_many().map(usable).collect::<Option<_>>()?;
        sequences.retain(|sequence| !sequence.is_empty());
        let matcher = (sequences.len() <= MAX_SEQUENCES).then_some(StopMatcher(sequences))?;
        Some(Self { filter: client.stop_filter(matcher)?, streams: inbound.streams() })
    }

    /// Makes the reader apply the client's stop sequences, if preparation dropped them or shortened their list.
    pub(crate) fn emulate_unsent(inbound: &Inbound, prepared: &mut Prepared) -> Result<()> {
        let is_loss = |change: &str| matches!(change, "dropped:stop" | "dropped:stop_sequences" | "rewrote:stop");
        // A full list of changes may hide the loss, and applying a sequence that was also sent does no harm.
        if !prepared.changes.iter().any(|change| is_loss(change) || change == Changes::OVERFLOW) {
            return Ok(());
        }
        let has_own = !inbound.client_api().stop_sequences(inbound.root()).is_empty();
        if !has_own || !matches!(inbound.api().operation(), Operation::Conversation | Operation::Completion) {
            return Ok(());
        }
        let stops = Self::of(inbound, Json::default()).ok_or_else(|| {
            let limit = format!("{MAX_SEQUENCES} strings of {MAX_SEQUENCE_BYTES} bytes");
            Failure::unsupported(format!("it can't take these stop sequences, and Waypost applies at most {limit}"))
        })?;
        prepared.reader.stops = Some(Box::new(stops));
        prepared.changes.retain(|change| !is_loss(change));
        prepared.changes.push("emulated:stop".into());
        Ok(())
    }

    pub fn apply_to(self, relay: Box<dyn Relay>) -> Box<dyn Relay> {
        Box::new(Stopping { relay, parser: sse::Parser::default(), stops: self })
    }
}

struct Stopping {
    relay: Box<dyn Relay>,
    parser: sse::Parser,
    stops: StopSequences,
}

impl Stopping {
    /// `written` is the inner relay's output: complete events, or the whole body.
    fn cut(&mut self, written: &[u8], out: &mut Vec<u8>) -> Result<()> {
        if self.stops.streams {
            return self.parser.push(written, |event| {
                match serde_json::from_str(event.data) {
                    Ok(data @ Value::Object(_)) => self.stops.filter.event(event.name, data, out)?,
                    _ => sse::forward(event.name, event.data.as_bytes(), out),
                }
                Ok(())
            });
        }
        if !written.is_empty() {
            let mut reply = serde_json::from_slice(written).map_err(unreadable)?;
            self.stops.filter.whole(&mut reply);
            out.extend_from_slice(reply.to_string().as_bytes());
        }
        Ok(())
    }
}

impl Relay for Stopping {
    fn push(&mut self, chunk: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let mut written = Vec::new();
        let pushed = self.relay.push(chunk, &mut written);
        self.cut(&written, out).and(pushed)
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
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
