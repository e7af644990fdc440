//! What a client gets for a request. It is one call's [`Reply`], or what a feature has made of one or more of them.

use std::collections::BTreeSet;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use http::{HeaderName, HeaderValue};
use waypost_registry::store::Money;

use super::reply::{ATTEMPTS, CHANGED, COST, Reply};

type Headers = Vec<(HeaderName, HeaderValue)>;

/// Proxies refuse a response with very long headers.
const MAX_CHANGES: usize = 32;

pub(crate) struct Output {
    pub(crate) headers: Headers,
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

/// For an answer that took several model calls: the latest one's headers, with the attempts and changes of all.
pub(crate) fn merge_headers(earlier: &Headers, mut latest: Headers) -> Headers {
    let both = |wanted: HeaderName| {
        let all = earlier.iter().chain(&latest).filter(move |(name, _)| *name == wanted);
        all.filter_map(|(_, value)| value.to_str().ok())
    };
    let calls: usize = both(ATTEMPTS).filter_map(|count| count.parse::<usize>().ok()).sum();
    let changes: BTreeSet<_> = both(CHANGED).flat_map(|changes| changes.split(", ")).collect();
    let changes: Vec<_> = changes.into_iter().take(MAX_CHANGES).collect();
    let changed = HeaderValue::try_from(changes.join(", ")).ok().filter(|changed| !changed.is_empty());
    // The total is known only if each part is.
    let costs: Vec<_> = both(COST).filter_map(|usd| usd.parse().ok()).map(Money::from_usd).collect();
    let cost = (costs.len() == 1 + usize::from(!earlier.is_empty())).then(|| costs.into_iter().sum::<Money>());
    latest.retain(|(name, _)| name != ATTEMPTS && name != CHANGED && name != COST);
    latest.extend(cost.and_then(|cost| Some((COST, cost.usd().to_string().try_into().ok()?))));
    latest.extend([(ATTEMPTS, calls.into())].into_iter().chain(changed.map(|changed| (CHANGED, changed))));
    latest
}
