//! A Telegram bot that receives messages by long polling, and replies to them.

mod html;
mod update;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use http::{Method, Response, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::OnceCell, time::timeout};
use waypost_config::{Config, ConfigError, Place, Problem};
use waypost_registry::{
    Attachment, Call, ChatMessage, ChatPlatform, PlatformFuture, Received, Registries, Undelivered,
};
use waypost_support::PluginIo;

use self::update::Bot;
use crate::destination::{Destination, retry_rate_limited};
use crate::platform::{Address, Verdict};
use crate::{known::TELEGRAM, settings};

const POLL_SECONDS: u64 = 25;
const CALL_TIMEOUT: Duration = Duration::from_secs(45);
const MAX_REPLY_BYTES: usize = 16 << 20;

#[derive(Default, Deserialize)]
struct Section {
    token: Option<String>,
    url: Option<String>,
    home_channel: Option<Value>,
    extra: Option<Extra>,
}

#[derive(Deserialize)]
struct Extra {
    /// Hermes Agent's name for `url`. It ends with `/bot`.
    base_url: Option<String>,
}

pub(crate) fn register(config: &Config, plugin_io: PluginIo, registries: &mut Registries) -> Result<(), ConfigError> {
    if !config.setting::<bool>(&["platforms", "telegram", "enabled"])? {
        return Ok(());
    }
    let Section { token, url, home_channel, extra } = config.setting(&["platforms", "telegram"])?;
    let problem = |message: String| Problem { place: Place("platforms.telegram".to_owned()), message };
    let variable = |name| config.env.get(name).filter(|value| !value.is_empty()).map(str::to_owned);
    let Some(token) = token.or_else(|| variable("TELEGRAM_BOT_TOKEN")) else {
        registries.warnings.push(problem("has no token, so it is off; set `token` or TELEGRAM_BOT_TOKEN".to_owned()));
        return Ok(());
    };
    let url = url.or_else(|| Some(extra?.base_url?.trim_end_matches("/bot").to_owned()));
    let address = |chat: &str| settings::telegram(url.clone(), token.clone(), chat.to_owned()).map_err(problem);

    let home = home_channel.as_ref().map(|home| home.get("chat_id").unwrap_or(home)).and_then(update::id);
    if let Some(chat) = home.or_else(|| variable("TELEGRAM_HOME_CHANNEL"))
        && registries.platform_adapters.get("telegram").is_none()
    {
        let (platform, address) = address(&chat)?;
        registries.platform_adapters.add("telegram", Arc::new(Destination::new(platform, address, plugin_io.clone())));
    }
    // Each reply names its own chat.
    let (_, address) = address("any")?;
    registries.chat_platforms.add("telegram", Arc::new(Telegram { address, plugin_io, bot: OnceCell::new() }));
    Ok(())
}

struct Telegram {
    address: Address,
    plugin_io: PluginIo,
    bot: OnceCell<Bot>,
}

impl Telegram {
    fn request(&self, method: &str, body: &Value) -> Call {
        self.address.post(&[&format!("bot{}", self.address.token), method], &[], body)
    }

    async fn fetch(&self, call: Call, max_bytes: usize) -> Result<Response<Bytes>, String> {
        let reply = timeout(CALL_TIMEOUT, self.plugin_io.fetch_up_to(max_bytes, call)).await;
        reply.map_err(|_| format!("telegram did not answer in {CALL_TIMEOUT:?}"))?.map_err(|failure| failure.message)
    }

    /// Calls a method of the Bot API, and returns its `result`. A refusal has its HTTP status, if it got that far.
    async fn call(&self, method: &str, body: &Value) -> Result<Value, (Option<StatusCode>, Undelivered)> {
        let last = std::sync::Mutex::new(None);
        let attempt = || async {
            let reply = self.fetch(self.request(method, body), MAX_REPLY_BYTES).await;
            let verdict = match &reply {
                Ok(reply) => TELEGRAM.classify(reply.status(), reply.headers(), reply.body()),
                Err(why) => Verdict::Refused(why.clone()),
            };
            last.lock().map(|mut last| *last = reply.ok()).ok();
            verdict
        };
        let outcome = retry_rate_limited(attempt).await;
        let reply = last.into_inner().ok().flatten();
        outcome.map_err(|why| (reply.as_ref().map(Response::status), self.failed(&why)))?;
        let mut body: Value = reply.and_then(|reply| serde_json::from_slice(reply.body()).ok()).unwrap_or_default();
        Ok(body["result"].take())
    }

