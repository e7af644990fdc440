//! A server that is reached over HTTP.

use std::fs;

use reqwest::{Certificate, Client, NoProxy, Proxy, redirect};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::{StreamableHttpClient, StreamableHttpClientTransportConfig};
use waypost_config::Env;

use crate::{Remote, error::Error};

const MAX_CONCURRENT_CALLS: usize = 256;
const NO_TLS: Error = Error::Setup("TLS cannot be set up; install the system's certificate authorities");

pub(crate) fn streamable<C: StreamableHttpClient>(client: C, remote: &Remote) -> StreamableHttpClientTransport<C> {
    let config = StreamableHttpClientTransportConfig::with_uri(remote.url.as_str())
        .custom_headers(remote.headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect())
        .max_concurrent_requests(MAX_CONCURRENT_CALLS);
    StreamableHttpClientTransport::with_client(client, config)
}

pub(crate) async fn client(remote: &Remote, env: &Env) -> Result<Client, Error> {
    let (remote, env) = (remote.clone(), env.clone());
    // Building a client reads certificates from disk.
    tokio::task::spawn_blocking(move || build_client(&remote, &env)).await.map_err(|_| NO_TLS)?
}

fn build_client(remote: &Remote, env: &Env) -> Result<Client, Error> {
    let mut client = Client::builder()
        .user_agent(concat!("waypost/", env!("CARGO_PKG_VERSION")))
        // A redirect would carry the headers to wherever it points.
        .redirect(redirect::Policy::none())
        .tls_danger_accept_invalid_certs(!remote.verify_tls)
        .no_proxy();

    let variable = |name: &str| env.get(name).or_else(|| env.get(&name.to_ascii_lowercase()));
    let is_plain = remote.url.scheme() == "http";
    if let Some(proxy) = variable(if is_plain { "HTTP_PROXY" } else { "HTTPS_PROXY" }).or(variable("ALL_PROXY")) {
        let proxy = Proxy::all(proxy).map_err(|_| Error::Setup("write the proxy's URL as http://HOST:PORT"))?;
        let exempt = format!("localhost,127.0.0.0/8,::1,{}", variable("NO_PROXY").unwrap_or_default());
        client = client.proxy(proxy.no_proxy(NoProxy::from_string(&exempt)));
    }
    if is_plain && remote.oauth.is_none() {
        client = client.tls_certs_only([]);
    } else if let Some(file) = &remote.ca_file {
        let authorities = fs::read(file).ok().and_then(|pem| Certificate::from_pem_bundle(&pem).ok());
        let unusable = Error::Setup("`ssl_verify` must be true, false or a file of PEM certificates");
        client = client.tls_certs_only(authorities.filter(|found| !found.is_empty()).ok_or(unusable)?);
    }
    client.build().map_err(|_| NO_TLS)
}
