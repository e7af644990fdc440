//! The Responses dialect.

mod forward;
mod head;
mod items;
mod join;
mod relay;
mod request;
mod write;

pub(crate) use self::{
    forward::{forward, has_special_tools},
    head::write_error_event,
    join::Joiner,
    relay::ForwardedReply,
    request::{read_request, read_thinking},
    write::Write,
};
pub(crate) use crate::dialect::responses::NAME;
use crate::error::Failure;

fn missing_state(what: &str) -> Failure {
    Failure::unsupported(format!(
        "`{what}` relies on state that this provider and credential don't hold; send the whole history in `input`"
    ))
}
