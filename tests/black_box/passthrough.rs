//! `auth_mode: passthrough`.

use serde_json::json;

use crate::support::{Reply, Waypost, chat};

const CONFIG: &str = "
server: {admin_key: the-admin-key, metrics_token: the-metrics-token}
keys:
  ana: {key: key-of-ana}
providers:
  plan: {base_url: '${MOCK}/plan/v1', auth_mode: passthrough}
  rival: {base_url: '${MOCK}/rival/v1', auth_mode: passthrough}
  company: {base_url: '${MOCK}/company/v1', api_key: key-of-company}
routes:
  chain: [{provider: plan, model: m}, {provider: rival, model: m}, {provider: company, model: m}]
";

async fn served_by(waypost: &Waypost, token: &str) -> String {
    let headers = [("x-waypost-key", "key-of-ana"), ("authorization", &format!("Bearer {token}"))];
    waypost.send(chat("chain", false), &headers).await.header("x-waypost-provider").to_owned()
}

#[tokio::test]
async fn a_token_goes_to_one_provider_and_has_its_own_cooldown() {
    let mut waypost = Waypost::with(CONFIG).await;
    let limited = Reply::error(429, "token-number-one is at its limit").header("retry-after", "3600");
    waypost.mock.script("plan", [Reply::Good, limited, Reply::Good]);
    for (token, provider) in [("one", "plan"), ("one", "company"), ("one", "company"), ("two", "plan")] {
        assert_eq!(served_by(&waypost, &format!("token-number-{token}")).await, provider);
    }
    assert_eq!(waypost.mock.calls(), ["plan", "plan", "company", "company", "plan"]);
    let keys = |provider| {
        waypost.mock.seen(provider).into_iter().map(|seen| format!("{:?}", seen.headers)).collect::<String>()
    };
    assert!(keys("plan").contains("Bearer token-number-one") && !keys("plan").contains("key-of"));
    assert!(!keys("company").contains("token-number") && !keys("company").contains("key-of-ana"));

    for path in ["/admin/health", "/admin/requests", "/metrics"] {
        assert!(!waypost.get(path, &[("x-api-key", "the-admin-key")]).await.body.contains("token-number"), "{path}");
    }
    let stored = waypost.stop_and_read_files().await;
    assert!(!stored.contains("token-number") && !waypost.output().contains("token-number"));
}

#[tokio::test]
async fn nothing_that_opens_waypost_is_passed_on() {
    let waypost = Waypost::with(CONFIG).await;
    for ours in ["key-of-ana", "the-admin-key", "the-metrics-token"] {
        assert_eq!(served_by(&waypost, ours).await, "company");
    }
    let alone = waypost.send(chat("plan:m", false), &[("authorization", "Bearer key-of-ana")]).await;
    assert!(alone.message().contains("x-waypost-key"), "{alone:?}");
    assert_eq!(waypost.send(chat("chain", false), &[("authorization", "Bearer a-token")]).await.status, 401);
    waypost.get("/v1/models", &[("x-waypost-key", "key-of-ana"), ("authorization", "Bearer a-token")]).await;
    assert!(waypost.mock.seen("plan").is_empty() && waypost.mock.seen("plan/models").is_empty());
}

#[tokio::test]
async fn a_login_keeps_its_header_and_a_refused_one_is_the_callers_401() {
    let waypost = Waypost::with(&CONFIG.replace("/plan/v1',", "/plan', api_mode: anthropic_messages,")).await;
    waypost.mock.script("plan", [Reply::error(401, "expired")]);
    let headers = [("x-waypost-key", "key-of-ana"), ("authorization", "Bearer a-login"), ("anthropic-beta", "oauth")];
    let request = json!({"model": "plan:m", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]});
    assert_eq!(waypost.post("/v1/messages", request, &headers).await.status, 401);
    let seen = waypost.mock.seen("plan").remove(0);
    let sent = ["authorization", "anthropic-beta", "x-api-key", "x-waypost-key"].map(|name| seen.header(name));
    assert_eq!(sent, [Some("Bearer a-login"), Some("oauth"), None, None]);
}
