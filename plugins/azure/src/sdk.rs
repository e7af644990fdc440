//! Adapts Waypost's HTTP transport and process launcher to the Azure SDK's traits.

use std::{ffi::OsStr, io, process::Output};

use async_trait::async_trait;
use azure_core::error::{ErrorKind, ResultExt};
use azure_core::http::{AsyncRawResponse, HttpClient, Request};
use azure_core::{Error, http::headers::Headers};
use azure_identity::Executor;
use http::{HeaderName, HeaderValue};
use waypost_registry::Call;
use waypost_support::PluginIo;

#[derive(Debug)]
pub(crate) struct SdkAdapter(pub PluginIo);

#[async_trait]
impl HttpClient for SdkAdapter {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        let call = call(request).with_kind(ErrorKind::DataConversion)?;
        // Not `ErrorKind::Connection`, which the SDK would retry for a minute on a machine with no metadata service.
        let reply = self.0.fetch(call).await.map_err(|failure| Error::new(ErrorKind::Other, failure))?;
        Ok(AsyncRawResponse::from_bytes(reply.status().as_u16().into(), Headers::new(), reply.into_body()))
    }
}

fn call(request: &Request) -> http::Result<Call> {
    let headers = request.headers().iter().map(|(name, value)| {
        Ok::<_, http::Error>((HeaderName::try_from(name.as_str())?, HeaderValue::try_from(value.as_str())?))
    });
    Ok(Call {
        method: request.method().as_str().parse()?,
        url: request.url().clone(),
        headers: headers.collect::<Result<_, _>>()?,
        body: request.body().into(),
    })
}

#[async_trait]
impl Executor for SdkAdapter {
    async fn run(&self, program: &OsStr, args: &[&OsStr]) -> io::Result<Output> {
        self.0.run(program, args, &["AZURE_CONFIG_DIR"]).await
    }
}
