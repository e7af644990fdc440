//! `POST /v1beta/models/MODEL:METHOD`, the routes of Gemini's API.

use axum::{body::Body, extract::Request, response::Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderValue, StatusCode, header::CONTENT_TYPE};
use waypost_providers::{Api, ApiError, GeminiFraming};

use super::paths::{PathModel, query_value};
use super::{extract::PathName, inference, refuse};
use crate::pipeline::context::RequestContext;

/// Each method, with its API and whether it streams.
const METHODS: [(&str, Api, bool); 5] = [
    ("generateContent", Api::Gemini, false),
    ("streamGenerateContent", Api::Gemini, true),
    ("countTokens", Api::GeminiCount, false),
    ("embedContent", Api::GeminiEmbed, false),
    ("batchEmbedContents", Api::GeminiBatchEmbed, false),
];

pub(super) fn method(name: &str) -> Option<(Api, bool)> {
    METHODS.into_iter().find(|(known, ..)| *known == name).map(|(_, api, streams)| (api, streams))
}

pub(super) async fn call(context: RequestContext, PathName(target): PathName, mut request: Request) -> Response {
    let Some((model, (api, streams))) = target.rsplit_once(':').and_then(|(model, name)| Some((model, method(name)?)))
    else {
        let known = METHODS.map(|(name, ..)| name).join(", ");
        let message = format!("The path must end in `MODEL:METHOD`, where the method is one of {known}.");
        return refuse(request, ApiError::new(StatusCode::NOT_FOUND, "unknown_route", message));
    };
    request.extensions_mut().insert(PathModel { name: model.to_owned(), streams: Some(streams) });
    let wants_events = query_value(request.uri(), "alt").is_some_and(|format| format == "sse");
    let response = inference::handle(api, context, request).await;
    if !streams || !response.status().is_success() {
        return response;
    }
    let framing = if wants_events { GeminiFraming::Events } else { GeminiFraming::Array { is_open: false } };
    let (mut head, body) = response.into_parts();
    head.headers.insert(CONTENT_TYPE, HeaderValue::from_static(framing.content_type()));
    let reframed = stream::unfold(Some((body.into_data_stream(), framing)), |state| async {
        let (mut events, mut framing) = state?;
        match events.next().await {
            Some(next) => Some((next.map(|next| Bytes::from(framing.push(&next))), Some((events, framing)))),
            None => Some((Ok(Bytes::from_static(framing.finish())), None)),
        }
    });
    Response::from_parts(head, Body::from_stream(reframed))
}
