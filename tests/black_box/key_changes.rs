//! Importing and rotating keys, the closed model list, and the audit trail.

use http::Method;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::keys::{ADMIN, TEAM, ask, config};
use crate::support::{Waypost, chat, eventually};
use crate::teams::admin;

fn sha256(secret: &str) -> String {
    Sha256::digest(secret).iter().map(|byte| format!("{byte:02x}")).collect()
}

async fn status(waypost: &Waypost, secret: &str) -> u16 {
    waypost.send(chat("ma", false), &[("x-api-key", secret)]).await.status
}

#[tokio::test]
async fn a_secret_or_its_hash_is_imported_once_and_never_stored_or_shown() {
    let hashed = config("").replace("key: team-key", &format!("key_sha256: '{}'", sha256("sk-in-the-config")));
    let mut waypost = Waypost::with(&hashed).await;
    let create = async |fields| admin(&waypost, Method::POST, "/admin/keys", fields).await;
    let imported = create(json!({"name": "a", "key": "sk-from-elsewhere"})).await;
    assert!(imported.status == 201 && !imported.body.contains("sk-"), "{imported:?}");
    assert_eq!(create(json!({"name": "b", "key_sha256": sha256("sk-only-hashed").to_uppercase()})).await.status, 201);
    for secret in ["sk-from-elsewhere", "sk-only-hashed", "sk-in-the-config"] {
        assert_eq!((status(&waypost, secret).await, status(&waypost, &sha256(secret)).await), (200, 401));
        assert_eq!(create(json!({"name": "c", "key": secret})).await.status, 409);
    }
    assert_eq!(create(json!({"name": "c", "key_sha256": sha256("admin")})).await.status, 409);
    for (field, value) in [("key", "short"), ("key", "has a space"), ("key_sha256", "abc"), ("key_sha256", &sha256(""))]
    {
        assert_eq!(create(json!({"name": "c", field: value})).await.status, 400, "{value}");
    }
    let trail = waypost.get("/admin/audit", &ADMIN).await.body;
    assert!(!trail.contains("sk-") && !trail.contains(&sha256("sk-only-hashed")), "{trail}");
    assert!(!waypost.stop_and_read_files().await.contains("sk-from-elsewhere"));
}

#[tokio::test]
async fn a_rotated_key_keeps_its_limits_and_its_old_secret_works_for_the_overlap() {
    let waypost = Waypost::with(&config("")).await;
    let secret = |key: &Value| key["key"].as_str().unwrap().to_owned();
    let first = admin(&waypost, Method::POST, "/admin/keys", json!({"name": "..", "expires": "24h"})).await.json();
    let expires: jiff::Timestamp = first["expires"].as_str().unwrap().parse().unwrap();
    assert_eq!(expires.duration_since(jiff::Timestamp::now()).as_hours(), 23);
    admin(&waypost, Method::PATCH, "/admin/keys/~..", json!({"rpm": 50})).await;

    let second = waypost.post("/admin/keys/~../rotate", "", &ADMIN).await.json();
    assert_eq!((&second["owner"], &second["rpm"]), (&first["owner"], &json!(50)));
    assert_eq!((status(&waypost, &secret(&first)).await, status(&waypost, &secret(&second)).await), (200, 200));
    assert_eq!(waypost.post("/admin/keys/~../rotate", json!({"overlap": "soon"}), &ADMIN).await.status, 400);

    let third = waypost.run(&["keys", "rotate", "..", "--overlap", "0s", "--json"]).await.json();
    eventually("the new secret", async || status(&waypost, &secret(&third)).await == 200).await;
    assert_eq!((status(&waypost, &secret(&first)).await, status(&waypost, &secret(&second)).await), (401, 401));
    let fourth = waypost.post("/admin/keys/~../rotate", "", &ADMIN).await.json();
    admin(&waypost, Method::DELETE, "/admin/keys/~..", json!({})).await;
    assert_eq!((status(&waypost, &secret(&third)).await, status(&waypost, &secret(&fourth)).await), (401, 401));
}

#[tokio::test]
async fn a_closed_model_list_refuses_every_other_name_with_a_suggestion() {
    let waypost = Waypost::with(&(config("") + "routing: {closed_model_list: true}")).await;
    for name in ["both", "quick", "auto", "ma", "aux:memory"] {
        assert_eq!(ask(&waypost, name).await.status, 200, "{name}");
    }
    let calls = waypost.mock.calls().len();
    assert!(ask(&waypost, "quik").await.message().ends_with("Did you mean `quick`?"));
    assert_eq!(ask(&waypost, "b:mb").await.json()["error"]["code"], "model_not_found");
    let mut chained = chat("both", false);
    chained["models"] = json!(["quick", "b:unlisted"]);
    assert_eq!(waypost.send(chained, &TEAM).await.status, 404);
    assert_eq!(waypost.send(chat("auto", false), &[TEAM[0], ("x-waypost-provider", "b")]).await.status, 404);
    assert_eq!(waypost.mock.calls().len(), calls);
    let listed = waypost.get("/v1/models", &TEAM).await.body;
    assert!(listed.contains("\"both\"") && !listed.contains("b:mb"), "{listed}");
}

#[tokio::test]
async fn each_change_is_in_the_audit_trail_and_a_refused_one_is_not() {
    let waypost = Waypost::with(&config("")).await;
    admin(&waypost, Method::POST, "/admin/teams", json!({"name": "ads"})).await;
    admin(&waypost, Method::POST, "/admin/keys", json!({"name": "k", "rpm": 5})).await;
    admin(&waypost, Method::PATCH, "/admin/keys/k", json!({"rpm": 6})).await;
    admin(&waypost, Method::PATCH, "/admin/keys/k", json!({"rpm": -1})).await;
    waypost.post("/admin/keys/k/rotate", "", &ADMIN).await;
    waypost.run(&["keys", "revoke", "k"]).await;
    waypost.run(&["auth", "add", "b", "--api-key", "a-providers-secret"]).await;
    waypost.run(&["auth", "list"]).await;
    admin(&waypost, Method::DELETE, "/admin/health", json!({})).await;
    waypost.write("config.yaml", config("").replace("team-key", "another-secret"));
    eventually("the reload", async || waypost.get("/admin/audit?actor=config", &ADMIN).await.body.contains("reload"))
        .await;

    let trail = waypost.run(&["audit", "--json"]).await;
    assert!(!trail.stdout.contains("wp-") && !trail.stdout.contains("-secret"));
    let events = trail.json()["events"].as_array().unwrap().clone();
    let line = |event: &Value| ["actor", "action", "target"].map(|name| event[name].as_str().unwrap()).join(" ");
    let expected = [
        "config config.reload ",
        "operator health.reset ",
        "cli auth.add b",
        "cli key.revoke k",
        "operator key.rotate k",
        "operator key.update k",
        "operator key.create k",
        "operator team.create ads",
    ];
    assert_eq!(Vec::from_iter(events.iter().map(line)), expected);
    assert_eq!(events[0]["details"], json!({"sections": ["keys"], "keys": ["team"], "teams": []}));
    assert_eq!(events[5]["details"], json!({"rpm": {"from": 5, "to": 6}}));
}
