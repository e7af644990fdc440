//! Tries each way of overspending a key's budget.

use futures_util::future::join_all;
use serde_json::json;

use crate::keys::{ADMIN, TEAM, ask, config};
use crate::support::{Home, Reply, Waypost, chat, finish, text};

#[tokio::test]
async fn a_burst_overspends_by_at_most_one_request_and_spending_survives_a_restart() {
    let mut waypost = Waypost::with(&config("budget: {usd: 0.035, per: total}")).await;
    let mut request = chat("ma", false);
    request["max_tokens"] = 128_000.into();
    let answers = join_all((0..20).map(|_| waypost.send(&request, &TEAM))).await;
    assert_eq!((answers.iter().filter(|answer| answer.status == 200).count(), waypost.mock.calls().len()), (4, 4));
    for refused in answers.iter().filter(|answer| answer.status != 200) {
        assert_eq!((refused.status, refused.header("x-should-retry")), (402, "false"));
    }

    waypost = waypost.restart().await;
    assert_eq!(ask(&waypost, "ma").await.json()["error"]["code"], "budget_exceeded");
    assert_eq!(waypost.get("/admin/keys", &ADMIN).await.json()["keys"][0]["spent_usd"], 0.04);
}

#[tokio::test]
async fn a_budget_is_never_spent_at_an_unknown_price() {
    let waypost = Waypost::with(&config("budget: {usd: 5, per: day}")).await;
    assert!(ask(&waypost, "mb").await.message().contains("providers.b.models.mb.cost"));
    waypost.mock.script("a", [Reply::error(404, "gone")]);
    assert!(ask(&waypost, "ma").await.message().contains("its price is unknown"));
    assert_eq!(waypost.mock.calls(), ["a"]);
}

#[tokio::test]
async fn a_caller_cannot_shrink_its_reservation() {
    for (field, value) in [("max_output_tokens", 1), ("max_tokens", 0), ("max_tokens", -1)] {
        let waypost = Waypost::with(&config("budget: {usd: 0.015, per: total}")).await;
        let mut request = chat("ma", false);
        request[field] = value.into();
        join_all((0..10).map(|_| waypost.send(&request, &TEAM))).await;
        assert_eq!(waypost.mock.calls().len(), 2, "{field}");
    }
}

#[tokio::test]
async fn a_secret_in_a_header_means_that_a_model_is_not_free() {
    let config = config("budget: {usd: 1, per: day}").replace("api_key: key-b", "extra_headers: {x-token: secret}");
    assert_eq!(ask(&Waypost::with(&config).await, "mb").await.json()["error"]["code"], "price_unknown");
}

#[tokio::test]
async fn descriptions_of_images_stop_where_the_budget_does() {
    let config = config("budget: {usd: 0.025, per: day}").replace("memory: {provider: b}", "vision: {model: 'a:eyes'}");
    let waypost = Waypost::with(&config.replace("default: ma", "default: ma, supports_vision: false")).await;
    let image = |at| json!({"type": "image_url", "image_url": {"url": format!("https://images.test/{at}")}});
    let request = json!({"messages": [{"role": "user", "content": (0..30).map(image).collect::<Vec<_>>()}]});
    assert_eq!(waypost.send(request, &TEAM).await.json()["error"]["code"], "budget_exceeded");
    assert_eq!(waypost.mock.calls().len(), 3);
}

#[tokio::test]
async fn an_option_that_changes_the_price_is_refused_unless_the_model_is_free() {
    let config = config("budget: {usd: 5, per: day}");
    let (paid, free) = (Waypost::with(&config).await, Waypost::with(&config.replace("5000", "0")).await);
    let with = |field: &str, value| json!({"messages": [], field: value});
    for (field, value) in [("service_tier", json!("priority")), ("speed", json!("fast")), ("background", json!(true))] {
        let refused = paid.send(with(field, value.clone()), &TEAM).await;
        assert!(refused.status == 403 && refused.message().contains(field), "{refused:?}");
        assert_eq!(paid.send(with(&field.to_uppercase(), value.clone()), &TEAM).await.status, 400);
        assert_eq!(free.send(with(field, value), &TEAM).await.status, 200);
    }
    assert!(paid.mock.calls().is_empty());
    for (field, value) in [("service_tier", json!("flex")), ("speed", json!(null)), ("background", json!(false))] {
        assert_eq!(paid.send(with(field, value), &TEAM).await.status, 200);
    }
}

