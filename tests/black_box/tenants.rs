//! Tenant isolation: one key can neither read another's data nor degrade its service.

use http::Method;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::support::{Answer, Reply, Waypost, chat, eventually, text};

const ADMIN: [(&str, &str); 1] = [("x-api-key", "admin")];
const ANA: [(&str, &str); 1] = [("x-api-key", "key-of-ana")];
const BOB: [(&str, &str); 1] = [("x-api-key", "key-of-bob")];
const EVE: [(&str, &str); 1] = [("x-api-key", "key-of-eve")];

fn config(at_a: &str) -> String {
    format!(
        "
providers:
  a: {{base_url: '${{MOCK}}/a/v1', {at_a}}}
  b: {{base_url: '${{MOCK}}/b/v1', api_key: key-b}}
routes: {{chain: ['a:ma', 'b:mb'], alone: ['a:ma']}}
routing: {{retries: 0, breaker_failures: 2}}
keys: {{ana: {{key: key-of-ana}}, bob: {{key: key-of-bob, files: [file_shared, 'vs_*', 'cntr_*']}}, eve: {{key: key-of-eve}}}}
server: {{admin_key: admin, max_buffered_bytes: 32MiB}}
"
    )
}

async fn served_by(waypost: &Waypost, key: &[(&str, &str)]) -> String {
    waypost.send(chat("chain", false), key).await.route()
}

async fn reset(waypost: &Waypost) {
    Answer::to(waypost.request(Method::DELETE, "/admin/health", &ADMIN)).await;
}

#[tokio::test]
async fn a_failure_that_a_request_can_cause_diverts_others_only_once_a_second_key_has_met_it() {
    let waypost = Waypost::with(&config("api_key: key-a")).await;
    for failure in [
        Reply::error(500, "failed to decode image"),
        Reply::error(502, "the provider behind us refused"),
        Reply::error(404, "no such file"),
        Reply::error(402, "in words that we have never seen"),
        Reply::error(401, "this beta is closed to you"),
        Reply::error(400, "could not process: rate limit, try again in 100h"),
        Reply::body(403, "text/html", "<html>Blocked</html>"),
        Reply::body(302, "text/html", "<html>Prove that you are human</html>"),
        Reply::events([text("half")]).then_drop(),
    ] {
        waypost.mock.script("a", [failure.clone()]);
        for _ in 0..2 {
            served_by(&waypost, &ANA).await;
        }
        assert_eq!(served_by(&waypost, &ANA).await, "b mb request 1", "her own calls are spared");
        assert_eq!(served_by(&waypost, &BOB).await, "b mb request 2", "he still asks the first");
        assert_eq!(served_by(&waypost, &EVE).await, "b mb request 1", "two keys have met it");
        reset(&waypost).await;
    }
}

#[tokio::test]
async fn an_outage_or_a_rate_limit_is_skipped_by_every_key_at_once() {
    let waypost = Waypost::with(&config("api_key: key-a")).await;
    for failure in [
        Reply::error(503, "down"),
        Reply::error(529, "overloaded"),
        Reply::body(502, "text/html", "<html>Bad Gateway</html>"),
        Reply::error(429, "slow down").header("retry-after", "60"),
        Reply::error(429, "slow down"),
    ] {
        waypost.mock.script("a", [failure]);
        for _ in 0..2 {
            served_by(&waypost, &ANA).await;
        }
        assert_eq!(served_by(&waypost, &BOB).await, "b mb request 1");
        reset(&waypost).await;
    }
}

#[tokio::test]
async fn a_rate_limit_that_one_huge_prompt_meets_waits_for_a_second_key() {
    let waypost = Waypost::with(&config("api_key: key-a")).await;
    waypost.mock.script("a", [Reply::error(429, "in any words").header("retry-after", "60")]);
    let huge = json!({"model": "chain", "messages": [{"role": "user", "content": "word ".repeat(30_000)}]});
    for (key, route) in [(&ANA, "2"), (&ANA, "1"), (&BOB, "2"), (&EVE, "1")] {
        assert_eq!(waypost.send(&huge, key).await.route(), format!("b mb request {route}"));
    }
}

#[tokio::test]
async fn a_key_is_revoked_only_for_a_401_on_a_request_that_another_key_answers() {
    let waypost = Waypost::with(&config("api_keys: [key-one, key-two]")).await;
    for (script, is_revoked) in [
        (vec![Reply::error(401, "not for this request")], false),
        (vec![Reply::error(400, "Authentication failed for your MCP server"), Reply::Good], false),
        (vec![Reply::error(401, "Missing scopes: model.request"), Reply::Good], false),
        (vec![Reply::error(401, "wrong key"), Reply::Good], true),
    ] {
        waypost.mock.script("a", script);
        served_by(&waypost, &ANA).await;
        assert_eq!(waypost.get("/admin/health", &ADMIN).await.body.contains("\"revoked\":true"), is_revoked);
        reset(&waypost).await;
    }
}

