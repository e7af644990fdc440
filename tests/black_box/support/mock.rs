//! A scripted provider. The first segment of a path names the provider, and each has its own script.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::{io, net::SocketAddr, time::Duration};

use axum::{Router, body::Body, extract::Request, response::Response, serve::ListenerExt};
use bytes::Bytes;
use futures_util::{StreamExt, future, stream};
use http::HeaderMap;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpSocket};

/// A URL that refuses connections: its port is ours, and nothing listens on it.
pub(crate) fn dead_url() -> String {
    static SOCKET: LazyLock<TcpSocket> = LazyLock::new(|| {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        socket
    });
    format!("http://{}", SOCKET.local_addr().unwrap())
}

#[derive(Clone)]
pub(crate) enum Reply {
    /// Answers "from NAME", as a stream if the request asks for one.
    Good,
    Raw {
        status: u16,
        headers: Vec<(&'static str, String)>,
        pieces: Vec<Bytes>,
        then: Then,
    },
    /// Never answers, not even with headers.
    Silence,
}

#[derive(Clone)]
pub(crate) enum Then {
    End,
    Drop,
    Hang,
    Ping,
    /// Sends these bytes after a pause that is long enough for a client to disconnect.
    Say(Bytes),
}

impl Reply {
    pub(crate) fn body(status: u16, content_type: &str, body: impl Into<Bytes>) -> Self {
        let headers = vec![("content-type", content_type.to_owned())];
        Self::Raw { status, headers, pieces: vec![body.into()], then: Then::End }
    }

    pub(crate) fn json(status: u16, body: &Value) -> Self {
        Self::body(status, "application/json", body.to_string())
    }

    pub(crate) fn error(status: u16, message: &str) -> Self {
        Self::json(status, &json!({"error": {"message": message, "type": "mock_error"}}))
    }

    pub(crate) fn events(pieces: impl IntoIterator<Item = impl Into<Bytes>>) -> Self {
        let headers = vec![("content-type", "text/event-stream".to_owned())];
        Self::Raw { status: 200, headers, pieces: pieces.into_iter().map(Into::into).collect(), then: Then::End }
    }

    pub(crate) fn header(mut self, name: &'static str, value: &str) -> Self {
        if let Self::Raw { headers, .. } = &mut self {
            headers.push((name, value.to_owned()));
        }
        self
    }

    pub(crate) fn then_drop(self) -> Self {
        self.then(Then::Drop)
    }

    pub(crate) fn then_hang(self) -> Self {
        self.then(Then::Hang)
    }

    pub(crate) fn then_ping(self) -> Self {
        self.then(Then::Ping)
    }

    pub(crate) fn then_say(self, last: impl Into<Bytes>) -> Self {
        self.then(Then::Say(last.into()))
    }

