//! Tests each chat platform's adapter against a mock that enforces the platform's rules.

use std::sync::{Arc, Mutex};
use std::{collections::HashMap, time::Duration};

use axum::{Router, extract::Request};
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use http::{StatusCode, request::Parts};
use serde_json::{Value, json};
use sha2::Sha256;
use tokio::{net::TcpListener, time::Instant};
use waypost_registry::store::unix_millis;

use crate::support::{CHAIN, Home, Reply, Waypost};

const DESTINATIONS: &str = "
destinations:
  telegram: {platform: telegram, url: '${AT}/telegram', token: '12:abc', chat: -100}
  slack: {platform: slack, url: '${AT}/slack', token: xoxb-1, chat: C1}
  discord: {platform: discord, url: '${AT}/discord/', token: bot-1, chat: 1234567890123456789}
  matrix: {platform: matrix, url: '${AT}/matrix', token: syt-1, chat: '!r:example.org'}
  feishu: {platform: feishu, url: '${AT}/feishu/hook', secret: hush}
  dingtalk: {platform: dingtalk, url: '${AT}/dingtalk/send?access_token=t', secret: SEChush}
  webhook: {platform: webhook, url: '${AT}/webhook', secret: whsec_aHVzaA==}
";

fn sign(key: &str, text: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).unwrap().chain_update(text);
    BASE64_STANDARD.encode(mac.finalize().into_bytes())
}

/// Returns the text as the chat's readers would see it, or `None` if the request breaks a rule.
fn read(platform: &str, head: &Parts, raw: &str) -> Option<String> {
    let body: Value = serde_json::from_str(raw).ok()?;
    let header = |name| head.headers.get(name).map_or("", |value| value.to_str().unwrap());
    let line = format!("{} {}", head.method, head.uri.path());
    let is_now = |time: &str, unit: i64| time.parse().is_ok_and(|it: i64| (it * unit - unix_millis()).abs() < 300_000);
    let texts = ["/text/content", "/content/text", "/text", "/content", "/body"];
    let text = texts.iter().find_map(|at| body.pointer(at)?.as_str())?;
    let length = text.encode_utf16().count();
    let keeps_rules = match platform {
        "telegram" => {
            line == "POST /telegram/bot12:abc/sendMessage"
                && (body["chat_id"] == "-100" && body["parse_mode"].is_null() && length <= 4096)
        }
        "slack" => {
            (line == "POST /slack/chat.postMessage" && header("authorization") == "Bearer xoxb-1")
                && (body["channel"] == "C1" && length <= 4000 && !text.contains(['<', '>']))
                && body["link_names"] != true
        }
        "discord" => {
            (line == "POST /discord/channels/1234567890123456789/messages" && header("authorization") == "Bot bot-1")
                && (header("user-agent").starts_with("DiscordBot (") && length <= 2000)
                && body["allowed_mentions"] == json!({"parse": []})
        }
        "matrix" => {
            line.starts_with("PUT /matrix/_matrix/client/v3/rooms/!r:example.org/send/m.room.message/")
                && (header("authorization") == "Bearer syt-1" && raw.len() < 64_000 && body["msgtype"] == "m.text")
                && (body["m.mentions"] == json!({}) && !text.contains("@room"))
        }
        "feishu" => {
            let time = body["timestamp"].as_str()?;
            (line == "POST /feishu/hook" && raw.len() <= 20_000 && body["msg_type"] == "text")
                && (is_now(time, 1000) && body["sign"] == sign(&format!("{time}\nhush"), ""))
                && !text.contains("<at")
        }
        "dingtalk" => {
            let query: HashMap<_, _> = url::form_urlencoded::parse(head.uri.query()?.as_bytes()).collect();
            let time = query.get("timestamp")?;
            (line == "POST /dingtalk/send" && query["access_token"] == "t" && raw.len() <= 20_000)
                && (is_now(time, 1) && query["sign"] == sign("SEChush", &format!("{time}\nSEChush")))
                && (body["msgtype"] == "text" && body["at"]["isAtAll"] != true)
        }
        _ => {
            let (id, time) = (header("webhook-id"), header("webhook-timestamp"));
            let signature = sign("hush", &format!("{id}.{time}.{raw}"));
            is_now(time, 1000) && header("webhook-signature") == format!("v1,{signature}")
        }
    };
    let shown = match platform {
        "slack" => text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"),
        _ => text.replace('\u{200b}', ""),
    };
    (keeps_rules && header("content-type").starts_with("application/json") && !text.trim().is_empty()).then_some(shown)
}

