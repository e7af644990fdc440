//! The transport against a server that writes raw bytes.

use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use http::{HeaderMap, Method};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;

const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello";
const CHUNKED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";

struct Server {
    url: Url,
    client: Direct,
    connections: Arc<AtomicUsize>,
}

/// Answers each request's head with `reply`, in pieces of `piece` bytes. It reads no body.
async fn server(reply: String, piece: usize, closes: bool) -> Server {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1?a=b", listener.local_addr().unwrap()).parse().unwrap();
    let connections = Arc::new(AtomicUsize::new(0));
    let accepted = connections.clone();
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            accepted.fetch_add(1, Ordering::Relaxed);
            socket.set_nodelay(true).unwrap();
            let (reply, mut head) = (reply.clone(), Vec::new());
            tokio::spawn(async move {
                while let Ok(byte) = socket.read_u8().await {
                    head.push(byte);
                    if head.ends_with(b"\r\n\r\n") {
                        assert!(std::mem::take(&mut head).starts_with(b"POST /v1?a=b HTTP/1.1\r\n"));
                        for piece in reply.as_bytes().chunks(piece) {
                            socket.write_all(piece).await.ok();
                            tokio::task::yield_now().await;
                        }
                        if closes {
                            return;
                        }
                    }
                }
            });
        }
    });
    let (scheme, connect_timeout) = ("http".to_owned(), Duration::from_secs(60));
    let options =
        TransportOptions { scheme, connect_timeout, ca_file: None, verify_tls: true, keeps_connections: true };
    Server { url, client: Direct::new(&options).unwrap(), connections }
}

impl Server {
    async fn send(&self, body: Vec<u8>) -> Result<Reply, Failure> {
        let (url, body) = (self.url.clone(), body.into());
        self.client.send(Call { method: Method::POST, url, headers: HeaderMap::new(), body }).await
    }

    async fn text(&self) -> Result<String, Failure> {
        let chunks: Vec<Bytes> = self.send(Vec::new()).await?.body.try_collect().await?;
        Ok(String::from_utf8(chunks.concat()).unwrap())
    }

    fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }
}

#[tokio::test]
async fn every_framing_gives_the_same_body_however_it_is_split() {
    for (reply, closes, connections) in [
        (OK.to_owned(), false, 1),
        (format!("{CHUNKED}2\r\nhe\r\n0003;sign=0123456789abcdef0123\r\nllo\r\n0;x\r\ntrailer: 1\r\n\r\n"), false, 1),
        (format!("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nlink: a\r\n\r\n{OK}"), false, 1),
        (OK.replace("content", "Connection: close\r\ncontent"), false, 2),
        (OK.replace("1.1", "1.0"), false, 2),
        ("HTTP/1.1 200 OK\r\n\r\nhello".to_owned(), true, 2),
    ] {
        for piece in [1, 7, usize::MAX] {
            let server = server(reply.clone(), piece, closes).await;
            assert_eq!([server.text().await.unwrap(), server.text().await.unwrap()], ["hello"; 2], "{reply}");
            assert_eq!(server.connections(), connections, "{reply}");
        }
    }
}

#[tokio::test]
async fn a_reply_that_is_cut_anywhere_or_malformed_is_an_error() {
    let chunked = format!("{CHUNKED}5\r\nhello\r\n0\r\n\r\n");
    let cut = [OK, &chunked].into_iter().flat_map(|reply| (0..reply.len()).map(|length| reply[..length].to_owned()));
    let malformed = ["SSH-2.0\r\n\r\n".to_owned(), format!("{CHUNKED}zz\r\n"), OK.replace('5', "5, 6")];
    for reply in cut.chain(malformed) {
        assert!(server(reply.clone(), usize::MAX, true).await.text().await.is_err(), "{reply}");
    }
}

#[tokio::test]
async fn endless_headers_are_refused() {
    let server = server(format!("HTTP/1.1 200 OK\r\nx: {}", "y".repeat(1 << 20)), usize::MAX, false).await;
    assert!(server.text().await.unwrap_err().message.contains("over 128 KiB"));
}

#[tokio::test]
async fn a_connection_with_bytes_after_its_reply_is_not_reused() {
    let server = server(format!("{OK}{}", OK.replace("hello", "other")), usize::MAX, false).await;
    assert_eq!([server.text().await.unwrap(), server.text().await.unwrap()], ["hello"; 2]);
    assert_eq!(server.connections(), 2);
}

#[tokio::test]
async fn an_idle_connection_that_the_server_closed_is_not_reused() {
    let server = server(OK.to_owned(), usize::MAX, true).await;
    for _ in 0..3 {
        assert_eq!(server.text().await.unwrap(), "hello");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[tokio::test]
async fn a_refusal_is_read_while_the_body_is_still_being_sent() {
    for closes in [false, true] {
        let server = server(OK.replace("200 OK", "413 Too Large"), usize::MAX, closes).await;
        for _ in 0..2 {
            assert_eq!(server.send(vec![b'x'; 16 << 20]).await.unwrap().status, 413);
        }
    }
}
