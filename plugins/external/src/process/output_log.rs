//! Logs what a plugin prints, with a rate limit, and detects a plugin that floods its output.

use std::time::Duration;

use tokio::time::Instant;

use crate::launch::Launch;

const MAX_LOGGED_LINES_PER_SECOND: usize = 100;
const MAX_LINES_PER_SECOND: usize = 10_000;
const MAX_BYTES_PER_SECOND: usize = 8 << 20;

/// Counts the output of the current second that is not part of the protocol.
pub(super) struct OutputLog<'a> {
    launch: &'a Launch,
    since: Instant,
    logged: usize,
    lines: usize,
    bytes: usize,
}

impl<'a> OutputLog<'a> {
    pub(super) fn new(launch: &'a Launch) -> Self {
        Self { launch, since: Instant::now(), logged: 0, lines: 0, bytes: 0 }
    }

    pub(super) fn log(&mut self, line: &[u8]) -> Result<(), String> {
        self.count(line.len())?;
        if self.may_log() {
            tracing::info!("plugin {}: {}", self.launch.name, self.launch.sanitize(&String::from_utf8_lossy(line)));
        }
        Ok(())
    }

    pub(super) fn report(&mut self, why: &str) {
        if self.may_log() {
            tracing::warn!("plugin {} failed a call: {why}", self.launch.name);
        }
    }

    pub(super) fn count(&mut self, bytes: usize) -> Result<(), String> {
        self.reset_each_second();
        (self.lines, self.bytes) = (self.lines + 1, self.bytes + bytes);
        let floods = self.lines > MAX_LINES_PER_SECOND || self.bytes > MAX_BYTES_PER_SECOND;
        if floods { Err("it floods its output".to_owned()) } else { Ok(()) }
    }

    fn may_log(&mut self) -> bool {
        self.reset_each_second();
        self.logged += 1;
        self.logged <= MAX_LOGGED_LINES_PER_SECOND
    }

    fn reset_each_second(&mut self) {
        if self.since.elapsed() >= Duration::from_secs(1) {
            *self = Self::new(self.launch);
        }
    }
}
