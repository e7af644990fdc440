//! The errors of calls to a plugin, and of a plugin's requests to Waypost.

use std::time::Duration;

use serde_json::{Value, json};
use waypost_config::Place;
use waypost_providers::ApiError;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum CallError {
    #[error("the plugin is down: {0}")]
    Down(String),
    #[error("the plugin did not answer within {0:?}")]
    Timeout(Duration),
    #[error("the plugin is not answering")]
    Stalled,
    /// The plugin returned an error. `message` is for the caller and may quote a prompt. `logged` is for the log.
    #[error("{message}")]
    Raised { message: String, logged: String },
    #[error("the plugin's answer has the wrong shape; see the plugin protocol")]
    Malformed,
}

impl CallError {
    /// The error as it may appear in the log and the ledger.
    pub(crate) fn for_log(&self) -> String {
        if let Self::Raised { logged, .. } = self { logged.clone() } else { self.to_string() }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ServiceError {
    #[error("Waypost has no method `{0:.64}`")]
    UnknownMethod(String),
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("{0}")]
    NotGranted(String),
    #[error("Waypost is not serving yet; ask from a hook, a tool or a command")]
    NoHost,
    #[error("a tool runs only for a caller; name a `parent`, or start the thread under contextvars.copy_context()")]
    NoParent,
    #[error("the call that this request belongs to has ended or run out of time")]
    Ended,
    #[error(transparent)]
    Failed(#[from] ApiError),
}

impl ServiceError {
    pub(crate) fn to_json(&self) -> Value {
        let code = match self {
            Self::UnknownMethod(_) => -32601,
            Self::Invalid(_) | Self::Json(_) => -32602,
            Self::NotGranted(_) | Self::NoParent => -32001,
            Self::Ended => -32002,
            Self::NoHost | Self::Failed(_) => -32000,
        };
        let mut error = json!({"code": code, "message": self.to_string()});
        // A provider's error may quote the prompt, so the plugin also gets a summary that is safe to log.
        if let Self::Failed(ApiError { code, attempts: Some(_), .. }) = self {
            error["data"] = json!({"summary": code});
        }
        error
    }
}

pub(crate) fn place_of(plugin: &str) -> Place {
    Place(format!("plugin {plugin}"))
}
