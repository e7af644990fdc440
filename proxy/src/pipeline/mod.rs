//! One call to a model, whoever makes it: resolve it, walk its plan, and keep its record.

pub(crate) mod authenticate;
pub(crate) mod authorize;
pub(crate) mod count_tokens;
pub(crate) mod options;
pub(crate) mod shorten;
pub(crate) mod vision;

use futures_util::FutureExt;
use http::{StatusCode, header};
use waypost_auth::{QuotaError, RateLimits};
use waypost_providers::{Api, ApiError, Inbound};
use waypost_routing::{Answer, Body, Exhausted, FailoverInput, Plan, RouteQuery};

use crate::{
    accounting::record::Record,
    caches::affinity::Conversation,
    hooks,
    pipeline::{authenticate::RequestContext, options::RequestOptions},
};

/// It owns all that it needs, so that a stream's body can carry its walk on.
pub(crate) struct Turn {
    record: Box<Record>,
    inbound: Inbound,
    plan: Plan,
    options: RequestOptions,
    pins: Vec<u64>,
}

pub(crate) struct Refused {
    pub(crate) error: ApiError,
    pub(crate) rate_limits: Option<RateLimits>,
}

impl From<ApiError> for Refused {
    fn from(error: ApiError) -> Self {
        Self { error, rate_limits: None }
    }
}

impl From<QuotaError> for Refused {
    fn from(denial: QuotaError) -> Self {
        Self { error: denial.error(), rate_limits: denial.rate_limits() }
    }
}

impl Refused {
    fn noted(self, record: &mut Record) -> Self {
        Self { error: record.refused(self.error), ..self }
    }
}

/// A finished walk, with its record.
pub(crate) type Walked = (Box<Record>, Result<Answer, Exhausted>);

impl Turn {
    pub(crate) async fn run(record: Box<Record>, inbound: Inbound, options: RequestOptions) -> Result<Walked, Refused> {
        Ok(Self::begin(record, inbound, options).await?.walk().await)
    }

    /// For a job that is paid for: it goes where the job is, even once the key's budget is spent.
    pub(crate) async fn follow_up(
        mut record: Box<Record>,
        inbound: Inbound,
        mut options: RequestOptions,
        plan: Plan,
        pin: u64,
    ) -> Result<Walked, Refused> {
        record.asked(&mut options);
        record.planned(&plan);
        match authorize::count_request(&record.admitted).await {
            Err(refused) if refused.error.status != StatusCode::PAYMENT_REQUIRED => Err(refused.noted(&mut record)),
            _ => {
                options.hops.append(header::VIA, record.admitted.gateway.via.clone());
                Ok(Self { record, inbound, plan, options, pins: vec![pin] }.walk().await)
            }
        }
    }

    async fn begin(mut record: Box<Record>, inbound: Inbound, mut options: RequestOptions) -> Result<Self, Refused> {
        record.asked(&mut options);
        let planned = plan_with_hooks(&mut record, inbound, &options).await;
        let (inbound, plan) = planned.map_err(|refused| refused.noted(&mut record))?;
        record.read(&inbound);
        record.planned(&plan);

        let RequestContext { gateway, caller, .. } = &record.admitted;
        let conversation = Conversation::of(caller.owner(), options.session.as_deref(), &inbound, &plan);
        let reserving = async {
            let Some(key) = caller.key().filter(|_| inbound.api() != Api::CountTokens) else { return Ok(None) };
            let need = authorize::need(&record.admitted, key, &inbound, &plan, &record.trail.size);
            if options.is_side_call {
                return Ok(Some((gateway.quotas.reserve_for_side_call(key, need).boxed().await?, None)));
            }
            let (reservation, rate_limits) = gateway.quotas.reserve(key, need).boxed().await?;
            Ok::<_, QuotaError>(Some((reservation, Some(rate_limits))))
        };
        let (reserved, pins) = tokio::join!(reserving, gateway.pins.find(conversation.as_ref(), &plan));
        options.hops.append(header::VIA, gateway.via.clone());
        options.name_conversation(caller, &plan);
        let (reservation, rate_limits) = reserved.map_err(|denial| Refused::from(denial).noted(&mut record))?.unzip();
        record.trail.reservation = reservation;
        (record.rate_limits, record.conversation) = (rate_limits.flatten(), conversation);
        guard_stored_ids(&mut record, &inbound).await.map_err(|error| record.refused(error))?;
        Ok(Self { record, inbound, plan, options, pins })
    }

