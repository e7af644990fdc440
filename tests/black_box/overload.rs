//! Load shedding at the limits on memory, connections and file descriptors.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use http::Method;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{Answer, CHAIN, Reply, Waypost, chat, eventually};

const MIB: usize = 1 << 20;

async fn connect(waypost: &Waypost, head: &str) -> TcpStream {
    let mut socket = TcpStream::connect(waypost.url.trim_start_matches("http://")).await.unwrap();
    socket.write_all(head.as_bytes()).await.unwrap();
    socket
}

async fn wait_for_buffered(waypost: &Waypost, bytes: usize) {
    let line = format!("\nwaypost_buffered_bytes {bytes}\n");
    eventually(&line, async || waypost.get("/metrics", &[]).await.body.contains(&line)).await;
}

fn question(bytes: usize) -> String {
    json!({"messages": [{"role": "user", "content": "x".repeat(bytes)}]}).to_string()
}

fn is_shed(answer: &Answer, setting: &str) -> bool {
    answer.status == 503 && answer.header("retry-after") == "1" && answer.message().contains(setting)
}

#[tokio::test]
async fn large_bodies_are_shed_first_and_their_memory_is_released() {
    let waypost = Waypost::with(&format!("{CHAIN}\nserver: {{max_buffered_bytes: 8MiB}}")).await;
    let head = format!("POST /v1/chat/completions HTTP/1.1\r\ncontent-length: {}\r\n\r\n", 6 * MIB);
    let mut slow = connect(&waypost, &head).await;
    slow.write_all(&vec![b' '; 5 * MIB]).await.unwrap();
    wait_for_buffered(&waypost, 6 * MIB).await;

    assert!(is_shed(&waypost.send(question(2 * MIB), &[]).await, "max_buffered_bytes"));
    assert_eq!(waypost.send(question(MIB / 2), &[]).await.status, 200);

    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(question(2 * MIB).as_bytes()).unwrap();
    let request = waypost.request(Method::POST, "/v1/chat/completions", &[("content-encoding", "gzip")]);
    assert!(is_shed(&Answer::to(request.body(packed.finish().unwrap())).await, "max_buffered_bytes"));

    let mut many_values = chat("auto", false);
    many_values["metadata"] = vec![0; 100_000].into();
    assert!(is_shed(&waypost.send(&many_values, &[]).await, "max_buffered_bytes"));

    drop(slow);
    wait_for_buffered(&waypost, 0).await;
    assert_eq!(waypost.send(question(2 * MIB), &[]).await.status, 200);
    assert_eq!(waypost.send(&many_values, &[]).await.status, 200);
    assert_eq!(waypost.send(question(7 * MIB), &[]).await.status, 413);
    wait_for_buffered(&waypost, 0).await;
}

async fn status_line(waypost: &Waypost, head: &str) -> String {
    let mut line = [0; 12];
    connect(waypost, head).await.read_exact(&mut line).await.unwrap();
    String::from_utf8_lossy(&line).into_owned()
}

#[tokio::test]
async fn connections_over_the_limit_get_503_and_probes_pass() {
    let waypost = Waypost::with(&format!("{CHAIN}\nserver: {{max_connections: 2}}")).await;
    let idle = [connect(&waypost, "").await, connect(&waypost, "").await];
    assert_eq!(status_line(&waypost, "GET /v1/registry HTTP/1.1\r\n\r\n").await, "HTTP/1.1 503");
    assert_eq!(status_line(&waypost, "GET /healthz HTTP/1.1\r\n\r\n").await, "HTTP/1.1 200");
    assert_eq!(status_line(&waypost, "GET /metrics HTTP/1.1\r\n\r\n").await, "HTTP/1.1 200");
    assert!(is_shed(&waypost.chat("auto", false).await, "max_connections"));
    drop(idle);
    eventually("room again", async || waypost.chat("auto", false).await.status == 200).await;
}

