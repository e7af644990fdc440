//! A transport that sends provider calls through a plugin's process.

use std::{collections::HashMap, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream};
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use waypost_providers::{Failure, FailureKind};
use waypost_registry::{Call, Origin, Reply, Transport, TransportBuilder, TransportOptions};

use crate::{calls::CallKind, error::CallError, process::Process};

type Exchange<'a> = BoxFuture<'a, Result<Reply, Failure>>;
/// Makes one call. Media providers and transports use different methods of the protocol for that.
type SendFn = fn(&Process, Call, Option<Origin>) -> Exchange<'_>;

#[derive(Clone)]
pub(super) struct RemoteTransport {
    process: Arc<Process>,
    send: SendFn,
}

#[derive(Deserialize)]
struct Head {
    status: u16,
    #[serde(default)]
    headers: HashMap<String, String>,
}

impl RemoteTransport {
    pub(super) fn builder(process: &Arc<Process>, send: SendFn) -> Arc<dyn TransportBuilder> {
        Arc::new(Self { process: process.clone(), send })
    }
}

impl TransportBuilder for RemoteTransport {
    fn build(&self, _: &TransportOptions) -> Result<Arc<dyn Transport>, Failure> {
        Ok(Arc::new(self.clone()))
    }
}

impl Transport for RemoteTransport {
    fn send(&self, call: Call) -> Exchange<'_> {
        (self.send)(&self.process, call, None)
    }

    /// The request has already passed the key's rate limits, so the plugin's model calls for it are side calls, which
    /// count only against the key's budget.
    fn send_for<'a>(&'a self, call: Call, origin: &'a Origin) -> Exchange<'a> {
        (self.send)(&self.process, call, Some(Origin { is_side_call: true, ..origin.clone() }))
    }
}

/// Calls `transport.send`. The plugin emits the status and headers first, and then the body in chunks.
pub(super) async fn send(process: &Process, call: Call, origin: Option<Origin>) -> Result<Reply, Failure> {
    let headers = call.headers.iter().filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.into())));
    let params = json!({
        "scheme": call.url.scheme(), "method": call.method.as_str(), "url": call.url.as_str(),
        "headers": headers.collect::<Map<_, _>>(), "body": BASE64_STANDARD.encode(&call.body),
    });
    let options = process.options("transport.send", CallKind::Other, origin.as_ref());
    let (call, chunks) = process.call_streaming(options, params);
    let chunks = stream::try_unfold((call.boxed(), chunks), |(mut call, mut chunks)| async {
        tokio::select! {
            biased;
            Some((chunk, acknowledge)) = chunks.recv() => {
                _ = acknowledge.send(Value::Null);
                Ok(Some((chunk, (call, chunks))))
            }
            ended = &mut call => ended.map(|_| None).map_err(failure),
        }
    });
    let mut chunks = chunks.boxed();

    let malformed = || failure(CallError::Malformed);
    let head = chunks.try_next().await?.and_then(|head| Head::deserialize(head).ok()).ok_or_else(malformed)?;
    let status = StatusCode::from_u16(head.status).map_err(|_| malformed())?;
    let headers = HeaderMap::try_from(&head.headers).map_err(|_| malformed())?;
    let body = chunks.map(move |chunk| {
        let bytes = chunk?["body"].as_str().and_then(|body| BASE64_STANDARD.decode(body).ok());
        bytes.map(Bytes::from).ok_or_else(malformed)
    });
    Ok(Reply { status, headers, body: body.boxed() })
}

pub(super) fn failure(error: CallError) -> Failure {
    let kind = match error {
        CallError::Down(_) | CallError::Stalled => FailureKind::Unreachable,
        CallError::Timeout(_) => FailureKind::Timeout,
        CallError::Raised { .. } | CallError::Malformed => FailureKind::Transient,
    };
    Failure::new(kind, error.to_string()).logged_as(error.for_log())
}
