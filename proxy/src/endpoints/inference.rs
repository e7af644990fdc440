//! The routes that ask a model: from a client's bytes to a [`Turn`], and from its outcome to a response.

use axum::{extract::Request, response::Response};
use futures_util::FutureExt;
use http::request::Parts;
use tokio::time::timeout;
use waypost_providers::{Api, ApiError, Inbound};
use waypost_routing::Body;

use crate::{
    accounting::record::Record,
    endpoints::{body, respond, stream},
    pipeline::{Turn, Walked, authenticate::RequestContext, options::RequestOptions},
};

pub(crate) async fn run(api: Api, admitted: RequestContext, request: Request) -> Response {
    let mut record = Record::new(api, admitted.clone());
    let (inbound, mut options) = match read(api, &admitted, request).await {
        Ok(read) => read,
        Err(error) => return respond::error(api, &record.refused(error)),
    };
    if let Some(tools) = options.tools.take() {
        record.discard();
        return crate::endpoints::tool_loop::respond(admitted, inbound, options, &tools).boxed().await;
    }
    let (streams, mut walking) = (inbound.streams(), Turn::run(record, inbound, options).boxed());
    let walked = admitted.gateway.unless_cut_off(&mut walking);
    // Headers wait for the first content, so that they can tell the route and a failure can have its own status.
    let walked =
        if streams { timeout(admitted.runtime.snapshot.policy.keep_alive, walked).await } else { Ok(walked.await) };
    match walked {
        Ok(Ok(Ok(walked))) => answer(api, walked),
        Ok(Ok(Err(refused))) => respond::refused(api, &refused),
        Ok(Err(cut_off)) => respond::error(api, &cut_off),
        Err(_) => respond::events(stream::while_walking(api, &admitted, walking)),
    }
}

async fn read(api: Api, admitted: &RequestContext, request: Request) -> Result<(Inbound, RequestOptions), ApiError> {
    let (Parts { headers, .. }, body) = request.into_parts();
    let (body, permit) =
        body::read_with_permit(admitted, &headers, body, admitted.runtime.settings.server.max_body_bytes).await?;
    let inbound = Inbound::parse(api, body, &headers)?;
    permit.grow(inbound.index_bytes())?;
    Ok((inbound, RequestOptions::read(&headers)?))
}

fn answer(api: Api, (record, outcome): Walked) -> Response {
    let route = record.headers();
    let mut response = match outcome.map(|answer| answer.body) {
        Ok(Body::Whole(bytes)) if record.streams => respond::events(bytes.into()),
        Ok(Body::Whole(bytes)) => respond::json_bytes(bytes),
        Ok(Body::Stream(live)) => respond::events(stream::committed(record, live)),
        Err(exhausted) => respond::exhausted(api, exhausted),
    };
    response.headers_mut().extend(route);
    response
}
