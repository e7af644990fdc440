//! One connection to a server, from the handshake to its end.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use rmcp::model::{ClientCapabilities, ClientConfig, ProtocolVersion};
use rmcp::service::{
    ClientCacheConfig, ClientLifecycleMode, ClientServiceExt, NotificationContext, RunningServiceCancellationToken,
};
use rmcp::{ClientHandler, Peer, RoleClient};
use tokio::{sync::Notify, time::timeout};
use waypost_config::Env;

use crate::{Location, error::Error, oauth, process::Process, remote, sse};

const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Session {
    pub(crate) peer: Peer<RoleClient>,
    /// `None` once the connection has ended.
    running: Option<BoxFuture<'static, ()>>,
    cancel: RunningServiceCancellationToken,
    process: Option<Process>,
}

impl Session {
    /// `initialize` goes first, since an older server may hang or exit on anything else. `stale` is notified when the
    /// server says that its tools have changed.
    pub(crate) async fn open(location: &Location, env: &Env, stale: &Arc<Notify>) -> Result<Self, Error> {
        match Self::start(ClientLifecycleMode::Initialize, location, env, stale).await {
            Err(refusal @ (Error::Refused(_) | Error::Status(400))) => {
                let discover = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
                Self::start(discover, location, env, stale).await.or(Err(refusal))
            }
            outcome => outcome,
        }
    }

    async fn start(mode: ClientLifecycleMode, to: &Location, env: &Env, stale: &Arc<Notify>) -> Result<Self, Error> {
        let listener = Listener(stale.clone());
        let (service, process) = match to {
            Location::Program(program) => {
                let (process, pipes) = Process::spawn(program, env).map_err(Error::Spawn)?;
                (listener.serve_with_lifecycle(pipes, mode).await?, Some(process))
            }
            Location::Remote(remote) => {
                let client = remote::client(remote, env).await?;
                let service = match (oauth::logged_in(remote, &client).await?, remote.is_sse) {
                    (login, true) => {
                        listener.serve_with_lifecycle(sse::connect(client, remote, login).await?, mode).await
                    }
                    (Some(login), _) => listener.serve_with_lifecycle(remote::streamable(login, remote), mode).await,
                    (None, _) => listener.serve_with_lifecycle(remote::streamable(client, remote), mode).await,
                };
                (service?, None)
            }
        };
        let (peer, cancel) = (service.peer().clone(), service.cancellation_token());
        // A listing doubles as the health check, so it must reach the server.
        peer.set_response_cache_config(ClientCacheConfig::disabled()).await;
        Ok(Self { peer, running: Some(service.waiting().map(drop).boxed()), cancel, process })
    }

    pub(crate) async fn ended(&mut self) {
        if let Some(running) = &mut self.running {
            running.await;
            self.running = None;
        }
    }

    pub(crate) async fn close(self) {
        self.cancel.cancel();
        if let Some(running) = self.running {
            timeout(CLOSE_TIMEOUT, running).await.ok();
        }
        if let Some(process) = self.process {
            process.end().await;
        }
    }
}

struct Listener(Arc<Notify>);

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(ClientCapabilities::default(), crate::identity())
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }
}
