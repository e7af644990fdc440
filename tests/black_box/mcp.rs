//! MCP servers behind Waypost, and `/mcp` before it.

use std::sync::{Arc, Mutex};
use std::{process::Command, time::Duration};

use axum::{Router, extract::State, response::IntoResponse, routing::post};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use tokio::{net::TcpListener, time::Instant};

use crate::support::{Answer, Home, Reply, Waypost, eventually};

/// Over stdio. It leaves a child behind, and stays when its input closes.
const SCRIPT: &str = r#"
sleep 600 >/dev/null &
echo $$ $! >> "$1.pids"
tools='{"name":"env","inputSchema":{}},{"name":"grow","inputSchema":{}},{"name":"die","inputSchema":{}},{"name":"hang","inputSchema":{}}'
reply() { echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$1}"; }
echo 'a banner, which is not JSON'
while read -r line; do
  id=${line#*\"id\":}; id=${id%%,*}
  case $line in
    *'"initialize"'*) reply '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}';;
    *tools/list*) reply "{\"tools\":[$tools]}";;
    *'"env"'*) reply "{\"content\":[{\"type\":\"text\",\"text\":\"$GIVEN,$OPENAI_API_KEY\"}]}";;
    *'"grow"'*) tools="$tools"',{"name":"new","inputSchema":{}}'; reply '{"content":[]}'
      echo '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}';;
    *'"die"'*) exit 1;;
    *notifications/cancelled*) touch cancelled;;
  esac
done
wait
"#;

async fn scripted(servers: &[&str]) -> Home {
    let home = Home::new(&script_config(servers)).await.env("OPENAI_API_KEY", "sk-not-for-children");
    home.write("server.sh", SCRIPT);
    home
}

fn script_config(servers: &[&str]) -> String {
    let entry =
        |name| format!("  {name}: {{command: /bin/sh, args: [server.sh, {name}], env: {{GIVEN: 7}}, timeout: 2}}\n");
    format!("mcp_servers:\n{}", servers.iter().map(entry).collect::<String>())
}

async fn all_end(pids: &str) {
    let has_ended = |pid: &str| {
        let state = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        state.contains(") Z") || !Command::new("sh").args(["-c", "kill -0 $0", pid]).output().unwrap().status.success()
    };
    eventually("the server and its child end", async || pids.split_whitespace().all(has_ended)).await;
}

/// Over HTTP, with two pages of tools. It answers 405 to a GET, and records each method.
#[derive(Clone, Default)]
pub(crate) struct Docs(Arc<Mutex<Vec<String>>>);

