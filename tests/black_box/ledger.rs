//! What the ledger records, and the reports on it.

use serde_json::{Value, json};

use crate::support::{CHAIN, Reply, Waypost, chat, eventually, finish, text, usage_chunk};

fn priced() -> String {
    CHAIN
        .replace("provider-a}", "provider-a, cost: {input: 1, output: 2}}")
        .replace("provider-b}", "provider-b, cost: {input: 10, output: 20}}")
}

async fn usage(waypost: &Waypost, query: &str) -> Value {
    waypost.get(&format!("/admin/usage?{query}"), &[]).await.json()
}

fn early_usage() -> String {
    let details = json!({"cached_tokens": 1000});
    usage_chunk(&json!({"prompt_tokens": 1010, "completion_tokens": 0, "prompt_tokens_details": details}))
}

fn stored(waypost: &Waypost) -> String {
    let files = ["waypost.db", "waypost.db-wal"].map(|name| std::fs::read(waypost.path(name)).unwrap_or_default());
    String::from_utf8_lossy(&files.concat()).into_owned()
}

#[tokio::test]
async fn the_model_that_serves_is_the_one_that_is_charged() {
    let waypost = Waypost::with(&priced()).await;
    waypost.mock.script("a", [Reply::Good, Reply::error(404, "gone")]);
    waypost.send(chat("ma", false), &[("x-waypost-surface", "cron")]).await;
    waypost.chat("aux:memory", false).await;
    waypost.send(chat("ma", false), &[("x-waypost-fallback", "off")]).await;
    waypost.send("not JSON", &[]).await;

    let report = usage(&waypost, "by=provider,task").await;
    let figures = ["requests", "failed", "input_tokens", "output_tokens", "cost_usd"].map(|name| &report[name]);
    assert_eq!(json!(figures), json!([3, 1, 14, 4, 0.000121]));
    assert_eq!(
        json!(["provider", "task", "cost_usd"].map(|it| &report["groups"][0][it])),
        json!(["b", "memory", 0.00011])
    );
    assert_eq!(usage(&waypost, "by=surface").await["groups"][1]["surface"], "cron");
    assert_eq!(usage(&waypost, "until=2020-01-01").await["requests"], 0);
    assert!(usage(&waypost, "since=1d&until=7d").await["error"]["message"].as_str().unwrap().contains("swap"));
    assert!(usage(&waypost, "by=colour").await["error"]["message"].as_str().unwrap().contains("some of model"));
}

#[tokio::test]
async fn a_fallback_is_charged_at_its_own_long_tier_and_one_hour_rate() {
    let prices =
        "cost: {input: 3, output: 15, above: {200000: {input: 6, output: 20, cache_read: 0.5, cache_write: 7}}}";
    let config = CHAIN.replace("provider-b}", &format!("provider-b, api_mode: anthropic_messages, {prices}}}"));
    let waypost = Waypost::with(&config.replace("provider-a}", "provider-a, cost: {input: 1, output: 2}}")).await;
    let counts = json!({
        "input_tokens": 10_000,
        "cache_read_input_tokens": 140_000,
        "cache_creation_input_tokens": 100_000,
        "cache_creation": {"ephemeral_5m_input_tokens": 40_000, "ephemeral_1h_input_tokens": 60_000},
        "output_tokens": 1000,
    });
    let content = json!([{"type": "text", "text": "from b"}]);
    let message = json!({"type": "message", "content": content, "stop_reason": "end_turn", "usage": counts});
    waypost.mock.script("a", [Reply::error(404, "gone")]);
    waypost.mock.script("b", [Reply::json(200, &message)]);
    assert_eq!(waypost.chat("ma", false).await.text(), "from b");
    // In cents: 6 for input, 7 for cache reads, 28 and 72 for five-minute and one-hour cache writes, and 2 for output.
    assert_eq!(usage(&waypost, "").await["cost_usd"], 1.15);
}

