//! Reads the reply to one attempt.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};

use super::{buffered::BufferedRelay, embeddings};
use crate::{
    classify::{self, OptionalParts},
    client_api::{Api, chat, messages, responses},
    dialect::Dialect,
    error::{Failure, FailureKind, RefusalCause},
    media,
    memory::Issuer,
    model::Usage,
    stream::{CheckedRelay, PassthroughRelay, Relay},
    translate::reply::{Context, Translated, Writer},
    wire::json::{Index, object},
};

const MAX_ERROR_BYTES: usize = 1 << 20;

/// What must be known of a request to read its reply. It does not hold the request's body.
pub struct Reader {
    pub(crate) api: Api,
    pub(crate) streams: bool,
    pub(crate) dialect: Arc<dyn Dialect>,
    pub(crate) issuer: Issuer,
    pub(crate) optional: OptionalParts,
    /// Whether the request was translated, or its meaning changed.
    pub(crate) altered: bool,
    pub(crate) reply_kind: ReplyKind,
}

pub(crate) enum ReplyKind {
    Chat { wants_usage: bool },
    Messages,
    Responses,
    Translated(Box<Context>),
    Vectors(embeddings::VectorFormat),
    Count { translated: bool },
    Media(Box<media::ExpectedReply>),
}

impl Reader {
    /// Classifies any reply that is not a 2xx.
    pub fn failure(&self, status: StatusCode, headers: &HeaderMap, body: Bytes) -> Failure {
        let text = String::from_utf8_lossy(&body[..body.len().min(MAX_ERROR_BYTES)]);
        let mut failure = classify::refusal_of(self.optional, status, headers, &text);
        failure.kind = self.dialect.failure_kind(status, headers, &text).unwrap_or(failure.kind);
        if failure.kind == FailureKind::Invalid && self.altered {
            failure.kind = FailureKind::Mistranslated;
        }
        // A server with no way to count, or to draw, is not unwell, and does not lack the model.
        let lacks_route = matches!(status.as_u16(), 404 | 405 | 501) && !failure.message.contains("model");
        match self.api {
            // The job is gone or not ready, and the model is none the worse.
            Api::Media(media) if media.is_follow_up() && status == StatusCode::NOT_FOUND => {
                failure.kind = FailureKind::Invalid;
                failure.refusal.get_or_insert_default().cause = RefusalCause::MissingState;
            }
            Api::CountTokens | Api::Media(_) if lacks_route => failure.kind = FailureKind::Unsupported,
            _ => {}
        }
        failure.native_body = self.is_native_error(&text).then(|| body.clone());
        failure
    }

    /// Relays any 2xx. The body itself says whether it is a stream.
    pub fn relay(self, headers: &HeaderMap) -> Box<dyn Relay> {
        let Self { api, streams, dialect, issuer, optional, reply_kind, .. } = self;
        match reply_kind {
            ReplyKind::Chat { wants_usage } => {
                let choices = chat::Choices::new(api, issuer);
                PassthroughRelay::boxed(chat::ForwardedReply::new(choices, streams, wants_usage, optional.usage_option))
            }
            ReplyKind::Messages => PassthroughRelay::boxed(messages::ForwardedReply::new(issuer, streams)),
            ReplyKind::Responses => PassthroughRelay::boxed(responses::ForwardedReply::new(issuer, streams)),
            ReplyKind::Translated(context) => {
                CheckedRelay::boxed(Translated::new(dialect.decoder(headers), writer(api), *context, issuer, streams))
            }
            ReplyKind::Vectors(shape) => {
                let shape = shape.with_headers(&*dialect, headers);
                CheckedRelay::boxed(BufferedRelay::new(api, move |body, out| shape.write(&*dialect, body, out)))
            }
            ReplyKind::Media(expected) => expected.relay(headers),
            ReplyKind::Count { translated } => CheckedRelay::boxed(BufferedRelay::new(api, move |body, out| {
                write_count(translated.then_some(&*dialect), body, out)
            })),
        }
    }

    fn is_native_error(&self, body: &str) -> bool {
        let same_family = (self.dialect.name() == Api::Messages.api_mode()) == self.api.is_messages();
        same_family
            && Index::default().read(body).is_ok_and(|body| {
                let error = body.get("error");
                // Servers of the client's own dialect may leave the type out.
                let is_openai = [chat::NAME, responses::NAME].contains(&self.dialect.name());
                error.get("message").is_string()
                    && (error.get("type").is_string() || is_openai)
                    && body.get("type").is("error") == self.api.is_messages()
            })
    }
}

fn writer(api: Api) -> Box<dyn Writer> {
    match api {
        Api::Chat | Api::Completions | Api::Embeddings | Api::Media(_) => Box::<chat::Write>::default(),
        Api::Responses => Box::<responses::Write>::default(),
        Api::Messages | Api::CountTokens => Box::<messages::Write>::default(),
    }
}

/// Counting is free, so it has no usage.
fn write_count(foreign: Option<&dyn Dialect>, body: &str, out: &mut Vec<u8>) -> Result<Option<Usage>, Failure> {
    let mut index = Index::default();
    let reply = index.read(body).unwrap_or_default();
    match foreign.map(|dialect| dialect.read_count(reply)) {
        Some(Some(tokens)) => object! { "input_tokens": tokens }.write(out),
        None if reply.get("input_tokens").u64().is_some() => out.extend_from_slice(body.as_bytes()),
        _ => return Err(classify::no_answer(body)),
    }
    Ok(None)
}
