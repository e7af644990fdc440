//! The supported platforms. Each is sent plain text, with mentions and link previews disabled where possible.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use http::Method;
use serde_json::json;
use sha2::Sha256;
use waypost_registry::Call;

use crate::{platform::Platform, text::Limit};

pub(crate) static PLATFORMS: [Platform; 7] = [TELEGRAM, SLACK, DISCORD, MATRIX, FEISHU, DINGTALK, WEBHOOK];

pub(crate) const TELEGRAM: Platform = Platform {
    name: "telegram",
    url: Some("https://api.telegram.org"),
    needs: &["token", "chat"],
    limit: Limit::Utf16(4096),
    escapes: &[],
    call: |to, message| {
        let body = json!({"chat_id": to.chat, "text": message.text, "link_preview_options": {"is_disabled": true}});
        to.post(&[&format!("bot{}", to.token), "sendMessage"], &[], &body)
    },
    success: Some(("ok", "true")),
    rate_limit_codes: &[],
};

const SLACK: Platform = Platform {
    name: "slack",
    url: Some("https://slack.com/api"),
    needs: &["token", "chat"],
    limit: Limit::Utf16(4000),
    escapes: &[("&", "&amp;"), ("<", "&lt;"), (">", "&gt;")],
    call: |to, message| {
        let body = json!({
            "channel": to.chat, "text": message.text,
            "mrkdwn": false, "link_names": false, "unfurl_links": false, "unfurl_media": false,
        });
        to.post(&["chat.postMessage"], &[("authorization", &format!("Bearer {}", to.token))], &body)
    },
    success: Some(("ok", "true")),
    rate_limit_codes: &[],
};

const DISCORD: Platform = Platform {
    name: "discord",
    url: Some("https://discord.com/api/v10"),
    needs: &["token", "chat"],
    limit: Limit::Utf16(2000),
    escapes: &[],
    call: |to, message| {
        const SUPPRESS_EMBEDS: u8 = 4;
        let agent = concat!("DiscordBot (waypost, ", env!("CARGO_PKG_VERSION"), ")");
        let body = json!({"content": message.text, "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS});
        let authorization = format!("Bot {}", to.token);
        to.post(&["channels", &to.chat, "messages"], &[("authorization", &authorization), ("user-agent", agent)], &body)
    },
    success: None,
    rate_limit_codes: &[],
};

const MATRIX: Platform = Platform {
    name: "matrix",
    url: None,
    needs: &["token", "chat"],
    // A whole event may have 65,536 bytes, and the server adds its own fields.
    limit: Limit::JsonBytes(60_000),
    // Older servers detect `@room` in the text, whatever `m.mentions` says.
    escapes: &[("@room", "@\u{200b}")],
    call: |to, message| {
        let path = ["_matrix", "client", "v3", "rooms", &to.chat, "send", "m.room.message", message.id];
        let body = json!({"msgtype": "m.text", "body": message.text, "m.mentions": {}});
        Call { method: Method::PUT, ..to.post(&path, &[("authorization", &format!("Bearer {}", to.token))], &body) }
    },
    success: None,
    rate_limit_codes: &[],
};

const FEISHU: Platform = Platform {
    name: "feishu",
    url: None,
    needs: &[],
    // The whole body may have 20 KB.
    limit: Limit::JsonBytes(19_000),
    escapes: &[("<at", "<\u{200b}")],
    call: |to, message| {
        let mut body = json!({"msg_type": "text", "content": {"text": message.text}});
        if !to.secret.is_empty() {
            let seconds = (message.unix_millis / 1000).to_string();
            body["sign"] = sign(format!("{seconds}\n{}", to.secret).as_bytes(), "").into();
            body["timestamp"] = seconds.into();
        }
        to.post(&[], &[], &body)
    },
    success: Some(("code", "0")),
    rate_limit_codes: &[("11232", 2)],
};

const DINGTALK: Platform = Platform {
    name: "dingtalk",
    url: None,
    needs: &[],
    limit: Limit::JsonBytes(19_000),
    escapes: &[],
    call: |to, message| {
        let body = json!({"msgtype": "text", "text": {"content": message.text}, "at": {"isAtAll": false}});
        let mut call = to.post(&[], &[], &body);
        if !to.secret.is_empty() {
            let millis = message.unix_millis.to_string();
            let signature = sign(to.secret.as_bytes(), &format!("{millis}\n{}", to.secret));
            call.url.query_pairs_mut().append_pair("timestamp", &millis).append_pair("sign", &signature);
        }
        call
    },
    success: Some(("errcode", "0")),
    // A bot that exceeds 20 messages a minute is blocked for ten minutes.
    rate_limit_codes: &[("410100", 600), ("130101", 600)],
};

/// Signed as the Standard Webhooks specification says.
const WEBHOOK: Platform = Platform {
    name: "webhook",
    url: None,
    needs: &["secret"],
    limit: Limit::JsonBytes(256 << 10),
    escapes: &[],
    call: |to, message| {
        let (body, seconds) = (json!({"text": message.text}), (message.unix_millis / 1000).to_string());
        let key = to.secret.strip_prefix("whsec_").and_then(|key| BASE64_STANDARD.decode(key).ok());
        let signed = format!("{}.{seconds}.{body}", message.id);
        let signature = format!("v1,{}", sign(key.as_deref().unwrap_or(to.secret.as_bytes()), &signed));
        let headers = [("webhook-id", message.id), ("webhook-timestamp", &seconds), ("webhook-signature", &signature)];
        to.post(&[], &headers, &body)
    },
    success: None,
    rate_limit_codes: &[],
};

fn sign(key: &[u8], text: &str) -> String {
    // This can't fail, since HMAC accepts a key of any length.
    let mac = Hmac::<Sha256>::new_from_slice(key).map(|mac| mac.chain_update(text).finalize().into_bytes());
    mac.map(|mac| BASE64_STANDARD.encode(mac)).unwrap_or_default()
}
