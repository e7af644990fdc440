//! Puts a conversation and its answer on the request's span, if OpenTelemetry's variable asks for that.

use bytes::Bytes;
use waypost_providers::{ApiError, Inbound, answer_as_chat};

use super::call::ModelCall;
use super::filters::{AnswerCopy, ResponseFilter};
use crate::accounting::record::Record;
use crate::telemetry::{messages, traces::Span};

const MAX_ANSWER_BYTES: usize = 4 << 20;

pub(super) fn capture(call: &mut ModelCall, inbound: &Inbound) {
    let gateway = &call.context.gateway;
    let is_wanted =
        |span: &&Span| gateway.telemetry.captures_content && inbound.api().is_conversation() && span.is_recording();
    let Some(span) = call.span.as_ref().filter(is_wanted) else { return };
    let input = inbound.as_chat(gateway.failover.memory()).and_then(|chat| messages::input(&chat));
    input.into_iter().for_each(|input| span.set("gen_ai.input.messages", input));
    call.filters.add(AnswerCapture { span: span.clone(), copy: AnswerCopy::new(&call.context, MAX_ANSWER_BYTES) });
}

struct AnswerCapture {
    span: Span,
    copy: AnswerCopy,
}

impl ResponseFilter for AnswerCapture {
    fn filter(&mut self, bytes: Bytes, _: bool, _: &Record) -> Result<Bytes, ApiError> {
        self.copy.push(&bytes);
        Ok(bytes)
    }

    fn finish(self: Box<Self>, record: &Record) {
        let chat = self.copy.bytes.as_ref().and_then(|answer| answer_as_chat(record.api, answer));
        if let Some(output) = chat.and_then(|chat| messages::output(&chat)) {
            self.span.set("gen_ai.output.messages", output);
        }
    }
}
