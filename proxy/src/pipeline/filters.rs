//! Response filters, which see an answer on its way to the client. With none, its bytes are forwarded untouched.

use std::sync::Arc;

use bytes::Bytes;
use waypost_providers::ApiError;
use waypost_routing::MemoryPermit;

use super::context::RequestContext;
use crate::accounting::record::Record;

pub(super) trait ResponseFilter: Send + Sync {
    /// Gets the whole body, or the next whole events of a stream, in the client's dialect.
    ///
    /// It returns the bytes to send: the same ones, others in their place, or none if it holds them back. It must
    /// release what it holds when `is_last`. An error ends the response, and goes to the client.
    fn filter(&mut self, bytes: Bytes, is_last: bool, record: &Record) -> Result<Bytes, ApiError>;

    /// Called once, when the call has ended in any way and has been billed.
    fn finish(self: Box<Self>, _record: &Record) {}
}

/// A call's filters. The one that was added last runs first, since its stage is nearest the provider. So the cache stores
/// an answer before any hook's filter has changed it, and a cached answer passes those filters only once.
#[derive(Default)]
pub(super) struct Filters(Vec<Box<dyn ResponseFilter>>);

impl Filters {
    pub(super) fn add(&mut self, filter: impl ResponseFilter + 'static) {
        self.0.push(Box::new(filter));
    }

    pub(super) fn apply(&mut self, bytes: Bytes, is_last: bool, record: &Record) -> Result<Bytes, ApiError> {
        self.0.iter_mut().rev().try_fold(bytes, |bytes, filter| filter.filter(bytes, is_last, record))
    }

    pub(super) fn finish(&mut self, record: &Record) {
        self.0.drain(..).for_each(|filter| filter.finish(record));
    }
}

/// A filter's copy of the answer. It counts against the memory budget.
pub(super) struct AnswerCopy {
    /// `None` once the answer has passed `max_bytes` or the memory budget.
    pub(super) bytes: Option<Vec<u8>>,
    max_bytes: usize,
    permit: Arc<MemoryPermit>,
}

impl AnswerCopy {
    pub(super) fn new(context: &RequestContext, max_bytes: usize) -> Self {
        Self { bytes: Some(Vec::new()), max_bytes, permit: context.memory().permit() }
    }

    pub(super) fn push(&mut self, more: &[u8]) {
        self.bytes.take_if(|bytes| bytes.len() + more.len() > self.max_bytes || self.permit.grow(more.len()).is_err());
        self.bytes.iter_mut().for_each(|bytes| bytes.extend_from_slice(more));
    }
}
