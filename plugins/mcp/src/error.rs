//! Why an MCP server is unavailable. The libraries' own messages quote URLs and bodies, so none is passed on whole.

use std::{error::Error as _, io, iter, time::Duration};

use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::{ServiceError, service::ClientInitializeError, transport::DynamicTransportError};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("its command cannot be started: {0}; check `command`, `cwd` and PATH")]
    Spawn(io::Error),
    #[error("it closed the connection; if it is a command, run that by hand to see why")]
    Closed,
    #[error("it cannot be reached: {0}; check `url`")]
    Unreachable(String),
    #[error("it answered HTTP {0}; check `url` and `headers` (redirects are not followed)")]
    Status(u16),
    #[error("it wants other credentials; check `headers`, or with `auth: oauth`, run `waypost mcp login`")]
    Unauthorized,
    #[error("it needs a login; run `waypost mcp login` with its name")]
    LoggedOut,
    #[error("its login service failed while {0}; check `url` and `oauth`")]
    Login(&'static str),
    #[error("{0}")]
    Setup(&'static str),
    #[error("it gave no answer in {0:?}; `{1}` sets that limit")]
    Timeout(Duration, &'static str),
    #[error("it is still starting; `mcp_discovery_timeout` sets how many seconds a start waits")]
    Starting,
    #[error("it refused with error {0}")]
    Refused(i32),
    #[error("it answered with something that is not MCP, or is over 16 MiB")]
    Unreadable,
    #[error("it asked for input or started a task, which Waypost does not support")]
    Unfinished,
    #[error("it lists more than {0} tools or pages of tools; narrow `tools.include`")]
    TooManyTools(usize),
}

impl Error {
    pub(crate) fn unreachable(error: &reqwest::Error) -> Self {
        let cause = iter::successors(error.source(), |&cause| cause.source()).last();
        Self::Unreachable(cause.map_or("the request failed".into(), ToString::to_string))
    }
}

impl From<ServiceError> for Error {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => Self::Refused(error.code.0),
            ServiceError::TransportSend(error) => error.into(),
            ServiceError::TransportClosed | ServiceError::Cancelled { .. } => Self::Closed,
            _ => Self::Unreadable,
        }
    }
}

impl From<ClientInitializeError> for Error {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::JsonRpcError(error) => Self::Refused(error.code.0),
            ClientInitializeError::TransportError { error, .. } => error.into(),
            ClientInitializeError::ConnectionClosed(_) => Self::Closed,
            _ => Self::Unreadable,
        }
    }
}

impl From<DynamicTransportError> for Error {
    fn from(error: DynamicTransportError) -> Self {
        use StreamableHttpError::*;
        match error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
            Some(Client(error)) => Self::unreachable(error),
            Some(Auth(_)) => Self::Login("renewing the token"),
            Some(HttpStatus(error)) => Self::Status(error.status),
            Some(AuthRequired(_) | InsufficientScope(_)) => Self::Unauthorized,
            Some(UnexpectedServerResponse(text)) => {
                let status = text.strip_prefix("HTTP ").and_then(|rest| rest.get(..3)?.parse().ok());
                status.map_or(Self::Unreadable, Self::Status)
            }
            Some(ReservedHeaderConflict(_)) => {
                Self::Setup("`headers` sets one that MCP itself uses, such as Accept; remove it")
            }
            Some(TransportChannelClosed | SessionExpired) | None => Self::Closed,
            Some(_) => Self::Unreadable,
        }
    }
}
