//! Charges that token counts don't cover, such as fees and hosted tools, and the limit on one call's cost.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Answer, Reply, Waypost, chat, chunk, eventually, finish, text, usage_chunk};

const ADMIN: [(&str, &str); 1] = [("x-api-key", "admin")];
const ANA: [(&str, &str); 1] = [("x-api-key", "key-of-ana")];

/// A thousand tokens cost one cent as input and ten as output. The model `dear` costs ten times as much.
async fn serve(api_mode: &str, grant: &str) -> Waypost {
    Waypost::with(&format!(
        "
model: {{provider: a, default: m}}
providers:
  a:
    base_url: '${{MOCK}}/a/v1'
    api_key: key-a
    api_mode: {api_mode}
    models:
      m: {{cost: {{input: 10, output: 100}}}}
      dear: {{cost: {{input: 100, output: 1000}}}}
      draw: {{cost: {{unit: 0.04, variants: {{HD: 0.07, hd 1792x1024: 0.12}}}}}}
server: {{admin_key: admin}}
keys: {{ana: {{key: key-of-ana, {grant}}}}}
"
    ))
    .await
}

fn completion(more_usage: &Value, more: &Value) -> Reply {
    let choice = json!({"index": 0, "message": {"role": "assistant", "content": "x"}, "finish_reason": "stop"});
    let usage = merged(json!({"prompt_tokens": 1000, "completion_tokens": 1000}), more_usage);
    Reply::json(200, &merged(json!({"choices": [choice], "usage": usage}), more))
}

fn message(more_usage: &Value) -> Reply {
    let usage = merged(json!({"input_tokens": 1000, "output_tokens": 1000}), more_usage);
    let content = json!([{"type": "text", "text": "x"}]);
    Reply::json(
        200,
        &json!({"type": "message", "role": "assistant", "content": content, "stop_reason": "end_turn", "usage": usage}),
    )
}

