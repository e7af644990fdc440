use serde_json::{Value, json};

use super::{ANA, CONFIG, create, id_of, native, sent_to_chat};
use crate::support::{Reply, Waypost};

fn history() -> Vec<Value> {
    vec![json!({"role": "user", "content": "a question"}), json!({"role": "assistant", "content": "a long answer"})]
}

#[tokio::test]
async fn the_compression_task_writes_a_compaction_that_any_provider_can_read() {
    let small = "auxiliary: {compression: {base_url: '${MOCK}/small/v1', model: s}}";
    let waypost = Waypost::with(&(CONFIG.replace("key-of-ana}", "key-of-ana, models: [translated]}") + small)).await;
    let compact =
        async |model| waypost.post("/v1/responses/compact", json!({"model": model, "input": history()}), &ANA).await;
    assert_eq!(compact("forwarded").await.status, 403);
    let mut compacted = compact("translated").await.json();
    assert_eq!([&compacted["object"], &compacted["usage"]["total_tokens"]], [&json!("response.compaction"), &json!(9)]);
    assert!(waypost.mock.seen("small")[0].json().to_string().contains("a long answer"));

    create(&waypost, json!({"input": compacted["output"].take()})).await;
    let sent = sent_to_chat(&waypost).concat();
    assert!(sent.contains("a question") && sent.contains("from small") && !sent.contains("a long answer"), "{sent}");

    let input = [history(), vec![json!({"type": "compaction_trigger"})]].concat();
    let triggered = create(&waypost, json!({"input": input, "stream": true})).await;
    let done: Vec<_> = triggered.events().into_iter().filter(|it| it["type"] == "response.output_item.done").collect();
    assert!(matches!(done.as_slice(), [only] if only["item"]["type"] == "compaction"));
    create(&waypost, json!({"input": "go on", "previous_response_id": id_of(&triggered)})).await;
    let sent = sent_to_chat(&waypost).concat();
    assert!(sent.contains("from small") && !sent.contains("a long answer"), "{sent}");
}

#[tokio::test]
async fn a_provider_compacts_if_it_can() {
    let waypost = Waypost::with(CONFIG).await;
    let own = json!({"id": "resp_c", "object": "response.compaction", "output": [{"type": "compaction", "encrypted_content": "x"}]});
    let (request, path) = (json!({"model": "forwarded", "input": history()}), "/v1/responses/compact");
    waypost.mock.script("native", [Reply::json(200, &own)]);
    assert_eq!(waypost.post(path, &request, &ANA).await.json(), own);
    assert_eq!(waypost.mock.seen("native")[0].uri, "/native/v1/responses/compact");

    waypost.mock.script("native", [Reply::error(404, "no such page"), native("resp_1", false)]);
    assert_eq!(waypost.post(path, &request, &ANA).await.header("x-waypost-changed"), "emulated:compaction");
    // This server ignores the trigger, and answers as usual.
    let input = [history(), vec![json!({"type": "compaction_trigger"})]].concat();
    let answer = create(&waypost, json!({"model": "forwarded", "input": input})).await;
    assert_eq!(answer.json()["output"][0]["type"], "compaction");
}
