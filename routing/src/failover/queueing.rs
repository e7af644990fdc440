//! Waits for room, when the only targets that could answer are at their limits.

use tokio::time::Instant;

use super::retry::{BreakerMode, Outcome};
use super::{Run, SHORT_WAIT, log::AttemptLog};
use crate::{health::Unavailable, plan::Target};

impl Run<'_> {
    /// Tries each of the `full` targets as it gets room. One whose breaker has opened meanwhile is added to `skipped`.
    /// Without `skipped`, they are the last resort, and their breakers are ignored.
    pub(super) async fn wait_for_room<'t>(
        self,
        mut full: Vec<&'t Target>,
        mut skipped: Option<&mut Vec<(&'t Target, Unavailable)>>,
        log: &mut AttemptLog,
    ) -> Outcome {
        let input = self.input;
        let timeout = input.plan.timeout.into_iter().fold(input.policy.queue_timeout, Ord::min);
        let until = self.deadline.min(Instant::now() + timeout.saturating_sub(log.queued));
        while !full.is_empty() && self.may_call(0, log) {
            log.waiting_since = Some(Instant::now());
            let waited = self.failover.load.wait(&full, log.size.prompt_tokens, input.caller_hash, until).await;
            log.stop_waiting();
            let (at, permit) = match waited {
                Ok(admitted) => admitted,
                Err(retry_after) => {
                    log.room_in = Some(retry_after);
                    log.attempts.last_mut().into_iter().for_each(|last| last.queued = log.queued);
                    break;
                }
            };
            log.awaited_permit = Some(permit);
            let mode = if skipped.is_some() {
                BreakerMode::Enforce { targets_after: full.len() - 1 }
            } else {
                BreakerMode::Ignore
            };
            let outcome = self.try_target(full[at], mode, log).await;
            log.awaited_permit = None;
            match outcome {
                Outcome::Answered(_) | Outcome::CallersFault => return outcome,
                Outcome::Full => {}
                Outcome::Unavailable(why) if !why.is_cooldown || why.wait <= SHORT_WAIT => {
                    let target = full.remove(at);
                    skipped.iter_mut().for_each(|skipped| skipped.push((target, why)));
                }
                Outcome::Unavailable(_) | Outcome::Failed | Outcome::Overflowed(_) => _ = full.remove(at),
            }
        }
        Outcome::Failed
    }
}
