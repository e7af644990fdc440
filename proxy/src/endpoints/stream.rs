//! The body of a streamed response.

use std::task::{Poll, ready};
use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::body::Body;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, Stream, StreamExt, future::BoxFuture};
use http::{HeaderName, HeaderValue};
use tokio::time::{Instant, sleep};
use waypost_providers::{Api, ApiError, sse};

use crate::gateway::Gateway;
use crate::pipeline::{context::RequestContext, error::CallError, output::Output, reply::Reply};

const KEEP_ALIVE: Bytes = Bytes::from_static(b": keep-alive\n\n");

/// For a call that was still running when its headers had to be sent. Its route comes as a comment, and a failure as
/// an error event.
pub(super) fn await_events(api: Api, call: BoxFuture<'static, Result<Output, CallError>>) -> BoxStream<'static, Bytes> {
    let events = call.map(move |outcome| {
        let mut opening = Vec::new();
        let rest = match outcome {
            Ok(Output { headers, body }) => {
                route_comment(&headers, &mut opening);
                body.into_stream()
            }
            Err(failure) => {
                route_comment(&failure.headers, &mut opening);
                api.error_event(&failure.error, &mut opening);
                stream::empty().boxed()
            }
        };
        stream::iter([opening.into()]).chain(rest)
    });
    stream::iter([KEEP_ALIVE]).chain(events.flatten_stream()).boxed()
}

/// Writes the `x-waypost-` headers, if there are any, as one comment.
pub(super) fn route_comment(headers: &[(HeaderName, HeaderValue)], out: &mut Vec<u8>) {
    let ours = headers.iter().filter(|(name, _)| name.as_str().starts_with("x-waypost-"));
    let route: Vec<_> =
        ours.map(|(name, value)| format!("{name}={}", String::from_utf8_lossy(value.as_bytes()))).collect();
    if !route.is_empty() {
        sse::comment(&route.join(" "), out);
    }
}

/// If the file breaks off, the body ends with an error, so that the client can't mistake a part for the whole.
pub(super) fn file(reply: Reply) -> Body {
    Body::from_stream(stream::try_unfold(reply, |mut reply| async {
        let Some(bytes) = reply.next().await else { return reply.check().map(|()| None) };
        Ok::<_, ApiError>(Some((bytes, reply)))
    }))
}

/// Sends a keep-alive comment whenever `events` is silent for `gap`. Its items must end at event boundaries.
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

/// Adds keep-alive comments, and ends with an error event if the server shuts down first.
pub(super) fn body(api: Api, context: &RequestContext, events: BoxStream<'static, Bytes>) -> Body {
    let events = kept_alive(events, context.runtime.snapshot.policy.keep_alive);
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
    Body::from_stream(stream::unfold(Some((context.gateway.clone(), events)), next).map(Ok::<_, Infallible>))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn keep_alives_are_sent_only_during_silence() {
        let after = |seconds, text: &'static str| sleep(Duration::from_secs(seconds)).map(move |()| Bytes::from(text));
        let events = stream::iter([(40, "a"), (14, "b"), (16, "c")]).then(move |(seconds, text)| after(seconds, text));
        let sent: Vec<Bytes> = kept_alive(events.boxed(), Duration::from_secs(15)).collect().await;
        assert_eq!(sent, [KEEP_ALIVE, KEEP_ALIVE, "a".into(), "b".into(), KEEP_ALIVE, "c".into()]);
    }
}
