//! The chat completions dialect, with the completions and embeddings endpoints beside it.

mod choices;
mod forward;
mod join;
mod relay;
mod request;
mod reshape;
mod write;

pub(crate) use self::{
    choices::Choices,
    forward::forward,
    join::Joiner,
    relay::ForwardedReply,
    request::{read_request, read_thinking, untranslatable, wants_usage},
    write::Write,
};
pub(crate) use crate::dialect::chat::NAME;
