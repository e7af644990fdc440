//! Scheduled jobs.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

use crate::support::{Answer, CHAIN, Home, Reply, Waypost, eventually};

const HOOK: &str = "destinations: {team: {platform: webhook, url: '${MOCK}/hook', secret: s}}\n";

fn with_job(fields: &str) -> String {
    format!("{CHAIN}{HOOK}cron: {{wrap_response: true, jobs: {{j: {{prompt: Report, {fields}}}}}}}\n")
}

fn saying(message: &Value) -> Reply {
    let usage = json!({"prompt_tokens": 1000, "completion_tokens": 0});
    Reply::json(200, &json!({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}], "usage": usage}))
}

async fn runs(waypost: &Waypost) -> Vec<Value> {
    waypost.get("/admin/cron/j/runs", &[]).await.json()["runs"].as_array().unwrap().clone()
}

async fn wait_for_runs(waypost: &Waypost, count: usize) {
    let is_ok = |run: &&Value| run["status"] == "ok";
    eventually("the runs", async || runs(waypost).await.iter().filter(is_ok).count() >= count).await;
}

#[tokio::test]
async fn a_job_falls_back_uses_a_tool_delivers_and_is_in_the_ledger() {
    let home = Home::new(&with_job("schedule: every 1s, tools: send_message, deliver: team")).await;
    let function = json!({"name": "send_message", "arguments": r#"{"to": "team", "text": "working"}"#});
    let calling = json!({"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": function}]});
    home.mock.script("a", [Reply::error(404, "gone")]);
    home.mock
        .script("b", [saying(&calling), Reply::Good, saying(&json!({"role": "assistant", "content": "[SILENT]"}))]);
    let waypost = home.serve().await;
    wait_for_runs(&waypost, 2).await;
    let delivered: Vec<_> = waypost.mock.seen("hook").iter().map(|seen| seen.json()["text"].take()).collect();
    assert_eq!(delivered, ["working", "from b"]);
    let first = runs(&waypost).await.pop().unwrap();
    assert!(first["provider"] == "b" && first["routes"][0].as_str().unwrap().contains("a:ma"), "{first}");
    let group = &waypost.get("/admin/usage?by=surface,key", &[]).await.json()["groups"][0];
    assert_eq!((&group["surface"], &group["key"]), (&json!("cron"), &json!("cron:j")));
}

#[tokio::test]
async fn runs_never_overlap_and_a_stop_is_recorded_and_frees_the_job() {
    let home = Home::new(&(with_job("schedule: every 1s") + "server: {drain_timeout: 100ms}")).await;
    home.mock.script("a", [Reply::Silence, Reply::Good]);
    let waypost = home.serve().await;
    eventually("the first run", async || waypost.mock.open_calls() == 1).await;
    assert_eq!(waypost.post("/admin/cron/j/run", "", &[]).await.status, 409);
    assert!(waypost.run(&["cron", "run", "j"]).await.stderr.contains("is running"));
    tokio::time::sleep(Duration::from_millis(2200)).await;
    assert_eq!(waypost.mock.calls(), ["a"]);

    let waypost = waypost.restart().await;
    wait_for_runs(&waypost, 1).await;
    assert_eq!(runs(&waypost).await.last().unwrap()["error"], "Waypost was stopped");
}

#[tokio::test]
async fn a_call_to_a_tool_that_the_job_lacks_is_not_its_answer() {
    let home = Home::new(&(with_job("schedule: every 1h") + "timezone: ''")).await;
    let call = json!({"id": "1", "type": "function", "function": {"name": "made_up", "arguments": "{}"}});
    home.mock.script("a", [saying(&json!({"role": "assistant", "tool_calls": [call]})), Reply::Good]);
    assert_eq!(home.run(&["cron", "run", "j"]).await.stdout, "from a\n");
    assert_eq!(home.mock.seen("a")[1].json()["messages"][2]["content"], "There is no tool of that name.");
}

