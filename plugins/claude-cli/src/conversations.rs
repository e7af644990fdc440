//! Stores where to resume each conversation. The messages themselves are in the CLI's own session files.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use waypost_registry::store::{Database, Document, unix_millis};

const COLLECTION: &str = "claude_cli_conversations";
const FORMAT: u8 = 1;
/// Thirty days, which is how long the CLI keeps its session files.
const TTL_MILLIS: i64 = 30 * 24 * 60 * 60 * 1000;

#[derive(Deserialize, Serialize)]
pub(crate) struct ResumePoint {
    /// The CLI's session and message ids. Resuming at the last good message skips any turn that failed after it.
    pub(crate) session: String,
    pub(crate) message: String,
    /// The fingerprint of the CLI's last answer.
    pub(crate) answer: u64,
}

/// The store of resume points. Where none is found, the CLI is sent the request's own history.
#[derive(Default)]
pub(crate) struct Conversations {
    pub(crate) database: OnceLock<Arc<dyn Database>>,
}

impl Conversations {
    pub(crate) async fn find(&self, name: &str) -> Option<ResumePoint> {
        let found = self.database.get()?.document(COLLECTION, name).await;
        let found = found.inspect_err(|error| tracing::warn!("a CLI conversation could not be looked up: {error}"));
        let body = serde_json::from_str::<Value>(&found.ok()??.body).ok().filter(|body| body["format"] == FORMAT)?;
        ResumePoint::deserialize(&body["bookmark"]).ok()
    }

    pub(crate) async fn keep(&self, name: String, resume_point: ResumePoint) {
        let Some(database) = self.database.get() else { return };
        let body = json!({"format": FORMAT, "bookmark": resume_point}).to_string();
        let document = Document { name, body, expires_unix_millis: Some(unix_millis() + TTL_MILLIS) };
        if let Err(error) = database.put(COLLECTION, &document).await {
            tracing::warn!("a CLI conversation could not be kept: {error}");
        }
    }
}
