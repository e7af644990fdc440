//! What a client gets for a request. It is one call's [`Reply`], or what a feature has made of one or more of them.

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use http::{HeaderName, HeaderValue};

use super::reply::Reply;

pub(crate) struct Output {
    pub(crate) headers: Vec<(HeaderName, HeaderValue)>,
    pub(crate) body: OutputBody,
}

pub(crate) enum OutputBody {
    Json(Bytes),
    /// Each item ends at an event's end.
    Events(BoxStream<'static, Bytes>),
}

impl From<Reply> for Output {
    fn from(reply: Reply) -> Self {
        let headers = reply.headers();
        let body = match reply.whole() {
            Some(bytes) if !reply.record().streams => OutputBody::Json(bytes.clone()),
            _ => OutputBody::Events(
                stream::unfold(reply, |mut reply| async { Some((reply.next().await?, reply)) }).boxed(),
            ),
        };
        Self { headers, body }
    }
}

impl OutputBody {
    pub(crate) fn new(bytes: Bytes, streams: bool) -> Self {
        if streams { Self::Events(stream::iter([bytes]).boxed()) } else { Self::Json(bytes) }
    }

    pub(crate) fn into_stream(self) -> BoxStream<'static, Bytes> {
        match self {
            Self::Json(bytes) => stream::iter([bytes]).boxed(),
            Self::Events(events) => events,
        }
    }
}
