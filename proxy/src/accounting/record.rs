//! The one record of a request. It is settled and written when it is dropped, so a cancelled request is like any other.

use std::{borrow::Cow, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::{BoxFuture, OptionFuture};
use http::StatusCode;
use opentelemetry::trace::SpanKind;
use tokio::time::Instant;
use waypost_auth::RateLimits;
use waypost_providers::{Api, ApiError, Inbound, ids::stable_hash};
use waypost_routing::{
    Answer, Attempt, AttemptLog, Body, Exhausted, MemoryPermit, Plan, RequestSize, ResponseStream, Source, Target,
};

use crate::{
    accounting::bill::Bill,
    caches::{
        affinity::Conversation,
        responses::{CacheEntry, CacheWriter},
    },
    hooks::observer::CallObserver,
    pipeline::{authenticate::RequestContext, options::RequestOptions},
    telemetry::traces::Span,
};

const MAX_WATCHED_BYTES: usize = 32 << 20;

/// Puts a cost that nobody foresaw on record, so that a crash can't lose it.
type LeaseWrite = BoxFuture<'static, ()>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Answered,
    Cached,
    /// Turned away before any target was asked.
    Refused,
    /// No target answered.
    Failed,
    /// A stream broke after its first content.
    Broken,
    /// The client left first.
    Cancelled,
}

impl Outcome {
    pub(crate) const COUNT: usize = Self::Cancelled as usize + 1;

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Answered => "ok",
            Self::Cached => "cached",
            Self::Refused => "refused",
            Self::Failed => "failed",
            Self::Broken => "broken",
            Self::Cancelled => "cancelled",
        }
    }
}

pub(crate) struct Record {
    pub(crate) api: Api,
    pub(crate) admitted: RequestContext,
    pub(crate) outcome: Outcome,
    pub(crate) streams: bool,
    pub(crate) trail: AttemptLog,
    pub(crate) started: Instant,
    /// When its body had been read.
    pub(crate) read_at: Instant,
    pub(crate) refusal: Option<&'static str>,
    pub(crate) first_token: Option<Duration>,
    pub(crate) bill: Bill,
    pub(crate) rate_limits: Option<RateLimits>,
    pub(crate) conversation: Option<Conversation>,
    /// How long the trail was when its stream was last resumed.
    pub(crate) resumed_at: usize,
    pub(crate) is_settled: bool,
    pub(crate) is_discarded: bool,
    pub(crate) status: Option<StatusCode>,
    pub(crate) source: Option<Source>,
    pub(crate) surface: Option<Arc<str>>,
    pub(crate) task: Option<Arc<str>>,
    pub(crate) plugin: Option<Arc<str>>,
    pub(crate) purpose: String,
    /// The hooks that want the answer, and as much of it as has been sent, unless that is too much to keep.
    pub(crate) watcher: Option<(Arc<CallObserver>, Option<Vec<u8>>)>,
    pub(crate) changes: Vec<Cow<'static, str>>,
    /// Of a stream that broke. The attempts say why.
    pub(crate) error_code: Option<&'static str>,
    pub(crate) prompt: Option<Bytes>,
    pub(crate) cache: CacheUse,
    /// For the copies of the answer that the hooks and the cache keep.
    pub(crate) copies: Option<Arc<MemoryPermit>>,
    pub(crate) span: Option<Span>,
}

pub(crate) enum CacheUse {
    Unused,
    Miss(Option<Box<CacheWriter>>),
    Hit(Arc<CacheEntry>),
}

impl Record {
    pub(crate) fn new(api: Api, admitted: RequestContext) -> Box<Self> {
        admitted.gateway.telemetry.metrics.in_flight.add(1);
        let (started, mut trail) = (Instant::now(), AttemptLog::default());
        (trail.caller, trail.memory) = (stable_hash(&[admitted.caller.owner()]), Some(admitted.memory()));
        Box::new(Self {
            api,
            admitted,
            outcome: Outcome::Cancelled,
            streams: false,
            trail,
            started,
            read_at: started,
            refusal: None,
            span: None,
            first_token: None,
            bill: Bill::default(),
            rate_limits: None,
            conversation: None,
            resumed_at: 0,
            is_settled: false,
            is_discarded: false,
            status: None,
            source: None,
            surface: None,
            task: None,
            plugin: None,
            purpose: String::new(),
            watcher: None,
            changes: Vec::new(),
            error_code: None,
            prompt: None,
            cache: CacheUse::Unused,
            copies: None,
        })
    }

