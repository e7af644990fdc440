//! The HTTP side of `/admin`. The caller's role has been checked already. What is left is to keep members to their team.

use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::{Router, extract::Request};
use http::{StatusCode, Uri, header};
use serde_json::{Value, json};
use waypost_registry::Role;
use waypost_routing::Notice;

use super::{Admin, AdminError, audit, flush_ledger, invalid, keys, live, requests, teams, usage};
use crate::endpoints::{body, extract::PathName, respond};
use crate::pipeline::context::RequestContext;

const MAX_BODY_BYTES: usize = 64 << 10;

type Handled = Result<Response, AdminError>;

pub(in crate::endpoints) fn routes() -> Router {
    Router::new()
        .route("/admin/me", get(me))
        .route("/admin/health", get(health).delete(reset_health))
        .route("/admin/chains", get(chains))
        .route("/admin/requests", get(search_requests))
        .route("/admin/requests/{*id}", get(show_request))
        .route("/admin/usage", get(report_usage))
        .route("/admin/audit", get(search_audit))
        .route("/admin/keys", get(list_keys).post(create_key))
        .route("/admin/keys/{name}", delete(revoke_key).patch(update_key))
        .route("/admin/keys/{name}/rotate", post(rotate_key))
        .route("/admin/teams", get(list_teams).post(create_team))
        .route("/admin/teams/{name}", get(show_team).patch(update_team).delete(delete_team))
        .route_layer(from_fn(run_to_end))
}

/// A change runs on if its client leaves, so that it can't stop short of its audit event.
async fn run_to_end(request: Request, next: Next) -> Response {
    if request.method().is_safe() {
        return next.run(request).await;
    }
    tokio::spawn(next.run(request)).await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

fn parameters(uri: &Uri) -> url::form_urlencoded::Parse<'_> {
    url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
}

/// A name may be written `~NAME`, since clients drop a path segment that is `.` or `..`.
fn unescaped(name: &str) -> &str {
    name.strip_prefix('~').unwrap_or(name)
}

/// The only team that the caller may see, if they are a member.
fn own_team(context: &RequestContext) -> Option<&str> {
    context.caller.team().filter(|_| context.caller.role() == Some(Role::Member)).map(|team| &*team.name)
}

fn keep_to_own_team(context: &RequestContext, filter: &mut Option<String>) -> Result<(), AdminError> {
    match own_team(context) {
        Some(own) if filter.get_or_insert_with(|| own.to_owned()) != own => Err(AdminError::OtherTeam),
        _ => Ok(()),
    }
}

fn sees_prompts(context: &RequestContext) -> bool {
    context.caller.role() == Some(Role::Admin)
}

/// An empty body is an object with no fields.
async fn read_fields(context: &RequestContext, request: Request) -> Result<Value, AdminError> {
    let (head, unread) = request.into_parts();
    let body = body::read(context, &head.headers, unread, MAX_BODY_BYTES).await.map_err(Box::new)?;
    serde_json::from_slice(if body.is_empty() { b"{}" } else { &body })
        .map_err(|error| invalid(format!("not JSON: {error}")))
}

async fn me(RequestContext { caller, .. }: RequestContext) -> Response {
    let (name, team) = (caller.person().map_or(caller.name(), |it| &it.user), caller.team().map(|it| &it.name));
    respond::json(&json!({"name": name, "role": caller.role(), "team": team, "signed_on": caller.person().is_some()}))
}

async fn health(context: RequestContext) -> Response {
    let health = &context.gateway.failover.health;
    respond::json(&json!({"troubles": health.statuses(), "learned": health.learned()}))
}