/// The platform's rate-limit reply: status, `Retry-After` and body. It asks for a three-second wait where it can.
fn rate_limited(platform: &str) -> (u16, &'static str, Value) {
    match platform {
        "telegram" => (429, "", json!({"ok": false, "error_code": 429, "parameters": {"retry_after": 3}})),
        "discord" => (429, "", json!({"message": "You are being rate limited.", "retry_after": 3.0})),
        "matrix" => (429, "", json!({"errcode": "M_LIMIT_EXCEEDED", "retry_after_ms": 3000})),
        "feishu" => (200, "", json!({"code": 11232, "msg": "frequency limited"})),
        "dingtalk" => (200, "", json!({"errcode": 410_100, "errmsg": "send too fast"})),
        _ => (429, "3", json!({"ok": false, "error": "ratelimited"})),
    }
}

#[derive(Default)]
struct Chat {
    first_call: Option<Instant>,
    shown: String,
    paths: Vec<String>,
}

type Chats = Arc<Mutex<HashMap<String, Chat>>>;

/// Rate-limits the first call, and rejects any later one that comes too soon or breaks a rule.
async fn answer(chats: Chats, request: Request) -> (StatusCode, [(&'static str, &'static str); 1], String) {
    let (head, body) = request.into_parts();
    let raw = String::from_utf8(axum::body::to_bytes(body, 1 << 20).await.unwrap().into()).unwrap();
    let platform = head.uri.path().split('/').nth(1).unwrap();
    let mut chats = chats.lock().unwrap();
    let chat = chats.entry(platform.to_owned()).or_default();
    let wait = Duration::from_secs(if matches!(platform, "feishu" | "dingtalk") { 0 } else { 3 });
    let (status, retry_after, body) = match (chat.first_call, read(platform, &head, &raw)) {
        (None, _) => rate_limited(platform),
        (Some(first), Some(text)) if first.elapsed() >= wait => {
            chat.shown += &text;
            chat.paths.push(head.uri.path().to_owned());
            let taken = [("feishu", json!({"code": 0})), ("dingtalk", json!({"errcode": 0}))];
            (200, "", taken.into_iter().find(|(name, _)| *name == platform).map_or(json!({"ok": true}), |it| it.1))
        }
        _ => (400, "", json!({"error": "a rule was broken"})),
    };
    chat.first_call.get_or_insert_with(Instant::now);
    (StatusCode::from_u16(status).unwrap(), [("retry-after", retry_after)], body.to_string())
}

