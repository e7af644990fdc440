//! The audio, image and video routes. Each call is an ordinary [`Turn`].

pub(crate) mod upload;
pub(crate) mod videos;

use axum::{
    Extension, Router,
    extract::Request,
    response::Response,
    routing::{get, post},
};
use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderMap, HeaderValue, header};
use waypost_providers::{
    Api, ApiError, Inbound,
    media::{Media, Upload},
};
use waypost_routing::{Body, ResponseStream};

use crate::{
    accounting::record::Record,
    endpoints::{respond, stream},
    pipeline::{Refused, Turn, Walked, authenticate::RequestContext, options::RequestOptions},
};

const ROUTES: [(&str, Media); 5] = [
    ("/v1/audio/speech", Media::Speech),
    ("/v1/audio/transcriptions", Media::Transcription),
    ("/v1/audio/translations", Media::Translation),
    ("/v1/images/generations", Media::Image),
    ("/v1/images/edits", Media::ImageEdit),
];

pub(crate) fn routes() -> Router {
    let route = |router: Router, (path, media)| {
        router.route(path, post(move |Extension(admitted), request| make(media, admitted, request)))
    };
    ROUTES
        .into_iter()
        .fold(Router::new(), route)
        .route("/v1/videos", post(videos::create))
        .route("/v1/videos/{id}", get(videos::status))
        .route("/v1/videos/{id}/content", get(videos::content))
}

async fn make(media: Media, admitted: RequestContext, request: Request) -> Response {
    let mut record = Record::new(Api::Media(media), admitted.clone());
    match read(media, &admitted, request).await {
        Ok((inbound, options)) => {
            Made::by(&admitted, Turn::run(record, inbound, options)).await.map_or_else(|no| no, Made::send)
        }
        Err(error) => failed(&record.refused(error)),
    }
}

async fn read(
    media: Media,
    admitted: &RequestContext,
    request: Request,
) -> Result<(Inbound, RequestOptions), ApiError> {
    let (head, body) = request.into_parts();
    let upload = upload::read(admitted, &head.headers, body).await?;
    let (inbound, mut options) = (inbound(media, admitted, upload)?, RequestOptions::read(&head.headers)?);
    let names_none = inbound.models().is_none() && inbound.model().is_none_or(|model| model == "auto");
    if names_none && admitted.runtime.snapshot.has_model_for(media.registry()) {
        options.task.get_or_insert_with(|| media.registry().into());
    }
    Ok((inbound, options))
}

fn inbound(media: Media, admitted: &RequestContext, upload: Upload) -> Result<Inbound, ApiError> {
    let codecs = admitted.runtime.registries.media(media).iter();
    Inbound::media(media, upload, codecs.map(|(name, codec)| (name.to_owned(), codec.clone())).collect())
}

struct Made {
    record: Box<Record>,
    headers: HeaderMap,
    bytes: Bytes,
    /// A large file, in place of the bytes.
    file: Option<Box<ResponseStream>>,
}

impl Made {
    /// A failure comes back as the response that tells of it.
    async fn by(
        admitted: &RequestContext,
        turn: impl Future<Output = Result<Walked, Refused>> + Send,
    ) -> Result<Self, Response> {
        let walked = admitted.gateway.unless_cut_off(&mut turn.boxed()).await.map_err(|error| failed(&error))?;
        let (record, outcome) = walked.map_err(|refused| respond::refused(Api::Chat, &refused))?;
        let mut headers: HeaderMap = record.headers().into_iter().collect();
        let (bytes, file) = match outcome.map(|answer| answer.body) {
            Ok(Body::Whole(bytes)) => (bytes, None),
            Ok(Body::Stream(file)) => (Bytes::new(), Some(file)),
            Err(exhausted) => {
                let mut failure = respond::exhausted(record.api, exhausted);
                failure.headers_mut().extend(headers);
                return Err(failure);
            }
        };
        let content_type = record.last_asked().and_then(|attempt| attempt.progress.content_type);
        headers.extend(content_type.map(|it| (header::CONTENT_TYPE, HeaderValue::from_static(it))));
        headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        Ok(Self { record, headers, bytes, file })
    }

    fn send(self) -> Response {
        let body = self.file.map_or_else(|| self.bytes.into(), |file| stream::file(self.record, file));
        let mut response = Response::new(body);
        *response.headers_mut() = self.headers;
        response
    }
}

fn failed(error: &ApiError) -> Response {
    respond::error(Api::Chat, error)
}

fn unreadable() -> ApiError {
    ApiError::new(http::StatusCode::BAD_GATEWAY, "unreadable_reply", "The provider's reply cannot be read.")
}
