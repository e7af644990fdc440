//! Reads a media request's body, which is either JSON or a multipart form.

use std::{convert::Infallible, sync::Arc};

use axum::body::Body;
use bytes::Bytes;
use futures_util::stream;
use http::{HeaderMap, StatusCode, header};
use multer::Multipart;
use waypost_providers::ApiError;
use waypost_providers::media::{Part, Upload};

use waypost_routing::MemoryPermit;

use crate::{endpoints::body, pipeline::context::RequestContext};

const MAX_PARTS: usize = 256;

pub(super) async fn read(context: &RequestContext, headers: &HeaderMap, body: Body) -> Result<Upload, ApiError> {
    let (body, permit) =
        body::read_with_permit(context, headers, body, context.runtime.settings.server.max_body_bytes).await?;
    let content_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    match multer::parse_boundary(content_type) {
        Ok(boundary) => parts(body, boundary, &permit).await.map(Upload::Form),
        Err(error @ multer::Error::NoBoundary) => Err(unreadable(error)),
        Err(_) => Ok(Upload::Json(body)),
    }
}

async fn parts(body: Bytes, boundary: String, permit: &Arc<MemoryPermit>) -> Result<Vec<Part>, ApiError> {
    let (mut form, mut parts) = (Multipart::new(stream::iter([Ok::<_, Infallible>(body)]), boundary), Vec::new());
    while let Some(field) = form.next_field().await.map_err(unreadable)? {
        if parts.len() == MAX_PARTS {
            return Err(unreadable(format_args!("it has over {MAX_PARTS} parts")));
        }
        parts.push(Part {
            name: field.name().ok_or_else(|| unreadable("a part has no name"))?.to_owned(),
            file_name: field.file_name().map(str::to_owned),
            content_type: field.content_type().map(ToString::to_string),
            bytes: permit.attach_to(field.bytes().await.map_err(unreadable)?),
        });
    }
    Ok(parts)
}

fn unreadable(why: impl std::fmt::Display) -> ApiError {
    let message = format!("The form can't be read: {why}. Let the HTTP client write it, and its Content-Type.");
    ApiError::new(StatusCode::BAD_REQUEST, "invalid_form", message)
}