async fn send(waypost: &Waypost, to: &str, text: &str) -> String {
    let answer = waypost.post("/v1/tools/send_message", json!({"to": to, "text": text}), &[]).await;
    answer.json()["result"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn every_platform_gets_all_of_a_long_text_full_of_mentions_after_asking_for_a_wait() {
    let (listener, chats) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Chats::default());
    let (at, shared) = (format!("http://{}", listener.local_addr().unwrap()), chats.clone());
    let router = Router::new().fallback(move |request| answer(shared.clone(), request));
    tokio::spawn(async { axum::serve(listener, router).await });
    let waypost = &Home::new(&format!("{CHAIN}{DESTINATIONS}")).await.env("AT", &at).serve().await;

    let line = "<!channel> @everyone @room <at user_id=\"all\"></at> &lt; *a_b* 你好 😀😀\n";
    let (text, chats) = (&(line.repeat(60) + &"\u{1}".repeat(11_000)), &chats);
    assert!(send(waypost, "dingtalk", text).await.contains("rate-limited for 600s"));
    let names = ["telegram", "slack", "discord", "matrix", "feishu", "dingtalk", "webhook"];
    futures_util::future::join_all(names.map(|name| async move {
        assert_eq!(send(waypost, name, text).await, "Sent.", "{name}");
        assert!(chats.lock().unwrap()[name].shown == *text, "{name} got other text");
    }))
    .await;
    let transactions = &chats.lock().unwrap()["matrix"].paths;
    assert_ne!(transactions[0], transactions[1]);
}

#[tokio::test]
async fn a_refusal_is_reported_without_the_token_and_is_not_retried() {
    let team = "destinations: {team: {platform: slack, url: '${MOCK}/slack', token: xoxb-secret, chat: C1}}";
    let waypost = Waypost::with(&format!("{CHAIN}{team}")).await;
    waypost.mock.script("slack", [Reply::json(200, &json!({"ok": false, "error": "xoxb-secret is revoked"}))]);
    assert_eq!(send(&waypost, "team", "hi").await, "Not delivered: slack answered 200: ... is revoked");
    assert_eq!(send(&waypost, "elsewhere", "hi").await, "`to` must be one of: team.");
    assert_eq!(waypost.mock.calls(), ["slack"]);
}

#[tokio::test]
async fn a_bad_destination_is_reported_with_a_hint() {
    for (entry, hint) in [
        ("platform: irc", "one of telegram"),
        ("platform: slack, token: t", "needs a `chat`"),
        ("platform: webhook, secret: s, url: 'file:///x'", "needs a `url`"),
        ("platform: slack, tokn: t", "did you mean `token`"),
    ] {
        let run = Home::new(&format!("{CHAIN}destinations: {{x: {{{entry}}}}}")).await.run(&["check"]).await;
        assert!(run.code == 2 && run.stderr.contains(hint), "{}", run.stderr);
    }
}

const ALERTS: &str = "
destinations: {ops: {platform: webhook, url: '${MOCK}/ops', secret: s}}
alerts: {deliver: ops}
routing: {retries: 0}
";

fn alerts(waypost: &Waypost) -> Vec<String> {
    let mut texts: Vec<_> =
        waypost.mock.seen("ops").iter().map(|it| it.json()["text"].as_str().unwrap().to_owned()).collect();
    texts.sort();
    texts
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn a_dead_key_and_an_exhausted_chain_each_alert_once_across_restarts() {
    let mut waypost = Waypost::with(&format!("{CHAIN}{ALERTS}")).await;
    waypost.mock.script("a", [Reply::error(401, "key-of-provider-a is wrong")]);
    waypost.mock.script("b", [Reply::error(500, "down")]);
    waypost.mock.script("c", [Reply::error(400, "the caller's own fault")]);
    for _ in 0..2 {
        for (model, status) in [("auto", 502), ("auto", 502), ("c:mc", 400)] {
            assert_eq!(waypost.chat(model, false).await.status, status);
        }
        // A graceful stop waits for pending alerts to be delivered.
        waypost = waypost.restart().await;
    }
    let expected = [
        "Waypost: No target of a chain answered: a:ma bad_credential; b:mb server_error.",
        "Waypost: The credential api_keys[0] of a was refused. Replace it, or log in again.",
    ];
    assert_eq!(alerts(&waypost), expected);
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn a_budget_alerts_at_80_percent() {
    let priced = CHAIN.replace("default_model: mc", "default_model: mc, cost: {input: 100000, output: 100000}");
    let keys = "keys: {near: {key: k1, budget: {usd: 1, per: total}}, far: {key: k2, budget: {usd: 2, per: total}}}";
    let mut waypost = Waypost::with(&format!("{priced}{ALERTS}{keys}")).await;
    for key in ["k2", "k1"] {
        let body = json!({"model": "c:mc", "models": [], "messages": [{"role": "user", "content": "hi"}]});
        assert_eq!(waypost.send(body, &[("x-api-key", key)]).await.status, 200);
    }
    crate::support::eventually("the alert", async || !alerts(&waypost).is_empty()).await;
    waypost.stop().await;
    assert_eq!(alerts(&waypost), ["Waypost: The key near has spent $0.90 of its budget of $1.00."]);
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn a_budget_alerts_when_it_runs_out() {
    let priced = CHAIN.replace("default_model: mc", "default_model: mc, cost: {input: 100000, output: 100000}");
    let team = "keys: {k: {key: k, team: ads}}\nteams: {ads: {budget: {usd: 0.5, per: total}}}";
    let waypost = Waypost::with(&format!("{priced}{ALERTS}{team}")).await;
    let body = json!({"model": "c:mc", "models": [], "messages": [{"role": "user", "content": "hi"}]});
    assert_eq!(waypost.send(body, &[("x-api-key", "k")]).await.status, 200);
    crate::support::eventually("the alert", async || !alerts(&waypost).is_empty()).await;
    let expected = "Waypost: The team ads has spent $0.90 of its budget of $0.50. Its requests are now refused.";
    assert_eq!(alerts(&waypost), [expected]);
}
