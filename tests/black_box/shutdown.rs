//! Graceful shutdown: its effect on readiness, new requests and streams.

use crate::support::{Answer, CHAIN, Home, Reply, chat, eventually, text};

#[tokio::test]
async fn readiness_fails_first_and_a_stream_that_outlasts_the_drain_gets_an_error() {
    let home = Home::new(&format!("{CHAIN}server: {{drain_timeout: 100ms}}")).await;
    let mut waypost = home.env("WAYPOST__SERVER__DRAIN_DELAY", "4").serve().await;
    waypost.mock.script("a", [Reply::events([text("begun")]).then_ping(), Reply::Good]);
    let endless = waypost.open_stream(chat("ma", true), &[]).await;

    waypost.signal("TERM").await;
    eventually("failed readiness", async || waypost.get("/readyz", &[]).await.status == 503).await;
    let late = waypost.chat("ma", false).await;
    assert_eq!((late.text().as_str(), late.header("connection")), ("from a", "close"));

    let cut = Answer::read(endless).await;
    assert_eq!(
        (cut.text().as_str(), &cut.events().pop().unwrap()["error"]["code"]),
        ("begun", &"shutting_down".into())
    );
    assert!(waypost.child.wait().await.unwrap().success());
    assert_eq!(waypost.run(&["usage", "--json"]).await.json()["requests"], 2);
}
