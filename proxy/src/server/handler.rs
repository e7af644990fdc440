//! What the server does for every request: authenticate it, route it, and add the common response headers.

use std::{convert::Infallible, net::IpAddr, sync::Arc};

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, HeaderValue, StatusCode, header};
use tower_service::Service;
use waypost_providers::ApiError;
use waypost_routing::overloaded;

use crate::endpoints::{self, Denied, Routers, paths};
use crate::gateway::tls::{Session, Tls};
use crate::gateway::{Gateway, ShutdownStage};
use crate::pipeline::authenticate::{authenticate, cors_origin, is_preflight, is_probe};
use crate::pipeline::client_address::client_address;
use crate::pipeline::context::{REQUEST_ID, RequestContext, request_id};

#[derive(Clone, Copy)]
pub(crate) struct Peer {
    pub(crate) address: IpAddr,
    /// The connection is over `server.max_connections`, and was accepted only so that it can get a 503.
    pub(crate) is_surplus: bool,
}

pub(crate) async fn handle(
    gateway: Arc<Gateway>,
    mut routers: Routers,
    Peer { address: peer, is_surplus }: Peer,
    mut request: Request,
) -> Result<Response, Infallible> {
    paths::normalize(&mut request);
    let (runtime, is_stopping) = (gateway.runtime(), gateway.has_reached(ShutdownStage::Unready));
    let (id, origin) = (request_id(request.headers()), cors_origin(&runtime.settings.server, request.headers()));

    let caller = match is_surplus && !is_probe(&request) && request.uri().path() != "/metrics" {
        true => Err(overloaded("Waypost has as many connections as it may", "max_connections")),
        false => check_transport(runtime.tls.as_ref(), &request)
            .and_then(|()| authenticate(&gateway, &runtime, peer, &request)),
    };
    let mut response = match caller {
        Ok(_) if origin.is_some() && is_preflight(&request) => preflight(request.headers()),
        Ok(caller) => {
            let context = RequestContext { gateway, runtime, caller, id: id.clone(), options: Default::default() };
            request.extensions_mut().insert(context);
            routers.authenticated.call(request).await?
        }
        Err(error) => {
            let peer = client_address(&runtime.settings.server, peer, request.headers());
            tracing::info!(id = id.to_str().ok(), status = error.status.as_u16(), reason = error.code, %peer, "refused");
            let path = request.uri().path();
            let is_guarded = path.starts_with("/admin") || runtime.registries.route_for(path).is_some();
            if error.status == StatusCode::UNAUTHORIZED && !is_guarded {
                request.extensions_mut().insert(Denied(error));
                routers.denied.call(request).await?
            } else {
                endpoints::refuse(request, error)
            }
        }
    };
    let headers = response.headers_mut();
    headers.insert(REQUEST_ID, id);
    if let Some(origin) = origin {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
        headers.insert(header::VARY, HeaderValue::from_static("origin"));
    }
    if (is_stopping || is_surplus) && !headers.contains_key(header::UPGRADE) {
        headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    Ok(response)
}

/// Health probes are exempt, because orchestrators have no client certificate, and some speak only plain HTTP.
fn check_transport(tls: Option<&Tls>, request: &Request) -> Result<(), ApiError> {
    let Some(tls) = tls.filter(|_| !is_probe(request)) else { return Ok(()) };
    let Some(session) = request.extensions().get::<Arc<Session>>() else {
        let message = "This port takes HTTPS. Change the URL to start with https://.";
        return Err(ApiError::new(StatusCode::BAD_REQUEST, "https_required", message));
    };
    if tls.admits(session) {
        return Ok(());
    }
    let message = "This Waypost needs a valid client certificate from an authority in its server.tls.client_ca.";
    Err(ApiError::new(StatusCode::FORBIDDEN, "client_certificate_required", message))
}

fn preflight(asked: &HeaderMap) -> Response {
    let mut headers = HeaderMap::new();
    headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, PUT, PATCH, DELETE"));
    headers.insert(header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
    if let Some(names) = asked.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    (StatusCode::NO_CONTENT, headers).into_response()
}
