//! An earlier answer, in the form that a new request asks for.

use bytes::Bytes;

use crate::{
    client_api::{Api, chat, messages, responses},
    memory::Issuer,
    request::Inbound,
    stream::PassthroughRelay,
};

/// The relays already reshape the replies of providers that ignore `stream`, and an earlier answer is just that.
pub(crate) fn replay(inbound: &Inbound, answer: &[u8]) -> Option<Bytes> {
    let (api, streams, issuer) = (inbound.api(), inbound.streams(), Issuer::anonymous());
    let mut relay = match api {
        Api::Embeddings | Api::CountTokens => return Some(Bytes::copy_from_slice(answer)),
        Api::Media(_) => return None,
        Api::Chat | Api::Completions => {
            let wants_usage = chat::wants_usage(inbound.root());
            PassthroughRelay::boxed(chat::ForwardedReply::new(
                chat::Choices::new(api, issuer),
                streams,
                wants_usage,
                !wants_usage,
            ))
        }
        Api::Messages => PassthroughRelay::boxed(messages::ForwardedReply::new(issuer, streams)),
        Api::Responses => PassthroughRelay::boxed(responses::ForwardedReply::new(issuer, streams)),
    };
    let mut out = Vec::with_capacity(answer.len());
    relay.push(answer, &mut out).and_then(|()| relay.finish(&mut out)).ok()?;
    Some(out.into())
}