fn merged(mut base: Value, more: &Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

async fn ask(waypost: &Waypost, path: &str, more: &Value) -> Answer {
    let prompt = if path == "/v1/responses" { json!({"input": "hi"}) } else { chat("m", false) };
    waypost.post(path, merged(prompt, more), &ANA).await
}

/// The cost of the latest request, and whether it is an estimate.
async fn booked(waypost: &Waypost) -> (f64, bool) {
    let entry = &waypost.get("/admin/requests?limit=1", &ADMIN).await.json()["requests"][0];
    (entry["cost_usd"].as_f64().unwrap_or(-1.0), entry["estimated"] == true)
}

#[tokio::test]
async fn a_reported_cost_is_booked_and_any_other_surcharge_is_an_estimate() {
    let waypost = serve("chat_completions", "").await;
    let none = json!({});
    for (usage, more, expected) in [
        (json!({}), json!({"service_tier": "default"}), (0.11, false)),
        (json!({"cost": 0.5}), none.clone(), (0.5, false)),
        (json!({"cost": 0}), none.clone(), (0.11, false)),
        (json!({"cost": -3}), none.clone(), (0.11, false)),
        (json!({"cost": {"total_cost": 0.25}}), none.clone(), (0.25, false)),
        (
            json!({"cost": 0.01, "is_byok": true, "cost_details": {"upstream_inference_cost": 0.2}}),
            none.clone(),
            (0.21, false),
        ),
        (json!({"cost_in_usd_ticks": 3_000_000_000_u64}), none.clone(), (0.3, false)),
        (json!({}), json!({"service_tier": "a-tier-of-next-year"}), (0.22, true)),
        (json!({"completion_tokens_details": {"audio_tokens": 1000}}), none.clone(), (1.01, true)),
    ] {
        waypost.mock.script("a", [completion(&usage, &more)]);
        // The first path is forwarded, and the second is translated.
        for path in ["/v1/chat/completions", "/v1/responses"] {
            assert_eq!(ask(&waypost, path, &none).await.status, 200);
            assert_eq!(booked(&waypost).await, expected, "{path} {usage} {more}");
        }
    }
    waypost.mock.script("a", [completion(&none, &none)]);
    ask(&waypost, "/v1/chat/completions", &json!({"web_search_options": {}})).await;
    assert_eq!(booked(&waypost).await, (0.145, true));

    waypost.mock.script("a", [completion(&json!({"prompt_tokens": 0, "completion_tokens": 0}), &none)]);
    ask(&waypost, "/v1/chat/completions", &none).await;
    assert!(matches!(booked(&waypost).await, (0.0001.., true)));
}

#[tokio::test]
async fn searches_and_a_second_models_tokens_are_charged() {
    let waypost = serve("anthropic_messages", "budget: {usd: 1000, per: day}").await;
    waypost.mock.script("a", [message(&json!({"server_tool_use": {"web_search_requests": 3}}))]);
    ask(&waypost, "/v1/messages", &json!({"max_tokens": 2000})).await;
    assert_eq!(booked(&waypost).await, (0.14, true));

    let step = |kind| json!({"type": kind, "input_tokens": 1000, "output_tokens": 1000});
    waypost.mock.script("a", [message(&json!({"iterations": [step("advisor_message"), step("message")]}))]);
    let advisor =
        json!({"max_tokens": 2000, "tools": [{"type": "advisor_20260301", "name": "advisor", "model": "dear"}]});
    ask(&waypost, "/v1/messages", &advisor).await;
    assert_eq!(booked(&waypost).await, (1.21, true));
}

#[tokio::test]
async fn the_model_list_and_budget_apply_to_models_named_inside_a_request() {
    let inside = |model: &str| {
        [
            json!({"fallbacks": [model]}),
            json!({"Fallbacks": [{"MODEL": model}]}),
            json!({"context_window_fallbacks": [{"m": [model]}]}),
            json!({"tools": [{"type": "gateway:advisor", "parameters": {"model": model}}]}),
            json!({"plugins": [{"id": "panel", "analysis_models": ["m", model]}]}),
            json!({"providerOptions": {"gateway": {"models": [model]}}}),
        ]
    };
    let (listed, budgeted) = (
        serve("chat_completions", "models: [m]").await,
        serve("chat_completions", "budget: {usd: 50, per: day}").await,
    );
    for (waypost, model, code) in [(&listed, "dear", "model_not_allowed"), (&budgeted, "unpriced", "price_unknown")] {
        for more in inside(model) {
            assert_eq!(ask(waypost, "/v1/chat/completions", &more).await.json()["error"]["code"], code, "{more}");
        }
        assert!(waypost.mock.calls().is_empty());
    }
    let schema = json!({"type": "object", "properties": {"model": {"enum": ["sedan"]}}, "default": {"model": "sedan"}});
    let data = json!({"metadata": {"model": "dear"}, "tools": [{"type": "function", "function": {"name": "car", "parameters": schema}}]});
    let extensions =
        json!({"guided_json": {"properties": {"car_model": {"enum": ["a"]}}}, "app_metadata": {"model": "a"}});
    for more in inside("m").into_iter().chain([data, extensions]) {
        assert_eq!(ask(&listed, "/v1/chat/completions", &more).await.status, 200, "{more}");
    }
}

#[tokio::test]
async fn an_output_limit_is_lowered_to_what_is_left_in_every_dialect() {
    for (api_mode, sent_as) in [
        ("chat_completions", "max_tokens"),
        ("anthropic_messages", "max_tokens"),
        ("codex_responses", "max_output_tokens"),
    ] {
        let waypost = serve(api_mode, "budget: {usd: 1, per: total}").await;
        waypost.mock.script("a", [Reply::error(400, "no")]);
        for (path, more, expected) in [
            ("/v1/chat/completions", json!({}), 4096..4097),
            ("/v1/chat/completions", json!({"max_tokens": -1}), 4096..4097),
            ("/v1/messages", json!({"max_tokens": 100_000}), 9990..10_000),
            ("/v1/responses", json!({"max_output_tokens": 100_000}), 9990..10_000),
        ] {
            ask(&waypost, path, &more).await;
            let limit = waypost.mock.seen("a").last().unwrap().json()[sent_as].as_u64();
            assert!(limit.is_some_and(|limit| expected.contains(&limit)), "{api_mode} {path} {more}: {limit:?}");
        }
    }
    let waypost = serve("chat_completions", "budget: {usd: 1, per: total}").await;
    let lowered = ask(&waypost, "/v1/chat/completions", &json!({"max_tokens": 100_000})).await;
    assert!(lowered.header("x-waypost-changed").starts_with("max_tokens=999"), "{lowered:?}");
    assert_eq!(
        ask(&waypost, "/v1/chat/completions", &json!({"max_tokens": 8000})).await.header("x-waypost-changed"),
        ""
    );
}

#[tokio::test]
async fn what_cannot_be_cut_down_to_the_budget_is_refused() {
    let waypost = serve("chat_completions", "budget: {usd: 1, per: total}").await;
    let long = "word ".repeat(200_000);
    for (path, more) in [
        ("/v1/chat/completions", json!({"n": 16, "max_tokens": 2000})),
        ("/v1/chat/completions", json!({"messages": [{"role": "user", "content": long}], "max_tokens": 1})),
        ("/v1/completions", json!({"prompt": vec!["a"; 50], "max_tokens": 2000})),
        ("/v1/embeddings", json!({"input": long})),
        ("/v1/messages", json!({"max_tokens": 10, "tools": [{"type": "web_search_20250305", "max_uses": 500}]})),
        ("/v1/chat/completions", json!({"max_tokens": 10, "fallbacks": [{"model": "dear", "max_tokens": 100_000}]})),
    ] {
        let refused = ask(&waypost, path, &more).await;
        assert!(refused.status == 402 && refused.message().contains("$1.00 of its budget left"), "{path} {refused:?}");
    }
    assert!(waypost.mock.calls().is_empty());
}

#[tokio::test]
async fn a_burst_of_calls_with_fees_stops_where_the_budget_does() {
    let waypost = serve("chat_completions", "budget: {usd: 1, per: total}").await;
    waypost.mock.script("a", [completion(&json!({"cost": 0.3}), &json!({}))]);
    let search = json!({"max_tokens": 10, "plugins": [{"id": "web"}]});
    join_all((0..8).map(|_| ask(&waypost, "/v1/chat/completions", &search))).await;
    assert_eq!(waypost.mock.calls().len(), 4);
}

#[tokio::test]
async fn a_client_that_disconnects_pays_the_reported_usage_or_else_an_estimate() {
    let waypost = serve("chat_completions", "concurrency: 1").await;
    let usage = usage_chunk(&json!({"prompt_tokens": 0, "completion_tokens": 500}));
    let answer = [text("42"), chunk(&json!({}), Some("stop"))];
    let cases = [
        (Reply::events(answer).then_say(usage + "data: [DONE]\n\n"), (0.05, false)),
        (Reply::events([text("42")]).then_hang(), (0.2, true)),
    ];
    for (count, (reply, (cost, estimated))) in (1..).zip(cases) {
        waypost.mock.script("a", [reply]);
        let body = merged(chat("m", true), &json!({"max_tokens": 2000}));
        drop(waypost.open_stream(&body, &ANA).await);
        eventually("its entry", async || waypost.get("/admin/usage", &ADMIN).await.json()["requests"] == count).await;
        let booked = booked(&waypost).await;
        assert!((booked.0 - cost).abs() < 0.001 && booked.1 == estimated, "{booked:?}");
    }
    waypost.mock.script("a", [Reply::events([text("done"), finish()])]);
    assert_eq!(waypost.send(chat("m", true), &ANA).await.text(), "done");
}

#[tokio::test]
async fn a_hosted_tool_is_charged_though_the_usage_never_comes() {
    let waypost = serve("codex_responses", "").await;
    let item = json!({"type": "response.output_item.done", "item": {"type": "image_generation_call", "id": "ig_1"}});
    waypost.mock.script("a", [Reply::events(vec![format!("data: {item}\n\n"); 2]).then_drop()]);
    ask(&waypost, "/v1/responses", &json!({"stream": true})).await;
    assert!(matches!(booked(&waypost).await, (0.5..0.51, true)));
}

#[tokio::test]
async fn a_budget_pays_the_whole_limit_where_an_abandoned_answer_may_run_on() {
    let waypost = serve("chat_completions", "budget: {usd: 50, per: day}").await;
    waypost.mock.script("a", [Reply::events([text("42")]).then_hang()]);
    let body = merged(chat("m", true), &json!({"max_tokens": 20_000}));
    drop(waypost.open_stream(&body, &ANA).await);
    waypost.printed("cancelled").await;
    assert!(matches!(booked(&waypost).await, (2.0..2.01, true)));
}

#[tokio::test]
async fn size_and_quality_change_the_price_of_an_image() {
    let waypost = serve("chat_completions", "").await;
    waypost.mock.script("a", [Reply::json(200, &json!({"data": [{"b64_json": "eA=="}]}))]);
    for (more, expected) in [
        (json!({}), (0.04, false)),
        (json!({"size": "1024x1024", "quality": "standard"}), (0.04, false)),
        (json!({"quality": "hd"}), (0.07, false)),
        (json!({"quality": "hd", "size": "1792x1024"}), (0.12, false)),
        (json!({"quality": "hd", "size": "2048x2048"}), (0.28, true)),
        (json!({"quality": "ultra"}), (0.16, true)),
        (json!({"size": "4K"}), (0.16, true)),
    ] {
        waypost.post("/v1/images/generations", merged(json!({"model": "draw", "prompt": "x"}), &more), &ANA).await;
        assert_eq!(booked(&waypost).await, expected, "{more}");
    }
}
