//! Caller keys: issuing them, and what each may reach.

use http::Method;
use serde_json::{Value, json};

use crate::support::{Answer, Home, Reply, Waypost, chat, eventually, text};

pub(crate) const ADMIN: [(&str, &str); 1] = [("authorization", "Bearer admin")];
pub(crate) const TEAM: [(&str, &str); 1] = [("authorization", "Bearer team-key")];

/// The mock's whole answer, of 7 and 2 tokens, costs one cent at `a`.
pub(crate) fn config(grant: &str) -> String {
    format!(
        "
model: {{provider: a, default: ma}}
providers:
  a: {{base_url: '${{MOCK}}/a/v1', api_key: key-a, cost: {{input: 0, output: 5000}}}}
  b: {{base_url: '${{MOCK}}/b/v1', api_key: key-b, default_model: mb}}
fallback_providers: [{{provider: b, model: mb}}]
routes: {{both: [{{provider: a, model: ma}}, {{provider: b, model: mb}}]}}
model_aliases: {{quick: {{provider: a, model: ma}}, other: {{provider: b, model: mb}}}}
auxiliary: {{memory: {{provider: b}}}}
delegation: {{provider: b}}
server: {{admin_key: admin}}
keys: {{team: {{key: team-key, {grant}}}}}
"
    )
}

pub(crate) async fn ask(waypost: &Waypost, model: &str) -> Answer {
    waypost.send(chat(model, false), &TEAM).await
}

#[tokio::test]
async fn a_model_that_is_not_granted_gets_nothing_however_it_is_named() {
    let waypost = Waypost::with(&config("models: [quick]")).await;
    for name in ["quick", "ma", "a:ma", "auto"] {
        assert_eq!(ask(&waypost, name).await.text(), "from a");
    }
    for name in ["mb", "b:mb", "b/mb", "other", "aux:memory", "a:another"] {
        assert_eq!(ask(&waypost, name).await.status, 403, "{name}");
    }
    for header in [("x-waypost-provider", "b"), ("x-waypost-task", "memory"), ("x-waypost-surface", "subagent")] {
        assert_eq!(waypost.send(chat("ma", false), &[TEAM[0], header]).await.status, 403, "{header:?}");
    }

    waypost.mock.script("a", [Reply::error(404, "gone")]);
    let mut own_chain = chat("quick", false);
    own_chain["models"] = json!(["b:mb"]);
    for request in [chat("quick", false), chat("both", false), own_chain] {
        assert!(waypost.send(request, &TEAM).await.message().contains("b:mb skipped (this key may not use it)"));
    }
    assert!(waypost.mock.seen("b").is_empty());
    let listed = waypost.get("/v1/models", &TEAM).await.body;
    assert!(listed.contains("quick") && !listed.contains("mb"), "{listed}");
}

#[tokio::test]
async fn a_named_chain_or_a_pattern_grants_its_targets() {
    for (grant, model) in [("routes: [both]", "both"), ("models: [auto]", "auto"), ("models: ['a:*', 'm?', mb]", "ma")]
    {
        let waypost = Waypost::with(&config(grant)).await;
        waypost.mock.script("a", [Reply::error(404, "gone")]);
        assert_eq!(ask(&waypost, model).await.text(), "from b", "{grant}");
    }
}

#[tokio::test]
async fn rate_limits_are_reported_in_the_standard_headers() {
    let waypost = Waypost::with(&config("rpm: 2, tpm: 1000")).await;
    let first = ask(&waypost, "ma").await;
    let told = ["limit-requests", "remaining-requests", "reset-requests", "limit-tokens"];
    assert_eq!(told.map(|name| first.header(&format!("x-ratelimit-{name}"))), ["2", "1", "30s", "1000"]);
    ask(&waypost, "ma").await;
    let refused = ask(&waypost, "ma").await;
    assert_eq!((refused.status, refused.header("x-ratelimit-remaining-requests")), (429, "0"));
    assert!((1..=30).contains(&refused.header("retry-after").parse::<u32>().unwrap()));
    assert_eq!(waypost.mock.calls().len(), 2);
}

#[tokio::test]
async fn a_concurrency_slot_is_freed_on_every_path() {
    let config =
        config("concurrency: 1, budget: {usd: 100, per: day}") + "cache: {enabled: true}\nrouting: {retries: 0}";
    let waypost = Waypost::with(&config).await;
    waypost.mock.script("a", [Reply::events([text("held")]).then_hang(), Reply::error(500, "no"), Reply::Good]);
    let mut question = chat("ma", true);
    question["max_tokens"] = 100.into();
    let held = waypost.open_stream(&question, &TEAM).await;
    assert_eq!(ask(&waypost, "ma").await.status, 429);
    drop(held);
    waypost.printed("cancelled").await;
    for status in [502, 200, 200, 200] {
        assert_eq!(ask(&waypost, "ma").await.status, status);
    }
}

