//! Limits that a provider's replies reveal.
//!
//! A 429 while other calls are in flight sets a concurrency limit at the number of those calls. The limit is raised
//! again while requests wait for it: first by one, and then by twice as much each second, until another 429 comes.
//! Rate-limit headers give token buckets, which are trusted until the time at which they would be full again.

use std::time::Duration;

use tokio::time::Instant;
use waypost_config::CapacityLimits;
use waypost_providers::classify::Allowance;

use super::NoRoom;

const RAISE_EVERY: Duration = Duration::from_secs(1);
/// Each raise that is refused doubles the wait before the next, up to this.
const LONGEST_GAP: Duration = Duration::from_secs(8);
const FORGET_AFTER: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct LearnedLimits {
    concurrency: Option<Concurrency>,
    /// For requests, and for tokens.
    buckets: [Option<Bucket>; 2],
}

struct Concurrency {
    limit: u32,
    next_step: u32,
    gap: Duration,
    raise_at: Instant,
    refused_at: Instant,
    /// The end of the provider's `Retry-After`.
    closed_until: Instant,
}

#[derive(Clone, Copy)]
struct Bucket {
    allowance: Allowance,
    read_at: Instant,
    /// What has been sent that the allowance does not yet reflect.
    taken: f64,
}

impl LearnedLimits {
    pub(super) fn check(&mut self, in_flight: u32, tokens: u64) -> Result<(), NoRoom> {
        for bucket in &mut self.buckets {
            bucket.take_if(|bucket| bucket.read_at.elapsed() >= bucket.allowance.full_in);
            if let Some(wait) = bucket.and_then(|bucket| bucket.wait_for(tokens)) {
                return Err(NoRoom::new("its rate-limit headers say that it has no room", wait));
            }
        }
        self.concurrency.take_if(|it| it.refused_at.elapsed() >= FORGET_AFTER);
        let Some(learned) = &mut self.concurrency else { return Ok(()) };
        let now = Instant::now();
        if in_flight >= learned.limit && now >= learned.raise_at {
            learned.limit = learned.limit.saturating_add(learned.next_step);
            (learned.next_step, learned.raise_at) = (learned.next_step.saturating_mul(2), now + RAISE_EVERY);
        }
        match in_flight < learned.limit && now >= learned.closed_until {
            true => Ok(()),
            false => Err(NoRoom::new("it refused more calls at once than it has now", learned.closed_until - now)),
        }
    }

    pub(super) fn take(&mut self, tokens: u64) {
        self.buckets.iter_mut().flatten().for_each(|bucket| bucket.taken += bucket.amount(tokens));
    }

    /// Records a 429 for a call that had `others` in flight beside it.
    pub(super) fn refused(&mut self, others: u32, retry_after: Duration) {
        let now = Instant::now();
        let (limit, gap) = match &self.concurrency {
            None => (others, RAISE_EVERY),
            // Calls may have ended since the provider refused this one, so one refusal at most halves the limit.
            Some(known) => (
                others.clamp(known.limit / 2, known.limit),
                match known.next_step {
                    1 => known.gap,
                    2 => LONGEST_GAP.min(known.gap * 2),
                    _ => RAISE_EVERY,
                },
            ),
        };
        let (limit, closed_until) = (limit.max(1), now + retry_after);
        let raise_at = closed_until + gap;
        self.concurrency = Some(Concurrency { limit, next_step: 1, gap, raise_at, refused_at: now, closed_until });
    }

    /// `later` has the calls, and their tokens, that were sent after the one whose reply had these headers.
    pub(super) fn read(&mut self, allowances: impl Iterator<Item = Allowance>, later: [u64; 2]) {
        let mut tightest: [Option<Bucket>; 2] = [None; 2];
        for allowance in allowances {
            let kind = usize::from(allowance.counts_tokens);
            let (bucket, known) =
                (Bucket { allowance, read_at: Instant::now(), taken: later[kind] as f64 }, &mut tightest[kind]);
            if known.is_none_or(|known| allowance.remaining < known.allowance.remaining) {
                *known = Some(bucket);
            }
        }
        self.buckets = tightest;
    }

    pub(super) fn summary(&self) -> CapacityLimits {
        let concurrency = self.concurrency.as_ref().filter(|it| it.refused_at.elapsed() < FORGET_AFTER);
        let [rpm, tpm] = self.buckets.map(|bucket| bucket.map(|bucket| (bucket.per_second() * 60.0).round() as u32));
        CapacityLimits { concurrency: concurrency.map(|it| it.limit), rpm, tpm }
    }
}

impl Bucket {
    /// A prompt that can never fit takes nothing. The provider will refuse it, and it must not block the queue.
    fn amount(self, tokens: u64) -> f64 {
        let amount = if self.allowance.counts_tokens { tokens as f64 } else { 1.0 };
        if amount > self.allowance.limit { 0.0 } else { amount }
    }

    fn per_second(self) -> f64 {
        (self.allowance.limit - self.allowance.remaining) / self.allowance.full_in.as_secs_f64()
    }

    /// `None` if a call with this many tokens fits now.
    fn wait_for(self, tokens: u64) -> Option<Duration> {
        let missing = self.amount(tokens) + self.taken - self.allowance.remaining;
        let refilled_after = Duration::try_from_secs_f64(missing / self.per_second()).ok()?.min(self.allowance.full_in);
        refilled_after.checked_sub(self.read_at.elapsed()).filter(|wait| !wait.is_zero())
    }
}
