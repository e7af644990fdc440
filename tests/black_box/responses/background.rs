use serde_json::{Value, json};

use super::{ADMIN, ANA, BOB, CONFIG, create, fetch, id_of, sent_to_chat};
use crate::support::{Answer, Reply, Waypost, eventually, finish, text};

async fn status(waypost: &Waypost, id: &str) -> Value {
    fetch(waypost, id).await.json()["status"].take()
}

#[tokio::test]
async fn a_background_response_falls_back_and_is_charged_once() {
    let waypost = Waypost::with(CONFIG).await;
    waypost.mock.script("native", [Reply::error(503, "down")]);
    let queued = create(&waypost, json!({"model": "forwarded", "input": "one", "background": true})).await;
    let id = id_of(&queued);
    assert_eq!(queued.json()["status"], "queued");
    eventually("its end", async || status(&waypost, &id).await == "completed").await;
    let done = fetch(&waypost, &id).await.json();
    assert_eq!(
        [&done["id"], &done["background"], &done["output"][0]["content"][0]["text"]],
        [&json!(id), &json!(true), &json!("from chat")]
    );
    assert_eq!(waypost.mock.seen("native")[0].json().get("background"), None);
    assert_eq!(waypost.post(&format!("/v1/responses/{id}/cancel"), "", &ANA).await.json()["status"], "completed");
    assert_eq!(waypost.get("/admin/requests", &ADMIN).await.json()["requests"].as_array().unwrap().len(), 1);

    create(&waypost, json!({"input": "two", "previous_response_id": id})).await;
    assert_eq!(sent_to_chat(&waypost), ["one", "from chat", "two"]);
    let refused =
        waypost.post("/v1/responses", json!({"model": "aux:none", "input": "x", "background": true}), &ANA).await;
    assert_eq!(refused.status, 400);
}

#[tokio::test]
async fn cancelling_ends_the_providers_call() {
    let waypost = Waypost::with(CONFIG).await;
    waypost.mock.script("chat", [Reply::Silence]);
    let id = id_of(&create(&waypost, json!({"input": "hi", "background": true})).await);
    eventually("the call", async || waypost.mock.open_calls() == 1).await;
    assert_eq!(status(&waypost, &id).await, "in_progress");
    assert_eq!(create(&waypost, json!({"input": "x", "previous_response_id": id})).await.status, 400);

    let cancel = format!("/v1/responses/{id}/cancel");
    assert_eq!(waypost.post(&cancel, "", &BOB).await.status, 404);
    assert_eq!(waypost.post(&cancel, "", &ANA).await.json()["status"], "cancelled");
    eventually("the call's end", async || waypost.mock.open_calls() == 0).await;
    assert_eq!(status(&waypost, &id).await, "cancelled");
}

#[tokio::test]
async fn a_stream_goes_on_without_its_client_and_can_be_read_again_after_a_restart() {
    let mut waypost = Waypost::with(CONFIG).await;
    waypost.mock.script("chat", [Reply::events([text("first ")]).then_say(text("second") + &finish())]);
    let request = json!({"model": "translated", "input": "hi", "background": true, "stream": true});
    let mut stream =
        waypost.request(http::Method::POST, "/v1/responses", &ANA).body(request.to_string()).send().await.unwrap();
    let body = String::from_utf8(stream.chunk().await.unwrap().unwrap().into()).unwrap();
    let created = Answer { status: 200, headers: stream.headers().clone(), body }.events().remove(0);
    drop(stream);
    waypost = waypost.restart().await;

    let id = created["response"]["id"].as_str().unwrap();
    let events = waypost.get(&format!("/v1/responses/{id}?stream=true&starting_after=0"), &ANA).await.events();
    assert!(events.iter().zip(1..).all(|(event, number)| event["sequence_number"] == number));
    assert_eq!(events.iter().filter_map(|event| event["delta"].as_str()).collect::<String>(), "first second");
    assert_eq!(events.last().unwrap()["response"], fetch(&waypost, id).await.json());
}
