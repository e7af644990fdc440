//! Measures a target's speed, and predicts how long a new call would wait for its first token.
//!
//! A target is modelled as working through prompts in turn. Its *backlog* is the uncached tokens of the calls that
//! await their first token, and its *pace* is the seconds that it has lately taken for each token of backlog. A server
//! that runs calls side by side simply shows a faster pace when it is busy. A call that is not streamed is timed to its
//! end, so those have a pace of their own.

use std::{collections::BTreeMap, collections::VecDeque, time::Duration};

use tokio::time::Instant;

/// How long a prefix is believed to stay in a target's cache.
pub(crate) const CACHE_TTL: Duration = Duration::from_secs(30 * 60);
/// The work of any call, apart from its prompt.
const CALL_TOKENS: f64 = 1024.0;
/// Seconds a token, before any target of a tier has answered.
const GUESSED_PACE: f64 = 1e-4;
/// The weight that the average keeps at each sample: usually, and when the sample shows that things have changed.
const KEEP: f64 = 0.95;
const KEEP_AFTER_CHANGE: f64 = 0.2;
/// A sample this many times slower than the average is such a change.
const SLOWDOWN: f64 = 3.0;
/// An uncached token also delays the calls that will queue behind it, so it counts twice.
const UNCACHED_WEIGHT: f64 = 2.0;
/// A failure costs the caller more than its own time, and may cost an answer.
const FAILURE_WEIGHT: f64 = 4.0;
const FAILURE_KEEP: f64 = 0.9;
const FAILURE_DECAY: Duration = Duration::from_secs(30);
/// A target is probed once it has lost this many requests in a row, and has been idle for ten times its latency.
const PROBE_AFTER_LOSSES: u32 = 20;
const PROBE_GAPS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));

const HEDGE_SAMPLES: usize = 256;
const HEDGE_FEWEST_SAMPLES: usize = 16;

/// What determines how long a call takes.
#[derive(Clone, Copy)]
pub(crate) struct CallShape {
    pub(crate) streams: bool,
    pub(crate) prompt_tokens: u64,
    pub(crate) cached_tokens: u64,
}

#[derive(Default)]
pub(crate) struct Latency {
    /// For whole answers, and for streams.
    paces: [Pace; 2],
    /// The calls that await their first token, by number.
    pending: BTreeMap<u64, Pending>,
    pending_tokens: f64,
    /// The highest number of a call that was answered, and the time of the latest answer.
    last_answer: Option<(u64, Instant)>,
    last_start: Option<Instant>,
    failures: Option<Failures>,
    /// How many requests in a row went to another target.
    pub(crate) losses: u32,
    /// Recent latencies, by [`CallShape::class`].
    recent: [Recent; 8],
}

/// Moving sums, whose ratio weighs each call by its size.
#[derive(Clone, Copy, Default)]
struct Pace {
    seconds: f64,
    tokens: f64,
    calls: f64,
}

struct Pending {
    started: Instant,
    shape: CallShape,
    /// The backlog when it started, its own work included.
    backlog: f64,
    is_probe: bool,
}

#[derive(Clone, Copy)]
struct Failures {
    /// The share of calls that failed, as of `at`.
    rate: f64,
    at: Instant,
    took: Duration,
    /// The only caller that has failed, if its own requests may be the cause.
    suspect: Option<u64>,
}

#[derive(Default)]
struct Recent {
    samples: VecDeque<Duration>,
    since_sorted: usize,
    late_after: Option<Duration>,
}

impl CallShape {
    fn uncached(self) -> f64 {
        self.prompt_tokens.saturating_sub(self.cached_tokens) as f64
    }

    fn work(self) -> f64 {
        self.uncached() + CALL_TOKENS
    }

    /// Only calls of about the same size are compared, or every long prompt would seem late.
    fn class(self) -> usize {
        let size = [2_000, 16_000, 64_000].partition_point(|tokens| *tokens < self.prompt_tokens);
        size * 2 + usize::from(self.streams)
    }
}

impl Latency {
    /// Seconds for each token of backlog. `None` until such a call has been answered.
    pub(crate) fn pace(&self, streams: bool) -> Option<f64> {
        let pace = self.paces[usize::from(streams)];
        (pace.tokens > 0.0).then(|| pace.seconds / pace.tokens)
    }

    pub(super) fn typical(&self) -> Option<Duration> {
        let pace = self.paces.iter().rfind(|pace| pace.calls > 0.0)?;
        Duration::try_from_secs_f64(pace.seconds / pace.calls).ok()
    }

    /// The cost in seconds of sending this call here. A target that has not been measured is given `peers_pace`.
    pub(crate) fn cost(&self, shape: CallShape, caller_hash: u64, peers_pace: Option<f64>, now: Instant) -> f64 {
        let mut pace = self.pace(shape.streams).or(peers_pace).unwrap_or(GUESSED_PACE);
        // A call that is overdue shows a slowdown long before it is answered, unless a later one has overtaken it.
        let first_unanswered = self.last_answer.map_or(0, |(number, _)| number + 1);
        let oldest = self.pending.range(first_unanswered..).next().map(|(_, call)| call);
        if let Some(call) = oldest.filter(|call| call.shape.streams == shape.streams) {
            pace = pace.max((now - call.started).as_secs_f64() / call.backlog);
        }
        let seconds = pace * (self.backlog(pace, now) + CALL_TOKENS + UNCACHED_WEIGHT * shape.uncached());
        let failures = self.failures.filter(|it| it.suspect.is_none_or(|suspect| suspect == caller_hash));
        seconds + failures.map_or(0.0, |it| FAILURE_WEIGHT * it.rate_at(now) * (it.took.as_secs_f64() + seconds))
    }

