use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::{Error, Message, client::IntoClientRequest};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async};

use super::{ADMIN, CONFIG, sent_to_chat};
use crate::support::{Answer, Reply, Waypost, eventually};

struct Socket(WebSocketStream<MaybeTlsStream<TcpStream>>);

impl Socket {
    async fn open(waypost: &Waypost, key: &str) -> Result<Self, Error> {
        let mut request = format!("{}/v1/responses", waypost.url.replace("http", "ws")).into_client_request()?;
        request.headers_mut().insert("authorization", format!("Bearer {key}").parse().unwrap());
        Ok(Self(connect_async(request).await?.0))
    }

    async fn send(&mut self, more: Value) {
        let mut message = json!({"type": "response.create", "model": "translated", "store": false});
        message.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        self.0.send(message.to_string().into()).await.unwrap();
    }

    /// The next event that ends a response.
    async fn ending(&mut self) -> Value {
        loop {
            if let Message::Text(text) = self.0.next().await.unwrap().unwrap() {
                let event: Value = serde_json::from_str(&text).unwrap();
                if ["response.completed", "response.failed", "error"].iter().any(|kind| event["type"] == *kind) {
                    return event;
                }
            }
        }
    }

    async fn ask(&mut self, request: Value) -> Value {
        self.send(request).await;
        self.ending().await
    }
}

#[tokio::test]
async fn a_connection_remembers_its_latest_unstored_response() {
    let waypost = Waypost::with(CONFIG).await;
    let mut socket = Socket::open(&waypost, "key-of-ana").await.unwrap();
    let warmed = socket.ask(json!({"input": "one", "generate": false})).await["response"]["id"].take();
    assert!(waypost.mock.calls().is_empty());
    let first = socket.ask(json!({"input": [], "previous_response_id": warmed})).await["response"]["id"].take();
    let second = socket.ask(json!({"input": "two", "previous_response_id": first})).await["response"]["id"].take();
    assert_eq!(sent_to_chat(&waypost), ["one", "from chat", "two"]);

    let continuing = json!({"input": "three", "previous_response_id": second});
    let mut other = Socket::open(&waypost, "key-of-ana").await.unwrap();
    assert_eq!(other.ask(continuing.clone()).await["error"]["code"], "previous_response_not_found");
    let stray = json!([{"type": "function_call_output", "call_id": "none", "output": ""}]);
    assert_eq!(socket.ask(json!({"input": stray, "previous_response_id": second})).await["status"], 400);
    assert_eq!(socket.ask(continuing).await["error"]["code"], "previous_response_not_found");
    socket.0.send("not JSON".into()).await.unwrap();
    assert_eq!(socket.ending().await["error"]["code"], "invalid_json");
    assert_eq!(socket.ask(json!({"input": "still open"})).await["type"], "response.completed");
}

#[tokio::test]
async fn lanes_run_side_by_side_and_closing_ends_their_calls() {
    let waypost = Waypost::with(CONFIG).await;
    waypost.mock.script("native", [Reply::Silence]);
    let mut socket = Socket::open(&waypost, "key-of-ana").await.unwrap();
    socket.send(json!({"model": "forwarded", "input": "slow", "stream_id": "a"})).await;
    assert_eq!(socket.ask(json!({"input": "quick", "stream_id": "b"})).await["stream_id"], "b");
    eventually("the slow call", async || waypost.mock.seen("native").len() == 1).await;
    drop(socket);
    eventually("no call open", async || waypost.mock.open_calls() == 0).await;
}

#[tokio::test]
async fn every_message_needs_a_valid_key_and_a_size_within_the_limit() {
    let mut waypost = Waypost::with(&CONFIG.replace("server: {", "server: {max_body_bytes: 1000, ")).await;
    assert!(matches!(Socket::open(&waypost, "wrong").await, Err(Error::Http(response)) if response.status() == 401));
    let key = waypost.post("/admin/keys", json!({"name": "brief"}), &ADMIN).await.json()["key"].take();
    let mut socket = Socket::open(&waypost, key.as_str().unwrap()).await.unwrap();
    assert_eq!(socket.ask(json!({"input": "hi"})).await["type"], "response.completed");
    Answer::to(waypost.request(http::Method::DELETE, "/admin/keys/brief", &ADMIN)).await;
    assert_eq!(socket.ask(json!({"input": "hi"})).await["status"], 401);
    assert_eq!(socket.ask(json!({"input": "x".repeat(2000)})).await["status"], 413);

    let mut idle = Socket::open(&waypost, "key-of-ana").await.unwrap();
    waypost.stop().await;
    assert!(matches!(idle.0.next().await, Some(Ok(Message::Close(_)))));
}
