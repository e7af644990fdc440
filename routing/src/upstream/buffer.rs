//! Counts a reply's buffered bytes against the memory budget.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::time::{Instant, sleep};
use waypost_providers::{Failure, FailureKind, Progress};

use crate::upstream::memory_budget::{MemoryPermit, MemoryShare, NoMemory};

/// Smaller replies are not counted, because the connection limit already bounds their total.
const UNCOUNTED_BYTES: usize = 64 << 10;
const MAX_WAIT: Duration = Duration::from_secs(10);
const POLL_EVERY: Duration = Duration::from_millis(50);

pub(crate) struct ReplyBuffer {
    share: Option<MemoryShare>,
    permit: Option<Arc<MemoryPermit>>,
    /// Whether all content is kept until the end, as for a client that does not stream, or a stream that may resume.
    pub(crate) keeps_content: bool,
    /// Bytes read since the last whole event. The parser holds them.
    unparsed: usize,
    events: u64,
    reserved: usize,
}

impl ReplyBuffer {
    pub(crate) fn new(share: Option<MemoryShare>, keeps_content: bool) -> Self {
        Self { share, permit: None, keeps_content, unparsed: 0, events: 0, reserved: 0 }
    }

    /// Reserves memory for a body of known length. The call is already billed, so this waits briefly for room.
    pub(crate) async fn reserve(&mut self, length: usize) -> Result<(), Failure> {
        let began = Instant::now();
        while self.permit(length).is_some_and(|it| it.fits(length).is_err_and(|why| why != NoMemory::TooLarge))
            && began.elapsed() < MAX_WAIT
        {
            sleep(POLL_EVERY).await;
        }
        self.reserved = length;
        self.resize(length)
    }

    /// Call after pushing each chunk. `written` is the relay's output for it, and `unsent` is all buffered output.
    pub(crate) fn account(
        &mut self,
        chunk: usize,
        progress: &Progress,
        written: usize,
        unsent: usize,
    ) -> Result<(), Failure> {
        let has_parsed = written > 0 || self.events != progress.events;
        self.events = progress.events;
        self.unparsed = if has_parsed { 0 } else { self.unparsed + chunk };
        let content = if self.keeps_content { progress.content_bytes as usize } else { 0 };
        self.resize((self.unparsed + content.max(progress.kept_bytes) + unsent).max(self.reserved))
    }

    /// Returns the finished body, which counts against the budget until the client has read it.
    pub(crate) fn into_body(mut self, body: Vec<u8>) -> Bytes {
        // The body is already in memory, so refusing it would free nothing sooner.
        self.resize(body.len()).ok();
        match self.permit {
            Some(permit) => permit.attach_to(body.into()),
            None => body.into(),
        }
    }

    fn resize(&mut self, bytes: usize) -> Result<(), Failure> {
        let refused = |why| Failure::new(FailureKind::OutOfMemory, format!("its reply {why}"));
        self.permit(bytes).map_or(Ok(()), |permit| permit.resize(bytes).map_err(refused))
    }

    fn permit(&mut self, bytes: usize) -> Option<&MemoryPermit> {
        if self.permit.is_none() && bytes > UNCOUNTED_BYTES {
            self.permit = self.share.as_ref().map(MemoryShare::permit);
        }
        self.permit.as_deref()
    }
}
