//! A request for a provider of another dialect: read into the model, fitted, and encoded afresh.

use http::{HeaderValue, header::CONTENT_TYPE};
use serde_json::Value;

use super::{Prepared, Reader, embeddings, extra_body, reader::ReplyKind};
use crate::{
    classify::OptionalParts,
    client_api::{Api, chat, messages, responses},
    dialect::{Encoded, Target},
    error::Failure,
    model::{Changes, estimate},
    request::Inbound,
    translate::{
        fit::{self, Fitter},
        reply::Context,
    },
    wire::json::{Out, Text},
};

pub(crate) fn translate(inbound: &Inbound, target: &Target<'_>, mut changes: Changes) -> Result<Prepared, Failure> {
    let (api, root, dialect) = (inbound.api(), inbound.root(), target.dialect);
    let mut request = match api {
        Api::Chat => chat::read_request(root, target, &mut changes)?,
        Api::Responses => responses::read_request(root, &mut changes)?,
        Api::Messages if target.family().makes_images => {
            let why = "answers with images, which Messages has no form for; use chat completions or Responses";
            return Err(Failure::unsupported(format!("{} {why}", target.model)));
        }
        Api::Messages | Api::CountTokens => messages::read_request(root, &mut changes),
        Api::Completions | Api::Media(_) => {
            return Err(Failure::unsupported(format!("{} does not serve the {} API", target.provider, api.name())));
        }
        Api::Embeddings => {
            let (request, shape) = embeddings::read_request(root, target, &mut changes)?;
            let encoded = dialect.encode_embeddings(&request, target, &mut changes)?;
            return Ok(finish(inbound, target, encoded, changes, ReplyKind::Vectors(shape)));
        }
    };
    inbound.reject_provider_state()?;
    request.stream = inbound.streams() || target.quirks.stream_only;
    extra_body::add_settings(&mut request.settings, target);
    let (issuer, rules, same_dialect) = (target.issuer(), dialect.rules(target), dialect.name() == api.api_mode());
    let (names, position) =
        Fitter { target, rules, issuer: &issuer, same_dialect, changes: &mut changes }.fit(&mut request)?;
    // A Messages client that sends no markers has chosen not to cache.
    if rules.cache_markers && !api.is_messages() {
        fit::place_cache_markers(&mut request, target, estimate::prompt_tokens(root), &mut changes);
    }

    if api == Api::CountTokens {
        let encoded = dialect.encode_count(&request, target, &mut changes)?;
        return Ok(finish(inbound, target, encoded, changes, ReplyKind::Count { translated: true }));
    }
    let encoded = dialect.encode(&request, target, &mut changes)?;
    request.settings.left().for_each(|setting| changes.dropped(setting));
    if api.is_messages() && inbound.headers.contains_key(messages::BETA) {
        changes.dropped(messages::BETA);
    }
    let context = Context {
        model: Text::plain(target.model).into_owned(),
        names,
        position,
        wants_usage: chat::wants_usage(root),
        // Only this dialect has no way to leave usage out.
        estimated_input: if api.is_messages() { estimate::prompt_tokens(root) } else { 0 },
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
    let Encoded { path, mut headers, body } = encoded;
    let mut body = body;
    for field in target.quirks.dropped_fields(target.model) {
        if body.field(field).is_some_and(|value| !std::mem::take(value).is_absent()) {
            changes.dropped(field);
        }
    }
    for (field, value) in extra_body::fields(inbound, target, true, &mut changes) {
        fill(&mut body, field, value);
    }
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let reader = Reader {
        api: inbound.api(),
        streams: inbound.streams(),
        dialect: target.dialect.clone(),
        issuer: target.issuer(),
        optional: if target.cautious { OptionalParts::default() } else { OptionalParts::TRANSLATED },
        altered: true,
        reply_kind,
    };
    Prepared {
        method: http::Method::POST,
        path,
        headers,
        body: body.to_vec().into(),
        changes: changes.into_tokens(),
        reader,
        batches: Vec::new(),
    }
}

/// Adds an operator's field where the request has none, also inside objects.
fn fill<'a>(object: &mut Out<'a>, key: &'a str, extra: &'a Value) {
    match (object.field(key), extra) {
        (Some(field @ Out::Absent), _) => *field = extra.into(),
        (Some(field), Value::Object(extras)) => extras.iter().for_each(|(key, extra)| fill(field, key, extra)),
        _ => {}
    }
}
