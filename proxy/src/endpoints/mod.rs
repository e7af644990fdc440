//! The HTTP routes. A handler only reads the request and writes the response. Policy belongs in the pipeline.

pub(crate) mod admin;
mod body;
mod extract;
mod gemini;
mod inference;
mod media;
mod models;
mod own_key;
pub(crate) mod paths;
mod readiness;
pub(crate) mod registry;
mod respond;
pub(crate) mod responses;
mod sign_on;
mod stream;
mod tool_loop;

use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Router, extract::Request};
use http::{HeaderMap, StatusCode, header};
use serde_json::json;
use waypost_providers::{Api, ApiError};

use crate::pipeline::context::RequestContext;

/// To serve a new client API, add its path here.
const MODEL_ROUTES: [(&str, Api); 8] = [
    ("/v1/chat/completions", Api::Chat),
    ("/v1/responses", Api::Responses),
    ("/v1/responses/compact", Api::ResponsesCompact),
    ("/v1/responses/input_tokens", Api::ResponsesCount),
    ("/v1/messages", Api::Messages),
    ("/v1/messages/count_tokens", Api::CountTokens),
    ("/v1/completions", Api::Completions),
    ("/v1/embeddings", Api::Embeddings),
];

#[derive(Clone)]
pub(crate) struct Routers {
    pub(crate) authenticated: Router,
    /// For a request whose key was refused, with the [`Denied`] error in it. No handler runs. A path that has no route
    /// gets its 404, since a wrong base URL is then the real mistake.
    pub(crate) denied: Router,
}

#[derive(Clone)]
pub(crate) struct Denied(pub(crate) ApiError);

pub(crate) fn routers() -> Routers {
    let deny = async |mut request: Request, _: Next| match request.extensions_mut().remove() {
        Some(Denied(error)) => refuse(request, error),
        None => StatusCode::UNAUTHORIZED.into_response(),
    };
    Routers {
        authenticated: routes().fallback(plugin_route).method_not_allowed_fallback(wrong_method).with_state(()),
        denied: routes().route_layer(from_fn(deny)).fallback(async |request| not_found(request)).with_state(()),
    }
}

fn routes() -> Router {
    let for_models = |api| -> MethodRouter { post(move |context, request| inference::handle(api, context, request)) };
    let alive = || async { respond::json(&json!({"status": "ok"})) };
    MODEL_ROUTES
        .into_iter()
        .fold(Router::new(), |router, (path, api)| router.route(path, for_models(api)))
        .route("/v1/models", get(models::list))
        .route("/v1/models/{*id}", get(models::retrieve))
        .route("/v1beta/models", get(models::list))
        .route("/v1beta/models/{*id}", get(models::retrieve).post(gemini::call))
        .merge(responses::routes())
        .route("/v1/registry", get(registry::registry))
        .route("/v1/registry/{kind}", get(registry::one_kind))
        .route("/v1/tools/{name}", post(registry::call_tool))
        .route("/v1/commands/{name}", post(registry::run_command))
        .route("/v1/skills/{*name}", get(registry::read_skill))
        .merge(media::routes())
        .route("/v1/key", get(own_key::describe))
        .merge(admin::routes())
        .merge(sign_on::routes())
        .route("/healthz", get(alive))
        .route("/readyz", get(readiness::check))
        .route("/metrics", get(metrics))
}

/// The dialect that a caller expects. On a path that several dialects share, only a header shows which it is.
fn dialect_of(path: &str, headers: &HeaderMap) -> Api {
    match MODEL_ROUTES.into_iter().find(|(route, _)| *route == path) {
        Some((_, api)) => api,
        None if path.starts_with("/v1beta") || headers.contains_key("x-goog-api-key") => Api::Gemini,
        None if headers.contains_key("anthropic-version") => Api::Messages,
        None => Api::Chat,
    }
}

async fn metrics(RequestContext { gateway, runtime, .. }: RequestContext, headers: HeaderMap) -> Response {
    match gateway.telemetry.render(runtime.keys.metrics_access(gateway.cluster.issued.load().as_deref(), &headers)) {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => {
            respond::error(Api::Chat, ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "metrics", error.to_string()))
        }
    }
}

async fn plugin_route(context: RequestContext, request: Request) -> Response {
    match context.runtime.registries.route_for(request.uri().path()) {
        Some(route) => registry::call_plugin_route(&**route, &context, request).await,
        None => not_found(request),
    }
}

fn not_found(request: Request) -> Response {
    let path = request.uri().path();
    let ending =
        |route: &&str| route.strip_prefix("/v1").is_some_and(|tail| path.trim_end_matches('/').ends_with(tail));
    let known = MODEL_ROUTES.into_iter().map(|(route, _)| route).chain(media::ROUTES.map(|(route, _)| route));
    let hint = match (known.chain(["/v1/models"]).find(ending), dialect_of(path, request.headers())) {
        (_, Api::Gemini) => {
            "Gemini's methods are at /v1beta/models/MODEL:METHOD. Check the client's base URL.".to_owned()
        }
        (Some(route), _) => format!("Did you mean {route}? Check the client's base URL."),
        (None, _) => "Chat is at /v1/chat/completions.".to_owned(),
    };
    let error =
        ApiError::new(StatusCode::NOT_FOUND, "unknown_route", format!("Waypost has no route {path:.200}. {hint}"));
    refuse(request, error)
}

async fn wrong_method(request: Request) -> Response {
    // Clients that try a WebSocket first fall back to plain HTTP at once on a 426, and retry on any other status.
    if request.headers().get(header::UPGRADE).is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket")) {
        let message =
            "Only /v1/responses takes a WebSocket, with a valid handshake. POST the request, with `stream: true`.";
        return refuse(request, ApiError::new(StatusCode::UPGRADE_REQUIRED, "websocket_unsupported", message));
    }
    let message = format!("{} does not take {}; see the Allow header.", request.uri().path(), request.method());
    refuse(request, ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message))
}

/// Answers with an error, without reading the body.
pub(crate) fn refuse(request: Request, error: ApiError) -> Response {
    let (head, unread) = request.into_parts();
    body::discard(&head.headers, unread.into_data_stream());
    respond::error(dialect_of(head.uri.path(), &head.headers), error)
}
