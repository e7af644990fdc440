//! Reads the reply to one attempt.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};

use super::embeddings::VectorFormat;
use crate::classify::{self, OptionalParts};
use crate::client_api::{Api, Operation, ReplyOptions};
use crate::dialect::{Dialect, Target};
use crate::error::{ApiError, Failure, FailureKind, RefusalCause, Result};
use crate::media::{Media, reply::ExpectedReply};
use crate::memory::Issuer;
use crate::model::Usage;
use crate::prepare::StopSequences;
use crate::request::Inbound;
use crate::stream::{CheckedRelay, Progress, Relay, framing::Body};
use crate::translate::reply::{ReplyMeta, Translated};
use crate::wire::json::{Index, Json};

const MAX_ERROR_BYTES: usize = 1 << 20;

/// Everything about a request that is needed to read its reply. It does not keep the request's body alive.
pub struct ReplyReader {
    pub(crate) api: Api,
    pub(crate) streams: bool,
    pub(crate) dialect: Arc<dyn Dialect>,
    pub(crate) issuer: Issuer,
    pub(crate) optional: OptionalParts,
    /// Whether the request was translated, or its meaning changed.
    pub(crate) altered: bool,
    /// Whether the request named the provider's own stored response, in place of a history that Waypost also has.
    pub(crate) continues_by_id: bool,
    pub(crate) reply_kind: ReplyKind,
    /// Set if the target was not sent all of the client's stop sequences.
    pub(crate) stops: Option<Box<StopSequences>>,
}

pub(crate) enum ReplyKind {
    Forwarded { wants_usage: bool },
    Translated(Box<ReplyMeta>),
    Vectors(VectorFormat),
    Count { translated: bool },
    Media(Box<ExpectedReply>),
}

impl ReplyReader {
    pub(super) fn new(inbound: &Inbound, target: &Target<'_>, reply_kind: ReplyKind) -> Self {
        let (api, streams, dialect) = (inbound.api(), inbound.streams(), target.dialect.clone());
        let (issuer, optional) = (target.issuer(), OptionalParts::default());
        Self {
            api,
            streams,
            dialect,
            issuer,
            optional,
            altered: false,
            continues_by_id: false,
            reply_kind,
            stops: None,
        }
    }

    /// Classifies any reply that is not a 2xx.
    pub fn failure(&self, status: StatusCode, headers: &HeaderMap, body: Bytes) -> Failure {
        let text = String::from_utf8_lossy(&body[..body.len().min(MAX_ERROR_BYTES)]);
        let mut failure = classify::refusal_of(self.optional, status, headers, &text);
        failure.kind = self.dialect.failure_kind(status, headers, &text).unwrap_or(failure.kind);
        if failure.kind == FailureKind::Invalid && self.altered {
            failure.kind = FailureKind::InvalidHere;
        }
        // A provider that lacks one of the optional endpoints is still healthy, and does not lack the model.
        let lacks_route = matches!(status.as_u16(), 404 | 405 | 501) && !failure.message.contains("model");
        let is_about_request = failure.kind.is_refusal() || status == StatusCode::NOT_FOUND;
        match self.api.operation() {
            // The job is gone or not ready, which says nothing about the model's health.
            _ if self.api.media().is_some_and(Media::is_follow_up) && status == StatusCode::NOT_FOUND => {
                failure.kind = FailureKind::Invalid;
                failure.refusal.get_or_insert_default().cause = RefusalCause::MissingState;
            }
            Operation::CountTokens | Operation::Compaction | Operation::Media if lacks_route => {
                failure.kind = FailureKind::Unsupported;
            }
            // Providers word the loss of a stored response in many ways, and the whole history can't have that fault.
            _ if self.continues_by_id && failure.cause() != RefusalCause::ContentPolicy && is_about_request => {
                failure.kind = FailureKind::InvalidHistory;
                failure.refusal.get_or_insert_default().cause = RefusalCause::Unknown;
            }
            _ => {}
        }
        let is_native = |body: Json<'_>| self.api.client_api().is_native_error(self.dialect.name(), body);
        failure.native_body = Index::default().read(&text).is_ok_and(is_native).then(|| body.clone());
        failure
    }

    /// Creates the relay for a 2xx reply. The relay detects from the body whether it is a stream.
    pub fn relay(self, headers: &HeaderMap) -> Box<dyn Relay> {
        let Self { api, streams, dialect, issuer, optional, reply_kind, stops, .. } = self;
        let relay = match reply_kind {
            ReplyKind::Forwarded { wants_usage } => api.client_api().relay(ReplyOptions {
                issuer,
                streams,
                wants_usage,
                hides_usage: optional.usage_option,
            }),
            ReplyKind::Translated(context) => {
                let (decoder, writer) = (dialect.decoder(headers), api.client_api().writer());
                CheckedRelay::boxed(Translated::new(decoder, writer, *context, issuer))
            }
            ReplyKind::Vectors(format) => {
                let format = VectorFormat { input_tokens: dialect.embedded_tokens(headers), ..format };
                buffered(api, move |body, out| format.write(api, &*dialect, body, out))
            }
            ReplyKind::Media(expected) => expected.relay(headers),
            ReplyKind::Count { translated } => {
                buffered(api, move |body, out| write_count(api, translated.then_some(&*dialect), body, out))
            }
        };
        match stops {
            Some(stops) => stops.apply_to(relay),
            None => relay,
        }
    }
}

/// Writes a token count reply. Counting is free, so it reports no usage.
fn write_count(api: Api, foreign: Option<&dyn Dialect>, body: &str, out: &mut Vec<u8>) -> Result<Option<Usage>> {
    let mut index = Index::default();
    let reply = index.read(body).unwrap_or_default();
    match foreign.map(|dialect| dialect.read_count(reply)) {
        Some(Some(tokens)) => api.client_api().count_body(tokens).write(out),
        None if api.client_api().is_count(reply) => out.extend_from_slice(body.as_bytes()),
        _ => return Err(classify::no_answer(body)),
    }
    Ok(None)
}

/// A relay for non-streamed replies, which buffers the whole body and then checks or converts it.
struct BufferedRelay<F> {
    api: Api,
    body: Body,
    convert: F,
    progress: Progress,
}

fn buffered(api: Api, write: impl Fn(&str, &mut Vec<u8>) -> Result<Option<Usage>> + Send + 'static) -> Box<dyn Relay> {
    CheckedRelay::boxed(BufferedRelay { api, body: Body::default(), convert: write, progress: Progress::default() })
}

impl<F: Fn(&str, &mut Vec<u8>) -> Result<Option<Usage>> + Send> Relay for BufferedRelay<F> {
    fn push(&mut self, chunk: &[u8], _: &mut Vec<u8>) -> Result<()> {
        self.body.push(chunk)
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let usage = (self.convert)(&self.body.take(), out)?;
        self.progress = Progress { committed: true, events: 1, done: true, usage, ..Progress::default() };
        Ok(())
    }

    fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>) {
        self.api.error_event(error, out);
    }

    fn progress(&self) -> Progress {
        self.progress
    }
}
