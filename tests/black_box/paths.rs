//! The paths that clients form from the base URLs that people give them.

use serde_json::json;

use crate::support::{CHAIN, Waypost, chat};

const KEY: [(&str, &str); 1] = [("api-key", "key-of-ana")];

async fn start() -> Waypost {
    Waypost::with(&format!("{CHAIN}keys: {{ana: {{key: key-of-ana}}}}")).await
}

#[tokio::test]
async fn routes_are_served_without_v1_and_under_azures_paths() {
    let waypost = start().await;
    for (path, route) in [
        ("/chat/completions", "a ma config 1"),
        ("/openai/v1/chat/completions", "a ma config 1"),
        ("/openai/deployments/b:big/chat/completions?api-version=2024-10-21", "b big request 1"),
        ("/openai/deployments/b%3Avendor/big/chat/completions", "b vendor/big request 1"),
    ] {
        assert_eq!(waypost.post(path, chat("auto", false), &KEY).await.route(), route, "{path}");
        assert_eq!(waypost.post(path, chat("auto", false), &[]).await.status, 401, "{path}");
    }
    for path in ["/responses", "/openai/responses?api-version=preview", "/openai/deployments/b:e/embeddings"] {
        assert_eq!(waypost.post(path, json!({"input": "hi"}), &KEY).await.status, 200, "{path}");
    }
    assert_eq!(waypost.get("/models", &KEY).await.json()["object"], "list");
}

#[tokio::test]
async fn an_unknown_path_gets_a_404_with_or_without_a_key() {
    let waypost = start().await;
    for key in [&KEY[..], &[]] {
        let answer = waypost.post("/api/v1/chat/completions", chat("auto", false), key).await;
        assert!(answer.status == 404 && answer.message().contains("Did you mean /v1/chat/completions?"), "{answer:?}");
        assert_eq!(waypost.get("/v1beta/files", key).await.json()["error"]["status"], "NOT_FOUND");
    }
    for guarded in ["/admin/nothing", "/v1/registry", "/v1/responses/resp_1", "/v1beta/models", "/v1/chat/completions"]
    {
        assert_eq!(waypost.get(guarded, &[]).await.status, 401, "{guarded}");
    }
}
