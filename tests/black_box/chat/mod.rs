//! People talk to the agent through a mock of Telegram's Bot API.

mod bot_api;

use serde_json::{Value, json};

use self::bot_api::{BotApi, TOKEN};
use crate::support::{CHAIN, Home, Reply, Waypost, eventually, roles};

const ADA: u64 = 7;
const BOB: u64 = 8;

/// A plugin with the tools `lamp` and `wipe`, a command, a skill, and a guard that wants `wipe` approved.
const KIT: &str = r#"
answer() { printf '{"id":%s,"result":%s}\n' "${id%%,*}" "$1"; }
while read -r line; do
  id=${line#*'"id":'}
  case $line in
    *'"cancel"'*) ;;
    *'"initialize"'*) answer '{"protocol":1,"tools":[{"name":"lamp"},{"name":"wipe"}],"hooks":["pre_tool_call"],'\
'"commands":[{"name":"dice"}],"skills":[{"name":"light","path":"light/SKILL.md","description":"Lights a room"}]}' ;;
    *'"hook.ask"'*'"wipe"'*) answer '[{"action":"approve","message":"It erases the disk."}]' ;;
    *'"tool.call"'*) echo ran >> "$WAYPOST_HOME/ran"; answer '"it ran"' ;;
    *'"command.run"'*) answer '"four"' ;;
    *) answer null ;;
  esac
done
"#;

async fn home(api: &BotApi, settings: &str, more: &str) -> Home {
    let telegram = format!("{{enabled: true, token: '${{BOT}}', url: '{}', {settings}}}", api.url);
    let config = format!("{CHAIN}routing: {{retries: 0}}\nplugins: {{enabled: [kit]}}\n");
    let home = Home::new(&format!("{config}platforms: {{telegram: {telegram}}}\n{more}")).await.env("BOT", TOKEN);
    home.write("plugins/kit/run.sh", KIT);
    home.write("plugins/kit/plugin.yaml", "command: [/bin/sh, run.sh]\n");
    home.write("plugins/kit/light/SKILL.md", "To light a room, call the lamp.");
    home.write("plugins/kit/light/notes.md", "Bulbs are in the drawer.");
    home.write("ran", "");
    home
}

fn completion(message: &Value) -> Reply {
    let choice = json!({"index": 0, "message": message, "finish_reason": "stop"});
    let usage = json!({"prompt_tokens": 7, "completion_tokens": 2});
    Reply::json(200, &json!({"id": "c", "created": 1, "model": "m", "choices": [choice], "usage": usage}))
}

fn says(text: &str) -> Reply {
    completion(&json!({"role": "assistant", "content": text}))
}

fn calls(tool: &str, arguments: Value) -> Reply {
    let call = json!({"id": "t", "type": "function", "function": {"name": tool, "arguments": arguments.to_string()}});
    completion(&json!({"role": "assistant", "content": null, "tool_calls": [call]}))
}

fn last_request(waypost: &Waypost) -> Value {
    waypost.mock.seen("a").last().unwrap().json()
}

fn last_message(waypost: &Waypost) -> String {
    last_request(waypost)["messages"].as_array().unwrap().last().unwrap()["content"].to_string()
}

fn code_in(text: &str) -> &str {
    let is_code = |word: &&str| word.len() == 8 && word.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit());
    text.split_whitespace().find(is_code).unwrap()
}

