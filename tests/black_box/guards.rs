//! Default protections of the server: host and origin checks, keys, the listen address, and proxy loops.

use http::Method;

use crate::support::{Answer, CHAIN, Home, Waypost, chat};

const KEYS: &str = "server: {admin_key: the-admin-key}\nkeys: {ci: {key: the-key-of-ci}}";

async fn status(waypost: &Waypost, headers: &[(&str, &str)]) -> u16 {
    waypost.send(chat("auto", false), headers).await.status
}

#[tokio::test]
async fn a_foreign_host_or_origin_is_refused() {
    let waypost = Waypost::with(CHAIN).await;
    for header in
        [("host", "evil.test"), ("host", "127.0.0.1.evil.test"), ("origin", "https://evil.test"), ("origin", "null")]
    {
        assert_eq!(status(&waypost, &[header]).await, 403, "{header:?}");
    }
    assert_eq!(status(&waypost, &[("host", "evil.test"), ("origin", "http://evil.test")]).await, 403);
    assert!(waypost.mock.calls().is_empty());
    for header in [("host", "LocalHost:1"), ("host", "[::1]:1"), ("origin", &waypost.url)] {
        assert_eq!(status(&waypost, &[header]).await, 200, "{header:?}");
    }
}

#[tokio::test]
async fn a_listed_host_or_origin_is_let_in() {
    let server = "server: {admin_key: k, allowed_hosts: [llm.test], cors_origins: ['https://app.test']}";
    let waypost = Waypost::with(&format!("{CHAIN}{server}")).await;
    let asking = [
        ("origin", "https://app.test"),
        ("access-control-request-method", "POST"),
        ("access-control-request-headers", "authorization"),
    ];
    let preflight = Answer::to(waypost.request(Method::OPTIONS, "/v1/chat/completions", &asking)).await;
    assert_eq!((preflight.status, preflight.header("access-control-allow-headers")), (204, "authorization"));
    let answer = waypost.send(chat("auto", false), &[("host", "llm.test:443"), asking[0], ("x-api-key", "k")]).await;
    assert_eq!((answer.status, answer.header("access-control-allow-origin")), (200, "https://app.test"));
}

#[tokio::test]
async fn once_a_key_exists_only_the_probes_stay_open() {
    let waypost = Waypost::with(&format!("{CHAIN}{KEYS}")).await;
    assert_eq!(status(&waypost, &[]).await, 401);
    assert_eq!(status(&waypost, &[("authorization", "Bearer key-of-provider-a")]).await, 401);
    assert_eq!(status(&waypost, &[("authorization", "bearer the-key-of-ci")]).await, 200);
    assert_eq!(status(&waypost, &[("authorization", "Bearer unused"), ("x-api-key", "the-admin-key")]).await, 200);
    for (path, status) in
        [("/healthz", 200), ("/readyz", 200), ("/metrics", 200), ("/v1/models", 401), ("/admin/health", 401)]
    {
        assert_eq!(waypost.get(path, &[]).await.status, status, "{path}");
    }
    assert_eq!(waypost.get("/admin/health", &[("x-api-key", "the-key-of-ci")]).await.status, 403);
    assert_eq!(waypost.get("/admin/health", &[("x-api-key", "the-admin-key")]).await.status, 200);
}

#[tokio::test]
async fn a_scraper_may_ask_by_address_but_not_by_a_foreign_name() {
    let waypost = Waypost::with(CHAIN).await;
    for (path, host, status) in
        [("/metrics", "10.1.2.3:4100", 200), ("/metrics", "other.test", 403), ("/v1/models", "10.1.2.3:4100", 403)]
    {
        assert_eq!(waypost.get(path, &[("host", host)]).await.status, status);
    }
}

#[tokio::test]
async fn metrics_can_take_a_token() {
    let waypost = Waypost::with(&format!("{CHAIN}server: {{metrics_token: scrape}}")).await;
    assert_eq!(waypost.get("/metrics", &[]).await.status, 401);
    assert_eq!(waypost.get("/metrics", &[("authorization", "Bearer scrape")]).await.status, 200);
}

#[tokio::test]
async fn another_address_needs_a_key_or_an_opt_out() {
    let run = Home::new(CHAIN).await.run(&["serve", "--listen", "0.0.0.0:0"]).await;
    assert_eq!(run.code, 2);
    assert!(run.stderr.contains("server.admin_key") && run.stderr.contains("allow_unauthenticated"), "{}", run.stderr);
    for guard in [KEYS, "server: {allow_unauthenticated: true}"] {
        let home = Home::new(&format!("{CHAIN}{guard}")).await.env("WAYPOST__SERVER__LISTEN", "0.0.0.0:0");
        assert_eq!(home.run(&["check"]).await.code, 0);
    }
}

#[tokio::test]
async fn a_url_that_leads_back_is_ignored_and_a_longer_loop_is_stopped() {
    let home = Home::new("keys: {me: my-waypost-key}").await.env("OPENAI_BASE_URL", "http://localhost:4100/v1");
    let home = home.env("OPENAI_API_KEY", "a-real-key");
    let run = home.run(&["explain", "--json"]).await;
    assert_eq!(run.json()["targets"][0]["base_url"], "https://api.openai.com/v1");
    assert!(run.stderr.contains("OPENAI_BASE_URL") && run.stderr.contains("leads back"));
    let run = home.env("OPENAI_API_KEY", "my-waypost-key").run(&["explain", "--provider", "openai", "--json"]).await;
    assert!(run.json()["targets"][0]["credential"].is_null());

    let first = Waypost::with(CHAIN).await;
    let second = Waypost::with(&format!("model: {{base_url: '{}/v1', default: m}}", first.url)).await;
    first.write("config.yaml", format!("model: {{base_url: '{}/v1', default: m}}", second.url));
    first.printed("config reloaded").await;
    let answer = first.chat("auto", false).await;
    assert_eq!((answer.status, answer.header("x-waypost-attempts")), (502, "2"));
    assert!(answer.message().contains("already passed through"), "{answer:?}");
}
