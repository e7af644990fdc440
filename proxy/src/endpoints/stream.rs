//! The body of a streamed response.

use std::{
    convert::Infallible,
    sync::Arc,
    task::{Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{
    FutureExt, Stream, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use http::{HeaderName, HeaderValue};
use scopeguard::ScopeGuard;
use tokio::{
    runtime::Handle,
    time::{Instant, sleep},
};
use waypost_auth::Reservation;
use waypost_providers::{Api, ApiError, sse};
use waypost_routing::{Body, ResponseStream};

use crate::{
    accounting::record::Record,
    gateway::{Gateway, ShutdownStage},
    pipeline::{Refused, Walked, authenticate::RequestContext},
};

const KEEP_ALIVE: Bytes = Bytes::from_static(b": keep-alive\n\n");

/// For a stream whose target is known, and told in the headers.
pub(crate) fn committed(record: Box<Record>, live: Box<ResponseStream>) -> axum::body::Body {
    body(record.api, &record.admitted.clone(), relayed(record, live))
}

/// For a stream whose headers could wait no longer. The route comes in a comment, and a failure as an error event.
pub(crate) fn while_walking(
    api: Api,
    admitted: &RequestContext,
    walking: BoxFuture<'static, Result<Walked, Refused>>,
) -> axum::body::Body {
    let events = walking.map(move |walked| {
        let mut opening = Vec::new();
        let (record, outcome) = match walked {
            Ok(walked) => walked,
            Err(refused) => {
                api.error_event(&refused.error, &mut opening);
                return stream::iter([opening.into()]).chain(stream::empty().boxed());
            }
        };
        route_comment(record.route_headers().into_iter(), &mut opening);
        let rest = match outcome.map(|answer| answer.body) {
            Ok(Body::Stream(live)) => relayed(record, live),
            Ok(Body::Whole(bytes)) => stream::iter([bytes]).boxed(),
            Err(exhausted) => {
                api.error_event(&exhausted.error, &mut opening);
                stream::empty().boxed()
            }
        };
        stream::iter([opening.into()]).chain(rest)
    });
    body(api, admitted, stream::iter([KEEP_ALIVE]).chain(events.flatten_stream()).boxed())
}

pub(crate) fn route_comment(headers: impl Iterator<Item = (HeaderName, HeaderValue)>, out: &mut Vec<u8>) {
    let route = headers.map(|(name, value)| format!("{name}={}", String::from_utf8_lossy(value.as_bytes())));
    sse::comment(&route.collect::<Vec<_>>().join(" "), out);
}

fn relayed(record: Box<Record>, live: Box<ResponseStream>) -> BoxStream<'static, Bytes> {
    let next = |mut streaming: Streaming| async {
        let (record, live) = &mut *streaming;
        Some((record.next_events(live).await?, streaming))
    };
    stream::unfold(streaming(record, live), next).boxed()
}

/// A file that breaks off ends the body with an error, so that the client can't take a part for the whole.
pub(crate) fn file(record: Box<Record>, live: Box<ResponseStream>) -> axum::body::Body {
    let next = |(mut record, mut live): (Box<Record>, Box<ResponseStream>)| async {
        match record.next_events(&mut live).await {
            Some(bytes) => Ok(Some((bytes, (record, live)))),
            None => live.ending().unwrap_or(Ok(())).map(|()| None).map_err(ApiError::clone),
        }
    };
    axum::body::Body::from_stream(stream::try_unfold((record, live), next))
}

pub(crate) type Streaming = ScopeGuard<(Box<Record>, Box<ResponseStream>), fn((Box<Record>, Box<ResponseStream>))>;

/// If this is dropped before the stream's end, the stream is read on briefly, so that the record has its real cost.
pub(crate) fn streaming(record: Box<Record>, live: Box<ResponseStream>) -> Streaming {
    scopeguard::guard((record, live), |(mut record, mut live)| {
        let gateway = &record.admitted.gateway;
        if live.awaits_usage()
            && !gateway.has_reached(ShutdownStage::CutOff)
            && let Ok(runtime) = Handle::try_current()
            && let Ok(permit) = gateway.orphans.clone().try_acquire_owned()
        {
            let mut closing = gateway.closing.subscribe();
            record.trail.reservation.iter_mut().for_each(Reservation::free_slot);
            runtime.spawn(async move {
                tokio::select! {
                    () = live.read_usage(&mut record.trail) => {}
                    _ = closing.wait_for(|is_closing| *is_closing) => {}
                }
                drop((record, permit));
            });
        }
    })
}

/// Fills every silence of `gap` with a comment. Each item must be whole events.
fn kept_alive(mut events: BoxStream<'static, Bytes>, gap: Duration) -> impl Stream<Item = Bytes> + Unpin {
    let mut silence = Box::pin(sleep(gap));
    stream::poll_fn(move |context| {
        let next = match events.poll_next_unpin(context) {
            Poll::Ready(next) => next,
            Poll::Pending => ready!(silence.poll_unpin(context).map(|()| Some(KEEP_ALIVE))),
        };
        silence.as_mut().reset(Instant::now() + gap);
        Poll::Ready(next)
    })
}

/// Kept alive through silences, and ended with an error event if the server stops first.
pub(crate) fn body(api: Api, admitted: &RequestContext, events: BoxStream<'static, Bytes>) -> axum::body::Body {
    let events = kept_alive(events, admitted.runtime.snapshot.policy.keep_alive);
    let next = move |state: Option<(Arc<Gateway>, _)>| async move {
        let (gateway, mut events) = state?;
        match gateway.unless_cut_off(StreamExt::next(&mut events)).await {
            Ok(next) => Some((next?, Some((gateway, events)))),
            Err(error) => {
                let mut event = Vec::new();
                api.error_event(&error, &mut event);
                Some((Bytes::from(event), None))
            }
        }
    };
    axum::body::Body::from_stream(
        stream::unfold(Some((admitted.gateway.clone(), events)), next).map(Ok::<_, Infallible>),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn silences_are_filled_and_nothing_else_is() {
        let after = |seconds, text: &'static str| sleep(Duration::from_secs(seconds)).map(move |()| Bytes::from(text));
        let events = stream::iter([(40, "a"), (14, "b"), (16, "c")]).then(move |(seconds, text)| after(seconds, text));
        let sent: Vec<Bytes> = kept_alive(events.boxed(), Duration::from_secs(15)).collect().await;
        assert_eq!(sent, [KEEP_ALIVE, KEEP_ALIVE, "a".into(), "b".into(), KEEP_ALIVE, "c".into()]);
    }
}
