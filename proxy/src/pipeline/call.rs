//! One model call, from its first byte to its ledger entry.
//!
//! Dropping a call settles its reservation and reports its record. So a cancelled request is accounted for like any
//! other, and no code path can leak a reservation.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::HeaderMap;
use opentelemetry::trace::SpanKind;
use tokio::{sync::oneshot, time::Instant};
use waypost_auth::{Account, RateLimits};
use waypost_providers::{Api, ApiError, Inbound, Operation};
use waypost_registry::{Key, store::Entry};
use waypost_routing::{Plan, RequestSize};

use super::context::{RequestContext, RequestOptions};
use super::{attribution, callbacks::Callbacks, error::CallError, filters::Filters, passthrough::Passthrough};
use crate::accounting::bill::Bill;
use crate::accounting::record::{Outcome, Record};
use crate::telemetry::{alerts, request_log, traces::Span};

pub(crate) struct ModelCall {
    pub(crate) context: Arc<RequestContext>,
    pub(super) record: Record,
    pub(super) filters: Filters,
    pub(super) callbacks: Option<Arc<Callbacks>>,
    /// The key's rate limits, for the response's headers.
    pub(super) rate_limits: Option<RateLimits>,
    pub(super) is_settled: bool,
    /// Signalled when every stage has let the request through, just before it is sent.
    pub(crate) admitted: Option<oneshot::Sender<()>>,
    is_discarded: bool,
    pub(super) span: Option<Span>,
}

impl ModelCall {
    /// Create it before reading the body, so that a refused or abandoned upload is recorded too.
    pub(crate) fn new(api: Api, context: Arc<RequestContext>) -> Box<Self> {
        context.gateway.telemetry.metrics.in_flight.add(1);
        Box::new(Self {
            record: Record::new(api, context.id.clone(), context.caller.clone()),
            context,
            filters: Filters::default(),
            callbacks: None,
            rate_limits: None,
            is_settled: false,
            admitted: None,
            is_discarded: false,
            span: None,
        })
    }

    pub(crate) fn read_options(&mut self, headers: &HeaderMap) -> Result<&mut RequestOptions, ApiError> {
        let passthrough = Passthrough::read(&self.context, headers);
        let options = &mut Arc::make_mut(&mut self.context).options;
        *options = RequestOptions { passthrough, ..RequestOptions::read(headers)? };
        Ok(options)
    }

    /// Ends a call that is rejected before any target is tried.
    pub(crate) fn refuse(mut self: Box<Self>, refusal: impl Into<CallError>) -> CallError {
        let (record, refusal) = (&mut self.record, refusal.into());
        (record.outcome, record.status) = (Outcome::Refused, Some(refusal.error.status));
        record.error_code = Some(refusal.error.code);
        refusal
    }

    /// Drops the call without a record, for a request that becomes several calls with a record each.
    pub(crate) fn discard(mut self: Box<Self>) -> RequestContext {
        self.is_discarded = true;
        RequestContext::clone(&self.context)
    }

    /// Takes the end user from the body, unless a header or sign-on has named one.
    pub(super) fn read_user(&mut self, inbound: &Inbound) {
        if self.context.user().is_none()
            && let Some(user) = attribution::user_in_body(inbound)
        {
            Arc::make_mut(&mut self.context).options.attribution.user = Some(user);
        }
    }

    /// Marks the body as read, and opens the span that hooks and side calls are traced under.
    pub(super) fn start(&mut self) {
        self.record.read_at = Instant::now();
        let (mut trace, traces) = (self.context.options.trace.clone(), &self.context.gateway.telemetry.traces);
        let describe = || (format!("waypost {}", self.record.api.name()), Vec::new());
        self.span = traces.start(&mut trace, SpanKind::Server, self.record.started, describe);
        if self.span.is_some() {
            Arc::make_mut(&mut self.context).options.trace = trace;
        }
    }

    pub(super) fn record_request(&mut self, inbound: &Inbound, plan: &Plan) {
        let record = &mut self.record;
        (record.streams, record.source, record.task) = (inbound.streams(), Some(plan.source), plan.task.clone());
        record.route = plan.route.name.clone();
        record.prompt = self.context.runtime.settings.ledger.prompts.then(|| inbound.bytes().clone());
    }

    /// Sets the size from which the cost of an attempt is estimated.
    pub(super) fn measure(&mut self, inbound: &Inbound) {
        self.record.log.size = RequestSize::of(inbound);
        self.record.log.size.is_budgeted = self.context.caller.key().is_some_and(Key::has_budget);
    }

    pub(super) fn set_callbacks(&mut self, callbacks: Callbacks) {
        self.record.log.callbacks = Some(self.callbacks.insert(Arc::new(callbacks)).clone());
    }

    /// Bills the call and releases its reservations.
    ///
    /// If it cost more than its budget lease covered, this returns the write that corrects the lease. Await that before
    /// the client gets the end of the answer, so that a crash can't lose the cost.
    pub(super) fn settle(&mut self, outcome: Outcome) -> Option<BoxFuture<'static, ()>> {
        (self.record.outcome, self.is_settled) = (outcome, true);
        self.record.log.close();
        self.record.bill = Bill::of(&self.record);
        let lease_write = self.callbacks.as_ref().and_then(|it| it.budget.settle(self.record.bill.usage.total()));
        self.filters.finish(&self.record);
        lease_write
    }

    fn report(&self) {
        let (RequestContext { gateway, runtime, options, .. }, record) = (&*self.context, &self.record);
        gateway.telemetry.metrics.count(record, &runtime.snapshot);
        if let Some(span) = &self.span {
            span.attribute_to(self.context.user(), options.session.as_ref(), options.attribution.tags.as_deref());
            gateway.telemetry.traces.finish(span, record);
        }
        request_log::write(record);
        alerts::after_request(record, &runtime.registries);
        let is_free = record.api.operation() == Operation::CountTokens;
        let Some(ledger) = gateway.ledger.as_ref().filter(|_| !is_free) else { return };
        let accounts = record.caller.key().map(|key| Account::shared_by(key, self.context.budgeted_user()));
        let entry = Entry {
            user: self.context.user().cloned().unwrap_or_default(),
            tags: options.attribution.tags.clone().unwrap_or_default(),
            accounts: accounts.into_iter().flatten().map(|account| account.name).collect(),
            surface: options.surface.as_ref().map(|name| ledger.surfaces.label(name, true)).unwrap_or_default(),
            plugin: options.plugin.clone().unwrap_or_default(),
            purpose: format!("{:.200}", options.purpose),
            ..ledger.entry(record, &runtime.snapshot)
        };
        if !ledger.add(entry) {
            gateway.telemetry.metrics.ledger_lost.add(1);
        }
    }
}

impl Drop for ModelCall {
    fn drop(&mut self) {
        self.context.gateway.telemetry.metrics.in_flight.add(-1);
        if !self.is_settled {
            self.settle(self.record.outcome);
        }
        if !self.is_discarded {
            self.report();
        }
    }
}
