//! Finding requests, from the API and the command line.

use crate::keys::ADMIN;
use crate::support::{Waypost, chat};
use crate::teams::{ONE, TWO, team_config};

#[tokio::test]
async fn a_request_is_found_by_each_filter_and_shown_with_its_prompt() {
    let waypost = Waypost::with(&(team_config("", "models: [ma]") + "ledger: {prompts: true}")).await;
    for (id, key, user, model) in
        [("r/1", ONE, "ana", "ma"), ("r2", TWO, "bo", "ma"), ("r3", ONE, "ana", "mb"), ("r4", ADMIN, "bo", "ma")]
    {
        waypost.send(chat(model, false), &[key[0], ("x-request-id", id), ("x-waypost-user", user)]).await;
    }
    let page = async |query: &str| waypost.get(&format!("/admin/requests?{query}"), &ADMIN).await;
    let ids = async |query: &str| {
        let found = page(query).await.json();
        Vec::from_iter(found["requests"].as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap())).join(" ")
    };
    for (query, expected) in [
        ("key=&since=1h", "r4 r3 r2 r/1"),
        ("id=r2", "r2"),
        ("key=one", "r3 r/1"),
        ("team=search&user=bo", "r2"),
        ("outcome=refused", "r3"),
        ("until=2020-01-01", ""),
        ("user='%20OR%201=1--", ""),
    ] {
        assert_eq!(ids(query).await, expected, "{query}");
    }
    let cursor = page("limit=3").await.json()["next_cursor"].as_str().unwrap().to_owned();
    assert_eq!(ids(&format!("limit=3&cursor={cursor}")).await, "r/1");
    assert!(page("limit=4").await.json()["next_cursor"].is_null());
    for query in ["usr=ana", "outcome=bad", "since=soon", "cursor=1", "limit=0", "key=a&key=b", "since=1h&until=2h"] {
        assert_eq!(page(query).await.status, 400, "{query}");
    }

    let shown = waypost.get("/admin/requests/r%2F1", &ADMIN).await.json();
    assert_eq!(shown["prompt"], chat("ma", false).to_string());
    assert_eq!(waypost.run(&["requests", "r/1", "--json"]).await.json(), shown);
    assert_eq!(waypost.get("/admin/requests/r9", &ADMIN).await.status, 404);
    let table = waypost.run(&["requests", "--user", "bo", "--limit", "1"]).await;
    assert!(table.stdout.contains("r4") && !table.stdout.contains("r2") && table.stderr.contains("--cursor"));
}