#[tokio::test]
async fn a_person_pairs_talks_uses_a_skill_and_a_tool_loses_the_provider_restarts_and_gets_a_report() {
    let api = BotApi::start().await;
    let settings = "tools: [lamp, 'kit:light', session_search], home_channel: {chat_id: 7}";
    let job = "cron: {jobs: {report: {schedule: '@yearly', prompt: Report, deliver: [telegram]}}}";
    let mut waypost = home(&api, settings, job).await.serve().await;

    let greeting = api.ask(ADA, "hello").await;
    let code = code_in(&greeting);
    let listed = waypost.run(&["pairing", "list"]).await.stdout;
    assert!(listed.contains(code) && listed.contains("Ada ") && !listed.contains('\u{1b}'), "{listed}");
    assert_eq!(waypost.run(&["pairing", "approve", "slack", code]).await.code, 1);
    assert_eq!(waypost.run(&["pairing", "approve", "telegram", code]).await.stdout, "Paired Ada (7) on telegram.\n");
    assert_eq!(waypost.run(&["pairing", "approve", "telegram", code]).await.code, 1);
    assert!(waypost.mock.calls().is_empty());

    waypost.mock.script("a", [says("**1 < 2** [x](tg://user?id=1)")]);
    assert_eq!(api.ask(ADA, "My parrot is Kiwi").await, "<b>1 &lt; 2</b> x (tg://user?id=1)");

    let script = [calls("skill_view", json!({"name": "kit:light"})), calls("lamp", json!({})), says("It is lit.")];
    waypost.mock.script("a", script);
    assert_eq!(api.ask(ADA, "It is dark").await, "It is lit.");
    let messages = last_request(&waypost)["messages"].to_string();
    assert!(messages.contains("kit:light: Lights a room") && messages.contains("call the lamp"), "{messages}");
    assert_eq!(waypost.read("ran"), "ran\n");

    waypost.mock.script("a", [Reply::error(503, "down"), Reply::Good]);
    assert_eq!(api.ask(ADA, "Still there?").await, "from b\n\n(Answered by the fallback <code>b:mb</code>.)");

    waypost.stop().await;
    api.redeliver();
    let mut waypost = waypost.start_again().await;
    assert_eq!(api.ask(ADA, "And now?").await, "from a");
    assert!(last_request(&waypost)["messages"][1]["content"] == "My parrot is Kiwi");

    assert_eq!(api.ask(ADA, "/new").await, "This is a new conversation.");
    waypost.mock.script("a", [calls("session_search", json!({"query": "parrots"})), Reply::Good]);
    api.ask(ADA, "What is my bird called?").await;
    assert_eq!(roles(&last_request(&waypost)), ["system", "user", "assistant", "tool"]);
    assert!(last_message(&waypost).contains("My parrot is Kiwi"));

    waypost.mock.script("a", [says("All is well.")]);
    assert_eq!(waypost.post("/admin/cron/report/run", "", &[]).await.status, 202);
    assert_eq!(api.next().await, "All is well.");

    assert_eq!(waypost.run(&["pairing", "revoke", "telegram", "7"]).await.code, 0);
    assert!(api.ask(ADA, "hello?").await.contains("pairing code"));
    assert!(!waypost.stop_and_read_files().await.contains(TOKEN) && !waypost.output().contains(TOKEN));
    assert!(waypost.run(&["usage", "--by", "key"]).await.stdout.contains("telegram:7"));
    assert_eq!(api.state.lock().unwrap().sent.len(), 9);
}

#[tokio::test]
async fn strangers_cost_nothing_and_get_few_codes() {
    let api = BotApi::start().await;
    let waypost = home(&api, "users: {7: }", "").await.serve().await;
    api.post(50, json!({"text": "@way_bot hi", "chat": {"id": -5, "type": "group"}}));
    for user in [100, 100, 100].into_iter().chain(101..120) {
        api.post(user, json!({"voice": {"file_id": "v"}}));
    }
    for _ in 0..10 {
        code_in(&api.next().await);
    }
    assert!(api.ask(ADA, "/whoami").await.contains("Your tools: none."));
    let state = api.state.lock().unwrap();
    let chats: Vec<_> = state.sent.iter().map(|message| message["chat_id"].as_u64().unwrap()).collect();
    assert_eq!(chats, (100..110).chain([ADA]).collect::<Vec<_>>());
    assert!(state.downloads == 0 && waypost.mock.calls().is_empty());
}

#[tokio::test]
async fn tools_commands_and_skills_need_a_grant() {
    let api = BotApi::start().await;
    let waypost = home(&api, "users: {7: {tools: [dice, 'kit:*']}, 8: }", "").await.serve().await;
    waypost.mock.script("a", [calls("lamp", json!({})), Reply::Good]);
    api.ask(BOB, "/etc/hosts is odd").await;
    assert!(last_request(&waypost)["tools"].is_null() && waypost.read("ran").is_empty());
    for command in ["/dice", "/kit:light"] {
        assert!(api.ask(BOB, command).await.starts_with("You have no command"));
    }
    assert!(api.ask(BOB, "/model c:mc").await.contains("no <code>models</code>"));

    assert_eq!(api.ask(ADA, "/dice@way_bot").await, "four");
    api.ask(ADA, "/kit_light the hall").await;
    assert!(last_message(&waypost).contains(r"call the lamp.\n\nthe hall"));
    for (file, is_read) in [("notes.md", true), ("../run.sh", false), ("/etc/passwd", false)] {
        waypost.mock.script("a", [calls("skill_view", json!({"name": "kit:light", "file_path": file})), Reply::Good]);
        api.ask(ADA, "more").await;
        assert_eq!(!last_message(&waypost).contains("error"), is_read, "{file}");
    }
}

