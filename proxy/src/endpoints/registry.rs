//! The registries over HTTP.

use std::{convert::Infallible, sync::Arc};

use axum::{Extension, body::Body, extract::Request, response::Response};
use bytes::Bytes;
use futures_util::StreamExt;
use http::{StatusCode, request::Parts};
use serde_json::{Map, Value, json};
use waypost_providers::{Api, ApiError};
use waypost_registry::{Caller, Origin, Registries, Registry, Route};

use crate::{
    agent::tools,
    endpoints::{body, extract::PathName, respond},
    pipeline::{authenticate::RequestContext, authorize, options::RequestOptions},
};

/// What a caller can use, by kind. How Waypost itself is put together is for the operator alone.
pub fn describe(registries: &Registries, caller: &Caller) -> Map<String, Value> {
    fn list<T>(registry: &Registry<T>, shows: impl Fn(&str) -> bool, about: impl Fn(&T) -> Value) -> Value {
        let entry = |(name, entry): (&str, &T)| {
            let mut described = json!({"name": name, "plugin": registry.plugin_of(name)});
            about(entry).as_object().into_iter().flatten().for_each(|(field, value)| described[field] = value.clone());
            described
        };
        registry.iter().filter(|(name, _)| shows(name)).map(entry).collect()
    }
    fn names<T>(registry: &Registry<T>) -> Value {
        list(registry, |_| true, |_| Value::Null)
    }

    let has = |name: &str| caller.may_use(name);
    let tools = tools::granted(registries, caller).into_values().map(|tools::GrantedTool { tool, plugin, .. }| {
        json!({"name": tool.name, "plugin": plugin, "description": tool.description, "parameters": tool.parameters})
    });
    let mut kinds = vec![
        ("tools", tools.collect()),
        (
            "commands",
            list(&registries.commands, has, |it| json!({"description": it.description(), "arguments": it.arguments()})),
        ),
        ("skills", list(&registries.skills, has, |skill| json!({"description": skill.description}))),
        ("auxiliary_tasks", names(&registries.auxiliary_tasks)),
    ];
    if *caller == Caller::Operator {
        kinds.extend([
            (
                "hooks",
                list(
                    &registries.hooks,
                    |_| true,
                    |it| json!({"point": it.point, "blocks_on_failure": it.blocks_on_failure}),
                ),
            ),
            ("tool_providers", names(&registries.tool_providers)),
            ("cli_commands", names(&registries.cli_commands)),
            ("providers", names(&registries.providers)),
            ("dialects", names(&registries.dialects)),
            ("auth_providers", names(&registries.auth_providers)),
            ("credential_pools", names(&registries.credential_pools)),
            ("transport_builders", names(&registries.transport_builders)),
            ("model_metadata", names(&registries.model_metadata)),
            ("tts", names(&registries.tts)),
            ("transcription", names(&registries.transcription)),
            ("image_gen", names(&registries.image_gen)),
            ("video_gen", names(&registries.video_gen)),
            ("context_engines", names(&registries.context_engines)),
            ("databases", names(&registries.databases)),
            ("coordinators", names(&registries.coordinators)),
            ("routes", names(&registries.routes)),
            ("platform_adapters", names(&registries.platform_adapters)),
            ("alert_listeners", names(&registries.alert_listeners)),
            ("memory", names(&registries.memory)),
            ("services", names(&registries.services)),
        ]);
    }
    kinds.into_iter().map(|(kind, entries)| (kind.to_owned(), entries)).collect()
}

pub(crate) async fn registry(Extension(admitted): Extension<RequestContext>) -> Response {
    respond::json(&describe(&admitted.runtime.registries, &admitted.caller).into())
}