#[tokio::test]
async fn oversized_headers_are_refused() {
    let waypost = Waypost::with(CHAIN).await;
    let opening = "GET /healthz HTTP/1.1\r\nx-long: ";
    let head = opening.to_owned() + &"x".repeat((128 << 10) - opening.len());
    assert_eq!(status_line(&waypost, &head).await, "HTTP/1.1 431");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn running_out_of_descriptors_is_no_providers_fault() {
    let waypost = Waypost::with(&format!("{CHAIN}\nrouting: {{breaker_failures: 1}}")).await;
    let body = question(1);
    let head = format!("POST /v1/chat/completions HTTP/1.1\r\nconnection: close\r\ncontent-length: {}", body.len());
    let mut socket = connect(&waypost, &format!("{head}\r\n\r\n")).await;
    eventually("it is accepted", async || waypost.get("/metrics", &[]).await.body.contains("in_flight 1")).await;

    let (pid, mut limits) = (waypost.child.id().unwrap() as i32, (0, 0));
    rlimit::prlimit(pid, rlimit::Resource::NOFILE, None, Some((&mut limits.0, &mut limits.1))).unwrap();
    rlimit::prlimit(pid, rlimit::Resource::NOFILE, Some((3, limits.1)), None).unwrap();
    let mut answer = String::new();
    socket.write_all(body.as_bytes()).await.unwrap();
    socket.read_to_string(&mut answer).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 503") && answer.contains("out of file descriptors"), "{answer}");

    rlimit::prlimit(pid, rlimit::Resource::NOFILE, Some(limits), None).unwrap();
    assert_eq!(waypost.chat("auto", false).await.route(), "a ma config 1");
}

#[tokio::test]
async fn a_new_keys_description_has_a_small_limit_of_its_own() {
    let waypost = Waypost::with(&format!("{CHAIN}\nserver: {{admin_key: admin}}")).await;
    let body = json!({"name": "x".repeat(64 << 10)});
    assert_eq!(waypost.post("/admin/keys", body, &[("authorization", "Bearer admin")]).await.status, 413);
}

#[tokio::test]
async fn a_reply_that_does_not_fit_is_refused_and_counted() {
    let waypost = Waypost::with(&format!("{CHAIN}\nserver: {{max_buffered_bytes: 8MiB}}")).await;
    let endless_line = Reply::events(["data: {\"a\": \"".to_owned(), "x".repeat(7 * MIB)]).then_hang();
    let huge = Reply::json(200, &json!({"choices": [{"message": {"content": "x".repeat(7 * MIB)}}]}));
    waypost.mock.script("a", [endless_line, huge]);
    assert_eq!(waypost.chat("auto", true).await.route(), "b mb config 2");
    assert!(is_shed(&waypost.send(chat("auto", false), &[("x-waypost-fallback", "off")]).await, "max_buffered_bytes"));
    wait_for_buffered(&waypost, 0).await;
    assert!(waypost.get("/metrics", &[]).await.body.contains("\nwaypost_memory_refusals_total 2\n"));
    assert_eq!(waypost.get("/admin/health", &[]).await.json()["troubles"], json!([]), "the provider is not to blame");
}

#[tokio::test]
async fn a_large_file_streams_through_and_one_that_breaks_off_is_no_success() {
    let waypost = Waypost::with(&format!("{CHAIN}\nserver: {{max_buffered_bytes: 8MiB}}")).await;
    let file: Vec<u8> = (0..20 * MIB).map(|at| (at % 251) as u8).collect();
    let reply = Reply::body(200, "audio/mpeg", file.clone());
    waypost.mock.script("a", [reply.clone(), reply.then_drop()]);
    for is_whole in [true, false] {
        let speech = json!({"model": "a:voice", "input": "hi", "voice": "v"}).to_string();
        let response = waypost.request(Method::POST, "/v1/audio/speech", &[]).body(speech).send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "audio/mpeg");
        assert_eq!(response.bytes().await.ok().map(|bytes| bytes == file), is_whole.then_some(true));
    }
    wait_for_buffered(&waypost, 0).await;
}
