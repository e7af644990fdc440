//! The routes other than chat, the shape of errors, and each request's log line and metrics.

use http::Method;
use serde_json::json;

use crate::support::{Answer, CHAIN, Reply, Waypost, chat};

#[tokio::test]
async fn completions_fall_back_like_chat() {
    let waypost = Waypost::with(CHAIN).await;
    waypost.mock.script("a", [Reply::error(404, "gone")]);
    let answer = waypost.post("/v1/completions", json!({"prompt": "Once"}), &[]).await;
    assert_eq!((answer.route().as_str(), &answer.json()["choices"][0]["text"]), ("b mb config 2", &json!("from b")));
    assert_eq!(waypost.mock.seen("b")[0].uri, "/b/v1/completions");
}

#[tokio::test]
async fn embeddings_change_model_only_where_a_route_says_so() {
    let config = format!(
        "{CHAIN}  - {{provider: c, model: shared}}\nroutes: {{vectors: [{{provider: a, model: e1}}, {{provider: b, model: e2}}]}}"
    );
    let waypost = Waypost::with(&config).await;
    waypost.mock.script("a", [Reply::error(404, "gone")]);
    let embed = async |body| waypost.post("/v1/embeddings", body, &[]).await;
    assert_eq!(embed(json!({"model": "e1", "input": "x"})).await.status, 404);
    assert_eq!(embed(json!({"model": "e1", "models": ["b:e2"], "input": "x"})).await.status, 404);
    assert_eq!(embed(json!({"model": "shared", "input": "x"})).await.route(), "c shared config 2");
    assert_eq!(embed(json!({"model": "vectors", "input": "x"})).await.route(), "b e2 request 2");
    assert_eq!(embed(json!({"input": "x"})).await.status, 400);
}

#[tokio::test]
async fn every_listed_model_can_be_asked_for_and_listings_are_cached() {
    let config = CHAIN.replace("default: ma", "default: ma, context_length: 64000")
        + "routes: {smart: [{provider: a, model: ma}]}\nmodel_aliases: {quick: {provider: b, model: listed-by-b}}";
    let waypost = Waypost::with(&config).await;
    waypost.mock.script("c/models", [Reply::error(500, "no list")]);
    let list = waypost.get("/v1/models", &[]).await.json();
    let models = list["data"].as_array().unwrap();
    let window = |id: &str| models.iter().find(|model| model["id"] == id).unwrap()["context_length"].as_u64();
    assert_eq!(
        ["auto", "smart", "ma", "quick", "b:listed-by-b", "c:mc"].map(window),
        [Some(64000), Some(64000), Some(64000), Some(4096), Some(4096), None]
    );
    assert_eq!(waypost.get("/v1/models/b%2Flisted-by-b", &[]).await.json()["context_length"], 4096);
    assert_eq!(waypost.mock.seen("b/models").len(), 1);
    assert_eq!(waypost.get("/v1/models/b:never-heard-of", &[]).await.status, 404);
    for model in models {
        assert_eq!(waypost.chat(model["id"].as_str().unwrap(), false).await.status, 200, "{model}");
    }
}

#[tokio::test]
async fn every_error_is_in_openais_shape() {
    let waypost = Waypost::with(CHAIN).await;
    let path = "/v1/chat/completions";
    let cases = [
        (Method::GET, "/api/v1/models", String::new(), 404, "no route"),
        (Method::POST, "/v1/v1/chat/completions", String::new(), 404, "Did you mean /v1/chat/completions"),
        (Method::GET, path, String::new(), 405, "GET"),
        (Method::GET, "/v1/models/%ff", String::new(), 404, "model"),
        (Method::POST, path, "{nope".to_owned(), 400, "can't be read"),
        (Method::POST, path, "[]".to_owned(), 400, "object"),
        (Method::POST, path, "[".repeat(100_000), 400, "can't be read"),
        (Method::POST, path, json!({"model": 7, "messages": []}).to_string(), 400, "`model`"),
        (Method::POST, path, json!({"model": "ma"}).to_string(), 400, "`messages`"),
        (Method::POST, path, chat("a\nb", false).to_string(), 400, "control characters"),
    ];
    for (method, path, body, status, cause) in cases {
        let answer = Answer::to(waypost.request(method, path, &[]).body(body)).await;
        assert_eq!(
            (answer.status, &answer.json()["error"]["type"]),
            (status, &json!("invalid_request_error")),
            "{path}"
        );
        assert!(answer.message().contains(cause), "{answer:?}");
        assert!(answer.header("x-request-id").starts_with("req_"));
    }
    assert_eq!(waypost.get(path, &[]).await.header("allow"), "POST");
    assert!(waypost.mock.calls().is_empty());
}

#[tokio::test]
async fn a_request_is_one_log_line_and_a_few_metrics() {
    let waypost = Waypost::with(CHAIN).await;
    waypost.mock.script("a", [Reply::error(500, "two\nlines")]);
    waypost.send(chat("auto", false), &[("x-request-id", "mine-1")]).await;
    waypost.printed("mine-1").await;
    let output = waypost.output();
    let line = output.lines().find(|line| line.contains("mine-1")).unwrap();
    assert!(line.matches("a:ma server_error 500").count() == 2 && line.ends_with("b:mb ok\""), "{line}");

    let page = waypost.get("/metrics", &[]).await.body;
    let value = |name: &str, label: &str| {
        let line = page.lines().find(|line| line.starts_with(name) && line.contains(label));
        line.unwrap_or_else(|| panic!("{name} in {page}")).rsplit(' ').next().unwrap()
    };
    assert_eq!(value("waypost_requests_total", "outcome=\"ok\""), "1");
    assert_eq!(value("waypost_attempts_total", "outcome=\"server_error\""), "2");
    assert_eq!(value("waypost_fallbacks_total", "reason=\"server_error\""), "1");
    assert_eq!(value("waypost_tokens_total", "kind=\"input\""), "7");
    assert_eq!(value("gen_ai_server_request_duration_seconds_count", "\"mb\""), "1");
    assert!(
        page.lines().all(|line| ["#", "waypost_", "gen_ai_"].iter().any(|start| line.starts_with(start))),
        "{page}"
    );
}

#[tokio::test]
async fn callers_cannot_grow_the_metrics_cardinality() {
    let waypost = Waypost::with(CHAIN).await;
    let mut sizes = Vec::new();
    for round in 0..2 {
        for number in 0..120 {
            let name = format!("{round}-{number}");
            let request = json!({"model": name, "user": name, "messages": []});
            waypost.send(request, &[("x-request-id", &name), ("x-waypost-surface", &name)]).await;
        }
        sizes.push(waypost.get("/metrics", &[]).await.body.lines().count());
    }
    assert_eq!(sizes[0], sizes[1]);
}

#[tokio::test]
async fn failed_embeddings_do_not_open_the_chat_circuit_breaker() {
    let waypost = Waypost::with(&format!("{CHAIN}delegation: {{provider: c}}")).await;
    waypost.mock.script("a", [vec![Reply::error(404, "cannot embed"); 4], vec![Reply::Good]].concat());
    for header in [("x-waypost-task", "memory"), ("x-waypost-surface", "subagent")].repeat(2) {
        assert_eq!(waypost.post("/v1/embeddings", json!({"model": "ma", "input": "x"}), &[header]).await.status, 404);
    }
    assert_eq!(waypost.chat("ma", false).await.route(), "a ma config 1");
}
