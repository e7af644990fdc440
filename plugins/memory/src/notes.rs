//! Each caller's notes are a collection of documents. There are few enough to search without an index, which would
//! differ from one database to the next.

use std::cmp::Reverse;
use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use serde_json::json;
use waypost_providers::ids::stable_hash;
use waypost_registry::store::{Database, Document, StoreError, unix_millis};
use waypost_registry::{Host, Memory, MemoryError, MemoryFuture, Note, Origin};
use waypost_support::search;

use crate::distil::distil;

const FORMAT: u8 = 1;
const MAX_NOTES: usize = 2000;

#[derive(Default)]
pub(crate) struct Notes {
    pub(crate) host: OnceLock<Arc<dyn Host>>,
}

#[derive(Deserialize, Serialize)]
struct Stored {
    format: u8,
    saved_unix_millis: i64,
    text: String,
}

impl Memory for Notes {
    fn recall<'a>(&'a self, query: &'a str, limit: usize, origin: &'a Origin) -> MemoryFuture<'a, Vec<Note>> {
        Box::pin(async move {
            let (notes, query) = (self.collection(origin)?.newest_first().await?, query.to_owned());
            let found = tokio::task::spawn_blocking(move || search::best(notes, &query, limit));
            found.await.map_err(|_| MemoryError("the search was cut off; try again".into()))
        })
    }

    fn remember<'a>(&'a self, text: &'a str, origin: &'a Origin) -> MemoryFuture<'a, Vec<Note>> {
        Box::pin(async move {
            let (collection, mut notes) = (self.collection(origin)?, Vec::new());
            for text in distil(self.host()?, text, origin).await? {
                notes.push(collection.put(text).await?);
            }
            for oldest in collection.newest_first().await?.iter().skip(MAX_NOTES) {
                collection.remove(&oldest.id).await?;
            }
            Ok(notes)
        })
    }

    fn forget<'a>(&'a self, id: &'a str, origin: &'a Origin) -> MemoryFuture<'a, bool> {
        async move { self.collection(origin)?.remove(id).await }.boxed()
    }
}

impl Notes {
    fn host(&self) -> Result<&dyn Host, MemoryError> {
        self.host.get().map(Arc::as_ref).ok_or_else(|| MemoryError("Waypost is still starting; try again".into()))
    }

    fn collection(&self, origin: &Origin) -> Result<Collection, MemoryError> {
        let missing = || MemoryError("memory needs a database; build with the `sqlite` or `postgres` feature".into());
        let database = self.host()?.database().ok_or_else(missing)?;
        Ok(Collection { database, name: format!("memory:{}", origin.caller.owner()) })
    }
}

/// One caller's notes.
struct Collection {
    database: Arc<dyn Database>,
    name: String,
}

impl Collection {
    async fn newest_first(&self) -> Result<Vec<Note>, MemoryError> {
        let documents = self.database.documents(&self.name).await.map_err(failed)?;
        let mut notes = documents.into_iter().map(read).collect::<Result<Vec<_>, _>>()?;
        notes.sort_by_key(|(saved, _)| Reverse(*saved));
        Ok(notes.into_iter().map(|(_, note)| note).collect())
    }

    /// A note's id is a hash of its text, so saving the same text again only updates its time.
    async fn put(&self, text: String) -> Result<Note, MemoryError> {
        let note = Note { id: format!("{:016x}", stable_hash(&[&text.to_lowercase()])), text: text.clone() };
        let body = json!(Stored { format: FORMAT, saved_unix_millis: unix_millis(), text }).to_string();
        let document = Document { name: note.id.clone(), body, expires_unix_millis: None };
        self.database.put(&self.name, &document).await.map_err(failed)?;
        Ok(note)
    }

    async fn remove(&self, id: &str) -> Result<bool, MemoryError> {
        self.database.delete(&self.name, id).await.map_err(failed)
    }
}

fn read(document: Document) -> Result<(i64, Note), MemoryError> {
    let Ok(Stored { format: FORMAT, saved_unix_millis, text }) = serde_json::from_str(&document.body) else {
        return Err(MemoryError(format!("the note {} is in a format that needs a newer Waypost", document.name)));
    };
    Ok((saved_unix_millis, Note { id: document.name, text }))
}

fn failed(error: StoreError) -> MemoryError {
    MemoryError(format!("the database failed: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_format_is_read() {
        let stored = |format| {
            let body = format!(r#"{{"format":{format},"saved_unix_millis":7,"text":"tea"}}"#);
            read(Document { name: "n".into(), body, expires_unix_millis: None })
        };
        assert_eq!(stored(1).unwrap().1.text, "tea");
        assert!(stored(2).unwrap_err().0.contains("newer Waypost"));
    }
}
