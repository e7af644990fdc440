//! Spans in OpenTelemetry's GenAI conventions. They hold prompts and answers only if the operator asks.

use std::{collections::HashMap, sync::Arc, time::SystemTime};

use opentelemetry::trace::{SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Array, Context, KeyValue, Value, propagation::TextMapPropagator};
use opentelemetry_sdk::{propagation::TraceContextPropagator, trace::SdkTracer};
use tokio::time::Instant;
use waypost_providers::{Api, Operation};

use crate::accounting::record::{Outcome, Record};

const TRACEPARENT: &str = "traceparent";

/// The tracer is `None` if traces are not exported, and then no span is created.
pub(crate) struct Traces(pub(crate) Option<SdkTracer>);

/// A span that ends when its last clone is dropped.
#[derive(Clone)]
pub(crate) struct Span(Context);

impl Traces {
    /// Starts a child of the `traceparent` in `parent`, and replaces that with its own, so that later spans nest in it.
    pub(crate) fn start(
        &self,
        parent: &mut Option<Arc<str>>,
        kind: SpanKind,
        began: Instant,
        describe: impl FnOnce() -> (String, Vec<KeyValue>),
    ) -> Option<Span> {
        let (tracer, propagator) = (self.0.as_ref()?, TraceContextPropagator::new());
        let mut carrier: HashMap<_, _> = parent.iter().map(|it| (TRACEPARENT.to_owned(), it.to_string())).collect();
        let (above, (name, attributes)) = (propagator.extract(&carrier), describe());
        let span =
            tracer.span_builder(name).with_kind(kind).with_start_time(clock_time(began)).with_attributes(attributes);
        let context = above.with_span(span.start_with_context(tracer, &above));
        propagator.inject_context(&context, &mut carrier);
        *parent = carrier.remove(TRACEPARENT).map(Arc::from);
        Some(Span(context))
    }

    /// Adds a child span for each attempt, and sets the request's outcome on `span`.
    pub(crate) fn finish(&self, Span(context): &Span, record: &Record) {
        let Some(tracer) = self.0.as_ref().filter(|_| context.span().is_recording()) else { return };
        let operation = operation(record.api);
        let count = |name, tokens: u64| KeyValue::new(name, i64::try_from(tokens).unwrap_or(i64::MAX));
        for attempt in record.log.attempts() {
            let target = &attempt.target;
            if !attempt.was_called() {
                let why = vec![
                    KeyValue::new("waypost.target", target.to_string()),
                    KeyValue::new("waypost.reason", attempt.outcome()),
                ];
                context.span().add_event_with_timestamp("waypost.skipped", clock_time(attempt.started), why);
                continue;
            }
            let span = tracer.span_builder(format!("{operation} {}", target.model)).with_kind(SpanKind::Client);
            let span = span.with_start_time(clock_time(attempt.started)).start_with_context(tracer, context);
            let call = Span(context.with_span(span));
            call.0.span().set_attributes([
                KeyValue::new("gen_ai.operation.name", operation),
                KeyValue::new("gen_ai.provider.name", target.provider.id.clone()),
                KeyValue::new("gen_ai.request.model", target.model.clone()),
            ]);
            let request_id = attempt.request_id.as_deref().map(str::to_owned);
            call.0.span().set_attributes(request_id.map(|id| KeyValue::new("waypost.provider_request_id", id)));
            if let Some(usage) = record.cost_of(attempt).map(|used| used.usage) {
                call.0.span().set_attributes([
                    count("gen_ai.usage.input_tokens", usage.prompt()),
                    count("gen_ai.usage.output_tokens", usage.output),
                    count("gen_ai.usage.cache_read.input_tokens", usage.cache_read),
                    count("gen_ai.usage.cache_creation.input_tokens", usage.cache_write),
                ]);
            }
            let Some(failure) = &attempt.failure else { continue };
            call.fail(Some(attempt.outcome()));
            call.0
                .span()
                .set_attributes(failure.status.map(|it| count("http.response.status_code", it.as_u16().into())));
            call.0.span().end_with_timestamp(clock_time(attempt.started + attempt.elapsed.unwrap_or_default()));
        }

        let span = context.span();
        for attempt in record.log.resumes() {
            let by = vec![KeyValue::new("waypost.target", attempt.target.to_string())];
            span.add_event_with_timestamp("waypost.resumed", clock_time(attempt.started), by);
        }
        span.set_attributes([
            KeyValue::new("waypost.outcome", record.outcome.name()),
            KeyValue::new("waypost.key", record.caller.name().to_owned()),
            KeyValue::new("waypost.request_id", record.id.to_str().unwrap_or_default().to_owned()),
            count("waypost.attempts", record.log.calls() as u64),
        ]);
        span.set_attributes(record.target().map(|target| KeyValue::new("waypost.target", target.to_string())));
        span.set_attributes(record.caller.team().map(|team| KeyValue::new("waypost.team", team.name.clone())));
        span.set_attributes(record.route.clone().map(|route| KeyValue::new("waypost.route", route)));
        span.set_attributes(record.task.clone().map(|task| KeyValue::new("waypost.task", task)));
        span.set_attributes(record.bill.cost.map(|cost| KeyValue::new("waypost.cost_usd", cost.usd())));
        span.set_attributes(record.status.map(|status| count("http.response.status_code", status.as_u16().into())));
        if matches!(record.outcome, Outcome::Failed | Outcome::Broken) {
            span.set_status(Status::error(record.outcome.name()));
        }
    }
}

impl Span {
    pub(crate) fn is_recording(&self) -> bool {
        self.0.span().is_recording()
    }

    pub(crate) fn set(&self, name: &'static str, value: impl Into<Value>) {
        self.0.span().set_attribute(KeyValue::new(name, value));
    }

    pub(crate) fn attribute_to(&self, user: Option<&Arc<str>>, session: Option<&Arc<str>>, tags: Option<&str>) {
        for (name, value) in [("user.id", user), ("session.id", session), ("gen_ai.conversation.id", session)] {
            value.into_iter().for_each(|value| self.set(name, value.clone()));
        }
        if let Some(tags) = tags.filter(|tags| !tags.is_empty()) {
            self.set(
                "waypost.tags",
                Value::Array(Array::String(tags.split(',').map(|tag| tag.to_owned().into()).collect())),
            );
        }
    }

    pub(crate) fn fail(&self, kind: Option<&'static str>) {
        if let Some(kind) = kind {
            self.0.span().set_attribute(KeyValue::new("error.type", kind));
            self.0.span().set_status(Status::error(kind));
        }
    }
}

pub(super) fn operation(api: Api) -> &'static str {
    match api.operation() {
        Operation::Conversation => "chat",
        Operation::Completion => "text_completion",
        Operation::Embeddings | Operation::CountTokens | Operation::Compaction | Operation::Media => api.name(),
    }
}

fn clock_time(moment: Instant) -> SystemTime {
    SystemTime::now() - moment.elapsed()
}
