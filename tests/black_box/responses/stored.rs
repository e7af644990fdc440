use http::Method;
use serde_json::{Value, json};

use super::{ADMIN, ANA, BOB, CONFIG, code, create, fetch, id_of, native, sent_to_chat};
use crate::support::{Answer, Home, Reply, Waypost, eventually};

async fn delete(waypost: &Waypost, id: &str) -> u16 {
    Answer::to(waypost.request(Method::DELETE, &format!("/v1/responses/{id}"), &ANA)).await.status
}

#[tokio::test]
async fn a_conversation_continues_across_a_restart_for_its_own_key_alone() {
    let mut waypost = Waypost::with(CONFIG).await;
    let first = id_of(&create(&waypost, json!({"input": "one", "instructions": "only now"})).await);
    let second = id_of(&create(&waypost, json!({"input": "two", "previous_response_id": first, "stream": true})).await);
    waypost = waypost.restart().await;

    let third = create(&waypost, json!({"input": "three", "previous_response_id": second})).await;
    assert_eq!(sent_to_chat(&waypost), ["one", "from chat", "two", "from chat", "three"]);
    assert_eq!(third.json()["previous_response_id"], second);
    assert_eq!(fetch(&waypost, &id_of(&third)).await.json(), third.json());
    create(&waypost, json!({"input": "a branch", "previous_response_id": first})).await;
    assert_eq!(sent_to_chat(&waypost), ["one", "from chat", "a branch"]);

    let item = json!([{"type": "item_reference", "id": third.json()["output"][0]["id"]}]);
    for other in [BOB, ADMIN] {
        let ask = async |body: Value| code(&waypost.post("/v1/responses", body, &other).await);
        let by_id = ask(json!({"model": "translated", "input": "x", "previous_response_id": first})).await;
        assert_eq!(by_id, (400, "previous_response_not_found".into()));
        assert_eq!(ask(json!({"model": "translated", "input": item})).await.0, 404);
        for path in [first.clone(), format!("{first}/input_items")] {
            assert_eq!(waypost.get(&format!("/v1/responses/{path}"), &other).await.status, 404);
        }
    }
}

#[tokio::test]
async fn a_reply_repeats_its_requests_settings_without_a_tools_secrets() {
    let waypost = Waypost::with(CONFIG).await;
    let tools =
        json!([{"type": "function", "name": "f"}, {"type": "mcp", "server_label": "s", "authorization": "t0ken"}]);
    let request = json!({"input": "hi", "temperature": 0.25, "metadata": {"a": "b"}, "tools": tools, "store": false});
    let answer = create(&waypost, request).await;
    let response = answer.json();
    assert_eq!(
        [&response["temperature"], &response["top_p"], &response["metadata"]["a"]],
        [&json!(0.25), &json!(1), &json!("b")]
    );
    assert_eq!((&response["store"], response["tools"][0].get("strict")), (&json!(false), Some(&Value::Null)));
    assert!(!answer.body.contains("t0ken"));
    assert_eq!(fetch(&waypost, &id_of(&answer)).await.status, 404);
}

#[tokio::test]
async fn nothing_is_stored_when_that_is_switched_off() {
    let mut waypost = Waypost::with(&format!("{CONFIG}stored_responses: {{enabled: false}}")).await;
    let answer = create(&waypost, json!({"input": "a-private-question"})).await;
    assert_eq!(answer.json()["store"], false);
    let next = create(&waypost, json!({"input": "x", "previous_response_id": id_of(&answer)})).await;
    assert_eq!(code(&next), (400, "previous_response_not_found".into()));
    assert_eq!(create(&waypost, json!({"input": "x", "background": true})).await.status, 400);
    assert!(!waypost.stop_and_read_files().await.contains("a-private-question"));
}

#[tokio::test]
async fn a_provider_that_stores_gets_its_id_and_any_other_gets_the_history() {
    let waypost = Waypost::with(CONFIG).await;
    let next = async |previous: &str| {
        create(&waypost, json!({"model": "forwarded", "input": "more", "previous_response_id": previous})).await
    };
    let sent = || waypost.mock.seen("native").pop().unwrap().json();
    let forgotten = Reply::error(400, "We have no idea what that is");
    waypost.mock.script("native", [native("resp_1", true), native("resp_2", true), forgotten, native("resp_3", false)]);
    create(&waypost, json!({"model": "forwarded", "input": "one"})).await;
    next("resp_1").await;
    assert_eq!((&sent()["previous_response_id"], &sent()["input"]), (&json!("resp_1"), &json!("more")));

    assert_eq!(next("resp_2").await.json()["previous_response_id"], "resp_2");
    assert_eq!((sent().get("previous_response_id"), sent()["input"].as_array().unwrap().len()), (None, 5));
    // This server said that it stores nothing, and might ignore the id.
    next("resp_3").await;
    assert_eq!((sent().get("previous_response_id"), sent()["input"].as_array().unwrap().len()), (None, 7));

    waypost.mock.script("native", [Reply::error(503, "down")]);
    assert_eq!(next("resp_2").await.header("x-waypost-provider"), "chat");
    assert_eq!(sent_to_chat(&waypost), ["one", "from native", "more", "from native", "more"]);
}