#[tokio::test]
async fn a_client_that_hangs_up_is_charged_what_is_known_and_an_estimate_of_the_rest() {
    let waypost = Waypost::with(&priced()).await;
    waypost.mock.script("a", [Reply::events([early_usage(), text(&"word ".repeat(70))]).then_hang(), Reply::Silence]);
    drop(waypost.open_stream(chat("ma", true), &[]).await);
    eventually("one entry", async || usage(&waypost, "").await["requests"] == 1).await;
    let report = usage(&waypost, "").await;
    let figures = ["input_tokens", "cache_read_tokens", "output_tokens", "estimated"].map(|name| &report[name]);
    assert_eq!(json!(figures), json!([1010, 1000, 4096, 1]));

    let long = json!({"messages": [{"role": "user", "content": "word ".repeat(700)}]});
    tokio::select! {
        _ = waypost.send(long, &[]) => panic!("silence was answered"),
        () = eventually("the call", async || waypost.mock.calls().len() == 2) => {}
    }
    eventually("two entries", async || usage(&waypost, "").await["estimated"] == 2).await;
    let estimated = usage(&waypost, "").await["input_tokens"].as_u64().unwrap() - 1010;
    assert!((700..1100).contains(&estimated), "{estimated}");
    eventually("both calls, cancelled", async || waypost.mock.open_calls() == 0).await;
}

#[tokio::test]
async fn what_a_provider_reported_or_wrote_counts_though_the_client_got_none_of_it() {
    let waypost = Waypost::with(&(priced() + "routing: {first_token_timeout: 1s, retries: 0}")).await;
    let broken = Reply::events([early_usage(), text(&"word ".repeat(70))]).then_drop();
    waypost.mock.script("a", [Reply::events([early_usage()]).then_hang(), broken]);
    let counts = usage_chunk(&json!({"prompt_tokens": 7, "completion_tokens": 2}));
    waypost.mock.script("b", [Reply::events([text("from b"), counts, finish()]), Reply::Good]);
    for stream in [true, false] {
        assert_eq!(waypost.chat("ma", stream).await.text(), "from b");
    }
    let report = usage(&waypost, "").await;
    let figures = ["input_tokens", "cache_read_tokens", "output_tokens", "estimated"].map(|name| &report[name]);
    assert_eq!(json!(figures), json!([2 * 1010 + 2 * 7, 2 * 1000, 100 + 2 * 2, 2]));
}

#[tokio::test]
async fn a_stop_writes_everything_out_and_the_command_reports_it() {
    let mut waypost = Waypost::with(&(priced() + "server: {drain_timeout: 0}")).await;
    waypost.chat("=cmd|' /C calc'!A0", false).await;
    waypost.mock.script("a", [Reply::events([text("cut short")]).then_hang()]);
    let _held = waypost.chat_request(chat("ma", true), &[]).send().await;
    waypost.stop().await;

    assert_eq!(waypost.run(&["usage", "--json", "--since", "1d"]).await.json()["requests"], 2);
    let table = waypost.run(&["usage", "--by", "day,key"]).await.stdout;
    assert!(table.contains("operator") && table.contains("total"), "{table}");
    let csv = waypost.run(&["usage", "--csv"]).await.stdout;
    assert!(csv.starts_with("model,requests,") && csv.contains("\n'=cmd"), "{csv}");
}

#[tokio::test]
async fn no_prompt_is_kept_unless_the_operator_asks() {
    for keeps in [false, true] {
        let waypost = Waypost::with(&format!("{CHAIN}ledger: {{prompts: {keeps}}}")).await;
        for provider in ["a", "b"] {
            waypost.mock.script(provider, [Reply::error(400, "cannot read `a private thought`")]);
        }
        waypost.send(json!({"messages": [{"role": "user", "content": "a private thought"}]}), &[]).await;
        assert_eq!(usage(&waypost, "").await["failed"], 1);
        assert_eq!(stored(&waypost).contains("private thought"), keeps);
    }
}
