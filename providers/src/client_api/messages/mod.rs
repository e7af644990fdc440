//! The Messages dialect.

mod forward;
mod history;
mod join;
mod relay;
mod request;
mod reshape;
mod write;

use http::HeaderName;

pub(crate) use self::{
    forward::forward,
    join::Joiner,
    relay::ForwardedReply,
    request::{read_display, read_request, read_source, read_thinking},
    write::Write,
};
pub(crate) use crate::dialect::messages::NAME;
use crate::wire::{json::Out, sse};

pub(crate) const BETA: HeaderName = HeaderName::from_static("anthropic-beta");

fn write_event(kind: &str, fields: Out<'_>, out: &mut Vec<u8>) {
    sse::write(kind, &fields.typed(kind), out);
}
