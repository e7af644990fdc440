//! The routes that read, cancel and delete stored responses, and the WebSocket transport.

mod metered;
mod socket;

use axum::routing::{get, post};
use axum::{Router, response::Response};
use http::{StatusCode, Uri};
use serde::Serialize;
use serde_json::json;
use waypost_providers::{Api, ApiError, Inbound, Item, ids::stable_hash};

pub(crate) use self::socket::Upgrade;
use super::{extract::PathName, paths::query_value, respond, stream};
use crate::cluster::responses::{Responses, Signal, Turn, id_of};
use crate::pipeline::{context::RequestContext, error::CallError, quota};
use crate::responses::{background, store_of};

const USUAL_PAGE: u64 = 20;
const MAX_PAGE: u64 = 100;

type Outcome = Result<Response, CallError>;

pub(super) fn routes() -> Router {
    let or_error = |outcome: Outcome| outcome.unwrap_or_else(|failure| respond::error(Api::Responses, failure));
    Router::new()
        .route("/v1/responses", get(socket::upgrade))
        .route(
            "/v1/responses/{id}",
            get(async move |context, id, uri| or_error(retrieve(context, id, uri).await))
                .delete(async move |context, id| or_error(delete(context, id).await)),
        )
        .route("/v1/responses/{id}/cancel", post(async move |context, id| or_error(cancel(context, id).await)))
        .route(
            "/v1/responses/{id}/input_items",
            get(async move |context, id, uri| or_error(input_items(context, id, uri).await)),
        )
}

async fn retrieve(context: RequestContext, PathName(id): PathName, uri: Uri) -> Outcome {
    let (store, turn) = find(&context, &id).await?;
    if query_value(&uri, "stream").is_none_or(|flag| !flag.eq_ignore_ascii_case("true")) {
        return Ok(respond::json_bytes(turn.response.get().to_owned()));
    }
    if turn.fields().background != Some(true) {
        return Err(ApiError::invalid(
            "invalid_request",
            Some("stream"),
            "Only a `background` response can be streamed again.",
        )
        .into());
    }
    let events = background::events(&context, store, id, number(&uri, "starting_after")?);
    Ok(respond::events(stream::body(Api::Responses, &context, events)))
}

async fn delete(context: RequestContext, PathName(id): PathName) -> Outcome {
    let (store, turn) = find(&context, &id).await?;
    if turn.fields().is_running() {
        store.signal(&turn.name, Signal::Cancel).await.map_err(ApiError::from)?;
    }
    store.delete(turn).await.map_err(ApiError::from)?;
    Ok(respond::json(&json!({"id": id, "object": "response.deleted", "deleted": true})))
}

/// Cancelling a response that has ended changes nothing.
async fn cancel(context: RequestContext, PathName(id): PathName) -> Outcome {
    let (store, mut turn) = find(&context, &id).await?;
    if turn.fields().background != Some(true) {
        return Err(ApiError::invalid("invalid_request", None, "Only a `background` response can be cancelled.").into());
    } else if turn.fields().is_running() {
        store.signal(&turn.name, Signal::Cancel).await.map_err(ApiError::from)?;
        turn = background::current(&store, turn).await.map_err(ApiError::from)?;
    }
    Ok(respond::json_bytes(turn.response.get().to_owned()))
}

async fn input_items(context: RequestContext, PathName(id): PathName, uri: Uri) -> Outcome {
    #[derive(Serialize)]
    struct Page {
        object: &'static str,
        data: Vec<Item>,
        first_id: Option<String>,
        last_id: Option<String>,
        has_more: bool,
    }
    let invalid = |name, message: &str| CallError::from(ApiError::invalid("invalid_request", Some(name), message));
    let limit = Some(number(&uri, "limit")?.unwrap_or(USUAL_PAGE)).filter(|limit| (1..=MAX_PAGE).contains(limit));
    let limit = limit.ok_or_else(|| invalid("limit", "`limit` must be from 1 to 100."))? as usize;
    let (store, turn) = find(&context, &id).await?;
    let input = store.input(&turn, context.runtime.settings.server.max_body_bytes).await.map_err(ApiError::from)?;

    // An item that came without an id gets one from its position, so that it has the same one on every page.
    let with_id = |(at, item): (usize, Item)| {
        (id_of(&item).unwrap_or_else(|| format!("msg_wp0{:016x}", stable_hash(&[&at.to_string(), item.get()]))), item)
    };
    let mut items: Vec<_> = input.ok_or_else(|| not_found(&id))?.into_iter().enumerate().map(with_id).collect();
    match query_value(&uri, "order").as_deref() {
        None | Some("desc") => items.reverse(),
        Some("asc") => {}
        Some(_) => return Err(invalid("order", "`order` must be `asc` or `desc`.")),
    }
    if let Some(after) = query_value(&uri, "after") {
        // The last one, because a provider may give several items one id, and paging must still end.
        let at = items.iter().rposition(|(id, _)| *id == after);
        items.drain(..=at.ok_or_else(|| invalid("after", "`after` must be the id of one of the items."))?);
    }
    let page = &items[..limit.min(items.len())];
    let [first_id, last_id] = [page.first(), page.last()].map(|item| item.map(|(id, _)| id.clone()));
    let data = page.iter().filter_map(|(id, item)| Inbound::listed_item(item, id)).collect();
    let page = Page { object: "list", data, first_id, last_id, has_more: items.len() > limit };
    Ok(respond::json_bytes(serde_json::to_string(&page).unwrap_or_default()))
}

/// Counts against the key's request rate. A key whose budget is spent can still read what it has paid for.
async fn find(context: &RequestContext, id: &str) -> Result<(Responses, Turn), CallError> {
    quota::count_poll(context).await?;
    let store = store_of(context).ok_or_else(|| {
        let message = "This Waypost stores no responses. The operator can set stored_responses.enabled.";
        ApiError::new(StatusCode::NOT_FOUND, "not_found", message)
    })?;
    let turn = store.find(id).await.map_err(ApiError::from)?.ok_or_else(|| not_found(id))?;
    let turn = background::current(&store, turn).await.map_err(ApiError::from)?;
    Ok((store, turn))
}

fn not_found(id: &str) -> ApiError {
    let message = format!(
        "Response with id '{id:.100}' not found. It has expired, was deleted, was not stored, or belongs to another key."
    );
    ApiError::new(StatusCode::NOT_FOUND, "not_found", message)
}

fn number(uri: &Uri, name: &'static str) -> Result<Option<u64>, ApiError> {
    let wrong = |_| ApiError::invalid("invalid_type", Some(name), format!("`{name}` must be a whole number."));
    query_value(uri, name).map(|text| text.parse().map_err(wrong)).transpose()
}