    /// For a request that turns out to be several, each with a record of its own.
    pub(crate) fn discard(mut self: Box<Self>) {
        self.is_discarded = true;
    }

    pub(crate) fn asked(&mut self, options: &mut RequestOptions) {
        self.read_at = Instant::now();
        let describe = || (format!("waypost {}", self.api.name()), Vec::new());
        self.span =
            self.admitted.gateway.telemetry.traces.start(&mut options.trace, SpanKind::Server, self.started, describe);
        (self.surface, self.plugin, self.purpose) =
            (options.surface.clone(), options.plugin.clone(), options.purpose.clone());
    }

    pub(crate) fn watched_by(&mut self, watcher: Arc<CallObserver>) {
        self.watcher = watcher.wants_answer().then(|| (watcher.clone(), Some(Vec::new())));
        self.trail.watcher = Some(Box::new(move |attempts| watcher.attempted(attempts)));
    }

    pub(crate) fn read(&mut self, inbound: &Inbound) {
        self.streams = inbound.streams();
        self.trail.size = RequestSize::of(inbound);
        self.trail.size.is_budgeted = self.admitted.caller.key().is_some_and(|key| key.grant.budget.is_some());
        self.prompt = self.admitted.runtime.settings.ledger.prompts.then(|| inbound.bytes().clone());
    }

    pub(crate) fn refused(&mut self, error: ApiError) -> ApiError {
        (self.outcome, self.status, self.refusal) = (Outcome::Refused, Some(error.status), Some(error.code));
        error
    }

    pub(crate) fn planned(&mut self, plan: &Plan) {
        (self.source, self.task) = (Some(plan.source), plan.task.clone());
    }

    pub(crate) fn missed_cache(&mut self, keeping: CacheWriter) {
        self.cache = CacheUse::Miss(Some(Box::new(keeping)));
    }

    pub(crate) fn hit_cache(&mut self, kept: Arc<CacheEntry>) {
        self.relayed(&kept.bytes);
        (self.status, self.changes) = (Some(StatusCode::OK), kept.changes.clone());
        self.cache = CacheUse::Hit(kept);
        self.end(Outcome::Cached);
    }

    /// Gives what must be awaited before the client gets the outcome.
    pub(crate) fn walked(&mut self, outcome: &Result<Answer, Exhausted>) -> Option<LeaseWrite> {
        self.status = Some(outcome.as_ref().map_or_else(|exhausted| exhausted.error.status, |_| StatusCode::OK));
        let Ok(answer) = outcome else { return self.end(Outcome::Failed) };
        self.changes.clone_from(&answer.changes);
        self.pin();
        match &answer.body {
            Body::Whole(bytes) => {
                self.relayed(bytes);
                self.end(Outcome::Answered)
            }
            Body::Stream(_) => {
                self.first_token = Some(self.started.elapsed());
                None
            }
        }
    }

    /// It settles before it gives the last events, so that the client's next request finds this one paid for.
    pub(crate) async fn next_events(&mut self, live: &mut ResponseStream) -> Option<Bytes> {
        let events = live.next(&mut self.trail).await;
        if self.is_settled {
            return events;
        }
        if self.resumed_at < self.trail.attempts().len() && !live.changes().is_empty() {
            self.resumed(live.changes());
        }
        self.relayed(events.as_deref().unwrap_or_default());
        let lease = match live.ending() {
            None => None,
            Some(Ok(())) => self.end(Outcome::Answered),
            Some(Err(error)) => {
                self.error_code = Some(error.code);
                self.end(Outcome::Broken)
            }
        };
        OptionFuture::from(lease).await;
        events
    }

