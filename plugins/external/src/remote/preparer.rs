//! Lets a plugin edit each chat request to one of its providers, just before it is sent.
//!
//! Transports are chosen by URL scheme and don't know the provider. So the provider gets a marker header, and a wrapper
//! around the HTTP transports looks for that header and removes it.

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use http::Method;
use serde_json::{Value, json};
use waypost_providers::Failure;
use waypost_registry::{Call, Origin, Registries, Reply, Transport, TransportBuilder, TransportOptions};

use super::{adapter::Adapter, transport::failure};
use crate::{error::CallError, process::Process};

const MARKER: &str = "x-waypost-prepared-by";
const CHAT_PATH: &str = "/chat/completions";

pub(super) fn register(registries: &mut Registries, process: &Arc<Process>, provider: &str) {
    let is_own = registries.providers.plugin_of(provider).is_some_and(|plugin| **plugin == process.launch.name);
    let Some(mut spec) = registries.providers.get(provider).filter(|_| is_own).cloned() else { return };
    spec.headers.insert(MARKER.to_owned(), provider.to_owned());
    registries.providers.add(provider, spec);
    for scheme in ["http", "https"] {
        if let Some(builder) = registries.transport_builders.get_mut(scheme) {
            *builder = Arc::new(Preparing { inner: builder.clone(), plugin: Adapter::new(process, provider) });
        }
    }
}

struct Preparing<T> {
    inner: T,
    plugin: Arc<Adapter>,
}

impl TransportBuilder for Preparing<Arc<dyn TransportBuilder>> {
    fn build(&self, options: &TransportOptions) -> Result<Arc<dyn Transport>, Failure> {
        Ok(Arc::new(Preparing { inner: self.inner.build(options)?, plugin: self.plugin.clone() }))
    }
}

impl Preparing<Arc<dyn Transport>> {
    async fn prepare(&self, mut call: Call, origin: Option<&Origin>) -> Result<Call, Failure> {
        let Adapter { process, name } = &*self.plugin;
        if call.headers.get(MARKER).is_none_or(|marker| marker != name) {
            return Ok(call);
        }
        call.headers.remove(MARKER);
        let url = &call.url[..url::Position::AfterPath];
        let Some(base_url) = url.strip_suffix(CHAT_PATH).filter(|_| call.method == Method::POST) else {
            return Ok(call);
        };
        let body: Value = serde_json::from_slice(&call.body).map_err(|_| failure(CallError::Malformed))?;
        let session = origin.and_then(|origin| origin.session.as_deref());
        let params = json!({"name": name, "base_url": base_url, "body": body, "session_id": session});
        let origin = origin.map(|origin| Origin { is_side_call: true, ..origin.clone() });
        let body: serde_json::Map<_, _> =
            process.call("provider.prepare", params, origin.as_ref()).await.map_err(failure)?;
        Ok(Call { body: Value::from(body).to_string().into(), ..call })
    }
}

impl Transport for Preparing<Arc<dyn Transport>> {
    fn send(&self, call: Call) -> BoxFuture<'_, Result<Reply, Failure>> {
        async { self.inner.send(self.prepare(call, None).await?).await }.boxed()
    }

    fn send_for<'a>(&'a self, call: Call, origin: &'a Origin) -> BoxFuture<'a, Result<Reply, Failure>> {
        async move { self.inner.send_for(self.prepare(call, Some(origin)).await?, origin).await }.boxed()
    }
}
