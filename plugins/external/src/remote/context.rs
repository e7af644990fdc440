use std::sync::Arc;

use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use serde_json::json;
use waypost_providers::Passage;
use waypost_registry::{ContextEngine, Host, Origin, Summary};

use super::registrar::{Adapter, Registrar};
use crate::process::Process;

pub(super) fn register(registrar: &mut Registrar<'_>, process: &Arc<Process>, names: &[String]) {
    for name in names {
        let engine = Adapter::new(process, name);
        registrar.add("context engine", |it| &mut it.context_engines, name, engine as _);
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
        let params = json!({"name": self.name, "passages": passages, "room": room, "session_id": origin.session});
        self.process.call("context.summarise", params, Some(origin)).map_err(|error| error.to_string()).boxed()
    }
}
