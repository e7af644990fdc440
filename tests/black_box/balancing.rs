//! Strategies, provider preferences, nested routes, and how a choice is reported.

use serde_json::{Value, json};

use crate::support::{Home, Reply, Waypost, chat, eventually, finish, text};

const CONFIG: &str = "
providers:
  a: {base_url: '${MOCK}/a/v1', cost: {input: 1, output: 1}}
  b: {base_url: '${MOCK}/b/v1', cost: {input: 2, output: 1, cache_read: 0.1}, zdr: true}
  c: {base_url: '${MOCK}/c/v1', api_key: key-of-c, quirks: {drop_fields: [seed]}}
  openrouter: {base_url: '${MOCK}/or/v1', api_key: key-of-openrouter}
routes:
  all: [a:m, b:m, c:m]
  unpriced-first: [c:m, a:m]
  wide: [openrouter:m, a:m]
  cheap: {strategy: cheapest, targets: [c:m, b:m, a:m]}
  nested: [{route: cheap}, openrouter:m]
  halved: [{route: unpriced-first, weight: 1}, {provider: b, model: m, weight: 1}]
  bare: [unpriced-first, b:m]
routing: {retries: 0, breaker_failures: 1000}
";

fn asking(model: &str, preferences: &Value) -> Value {
    json!({"model": model, "messages": [{"role": "user", "content": "hi"}], "provider": preferences})
}

/// The providers that are called when all of them fail, in order.
async fn tried(waypost: &Waypost, body: &Value) -> String {
    let before = waypost.mock.calls().len();
    for provider in ["a", "b", "c", "or"] {
        waypost.mock.script(provider, [Reply::error(500, "Down.")]);
    }
    let status = waypost.send(body, &[]).await.status;
    let calls = waypost.mock.calls().split_off(before).join(" ");
    assert_eq!(status, if calls.is_empty() { 400 } else { 502 }, "{body}");
    calls
}

#[tokio::test]
async fn preferences_filter_and_order_a_route() {
    let waypost = Waypost::with(CONFIG).await;
    for (preferences, expected) in [
        (json!({}), "a b c"),
        (json!({"only": ["B"], "zdr": true}), "b"),
        (json!({"only": ["a"], "zdr": true}), ""),
        (json!({"only": ["nobody"]}), ""),
        (json!({"ignore": ["a"]}), "b c"),
        (json!({"order": ["c", "b"]}), "c b a"),
        (json!({"order": ["c"], "allow_fallbacks": false}), "c"),
        (json!({"allow_fallbacks": false, "ignore": ["a"]}), "b"),
        (json!({"data_collection": "deny"}), "b"),
        (json!({"data_collection": "allow", "zdr": false, "only": [], "sort": null}), "a b c"),
        (json!({"max_price": {"prompt": "1.5"}}), "a"),
        (json!({"quantizations": ["fp8"]}), ""),
        (json!({"only": "a"}), ""),
        (json!({"zdr": "yes"}), ""),
        (json!({"sort": "cheapest"}), ""),
    ] {
        assert_eq!(tried(&waypost, &asking("all", &preferences)).await, expected, "{preferences}");
    }
    assert_eq!(tried(&waypost, &asking("unpriced-first", &json!({"sort": {"by": "price"}}))).await, "a c");
    let mut seeded = asking("all", &json!({"require_parameters": true}));
    seeded["seed"] = 1.into();
    assert_eq!(tried(&waypost, &seeded).await, "a b");
    assert!(waypost.mock.seen("a").iter().all(|call| call.json().get("provider").is_none()));
}

#[tokio::test]
async fn a_caller_cannot_lift_the_operators_restrictions() {
    let config = format!("{CONFIG}provider_routing: {{data_collection: deny, ignore: [x], max_price: {{prompt: 3}}}}");
    let waypost = Waypost::with(&config).await;
    assert_eq!(tried(&waypost, &chat("all", false)).await, "b");
    assert_eq!(tried(&waypost, &chat("a:m", false)).await, "a", "outside a route it is for aggregators alone");

    let lax = json!({"data_collection": "allow", "ignore": ["y"], "max_price": {"prompt": 9}, "order": ["z"]});
    let merged = json!({"data_collection": "deny", "ignore": ["x", "y"], "max_price": {"prompt": 3}, "order": ["z"]});
    assert_eq!(tried(&waypost, &asking("wide", &lax)).await, "or");
    let mut translated = asking("openrouter:m", &lax);
    translated["max_tokens"] = 9.into();
    waypost.post("/v1/messages", translated, &[]).await;
    let sent: Vec<_> = waypost.mock.seen("or").iter().map(|call| call.json()["provider"].clone()).collect();
    assert_eq!(sent, [merged.clone(), merged]);

    assert_eq!(tried(&waypost, &asking("openrouter:m", &Value::Null)).await, "or");
    assert_eq!(waypost.mock.seen("or")[2].json()["provider"]["data_collection"], "deny");
    assert_eq!(tried(&waypost, &asking("openrouter:m", &json!("any"))).await, "");
    let by_fallback = json!({"model": "c:other", "models": ["all"], "messages": []});
    assert_eq!(tried(&waypost, &by_fallback).await, "c b");
}