impl Docs {
    pub(crate) async fn start() -> (Self, String) {
        let (docs, listener) = (Self::default(), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let refuse = async |State(docs): State<Self>| {
            docs.0.lock().unwrap().push("GET".into());
            StatusCode::METHOD_NOT_ALLOWED
        };
        let router = Router::new().route("/mcp", post(Self::answer).get(refuse)).with_state(docs.clone());
        tokio::spawn(async { axum::serve(listener, router).await });
        (docs, url)
    }

    async fn answer(State(docs): State<Self>, headers: HeaderMap, body: String) -> impl IntoResponse {
        let request: Value = serde_json::from_str(&body).unwrap();
        let (method, params) = (request["method"].as_str().unwrap(), &request["params"]);
        docs.0.lock().unwrap().push(method.to_owned());
        // The same schema, with its keys in another order after the first listing.
        let properties =
            if docs.count("tools/list") <= 2 { json!({"a": {}, "b": {}}) } else { json!({"b": {}, "a": {}}) };
        let tool = |name| json!({"name": name, "inputSchema": {"type": "object", "properties": properties}});
        let result = match method {
            "initialize" => json!({
                "protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "d", "version": "1"},
            }),
            "tools/list" if params["cursor"].is_null() => json!({"tools": [tool("get-item")], "nextCursor": "2"}),
            "tools/list" => json!({"tools": [tool("drop__all"), tool("search")]}),
            "tools/call" => {
                let token = headers.get("authorization").map(|token| token.to_str().unwrap());
                json!({"content": [{"type": "text", "text": params["name"]}], "structuredContent": {"token": token}})
            }
            _ => return StatusCode::ACCEPTED.into_response(),
        };
        let reply = json!({"jsonrpc": "2.0", "id": request["id"], "result": result}).to_string();
        ([("content-type", "application/json"), ("mcp-session-id", "one")], reply).into_response()
    }

    pub(crate) fn count(&self, method: &str) -> usize {
        self.0.lock().unwrap().iter().filter(|seen| *seen == method).count()
    }
}

async fn rpc(waypost: &Waypost, method: &str, params: Value, headers: &[(&str, &str)]) -> Answer {
    let usual = [("content-type", "application/json"), ("accept", "application/json, text/event-stream")];
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    waypost.post("/mcp", request, &[&usual, headers].concat()).await
}

async fn call(waypost: &Waypost, name: &str, headers: &[(&str, &str)]) -> Value {
    rpc(waypost, "tools/call", json!({"name": name}), headers).await.json()
}

async fn says(waypost: &Waypost, name: &str) -> String {
    call(waypost, name, &[]).await["result"]["content"][0]["text"].as_str().unwrap_or_default().to_owned()
}

async fn names(waypost: &Waypost, headers: &[(&str, &str)]) -> Vec<String> {
    let listed = rpc(waypost, "tools/list", json!({}), headers).await.json();
    listed["result"]["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn dead_and_silent_servers_cost_the_others_nothing() {
    let (docs, url) = Docs::start().await;
    let others = format!(
        "  docs: {{url: '{url}'}}\n  dead: {{url: '${{DEAD}}/mcp?key=hush'}}\n  silent: {{command: sleep, args: [600]}}"
    );
    let home = scripted(&["local"]).await;
    home.write("config.yaml", script_config(&["local"]) + &others);
    let (began, waypost) = (Instant::now(), home.serve().await);
    assert!(began.elapsed() < Duration::from_secs(25));
    assert_eq!((says(&waypost, "mcp__docs__search").await, names(&waypost, &[]).await.len()), ("search".into(), 7));
    assert_eq!((docs.count("GET"), docs.count("initialize"), docs.count("tools/list")), (1, 1, 2));
    waypost.printed("`dead`: it cannot be reached").await;
    assert!(!waypost.output().contains("hush"));
}

#[tokio::test]
async fn every_page_is_listed_and_a_refresh_keeps_the_bytes() {
    let (docs, url) = Docs::start().await;
    let waypost = Waypost::with(&format!("mcp_servers: {{docs: {{url: '{url}', keepalive_interval: 0.1}}}}")).await;
    assert_eq!(names(&waypost, &[]).await, ["mcp__docs__drop__all", "mcp__docs__get_item", "mcp__docs__search"]);
    eventually("two refreshes", async || docs.count("tools/list") > 6).await;
    let listed = rpc(&waypost, "tools/list", json!({}), &[]).await.body;
    assert_eq!(listed.matches(r#"{"a":{},"b":{}}"#).count(), 3, "{listed}");
}

#[tokio::test]
async fn any_replica_answers_in_either_handshake() {
    let config = format!("mcp_servers: {{docs: {{url: '{}'}}}}", Docs::start().await.1);
    let (a, b) = tokio::join!(Waypost::with(&config), Waypost::with(&config));
    for version in ["2025-06-18", "2025-11-25"] {
        let hello =
            json!({"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
        let opened = rpc(&a, "initialize", hello, &[]).await;
        assert_eq!(
            (&opened.json()["result"]["protocolVersion"], opened.header("mcp-session-id")),
            (&json!(version), "")
        );
        let called = call(&b, "mcp__docs__search", &[("mcp-protocol-version", version)]).await;
        assert_eq!(called["result"]["content"][0]["text"], "search");
    }
    let meta = json!({"_meta": {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {},
    }});
    let headers = [("mcp-protocol-version", "2026-07-28"), ("mcp-method", "server/discover")];
    let found = rpc(&a, "server/discover", meta, &headers).await.json();
    assert!(found["result"]["supportedVersions"].as_array().unwrap().contains(&json!("2026-07-28")), "{found}");
    assert_eq!(rpc(&b, "tools/list", json!({}), &[("mcp-session-id", "stale")]).await.status, 404);
    assert_eq!(b.get("/mcp", &[("accept", "text/event-stream")]).await.status, 405);
}

#[tokio::test]
async fn a_hidden_tool_is_neither_listed_nor_reached() {
    let (docs, url) = Docs::start().await;
    let waypost = Waypost::with(&format!(
        "server: {{admin_key: boss}}\nkeys: {{ci: {{key: ci-key, tools: ['mcp__my_docs__get*']}}}}\nmcp_servers:
  my-docs: {{url: '{url}', headers: {{Authorization: Bearer for-docs}}, tools: {{exclude: drop__all}}}}
  few: {{url: '{url}', tools: {{include: [search]}}}}"
    ))
    .await;
    let (boss, ci) = ([("authorization", "Bearer boss")], [("authorization", "Bearer ci-key")]);
    assert_eq!(names(&waypost, &boss).await, ["mcp__few__search", "mcp__my_docs__get_item", "mcp__my_docs__search"]);
    assert_eq!(names(&waypost, &ci).await, ["mcp__my_docs__get_item"]);
    for (name, key) in [("mcp__my_docs__drop__all", boss), ("mcp__few__get_item", boss), ("mcp__my_docs__search", ci)] {
        assert_eq!(call(&waypost, name, &key).await["error"]["code"], -32602);
    }
    assert_eq!((rpc(&waypost, "tools/list", json!({}), &[]).await.status, docs.count("tools/call")), (401, 0));
    let result = &call(&waypost, "mcp__my_docs__get_item", &ci).await["result"];
    assert_eq!(result["content"][0]["text"], "get-item");
    assert_eq!(result["structuredContent"]["token"], "Bearer for-docs");
}

#[tokio::test]
async fn the_size_limit_is_the_gateways() {
    let waypost = Waypost::with("server: {max_body_bytes: 5000000}").await;
    let headers = [("content-type", "application/json"), ("accept", "application/json, text/event-stream")];
    let ping = r#"{"jsonrpc": "2.0", "id": 1, "method": "ping"}"#;
    let padded = |size: usize| ping.to_owned() + &" ".repeat(size - ping.len());
    assert_eq!(waypost.post("/mcp", padded(5_000_000), &headers).await.json()["result"], json!({}));
    let over = waypost.post("/mcp", padded(5_000_001), &headers).await;
    assert!(over.status == 413 && over.message().contains("max_body_bytes"), "{over:?}");
}

#[tokio::test]
async fn a_program_is_followed_through_changes_hangs_and_crashes() {
    let waypost = scripted(&["s"]).await.serve().await;
    assert_eq!(says(&waypost, "mcp__s__env").await, "7,");
    says(&waypost, "mcp__s__grow").await;
    eventually("the new tool", async || names(&waypost, &[]).await.contains(&"mcp__s__new".into())).await;

    assert!(says(&waypost, "mcp__s__hang").await.contains("no answer in 2s"));
    eventually("the cancellation", async || waypost.path("cancelled").exists()).await;

    let first = waypost.read("s.pids");
    assert_eq!(call(&waypost, "mcp__s__die", &[]).await["result"]["isError"], true);
    eventually("its return", async || says(&waypost, "mcp__s__env").await == "7,").await;
    all_end(&first).await;
}

#[tokio::test]
async fn a_reload_touches_only_what_changed_and_no_child_outlives_a_kill() {
    let waypost = scripted(&["kept", "gone"]).await.serve().await;
    waypost.write("config.yaml", script_config(&["added", "kept"]));
    eventually("the reload", async || says(&waypost, "mcp__added__env").await == "7,").await;
    all_end(&waypost.read("gone.pids")).await;
    assert_eq!((says(&waypost, "mcp__kept__env").await, waypost.read("kept.pids").lines().count()), ("7,".into(), 1));
    waypost.signal("KILL").await;
    all_end(&(waypost.read("kept.pids") + &waypost.read("added.pids"))).await;
}

#[tokio::test]
async fn only_commands_that_need_tools_start_a_server() {
    let home = scripted(&["s"]).await;
    assert_eq!((home.run(&["check"]).await.code, home.path("s.pids").exists()), (0, false));
    assert_eq!(home.run(&["tools", "list", "--json"]).await.json().as_array().unwrap().len(), 4);
    assert_eq!(home.run(&["tools", "call", "mcp__s__env"]).await.stdout, "7,\n");
    all_end(&home.read("s.pids")).await;
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (docs, url) = Docs::start().await;
    let home = Home::new("mcp_servers: {moved: {url: '${MOCK}/a/mcp'}}").await;
    home.mock.script("a", [Reply::body(307, "text/plain", "").header("location", &url)]);
    let run = home.run(&["tools", "list"]).await;
    assert!(run.stderr.contains("HTTP 307") && docs.count("initialize") == 0, "{}", run.stderr);
}

#[tokio::test]
async fn mistakes_in_the_config_are_named() {
    for (entry, code, words) in [
        ("{enabled: false, url: '${UNSET}'}", 0, ""),
        ("{command: x, args: ~, env: {}, sampling: {enabled: true}, tools: {include: [], prompts: false}}", 0, ""),
        ("{url: 'http://localhost/sse', client_cert: me.pem}", 0, "is left out"),
        ("{command: x, timout: 3}", 0, "did you mean `timeout`"),
        ("{url: '${UNSET}'}", 2, "UNSET"),
        ("{url: 'hush'}", 2, "http://"),
        ("{args: [hush]}", 2, "needs a `command`"),
        ("{command: x, timeout: -1}", 2, "`timeout` must be seconds"),
        ("{command: x, tools: {exlude: [a]}}", 2, "did you mean `exclude`"),
    ] {
        let run = Home::new(&format!("mcp_servers:\n  s: {entry}")).await.run(&["check"]).await;
        let said = run.stdout + &run.stderr;
        assert!(run.code == code && said.contains(words) && !said.contains("hush"), "{entry}: {said}");
    }
}