    pub(crate) fn is_due_for_probe(&self, now: Instant) -> bool {
        let gap = (self.typical().unwrap_or_default() * 10).clamp(PROBE_GAPS.0, PROBE_GAPS.1);
        self.losses >= PROBE_AFTER_LOSSES && self.pending.is_empty() && self.last_start.is_none_or(|at| now - at >= gap)
    }

    /// When such a call counts as unusually late. `None` until enough of them have been timed.
    pub(crate) fn late_after(&self, shape: CallShape) -> Option<Duration> {
        self.recent[shape.class()].late_after
    }

    /// The pending tokens, less the part of the oldest call that the target has probably worked through.
    fn backlog(&self, pace: f64, now: Instant) -> f64 {
        let Some((_, oldest)) = self.pending.first_key_value() else { return 0.0 };
        let began = self.last_answer.map_or(oldest.started, |(_, at)| at.max(oldest.started));
        self.pending_tokens - oldest.shape.work().min((now - began).as_secs_f64() / pace)
    }

    pub(super) fn started(&mut self, number: u64, shape: CallShape) {
        let (started, pace) = (Instant::now(), self.pace(shape.streams).unwrap_or(GUESSED_PACE));
        let (backlog, is_probe) = (self.backlog(pace, started) + shape.work(), self.is_due_for_probe(started));
        self.pending.insert(number, Pending { started, shape, backlog, is_probe });
        (self.pending_tokens, self.last_start, self.losses) = (self.pending_tokens + shape.work(), Some(started), 0);
    }

    pub(super) fn answered(&mut self, number: u64) {
        let Some(call) = self.remove(number) else { return };
        self.last_answer = Some((self.last_answer.map_or(number, |(last, _)| last.max(number)), Instant::now()));
        self.add_to_pace(&call);
        self.recent[call.shape.class()].add(call.started.elapsed());
        if let Some(failures) = &mut self.failures {
            failures.rate *= FAILURE_KEEP;
        }
    }

    pub(super) fn failed(&mut self, number: u64, suspect: Option<u64>) {
        let (Some(call), now) = (self.remove(number), Instant::now()) else { return };
        let earlier = self.failures.filter(|it| it.rate_at(now) > 0.001);
        // When a second caller fails, the first one's failures count as one, since it may have provoked them.
        let is_anothers = earlier.is_some_and(|it| it.suspect.is_some() && it.suspect != suspect);
        let most = if is_anothers { 1.0 - FAILURE_KEEP } else { 1.0 };
        let rate = earlier.map_or(0.0, |it| it.rate_at(now).min(most)) * FAILURE_KEEP + (1.0 - FAILURE_KEEP);
        let suspect = suspect.filter(|_| earlier.is_none_or(|it| it.suspect == suspect));
        self.failures = Some(Failures { rate, at: now, took: now - call.started, suspect });
    }

    /// A call that ended with no answer is a sample only if it had already taken longer than usual.
    pub(super) fn abandoned(&mut self, number: u64) {
        let Some(call) = self.remove(number) else { return };
        let took = call.started.elapsed();
        if took.as_secs_f64() > self.pace(call.shape.streams).unwrap_or(GUESSED_PACE) * call.backlog {
            self.add_to_pace(&call);
        }
        if self.late_after(call.shape).is_some_and(|late| took >= late) {
            self.recent[call.shape.class()].add(took);
        }
    }

    fn remove(&mut self, number: u64) -> Option<Pending> {
        let call = self.pending.remove(&number)?;
        self.pending_tokens -= call.shape.work();
        Some(call)
    }

    fn add_to_pace(&mut self, call: &Pending) {
        // A pace of zero would make every backlog look free.
        let took = call.started.elapsed().as_secs_f64().max(1e-6);
        let is_slowdown = self.pace(call.shape.streams).is_some_and(|pace| {
            // A short call's time is mostly overhead, so it must also be slow for a call of the usual size.
            took > SLOWDOWN * pace * call.backlog
                && self.typical().is_some_and(|usual| took > SLOWDOWN * usual.as_secs_f64())
        });
        let pace = &mut self.paces[usize::from(call.shape.streams)];
        // After a change, the old samples must together weigh less than the new one.
        let keep = if is_slowdown || call.is_probe { KEEP_AFTER_CHANGE / pace.calls.max(1.0) } else { KEEP };
        *pace = Pace {
            seconds: pace.seconds * keep + took,
            tokens: pace.tokens * keep + call.backlog,
            calls: pace.calls * keep + 1.0,
        };
    }
}

impl Failures {
    fn rate_at(self, now: Instant) -> f64 {
        self.rate * (-(now - self.at).div_duration_f64(FAILURE_DECAY)).exp()
    }
}

impl Recent {
    /// A call is late just past the 95th percentile. If more than 5% of calls hang, a multiple of the median applies.
    fn add(&mut self, sample: Duration) {
        if self.samples.len() == HEDGE_SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back(sample);
        self.since_sorted += 1;
        if self.since_sorted == HEDGE_FEWEST_SAMPLES {
            let mut sorted = Vec::from(self.samples.clone());
            sorted.sort_unstable();
            let (median, p95) = (sorted[sorted.len() / 2], sorted[sorted.len() * 95 / 100]);
            (self.late_after, self.since_sorted) = (Some(p95.mul_f64(1.05).min(median * 8)), 0);
        }
    }
}
