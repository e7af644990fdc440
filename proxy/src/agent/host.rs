//! Implements [`Host`], the interface through which plugins call the gateway.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, future::BoxFuture};
use http::HeaderMap;
use serde_json::Value;
use waypost_providers::ApiError;
use waypost_registry::{Completed, Completion, HookPoint, Host, Origin, Registries, Tool, ToolOutput, ToolProvider};
use waypost_registry::{TurnEvent, store::Database};
use waypost_routing::RouteQuery;

use super::{Agent, Step, tools, transcribe};
use crate::pipeline::context::{RequestContext, RequestOptions, request_id};
use crate::{gateway::Gateway, hooks::Hooks, pipeline};

pub(crate) struct GatewayHost(pub(crate) Arc<Gateway>);

impl GatewayHost {
    fn context_for(&self, request: Completion) -> (RequestContext, Value) {
        let Completion { body, provider, timeout, purpose, origin, .. } = request;
        let options =
            RequestOptions { provider: provider.map(Arc::from), timeout, purpose, ..RequestOptions::of(&origin) };
        let (gateway, id) = (self.0.clone(), request_id(&HeaderMap::new()));
        (RequestContext { runtime: gateway.runtime(), gateway, caller: origin.caller, id, options }, body)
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

    fn has_price<'a>(&'a self, model: &'a str, origin: &'a Origin) -> BoxFuture<'a, Result<bool, ApiError>> {
        async move {
            let query = RouteQuery { model: Some(model), surface: origin.surface.as_deref(), ..RouteQuery::default() };
            let plan = self.0.runtime().snapshot.plan(&query).await?;
            Ok(plan.targets.first().is_none_or(|target| target.prices().is_some()))
        }
        .boxed()
    }

    fn models(&self) -> BoxFuture<'_, Vec<String>> {
        async { self.0.runtime().snapshot.list_models().await.into_iter().map(|entry| entry.id).collect() }.boxed()
    }

    fn complete(&self, request: Completion) -> BoxFuture<'_, Result<Completed, ApiError>> {
        let (context, body) = self.context_for(request);
        async move { pipeline::complete(context, &body).await }.boxed()
    }

    fn transcribe<'a>(
        &'a self,
        audio: Bytes,
        content_type: &'a str,
        origin: &'a Origin,
    ) -> BoxFuture<'a, Result<String, ApiError>> {
        let (context, _) = self.context_for(Completion::new(Value::Null, origin.clone()));
        transcribe::transcribe(context, audio, content_type).boxed()
    }

    fn run_turn(&self, request: Completion, tools: &[&str]) -> BoxStream<'static, TurnEvent> {
        let max_rounds = request.max_rounds;
        let (context, body) = self.context_for(request);
        match Agent::new(context, body, tools) {
            Ok(agent) => {
                events(Agent { max_rounds: max_rounds.unwrap_or(agent.max_rounds), ..agent.without_caller_tools() })
            }
            Err(error) => stream::iter([TurnEvent::End(Err(error))]).boxed(),
        }
    }

    fn interactive_turn(&self, request: Completion, own: &[Arc<dyn ToolProvider>]) -> BoxStream<'static, TurnEvent> {
        let (context, body) = self.context_for(request);
        events(Agent::attended(context, body, own))
    }

    fn notify(&self, point: HookPoint, arguments: Value, origin: &Origin) {
        Hooks { registries: &self.registries(), origin }.notify(point, || arguments);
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

    fn take_injected(&self, origin: &Origin) -> String {
        self.0.sessions.take_injected(origin)
    }

    fn reload(&self) {
        self.0.reload_wanted.notify_one();
    }
}

fn events(agent: Agent) -> BoxStream<'static, TurnEvent> {
    let events = |step| match step {
        Step::Round { route, .. } => vec![TurnEvent::Routed(route)],
        Step::Chunk(delta) => {
            delta.reasoning.map(TurnEvent::Thought).into_iter().chain(delta.text.map(TurnEvent::Text)).collect()
        }
        Step::Tools(event) => vec![event],
        Step::End(outcome) => vec![TurnEvent::End(outcome.map_err(|failed| failed.error))],
    };
    agent.steps().map(events).flat_map(stream::iter).boxed()
}