#[tokio::test]
async fn a_concurrency_slot_is_freed_by_a_timeout() {
    let config = config("concurrency: 1, budget: {usd: 1, per: day}") + "routing: {first_token_timeout: 200ms}";
    let waypost = Waypost::with(&config).await;
    waypost.mock.script("a", [Reply::Silence, Reply::Good]);
    assert_eq!(waypost.send(chat("ma", true), &TEAM).await.status, 504);
    assert_eq!(ask(&waypost, "ma").await.status, 200);
}

#[tokio::test]
async fn an_issued_key_works_until_it_is_revoked_and_is_never_stored() {
    let waypost = Waypost::with(&config("expires: 2020-01-01")).await;
    assert!(ask(&waypost, "ma").await.message().contains("expired at 2020-01-01T00:00:00Z"));

    let fields = json!({"name": "app", "rpm": 5, "budget": {"usd": 2, "per": "month"}});
    let created = waypost.post("/admin/keys", &fields, &ADMIN).await;
    let secret = created.json()["key"].as_str().unwrap().to_owned();
    let shown = [("x-api-key", secret.as_str())];
    assert_eq!(waypost.send(chat("ma", false), &shown).await.header("x-ratelimit-limit-requests"), "5");
    assert_eq!(waypost.get("/admin/keys", &shown).await.status, 403);
    assert_eq!(waypost.post("/admin/keys", &fields, &ADMIN).await.status, 409);
    let typo = waypost.post("/admin/keys", json!({"name": "x", "modles": []}), &ADMIN).await;
    assert!(typo.message().contains("did you mean `models`"), "{typo:?}");

    let stored = ["waypost.db", "waypost.db-wal"].map(|name| std::fs::read(waypost.path(name)).unwrap()).concat();
    let everywhere = [&String::from_utf8_lossy(&stored), &*waypost.get("/admin/keys", &ADMIN).await.body].concat();
    assert!(everywhere.contains(&secret[..7]) && !(everywhere + &waypost.output()).contains(&secret));

    assert_eq!(Answer::to(waypost.request(Method::DELETE, "/admin/keys/app", &ADMIN)).await.status, 204);
    assert!(waypost.send(chat("ma", false), &shown).await.message().contains("revoked"));
}

#[tokio::test]
async fn the_first_key_closes_a_running_server_and_revoking_it_does_not_open_it() {
    let waypost = Home::new("model: {base_url: '${MOCK}/a/v1', default: m}").await.serve().await;
    let secret = waypost.run(&["keys", "create", "me", "--budget", "3", "--models", "m,n"]).await.stdout;
    let status = async |key: &str| waypost.send(chat("m", false), &[("x-api-key", key.trim())]).await.status;
    eventually("a closed server", async || status("guess").await == 401).await;
    assert_eq!(status(&secret).await, 200);
    assert!(waypost.run(&["keys", "list"]).await.stdout.contains("$3/month; models m,n"));
    assert_eq!(waypost.run(&["keys", "create", "x", "--rpm", "0"]).await.code, 2);

    waypost.run(&["keys", "revoke", "me"]).await;
    eventually("the revocation", async || status(&secret).await == 401).await;
    waypost.run(&["keys", "revoke", "me", "--forget"]).await;
    let is_forgotten = async || {
        waypost.send(chat("m", false), &[("x-api-key", secret.trim())]).await.message().contains("does not know")
    };
    eventually("the forgetting", is_forgotten).await;
    assert_eq!(waypost.get("/admin/usage", &[]).await.status, 401);
    assert_eq!(waypost.restart().await.chat("m", false).await.status, 200);
}

