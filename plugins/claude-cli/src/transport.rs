//! Answers a call as Anthropic's API would, so that failover treats the CLI like any other provider.

use std::{mem, sync::Arc};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream};
use http::{HeaderMap, HeaderValue, StatusCode, header::CONTENT_TYPE};
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use waypost_providers::{Failure, FailureKind};
use waypost_registry::{CONVERSATION, Call, Reply, Transport, TransportBuilder, TransportOptions};

use crate::process::{Process, Session};
use crate::{answer::CliError, conversations::Conversations, request::Request, settings::Settings};

#[derive(Clone)]
pub(crate) struct Cli {
    pub(crate) settings: Arc<Settings>,
    pub(crate) conversations: Arc<Conversations>,
    pub(crate) slots: Arc<Semaphore>,
}

impl TransportBuilder for Cli {
    fn build(&self, _: &TransportOptions) -> Result<Arc<dyn Transport>, Failure> {
        Ok(Arc::new(self.clone()))
    }
}

impl Transport for Cli {
    fn keeps_conversations(&self) -> bool {
        true
    }

    fn send(&self, call: Call) -> BoxFuture<'_, Result<Reply, Failure>> {
        async move {
            let request = Request::read(&call.body)?;
            let name = call.headers.get(CONVERSATION).map(|name| String::from_utf8_lossy(name.as_bytes()).into_owned());
            // The attempt's time-out bounds this wait.
            let slot = self.slots.clone().acquire_owned().await.map_err(|_| Failure::transient("it is stopping"))?;
            Ok(match self.open(&request, name.as_deref()).await? {
                Ok(process) => RunningCall { cli: self.clone(), process, name, _slot: slot }.into_reply(),
                Err(error) => self.refusal(&error),
            })
        }
        .boxed()
    }
}

impl Cli {
    /// Starts the CLI and reads up to its first content. If the session can't be resumed, it starts a new one.
    async fn open(&self, request: &Request, name: Option<&str>) -> Result<Result<Process, CliError>, Failure> {
        if let Some(name) = name
            && let Some(resume_point) = self.conversations.find(name).await.filter(|it| request.follows(it.answer))
        {
            let mut process = self.start(request, Session::Resumed(&resume_point)).await?;
            match process.advance().await {
                Err(error) if !process.has_begun => {
                    tracing::warn!("a conversation starts anew: {}", self.quote(&error))
                }
                outcome => return Ok(outcome.map(|()| process)),
            }
        }
        let mut process = self.start(request, name.map_or(Session::None, |_| Session::New)).await?;
        Ok(process.advance().await.map(|()| process))
    }

    async fn start(&self, request: &Request, session: Session<'_>) -> Result<Process, Failure> {
        Process::start(&self.settings, request, session).await.map_err(|error| {
            let (program, cure) = (self.settings.program.display(), "Install Claude Code, or set claude_cli.command");
            Failure::new(FailureKind::Unreachable, format!("cannot run {program}: {error}. {cure}"))
        })
    }

    fn refusal(&self, error: &CliError) -> Reply {
        let body = json!({"type": "error", "error": {"type": "api_error", "message": self.quote(error)}});
        let body = stream::iter([Ok(body.to_string().into())]).boxed();
        Reply { status: error.status, headers: content_type("application/json"), body }
    }

    fn quote(&self, error: &CliError) -> String {
        format!("Claude Code failed: {}", self.settings.scrub(&error.message))
    }
}

struct RunningCall {
    cli: Cli,
    process: Process,
    name: Option<String>,
    _slot: OwnedSemaphorePermit,
}

impl RunningCall {
    fn into_reply(self) -> Reply {
        let body = stream::try_unfold(self, |mut turn| async { Ok(turn.next().await?.map(|events| (events, turn))) });
        Reply { status: StatusCode::OK, headers: content_type("text/event-stream"), body: body.boxed() }
    }

    /// The resume point is stored before the last event is sent, because the client may ask again immediately.
    async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        let Self { cli, process, name, .. } = self;
        if !process.answer.is_complete {
            let broke = |error| Failure::transient(cli.quote(&error)).logged_as("the CLI failed mid-answer");
            process.advance().await.map_err(broke)?;
        }
        if let Some(name) = name.take_if(|_| process.answer.is_complete)
            && let Some(resume_point) = process.answer.resume_point()
        {
            process.exited().await;
            cli.conversations.keep(name, resume_point).await;
        }
        Ok(Some(mem::take(&mut process.answer.events)).filter(|events| !events.is_empty()).map(Bytes::from))
    }
}

fn content_type(value: &'static str) -> HeaderMap {
    HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(value))])
}
