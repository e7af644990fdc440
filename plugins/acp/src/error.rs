use agent_client_protocol::{self as acp, ErrorCode};
use waypost_providers::ApiError;
use waypost_registry::store::StoreError;

use crate::{agent::MAX_SESSIONS, transcript::MAX_MIB};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("There is no session `{0:.64}` here. It may have expired, or belong to another home. Start a new one.")]
    NoSession(String),
    #[error("{MAX_SESSIONS} sessions are open. Close one, or restart the agent.")]
    TooManySessions,
    #[error("A session holds at most {MAX_MIB} MiB. Attach less, or start a new one.")]
    Full,
    #[error("This version of Waypost cannot read that session. Upgrade it, or start a new session.")]
    Format,
    #[error("`cwd` must be an absolute path.")]
    RelativeFolder,
    #[error("The MCP server `{0:.64}` {1}.")]
    Server(String, &'static str),
    #[error("The only option is `model`, and its value is a model's name.")]
    NoOption,
    #[error("A prompt can hold text, images and text files. Leave out audio and binary files.")]
    Content,
    #[error("The `cursor` is not one that an earlier page gave.")]
    Cursor,
    #[error("The command failed: {0}")]
    Command(String),
    #[error("The database failed: {0}.")]
    Store(#[from] StoreError),
    #[error(transparent)]
    Host(#[from] ApiError),
}

impl From<Error> for acp::Error {
    fn from(error: Error) -> Self {
        use Error::*;
        let code = match error {
            NoSession(_) => ErrorCode::RESOURCE_NOT_FOUND,
            Full | RelativeFolder | Server(..) | NoOption | Content | Cursor => ErrorCode::INVALID_PARAMS,
            TooManySessions | Format | Command(_) | Store(_) | Host(_) => ErrorCode::INTERNAL_ERROR,
        };
        Self::new(code, error.to_string())
    }
}
