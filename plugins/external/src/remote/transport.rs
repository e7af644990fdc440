//! A plugin as the way to the providers of one URL scheme. It emits the reply's head, and then its body in pieces.

use std::{collections::HashMap, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use futures_util::{
    FutureExt, StreamExt, TryStreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use waypost_providers::{Failure, FailureKind};
use waypost_registry::{Call, Origin, Reply, Transport, TransportBuilder, TransportOptions};

use super::registrar::Registrar;
use crate::{calls::CallKind, error::CallError, process::Process};

pub(super) fn register(registrar: &mut Registrar<'_>, process: &Arc<Process>, schemes: &[String]) {
    for scheme in schemes {
        registrar.add("transport", |it| &mut it.transport_builders, scheme, Arc::new(Remote(process.clone())) as _);
    }
}

struct Remote(Arc<Process>);

#[derive(Deserialize)]
struct Head {
    status: u16,
    #[serde(default)]
    headers: HashMap<String, String>,
}

impl TransportBuilder for Remote {
    fn build(&self, _: &TransportOptions) -> Result<Arc<dyn Transport>, Failure> {
        Ok(Arc::new(Self(self.0.clone())))
    }
}

impl Transport for Remote {
    fn send(&self, call: Call) -> BoxFuture<'_, Result<Reply, Failure>> {
        self.exchange(call, None)
    }

    fn send_for<'a>(&'a self, call: Call, origin: &'a Origin) -> BoxFuture<'a, Result<Reply, Failure>> {
        self.exchange(call, Some(side_call(origin)))
    }
}

impl Remote {
    fn exchange(&self, call: Call, origin: Option<Origin>) -> BoxFuture<'_, Result<Reply, Failure>> {
        async move {
            let malformed = || failure(CallError::Malformed);
            let mut chunks = self.chunks(&call, origin.as_ref());
            let head = chunks.try_next().await?.and_then(|head| Head::deserialize(head).ok()).ok_or_else(malformed)?;
            let status = StatusCode::from_u16(head.status).map_err(|_| malformed())?;
            let headers = HeaderMap::try_from(&head.headers).map_err(|_| malformed())?;
            let body = chunks.map(move |chunk| {
                let bytes = chunk?["body"].as_str().and_then(|body| BASE64_STANDARD.decode(body).ok());
                bytes.map(Bytes::from).ok_or_else(malformed)
            });
            Ok(Reply { status, headers, body: body.boxed() })
        }
        .boxed()
    }

    fn chunks(&self, call: &Call, origin: Option<&Origin>) -> BoxStream<'static, Result<Value, Failure>> {
        let headers =
            call.headers.iter().filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.into())));
        let params = json!({
            "scheme": call.url.scheme(), "method": call.method.as_str(), "url": call.url.as_str(),
            "headers": headers.collect::<Map<_, _>>(), "body": BASE64_STANDARD.encode(&call.body),
        });
        let (call, chunks) = self.0.call_streaming("transport.send", params, self.0.options(CallKind::Other, origin));
        let next = stream::try_unfold((call.boxed(), chunks), |(mut call, mut chunks)| async {
            tokio::select! {
                biased;
                Some((chunk, acknowledge)) = chunks.recv() => {
                    _ = acknowledge.send(Value::Null);
                    Ok(Some((chunk, (call, chunks))))
                }
                ended = &mut call => ended.map(|_| None).map_err(failure),
            }
        });
        next.boxed()
    }
}

/// The request has been let in, so a model call that the plugin makes for it counts only against the key's budget.
pub(super) fn side_call(origin: &Origin) -> Origin {
    Origin { is_side_call: true, ..origin.clone() }
}

pub(super) fn failure(error: CallError) -> Failure {
    let kind = match error {
        CallError::Down(_) | CallError::Stalled => FailureKind::Unreachable,
        CallError::Timeout(_) => FailureKind::Timeout,
        CallError::Raised { .. } | CallError::Malformed => FailureKind::Transient,
    };
    Failure::new(kind, error.to_string()).logged_as(error.for_log())
}