#[tokio::test]
async fn a_group_is_answered_only_when_addressed_and_learns_nothing_private() {
    let api = BotApi::start().await;
    let waypost = home(&api, "tools: [session_search], users: {7: }", "").await.serve().await;
    api.ask(ADA, "My parrot is Kiwi").await;
    let in_group = |text: &str| {
        let chat = json!({"id": -5, "type": "supergroup"});
        api.post(ADA, json!({"text": text, "chat": chat, "is_topic_message": true, "message_thread_id": 3}));
    };
    waypost.mock.script("a", [calls("session_search", json!({"query": "parrot"})), Reply::Good]);
    ["just chatting", "/new@other_bot", "@way_bot name my bird"].into_iter().for_each(in_group);
    assert_eq!(api.next().await, "from a");
    assert_eq!(last_request(&waypost)["messages"][1]["content"], "name my bird");
    assert!(!last_request(&waypost).to_string().contains("Kiwi"));
    let sent = api.state.lock().unwrap().sent.clone();
    assert_eq!((sent.len(), &sent[1]["chat_id"], &sent[1]["message_thread_id"]), (2, &json!(-5), &json!(3)));
}

#[tokio::test]
async fn only_the_person_who_asked_can_approve_a_call() {
    let api = BotApi::start().await;
    let waypost = home(&api, "tools: [wipe], users: {7: , 8: }", "").await.serve().await;
    for (answer, reply, ran) in [("/deny", "from a", ""), ("/stop", "Stopped.", ""), ("/approve", "from a", "ran\n")] {
        waypost.mock.script("a", [calls("wipe", json!({"disk": "<sda>"})), Reply::Good]);
        let question = api.ask(ADA, "Clean up").await;
        assert!(question.contains("It erases the disk.") && question.contains("&lt;sda&gt;"), "{question}");
        assert!(api.ask(BOB, "/approve").await.starts_with("No tool call is waiting"));
        assert_eq!((api.ask(ADA, answer).await, waypost.read("ran")), (reply.to_owned(), ran.to_owned()));
    }
    assert_eq!(roles(&last_request(&waypost)).iter().filter(|role| **role == "tool").count(), 3);
    let unattended = waypost.post("/v1/tools/wipe", "{}", &[]).await;
    assert_eq!((unattended.status, unattended.message()), (403, "It erases the disk.".to_owned()));
}

#[tokio::test]
async fn images_voice_and_memory_reach_the_model() {
    let api = BotApi::start().await;
    let more =
        "memory: {memory_enabled: true}\nauxiliary: {transcription: {provider: b, model: ears}, memory: {provider: c}}";
    let waypost = home(&api, "tools: ['memory_*'], users: {7: }", more).await.serve().await;
    let sizes = json!([{"file_id": "big", "width": 900}, {"file_id": "small", "width": 90}]);
    api.post(ADA, json!({"caption": "Look", "photo": sizes}));
    api.next().await;
    assert!(last_message(&waypost).contains("data:image/jpeg;base64,Ymln"));

    waypost.mock.script("b", [Reply::json(200, &json!({"text": "Remember my tea"}))]);
    waypost.mock.script("c", [says("Ada drinks oolong tea")]);
    waypost.mock.script("a", [calls("memory_save", json!({"text": "tea"})), Reply::Good]);
    api.post(ADA, json!({"voice": {"file_id": "sound"}}));
    assert_eq!(api.next().await, "from a");
    assert!(String::from_utf8_lossy(&waypost.mock.seen("b")[0].body).contains("voice.ogg"));
    assert_eq!(last_request(&waypost)["messages"][3]["content"], "Remember my tea");

    api.ask(ADA, "Which tea?").await;
    assert!(last_message(&waypost).contains("oolong"));
    api.post(ADA, json!({"video": {"file_id": "film"}}));
    assert!(api.next().await.contains("only text, images and voice"));
}

