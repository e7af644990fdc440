//! Builds a request for a provider of the client's own dialect, by splicing edits into the client's bytes.

use super::reader::{ReplyKind, ReplyReader};
use super::{Prepared, embeddings::VectorFormat, extra_body};
use crate::client_api::{Operation, forward::Forward};
use crate::dialect::Target;
use crate::error::Result;
use crate::model::Changes;
use crate::request::Inbound;

pub(super) fn forward(inbound: &Inbound, target: &Target<'_>, changes: Changes) -> Result<Prepared> {
    let (client, root) = (inbound.client_api(), inbound.root());
    let (headers, streams, family, issuer) = (&inbound.headers, inbound.streams(), target.family(), target.issuer());
    let (edits, optional, dropped) = Default::default();
    let mut request = Forward { headers, streams, target, family, root, issuer, edits, changes, optional, dropped };
    if inbound.model() != Some(target.model) {
        request.edits.set(root, "model", target.model);
    }
    request.edits.remove(root, "models");
    let reasons = if family.is_known() { inbound.asks_for_reasoning() } else { None };
    target.dropped_fields(reasons).for_each(|field| request.drop_field(field));
    let (path, headers) = client.forward(&mut request)?;

    let Forward { mut edits, mut changes, optional, .. } = request;
    for (field, value) in extra_body::fields(inbound, target, false, &mut changes) {
        if !root.get(field).exists() && !edits.adds(root, field) {
            edits.set(root, field, value);
        }
    }
    let body = if edits.is_empty() { inbound.bytes().clone() } else { edits.apply(root).into() };
    let reply_kind = match inbound.api().operation() {
        Operation::Embeddings => ReplyKind::Vectors(VectorFormat::forwarded(root)),
        Operation::CountTokens => ReplyKind::Count { translated: false },
        _ => ReplyKind::Forwarded { wants_usage: client.wants_usage(root) },
    };
    let reader =
        ReplyReader { optional, altered: !changes.is_empty(), ..ReplyReader::new(inbound, target, reply_kind) };
    Ok(Prepared::post_json(path, headers, body, changes, reader))
}
