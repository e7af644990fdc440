//! Where each session's conversation has got to. The conversation itself is in the CLI's own files.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use waypost_registry::store::{Database, Document, unix_millis};

const COLLECTION: &str = "claude_cli_conversations";
const FORMAT: u8 = 1;
/// As long as the CLI keeps its files.
const TTL_MILLIS: i64 = 30 * 24 * 60 * 60 * 1000;

#[derive(Deserialize, Serialize)]
pub(crate) struct ResumePoint {
    /// The CLI's ids. Going on from the last good message leaves out any turn that failed since.
    pub(crate) session: String,
    pub(crate) message: String,
    /// The fingerprint of what it last said.
    pub(crate) answer: u64,
}

/// With no bookmark to be had, the CLI is told the request's own history.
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