#[tokio::test]
async fn a_budget_and_a_failure_are_told_and_a_long_answer_is_split() {
    let api = BotApi::start().await;
    let home = home(&api, "users: {7: , 8: {budget: {usd: 0, per: day}}}", "").await;
    let priced = "key-of-provider-a, models: {ma: {cost: {input: 1, output: 1}}}";
    home.write("config.yaml", home.read("config.yaml").replace("key-of-provider-a", priced));
    let waypost = home.serve().await;
    assert!(api.ask(BOB, "hi").await.contains("budget") && waypost.mock.calls().is_empty());

    waypost.mock.script("a", [Reply::error(400, "too odd"), says(&format!("```\n{}", "<😀>\n".repeat(1000)))]);
    waypost.mock.script("b", [Reply::error(400, "too odd")]);
    assert!(api.ask(ADA, "odd").await.starts_with("I could not answer"));
    let parts = [api.ask(ADA, "long").await, api.next().await];
    assert!(parts.iter().all(|part| part.starts_with("<pre>")) && parts.concat().matches('😀').count() == 1000);
    assert_eq!(roles(&last_request(&waypost)), ["system", "user"]);
}

#[tokio::test]
async fn a_model_with_no_price_has_a_daily_limit_in_tokens() {
    let api = BotApi::start().await;
    let waypost = home(&api, "users: {7: , 8: }", "").await.serve().await;
    let choice = json!({"index": 0, "message": {"role": "assistant", "content": "Long."}, "finish_reason": "stop"});
    let usage = json!({"prompt_tokens": 1_500_000, "completion_tokens": 500_000});
    waypost.mock.script("a", [Reply::json(200, &json!({"choices": [choice], "usage": usage})), says("Short.")]);
    assert_eq!(api.ask(ADA, "one").await, "Long.");
    // A report waits for the ledger to be written.
    waypost.get("/admin/usage", &[]).await;
    assert!(api.ask(ADA, "two").await.contains("limit for a model with no known price"));
    assert_eq!(api.ask(BOB, "one").await, "Short.");
}

#[tokio::test]
async fn a_budget_needs_the_ledger() {
    let api = BotApi::start().await;
    for (settings, code) in [("", 2), ("budget: unlimited", 0)] {
        assert_eq!(home(&api, settings, "ledger: {enabled: false}").await.run(&["check"]).await.code, code);
    }
}

#[tokio::test]
async fn one_replica_polls_and_the_next_reports_the_turn_that_was_cut_off() {
    let api = BotApi::start().await;
    let mut first = home(&api, "users: {7: }", "server: {drain_timeout: 1}").await.serve().await;
    api.ask(ADA, "one").await;
    let shared = first.path("");
    let second = home(&api, "", "").await.env("WAYPOST_HOME", shared.to_str().unwrap()).serve().await;
    first.mock.script("a", [Reply::Silence]);
    api.post(ADA, json!({"text": "two"}));
    eventually("the call", async || first.mock.calls().len() == 2).await;
    assert_eq!(api.state.lock().unwrap().most_open_polls, 1);
    first.stop().await;
    assert!(api.next().await.contains("send your message again"));
    assert_eq!(api.ask(ADA, "three").await, "from a");
    assert_eq!(roles(&last_request(&second)), ["system", "user", "assistant", "user"]);
}

#[tokio::test]
async fn bad_settings_are_explained_without_the_token() {
    let api = BotApi::start().await;
    for (settings, cause) in [("budget: {usd: 1}", "`per`"), ("users: {7: {tool: [a]}}", "`tools`")] {
        let check = home(&api, settings, "").await.run(&["check"]).await;
        assert!(check.code == 2 && check.stderr.contains(cause), "{}", check.stderr);
    }
    let check = home(&api, "tools: [a], budget: unlimited, users: {7: {rpm: 5}}", "").await.run(&["check"]).await;
    assert!(check.code == 0 && !check.stderr.contains("platforms"), "{}", check.stderr);
    let waypost = home(&api, "", "").await.env("BOT", "2:another-secret-token").serve().await;
    waypost.printed("check `platforms.telegram.token`").await;
    assert!(!waypost.output().contains("another-secret-token"));
}
