//! Registry entries that forward each call to the plugin's process, along with their own name.

use std::sync::Arc;

use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use waypost_providers::Passage;
use waypost_registry::{
    ContextEngine, Host, Memory, MemoryError, MemoryFuture, Note, Origin, PlatformAdapter, Summary, Undelivered,
};

use crate::process::Process;

/// An entry that needs only its name to make a call. It implements the trait of each such kind of entry.
pub(super) struct Adapter {
    pub(super) process: Arc<Process>,
    pub(super) name: String,
}

impl Adapter {
    pub(super) fn new(process: &Arc<Process>, name: &str) -> Arc<Self> {
        Arc::new(Self { process: process.clone(), name: name.to_owned() })
    }

    fn call_memory<'a, T>(&'a self, method: &'static str, mut params: Value, origin: &'a Origin) -> MemoryFuture<'a, T>
    where
        T: DeserializeOwned + 'a,
    {
        (params["name"], params["caller"]) = (json!(self.name), json!(origin.caller.owner()));
        self.process.call(method, params, Some(origin)).map_err(|error| MemoryError(error.to_string())).boxed()
    }
}

impl Memory for Adapter {
    fn recall<'a>(&'a self, query: &'a str, limit: usize, origin: &'a Origin) -> MemoryFuture<'a, Vec<Note>> {
        let found = self.call_memory("memory.recall", json!({"query": query, "limit": limit}), origin);
        found.map_ok(move |notes: Vec<Note>| notes.into_iter().take(limit).collect()).boxed()
    }

    fn remember<'a>(&'a self, text: &'a str, origin: &'a Origin) -> MemoryFuture<'a, Vec<Note>> {
        self.call_memory("memory.remember", json!({"text": text}), origin)
    }

    fn forget<'a>(&'a self, id: &'a str, origin: &'a Origin) -> MemoryFuture<'a, bool> {
        self.call_memory("memory.forget", json!({"id": id}), origin)
    }
}

impl ContextEngine for Adapter {
    fn summarise<'a>(
        &'a self,
        passages: &'a [Passage],
        room: u64,
        origin: &'a Origin,
        _: &'a dyn Host,
    ) -> BoxFuture<'a, Result<Summary, String>> {
        let passages: Vec<_> = passages.iter().map(|it| json!({"text": it.text, "tokens": it.tokens})).collect();
        let params = json!({
            "name": self.name, "passages": passages, "room": room,
            "caller": origin.caller.owner(), "session_id": origin.session,
        });
        self.process.call("context.summarise", params, Some(origin)).map_err(|error| error.to_string()).boxed()
    }
}

impl PlatformAdapter for Adapter {
    fn send<'a>(&'a self, text: &'a str) -> BoxFuture<'a, Result<(), Undelivered>> {
        let sent = self.process.call::<Value>("platform.send", json!({"name": self.name, "text": text}), None);
        sent.map_ok(drop).map_err(|error| Undelivered(error.to_string())).boxed()
    }
}
