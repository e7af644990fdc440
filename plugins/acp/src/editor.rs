//! Sends one session's notifications and requests to the editor.

use std::path::PathBuf;

use agent_client_protocol::{self as acp, Client, v1::ConnectionTo, v1::schema::*};

pub(crate) type Connection = ConnectionTo<Client>;

#[derive(Clone)]
pub(crate) struct Editor {
    pub(crate) connection: Connection,
    pub(crate) session: SessionId,
    pub(crate) cwd: PathBuf,
    pub(crate) files: FileSystemCapabilities,
}

#[derive(PartialEq)]
pub(crate) enum Permission {
    Once,
    Always,
    Refused,
    Cancelled,
}

impl Editor {
    /// Sending fails only when the editor has gone, which ends the process anyway.
    pub(crate) fn show(&self, update: SessionUpdate) {
        self.connection.send_notification(SessionNotification::new(self.session.clone(), update)).ok();
    }

    pub(crate) fn say(&self, text: impl Into<String>) {
        self.show(SessionUpdate::AgentMessageChunk(ContentChunk::new(text.into().into())));
    }

    pub(crate) fn think(&self, text: impl Into<String>) {
        self.show(SessionUpdate::AgentThoughtChunk(ContentChunk::new(text.into().into())));
    }

    pub(crate) fn update_call(&self, id: &ToolCallId, fields: ToolCallUpdateFields) {
        self.show(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id.clone(), fields)));
    }

    /// Asks the user to allow a tool call. An error or an unknown answer counts as a refusal.
    pub(crate) async fn ask(&self, call: ToolCall) -> Permission {
        let options = vec![
            PermissionOption::new("once", "Allow", PermissionOptionKind::AllowOnce),
            PermissionOption::new("always", "Allow this tool for the session", PermissionOptionKind::AllowAlways),
            PermissionOption::new("refuse", "Refuse", PermissionOptionKind::RejectOnce),
        ];
        let request = RequestPermissionRequest::new(self.session.clone(), call.into(), options);
        match self.connection.send_request(request).block_task().await.map(|answer| answer.outcome) {
            Ok(RequestPermissionOutcome::Selected(chosen)) if &*chosen.option_id.0 == "once" => Permission::Once,
            Ok(RequestPermissionOutcome::Selected(chosen)) if &*chosen.option_id.0 == "always" => Permission::Always,
            Ok(RequestPermissionOutcome::Cancelled) => Permission::Cancelled,
            _ => Permission::Refused,
        }
    }

    pub(crate) async fn read(&self, path: PathBuf, line: Option<u32>, limit: Option<u32>) -> acp::Result<String> {
        let request = ReadTextFileRequest::new(self.session.clone(), path).line(line).limit(limit);
        Ok(self.connection.send_request(request).block_task().await?.content)
    }

    pub(crate) async fn write(&self, path: PathBuf, content: String) -> acp::Result<()> {
        let request = WriteTextFileRequest::new(self.session.clone(), path, content);
        self.connection.send_request(request).block_task().await.map(drop)
    }
}
