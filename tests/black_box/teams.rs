//! Teams, end users, and what the ledger records of them.

use futures_util::future::join_all;
use http::Method;
use serde_json::{Value, json};

use crate::keys::{ADMIN, config};
use crate::support::{Answer, Home, Reply, Waypost, chat, eventually};

pub(crate) const ONE: [(&str, &str); 1] = [("authorization", "Bearer key-one")];
pub(crate) const TWO: [(&str, &str); 1] = [("authorization", "Bearer key-two")];

/// The keys `one` and `two` are in the team `search`. An answer costs one cent.
pub(crate) fn team_config(team: &str, first_key: &str) -> String {
    let keys =
        format!("keys: {{one: {{key: key-one, team: search, {first_key}}}, two: {{key: key-two, team: search}}}}");
    format!("{}teams: {{search: {{{team}}}}}\n", config("").replace("keys: {team: {key: team-key, }}", &keys))
}

pub(crate) async fn admin(waypost: &Waypost, method: Method, path: &str, body: Value) -> Answer {
    Answer::to(waypost.request(method, path, &ADMIN).body(body.to_string())).await
}

async fn ask_for(waypost: &Waypost, key: [(&str, &str); 1], user: &str) -> Answer {
    waypost.send(chat("ma", false), &[key[0], ("x-waypost-user", user)]).await
}

#[tokio::test]
async fn keys_share_their_teams_budget_through_a_burst_and_a_restart() {
    let mut waypost = Waypost::with(&team_config("budget: {usd: 0.035, per: week}", "")).await;
    let answers =
        join_all((0..20).map(|at| waypost.send(chat("ma", false), if at % 2 == 0 { &ONE } else { &TWO }))).await;
    assert_eq!((answers.iter().filter(|answer| answer.status == 200).count(), waypost.mock.calls().len()), (4, 4));

    waypost = waypost.restart().await;
    let refused = waypost.send(chat("ma", false), &TWO).await;
    assert!(refused.status == 402 && refused.message().starts_with("This key's team has spent"), "{refused:?}");
    let team = waypost.get("/admin/teams/search", &ADMIN).await.json();
    assert_eq!(
        [&team["spent_usd"], &team["status"], &team["keys"]],
        [&json!(0.04), &json!("spent"), &json!(["one", "two"])]
    );
    let own = waypost.get("/v1/key", &ONE).await.json();
    assert_eq!((&own["name"], &own["team"]["remaining_usd"]), (&json!("one"), &json!(0.0)));
    let renews: jiff::Timestamp = own["team"]["renews"].as_str().unwrap().parse().unwrap();
    assert_eq!(renews.strftime("%a %T").to_string(), "Mon 00:00:00");
    assert_eq!(waypost.send(chat("mb", false), &ONE).await.json()["error"]["code"], "price_unknown");
}

#[tokio::test]
async fn a_crash_charges_the_team_for_its_calls_in_flight() {
    let waypost = Waypost::with(&team_config("budget: {usd: 0.5, per: total}", "")).await;
    waypost.mock.script("a", [Reply::Silence, Reply::Good]);
    let mut request = chat("ma", false);
    request["max_tokens"] = 100.into();
    tokio::spawn(waypost.chat_request(request, &ONE).send());
    eventually("the call", async || waypost.mock.open_calls() == 1).await;
    let waypost = waypost.crash().await;
    assert_eq!(waypost.send(chat("ma", false), &TWO).await.status, 402);
    let charge = &waypost.get("/admin/requests?team=search&outcome=broken", &ADMIN).await.json()["requests"][0];
    assert_eq!(charge["cost_usd"], 0.5);
}

#[tokio::test]
async fn a_key_over_its_own_rate_uses_none_of_its_teams() {
    let waypost = Waypost::with(&team_config("rpm: 3", "rpm: 1")).await;
    let mut seen = Vec::new();
    for key in [ONE, ONE, ONE, TWO, TWO, TWO] {
        let answer = waypost.send(chat("ma", false), &key).await;
        seen.push(format!("{} {}", answer.status, answer.header("x-ratelimit-limit-requests")));
    }
    assert_eq!(seen, ["200 1", "429 1", "429 1", "200 3", "200 3", "429 3"]);
}

#[tokio::test]
async fn a_model_must_be_allowed_to_both_the_key_and_its_team() {
    let waypost = Waypost::with(&team_config("models: [other]", "models: [ma]")).await;
    assert_eq!(waypost.send(chat("mb", false), &ONE).await.status, 403);
    assert_eq!(waypost.send(chat("ma", false), &ONE).await.status, 403);
    let refusal = waypost.send(chat("both", false), &TWO).await.message();
    assert_eq!(refusal, "This key's team may not use the route `both`. It may use: other.");
    assert_eq!(waypost.send(chat("other", false), &TWO).await.text(), "from b");
    assert_eq!(waypost.get("/v1/models", &ONE).await.json()["data"], json!([]));
}

