//! Typed values in the database's documents, each stored with the version of its format.

use std::{sync::Arc, time::Duration};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use waypost_registry::store::{Database, Document, StoreError, unix_millis};

const FORMAT: u64 = 1;

pub type Store = Arc<dyn Database>;

pub async fn get<T: DeserializeOwned>(store: &Store, from: &str, name: &str) -> Result<Option<T>, StoreError> {
    store.document(from, name).await?.as_ref().map(read).transpose()
}

pub fn permanent(name: &str, value: impl Serialize) -> Document {
    let body = json!({"format": FORMAT, "value": value}).to_string();
    Document { name: name.to_owned(), body, expires_unix_millis: None }
}

pub fn expiring(name: &str, value: impl Serialize, ttl: Duration) -> Document {
    Document { expires_unix_millis: Some(unix_millis() + ttl.as_millis() as i64), ..permanent(name, value) }
}

pub fn read<T: DeserializeOwned>(document: &Document) -> Result<T, StoreError> {
    let body = serde_json::from_str::<Value>(&document.body).ok().filter(|body| body["format"] == FORMAT);
    body.and_then(|body| T::deserialize(&body["value"]).ok())
        .ok_or_else(|| StoreError(format!("`{}` is in a format that needs a newer Waypost", document.name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_format_is_read() {
        let mut document = permanent("daily", 7);
        assert_eq!((document.body.as_str(), read::<u8>(&document).unwrap()), (r#"{"format":1,"value":7}"#, 7));
        document.body = document.body.replace('1', "2");
        assert!(read::<u8>(&document).unwrap_err().0.contains("newer Waypost"));
    }
}
