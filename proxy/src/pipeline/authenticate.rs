//! Identifies the caller of an HTTP request. The server runs this stage for every route, before it reads the body.
//!
//! While no key exists, a connection from loopback is the operator. A web page in the operator's browser also connects
//! from loopback, so `Origin` is checked against cross-site requests, and `Host` against DNS rebinding.

use std::net::{IpAddr, SocketAddr};

use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, header, uri::Authority};
use waypost_auth::{Denial, MetricsAccess};
use waypost_config::ServerSettings;
use waypost_providers::ApiError;
use waypost_registry::Caller;

use crate::gateway::{Gateway, runtime::Runtime};

pub(crate) fn authenticate<B>(
    gateway: &Gateway,
    runtime: &Runtime,
    peer: IpAddr,
    request: &Request<B>,
) -> Result<Caller, ApiError> {
    let (headers, path) = (request.headers(), request.uri().path());
    // Health probes skip the checks, because an orchestrator may send any `Host`.
    if is_probe(request) {
        return Ok(Caller::Anonymous);
    }
    // Prometheus scrapes by IP address. DNS rebinding needs a host name, so an address is safe.
    if path != "/metrics" || !asks_by_address(headers) {
        check_site(&runtime.settings.server, headers)?;
    }
    if has_passed_through(headers, &gateway.via) {
        let message = "This request has already passed through this Waypost: a provider's base URL leads back to it.";
        return Err(ApiError::new(StatusCode::LOOP_DETECTED, "loop_detected", message));
    }

    let peer = super::client_address::client_address(&runtime.settings.server, peer, headers);
    let unauthorized = |message: String| ApiError::new(StatusCode::UNAUTHORIZED, "invalid_api_key", message);
    if path == "/metrics" {
        return match runtime.keys.metrics_access(gateway.cluster.issued.load().as_deref(), headers) {
            MetricsAccess::Refused => Err(unauthorized("/metrics needs server.metrics_token or the admin key.".into())),
            MetricsAccess::Full | MetricsAccess::Public => Ok(Caller::Anonymous),
        };
    }
    if is_preflight(request) && cors_origin(&runtime.settings.server, headers).is_some() {
        return Ok(Caller::Anonymous);
    }
    let allows_anonymous = || {
        request.method() == Method::GET && runtime.registries.route_for(path).is_some_and(|it| it.allows_anonymous())
    };
    let caller = match runtime.keys.identify(gateway.cluster.issued.load().as_deref(), headers, peer) {
        Ok(caller) => caller,
        Err(_) if allows_anonymous() => Caller::Anonymous,
        Err(refusal @ Denial::Unchecked) => {
            return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "keys_unavailable", refusal.to_string()));
        }
        Err(refusal) => return Err(unauthorized(refusal.to_string())),
    };
    if path.starts_with("/admin") && caller != Caller::Operator {
        return Err(ApiError::new(StatusCode::FORBIDDEN, "admin_only", "Only server.admin_key opens /admin."));
    }
    Ok(caller)
}

fn check_site(server: &ServerSettings, headers: &HeaderMap) -> Result<(), ApiError> {
    let refuse = |code, message| Err(ApiError::new(StatusCode::FORBIDDEN, code, message));
    let host = headers.get(header::HOST);
    let is_ours = host.is_none_or(|host| is_our_host(server, host));
    // Beyond loopback we can't know our own host names, so `Host` is checked only if `allowed_hosts` is set.
    if !is_ours && (server.listen.ip().is_loopback() || !server.allowed_hosts.is_empty()) {
        return refuse("host_not_allowed", "This Host is not allowed. Add it to server.allowed_hosts.");
    }
    let Some(origin) = headers.get(header::ORIGIN) else { return Ok(()) };
    let origin_host = origin.to_str().ok().and_then(|origin| origin.split_once("://")).map(|(_, host)| host);
    let same_origin = is_ours && host.zip(origin_host).is_some_and(|(host, origin_host)| host == origin_host);
    if same_origin || cors_origin(server, headers).is_some() {
        return Ok(());
    }
    refuse("origin_not_allowed", "This Origin is not allowed. Add it to server.cors_origins.")
}

fn asks_by_address(headers: &HeaderMap) -> bool {
    headers.get(header::HOST).and_then(|host| host.to_str().ok()?.parse::<SocketAddr>().ok()).is_some()
}

fn is_our_host(server: &ServerSettings, host: &HeaderValue) -> bool {
    let Ok(authority) = Authority::try_from(host.as_bytes()) else { return false };
    let name = authority.host();
    name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
        || name.eq_ignore_ascii_case("localhost")
        || server.allowed_hosts.iter().any(|allowed| {
            allowed == "*" || allowed.eq_ignore_ascii_case(name) || allowed.eq_ignore_ascii_case(authority.as_str())
        })
}

/// Returns the request's `Origin` if `server.cors_origins` allows it.
pub(crate) fn cors_origin(server: &ServerSettings, headers: &HeaderMap) -> Option<HeaderValue> {
    let origin = headers.get(header::ORIGIN)?;
    let is_it = |allowed: &String| {
        allowed == "*" || allowed.trim_end_matches('/').as_bytes().eq_ignore_ascii_case(origin.as_bytes())
    };
    server.cors_origins.iter().any(is_it).then(|| origin.clone())
}

pub(crate) fn is_probe<B>(request: &Request<B>) -> bool {
    matches!(request.uri().path(), "/healthz" | "/readyz")
}

pub(crate) fn is_preflight<B>(request: &Request<B>) -> bool {
    request.method() == Method::OPTIONS && request.headers().contains_key(header::ACCESS_CONTROL_REQUEST_METHOD)
}

fn has_passed_through(headers: &HeaderMap, ours: &HeaderValue) -> bool {
    let mut hops = headers.get_all(header::VIA).iter().flat_map(|via| via.as_bytes().split(|&byte| byte == b','));
    hops.any(|hop| hop.trim_ascii() == ours.as_bytes())
}