pub(crate) async fn one_kind(Extension(admitted): Extension<RequestContext>, PathName(kind): PathName) -> Response {
    let mut kinds = describe(&admitted.runtime.registries, &admitted.caller);
    let entries = kinds.remove(&kind).map(|entries| json!({"object": "list", "data": entries}));
    answer(entries.ok_or_else(|| {
        missing(format!("registry `{kind}`. There are: {}", kinds.keys().cloned().collect::<Vec<_>>().join(", ")))
    }))
}

pub(crate) async fn call_tool(
    Extension(admitted): Extension<RequestContext>,
    PathName(name): PathName,
    request: Request,
) -> Response {
    let called = async {
        let (origin, arguments) = read_json(&admitted, request).await?;
        let output = tools::call_by_name(&admitted.gateway, &name, arguments, &origin).await?;
        Ok(output.to_json())
    };
    answer(called.await)
}

pub(crate) async fn run_command(
    Extension(admitted): Extension<RequestContext>,
    PathName(name): PathName,
    request: Request,
) -> Response {
    let ran = async {
        let (origin, body) = read_json(&admitted, request).await?;
        let command = admitted.runtime.registries.commands.get(&name).filter(|_| admitted.caller.may_use(&name));
        let command = command.ok_or_else(|| missing(format!("command `{name}`")))?;
        let result = command.run(body["arguments"].as_str().unwrap_or_default(), &origin).await;
        Ok(json!({"is_error": result.is_err(), "result": result.unwrap_or_else(|why| why)}))
    };
    answer(ran.await)
}

pub(crate) async fn read_skill(Extension(admitted): Extension<RequestContext>, PathName(name): PathName) -> Response {
    let read = async {
        let skill = admitted.runtime.registries.skills.get(&name).filter(|_| admitted.caller.may_use(&name));
        let skill = skill.ok_or_else(|| missing(format!("skill `{name}`")))?;
        Ok(json!({"name": name, "description": skill.description, "text": skill.read().await?}))
    };
    answer(read.await)
}

/// The plugin's route that a path is at or below.
pub(crate) fn route_of(registries: &Registries, path: &str) -> Option<Arc<dyn Route>> {
    let covers = |root: &str| path.strip_prefix(root).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    registries.routes.iter().find(|(root, _)| covers(root)).map(|(_, route)| route.clone())
}

pub(crate) async fn hand_over(route: &dyn Route, admitted: &RequestContext, request: Request) -> Response {
    let (origin, mut head, body) = match read(admitted, request).await {
        Ok(read) => read,
        Err(error) => return respond::error(Api::Chat, &error),
    };
    for secret_or_stale in ["authorization", "x-api-key", "content-encoding", "content-length"] {
        head.headers.remove(secret_or_stale);
    }
    let response = route.handle(http::Request::from_parts(head, body), origin, admitted.gateway.host()).await;
    response.map(|body| Body::from_stream(body.map(Ok::<_, Infallible>)))
}

async fn read(admitted: &RequestContext, request: Request) -> Result<(Origin, Parts, Bytes), ApiError> {
    let (head, unread) = request.into_parts();
    let body = body::read(admitted, &head.headers, unread, admitted.runtime.settings.server.max_body_bytes).await?;
    authorize::count_request(admitted).await.map_err(|refused| refused.error)?;
    Ok((RequestOptions::read(&head.headers)?.origin(&admitted.caller), head, body))
}

async fn read_json(admitted: &RequestContext, request: Request) -> Result<(Origin, Value), ApiError> {
    let (origin, _, body) = read(admitted, request).await?;
    let json = serde_json::from_slice(if body.trim_ascii().is_empty() { b"{}" } else { &body });
    let unreadable =
        |error| ApiError::new(StatusCode::BAD_REQUEST, "invalid_json", format!("The body is not JSON: {error}."));
    Ok((origin, json.map_err(unreadable)?))
}

fn missing(what: String) -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, "not_found", format!("This caller has no {what}."))
}

fn answer(outcome: Result<Value, ApiError>) -> Response {
    outcome.map_or_else(|error| respond::error(Api::Chat, &error), |body| respond::json(&body))
}
