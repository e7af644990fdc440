//! Logs what a plugin prints.

use std::time::Duration;

use tokio::{io::AsyncBufReadExt, time::Instant};

use crate::launch::Launch;

const LOGGED_LINES_A_SECOND: usize = 100;
const FLOOD_LINES_A_SECOND: usize = 10_000;
const FLOOD_BYTES_A_SECOND: usize = 8 << 20;

/// What a plugin has written in the current second, beside the protocol.
pub(super) struct Noise<'a> {
    launch: &'a Launch,
    since: Instant,
    logged: usize,
    lines: usize,
    bytes: usize,
}

impl<'a> Noise<'a> {
    pub(super) fn new(launch: &'a Launch) -> Self {
        Self { launch, since: Instant::now(), logged: 0, lines: 0, bytes: 0 }
    }

    pub(super) fn log(&mut self, line: &[u8]) -> Result<(), String> {
        self.count(line.len())?;
        if self.may_log() {
            tracing::info!("plugin {}: {}", self.launch.name, self.launch.quote(&String::from_utf8_lossy(line)));
        }
        Ok(())
    }

    pub(super) fn report(&mut self, why: &str) {
        if self.may_log() {
            tracing::warn!("plugin {} failed a call: {why}", self.launch.name);
        }
    }

    pub(super) fn count(&mut self, bytes: usize) -> Result<(), String> {
        self.roll_over();
        (self.lines, self.bytes) = (self.lines + 1, self.bytes + bytes);
        let floods = self.lines > FLOOD_LINES_A_SECOND || self.bytes > FLOOD_BYTES_A_SECOND;
        if floods { Err("it floods its output".to_owned()) } else { Ok(()) }
    }

    fn may_log(&mut self) -> bool {
        self.roll_over();
        self.logged += 1;
        self.logged <= LOGGED_LINES_A_SECOND
    }

    fn roll_over(&mut self) {
        if self.since.elapsed() >= Duration::from_secs(1) {
            *self = Self::new(self.launch);
        }
    }
}