    /// The request's bytes are freed when this ends.
    async fn walk(mut self) -> Walked {
        if let Some(answer) = self.cached() {
            return (self.record, Ok(answer));
        }
        let Self { mut record, mut inbound, mut plan, options, pins } = self;
        // Only now, since the cache knows a question by the plan as it is written.
        if let Some(conversation) = record.conversation.as_ref().filter(|_| plan.is_weighted()) {
            plan.shuffle(conversation.seed(), &pins);
            plan.targets.truncate(if options.no_fallback { 1 } else { usize::MAX });
        }
        let Record { admitted, trail, .. } = &mut *record;
        trail.origin = Some(options.origin(&admitted.caller));
        let snapshot = &admitted.runtime.snapshot;
        let outcome = if inbound.api() == Api::CountTokens {
            count_tokens::count(admitted, plan, &inbound, &options.hops, trail).boxed().await
        } else {
            let may_shorten = shorten::may_help(&plan, &options, inbound.api());
            let shortened = match may_shorten {
                true => shorten::anticipate(admitted, &plan, &options, &mut inbound, trail).boxed().await,
                false => None,
            };
            let described =
                vision::may_be_needed(snapshot, &plan).then(|| vision::described(admitted, &options, &inbound));
            let (policy, headers) = (&snapshot.policy, &options.hops);
            let input = FailoverInput { policy, plan: &plan, inbound: &inbound, headers, pins: &pins, described };
            let mut outcome = match admitted.gateway.failover.walk(input, trail).await {
                Err(exhausted) if may_shorten && exhausted.error.is_overflow() => {
                    shorten::retry(&mut record, (&plan, &options, &pins), &mut inbound, exhausted).boxed().await
                }
                outcome => outcome,
            };
            if let (Ok(answer), Some(change)) = (&mut outcome, shortened) {
                answer.changes.push(change.into());
            }
            outcome
        };
        if let Some(lease) = record.walked(&outcome) {
            lease.await;
        }
        (record, outcome)
    }

    /// On a miss, the record is set to keep the answer that comes.
    fn cached(&mut self) -> Option<Answer> {
        let RequestContext { runtime, caller, .. } = &self.record.admitted;
        let cache = runtime
            .cache
            .as_ref()
            .filter(|_| !self.options.no_store && !matches!(self.inbound.api(), Api::CountTokens | Api::Media(_)))?;
        let keeping = cache.open(caller.owner(), &self.inbound, &self.plan);
        let kept = keeping.find().filter(|_| !self.options.no_cache);
        let Some((bytes, kept)) = kept.and_then(|kept| Some((self.inbound.replay(&kept.bytes)?, kept))) else {
            self.record.missed_cache(keeping);
            return None;
        };
        let answer = Answer { changes: kept.changes.clone(), body: Body::Whole(bytes) };
        self.record.hit_cache(kept);
        Some(answer)
    }
}

/// A key may name only what its own requests stored at a provider. The operator may name anything.
async fn guard_stored_ids(record: &mut Record, inbound: &Inbound) -> Result<(), ApiError> {
    let RequestContext { gateway, caller, .. } = &record.admitted;
    if caller.key().is_some() || gateway.needs_key() {
        record.trail.on_stored = Some(gateway.stored_ids.recorder(caller));
    }
    let named = caller.key().map(|_| inbound.stored_ids()).unwrap_or_default();
    if named.is_empty() { Ok(()) } else { gateway.stored_ids.check(caller, named).boxed().await }
}

/// Hooks see only requests that could be served, and what they leave is resolved and checked again.
async fn plan_with_hooks(
    record: &mut Record,
    inbound: Inbound,
    options: &RequestOptions,
) -> Result<(Inbound, Plan), Refused> {
    let admitted = &record.admitted;
    let first_plan = plan(admitted, &inbound, options).await?;
    if !hooks::observer::apply_to(admitted, options, inbound.api()) {
        return Ok((inbound, first_plan));
    }
    if let Some(key) = admitted.caller.key().filter(|_| inbound.api() != Api::CountTokens) {
        admitted.gateway.quotas.peek(key, authorize::no_need(admitted)).boxed().await?;
    }
    let model = first_plan.targets.first().map(|target| target.model.clone()).unwrap_or_default();
    let (inbound, watcher) =
        hooks::observer::before_walk(admitted, options.origin(&admitted.caller), inbound, model).boxed().await?;
    let plan = plan(admitted, &inbound, options).await?;
    watcher.into_iter().for_each(|watcher| record.watched_by(watcher));
    Ok((inbound, plan))
}

async fn plan(admitted: &RequestContext, inbound: &Inbound, options: &RequestOptions) -> Result<Plan, ApiError> {
    let query = RouteQuery {
        provider: options.provider.as_deref(),
        task: options.task.as_deref(),
        surface: options.surface.as_deref(),
        no_fallback: options.no_fallback,
        ..RouteQuery::of(inbound)
    };
    let mut plan = admitted.runtime.snapshot.plan(&query).await?;
    plan.timeout = options.timeout.or(plan.timeout);
    if let Some(key) = admitted.caller.key() {
        if options.is_callers_own() {
            authorize::bar_forbidden(&admitted.runtime, key, &query, &mut plan).boxed().await?;
        }
        authorize::bar_unpriced(key, inbound, &mut plan)?;
    }
    let inner = inbound.inner_models();
    if !inner.is_empty() {
        authorize::check_inner_models(admitted, inbound.api(), &inner, &mut plan).boxed().await?;
    }
    Ok(plan)
}
