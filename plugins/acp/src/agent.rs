//! The agent's state for one editor connection: its capabilities and open sessions.

use std::sync::{Arc, OnceLock};
use std::{collections::HashMap, path::PathBuf};

use agent_client_protocol::{schema::ProtocolVersion, v1::schema::*};
use parking_lot::Mutex;
use uuid::Uuid;
use waypost_registry::{Host, ToolProvider};

use crate::editor::{Connection, Editor};
use crate::{error::Error, files::Files, servers, session::Session, transcript::Transcript};
use crate::{instructions, listing, terminal::EditorTerminal};

pub(crate) const MAX_SESSIONS: usize = 256;

pub(crate) struct Agent {
    host: Arc<dyn Host>,
    offered: OnceLock<ClientCapabilities>,
    sessions: Mutex<HashMap<SessionId, Arc<Session>>>,
}

impl Agent {
    pub(crate) fn new(host: Arc<dyn Host>) -> Arc<Self> {
        Arc::new(Self { host, offered: OnceLock::new(), sessions: Mutex::default() })
    }

    pub(crate) fn initialize(&self, request: InitializeRequest) -> InitializeResponse {
        self.offered.get_or_init(|| request.client_capabilities);
        let (saves, connects) = (self.host.database().is_some(), servers::can_connect(&*self.host));
        let sessions = SessionCapabilities::new()
            .close(SessionCloseCapabilities::new())
            .list(saves.then(SessionListCapabilities::new))
            .resume(saves.then(SessionResumeCapabilities::new));
        let capabilities = AgentCapabilities::new()
            .load_session(saves)
            .session_capabilities(sessions)
            .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
            .mcp_capabilities(McpCapabilities::new().http(connects).sse(connects));
        InitializeResponse::new(ProtocolVersion::V1)
            .agent_capabilities(capabilities)
            .agent_info(Implementation::new("waypost", env!("CARGO_PKG_VERSION")))
    }

    pub(crate) async fn new_session(
        self: Arc<Self>,
        request: NewSessionRequest,
        connection: Connection,
    ) -> Result<(Arc<Session>, NewSessionResponse), Error> {
        let id = SessionId::new(Uuid::new_v4().to_string());
        let editor = self.editor(connection, id.clone(), request.cwd)?;
        let session = self.open(editor, request.mcp_servers, Transcript::default()).await?;
        session.save_if_idle().await;
        let response = NewSessionResponse::new(id).config_options(session.options().await);
        Ok((session, response))
    }

    pub(crate) async fn load_session(
        self: Arc<Self>,
        request: LoadSessionRequest,
        connection: Connection,
    ) -> Result<LoadSessionResponse, Error> {
        let editor = self.editor(connection, request.session_id, request.cwd)?;
        let transcript = self.transcript(&editor.session).await?;
        transcript.replay(&editor);
        let session = self.open(editor, request.mcp_servers, transcript).await?;
        session.announce_commands();
        Ok(LoadSessionResponse::new().config_options(session.options().await))
    }

    /// The same as loading, for an editor that still shows the conversation.
    pub(crate) async fn resume_session(
        self: Arc<Self>,
        request: ResumeSessionRequest,
        connection: Connection,
    ) -> Result<ResumeSessionResponse, Error> {
        let editor = self.editor(connection, request.session_id, request.cwd)?;
        let transcript = self.transcript(&editor.session).await?;
        let session = self.open(editor, request.mcp_servers, transcript).await?;
        session.announce_commands();
        Ok(ResumeSessionResponse::new().config_options(session.options().await))
    }

    pub(crate) async fn list_sessions(
        self: Arc<Self>,
        request: ListSessionsRequest,
    ) -> Result<ListSessionsResponse, Error> {
        listing::list(&*self.host, request).await
    }

    async fn transcript(&self, id: &SessionId) -> Result<Transcript, Error> {
        // Stop any running prompt first, or it would later overwrite the transcript that is loaded here.
        if let Ok(open) = self.session(id) {
            open.cancel_and_wait().await;
        }
        Transcript::load(&*self.host, id).await
    }

    pub(crate) fn session(&self, id: &SessionId) -> Result<Arc<Session>, Error> {
        self.sessions.lock().get(id).cloned().ok_or_else(|| Error::NoSession(id.to_string()))
    }

    pub(crate) fn close(&self, id: &SessionId) {
        if let Some(session) = self.sessions.lock().remove(id) {
            session.cancel();
        }
    }

    fn editor(&self, connection: Connection, session: SessionId, cwd: PathBuf) -> Result<Editor, Error> {
        let files = self.offered.get().map(|offered| offered.fs.clone()).unwrap_or_default();
        if cwd.is_absolute() { Ok(Editor { connection, session, cwd, files }) } else { Err(Error::RelativeFolder) }
    }

    async fn open(&self, editor: Editor, mcp: Vec<McpServer>, transcript: Transcript) -> Result<Arc<Session>, Error> {
        let mut tools = servers::connect(&*self.host, mcp, &editor.cwd).await?;
        tools.push(Arc::new(Files(editor.clone())) as Arc<dyn ToolProvider>);
        if self.offered.get().is_some_and(|offered| offered.terminal) {
            tools.push(Arc::new(EditorTerminal(editor.clone())));
        }
        let system_prompt = instructions::system_prompt(&editor.cwd).await;
        let (id, mut sessions) = (editor.session.clone(), self.sessions.lock());
        if sessions.len() >= MAX_SESSIONS && !sessions.contains_key(&id) {
            return Err(Error::TooManySessions);
        }
        let session = Arc::new(Session::new(self.host.clone(), editor, tools, system_prompt, transcript));
        sessions.insert(id, session.clone());
        Ok(session)
    }
}
