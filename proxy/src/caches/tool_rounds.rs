//! The rounds of the tool loop that a client never saw.
//!
//! When the model calls one of the client's own tools, the loop ends, and the client comes back later with the result.
//! The earlier rounds are then put back in its history, so that the model keeps what the registry's tools returned.
//! They are stored in the database too, since that request may reach another replica or a restarted process.

use std::sync::Arc;

use moka::sync::Cache;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use waypost_registry::store::{Database, Day, Document, StoreError, unix_millis};

const COLLECTION: &str = "tool-rounds";
const FORMAT: u32 = 1;
const KEEP_MILLIS: i64 = 7 * Day::MILLIS;
const MAX_CACHED_BYTES: u64 = 64 << 20;
/// Each assistant message with tool calls can cost a database read, so only this many of the last are looked up.
const MAX_MESSAGES_SEARCHED: usize = 2000;

pub(crate) struct HiddenRounds {
    /// Document bodies, by name.
    cached: Cache<String, Arc<str>>,
    database: Option<Arc<dyn Database>>,
}

#[derive(Deserialize, Serialize)]
struct Stored {
    format: u32,
    messages: Vec<Value>,
}

impl HiddenRounds {
    pub(crate) fn new(database: Option<Arc<dyn Database>>) -> Self {
        let weigh = |_: &_, body: &Arc<str>| u32::try_from(body.len() + 256).unwrap_or(u32::MAX);
        Self { cached: Cache::builder().max_capacity(MAX_CACHED_BYTES).weigher(weigh).build(), database }
    }

    /// Saves `messages`, which belong after `history` and before the message that makes the client's `call`.
    pub(crate) async fn save(&self, owner: &str, history: &[Value], call: &Value, messages: Vec<Value>) {
        let (name, body) = (name(owner, history, call), json!(Stored { format: FORMAT, messages }).to_string());
        self.cached.insert(name.clone(), body.as_str().into());
        let document = Document { name, body, expires_unix_millis: Some(unix_millis() + KEEP_MILLIS) };
        if let Some(database) = &self.database
            && let Err(error) = database.put(COLLECTION, &document).await
        {
            tracing::warn!("the rounds of a tool loop could not be stored, so only this process has them: {error}");
        }
    }

    pub(crate) async fn restore(&self, owner: &str, messages: Vec<Value>) -> Result<Vec<Value>, StoreError> {
        let (mut history, search_from) = (Vec::new(), messages.len().saturating_sub(MAX_MESSAGES_SEARCHED));
        for (at, message) in messages.into_iter().enumerate() {
            if let Some(call) = message["tool_calls"].get(0) {
                let name = name(owner, &history, call);
                let body = match (self.cached.get(&name), self.database.as_ref().filter(|_| at >= search_from)) {
                    (None, Some(database)) => {
                        // A miss is cached too, as an empty body. Rounds are saved before the client sees their call.
                        let body = database.document(COLLECTION, &name).await?.map(|it| it.body).unwrap_or_default();
                        self.cached.get_with(name, || body.into())
                    }
                    (cached, _) => cached.unwrap_or_default(),
                };
                let stored = serde_json::from_str::<Stored>(&body).ok();
                history.extend(stored.filter(|it| it.format == FORMAT).into_iter().flat_map(|it| it.messages));
            }
            history.push(message);
        }
        Ok(history)
    }
}

/// Some servers use the same call ids in every conversation, so the name also depends on the history before the call.
fn name(owner: &str, before: &[Value], call: &Value) -> String {
    let last_content = before.last().map(|message| &message["content"]);
    let hash = Sha256::digest(json!([owner, before.len(), last_content, call["id"]]).to_string());
    hash.iter().map(|byte| format!("{byte:02x}")).collect()
}
