//! Routes that list the registries, and that call their tools, commands, skills and plugin routes.

use std::convert::Infallible;

use axum::{body::Body, extract::Request, response::Response};
use bytes::Bytes;
use futures_util::StreamExt;
use http::{StatusCode, request::Parts};
use serde_json::{Map, Value, json};
use waypost_providers::{Api, ApiError};
use waypost_registry::{Caller, Origin, Registries, Role, Route};

use super::{admin, body, extract::PathName, respond};
use crate::agent::tools;
use crate::pipeline::context::{RequestContext, RequestOptions};
use crate::pipeline::quota;

/// Lists what a caller can use, by registry. Only admins and viewers see the registries that make up Waypost itself.
pub fn describe(registries: &Registries, caller: &Caller) -> Map<String, Value> {
    let mut kinds = Map::new();
    let tools = tools::granted(registries, caller).into_values().map(|tools::GrantedTool { tool, plugin, .. }| {
        json!({"name": tool.name, "plugin": plugin, "description": tool.description, "parameters": tool.parameters})
    });
    kinds.insert("tools".to_owned(), tools.collect());
    for (kind, entries) in registries.list() {
        let needs_grant = matches!(kind, "commands" | "skills");
        if needs_grant || kind == "auxiliary_tasks" || caller.role() >= Some(Role::Viewer) {
            let shown = entries.into_iter().filter(|(name, _)| !needs_grant || caller.may_use(name));
            kinds.insert(kind.to_owned(), shown.map(|(name, plugin)| entry(registries, kind, name, plugin)).collect());
        }
    }
    kinds
}

fn entry(registries: &Registries, kind: &str, name: &str, plugin: &str) -> Value {
    let details = match kind {
        "commands" => (registries.commands.get(name)).map(
            |it| json!({"name": name, "plugin": plugin, "description": it.description(), "arguments": it.arguments()}),
        ),
        "skills" => {
            registries.skills.get(name).map(|it| json!({"name": name, "plugin": plugin, "description": it.description}))
        }
        "hooks" => (registries.hooks.get(name)).map(
            |it| json!({"name": name, "plugin": plugin, "point": it.point, "blocks_on_failure": it.blocks_on_failure}),
        ),
        _ => None,
    };
    details.unwrap_or_else(|| json!({"name": name, "plugin": plugin}))
}

pub(super) async fn registry(context: RequestContext) -> Response {
    respond::json(&describe(&context.runtime.registries, &context.caller).into())
}

pub(super) async fn one_kind(context: RequestContext, PathName(kind): PathName) -> Response {
    let mut kinds = describe(&context.runtime.registries, &context.caller);
    let entries = kinds.remove(&kind).map(|entries| json!({"object": "list", "data": entries}));
    answer(entries.ok_or_else(|| {
        missing(format!("registry `{kind}`. There are: {}", kinds.keys().cloned().collect::<Vec<_>>().join(", ")))
    }))
}

pub(super) async fn call_tool(context: RequestContext, PathName(name): PathName, request: Request) -> Response {
    let called = async {
        let (origin, arguments) = read_json(&context, request).await?;
        let output = tools::call_by_name(&context.gateway, &name, arguments, &origin).await?;
        Ok(output.to_json())
    };
    answer(called.await)
}

pub(super) async fn run_command(context: RequestContext, PathName(name): PathName, request: Request) -> Response {
    let ran = async {
        let (origin, body) = read_json(&context, request).await?;
        let command = context.runtime.registries.commands.get(&name).filter(|_| context.caller.may_use(&name));
        let command = command.ok_or_else(|| missing(format!("command `{name}`")))?;
        let result = command.run(body["arguments"].as_str().unwrap_or_default(), &origin).await;
        Ok(json!({"is_error": result.is_err(), "result": result.unwrap_or_else(|why| why)}))
    };
    answer(ran.await)
}

pub(super) async fn read_skill(context: RequestContext, PathName(name): PathName) -> Response {
    let read = async {
        let skill = context.runtime.registries.skills.get(&name).filter(|_| context.caller.may_use(&name));
        let skill = skill.ok_or_else(|| missing(format!("skill `{name}`")))?;
        Ok(json!({"name": name, "description": skill.description, "text": skill.read().await?}))
    };
    answer(read.await)
}

pub(super) async fn call_plugin_route(route: &dyn Route, context: &RequestContext, request: Request) -> Response {
    let (origin, mut head, body) = match read(context, request).await {
        Ok(read) => read,
        Err(error) => return respond::error(Api::Chat, error),
    };
    for secret_or_stale in ["authorization", "x-api-key", "cookie", "content-encoding", "content-length"] {
        head.headers.remove(secret_or_stale);
    }
    let request = http::Request::from_parts(head, body);
    let change = admin::audit::PluginChange::of(&request);
    let response = route.handle(request, origin, context.gateway.host()).await;
    if let Some(change) = change.filter(|_| response.status().is_success()) {
        change.record(context).await;
    }
    response.map(|body| Body::from_stream(body.map(Ok::<_, Infallible>)))
}

async fn read(context: &RequestContext, request: Request) -> Result<(Origin, Parts, Bytes), ApiError> {
    let (head, unread) = request.into_parts();
    let body = body::read(context, &head.headers, unread, context.runtime.settings.server.max_body_bytes).await?;
    // An admin's work must not depend on their team's budget.
    if !head.uri.path().starts_with("/admin") {
        quota::count_request(context).await.map_err(|refused| refused.error)?;
    }
    Ok((RequestContext { options: RequestOptions::read(&head.headers)?, ..context.clone() }.origin(), head, body))
}

async fn read_json(context: &RequestContext, request: Request) -> Result<(Origin, Value), ApiError> {
    let (origin, _, body) = read(context, request).await?;
    let json = serde_json::from_slice(if body.trim_ascii().is_empty() { b"{}" } else { &body });
    let unreadable =
        |error| ApiError::new(StatusCode::BAD_REQUEST, "invalid_json", format!("The body is not JSON: {error}."));
    Ok((origin, json.map_err(unreadable)?))
}

fn missing(what: String) -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, "not_found", format!("This caller has no {what}."))
}

fn answer(outcome: Result<Value, ApiError>) -> Response {
    outcome.map_or_else(|error| respond::error(Api::Chat, error), |body| respond::json(&body))
}
