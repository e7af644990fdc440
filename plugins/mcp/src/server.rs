//! An MCP server as a tool provider. A background task keeps it connected, and publishes its status and tools.
//!
//! The last tool list is kept while the server is down, so that a brief outage does not change prompts.

use std::sync::{Arc, OnceLock};
use std::{collections::BTreeMap, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use rmcp::model::{self, CallToolRequestParams, CallToolResponse};
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio::select;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use waypost_config::Env;
use waypost_registry::{Origin, Tool, ToolOutput, ToolProvider};

use crate::{Description, error::Error, names, readers::Reader, session::Session};

const MAX_TOOLS: usize = 2000;
const MIN_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// The minimum time between tool listings, however often a server announces a change.
const LISTING_GAP: Duration = Duration::from_millis(200);
/// How long a tool call waits for a disconnected server to come back.
const RECONNECT_WAIT: Duration = Duration::from_secs(3);

pub(crate) struct Server {
    shared: Arc<Shared>,
    /// When the background task started, and the sender that stops it.
    task: OnceLock<(Instant, watch::Sender<()>)>,
}

/// The state that a `Server` shares with its background task.
struct Shared {
    description: Description,
    env: Env,
    status: watch::Sender<Status>,
    /// Notified to have the tools listed again, which also checks that the connection works.
    stale: Arc<Notify>,
}

struct Status {
    peer: Result<Peer<RoleClient>, Arc<Error>>,
    tools: Table,
}

/// Maps a tool's registry name to what a call does, and its definition.
type Table = BTreeMap<String, (Action, Arc<Tool>)>;

#[derive(Clone, PartialEq)]
enum Action {
    /// Calls the tool that has this name at the server.
    Call(String),
    Read(Reader),
}

impl Server {
    pub(crate) fn new(description: Description, env: &Env) -> Self {
        let status = watch::Sender::new(Status { peer: Err(Error::Starting.into()), tools: Table::new() });
        let shared = Shared { description, env: env.clone(), status, stale: Arc::default() };
        Self { shared: shared.into(), task: OnceLock::new() }
    }

    pub(crate) fn description(&self) -> &Description {
        &self.shared.description
    }

    /// Starts the background task if necessary, and waits for its first attempt until `wait` after the task began.
    pub(crate) async fn start(&self, wait: Duration) -> Result<(), String> {
        let (started, _) = self.task.get_or_init(|| {
            let (stop, stopped) = watch::channel(());
            tokio::spawn(self.shared.clone().keep_connected(stopped));
            (Instant::now(), stop)
        });
        let is_settled = |status: &Status| !matches!(&status.peer, Err(error) if matches!(**error, Error::Starting));
        self.peer_when(is_settled, *started + wait).await.map(drop)
    }

    pub(crate) async fn stop(&self) {
        if let Some((_, stop)) = self.task.get() {
            stop.send_replace(());
            stop.closed().await;
        }
    }

    async fn peer_when(&self, holds: fn(&Status) -> bool, deadline: Instant) -> Result<Peer<RoleClient>, String> {
        let mut status = self.shared.status.subscribe();
        timeout_at(deadline, status.wait_for(holds).map(drop)).await.ok();
        status.borrow().peer.clone().map_err(|cause| self.shared.error(&cause))
    }

    async fn try_call(&self, action: Action, arguments: Value) -> Result<ToolOutput, String> {
        let is_up = |status: &Status| status.peer.as_ref().is_ok_and(|peer| !peer.is_transport_closed());
        let peer = self.peer_when(is_up, Instant::now() + RECONNECT_WAIT).await?;
        let limit = self.description().call_timeout;
        // A call is never sent twice: the tool may have run.
        let cause = match timeout(limit, action.run(&peer, arguments)).await {
            Ok(Ok(Some(output))) => return Ok(output),
            Ok(Err(ServiceError::McpError(refusal))) => return Ok(ToolOutput::error(refusal.message)),
            Ok(Ok(None)) => Error::Unfinished,
            Ok(Err(error)) => error.into(),
            Err(_) => Error::Timeout(limit, "timeout"),
        };
        self.shared.stale.notify_one();
        Err(self.shared.error(&cause))
    }
}

impl ToolProvider for Server {
    fn tools(&self) -> Vec<Arc<Tool>> {
        self.shared.status.borrow().tools.values().map(|(_, tool)| tool.clone()).collect()
    }

    fn call<'a>(&'a self, tool: &'a Tool, arguments: Value, _: &'a Origin) -> BoxFuture<'a, ToolOutput> {
        let action = self.shared.status.borrow().tools.get(&tool.name).map(|(action, _)| action.clone());
        Box::pin(async move {
            let Some(action) = action else { return ToolOutput::error("The server no longer has this tool.") };
            self.try_call(action, arguments).await.unwrap_or_else(ToolOutput::error)
        })
    }
}

