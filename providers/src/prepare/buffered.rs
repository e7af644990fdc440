//! A relay for non-streamed replies, which buffers the whole body and then checks or converts it.

use crate::client_api::Api;
use crate::error::{ApiError, Result};
use crate::model::Usage;
use crate::stream::{Progress, Relay, framing::Body};

pub(crate) struct BufferedRelay<F> {
    api: Api,
    body: Body,
    convert: F,
    progress: Progress,
}

impl<F: Fn(&str, &mut Vec<u8>) -> Result<Option<Usage>>> BufferedRelay<F> {
    pub(crate) fn new(api: Api, convert: F) -> Self {
        Self { api, body: Body::default(), convert, progress: Progress::default() }
    }
}

impl<F: Fn(&str, &mut Vec<u8>) -> Result<Option<Usage>> + Send> Relay for BufferedRelay<F> {
    fn push(&mut self, chunk: &[u8], _: &mut Vec<u8>) -> Result<()> {
        self.body.push(chunk)
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let usage = (self.convert)(&self.body.take(), out)?;
        self.progress = Progress { committed: true, events: 1, done: true, usage, ..Progress::default() };
        Ok(())
    }

    fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>) {
        self.api.error_event(error, out);
    }

    fn progress(&self) -> Progress {
        self.progress
    }
}