#[tokio::test]
async fn storage_grows_with_a_conversations_length_however_a_client_continues() {
    for style in ["previous_response_id", "item_reference", "whole history"] {
        // Thirty whole histories would take over 4 MiB, and the conversation would be removed.
        let waypost = Waypost::with(&format!("{CONFIG}stored_responses: {{max_bytes: 512KiB}}")).await;
        let (mut history, mut previous) = (Vec::new(), None);
        for turn in 0..30 {
            let message = json!({"role": "user", "content": format!("{turn:<10000}")});
            history.push(message.clone());
            let request = match style {
                "previous_response_id" => json!({"input": [message], "previous_response_id": previous}),
                _ => json!({"input": history}),
            };
            let answer = create(&waypost, request).await;
            let item = answer.json()["output"][0].take();
            history.push(if style == "item_reference" { json!({"type": style, "id": item["id"]}) } else { item });
            previous = Some(id_of(&answer));
        }
        assert_eq!(sent_to_chat(&waypost).len(), 59, "{style}");
        let page =
            waypost.get(&format!("/v1/responses/{}/input_items?limit=100", previous.unwrap()), &ANA).await.json();
        assert_eq!(page["data"][58]["content"][0]["text"], history[0]["content"], "{style}");
    }
}

#[tokio::test]
async fn deleting_a_response_does_not_break_later_ones() {
    let waypost = Waypost::with(CONFIG).await;
    let first = id_of(&create(&waypost, json!({"input": "one"})).await);
    let second = id_of(&create(&waypost, json!({"input": "two", "previous_response_id": first})).await);
    assert_eq!([delete(&waypost, &first).await, delete(&waypost, &first).await], [200, 404]);
    assert_eq!(create(&waypost, json!({"input": "x", "previous_response_id": first})).await.status, 400);
    create(&waypost, json!({"input": "three", "previous_response_id": second})).await;
    assert_eq!(sent_to_chat(&waypost), ["one", "from chat", "two", "from chat", "three"]);
}

#[tokio::test]
async fn responses_expire_and_a_key_stores_only_so_much() {
    let waypost = Waypost::with(&format!("{CONFIG}stored_responses: {{keep: 1s}}")).await;
    let id = id_of(&create(&waypost, json!({"input": "one"})).await);
    eventually("an expired response", async || fetch(&waypost, &id).await.status == 404).await;

    let waypost = Waypost::with(&format!("{CONFIG}stored_responses: {{max_bytes: 64KiB}}")).await;
    let bobs = id_of(&waypost.post("/v1/responses", json!({"model": "translated", "input": "hi"}), &BOB).await);
    let mut ids = Vec::new();
    for at in 0..12 {
        ids.push(id_of(&create(&waypost, json!({"input": format!("{at} {}", "x".repeat(10_000))})).await));
    }
    eventually("the oldest removed", async || fetch(&waypost, &ids[3]).await.status == 404).await;
    assert_eq!(fetch(&waypost, &ids[11]).await.status, 200);
    assert_eq!(waypost.get(&format!("/v1/responses/{bobs}"), &BOB).await.status, 200);
    assert_eq!(create(&waypost, json!({"input": "x".repeat(70_000)})).await.json()["store"], false);
}

#[tokio::test]
async fn references_cannot_grow_a_request_past_the_limit() {
    let waypost = Waypost::with(&CONFIG.replace("server: {", "server: {max_body_bytes: 20000, ")).await;
    let item = create(&waypost, json!({"input": "hi"})).await.json()["output"][0]["id"].take();
    let answer = create(&waypost, json!({"input": vec![json!({"id": item}); 300]})).await;
    assert_eq!(code(&answer), (413, "request_too_large".into()));
}

#[tokio::test]
async fn a_deleted_response_is_not_continued_at_its_provider() {
    let waypost = Home::new(CONFIG).await.serve().await;
    waypost.mock.script("native", [native("resp_1", true)]);
    let id = id_of(&create(&waypost, json!({"model": "forwarded", "input": "one"})).await);
    assert_eq!(delete(&waypost, &id).await, 200);
    let next = create(&waypost, json!({"model": "forwarded", "input": "two", "previous_response_id": id})).await;
    assert_eq!(code(&next), (400, "previous_response_not_found".to_owned()));
}

#[tokio::test]
async fn a_provider_that_only_repeats_store_is_sent_the_history() {
    let waypost = Home::new(CONFIG).await.serve().await;
    let reply = json!({"id": "resp_1", "status": "completed", "store": true, "output": []});
    waypost.mock.script("native", [Reply::json(200, &reply), native("resp_2", true)]);
    create(&waypost, json!({"model": "forwarded", "input": "one"})).await;
    create(&waypost, json!({"model": "forwarded", "input": "two", "previous_response_id": "resp_1"})).await;
    assert_eq!(waypost.mock.seen("native")[1].json()["input"][0]["content"], "one");
}

#[tokio::test]
async fn a_cached_response_has_an_id_of_its_own() {
    let waypost = Home::new(&format!("{CONFIG}cache: {{enabled: true}}")).await.serve().await;
    let first = id_of(&create(&waypost, json!({"input": "one"})).await);
    let second = id_of(&create(&waypost, json!({"input": "one"})).await);
    assert_eq!(waypost.mock.calls().len(), 1);
    delete(&waypost, &second).await;
    assert_eq!([fetch(&waypost, &first).await.status, fetch(&waypost, &second).await.status], [200, 404]);
}

#[tokio::test]
async fn a_conversation_in_use_outlives_newer_ones_that_are_not() {
    let waypost = Home::new(&format!("{CONFIG}stored_responses: {{max_bytes: 1MiB}}")).await.serve().await;
    let mut id = id_of(&create(&waypost, json!({"input": "start"})).await);
    for turn in 0..25 {
        create(&waypost, json!({"input": format!("{turn:100}").repeat(1000)})).await;
        id = id_of(&create(&waypost, json!({"input": "more", "previous_response_id": id})).await);
    }
    assert_eq!(sent_to_chat(&waypost)[0], "start");
}