#[tokio::test]
async fn preferences_hold_for_media_too() {
    let waypost = Waypost::with(&format!("{CONFIG}provider_routing: {{zdr: true}}")).await;
    let image = |model, preferences| json!({"model": model, "prompt": "A cat.", "provider": preferences});
    let refused = waypost.post("/v1/images/generations", image("a:m", json!({"only": ["b"]})), &[]).await;
    assert_eq!((refused.status, waypost.mock.calls().len()), (400, 0));
    waypost.post("/v1/images/generations", image("openrouter:m", json!({"zdr": false})), &[]).await;
    assert_eq!(waypost.mock.seen("or")[0].json()["provider"], json!({"zdr": true}));
}

#[tokio::test]
async fn a_route_may_name_another_which_keeps_its_strategy() {
    let waypost = Waypost::with(CONFIG).await;
    assert_eq!(tried(&waypost, &chat("nested", false)).await, "a b c or");
    assert_eq!(tried(&waypost, &chat("bare", false)).await, "c a b");
    for _ in 0..20 {
        assert!(tried(&waypost, &chat("halved", false)).await.ends_with('a'), "the inner fallback stays one");
    }
}

#[tokio::test]
async fn cheapest_counts_the_prompt_cache_and_the_ledger_says_why() {
    let waypost = Waypost::with(CONFIG).await;
    let long = |model: &str| json!({"model": model, "messages": [{"role": "user", "content": "word ".repeat(9000)}]});
    assert_eq!(waypost.chat("cheap", false).await.header("x-waypost-provider"), "a");
    waypost.mock.script("a", [Reply::error(500, "Down."), Reply::events([text("Up."), finish()])]);
    assert_eq!(waypost.send(long("cheap"), &[]).await.header("x-waypost-attempts"), "2");
    assert_eq!(waypost.send(long("cheap"), &[]).await.route(), "b m request 1");
    let requests = async || waypost.get("/admin/requests", &[]).await.json()["requests"].clone();
    eventually("three entries", async || requests().await[2].is_object()).await;
    let choices = [0, 2].map(async |at| requests().await[at]["trail"][0]["choice"].clone());
    assert_eq!(futures_util::future::join_all(choices).await, ["cached_prefix", "cheapest"]);
}

#[tokio::test]
async fn a_limit_holds_to_the_end_of_a_stream_however_the_target_is_named() {
    let config = CONFIG.replace("all: [a:m,", "all: [{provider: a, model: m, limits: {concurrency: 1}},");
    let waypost = Waypost::with(&config.replace("retries: 0", "retries: 0, queue_timeout: 0")).await;
    waypost.mock.script("a", [Reply::events([text("Hello")]).then_hang(), Reply::events([text("Hi"), finish()])]);
    let open = waypost.open_stream(chat("a:m", true), &[]).await;
    assert_eq!(waypost.chat("all", true).await.route(), "b m request 1");
    let refused = waypost.chat("a:m", false).await;
    assert_eq!((refused.status, refused.header("retry-after")), (429, "1"));
    assert!(refused.message().contains("`concurrency` limit"), "{}", refused.message());
    assert_eq!(waypost.chat("a:other", true).await.status, 200);
    drop(open);
    eventually("the slot is free", async || waypost.chat("a:m", true).await.status == 200).await;
}

#[tokio::test]
async fn rate_limit_headers_move_traffic_before_a_refusal() {
    for prefix in ["x-ratelimit-{}-requests", "anthropic-ratelimit-requests-{}"] {
        let waypost = Waypost::with(CONFIG).await;
        let headers = [("limit", "2"), ("remaining", "0"), ("reset", "2h")];
        let reply = headers.into_iter().fold(Reply::events([text("Hi"), finish()]), |reply, (word, value)| {
            reply.header(prefix.replace("{}", word).leak(), value)
        });
        waypost.mock.script("a", [reply]);
        assert_eq!(waypost.chat("all", true).await.route(), "a m request 1");
        assert_eq!(waypost.chat("all", true).await.route(), "b m request 1");
    }
}

#[tokio::test]
async fn targets_that_differ_only_by_url_are_separate_series() {
    let config = "routes: {r: [{base_url: '${MOCK}/a/v1', model: m}, {base_url: '${MOCK}/b/v1', model: m}]}";
    let page = Waypost::with(config).await.get("/metrics", &[]).await.body;
    let series = page.lines().filter(|line| line.starts_with("waypost_target_up") && line.contains("endpoint=\""));
    assert_eq!(series.count(), 2, "{page}");
}

#[tokio::test]
async fn check_warns_of_preferences_that_leave_a_route_no_target() {
    for wrong in ["{onyl: [a]}", "{only: [aa]}"] {
        let run = Home::new(&format!("{CONFIG}provider_routing: {wrong}")).await.run(&["check"]).await;
        assert!(format!("{}{}", run.stdout, run.stderr).contains("routes can use only aggregators"));
    }
}

#[tokio::test]
async fn check_names_the_line_of_a_wrong_strategy_limit_or_route() {
    for (wrong, expected) in [
        ("{strategy: quickest, targets: [openai:m]}", "fastest"),
        ("[{provider: openai, model: m, limits: {concurrency: 0}}]", "a whole number from 1"),
        ("[{provider: openai, model: m, limits: {rps: 5}}]", "rpm"),
        ("[{provider: openai, model: m, limits: 5}]", "expected a map"),
        ("[{route: r}]", "would contain itself"),
        ("[{route: rr}]", "no route is called `rr`"),
    ] {
        let run = Home::new(&format!("routes:\n  r: {wrong}\n")).await.run(&["check"]).await;
        assert!(
            run.code != 0 && run.stderr.contains("config.yaml:2") && run.stderr.contains(expected),
            "{}",
            run.stderr
        );
    }
}
