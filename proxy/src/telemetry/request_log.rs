//! The one log line of each model call.

use waypost_routing::Source;

use crate::accounting::record::{Record, millis};

pub(crate) fn write(record: &Record) {
    let usage = Some(record.bill.usage).filter(|usage| usage.total() > 0);
    tracing::info!(
        id = record.id.to_str().ok(),
        api = record.api.name(),
        caller = record.caller.name(),
        outcome = record.outcome.name(),
        status = record.status.map(|status| status.as_u16()),
        stream = record.streams,
        task = record.task.as_deref(),
        source = record.source.map(Source::name),
        ms = millis(record.started.elapsed()),
        input_tokens = usage.map(|usage| usage.prompt()),
        output_tokens = usage.map(|usage| usage.output),
        estimated = record.bill.estimated.then_some(true),
        cost_usd = record.bill.cost.filter(|cost| cost.0 > 0).map(|cost| cost.usd()),
        provider_request_id = record.provider_request_id(),
        changed = record.changed(),
        error = record.error_code,
        // A provider's error may quote the prompt, so it is logged only if prompts are kept.
        attempts = if record.prompt.is_some() { record.log.to_string() } else { format!("{:#}", record.log) },
        "request"
    );
}
