//! The memory tools, and the scheduled jobs that use memory.

use serde_json::{Value, json};

use crate::support::{CHAIN, Home, Reply, Seen, Waypost, eventually};

/// Sends the `memory` side task, which writes the notes, to provider `c`.
const MEMORY_TASK: &str = "auxiliary: {memory: {provider: c, model: mc}}\n";

fn saying(text: &str) -> Reply {
    let choice = json!({"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"});
    Reply::json(200, &json!({"choices": [choice]}))
}

fn message(seen: &Seen, at: usize) -> String {
    seen.json()["messages"][at]["content"].as_str().unwrap().to_owned()
}

fn agent(fields: &str) -> String {
    format!("{CHAIN}{MEMORY_TASK}cron: {{jobs: {{scout: {{prompt: Check the vault, {fields}}}}}}}\n")
}

async fn tool(waypost: &Waypost, key: &str, name: &str, arguments: Value) -> Value {
    let answer = waypost.post(&format!("/v1/tools/memory_{name}"), arguments, &[("x-api-key", key)]).await;
    serde_json::from_str(answer.json()["result"].as_str().unwrap()).unwrap()
}

#[tokio::test]
async fn notes_are_written_by_the_memory_task_found_by_word_and_kept_apart_by_caller() {
    let keys = "keys: {ada: {key: k1, tools: ['memory_*']}, bob: {key: k2, tools: ['memory_*']}}\n";
    let rest = "memory: {provider: builtin}\nserver: {admin_key: admin}";
    let waypost = Waypost::with(&format!("{CHAIN}{MEMORY_TASK}{keys}{rest}")).await;
    waypost.mock.script("c", [saying("- Ada drinks oolong\n- The launch moved to Friday")]);
    for _ in 0..2 {
        tool(&waypost, "k1", "save", json!({"text": "Some chatter"})).await;
    }
    assert_eq!(message(&waypost.mock.seen("c")[0], 1), "Some chatter");

    let search = async |key, query| tool(&waypost, key, "search", json!({"query": query})).await["notes"].take();
    let found = search("k1", "When are launches?").await;
    assert_eq!(found, json!([{"id": found[0]["id"], "text": "The launch moved to Friday"}]));
    assert_eq!(search("k1", "").await.as_array().unwrap().len(), 2);
    for other in ["k2", "admin"] {
        assert_eq!(search(other, "").await, json!([]));
        assert!(tool(&waypost, other, "forget", json!({"id": found[0]["id"]})).await["error"].is_string());
    }
    assert_eq!(tool(&waypost, "k1", "forget", json!({"id": found[0]["id"]})).await["forgotten"], true);
    assert_eq!(search("k1", "launch").await, json!([]));

    let groups =
        async || waypost.get("/admin/usage?by=key,task", &[("x-api-key", "admin")]).await.json()["groups"].take();
    eventually("the ledger", async || groups().await[0]["requests"] == 2).await;
    assert_eq!((&groups().await[0]["key"], &groups().await[0]["task"]), (&json!("ada"), &json!("memory")));
}

#[tokio::test]
async fn the_tools_are_off_until_asked_for_and_a_failed_save_says_so() {
    let home = Home::new(CHAIN).await;
    assert!(!home.run(&["tools", "list"]).await.stdout.contains("memory_"));
    home.write("config.yaml", format!("{CHAIN}memory: {{provider: honcho}}"));
    assert!(home.run(&["check"]).await.stderr.contains("no memory provider `honcho`"));

    home.write(
        "config.yaml",
        format!("{CHAIN}{MEMORY_TASK}memory: {{memory_enabled: true, provider: '', nudge_interval: 10}}"),
    );
    home.mock.script("c", [Reply::error(404, "gone")]);
    for (arguments, cause) in [(r#"{"text": "Tea"}"#, "nothing was kept"), (r#"{"text": 7}"#, "`text` must be")] {
        let run = home.run(&["tools", "call", "memory_save", arguments]).await;
        assert!(run.code == 1 && (run.stdout + &run.stderr).contains(cause), "{arguments}");
    }
}

#[tokio::test]
async fn a_persistent_job_recalls_after_a_restart_and_a_change_of_provider() {
    let config = agent("schedule: every 1s, identity: agents/scout.md, memory: true") + "server: {drain_timeout: 0}";
    let home = Home::new(&config).await;
    home.write("agents/scout.md", "\u{feff}You are Scout.\r\nBe brief.\r\n");
    home.mock.script("a", [saying("I set the code."), Reply::Silence]);
    home.mock.script("c", [saying("The vault code is 4711"), saying("NONE")]);
    let waypost = home.serve().await;
    eventually("a second cycle", async || waypost.mock.seen("a").len() == 2).await;
    assert!(!message(&waypost.mock.seen("a")[0], 1).contains("4711"));
    assert_eq!(message(&waypost.mock.seen("c")[0], 1), "I set the code.");

    waypost.write("config.yaml", config.replace("provider: a, default: ma", "provider: b, default: mb"));
    let waypost = waypost.restart().await;
    eventually("a cycle on the other provider", async || !waypost.mock.seen("b").is_empty()).await;
    let asked = &waypost.mock.seen("b")[0];
    assert_eq!(message(asked, 0), "You are Scout.\nBe brief.");
    let prompt = message(asked, 1);
    for part in ["your cycle 3,", "<memory>\n- The vault code is 4711\n</memory>", ": I set the code.\n</journal>"] {
        assert!(prompt.contains(part) && prompt.ends_with("Check the vault"), "{prompt}");
    }
}

#[tokio::test]
async fn a_cycle_that_cannot_remember_fails_and_keeps_its_answer_and_the_journal_is_bounded() {
    let home = Home::new(&agent("schedule: every 1h, memory: true")).await;
    home.mock.script("c", [Reply::error(404, "gone"), saying("NONE")]);
    let run = home.run(&["cron", "run", "scout", "--json"]).await.json();
    assert_eq!((&run["status"], &run["output"], &run["cycle"]), (&json!("failed"), &json!("from a"), &json!(1)));
    for _ in 0..6 {
        assert_eq!(home.run(&["cron", "run", "scout"]).await.code, 0);
    }
    let prompt = message(&home.mock.seen("a")[6], 0);
    assert!(prompt.contains("<journal>\nCycle 2,") && prompt.contains("Cycle 6,"), "{prompt}");
}

#[tokio::test]
async fn an_identity_must_be_there_and_an_added_job_cannot_name_any_file() {
    let home = Home::new(&agent("schedule: every 1h, identity: gone.md")).await;
    assert!(home.run(&["cron", "run", "scout"]).await.stderr.contains("gone.md is not a file"));
    assert!(home.mock.calls().is_empty());
    home.write("me.md", "You are Ada.");
    let add = async |file| home.run(&["cron", "add", "j", "every 1h", "Hi", "--memory", "--identity", file]).await.code;
    let absolute = home.path("me.md").display().to_string();
    for file in [".env", "../me.md", "~/me.md", &absolute] {
        assert_eq!(add(file).await, 2, "{file}");
    }
    assert_eq!(add("me.md").await, 0);
    assert_eq!(home.run(&["cron", "run", "j"]).await.stdout, "from a\n");
}
