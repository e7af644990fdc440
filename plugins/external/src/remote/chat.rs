//! A chat platform that a plugin's process connects to.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::{FutureExt, TryFutureExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use waypost_registry::{Attachment, ChatMessage, ChatPlatform, PlatformFuture, Received, Undelivered};

use super::adapter::Adapter;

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
