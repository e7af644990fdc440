//! The HTTP transport. Only a call through a proxy, or with TLS settings of its own, needs more than [`Direct`].
//!
//! It uses HTTP/1.1 only. With HTTP/2 a client has one connection to each origin, and calls beyond the origin's stream
//! limit would queue where no timeout or metric sees them.

use std::{error::Error, io, iter, sync::Arc};

use futures_util::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture};
use moka::sync::Cache;
use reqwest::{Certificate, Client, NoProxy, Proxy, Request, redirect};
use waypost_config::{Env, Place, Problem};
use waypost_providers::{Failure, FailureKind};
use waypost_registry::{Call, Reply, Transport, TransportBuilder, TransportOptions};

use crate::{direct::Direct, gather::gathered};

/// Never sent through an HTTP proxy, which could not reach a model server on this machine.
const LOOPBACK: &str = "localhost,127.0.0.0/8,::1";
const EMFILE: i32 = 24;
pub(crate) const USER_AGENT: &str = concat!("waypost/", env!("CARGO_PKG_VERSION"));

/// Everything that a client is built from: its options, the proxy variables, and the content of the CA file.
type ClientKey = (TransportOptions, Vec<String>, Option<Vec<u8>>);
/// Clients outlive a config reload, and so do their connection pools.
pub(crate) type Clients = Cache<ClientKey, Arc<dyn Transport>>;

pub(crate) struct HttpBuilder {
    /// For HTTPS, and for HTTP.
    proxies: [Option<Proxy>; 2],
    proxy_variables: Vec<String>,
    clients: Clients,
}

impl HttpBuilder {
    /// Reads the proxy variables itself, because they may come from the home's `.env`.
    pub(crate) fn new(env: &Env, clients: &Clients) -> Result<Self, Problem> {
        let variable = |name: &str| env.get(name).or_else(|| env.get(&name.to_ascii_lowercase()));
        let exempt = variable("NO_PROXY").unwrap_or_default();
        let proxy = |name: &str, make: fn(String) -> reqwest::Result<Proxy>, exempt: &str| {
            let (name, url) = [name, "ALL_PROXY"].into_iter().find_map(|name| Some((name, variable(name)?)))?;
            let proxy = make(url.to_owned()).map_err(|_| Problem {
                place: Place(name.to_owned()),
                message: "this is not a proxy's URL; write it as http://HOST:PORT".to_owned(),
            });
            Some(proxy.map(|proxy| proxy.no_proxy(NoProxy::from_string(exempt))))
        };
        let [https, http] = [
            proxy("HTTPS_PROXY", Proxy::https, exempt),
            proxy("HTTP_PROXY", Proxy::http, &format!("{LOOPBACK},{exempt}")),
        ];
        let proxy_variables = ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY"].map(variable);
        Ok(Self {
            proxies: [https.transpose()?, http.transpose()?],
            proxy_variables: proxy_variables.map(|value| value.unwrap_or_default().to_owned()).into(),
            clients: clients.clone(),
        })
    }

    fn new_client(&self, options: &TransportOptions) -> Result<Arc<dyn Transport>, Failure> {
        let tls_failed = |error: &(dyn Error + 'static)| unconfigured(format!("TLS set-up failed: {}", cause(error)));
        let is_plain = options.scheme == "http";
        let has_usual_tls = is_plain || (options.verify_tls && options.ca_file.is_none());
        if has_usual_tls && self.proxies[usize::from(is_plain)].is_none() {
            return Ok(Arc::new(Direct::new(options).map_err(|error| tls_failed(&error))?));
        }
        let mut client = Client::builder()
            .user_agent(USER_AGENT)
            // Following a redirect would send the key to another host.
            .redirect(redirect::Policy::none())
            .retry(reqwest::retry::never())
            .http1_only()
            .connect_timeout(options.connect_timeout)
            .tls_danger_accept_invalid_certs(!options.verify_tls)
            .pool_max_idle_per_host(if options.keeps_connections { usize::MAX } else { 0 })
            .no_proxy();
        for proxy in self.proxies.iter().flatten() {
            client = client.proxy(proxy.clone());
        }
        if let Some(file) = &options.ca_file {
            let unusable = |why: &dyn Error| unconfigured(format!("ssl_ca_cert {}: {why}", file.display()));
            let pem = std::fs::read(file).map_err(|error| unusable(&error))?;
            let authorities = Certificate::from_pem_bundle(&pem).map_err(|error| unusable(&error))?;
            if authorities.is_empty() {
                return Err(unconfigured(format!("ssl_ca_cert {} holds no PEM certificate", file.display())));
            }
            client = client.tls_certs_merge(authorities);
        }
        Ok(Arc::new(Http(client.build().map_err(|error| tls_failed(&error))?)))
    }
}

impl TransportBuilder for HttpBuilder {
    fn build(&self, options: &TransportOptions) -> Result<Arc<dyn Transport>, Failure> {
        let authorities = options.ca_file.as_ref().and_then(|file| std::fs::read(file).ok());
        let key = (options.clone(), self.proxy_variables.clone(), authorities);
        self.clients.try_get_with(key, || self.new_client(options)).map_err(|failure| Failure::clone(&failure))
    }
}

struct Http(Client);

impl Transport for Http {
    fn send(&self, call: Call) -> BoxFuture<'_, Result<Reply, Failure>> {
        let mut request = Request::new(call.method, call.url);
        *request.headers_mut() = call.headers;
        *request.body_mut() = (!call.body.is_empty()).then(|| call.body.into());
        let failure = |error: reqwest::Error| {
            let error = error.without_url();
            failure(&error, error.is_connect())
        };
        let response = self.0.execute(request).map(move |response| {
            let mut response = response.map_err(failure)?;
            let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
            let (is_whole, chunks) = (response.content_length().is_some(), response.bytes_stream().map_err(failure));
            Ok(Reply { status, headers, body: if is_whole { chunks.boxed() } else { gathered(chunks).boxed() } })
        });
        response.boxed()
    }
}

pub(crate) fn failure(error: &(dyn Error + 'static), was_connecting: bool) -> Failure {
    // Running out of descriptors is our own fault, so it must not open the target's circuit breaker.
    if cause(error).downcast_ref().and_then(io::Error::raw_os_error) == Some(EMFILE) {
        return unconfigured(
            "Waypost is out of file descriptors; raise its limit, or lower server.max_connections".into(),
        );
    }
    let (kind, what) = if is_tls(error) {
        (FailureKind::Unreachable, "TLS failed")
    } else if was_connecting {
        (FailureKind::Unreachable, "could not connect")
    } else {
        (FailureKind::Transient, "the connection dropped")
    };
    Failure::new(kind, format!("{what}: {}", cause(error)))
}

fn is_tls(error: &(dyn Error + 'static)) -> bool {
    // An I/O error's `source` skips the error that it wraps.
    let wrapped = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref).map(|inner| inner as &dyn Error);
    error.is::<rustls::Error>() || wrapped.or_else(|| error.source()).is_some_and(is_tls)
}

/// The innermost error is the one that names the cause.
fn cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error)
}

fn unconfigured(message: String) -> Failure {
    Failure::new(FailureKind::Unconfigured, message)
}