#[tokio::test]
async fn an_issued_keys_limits_change_and_its_secret_and_spending_stay() {
    let waypost = Waypost::with(&config("rpm: 1")).await;
    let create = ["keys", "create", "app", "--budget", "0.01", "--per", "total", "--models", "ma", "--rpm", "9"];
    let secret = waypost.run(&create).await.stdout;
    let ask = async |secret: &str| waypost.send(chat("ma", false), &[("x-api-key", secret.trim())]).await;
    let listed = async || waypost.get("/admin/keys", &ADMIN).await.json()["keys"][1].clone();
    let patch = async |name: &str, patch: Value| {
        Answer::to(waypost.request(Method::PATCH, &format!("/admin/keys/{name}"), &ADMIN).body(patch.to_string())).await
    };
    eventually("a spent budget", async || ask(&secret).await.status == 402).await;
    assert_eq!(listed().await["status"], "spent");

    let raised = waypost.run(&["keys", "update", "app", "--budget", "0.02", "--unset", "rpm"]).await;
    assert_eq!(raised.stdout, "The key `app` now has: $0.02/total; models ma\n");
    eventually("the new budget", async || ask(&secret).await.status == 200).await;
    assert_eq!(ask(&secret).await.status, 402);
    assert_eq!(patch("app", json!({"budget": null, "rpm": 5})).await.status, 200);
    assert_eq!(ask(&secret).await.header("x-ratelimit-limit-requests"), "5");

    for (name, fields, status) in [
        ("app", json!({"rpm": 0}), 400),
        ("app", json!({"rmp": 1}), 400),
        ("app", json!({"rmp": null}), 400),
        ("app", json!({"routes": ["both"]}), 400),
        ("app", json!(null), 400),
        ("team", json!({}), 404),
    ] {
        assert_eq!(patch(name, fields.clone()).await.status, status, "{fields}");
    }
    assert_eq!(listed().await["rpm"], 5);

    waypost.run(&["keys", "revoke", "app"]).await;
    assert!(patch("app", json!({"rpm": 6})).await.message().contains("revoked"));
    waypost.run(&["keys", "create", "app", "--rpm", "7"]).await;
    assert_eq!(listed().await["rpm"], 7);
}

#[tokio::test]
async fn a_typo_in_a_new_keys_models_gets_a_warning() {
    let home = Home::new(&config("rpm: 1")).await;
    let warned = home.run(&["keys", "create", "app", "--models", "boht,a,quick,gpt-5"]).await.stderr;
    assert!(warned.contains("did you mean `both`") && warned.contains("write `a:*`"), "{warned}");
    assert_eq!(warned.matches("warning").count(), 2);
    assert_eq!(home.run(&["keys", "create", "none", "--models", ""]).await.code, 2);
    assert!(home.run(&["keys", "create", "team"]).await.stderr.contains("edit it there"));
}

#[tokio::test]
async fn a_fault_elsewhere_in_the_config_does_not_stop_a_revocation() {
    let home = Home::new("").await;
    home.run(&["keys", "create", "leaked"]).await;
    home.write("config.yaml", "keys: {ci: '${ONLY_THE_SERVER_HAS_IT}'}\nrouting: {retries: many}");
    home.write("auth.json", "damaged");
    for args in [&["keys", "revoke", "leaked"][..], &["usage"]] {
        let run = home.run(args).await;
        assert_eq!(run.code, 0, "{}", run.stderr);
    }
}

#[tokio::test]
async fn a_grant_at_one_provider_opens_no_other() {
    let waypost = Waypost::with(&config("models: ['a:*']")).await;
    assert_eq!(ask(&waypost, "b:a:ma").await.status, 403);
    assert_eq!(waypost.send(chat("a:ma", false), &[TEAM[0], ("x-waypost-provider", "b")]).await.status, 403);
    assert_eq!(waypost.send(json!({"model": "ma", "Model": "mb", "messages": []}), &TEAM).await.status, 400);
}

#[tokio::test]
async fn a_client_that_stops_reading_loses_its_concurrency_slot() {
    let waypost = Waypost::with(&(config("concurrency: 1") + "routing: {idle_timeout: 1s}")).await;
    waypost.mock.script("a", [Reply::events(vec![text(&"x".repeat(1 << 20)); 40]).then_hang(), Reply::Good]);
    let _unread = waypost.open_stream(chat("ma", true), &TEAM).await;
    eventually("a free place", async || ask(&waypost, "ma").await.status == 200).await;
}

#[tokio::test]
async fn a_pattern_for_models_opens_no_provider_or_chain_that_is_spelled_alike() {
    let waypost = Waypost::with(&config("models: ['b*', 'au*', '* *']")).await;
    for name in ["mb", "b:mb", "b/mb", "auto", "aux:memory", " b:mb", " auto"] {
        assert_eq!(ask(&waypost, name).await.status, 403, "{name}");
    }
    for name in ["both", "a:big"] {
        assert_eq!(ask(&waypost, name).await.text(), "from a", "{name}");
    }
}
