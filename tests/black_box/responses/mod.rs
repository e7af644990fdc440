//! The state that Waypost keeps for the Responses API.

mod background;
mod compaction;
mod socket;
mod stored;

use serde_json::{Value, json};

use crate::support::{Answer, Reply, Waypost};

/// `chat` speaks chat completions. `native` speaks Responses, and falls back to `chat`.
const CONFIG: &str = "
server: {admin_key: the-admin-key}
keys:
  ana: {key: key-of-ana}
  bob: {key: key-of-bob}
providers:
  chat: {base_url: '${MOCK}/chat/v1', api_key: key-of-chat}
  native: {base_url: '${MOCK}/native/v1', api_key: key-of-native, api_mode: responses}
routes:
  translated: [{provider: chat, model: m}]
  forwarded: [{provider: native, model: m}, {provider: chat, model: m}]
routing: {retries: 0}
";
const ANA: [(&str, &str); 1] = [("authorization", "Bearer key-of-ana")];
const BOB: [(&str, &str); 1] = [("authorization", "Bearer key-of-bob")];
const ADMIN: [(&str, &str); 1] = [("authorization", "Bearer the-admin-key")];

async fn create(waypost: &Waypost, mut request: Value) -> Answer {
    request.as_object_mut().unwrap().entry("model").or_insert("translated".into());
    waypost.post("/v1/responses", request, &ANA).await
}

fn id_of(answer: &Answer) -> String {
    assert_eq!(answer.status, 200, "{answer:?}");
    let is_stream = answer.header("content-type") == "text/event-stream";
    let response = if is_stream { answer.events().pop().unwrap()["response"].take() } else { answer.json() };
    response["id"].as_str().unwrap().to_owned()
}

async fn fetch(waypost: &Waypost, id: &str) -> Answer {
    waypost.get(&format!("/v1/responses/{id}"), &ANA).await
}

/// The text of each message in the chat provider's latest request.
fn sent_to_chat(waypost: &Waypost) -> Vec<String> {
    let request = waypost.mock.seen("chat").pop().unwrap().json();
    request["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["content"].as_str().map_or_else(|| it["content"].to_string(), str::to_owned))
        .collect()
}

fn native(id: &str, store: bool) -> Reply {
    let content = json!([{"type": "output_text", "text": "from native", "annotations": []}]);
    let output = json!([{"type": "message", "id": format!("msg_{id}"), "role": "assistant", "content": content}]);
    let response = json!({
        "id": id, "object": "response", "status": "completed", "store": store, "previous_response_id": null,
        "output": output,
    });
    Reply::json(200, &response)
}

fn code(answer: &Answer) -> (u16, String) {
    (answer.status, answer.json()["error"]["code"].as_str().unwrap_or_default().to_owned())
}
