//! A chat platform that a plugin's process connects to.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::{FutureExt, TryFutureExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use waypost_registry::{Attachment, ChatMessage, ChatPlatform, PlatformFuture, Received, Undelivered};

use super::{Registrar, adapter::Adapter};

/// Only the operator's `enabled` turns it on, so that a plugin can't open a way in by itself.
pub(super) fn register(registrar: &mut Registrar<'_>, adapter: Arc<Adapter>) {
    let name = adapter.name.clone();
    if !registrar.config.setting(&["platforms", &name, "enabled"]).unwrap_or(false) {
        return registrar.warn(format!("its chat platform `{name}` is off; set platforms.{name}.enabled: true"));
    }
    // The plugin reads these from the file, so `check` must not report them as having no effect.
    for key in ["token", "api_key", "extra", "home_channel", "mention"] {
        registrar.config.setting::<Value>(&["platforms", &name, key]).ok();
    }
    registrar.add("chat platform", |it| &mut it.chat_platforms, &name, adapter as _);
}

impl Adapter {
    async fn call_chat<T: DeserializeOwned>(&self, method: &'static str, mut params: Value) -> Result<T, Undelivered> {
        params["name"] = json!(self.name);
        self.process.call(method, params, None).await.map_err(|error| Undelivered(error.to_string()))
    }
}

impl ChatPlatform for Adapter {
    fn receive<'a>(&'a self, cursor: Option<&'a str>) -> PlatformFuture<'a, Received> {
        self.call_chat("chat.receive", json!({"cursor": cursor})).boxed()
    }

    fn reply<'a>(&'a self, to: &'a ChatMessage, markdown: &'a str) -> PlatformFuture<'a, ()> {
        let params = json!({"chat": to.chat, "thread": to.thread, "text": markdown});
        self.call_chat::<Value>("chat.reply", params).map_ok(drop).boxed()
    }

    fn download<'a>(&'a self, attachment: &'a Attachment, max_bytes: usize) -> PlatformFuture<'a, Bytes> {
        Box::pin(async move {
            let params = json!({"id": attachment.id, "max_bytes": max_bytes});
            let file = BASE64_STANDARD.decode(self.call_chat::<String>("chat.download", params).await?).ok();
            let file = file.filter(|file| file.len() <= max_bytes).map(Bytes::from);
            file.ok_or_else(|| Undelivered(format!("the plugin must send base64 of at most {max_bytes} bytes")))
        })
    }
}