#[tokio::test]
async fn an_end_users_budget_holds_over_the_teams_keys_however_they_are_named() {
    let mut waypost = Waypost::with(&team_config("user_budget: {usd: 0.015, per: day}", "")).await;
    let mut in_body = chat("ma", false);
    in_body["user"] = "ana b".into();
    assert_eq!(waypost.send(&in_body, &ONE).await.status, 200);
    assert_eq!(ask_for(&waypost, TWO, "ana b").await.status, 200);
    assert!(waypost.send(&in_body, &TWO).await.message().starts_with("This end user has spent"));
    waypost = waypost.restart().await;
    assert_eq!(ask_for(&waypost, ONE, "ana b").await.status, 402);
    assert_eq!(ask_for(&waypost, ONE, "bo").await.status, 200);
    let own = waypost.get("/v1/key", &[ONE[0], ("x-waypost-user", "bo")]).await.json();
    assert_eq!(own["user_budgets"][0]["remaining_usd"], 0.005);
}

#[tokio::test]
async fn usage_groups_by_team_route_user_and_tag() {
    let waypost = Waypost::with(&team_config("", "")).await;
    let headers = [ONE[0], ("x-waypost-user", "=1+1;@x"), ("x-waypost-tags", "prod, batch,prod")];
    assert_eq!(waypost.send(chat("both", false), &headers).await.header("x-waypost-cost-usd"), "0.01");
    waypost.send(chat("ma", false), &[TWO[0], ("x-waypost-tags", "prod")]).await;
    assert_eq!(waypost.send(chat("mb", false), &ADMIN).await.header("x-waypost-cost-usd"), "");
    let too_many = waypost.send(chat("ma", false), &[ONE[0], ("x-waypost-tags", "a,b,c,d,e,f,g,h,i,j,k")]).await;
    assert!(too_many.message().contains("up to 10 tags"));

    for (by, expected) in [("team", "search 2, 1"), ("route", " 2,both 1"), ("tag", "prod 2,batch 1, 1")] {
        let report = waypost.get(&format!("/admin/usage?by={by}"), &ADMIN).await.json();
        let line = |group: &Value| format!("{} {}", group[by].as_str().unwrap(), group["requests"]);
        assert_eq!(Vec::from_iter(report["groups"].as_array().unwrap().iter().map(line)).join(","), expected);
        assert_eq!(report["requests"], 3);
    }
    let csv = waypost.get("/admin/usage?by=user&tag=batch&format=csv", &ADMIN).await.body;
    assert!(csv.lines().nth(1).unwrap().starts_with("'=1+1;'@x,1,"), "{csv}");
    assert_eq!(waypost.run(&["usage", "--by", "user", "--tag", "batch", "--csv"]).await.stdout, csv);
    let metrics = waypost.get("/metrics", &ADMIN).await.body;
    assert!(!metrics.contains("1+1") && !metrics.contains("prod"));
}

#[tokio::test]
async fn a_created_team_counts_what_it_spent_before_it_had_a_budget() {
    let waypost = Waypost::with(&config("")).await;
    let new_key =
        async |team: &str| admin(&waypost, Method::POST, "/admin/keys", json!({"name": "k", "team": team})).await;
    assert_eq!(waypost.run(&["teams", "create", "ads", "--rpm", "100"]).await.code, 0);
    assert_eq!(admin(&waypost, Method::POST, "/admin/teams", json!({"name": "ads"})).await.status, 409);
    assert!(new_key("adz").await.message().contains("did you mean `ads`?"));
    let secret = new_key("ads").await.json()["key"].as_str().unwrap().to_owned();
    let ask = async || waypost.send(chat("ma", false), &[("x-api-key", &secret)]).await.status;
    assert_eq!(ask().await, 200);

    let patch = json!({"budget": {"usd": 0.015, "per": "month"}, "rpm": null});
    let team = admin(&waypost, Method::PATCH, "/admin/teams/~ads", patch).await.json();
    assert!(team["rpm"].is_null());
    assert_eq!([ask().await, ask().await], [200, 402]);
    assert_eq!(
        admin(&waypost, Method::DELETE, "/admin/teams/ads", json!({})).await.json()["error"]["code"],
        "team_in_use"
    );
    admin(&waypost, Method::PATCH, "/admin/keys/k", json!({"team": null})).await;
    assert_eq!(admin(&waypost, Method::DELETE, "/admin/teams/ads", json!({})).await.status, 204);
    assert_eq!(ask().await, 200);
}

#[tokio::test]
async fn a_key_whose_team_left_the_config_is_refused() {
    let mut waypost = Waypost::with(&team_config("", "")).await;
    admin(&waypost, Method::POST, "/admin/keys", json!({"name": "k", "team": "search", "key": "imported-secret"}))
        .await;
    waypost.write("config.yaml", config(""));
    waypost = waypost.restart().await;
    assert_eq!(waypost.send(chat("ma", false), &[("x-api-key", "imported-secret")]).await.status, 403);
}

#[tokio::test]
async fn edits_at_the_same_moment_on_two_replicas_are_all_kept() {
    let waypost = Waypost::with(&config("")).await;
    let (shared, home) = (waypost.path(""), Home::new("").await);
    let other = home.env("WAYPOST_HOME", shared.to_str().unwrap()).serve().await;
    admin(&waypost, Method::POST, "/admin/teams", json!({"name": "ops"})).await;
    let edit = |(replica, field): (_, &str)| admin(replica, Method::PATCH, "/admin/teams/ops", json!({field: 7}));
    join_all([(&waypost, "rpm"), (&other, "tpm"), (&waypost, "concurrency")].map(edit)).await;
    let team = waypost.get("/admin/teams/ops", &ADMIN).await.json();
    assert_eq!([&team["rpm"], &team["tpm"], &team["concurrency"]], [&json!(7); 3]);
}
