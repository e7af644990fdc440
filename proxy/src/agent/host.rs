//! The gateway as plugins see it.

use std::sync::Arc;

use futures_util::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use http::{HeaderMap, StatusCode};
use serde_json::Value;
use waypost_providers::{Api, ApiError, Inbound};
use waypost_registry::{
    Completed, Completion, HookPoint, Host, Origin, Registries, Tool, ToolOutput, ToolProvider, TurnEvent,
    store::Database,
};
use waypost_routing::{Body, RouteQuery};

use crate::{
    accounting::record::Record,
    agent::{Agent, Step, tools},
    endpoints::models::list_models,
    gateway::Gateway,
    hooks::Hooks,
    pipeline::{
        Turn,
        authenticate::{RequestContext, request_id},
        options::RequestOptions,
    },
};

pub(crate) struct GatewayHost(pub(crate) Arc<Gateway>);

impl GatewayHost {
    fn admit(&self, request: Completion) -> (RequestContext, RequestOptions, Value) {
        let Completion { body, provider, timeout, purpose, origin } = request;
        let options =
            RequestOptions { provider: provider.map(Arc::from), timeout, purpose, ..RequestOptions::of(&origin) };
        let (gateway, id) = (self.0.clone(), request_id(&HeaderMap::new()));
        (RequestContext { runtime: gateway.runtime(), gateway, caller: origin.caller, id }, options, body)
    }
}

impl Host for GatewayHost {
    fn registries(&self) -> Arc<Registries> {
        self.0.runtime().registries.clone()
    }

    fn tools(&self, origin: &Origin) -> Vec<Arc<Tool>> {
        tools::granted(&self.registries(), &origin.caller).into_values().map(|offer| offer.tool).collect()
    }

    fn call_tool<'a>(
        &'a self,
        name: &'a str,
        arguments: Value,
        origin: &'a Origin,
    ) -> BoxFuture<'a, Result<ToolOutput, ApiError>> {
        async move { tools::call_by_name(&self.0, name, arguments, origin).await }.boxed()
    }

    fn resolve<'a>(
        &'a self,
        provider: Option<&'a str>,
        model: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Vec<[Arc<str>; 2]>, ApiError>> {
        async move {
            let plan = self
                .0
                .runtime()
                .snapshot
                .plan(&RouteQuery { provider, model, models: Some(&[]), ..RouteQuery::default() })
                .await?;
            Ok(plan.targets.iter().map(|target| [target.provider.id.clone(), target.base_url().into()]).collect())
        }
        .boxed()
    }

    fn models(&self) -> BoxFuture<'_, Vec<String>> {
        async { list_models(&self.0.runtime().snapshot).await.into_iter().map(|entry| entry.id).collect() }.boxed()
    }

    fn complete(&self, request: Completion) -> BoxFuture<'_, Result<Completed, ApiError>> {
        let (admitted, options, body) = self.admit(request);
        async move { complete(admitted, &body, options).await }.boxed()
    }

    fn converse(&self, request: Completion, tools: &[&str]) -> BoxStream<'static, TurnEvent> {
        let (admitted, options, body) = self.admit(request);
        match Agent::new(admitted, options, body, tools) {
            Ok(agent) => events(agent.alone()),
            Err(error) => stream::iter([TurnEvent::End(Err(error))]).boxed(),
        }
    }

    fn attend(&self, request: Completion, own: &[Arc<dyn ToolProvider>]) -> BoxStream<'static, TurnEvent> {
        let (admitted, options, body) = self.admit(request);
        events(Agent::attended(admitted, options, body, own))
    }

    fn tell(&self, point: HookPoint, arguments: Value, origin: &Origin) {
        Hooks { registries: &self.registries(), origin }.tell(point, || arguments);
    }

    fn needs_key(&self) -> bool {
        self.0.needs_key()
    }

    fn database(&self) -> Option<Arc<dyn Database>> {
        self.0.stores.database.clone()
    }

    fn inject(&self, origin: &Origin, role: &str, content: &str) -> bool {
        self.0.sessions.inject(origin, role, content)
    }

    fn reload(&self) {
        self.0.reload_wanted.notify_one();
    }
}

fn events(agent: Agent) -> BoxStream<'static, TurnEvent> {
    let events = |step| match step {
        Step::Round { route, .. } => vec![TurnEvent::Routed(route)],
        Step::Chunk(chunk) => {
            let delta = &chunk["choices"][0]["delta"];
            let first_of = |fields: &[&str]| fields.iter().find_map(|field| delta[*field].as_str()).map(str::to_owned);
            let thought = first_of(&["reasoning_content", "reasoning", "reasoning_text"]).map(TurnEvent::Thought);
            thought.into_iter().chain(first_of(&["content", "refusal"]).map(TurnEvent::Text)).collect()
        }
        Step::Tools(event) => vec![event],
        Step::End(outcome) => vec![TurnEvent::End(outcome.map_err(|halt| halt.exhausted.error))],
    };
    agent.steps().map(events).flat_map(stream::iter).boxed()
}

/// A chat call that Waypost makes on a caller's behalf, with a record of its own.
pub(crate) async fn complete(
    admitted: RequestContext,
    request: &Value,
    options: RequestOptions,
) -> Result<Completed, ApiError> {
    let streams = || ApiError::new(StatusCode::BAD_REQUEST, "invalid_type", "`stream` must be false.");
    let inbound = Inbound::parse(Api::Chat, request.to_string().into(), &HeaderMap::new())?;
    let turn = Turn::run(Record::new(Api::Chat, admitted), inbound, options).await;
    let (record, outcome) = turn.map_err(|refused| refused.error)?;
    let Body::Whole(bytes) = outcome.map_err(|exhausted| exhausted.error)?.body else { return Err(streams()) };
    let (provider, model) = record.target().map(|it| (it.provider.id.clone(), it.model.clone())).unwrap_or_default();
    let body = serde_json::from_slice(&bytes).map_err(|_| streams())?;
    Ok(Completed { body, provider, model, usage: record.bill.usage, cost: record.bill.cost })
}
