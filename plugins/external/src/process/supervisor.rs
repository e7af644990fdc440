//! Starts, watches and restarts one process.
//!
//! A process that exits or floods its output is killed and restarted with exponential backoff. Calls fail at once while
//! it is down. A process that hangs is restarted after the minimum backoff, and hooks wait for the new one. One late
//! hook is not a hang, since a single unusual request can cause it: the process stays up if it answers a ping.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use tokio::{select, sync::watch};

use super::pipes;
use crate::calls::{CallKind, CallOptions, Calls, MAX_LATE_HOOKS};
use crate::launch::{Launch, PROTOCOL};
use crate::{error::CallError, host_slot::HostSlot, registration::Registration};

const MIN_BACKOFF: Duration = Duration::from_millis(250);
/// A process that stays up for longer than this also resets the backoff.
const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// How long a call may be overdue before the process counts as hung. Also the time allowed for `shutdown`.
const GRACE_PERIOD: Duration = Duration::from_secs(3);
const PING_TIMEOUT: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct State {
    /// The running process's calls, or why it is down. `None` until the first start succeeds or fails.
    pub(super) calls: Option<Result<Arc<Calls>, String>>,
    /// The answer to `initialize` at the last successful start: raw, to detect changes, and parsed.
    pub(super) registration: Option<(Value, Arc<Registration>)>,
    /// True from the moment a hang is detected until the next start succeeds or fails.
    pub(super) is_restarting: bool,
}

pub(super) struct Supervisor {
    pub(super) launch: Arc<Launch>,
    pub(super) host: HostSlot,
    pub(super) state: watch::Sender<State>,
    pub(super) stopped: watch::Receiver<()>,
}

impl Supervisor {
    pub(super) async fn run(self) {
        let mut backoff = MIN_BACKOFF;
        loop {
            let started = Instant::now();
            let mut last_output = String::new();
            let Err(reason) = self.run_once(&mut last_output).await else { return };
            let why = format!("{reason} {last_output}").trim_end().to_owned();
            let was_up = matches!(self.state.borrow().calls, Some(Ok(_)));
            // If this run failed to start, `is_restarting` is left over from the previous run.
            let has_hung = was_up && self.state.borrow().is_restarting;
            if has_hung || started.elapsed() > MAX_BACKOFF {
                backoff = MIN_BACKOFF;
            }
            tracing::warn!("plugin {} is down, and starts again in {backoff:?}: {why}", self.launch.name);
            // All callers see this text. Once the process has served requests, its output may quote someone's prompt.
            let why = if was_up { reason } else { why };
            self.state.send_modify(|state| (state.calls, state.is_restarting) = (Some(Err(why)), has_hung));
            select! {
                () = sleep(backoff) => backoff = MAX_BACKOFF.min(backoff * 2),
                () = self.stopped() => return,
            }
        }
    }

    /// Runs the process once. Returns `Ok` if it was asked to stop, and otherwise why it ended.
    async fn run_once(&self, last_output: &mut String) -> Result<(), String> {
        let (mut child, _process_group) = self.launch.spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((input, output), errors) = pipes.ok_or("it has no pipes")?;
        let ((calls, lines), mut last_line) = (Calls::new(), Vec::new());
        // `None` if the process exited by itself.
        let outcome = {
            let mut logging = pin!(pipes::log(errors, &self.launch, &mut last_line).fuse());
            let outcome = select! {
                biased;
                outcome = self.supervise(&calls) => Some(outcome),
                why = pipes::write(input, lines) => Some(Err(why)),
                read = pipes::read(output, &calls, &self.launch, &self.host) => read.err().map(Err),
                Err(why) = &mut logging => Some(Err(why)),
                // Its children may keep its output open, so watch for the exit too. The delay lets a final answer be
                // read.
                () = child.wait().then(|_| sleep(POLL_INTERVAL / 10)) => None,
            };
            let why = outcome.clone().and_then(Result::err);
            calls.close(why.as_deref().unwrap_or("it has ended"));
            if why.is_none() {
                // Its standard input is now closed, which tells it to exit. Wait briefly for that, and for its last
                // output.
                let exited = async { select!(_ = child.wait() => {}, Err(_) = &mut logging => {}) };
                _ = timeout(POLL_INTERVAL, exited).await;
                _ = timeout(POLL_INTERVAL / 10, logging).await;
            }
            outcome
        };
        outcome.unwrap_or_else(|| {
            let status = child.try_wait().ok().flatten().map_or("output closed".to_owned(), |it| it.to_string());
            *last_output = self.launch.sanitize(&String::from_utf8_lossy(&last_line));
            Err(format!("it ended ({status})"))
        })
    }

    /// Sends `initialize`, watches for a hang, and sends `shutdown` when asked to stop.
    async fn supervise(&self, calls: &Arc<Calls>) -> Result<(), String> {
        let options = CallOptions::new("initialize", CallKind::Other, self.launch.entry.start_timeout);
        let initialize = calls.call(options, &self.launch.init_params);
        select! {
            answer = initialize => self.publish(answer.map_err(|error| format!("it did not start: {error}"))?, calls)?,
            () = self.stopped() => return Ok(()),
        }
        select! {
            () = until_hung(calls) => {
                self.state.send_modify(|state| state.is_restarting = true);
                return Err("it left a call unanswered".to_owned());
            }
            () = self.stopped() => {}
        }
        _ = calls.call(CallOptions::new("shutdown", CallKind::Other, GRACE_PERIOD), json!({})).await;
        Ok(())
    }

    fn publish(&self, answer: Value, calls: &Arc<Calls>) -> Result<(), String> {
        if answer["protocol"] != PROTOCOL {
            return Err(format!("its answer to `initialize` must have \"protocol\": {PROTOCOL}"));
        }
        let unreadable = |error| self.launch.sanitize(&format!("what it registers cannot be read: {error}"));
        let registration = serde_json::from_value(answer.clone()).map_err(unreadable)?;
        let (calls, registration) = (Some(Ok(calls.clone())), Some((answer.clone(), Arc::new(registration))));
        let old = self.state.send_replace(State { calls, registration, is_restarting: false });
        if old.calls.is_some() {
            tracing::info!("plugin {} is up again", self.launch.name);
            if old.registration.is_none_or(|(old, _)| old != answer) {
                self.host.reload();
            }
        }
        Ok(())
    }

    async fn stopped(&self) {
        _ = self.stopped.clone().changed().await;
    }
}

async fn until_hung(calls: &Calls) {
    let mut pinged_after = None;
    loop {
        sleep(POLL_INTERVAL).await;
        let overdue = |kind| calls.overdue(kind, GRACE_PERIOD).len();
        if overdue(CallKind::Observer) + overdue(CallKind::Other) > 0 || overdue(CallKind::Hook) >= MAX_LATE_HOOKS {
            return;
        }
        // A late hook blocks a plugin that handles one call at a time. Any reply to a ping shows that it is not
        // blocked.
        let latest = calls.overdue(CallKind::Hook, Duration::ZERO).into_iter().max();
        if latest > pinged_after {
            pinged_after = latest;
            let ping = CallOptions::new("ping", CallKind::Hook, PING_TIMEOUT);
            if let Err(CallError::Timeout(_)) = calls.call(ping, json!({})).await {
                return;
            }
        }
    }
}
