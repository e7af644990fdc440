//! `waypost chat`: sends one prompt through the same limits, hooks and ledger as a server would.

use std::io;

use futures_util::StreamExt;
use serde_json::json;
use waypost_registry::{Caller, CommandError, Completion, Origin, TurnEvent};
use waypost_routing::RouteQuery;

use crate::context::{Context, unresolved};
use crate::{args::Chat, output};

pub(crate) async fn run(context: &Context, chat: Chat) -> Result<(), CommandError> {
    let Chat { prompt, provider, model, tools, format } = chat;
    let runtime = context.runtime().await?;
    let ask = RouteQuery { model: model.as_deref(), provider: provider.as_deref(), ..RouteQuery::default() };
    runtime.snapshot.plan(&ask).await.map_err(unresolved)?;
    let prompt = if prompt == "-" { io::read_to_string(io::stdin())? } else { prompt };
    let body = json!({"model": model, "messages": [{"role": "user", "content": prompt}], "stream": !format.json});
    let origin = Origin { surface: Some("cli".into()), ..Origin::new(Caller::Operator) };

    let (host, tools) = (context.start(runtime).await?.host(), tools.iter().map(String::as_str).collect::<Vec<_>>());
    let mut turn = host.run_turn(Completion { provider, ..Completion::new(body, origin) }, &tools);
    let mut routes = Vec::new();
    while let Some(event) = turn.next().await {
        match event {
            TurnEvent::Routed(route) => routes.push(route),
            TurnEvent::Text(text) => output::part(&text)?,
            TurnEvent::End(Ok(completed)) if format.json => output::json(&completed.body)?,
            TurnEvent::End(outcome) => {
                if !routes.is_empty() && !format.json {
                    output::line("")?;
                }
                outcome?;
            }
            _ => {}
        }
    }
    routes.iter().for_each(output::note);
    Ok(())
}
