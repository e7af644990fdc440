//! Builds a request for a provider of another dialect: reads it into the shared model, fits it, and encodes it.

use serde_json::Value;

use super::embeddings::VectorFormat;
use super::{Prepared, ReplyReader, extra_body, reader::ReplyKind};
use crate::classify::OptionalParts;
use crate::client_api::Operation;
use crate::dialect::{Encoded, Target};
use crate::error::{Failure, Result};
use crate::model::{Changes, ThinkingDisplay};
use crate::request::Inbound;
use crate::translate::fit::{self, Fitter};
use crate::translate::reply::ReplyMeta;
use crate::wire::json::{Out, Text};

pub(crate) fn translate(inbound: &Inbound, target: &Target<'_>, mut changes: Changes) -> Result<Prepared> {
    let (api, root, dialect) = (inbound.api(), inbound.root(), target.dialect);
    let (client, info) = (inbound.client_api(), inbound.client_api().info());
    let mut request = match info.operation {
        Operation::Conversation | Operation::CountTokens => client.read_request(root, target, &mut changes)?,
        Operation::Completion | Operation::Compaction | Operation::Media => {
            return Err(Failure::unsupported(format!("{} does not serve the {} API", target.provider, api.name())));
        }
        Operation::Embeddings => {
            let request = client.read_embeddings(root, target, &mut changes)?;
            let encoded = dialect.encode_embeddings(&request, target)?;
            let translated = Some((target.model.into(), request.inputs.len()));
            let format = VectorFormat { translated, ..VectorFormat::forwarded(root) };
            return Ok(finish(inbound, target, encoded, changes, ReplyKind::Vectors(format)));
        }
    };
    inbound.reject_provider_state()?;
    request.stream = inbound.streams() || target.quirks.stream_only;
    extra_body::add_settings(&mut request.settings, target);
    let (issuer, rules, same_dialect) = (target.issuer(), dialect.rules(target), dialect.name() == api.api_mode());
    let (names, position) =
        Fitter { target, rules, issuer: &issuer, same_dialect, changes: &mut changes }.fit(&mut request)?;
    if rules.cache_markers && !info.has_cache_markers {
        fit::place_cache_markers(&mut request, target, || inbound.estimate_tokens(), &mut changes);
    }

    if info.operation == Operation::CountTokens {
        let encoded = dialect.encode_count(&request, target, &mut changes)?;
        return Ok(finish(inbound, target, encoded, changes, ReplyKind::Count { translated: true }));
    }
    let encoded = dialect.encode(&request, target, &mut changes)?;
    request.settings.left().for_each(|setting| changes.dropped(setting));
    if let Some(header) = info.beta_header.filter(|header| inbound.headers.contains_key(*header)) {
        changes.dropped(header);
    }
    let context = ReplyMeta {
        model: Text::plain(target.model).into_owned(),
        names,
        streams: inbound.streams(),
        position,
        wants_usage: client.wants_usage(root),
        hides_reasoning: request.display == ThinkingDisplay::Hidden,
        echo: client.echo(root),
        estimated_input: if info.requires_usage { inbound.estimate_tokens() } else { 0 },
    };
    Ok(finish(inbound, target, encoded, changes, ReplyKind::Translated(Box::new(context))))
}

fn finish(
    inbound: &Inbound,
    target: &Target<'_>,
    encoded: Encoded<'_>,
    mut changes: Changes,
    reply_kind: ReplyKind,
) -> Prepared {
    let Encoded { path, headers, mut body } = encoded;
    for field in target.quirks.dropped_fields(target.model) {
        if body.field(field).is_some_and(|value| !std::mem::take(value).is_absent()) {
            changes.dropped(field);
        }
    }
    for (field, value) in extra_body::fields(inbound, target, true, &mut changes) {
        fill(&mut body, field, value);
    }
    let optional = if target.plain_history { OptionalParts::default() } else { OptionalParts::TRANSLATED };
    let reader = ReplyReader { optional, altered: true, ..ReplyReader::new(inbound, target, reply_kind) };
    Prepared::post_json(path, headers, body.to_vec().into(), changes, reader)
}

/// Adds an `extra_body` field unless the request sets it. Objects are merged recursively.
fn fill<'a>(object: &mut Out<'a>, key: &'a str, extra: &'a Value) {
    match (object.field(key), extra) {
        (Some(field @ Out::Absent), _) => *field = extra.into(),
        (Some(field), Value::Object(extras)) => extras.iter().for_each(|(key, extra)| fill(field, key, extra)),
        _ => {}
    }
}