#[tokio::test]
async fn a_price_for_tokens_is_no_price_for_media() {
    let waypost = Waypost::with(&config("budget: {usd: 5, per: day}")).await;
    let refused = waypost.post("/v1/videos", json!({"model": "a:film", "prompt": "a cat"}), &TEAM).await;
    assert!(refused.message().contains("providers.a.models.film.cost.unit"), "{refused:?}");
    assert!(waypost.mock.calls().is_empty());

    let half_done = Home::new(&config("rpm: 1").replace("input: 0, output: 5000", "unit: 0")).await;
    let run = half_done.run(&["check"]).await;
    assert!(run.code == 2 && run.stderr.contains("add its `input` and `output`"), "{}", run.stderr);
}

#[tokio::test]
async fn a_price_for_media_is_no_price_for_tokens() {
    let waypost =
        Waypost::with(&config("budget: {usd: 5, per: day}").replace("input: 0, output: 5000", "unit: 1")).await;
    let refused = ask(&waypost, "ma").await;
    assert!(refused.status == 403 && refused.message().contains("`input` and `output`"), "{refused:?}");
}

#[tokio::test]
async fn a_reservation_covers_the_descriptions_that_a_prompt_will_hold() {
    // The prompt costs four cents with the image's description, but under one cent if estimated from its bytes alone.
    let config = config("budget: {usd: 0.035, per: day}")
        .replace("memory: {provider: b}", "vision: {provider: b}")
        .replace("input: 0, output: 5000", "input: 10, output: 0")
        .replace("key-b", "key-b, cost: {input: 0, output: 0}")
        .replace("fallback_providers: [{provider: b, model: mb}]", "");
    let waypost = Waypost::with(&config.replace("default: ma", "default: ma, supports_vision: false")).await;
    let counts = json!({"choices": [], "usage": {"prompt_tokens": 4000, "completion_tokens": 1}});
    waypost.mock.script("a", [Reply::events([text("A cat"), format!("data: {counts}\n\n"), finish()])]);
    let image = json!({"type": "image_url", "image_url": {"url": "https://images.test/cat"}});
    let request = json!({"messages": [{"role": "user", "content": [image]}], "stream": true});
    join_all((0..10).map(|_| waypost.send(&request, &TEAM))).await;
    assert_eq!(waypost.mock.seen("a").len(), 1);
}

#[tokio::test]
async fn a_broken_stream_is_resumed_only_while_money_remains() {
    // The 70 bytes before the break are estimated as 20 tokens, which cost ten cents.
    for (usd, calls, spent) in [(0.09, 1, 0.1), (0.11, 2, 0.11)] {
        let config = config(&format!("rpm: 1, concurrency: 1, budget: {{usd: {usd}, per: day}}"));
        let waypost = Waypost::with(&(config + "routing: {resume: true}")).await;
        let broken = Reply::events([text(&"word ".repeat(14))]).then_drop();
        waypost.mock.script("a", [broken, Reply::events([text("The end"), finish()])]);
        let answer = waypost.send(chat("ma", true), &TEAM).await;
        assert_eq!(answer.body.contains("has spent its budget"), calls == 1, "{answer:?}");
        assert_eq!(waypost.mock.calls().len(), calls);
        assert_eq!(waypost.get("/admin/keys", &ADMIN).await.json()["keys"][0]["spent_usd"], spent);
    }
}

#[tokio::test]
async fn a_timeout_that_spends_the_budget_ends_failover() {
    let config = config("budget: {usd: 0.001, per: day}").replace("input: 0", "input: 5000");
    let config =
        config.replace("key-b", "key-b, cost: {input: 1, output: 1}") + "routing: {first_token_timeout: 200ms}";
    let waypost = Waypost::with(&config).await;
    waypost.mock.script("a", [Reply::Silence]);
    let refused = waypost.send(chat("ma", true), &TEAM).await;
    assert_eq!((refused.status, refused.header("x-should-retry")), (402, "false"));
    assert!(waypost.mock.seen("b").is_empty());
}

#[tokio::test]
async fn a_burst_of_summaries_for_a_free_model_stops_where_the_budget_does() {
    let config = config("budget: {usd: 0.015, per: day}")
        .replace("memory: {provider: b}", "compression: {model: 'a:ma'}")
        .replace("key-b", "key-b, cost: {input: 0, output: 0}, context_length: 500")
        .replace("routes: {", "routes: {endless: {targets: ['b:mb'], context_engine: compressor}, ");
    let waypost = Waypost::with(&config).await;
    let long = |number: usize| {
        let said =
            |at: usize| json!({"role": (["user", "assistant"][at % 2]), "content": format!("{number} ").repeat(200)});
        json!({"model": "endless", "messages": (0..9).map(said).collect::<Vec<_>>()})
    };
    join_all((0..10).map(|number| waypost.send(long(number), &TEAM))).await;
    assert_eq!(waypost.mock.seen("a").len(), 2);
}