#[tokio::test]
async fn what_a_provider_stores_can_be_named_only_by_the_key_that_stored_it() {
    let config = config("api_key: key-a, api_mode: codex_responses") + "\nstored_responses: {enabled: false}";
    let mut waypost = Waypost::with(&config).await;
    let cited = json!([{"type": "file_citation", "file_id": "file_shared"}, {"type": "container_file_citation", "file_id": "cfile_1"}]);
    let output = json!([
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {"type": "code_interpreter_call", "id": "ci_1", "container_id": "cntr_1"},
        {"type": "message", "id": "msg_1", "content": [{"type": "output_text", "text": "x", "annotations": cited}]},
    ]);
    let response = json!({"id": "resp_1", "status": "completed", "output": output, "conversation": {"id": "conv_1"}});
    waypost.mock.script("a", [Reply::json(200, &response)]);
    let send = async |waypost: &Waypost, more: &Value, key| {
        let mut request = json!({"model": "alone", "input": "hi"});
        request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        waypost.post("/v1/responses", request, key).await.status
    };
    assert_eq!(send(&waypost, &json!({}), &ANA).await, 200);

    let file = |id| json!({"input": [{"role": "user", "content": [{"type": "input_file", "file_id": id}]}]});
    for _ in ["at once", "after a restart"] {
        for (more, refusal) in [
            (json!({"previous_response_id": "resp_1"}), 400),
            (json!({"Previous_Response_ID": "resp_1"}), 400),
            (json!({"input": [{"type": "item_reference", "id": "msg_1"}]}), 404),
            (json!({"input": [{"id": "msg_1"}]}), 404),
            (json!({"input": [{"id": "msg_1", "role": "assistant"}]}), 404),
            (json!({"input": [{"type": "reasoning", "id": "rs_1", "summary": []}]}), 404),
            (json!({"conversation": {"id": "conv_1"}}), 404),
            (json!({"tools": [{"type": "code_interpreter", "container": "cntr_1"}]}), 404),
            (file("cfile_1"), 404),
        ] {
            let statuses = [send(&waypost, &more, &BOB).await, send(&waypost, &more, &ANA).await];
            assert_eq!(statuses, [refusal, 200], "{more}");
        }
        let search = json!({"tools": [{"type": "file_search", "vector_store_ids": ["vs_1"]}]});
        for operators in [file("file_shared"), search] {
            assert_eq!([send(&waypost, &operators, &ANA).await, send(&waypost, &operators, &BOB).await], [404, 200]);
        }
        assert_eq!(send(&waypost, &json!({"prompt": {"id": "pmpt_1"}}), &BOB).await, 404);
        let cites = json!([{"type": "output_text", "text": "x", "annotations": [cited[0]]}]);
        assert_eq!(send(&waypost, &json!({"input": [{"role": "assistant", "content": cites}]}), &ANA).await, 200);
        let foreign = json!({"input": [{"type": "reasoning", "id": "rs_elsewhere", "summary": []}]});
        assert_eq!(send(&waypost, &foreign, &BOB).await, 200);
        let unknown = json!({"previous_response_id": "resp_made_elsewhere"});
        assert_eq!([send(&waypost, &unknown, &ANA).await, send(&waypost, &unknown, &ADMIN).await], [400, 200]);
        waypost = waypost.restart().await;
    }
}

#[tokio::test]
async fn stalled_uploads_use_up_only_their_own_keys_share() {
    let waypost = Waypost::with(&config("api_key: key-a")).await;
    let mut stalled = Vec::new();
    for _ in 0..6 {
        let mut socket = TcpStream::connect(waypost.url.trim_start_matches("http://")).await.unwrap();
        let head = format!(
            "POST /v1/chat/completions HTTP/1.1\r\nx-api-key: key-of-ana\r\ncontent-length: {}\r\n\r\n",
            4 << 20
        );
        socket.write_all(&[head.into_bytes(), vec![b' '; 1 << 20]].concat()).await.unwrap();
        stalled.push(socket);
    }
    let full = "\nwaypost_memory_refusals_total 3\n";
    eventually("her share, full", async || waypost.get("/metrics", &ADMIN).await.body.contains(full)).await;
    let large = json!({"model": "chain", "messages": [{"role": "user", "content": "x".repeat(2 << 20)}]});
    assert_eq!(waypost.send(&large, &BOB).await.status, 200);
    assert!(waypost.send(&large, &ANA).await.message().contains("this key's share"));
}

#[tokio::test]
async fn a_providers_error_message_is_logged_only_if_prompts_are_kept() {
    for keeps_prompts in [false, true] {
        let waypost = Waypost::with(&format!("{}ledger: {{prompts: {keeps_prompts}}}", config("api_key: key-a"))).await;
        let error = json!({"error": {"message": "could not read: QUOTED", "type": "server_error", "code": "QUOTED 1"}});
        for (reply, streams) in [
            (Reply::json(500, &error), false),
            (Reply::json(200, &error), false),
            (Reply::body(403, "text/html", "<p>QUOTED is forbidden</p>"), false),
            (Reply::events([text("half"), format!("data: {error}\n\n")]), true),
        ] {
            waypost.mock.script("a", [reply]);
            assert!(waypost.send(chat("alone", streams), &ANA).await.body.contains("QUOTED"), "the caller is told");
        }
        waypost.printed("stream_broken").await;
        for record in [waypost.output(), waypost.get("/admin/requests", &ADMIN).await.body] {
            assert_eq!(record.contains("QUOTED"), keeps_prompts, "{record}");
            assert!(
                keeps_prompts
                    || record.contains("(server_error, message withheld)")
                    || record.contains("\"server_error, message withheld"),
                "{record}"
            );
        }
    }
}

#[tokio::test]
async fn a_failed_request_is_booked_under_its_model() {
    let waypost = Waypost::with(&config("api_key: key-a")).await;
    waypost
        .mock
        .script("a", [Reply::error(404, "gone"), Reply::error(500, "down"), Reply::error(404, "no such model")]);
    for model in ["alone", "a:spelled-by-the-caller", "a:nonsense"] {
        waypost.send(chat(model, false), &ANA).await;
    }
    let groups = waypost.get("/admin/usage", &ADMIN).await.json()["groups"].clone();
    let models: Vec<_> = groups.as_array().unwrap().iter().map(|group| &group["model"]).collect();
    assert_eq!(json!(models), json!(["ma", "other", "spelled-by-the-caller"]));
}