#[tokio::test]
async fn runs_missed_while_the_server_was_down_are_caught_up_once() {
    let home = Home::new(CHAIN).await;
    for (name, schedule) in [("j", "every 1s"), ("once", "2s")] {
        assert_eq!(home.run(&["cron", "add", name, schedule, name]).await.code, 0);
    }
    tokio::time::sleep(Duration::from_secs(4)).await;
    assert_eq!(home.run(&["cron", "list", "--json"]).await.json()[0]["last_run"], Value::Null);
    let waypost = home.serve().await;
    wait_for_runs(&waypost, 2).await;
    let due = |run: &Value| run["due"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second();
    let times: Vec<_> = runs(&waypost).await.iter().rev().map(due).collect();
    assert!(times[1] - times[0] >= 3, "{times:?}");
    assert_eq!(waypost.run(&["cron", "runs", "once", "--json"]).await.json().as_array().unwrap().len(), 1);
    assert_eq!(waypost.run(&["cron", "list", "--json"]).await.json()[1]["state"], "done");
}

#[tokio::test]
async fn the_admin_routes_add_pause_run_resume_and_remove() {
    let waypost = Waypost::with(&format!("{CHAIN}cron: {{output_retention: 2}}")).await;
    let job = json!({"name": "j", "schedule": "every 3s", "prompt": "Report", "model": "c:mc"});
    assert_eq!(waypost.post("/admin/cron", &job, &[]).await.status, 201);
    assert_eq!(waypost.post("/admin/cron/j/pause", "", &[]).await.status, 204);
    assert_eq!(waypost.post("/admin/cron", &job, &[]).await.status, 409);
    tokio::time::sleep(Duration::from_secs(4)).await;
    assert!(waypost.mock.calls().is_empty());
    for _ in 0..2 {
        assert_eq!(waypost.run(&["cron", "run", "j"]).await.stdout, "from c\n");
    }
    assert_eq!(waypost.post("/admin/cron/j/run", "", &[]).await.status, 202);
    eventually("the oldest run gone", async || runs(&waypost).await.len() == 2).await;
    assert_eq!(waypost.post("/admin/cron/j/resume", "", &[]).await.status, 204);
    eventually("a scheduled run", async || waypost.mock.calls().len() > 3).await;
    let remove = async || Answer::to(waypost.request(Method::DELETE, "/admin/cron/j", &[])).await.status;
    eventually("the job gone", async || remove().await == 204).await;
    assert_eq!((remove().await, waypost.get("/admin/cron", &[]).await.json()), (404, json!({"jobs": []})));
    for bad in ["", "[]", "7", r#"{"name": "j"}"#] {
        assert_eq!(waypost.post("/admin/cron", bad, &[]).await.status, 400, "{bad}");
    }
}

#[tokio::test]
async fn a_callers_key_does_not_open_the_admin_routes() {
    let waypost = Waypost::with(&format!("{CHAIN}keys: {{k: {{key: k1, tools: ['*']}}}}")).await;
    assert_eq!(waypost.get("/admin/cron", &[("x-api-key", "k1")]).await.status, 403);
}

#[tokio::test]
async fn a_budget_holds_across_processes() {
    let job = with_job("schedule: every 1h, task: digest, budget: {usd: 0.5, per: total}");
    let config = job.replace("default_model: mc", "default_model: mc, cost: {input: 1000, output: 1}");
    let home = Home::new(&format!("{config}auxiliary: {{digest: {{provider: c, model: mc}}}}")).await;
    home.mock.script("c", [saying(&json!({"role": "assistant", "content": "dear"}))]);
    assert_eq!(home.run(&["cron", "run", "j", "--json"]).await.json()["cost_usd"], 1.0);
    let refused = home.run(&["cron", "run", "j"]).await;
    assert!(refused.code == 1 && refused.stderr.contains("budget"), "{}", refused.stderr);
    assert_eq!(home.mock.calls(), ["c"]);
}

#[tokio::test]
async fn a_time_out_is_delivered_and_a_failed_delivery_is_no_success() {
    let home = Home::new(&with_job("schedule: every 1h, timeout: 2s, deliver: [team]")).await;
    home.mock.script("a", [Reply::Silence, Reply::Good]);
    home.mock.script("hook", [Reply::Good, Reply::error(500, "down")]);
    for status in ["failed", "undelivered"] {
        let run = home.run(&["cron", "run", "j", "--json"]).await;
        assert_eq!((run.code, &run.json()["status"]), (1, &json!(status)));
    }
    assert!(home.mock.seen("hook")[0].json()["text"].as_str().unwrap().contains("j failed: it took more than 2s"));
}

#[cfg(feature = "external")]
#[tokio::test]
async fn a_skill_becomes_the_instructions() {
    let home = Home::new(&(with_job("schedule: every 1h, skills: ['p:how']") + "plugins: {enabled: [p]}")).await;
    let hello = r#"{"jsonrpc":"2.0","id":%s,"result":{"protocol":1,"skills":[{"name":"how","path":"how.md"}]}}"#;
    let id = r#"$(echo "$line" | sed 's/.*"id":\([0-9]*\).*/\1/')"#;
    home.write("plugins/p/run.sh", format!("read -r line; printf '{hello}\\n' {id}; cat > /dev/null"));
    home.write("plugins/p/plugin.yaml", "name: p\ncommand: [/bin/sh, run.sh]");
    home.write("plugins/p/how.md", "Be brief.");
    let run = home.run(&["cron", "run", "j"]).await;
    assert_eq!(run.code, 0, "{}", run.stderr);
    assert_eq!(home.mock.seen("a")[0].json()["messages"][0], json!({"role": "system", "content": "Be brief."}));
}

#[cfg(feature = "profiles")]
#[tokio::test]
async fn an_untrusted_install_has_no_jobs_and_no_destinations() {
    let home = Home::new("").await;
    home.write("team/config.yaml", with_job("schedule: every 1s"));
    assert_eq!(home.run(&["profile", "install", "./team"]).await.code, 0);
    let installed = home.read("profiles/team/config.yaml");
    assert!(!installed.contains("cron") && !installed.contains("destinations"), "{installed}");
}

#[tokio::test]
async fn a_bad_job_is_reported_with_a_hint() {
    for (fields, hint) in [
        ("schedule: daily", "`every 30m`"),
        ("schedule: every 1h, timezone: Mars/Olympus", "IANA"),
        ("schedule: every 1h, budget: {usd: -1, per: day}", "from 0"),
        ("schedule: every 1h, modle: m", "did you mean `model`"),
    ] {
        let run = Home::new(&with_job(fields)).await.run(&["check"]).await;
        assert!(run.code == 2 && run.stderr.contains(hint), "{}", run.stderr);
    }
    let lacking = Home::new(&with_job("schedule: every 1h, deliver: nowhere")).await.run(&["check"]).await;
    assert!(lacking.stderr.contains("under `destinations`"), "{}", lacking.stderr);
    let past = Home::new(CHAIN).await.run(&["cron", "add", "j", "2020-01-01T00:00", "Report"]).await;
    assert!(past.code == 2 && past.stderr.contains("no time in the future"), "{}", past.stderr);
}

#[tokio::test]
async fn a_job_that_could_never_run_is_not_added() {
    let home = Home::new(CHAIN).await;
    let add = async |flag, name| home.run(&["cron", "add", "j", "2h", "Report", flag, name]).await;
    for flag in ["--provider", "--task", "--skills"] {
        let run = add(flag, "misspelt").await;
        assert!(run.code == 2 && run.stderr.contains("misspelt"), "{}", run.stderr);
    }
    assert_eq!(add("--task", "summarization").await.code, 0);
}
