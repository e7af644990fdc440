//! Identifies the caller of an HTTP request. The server runs this stage for every route, before it reads the body.
//!
//! While no key exists, a connection from loopback is the operator. A web page in the operator's browser also connects
//! from loopback, so `Origin` is checked against cross-site requests, and `Host` against DNS rebinding.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, header, uri::Authority};
use waypost_auth::{Denial, MetricsAccess, TokenError, presents_key};
use waypost_config::ServerSettings;
use waypost_providers::ApiError;
use waypost_registry::{Caller, Role};

use crate::gateway::{Gateway, runtime::Runtime};

const SIGN_ON_PATHS: [&str; 4] = ["/auth/config", "/auth/login", "/auth/callback", "/auth/logout"];
/// The parts of `/admin` whose handlers show a member only their own team.
const MEMBERS_SECTIONS: [&str; 5] = ["me", "teams", "keys", "usage", "requests"];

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
    if SIGN_ON_PATHS.contains(&path) {
        return check_not_forged(request).map(|()| Caller::Anonymous);
    }
    let caller = match runtime.keys.identify(gateway.cluster.issued.load().as_deref(), &gateway.issuer, headers, peer) {
        Ok(caller) => caller,
        Err(_) if allows_anonymous() => Caller::Anonymous,
        Err(refusal) => return Err(denied(refusal)),
    };
    if caller.person().is_some() && !presents_key(headers) {
        check_not_forged(request)?;
    }
    if path.starts_with("/admin") {
        check_role(caller.role(), request.method(), path)?;
    }
    Ok(caller)
}

pub(crate) fn denied(refusal: Denial) -> ApiError {
    let (status, code) = match refusal {
        Denial::Unchecked | Denial::Token(TokenError::KeysPending) => {
            (StatusCode::SERVICE_UNAVAILABLE, "keys_unavailable")
        }
        Denial::NoTeam | Denial::NotInTeam | Denial::TeamGone => (StatusCode::FORBIDDEN, "no_team"),
        _ => (StatusCode::UNAUTHORIZED, "invalid_api_key"),
    };
    let retry_after = (refusal == Denial::Token(TokenError::KeysPending)).then_some(Duration::from_secs(1));
    ApiError { retry_after, ..ApiError::new(status, code, refusal.to_string()) }
}

/// A browser sends its cookie by itself, whichever page makes the request. Only our own page can add a header too.
fn check_not_forged<B>(request: &Request<B>) -> Result<(), ApiError> {
    let headers = request.headers();
    if (request.method().is_safe() && !headers.contains_key(header::UPGRADE))
        || headers.contains_key("x-waypost-console")
    {
        return Ok(());
    }
    Err(ApiError::new(
        StatusCode::FORBIDDEN,
        "cross_site",
        "With a session's cookie, also send `x-waypost-console: 1`.",
    ))
}

/// A route that is added later is closed to members, and can be changed only by admins.
fn check_role(role: Option<Role>, method: &Method, path: &str) -> Result<(), ApiError> {
    let reads = matches!(*method, Method::GET | Method::HEAD);
    let section = path.strip_prefix("/admin/").and_then(|rest| rest.split('/').next());
    let message = match role {
        Some(Role::Admin) => return Ok(()),
        Some(Role::Viewer) if reads => return Ok(()),
        Some(Role::Member) if reads && section.is_some_and(|it| MEMBERS_SECTIONS.contains(&it)) => return Ok(()),
        Some(Role::Viewer) => "A viewer can change nothing. Ask an admin.",
        Some(Role::Member) => "A member can only read their team's keys, usage and requests. Ask an admin.",
        None => "Only server.admin_key opens /admin.",
    };
    Err(ApiError::new(StatusCode::FORBIDDEN, "admin_only", message))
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