    fn then(mut self, next: Then) -> Self {
        if let Self::Raw { then, .. } = &mut self {
            *then = next;
        }
        self
    }
}

pub(crate) fn chunk(delta: &Value, finish_reason: Option<&str>) -> String {
    let choice = json!({"index": 0, "delta": delta, "finish_reason": finish_reason});
    format!(
        "data: {}\n\n",
        json!({"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]})
    )
}

pub(crate) fn text(content: &str) -> String {
    chunk(&json!({"content": content}), None)
}

pub(crate) fn usage_chunk(usage: &Value) -> String {
    format!("data: {}\n\n", json!({"choices": [], "usage": usage}))
}

pub(crate) fn finish() -> String {
    chunk(&json!({}), Some("stop")) + "data: [DONE]\n\n"
}

#[derive(Clone)]
pub(crate) struct Seen {
    pub(crate) provider: String,
    pub(crate) uri: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

impl Seen {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}

#[derive(Default)]
struct State {
    scripts: Mutex<HashMap<String, VecDeque<Reply>>>,
    seen: Mutex<Vec<Seen>>,
    /// Each open call holds a clone.
    open: Arc<()>,
    connections: AtomicUsize,
}

pub(crate) struct Mock {
    pub(crate) address: SocketAddr,
    state: Arc<State>,
}

impl Mock {
    pub(crate) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, state) = (listener.local_addr().unwrap(), Arc::<State>::default());
        let shared = state.clone();
        let router = Router::new().fallback(move |request| answer(shared.clone(), request));
        let counted = state.clone();
        let listener = listener.tap_io(move |_| _ = counted.connections.fetch_add(1, Ordering::SeqCst));
        tokio::spawn(async { axum::serve(listener, router).await });
        Self { address, state }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Sets a provider's replies, in order. The last one repeats. The name `NAME/models` scripts its model listing.
    pub(crate) fn script(&self, provider: &str, replies: impl IntoIterator<Item = Reply>) {
        self.state.scripts.lock().unwrap().insert(provider.to_owned(), replies.into_iter().collect());
    }

    pub(crate) fn seen(&self, provider: &str) -> Vec<Seen> {
        self.state.seen.lock().unwrap().iter().filter(|seen| seen.provider == provider).cloned().collect()
    }

    /// The provider of each call, in order. Model listings are left out.
    pub(crate) fn calls(&self) -> Vec<String> {
        let seen = self.state.seen.lock().unwrap();
        seen.iter().map(|seen| seen.provider.clone()).filter(|provider| !provider.ends_with("/models")).collect()
    }

    pub(crate) fn connections(&self) -> usize {
        self.state.connections.load(Ordering::SeqCst)
    }

    pub(crate) fn open_calls(&self) -> usize {
        Arc::strong_count(&self.state.open) - 1
    }
}

async fn answer(state: Arc<State>, request: Request) -> Response {
    let open = state.open.clone();
    let (head, body) = request.into_parts();
    let path = head.uri.path();
    let name = path.split('/').nth(1).unwrap_or_default();
    let provider = if path.ends_with("/models") { format!("{name}/models") } else { name.to_owned() };
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    let seen = Seen { provider, uri: head.uri.to_string(), headers: head.headers, body };
    state.seen.lock().unwrap().push(seen.clone());

    let scripted = state.scripts.lock().unwrap().get_mut(&seen.provider).map(|script| match script.len() {
        1 => script[0].clone(),
        _ => script.pop_front().unwrap(),
    });
    let reply = scripted.filter(|reply| !matches!(reply, Reply::Good)).unwrap_or_else(|| good(name, path, &seen));
    let Reply::Raw { status, headers, pieces, then } = reply else { return future::pending().await };

    let pause = || tokio::time::sleep(Duration::from_millis(20));
    let tail = match then {
        Then::End => stream::empty().boxed(),
        Then::Drop => stream::once(pause()).map(|()| Err(io::Error::other("scripted"))).boxed(),
        Then::Say(last) => {
            stream::once(tokio::time::sleep(Duration::from_millis(200))).map(move |()| Ok(last.clone())).boxed()
        }
        Then::Hang => stream::pending().boxed(),
        Then::Ping => stream::repeat_with(pause).then(|pause| pause).map(|()| Ok(Bytes::from(": ping\n\n"))).boxed(),
    };
    let body = stream::iter(pieces).map(Ok).chain(tail).inspect(move |_| _ = &open);
    let response = headers
        .into_iter()
        .fold(Response::builder().status(status), |response, (name, value)| response.header(name, value));
    response.body(Body::from_stream(body)).unwrap()
}

fn good(name: &str, path: &str, seen: &Seen) -> Reply {
    let (said, usage) =
        (format!("from {name}"), json!({"prompt_tokens": 7, "completion_tokens": 2, "total_tokens": 9}));
    let whole = |object: &str, choices: [Value; 1]| {
        let it = json!({"id": "c1", "object": object, "created": 1, "model": "m", "choices": choices, "usage": usage});
        Reply::json(200, &it)
    };
    if path.ends_with("/models") {
        let model = json!({"id": format!("listed-by-{name}"), "context_length": 4096});
        Reply::json(200, &json!({"object": "list", "data": [model]}))
    } else if path.ends_with("/embeddings") {
        let embedding = json!({"object": "embedding", "index": 0, "embedding": [0.5]});
        Reply::json(200, &json!({"object": "list", "model": "m", "data": [embedding]}))
    } else if !path.ends_with("/chat/completions") {
        whole("text_completion", [json!({"index": 0, "text": said, "finish_reason": "stop"})])
    } else if seen.json()["stream"] == true {
        Reply::events([chunk(&json!({"role": "assistant", "content": ""}), None), text("from "), text(name), finish()])
    } else {
        let message = json!({"role": "assistant", "content": said});
        whole("chat.completion", [json!({"index": 0, "message": message, "finish_reason": "stop"})])
    }
}
