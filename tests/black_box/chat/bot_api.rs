//! A mock of Telegram's Bot API. It keeps an update until an `offset` confirms it, and checks each message's HTML.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use axum::{Router, extract::Request};
use http::StatusCode;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::support::eventually;

pub(super) const TOKEN: &str = "1:the-secret-token-of-the-bot";

#[derive(Default)]
pub(super) struct State {
    updates: Vec<Value>,
    confirmed: u64,
    pub(super) sent: Vec<Value>,
    read: usize,
    open_polls: Arc<()>,
    pub(super) most_open_polls: usize,
    pub(super) downloads: usize,
}

pub(super) struct BotApi {
    pub(super) url: String,
    pub(super) state: Arc<Mutex<State>>,
}

impl BotApi {
    pub(super) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, state) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<State>>::default());
        let shared = state.clone();
        let router = Router::new().fallback(move |request| answer(shared.clone(), request));
        tokio::spawn(async { axum::serve(listener, router).await });
        Self { url, state }
    }

    /// Queues a private message from `user`. `fields` are added to it, or replace its own.
    pub(super) fn post(&self, user: u64, fields: Value) {
        let mut state = self.state.lock().unwrap();
        let (id, from) = (state.updates.len() + 1, json!({"id": user, "is_bot": false, "first_name": "Ada\u{1b}"}));
        let mut message = json!({"message_id": id, "from": from, "chat": {"id": user, "type": "private"}});
        message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        state.updates.push(json!({"update_id": id, "message": message}));
    }

    pub(super) async fn ask(&self, user: u64, text: &str) -> String {
        self.post(user, json!({"text": text}));
        self.next().await
    }

    /// The text of the bot's next message.
    pub(super) async fn next(&self) -> String {
        let at = self.state.lock().unwrap().read;
        eventually("a message from the bot", async || self.state.lock().unwrap().sent.len() > at).await;
        let mut state = self.state.lock().unwrap();
        state.read += 1;
        state.sent[at]["text"].as_str().unwrap().to_owned()
    }

    /// As if no confirmation had arrived.
    pub(super) fn redeliver(&self) {
        self.state.lock().unwrap().confirmed = 0;
    }
}

async fn answer(state: Arc<Mutex<State>>, request: Request) -> Response {
    let path = request.uri().path().to_owned();
    let body = axum::body::to_bytes(request.into_body(), usize::MAX).await.unwrap();
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let refuse = |status, why: &str| (status, json!({"ok": false, "description": why}).to_string()).into_response();
    if let Some(file) = path.strip_prefix(&format!("/file/bot{TOKEN}/files/")) {
        state.lock().unwrap().downloads += 1;
        return file.to_owned().into_response();
    }
    let result = match path.strip_prefix(&format!("/bot{TOKEN}/")) {
        Some("getMe") => json!({"id": 1, "is_bot": true, "username": "way_bot"}),
        Some("getUpdates") => poll(&state, &body).await,
        Some("getFile") => json!({"file_path": format!("files/{}", body["file_id"].as_str().unwrap())}),
        Some("sendChatAction") => json!(true),
        Some("sendMessage") if !is_valid(&body) => return refuse(StatusCode::BAD_REQUEST, "can't parse entities"),
        Some("sendMessage") => {
            state.lock().unwrap().sent.push(body);
            json!({"message_id": 1})
        }
        _ => return refuse(StatusCode::UNAUTHORIZED, &format!("Unauthorized: {path}")),
    };
    json!({"ok": true, "result": result}).to_string().into_response()
}

async fn poll(state: &Mutex<State>, body: &Value) -> Value {
    let _open = {
        let mut state = state.lock().unwrap();
        state.confirmed = state.confirmed.max(body["offset"].as_u64().unwrap_or(1) - 1);
        state.most_open_polls = state.most_open_polls.max(Arc::strong_count(&state.open_polls));
        state.open_polls.clone()
    };
    let waiting = || {
        let state = state.lock().unwrap();
        state.updates[state.confirmed as usize..].to_vec()
    };
    for _ in 0..body["timeout"].as_u64().unwrap() * 50 {
        if !waiting().is_empty() {
            break;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    waiting().into()
}

fn is_valid(message: &Value) -> bool {
    let mut text = message["text"].as_str().unwrap().to_owned();
    if message["parse_mode"] == "HTML" {
        for tag in ["b", "i", "s", "code", "pre"] {
            text = text.replace(&format!("<{tag}>"), "").replace(&format!("</{tag}>"), "");
        }
        text = ["&lt;", "&gt;", "&amp;"].iter().fold(text, |text, entity| text.replace(entity, "_"));
    }
    let has_markup = message["parse_mode"] == "HTML" && text.contains(['<', '>', '&']);
    !has_markup && (1..=4096).contains(&text.trim().encode_utf16().count())
}
