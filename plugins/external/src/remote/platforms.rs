use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use serde::de::IgnoredAny;
use serde_json::json;
use waypost_registry::{PlatformAdapter, Undelivered};

use super::registrar::{Adapter, Registrar};
use crate::process::Process;

pub(super) fn register(registrar: &mut Registrar<'_>, process: &Arc<Process>, names: &[String]) {
    for name in names {
        let remote = Adapter::new(process, name);
        registrar.add("destination", |it| &mut it.platform_adapters, name, remote as _);
    }
}

impl PlatformAdapter for Adapter {
    fn send<'a>(&'a self, text: &'a str) -> BoxFuture<'a, Result<(), Undelivered>> {
        async move {
            let params = json!({"name": self.name, "text": text});
            let sent = self.process.call::<IgnoredAny>("platform.send", params, None).await;
            sent.map(drop).map_err(|error| Undelivered(error.to_string()))
        }
        .boxed()
    }
}
