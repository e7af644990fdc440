//! Streams that break after content, and are finished by another target.

use serde_json::json;

use crate::support::{CHAIN, Reply, Waypost, chat, chunk, finish, roles, text};

async fn resuming(config: &str) -> Waypost {
    let waypost = Waypost::with(&format!("{config}\nrouting: {{resume: true, retries: 0}}")).await;
    waypost.mock.script("a", [Reply::events([text("Paris is the capital ")]).then_drop()]);
    waypost.mock.script("b", [Reply::events([text("the capi"), text("tal of France."), finish()])]);
    waypost
}

#[tokio::test]
async fn the_next_target_is_asked_for_the_rest_and_both_are_charged() {
    let priced = CHAIN.replace("provider-a}", "provider-a, cost: {input: 1000, output: 1000}}");
    let waypost = resuming(&priced).await;
    let messages = json!([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Paris?"}]);
    let answer = waypost.send(json!({"stream": true, "messages": messages}), &[]).await;
    assert_eq!(answer.text(), "Paris is the capital of France.");
    assert!(answer.body.contains("\n: resumed x-waypost-provider=b x-waypost-model=mb x-waypost-attempts=2\n"));
    assert!(answer.body.ends_with("[DONE]\n\n"));

    let asked = waypost.mock.seen("b")[0].json();
    assert_eq!(roles(&asked), ["system", "user", "assistant", "user"]);
    assert_eq!(asked["messages"][0], messages[0]);
    assert_eq!(asked["messages"][2]["content"], "Paris is the capital ");

    let usage = waypost.get("/admin/usage", &[]).await.json();
    assert!(usage["requests"] == 1 && usage["failed"] == 0 && usage["cost_usd"].as_f64() > Some(0.0), "{usage}");
    let entry = &waypost.get("/admin/requests", &[]).await.json()["requests"][0];
    assert_eq!([&entry["trail"][0]["outcome"], &entry["trail"][1]["outcome"]], ["broken", "ok"], "{entry}");
    let metrics = waypost.get("/metrics", &[]).await.body;
    assert!(metrics.lines().any(|line| line.starts_with("waypost_resumes_total") && line.ends_with(" 1")));
}

#[tokio::test]
async fn a_model_that_takes_a_prefill_gets_one() {
    let waypost = resuming(&CHAIN.replace("provider-b}", "provider-b, models: {mb: {supports_prefill: true}}}")).await;
    waypost.mock.script("b", [Reply::events([text(" of France."), finish()])]);
    assert_eq!(waypost.chat("ma", true).await.text(), "Paris is the capital of France.");
    let asked = waypost.mock.seen("b")[0].json();
    assert_eq!(roles(&asked), ["user", "assistant"]);
    assert_eq!(asked["messages"][1]["content"], "Paris is the capital");
}

#[tokio::test]
async fn half_a_tool_call_is_never_seen() {
    let waypost = resuming(CHAIN).await;
    let call = |id: &str, arguments: &str| {
        chunk(
            &json!({"tool_calls": [{"index": 0, "id": id, "function": {"name": "look", "arguments": arguments}}]}),
            None,
        )
    };
    waypost.mock.script("a", [Reply::events([call("half", "{\"ci")]).then_drop()]);
    waypost.mock.script("b", [Reply::events([call("whole", "{}"), finish()])]);
    let answer = waypost.chat("ma", true).await;
    assert!(answer.body.contains("whole") && !answer.body.contains("half"));
    assert_eq!(answer.route(), "b mb config 2");
    assert_eq!(roles(&waypost.mock.seen("b")[0].json()), ["user"]);
}

#[tokio::test]
async fn when_a_stream_cannot_be_resumed_the_error_names_the_first_failure() {
    let again = [text("Paris is the capital, and the largest city"), text(" of France."), finish()];
    for (first, second, cause) in [
        (text("Paris is"), Reply::error(500, "b is down"), "no target could finish it"),
        (text("Paris is the capital, and so"), Reply::events(again), "no target could finish it"),
        (chunk(&json!({"refusal": "I will"}), None), Reply::Good, "can't go on from a refusal"),
    ] {
        let waypost = resuming(CHAIN).await;
        let error = format!("data: {}\n\n", json!({"error": {"message": "a fell over"}}));
        waypost.mock.script("a", [Reply::events([first, error])]);
        waypost.mock.script("b", [second]);
        let answer = waypost.chat("ma", true).await;
        let message = answer.events().pop().unwrap()["error"]["message"].to_string();
        assert!(message.contains("a fell over") && message.contains(cause), "{message}");
        assert!(!answer.body.contains("[DONE]") && !answer.body.contains("largest"));
    }
}

#[tokio::test]
async fn a_route_decides_for_itself_and_several_choices_are_never_joined() {
    let routes = "\nroutes: {plain: {targets: [{provider: a, model: ma}, {provider: b, model: mb}], resume: false}}";
    let waypost = resuming(&format!("{CHAIN}{routes}")).await;
    assert!(waypost.chat("plain", true).await.body.contains("stream_broken"));
    let mut several = chat("ma", true);
    several["n"] = 2.into();
    assert!(waypost.send(several, &[]).await.body.contains("stream_broken"));
    assert_eq!(waypost.mock.calls(), ["a", "a"]);
}

#[tokio::test]
async fn a_guard_does_not_hide_that_a_stream_was_resumed() {
    let waypost = resuming(&format!("{CHAIN}hooks: {{pre_tool_call: [{{command: '/bin/sh -c true'}}]}}")).await;
    let answer = waypost.chat("auto", true).await;
    assert_eq!(answer.text(), "Paris is the capital of France.");
    assert!(answer.body.contains("\n: resumed x-waypost-provider=b "), "{}", answer.body);
}