async fn reset_health(context: RequestContext, uri: Uri) -> Handled {
    let named = parameters(&uri).find(|(name, _)| name == "provider");
    let provider = named.map(|(_, name)| context.runtime.snapshot.provider(&name).map(|it| it.id.clone())).transpose();
    let provider = provider.map_err(|error| invalid(error.to_string()))?;
    let reset = Notice::Reset { provider: provider.clone() };
    context.gateway.failover.health.adopt(reset.clone());
    Admin::of(&context).record("health.reset", provider.as_deref().unwrap_or_default(), json!({})).await;
    context.gateway.stores.post(reset).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

async fn chains(context: RequestContext) -> Response {
    respond::json(&live::chains(&context.runtime.snapshot, &context.gateway.failover).await)
}

async fn search_requests(context: RequestContext, uri: Uri) -> Handled {
    let mut query = requests::query(parameters(&uri))?;
    keep_to_own_team(&context, &mut query.team)?;
    flush_ledger(&context).await;
    Ok(respond::json(&requests::search(&context.gateway.stores, query, sees_prompts(&context)).await?))
}

async fn show_request(context: RequestContext, PathName(id): PathName) -> Handled {
    flush_ledger(&context).await;
    Ok(respond::json(&requests::show(&context.gateway.stores, &id, own_team(&context), sees_prompts(&context)).await?))
}

async fn report_usage(context: RequestContext, uri: Uri) -> Handled {
    let mut query = usage::query(parameters(&uri).filter(|(name, _)| name != "format"))?;
    let format = parameters(&uri).find(|(name, _)| name == "format").map(|(_, format)| format);
    keep_to_own_team(&context, &mut query.team)?;
    flush_ledger(&context).await;
    let report = usage::report(&context.gateway.stores, &query).await?;
    let as_file = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, "attachment; filename=usage.csv"),
    ];
    match format.as_deref() {
        None | Some("json") => Ok(respond::json(&report)),
        Some("csv") => Ok((as_file, usage::to_csv(&query, &report)).into_response()),
        Some(_) => Err(invalid("format: expected json or csv")),
    }
}

async fn search_audit(context: RequestContext, uri: Uri) -> Handled {
    Ok(respond::json(&audit::search(&context.gateway.stores, audit::query(parameters(&uri))?).await?))
}

async fn list_keys(context: RequestContext) -> Handled {
    flush_ledger(&context).await;
    let keys = keys::list(&context.runtime.settings, &context.gateway.stores, own_team(&context)).await?;
    Ok(respond::json(&json!({"keys": keys})))
}

async fn create_key(context: RequestContext, request: Request) -> Handled {
    let fields = read_fields(&context, request).await?;
    let created = keys::create(&context.runtime.settings, &Admin::of(&context), fields).await?;
    context.gateway.cluster.load_keys().await.ok();
    Ok((StatusCode::CREATED, respond::json(&created)).into_response())
}

async fn update_key(context: RequestContext, PathName(name): PathName, request: Request) -> Handled {
    let patch = read_fields(&context, request).await?;
    let updated = keys::update(&context.runtime.settings, &Admin::of(&context), unescaped(&name), &patch).await?;
    context.gateway.cluster.load_keys().await?;
    Ok(respond::json(&updated))
}

async fn rotate_key(context: RequestContext, PathName(name): PathName, request: Request) -> Handled {
    let fields = read_fields(&context, request).await?;
    let rotated = keys::rotate(&Admin::of(&context), unescaped(&name), fields).await?;
    context.gateway.cluster.load_keys().await.ok();
    Ok(respond::json(&rotated))
}

async fn revoke_key(context: RequestContext, PathName(name): PathName, uri: Uri) -> Handled {
    if uri.query().is_some_and(|query| query.contains("forget")) {
        return Err(invalid("forget: only the command line can, with `waypost keys revoke NAME --forget`"));
    }
    keys::revoke(&Admin::of(&context), unescaped(&name), false).await?;
    context.gateway.cluster.load_keys().await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

async fn list_teams(context: RequestContext) -> Handled {
    flush_ledger(&context).await;
    let teams = teams::list(&context.runtime.settings, &context.gateway.stores, own_team(&context)).await?;
    Ok(respond::json(&json!({"teams": teams})))
}

async fn show_team(context: RequestContext, PathName(name): PathName) -> Handled {
    let name = unescaped(&name);
    keep_to_own_team(&context, &mut Some(name.to_owned()))?;
    flush_ledger(&context).await;
    let team = teams::list(&context.runtime.settings, &context.gateway.stores, Some(name)).await?.pop();
    Ok(respond::json(&team.ok_or_else(|| AdminError::UnknownTeam(name.to_owned()))?))
}

async fn create_team(context: RequestContext, request: Request) -> Handled {
    let fields = read_fields(&context, request).await?;
    let created = teams::create(&context.runtime.settings, &Admin::of(&context), fields).await?;
    context.gateway.cluster.load_keys().await.ok();
    Ok((StatusCode::CREATED, respond::json(&created)).into_response())
}

async fn update_team(context: RequestContext, PathName(name): PathName, request: Request) -> Handled {
    let patch = read_fields(&context, request).await?;
    let updated = teams::update(&context.runtime.settings, &Admin::of(&context), unescaped(&name), &patch).await?;
    context.gateway.cluster.load_keys().await?;
    Ok(respond::json(&updated))
}

async fn delete_team(context: RequestContext, PathName(name): PathName) -> Handled {
    teams::delete(&context.runtime.settings, &Admin::of(&context), unescaped(&name)).await?;
    context.gateway.cluster.load_keys().await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}