    fn resumed(&mut self, changes: &[Cow<'static, str>]) {
        self.resumed_at = self.trail.attempts().len();
        changes.iter().for_each(|change| self.change(change));
        // Two models' words are no answer to keep.
        if let CacheUse::Miss(keeping) = &mut self.cache {
            *keeping = None;
        }
        self.pin();
    }

    fn change(&mut self, change: &str) {
        if !self.changes.iter().any(|known| known == change) {
            self.changes.push(change.to_owned().into());
        }
    }

    fn pin(&self) {
        let answered = self.trail.attempts().last().filter(|attempt| attempt.failure.is_none());
        if let Some((conversation, answered)) = self.conversation.as_ref().zip(answered) {
            self.admitted.gateway.pins.keep(conversation, answered);
        }
    }

    pub(crate) fn last_asked(&self) -> Option<&Attempt> {
        self.trail.outcome()
    }

    pub(crate) fn provider_request_id(&self) -> Option<&str> {
        self.last_asked()?.request_id.as_deref()
    }

    pub(crate) fn cache_result(&self) -> Option<&'static str> {
        match self.cache {
            CacheUse::Unused => None,
            CacheUse::Miss(_) => Some("miss"),
            CacheUse::Hit(_) => Some("hit"),
        }
    }

    /// Who answered, or was the last to be asked.
    pub(crate) fn target(&self) -> Option<&Target> {
        match &self.cache {
            CacheUse::Hit(kept) => Some(&kept.target),
            _ => self.last_asked().map(|attempt| &attempt.target),
        }
    }

    fn relayed(&mut self, bytes: &[u8]) {
        if self.trail.attempts().last().is_some_and(|attempt| attempt.progress.skipped > 0) {
            self.change(SKIPPED);
        }
        let watched = self.watcher.as_mut().map(|(_, answer)| answer).filter(|answer| answer.is_some());
        let keeping = if let CacheUse::Miss(keeping @ Some(_)) = &mut self.cache { Some(keeping) } else { None };
        let copies = usize::from(watched.is_some()) + usize::from(keeping.is_some());
        if copies == 0 {
            return;
        }
        let fits =
            self.copies.get_or_insert_with(|| self.admitted.memory().permit()).grow(bytes.len() * copies).is_ok();
        if let Some(keeping) = keeping {
            *keeping = keeping.take().filter(|_| fits).and_then(|keeping| keeping.with(bytes)).map(Box::new);
        }
        if let Some(answer) = watched {
            answer.take_if(|answer| !fits || answer.len() + bytes.len() > MAX_WATCHED_BYTES);
            answer.iter_mut().for_each(|answer| answer.extend_from_slice(bytes));
        }
    }

    fn end(&mut self, outcome: Outcome) -> Option<LeaseWrite> {
        (self.outcome, self.is_settled) = (outcome, true);
        self.bill = Bill::of(self);
        let (tokens, cost) = (self.bill.usage.total(), self.bill.cost.unwrap_or_default());
        let lease = self.trail.reservation.take().and_then(|reservation| reservation.settle(tokens, cost));
        if let CacheUse::Miss(keeping) = &mut self.cache
            && let Some(keeping) = keeping.take().filter(|_| outcome == Outcome::Answered)
            && let Some(target) = self.target()
        {
            keeping.finish(target, &self.changes, cost);
        }
        lease
    }
}

/// Parts of the reply, such as citations, had no form in the client's dialect.
const SKIPPED: &str = "dropped:reply_parts";

impl Drop for Record {
    fn drop(&mut self) {
        self.admitted.gateway.telemetry.metrics.in_flight.add(-1);
        if self.is_discarded {
            return;
        }
        if !self.is_settled {
            self.end(self.outcome);
        }
        self.write();
        if let (Some((watcher, answer)), Some(target)) = (&self.watcher, self.target())
            && matches!(self.outcome, Outcome::Answered | Outcome::Cached)
        {
            watcher.answered(
                self.trail.attempts(),
                &target.model,
                answer.as_deref().unwrap_or_default(),
                self.bill.usage,
            );
        }
    }
}
