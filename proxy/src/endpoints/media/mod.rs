//! The audio, image, video, rerank and moderation routes. Each request goes through the same pipeline as a chat request.

mod upload;
mod videos;

use std::sync::Arc;

use axum::routing::{get, post};
use axum::{Router, extract::Request};
use futures_util::{FutureExt, future::BoxFuture};
use waypost_providers::media::{Media, Upload};
use waypost_providers::{Api, ApiError, Inbound};

use super::{paths::PathModel, respond};
use crate::gateway::Gateway;
use crate::pipeline::{self, call::ModelCall, context::RequestContext, error::CallError, reply::Reply};

pub(super) const ROUTES: [(&str, Media); 7] = [
    ("/v1/audio/speech", Media::Speech),
    ("/v1/audio/transcriptions", Media::Transcription),
    ("/v1/audio/translations", Media::Translation),
    ("/v1/images/generations", Media::Image),
    ("/v1/images/edits", Media::ImageEdit),
    ("/v1/rerank", Media::Rerank),
    ("/v1/moderations", Media::Moderation),
];

pub(super) fn routes() -> Router {
    let route = |router: Router, (path, media)| {
        let handler =
            async move |context, request| respond::media(Api::Media(media), handle(media, context, request).await);
        router.route(path, post(handler))
    };
    ROUTES
        .into_iter()
        .fold(Router::new(), route)
        .route("/v1/videos", post(videos::create))
        .route("/v1/videos/{id}", get(videos::status))
        .route("/v1/videos/{id}/content", get(videos::content))
}

async fn handle(media: Media, context: RequestContext, request: Request) -> Result<Reply, CallError> {
    let (gateway, mut call) = (context.gateway.clone(), ModelCall::new(Api::Media(media), Arc::new(context)));
    match read(media, &mut call, request).await {
        Ok(inbound) => finish(&gateway, pipeline::run(call, inbound).boxed()).await,
        Err(error) => Err(call.refuse(error)),
    }
}

async fn finish(gateway: &Gateway, call: BoxFuture<'_, Result<Reply, CallError>>) -> Result<Reply, CallError> {
    gateway.unless_cut_off(call).await?
}

/// A request that names no model goes to the side task for its kind of media, if the config has one.
async fn read(media: Media, call: &mut ModelCall, request: Request) -> Result<Inbound, ApiError> {
    let (head, body) = request.into_parts();
    let mut inbound = parse(media, &call.context, upload::read(&call.context, &head.headers, body).await?)?;
    let with_model = |inbound: &Inbound, name, context: &RequestContext| {
        let permit = context.memory().permit();
        permit.grow(inbound.bytes().len())?;
        inbound.with_model(name, None, |bytes| permit.attach_to(bytes))
    };
    if let Some(PathModel { name, .. }) = head.extensions.get() {
        inbound = with_model(&inbound, name, &call.context)?;
    }
    let names_none = inbound.models().is_none() && inbound.model().is_none_or(|model| model == "auto");
    let uses_task = names_none && call.context.runtime.snapshot.has_model_for(media.registry());
    if let Some(name) = media.default_model().filter(|_| names_none && !uses_task) {
        inbound = with_model(&inbound, name, &call.context)?;
    }
    let options = call.read_options(&head.headers)?;
    if uses_task {
        options.task.get_or_insert_with(|| media.registry().into());
    }
    Ok(inbound)
}

fn parse(media: Media, context: &RequestContext, upload: Upload) -> Result<Inbound, ApiError> {
    let codecs = context.runtime.registries.media(media).iter();
    Inbound::media(media, upload, codecs.map(|(name, codec)| (name.to_owned(), codec.clone())).collect())
}
