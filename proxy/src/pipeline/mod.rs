//! One call to a model, whoever makes it: resolve it, walk its plan, and keep its record.

pub(crate) mod authenticate;
pub(crate) mod authorize;
pub(crate) mod count_tokens;
pub(crate) mod options;
pub(crate) mod shorten;
pub(crate) mod vision;

use futures_util::FutureExt;
use http::{StatusCode, header};
use waypost_auth::{Allowance, Denial};
use waypost_providers::{Api, ApiError, Inbound};
use waypost_routing::{Answer, Ask, Body, Exhausted, Journey, Plan};

use crate::{
    accounting::record::Record,
    caches::affinity::Conversation,
    hooks,
    pipeline::{authenticate::Admitted, options::Wishes},
};

/// It owns all that it needs, so that a stream's body can carry its walk on.
pub(crate) struct Turn {
    record: Box<Record>,
    inbound: Inbound,
    plan: Plan,
    wishes: Wishes,
    pins: Vec<u64>,
}

pub(crate) struct Refused {
    pub(crate) error: ApiError,
    pub(crate) allowance: Option<Allowance>,
}

impl From<ApiError> for Refused {
    fn from(error: ApiError) -> Self {
        Self { error, allowance: None }
    }
}

impl From<Denial> for Refused {
    fn from(denial: Denial) -> Self {
        Self { error: denial.error(), allowance: denial.allowance() }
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
    pub(crate) async fn run(record: Box<Record>, inbound: Inbound, wishes: Wishes) -> Result<Walked, Refused> {
        Ok(Self::begin(record, inbound, wishes).await?.walk().await)
    }

    /// For a job that is paid for: it goes where the job is, even once the key's budget is spent.
    pub(crate) async fn follow_up(
        mut record: Box<Record>,
        inbound: Inbound,
        mut wishes: Wishes,
        plan: Plan,
        pin: u64,
    ) -> Result<Walked, Refused> {
        record.asked(&mut wishes);
        record.planned(&plan);
        match authorize::count_request(&record.admitted).await {
            Err(refused) if refused.error.status != StatusCode::PAYMENT_REQUIRED => Err(refused.noted(&mut record)),
            _ => {
                wishes.hops.append(header::VIA, record.admitted.gateway.via.clone());
                Ok(Self { record, inbound, plan, wishes, pins: vec![pin] }.walk().await)
            }
        }
    }

    async fn begin(mut record: Box<Record>, inbound: Inbound, mut wishes: Wishes) -> Result<Self, Refused> {
        record.asked(&mut wishes);
        let planned = plan_with_hooks(&mut record, inbound, &wishes).await;
        let (inbound, plan) = planned.map_err(|refused| refused.noted(&mut record))?;
        record.read(&inbound);
        record.planned(&plan);

        let Admitted { gateway, caller, .. } = &record.admitted;
        let conversation = Conversation::of(caller.owner(), wishes.session.as_deref(), &inbound, &plan);
        let reserving = async {
            let Some(key) = caller.key().filter(|_| inbound.api() != Api::CountTokens) else { return Ok(None) };
            let need = authorize::need(&record.admitted, key, &inbound, &plan, &record.trail.size);
            if wishes.is_side_call {
                return Ok(Some((gateway.accounts.reserve_aside(key, need).boxed().await?, None)));
            }
            let (reservation, allowance) = gateway.accounts.reserve(key, need).boxed().await?;
            Ok::<_, Denial>(Some((reservation, Some(allowance))))
        };
        let (reserved, pins) = tokio::join!(reserving, gateway.pins.find(conversation.as_ref(), &plan));
        wishes.hops.append(header::VIA, gateway.via.clone());
        wishes.name_conversation(caller, &plan);
        let (reservation, allowance) = reserved.map_err(|denial| Refused::from(denial).noted(&mut record))?.unzip();
        record.trail.reservation = reservation;
        (record.allowance, record.conversation) = (allowance.flatten(), conversation);
        guard_stored_ids(&mut record, &inbound).await.map_err(|error| record.refused(error))?;
        Ok(Self { record, inbound, plan, wishes, pins })
    }

    /// The request's bytes are freed when this ends.
    async fn walk(mut self) -> Walked {
        if let Some(answer) = self.cached() {
            return (self.record, Ok(answer));
        }
        let Self { mut record, mut inbound, mut plan, wishes, pins } = self;
        // Only now, since the cache knows a question by the plan as it is written.
        if let Some(conversation) = record.conversation.as_ref().filter(|_| plan.is_weighted()) {
            plan.spread(conversation.seed(), &pins);
            plan.targets.truncate(if wishes.no_fallback { 1 } else { usize::MAX });
        }
        let Record { admitted, trail, .. } = &mut *record;
        trail.origin = Some(wishes.origin(&admitted.caller));
        let snapshot = &admitted.runtime.snapshot;
        let outcome = if inbound.api() == Api::CountTokens {
            count_tokens::count(admitted, plan, &inbound, &wishes.hops, trail).boxed().await
        } else {
            let may_shorten = shorten::may_help(&plan, &wishes, inbound.api());
            let shortened = match may_shorten {
                true => shorten::anticipate(admitted, &plan, &wishes, &mut inbound, trail).boxed().await,
                false => None,
            };
            let described =
                vision::may_be_needed(snapshot, &plan).then(|| vision::described(admitted, &wishes, &inbound));
            let (policy, headers) = (&snapshot.policy, &wishes.hops);
            let journey = Journey { policy, plan: &plan, inbound: &inbound, headers, pins: &pins, described };
            let mut outcome = match admitted.gateway.walker.walk(journey, trail).await {
                Err(exhausted) if may_shorten && exhausted.error.is_overflow() => {
                    shorten::retry(&mut record, (&plan, &wishes, &pins), &mut inbound, exhausted).boxed().await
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
        let Admitted { runtime, caller, .. } = &self.record.admitted;
        let cache = runtime
            .cache
            .as_ref()
            .filter(|_| !self.wishes.no_store && !matches!(self.inbound.api(), Api::CountTokens | Api::Media(_)))?;
        let keeping = cache.open(caller.owner(), &self.inbound, &self.plan);
        let kept = keeping.find().filter(|_| !self.wishes.no_cache);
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
    let Admitted { gateway, caller, .. } = &record.admitted;
    if caller.key().is_some() || gateway.needs_key() {
        record.trail.on_stored = Some(gateway.stored_ids.recorder(caller));
    }
    let named = caller.key().map(|_| inbound.stored_ids()).unwrap_or_default();
    if named.is_empty() { Ok(()) } else { gateway.stored_ids.check(caller, named).boxed().await }
}

/// Hooks see only requests that could be served, and what they leave is resolved and checked again.
async fn plan_with_hooks(record: &mut Record, inbound: Inbound, wishes: &Wishes) -> Result<(Inbound, Plan), Refused> {
    let admitted = &record.admitted;
    let first_plan = plan(admitted, &inbound, wishes).await?;
    if !hooks::observer::apply_to(admitted, wishes, inbound.api()) {
        return Ok((inbound, first_plan));
    }
    if let Some(key) = admitted.caller.key().filter(|_| inbound.api() != Api::CountTokens) {
        admitted.gateway.accounts.peek(key, authorize::no_need(admitted)).boxed().await?;
    }
    let model = first_plan.targets.first().map(|target| target.model.clone()).unwrap_or_default();
    let (inbound, watcher) =
        hooks::observer::before_walk(admitted, wishes.origin(&admitted.caller), inbound, model).boxed().await?;
    let plan = plan(admitted, &inbound, wishes).await?;
    watcher.into_iter().for_each(|watcher| record.watched_by(watcher));
    Ok((inbound, plan))
}

async fn plan(admitted: &Admitted, inbound: &Inbound, wishes: &Wishes) -> Result<Plan, ApiError> {
    let ask = Ask {
        provider: wishes.provider.as_deref(),
        task: wishes.task.as_deref(),
        surface: wishes.surface.as_deref(),
        no_fallback: wishes.no_fallback,
        ..Ask::of(inbound)
    };
    let mut plan = admitted.runtime.snapshot.plan(&ask).await?;
    plan.timeout = wishes.timeout.or(plan.timeout);
    if let Some(key) = admitted.caller.key() {
        if wishes.is_callers_own() {
            authorize::bar_forbidden(&admitted.runtime, key, &ask, &mut plan).boxed().await?;
        }
        authorize::bar_unpriced(key, inbound, &mut plan)?;
    }
    let inner = inbound.inner_models();
    if !inner.is_empty() {
        authorize::check_inner_models(admitted, inbound.api(), &inner, &mut plan).boxed().await?;
    }
    Ok(plan)
}
