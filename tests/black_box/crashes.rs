//! Budgets must hold through a kill, a second stop signal, an unwritable database, and a second process.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;

use crate::keys::{ADMIN, TEAM, ask, config};
use crate::support::{Home, Reply, Waypost, chat, eventually};

/// Starts calls that can cost ten cents each, and that the provider never answers.
async fn hang(waypost: &Waypost, calls: usize) {
    waypost.mock.script("a", [Reply::Silence]);
    let (before, mut question) = (waypost.mock.calls().len(), chat("ma", false));
    question["max_tokens"] = 20.into();
    for _ in 0..calls {
        tokio::spawn(waypost.chat_request(&question, &TEAM).send());
    }
    eventually("the calls", async || waypost.mock.calls().len() == before + calls).await;
    waypost.mock.script("a", [Reply::Good]);
}

async fn spent(waypost: &Waypost) -> f64 {
    waypost.get("/admin/usage", &ADMIN).await.json()["cost_usd"].as_f64().unwrap()
}

#[tokio::test]
async fn calls_in_flight_at_a_kill_are_booked_once_at_the_next_start() {
    let waypost = Waypost::with(&config("budget: {usd: 0.305, per: month}")).await;
    hang(&waypost, 3).await;
    let waypost = waypost.crash().await;
    let entry = &waypost.get("/admin/requests", &ADMIN).await.json()["requests"][0];
    assert_eq!(json!([entry["key"], entry["cost_usd"], entry["estimated"]]), json!(["team", 0.3, true]));

    let waypost = waypost.crash().await;
    assert_eq!([ask(&waypost, "ma").await.status, ask(&waypost, "ma").await.status], [200, 402]);
    assert_eq!(spent(&waypost).await, 0.31);
    assert_eq!(spent(&waypost.restart().await).await, 0.31, "a clean stop leaves nothing to book");
}

#[tokio::test]
async fn a_cost_above_the_reservation_is_stored_before_the_client_gets_the_answer() {
    let waypost = Waypost::with(&config("budget: {usd: 50, per: month}")).await;
    let choice = json!({"message": {"content": "x"}, "finish_reason": "stop"});
    waypost
        .mock
        .script("a", [Reply::json(200, &json!({"choices": [choice], "usage": {"prompt_tokens": 1, "cost": 60}}))]);
    let mut question = chat("ma", false);
    question["max_tokens"] = 20.into();
    assert_eq!(waypost.send(question, &TEAM).await.status, 200);
    assert_eq!(spent(&waypost.crash().await).await, 60.0);
}

#[tokio::test]
async fn a_second_signal_records_the_calls_that_it_cuts_off() {
    let mut waypost = Waypost::with(&config("rpm: 100")).await;
    hang(&waypost, 2).await;
    waypost.signal("TERM").await;
    waypost.printed("stopping").await;
    waypost.stop().await;
    assert_eq!(waypost.run(&["usage", "--json"]).await.json()["cost_usd"], 0.2);
}

#[tokio::test]
async fn two_processes_on_one_database_share_a_budget() {
    let folder = tempfile::tempdir().unwrap();
    let store = format!("store: {{database_url: 'sqlite:{}'}}", folder.path().join("shared.db").display());
    let config = config("budget: {usd: 0.055, per: day}") + &store;
    let processes = [Waypost::with(&config).await, Waypost::with(&config).await];
    let mut question = chat("ma", false);
    question["max_tokens"] = 2.into();
    join_all((0..20).map(|at| processes[at % 2].send(&question, &TEAM))).await;
    assert_eq!(processes.iter().map(|process| process.mock.calls().len()).sum::<usize>(), 6);
}

#[tokio::test]
async fn while_nothing_can_be_recorded_budgets_are_refused_and_a_stop_says_what_was_lost() {
    let config = config("budget: {usd: 1, per: day}").replace("keys: {", "keys: {free: {key: free-key}, ");
    let home = Home::new(&config).await;
    // A missing database reads as empty. This dangling symlink also keeps it from being created, so writes fail.
    std::os::unix::fs::symlink(home.path("missing/folder/db"), home.path("waypost.db")).unwrap();
    let mut waypost = home.serve().await;

    let refused = ask(&waypost, "ma").await;
    assert_eq!((refused.status, &refused.json()["error"]["code"]), (503, &json!("budget_unavailable")));
    assert_eq!(waypost.send(chat("ma", false), &[("x-api-key", "free-key")]).await.status, 200);
    eventually("failing readiness", async || waypost.get("/readyz", &[]).await.status == 503).await;
    let reason = waypost.get("/readyz", &[]).await.json()["reason"].to_string();
    assert!(reason.contains("keys with a budget are refused") && !reason.contains("waypost.db"), "{reason}");

    waypost.signal("TERM").await;
    let status = tokio::time::timeout(Duration::from_secs(60), waypost.child.wait()).await.unwrap().unwrap();
    assert_eq!(status.code(), Some(1));
    waypost.printed("2 ledger entries could not be written").await;
}
