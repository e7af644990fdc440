//! The tool results that hooks have seen, each with the text that they gave it. They are stored in the database too,
//! since the conversation's next request may reach another replica or a restarted process.

use std::sync::Arc;

use moka::sync::Cache;
use serde::{Deserialize, Serialize};
use serde_json::json;
use waypost_registry::store::{Database, Day, Document, unix_millis};

const COLLECTION: &str = "tool-results";
const FORMAT: u32 = 1;
const KEEP_MILLIS: i64 = 7 * Day::MILLIS;
const MAX_CACHED_BYTES: u64 = 64 << 20;

/// `None` if the hooks left the result as it was.
type NewText = Option<Arc<str>>;

pub(crate) struct SeenResults {
    cached: Cache<String, NewText>,
    database: Option<Arc<dyn Database>>,
}

#[derive(Deserialize, Serialize)]
struct Stored {
    format: u32,
    text: NewText,
}

impl SeenResults {
    pub(crate) fn new(database: Option<Arc<dyn Database>>) -> Self {
        let weigh =
            |_: &_, text: &NewText| u32::try_from(text.as_deref().map_or(0, str::len) + 256).unwrap_or(u32::MAX);
        Self { cached: Cache::builder().max_capacity(MAX_CACHED_BYTES).weigher(weigh).build(), database }
    }

    /// `None` also if the database fails, since it is safe to ask the hooks again.
    pub(crate) async fn get(&self, name: &str) -> Option<NewText> {
        if let Some(text) = self.cached.get(name) {
            return Some(text);
        }
        let document = self.database.as_ref()?.document(COLLECTION, name).await.ok()??;
        let stored = serde_json::from_str::<Stored>(&document.body).ok().filter(|it| it.format == FORMAT)?;
        Some(self.cached.get_with_by_ref(name, || stored.text))
    }

    pub(crate) async fn put(&self, name: String, text: NewText) {
        self.cached.insert(name.clone(), text.clone());
        let body = json!(Stored { format: FORMAT, text }).to_string();
        let document = Document { name, body, expires_unix_millis: Some(unix_millis() + KEEP_MILLIS) };
        if let Some(database) = &self.database
            && let Err(error) = database.put(COLLECTION, &document).await
        {
            tracing::warn!("a tool result could not be marked as seen, so hooks may see it again: {error}");
        }
    }
}
