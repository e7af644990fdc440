//! Reading and editing a conversation.

pub(crate) mod continuation;
pub(crate) mod conversation;
pub(crate) mod images;
pub(crate) mod segments;
