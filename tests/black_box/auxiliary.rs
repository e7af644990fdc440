//! Side tasks and subagents.

use serde_json::json;

use crate::support::{CHAIN, Home, Reply, Waypost, chat};

const TASKS: &str = "
routing: {retries: 0}
auxiliary:
  title_generation: {provider: c, model: tiny, timeout: 1, fallback_chain: [{provider: b, model: tiny-too}]}
  summarization: {provider: c, model: long}
  haiku_review: {provider: c}
";

#[tokio::test]
async fn a_task_has_its_own_model_by_name_or_by_header() {
    let waypost = Waypost::with(&format!("{CHAIN}{TASKS}")).await;
    for stream in [false, true] {
        for (task, model) in
            [("title_generation", "tiny"), ("compression", "long"), ("summarization", "long"), ("haiku_review", "mc")]
        {
            let route = format!("c {model} request 1");
            assert_eq!(waypost.chat(&format!("aux:{task}"), stream).await.route(), route);
            assert_eq!(waypost.send(chat("gpt-5", stream), &[("x-waypost-task", task)]).await.route(), route);
        }
    }
}

#[tokio::test]
async fn a_task_has_its_own_time_out_and_chain() {
    let waypost = Waypost::with(&format!("{CHAIN}{TASKS}")).await;
    waypost.mock.script("c", [Reply::Silence]);
    for stream in [false, true] {
        assert_eq!(waypost.chat("aux:title_generation", stream).await.route(), "b tiny-too request 2");
    }
    waypost.mock.script("c", [Reply::error(500, "down")]);
    assert_eq!(waypost.chat("aux:compression", false).await.status, 502);
    assert_eq!(waypost.mock.calls(), ["c", "b", "c", "b", "c"]);
}

#[tokio::test]
async fn a_task_with_no_setting_follows_the_main_model_and_no_other_key() {
    let home = Home::new(&format!("{CHAIN}{TASKS}")).await.env("OPENROUTER_API_KEY", "key-lying-around");
    let waypost = home.env("OPENROUTER_BASE_URL", "${MOCK}/openrouter/v1").serve().await;
    for task in ["vision", "memory", "web_extract"] {
        assert_eq!(waypost.chat(&format!("aux:{task}"), false).await.route(), "a ma request 1");
    }
    waypost.mock.script("a", [Reply::error(500, "down")]);
    assert_eq!(waypost.chat("aux:vision", true).await.route(), "b mb request 2");
    waypost.mock.script("b", [Reply::error(500, "down")]);
    assert_eq!(waypost.chat("aux:vision", false).await.status, 502);
    assert!(waypost.mock.seen("openrouter").is_empty());
}

#[tokio::test]
async fn an_unknown_task_lists_the_known_ones() {
    let answer = Waypost::with(&format!("{CHAIN}{TASKS}")).await.chat("aux:nope", false).await;
    assert_eq!(answer.status, 400);
    assert!(answer.message().contains("title_generation") && answer.message().contains("haiku_review"));
}

#[tokio::test]
async fn a_subagent_takes_delegation_and_never_the_global_chain() {
    let subagent = [("x-waypost-surface", "subagent")];
    let waypost = Waypost::with(&format!("{CHAIN}routing: {{retries: 0}}")).await;
    assert_eq!(waypost.send(chat("auto", false), &subagent).await.route(), "a ma config 1");
    waypost.mock.script("a", [Reply::error(500, "down")]);
    assert_eq!(waypost.send(chat("auto", false), &subagent).await.status, 502);
    assert_eq!(waypost.send(chat("auto", false), &[("x-waypost-surface", "cron")]).await.route(), "b mb config 2");

    let delegation = "delegation: {provider: c, model: small, fallback_chain: [{provider: a, model: spare}]}";
    let waypost = Waypost::with(&format!("{CHAIN}routing: {{retries: 0}}\n{delegation}")).await;
    for stream in [false, true] {
        waypost.mock.script("c", [Reply::Good, Reply::Good, Reply::error(500, "down")]);
        assert_eq!(waypost.send(chat("auto", stream), &subagent).await.route(), "c small config 1");
        assert_eq!(waypost.send(chat("ma", stream), &subagent).await.route(), "c small config 1");
        assert_eq!(waypost.send(chat("auto", stream), &subagent).await.route(), "a spare config 2");
        assert_eq!(waypost.send(chat("b:x", stream), &subagent).await.route(), "b x request 1");
    }
}

#[tokio::test]
async fn counting_tokens_describes_no_image() {
    let config = "model: {base_url: '${MOCK}/a/v1', default: m, supports_vision: false}
auxiliary: {vision: {base_url: '${MOCK}/b/v1', model: eyes}}";
    let waypost = Waypost::with(config).await;
    let image = json!({"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}});
    let request = json!({"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": [image]}]});
    assert_eq!(waypost.post("/v1/messages/count_tokens", &request, &[]).await.status, 200);
    assert!(waypost.mock.seen("b").is_empty());
    waypost.post("/v1/messages", &request, &[]).await;
    assert_eq!(waypost.mock.seen("b").len(), 1);
}