impl Action {
    /// `None` if the server wants more input, or has started a task.
    async fn run(self, peer: &Peer<RoleClient>, arguments: Value) -> Result<Option<ToolOutput>, ServiceError> {
        let mut request = match self {
            Self::Call(name) => CallToolRequestParams::new(name),
            Self::Read(reader) => return reader.call(peer, arguments).await.map(Some),
        };
        request.arguments = serde_json::from_value(arguments).ok();
        let CallToolResponse::Complete(result) = peer.call_tool_once(request).await? else { return Ok(None) };
        Ok(Some(ToolOutput {
            content: result.content.iter().map(|block| json!(block)).collect(),
            structured: result.structured_content,
            is_error: result.is_error == Some(true),
        }))
    }
}

impl Shared {
    fn error(&self, cause: &Error) -> String {
        format!("MCP server `{}`: {cause}", self.description.name)
    }

    async fn keep_connected(self: Arc<Self>, mut stopped: watch::Receiver<()>) {
        let mut backoff = MIN_BACKOFF;
        loop {
            let (began, mut session) = (Instant::now(), None);
            let error = select! {
                Err(error) = self.follow(&mut session) => Some(Arc::new(error)),
                _ = stopped.changed() => None,
            };
            self.status.send_modify(|status| status.peer = Err(error.clone().unwrap_or_else(|| Error::Closed.into())));
            if let Some(session) = session {
                session.close().await;
            }
            let Some(error) = error else { return };
            // Reset the backoff only after a long-lived connection, or a server that crashes at once would spin.
            if began.elapsed() > MAX_BACKOFF + self.description.connect_timeout {
                backoff = MIN_BACKOFF;
            }
            tracing::warn!("{}. Trying again in {backoff:?}", self.error(&error));
            if timeout(backoff, stopped.changed()).await.is_ok() {
                return;
            }
            backoff = MAX_BACKOFF.min(backoff * 2);
        }
    }

    /// Connects, and keeps the list of tools fresh until something fails. The caller closes what is left in `slot`.
    async fn follow(&self, slot: &mut Option<Session>) -> Result<(), Error> {
        let Description { name, location, connect_timeout, refresh_every, .. } = &self.description;
        let too_slow = |_| Error::Timeout(*connect_timeout, "connect_timeout");
        let opening = timeout(*connect_timeout, Session::open(location, &self.env, &self.stale));
        let session = slot.insert(opening.await.map_err(too_slow)??);
        loop {
            let tools = timeout(*connect_timeout, self.list(&session.peer)).await.map_err(too_slow)??;
            self.status.send_modify(|status| {
                if status.peer.is_err() {
                    tracing::info!(server = name, tools = tools.len(), "MCP server connected");
                }
                status.peer = Ok(session.peer.clone());
                // Equal schemas may differ in key order. Keep the old ones, so that prompts stay byte-identical.
                if status.tools != tools {
                    status.tools = tools;
                }
            });
            let due = sleep(LISTING_GAP).then(|()| timeout(*refresh_every, self.stale.notified()));
            select! {
                () = session.ended() => return Err(Error::Closed),
                _ = due => {}
            }
        }
    }

    async fn list(&self, peer: &Peer<RoleClient>) -> Result<Table, Error> {
        let (info, mut page) = (peer.peer_info(), model::PaginatedRequestParams::default());
        // A tool of the server's own replaces a reader of the same name.
        let readers = info.iter().flat_map(|server| Reader::offered(&server.capabilities, &self.description.tools));
        let mut listed: BTreeMap<_, _> =
            readers.map(|it| (it.tool().name.to_string(), (Action::Read(it), it.tool()))).collect();
        if info.is_some_and(|server| server.capabilities.tools.is_none()) {
            return Ok(table(&self.description.prefix, &listed));
        }
        for _ in 0..MAX_TOOLS {
            let found = peer.list_tools(Some(page.clone())).await?;
            let allowed = found.tools.into_iter().filter(|tool| self.description.tools.allows(&tool.name));
            listed.extend(allowed.map(|tool| (tool.name.to_string(), (Action::Call(tool.name.to_string()), tool))));
            page.cursor = found.next_cursor.filter(|cursor| !cursor.is_empty());
            if listed.len() > MAX_TOOLS {
                break;
            }
            if page.cursor.is_none() {
                return Ok(table(&self.description.prefix, &listed));
            }
        }
        Err(Error::TooManyTools(MAX_TOOLS))
    }
}

fn table(prefix: &str, listed: &BTreeMap<String, (Action, model::Tool)>) -> Table {
    let entry = |(name, (action, tool)): (String, &(Action, model::Tool))| {
        let mut parameters = (*tool.input_schema).clone();
        parameters.entry("type").or_insert_with(|| "object".into());
        let description = tool.description.as_deref().unwrap_or_default().to_owned();
        (name.clone(), (action.clone(), Arc::new(Tool { name, description, parameters: parameters.into() })))
    };
    let own_names: Vec<_> = listed.keys().map(String::as_str).collect();
    names::of_tools(prefix, &own_names).into_iter().zip(listed.values()).map(entry).collect()
}