    fn failed(&self, why: &str) -> Undelivered {
        Undelivered(self.address.scrub(why))
    }

    async fn poll(&self, cursor: Option<&str>) -> Result<Received, (Option<StatusCode>, Undelivered)> {
        let bot = self.bot.get_or_try_init(|| async { self.call("getMe", &json!({})).await.map(|me| Bot::new(&me)) });
        let bot = bot.await?;
        let mut request = json!({"timeout": POLL_SECONDS, "allowed_updates": ["message"]});
        if let Some(offset) = cursor.and_then(|cursor| cursor.parse::<i64>().ok()) {
            request["offset"] = offset.into();
        }
        let updates = self.call("getUpdates", &request).await?;
        let updates = updates.as_array().map(Vec::as_slice).unwrap_or_default();
        let last = updates.iter().filter_map(|update| update["update_id"].as_i64()).max();
        let messages = updates.iter().filter_map(|update| bot.read(update)).collect();
        Ok(Received { messages, cursor: last.map(|id| id.saturating_add(1).to_string()) })
    }
}

impl ChatPlatform for Telegram {
    fn receive<'a>(&'a self, cursor: Option<&'a str>) -> PlatformFuture<'a, Received> {
        let explain = |(status, Undelivered(why)): (Option<StatusCode>, _)| {
            let advice = match status.map(|status| status.as_u16()) {
                Some(401 | 404) => "; check `platforms.telegram.token`",
                Some(409) => "; stop the other program that uses this bot, or delete its webhook",
                _ => "",
            };
            Undelivered(format!("{why}{advice}"))
        };
        async move { self.poll(cursor).await.map_err(explain) }.boxed()
    }

    fn reply<'a>(&'a self, to: &'a ChatMessage, markdown: &'a str) -> PlatformFuture<'a, ()> {
        Box::pin(async move {
            for html::Part { html, plain } in html::parts(markdown, TELEGRAM.limit) {
                let mut body = update::recipient(to);
                (body["text"], body["link_preview_options"]) = (plain.into(), json!({"is_disabled": true}));
                let mut formatted = body.clone();
                (formatted["text"], formatted["parse_mode"]) = (html.into(), "HTML".into());
                let sent = match self.call("sendMessage", &formatted).await {
                    // Nothing was delivered, and Telegram may have refused only the formatting.
                    Err((Some(StatusCode::BAD_REQUEST), _)) => self.call("sendMessage", &body).await,
                    sent => sent,
                };
                sent.map_err(|(_, why)| why)?;
            }
            Ok(())
        })
    }

    fn download<'a>(&'a self, attachment: &'a Attachment, max_bytes: usize) -> PlatformFuture<'a, Bytes> {
        Box::pin(async move {
            let file = self.call("getFile", &json!({"file_id": attachment.id})).await.map_err(|(_, why)| why)?;
            let path = file["file_path"].as_str().ok_or_else(|| self.failed("telegram no longer has the file"))?;
            let bot = format!("bot{}", self.address.token);
            let segments: Vec<_> = ["file", &bot].into_iter().chain(path.split('/')).collect();
            let call =
                Call { method: Method::GET, body: Bytes::new(), ..self.address.post(&segments, &[], &json!({})) };
            let reply = self.fetch(call, max_bytes).await.map_err(|why| self.failed(&why))?;
            match reply.status() {
                StatusCode::OK => Ok(reply.into_body()),
                status => Err(self.failed(&format!("telegram answered {}", status.as_u16()))),
            }
        })
    }

    fn show_typing<'a>(&'a self, to: &'a ChatMessage) -> BoxFuture<'a, ()> {
        let mut body = update::recipient(to);
        body["action"] = "typing".into();
        self.fetch(self.request("sendChatAction", &body), MAX_REPLY_BYTES).map(drop).boxed()
    }
}
