use std::sync::Arc;

use futures_util::{FutureExt, TryFutureExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use waypost_registry::{Memory, MemoryError, Note, Origin, Recollection};

use super::registrar::{Adapter, Registrar};
use crate::process::Process;

pub(super) fn register(registrar: &mut Registrar<'_>, process: &Arc<Process>, names: &[String]) {
    for name in names {
        let remote = Adapter::new(process, name);
        registrar.add("memory provider", |it| &mut it.memory, name, remote as _);
    }
}

impl Adapter {
    fn ask<'a, T>(&'a self, method: &'static str, mut params: Value, origin: &'a Origin) -> Recollection<'a, T>
    where
        T: DeserializeOwned + 'a,
    {
        (params["name"], params["caller"]) = (json!(self.name), json!(origin.caller.owner()));
        self.process.call(method, params, Some(origin)).map_err(|error| MemoryError(error.to_string())).boxed()
    }
}

impl Memory for Adapter {
    fn recall<'a>(&'a self, query: &'a str, limit: usize, origin: &'a Origin) -> Recollection<'a, Vec<Note>> {
        let found = self.ask("memory.recall", json!({"query": query, "limit": limit}), origin);
        found.map_ok(move |notes: Vec<Note>| notes.into_iter().take(limit).collect()).boxed()
    }

    fn remember<'a>(&'a self, text: &'a str, origin: &'a Origin) -> Recollection<'a, Vec<Note>> {
        self.ask("memory.remember", json!({"text": text}), origin)
    }

    fn forget<'a>(&'a self, id: &'a str, origin: &'a Origin) -> Recollection<'a, bool> {
        self.ask("memory.forget", json!({"id": id}), origin)
    }
}
