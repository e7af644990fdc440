//! Stored data belongs to a key's owner id, so a new key that reuses the name doesn't inherit it.

use serde_json::{Value, json};

use crate::support::{CHAIN, Waypost, eventually};

const ADMIN: &[(&str, &str)] = &[("x-api-key", "the-admin-key")];

fn config(keys: &str) -> String {
    format!("{CHAIN}memory: {{provider: builtin}}\nserver: {{admin_key: the-admin-key}}\nkeys: {{{keys}}}")
}

async fn save(waypost: &Waypost, secret: &str) {
    let saved = waypost.post("/v1/tools/memory_save", json!({"text": "tea"}), &[("x-api-key", secret)]).await;
    assert_eq!(saved.json()["is_error"], false, "{saved:?}");
}

/// Waits until the server accepts the secret, and returns whether that key sees any notes.
async fn has_notes(waypost: &Waypost, secret: &str) -> bool {
    let search = async || waypost.post("/v1/tools/memory_search", json!({"query": ""}), &[("x-api-key", secret)]).await;
    eventually("the key", async || search().await.status == 200).await;
    search().await.body.contains("from a")
}

async fn owner(waypost: &Waypost) -> String {
    waypost.get("/admin/keys", ADMIN).await.json()["keys"][0]["owner"].as_str().unwrap().to_owned()
}

async fn issue(waypost: &Waypost, owner: Value) -> String {
    let fields = json!({"name": "ana", "tools": ["*"], "owner": owner});
    waypost.post("/admin/keys", fields, ADMIN).await.json()["key"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_new_secret_in_the_config_starts_clean_unless_it_is_given_the_old_owner() {
    let mut waypost = Waypost::with(&config("ana: {key: first, tools: ['*']}")).await;
    // The keys of the first config that a database sees keep what is stored under their names.
    assert_eq!(owner(&waypost).await, "ana");
    save(&waypost, "first").await;

    waypost.write("config.yaml", config("ana: {key: second, tools: ['*']}"));
    assert!(!has_notes(&waypost, "second").await);
    waypost = waypost.restart().await;
    assert!(!has_notes(&waypost, "second").await);
    save(&waypost, "second").await;
    waypost = waypost.restart().await;
    assert!(has_notes(&waypost, "second").await);

    let second = owner(&waypost).await;
    for (secret, owner) in [("third", "ana"), ("fourth", &second)] {
        waypost.write("config.yaml", config(&format!("ana: {{key: {secret}, owner: '{owner}', tools: ['*']}}")));
        assert!(has_notes(&waypost, secret).await);
    }
}

#[tokio::test]
async fn a_name_that_passes_between_issued_keys_and_the_config_takes_no_notes_along() {
    let waypost = Waypost::with(&config("")).await;
    let first = issue(&waypost, Value::Null).await;
    save(&waypost, &first).await;
    let first_owner = owner(&waypost).await;

    waypost.run(&["keys", "revoke", "ana"]).await;
    assert!(!has_notes(&waypost, &issue(&waypost, Value::Null).await).await);
    waypost.run(&["keys", "revoke", "ana"]).await;
    assert!(has_notes(&waypost, &issue(&waypost, first_owner.into()).await).await);

    waypost.run(&["keys", "revoke", "ana", "--forget"]).await;
    waypost.write("config.yaml", config("ana: {key: written, tools: ['*']}"));
    assert!(!has_notes(&waypost, "written").await);
    for owner in ["operator", "cron:job"] {
        assert_eq!(waypost.post("/admin/keys", json!({"name": "bo", "owner": owner}), ADMIN).await.status, 400);
    }
}
