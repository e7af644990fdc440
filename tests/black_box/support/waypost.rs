//! Runs the binary under test in a temporary home, with an environment in which only the mock can be reached.

use std::sync::{Arc, LazyLock, Mutex};
use std::{fs, path::PathBuf, process::Stdio, time::Duration};

use http::HeaderMap;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::{Child, Command};

use super::{Mock, chat, dead_url, eventually};

/// It keeps no idle connections, so that tests on different Tokio runtimes can share it.
static CLIENT: LazyLock<Client> = LazyLock::new(|| {
    let client = Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0);
    client.timeout(Duration::from_secs(60)).build().unwrap()
});

pub(crate) struct Home {
    pub(crate) mock: Mock,
    dir: TempDir,
    variables: Vec<(String, String)>,
}

pub(crate) struct Run {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Run {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {}{}", self.stdout, self.stderr))
    }
}

impl Home {
    /// An empty `config` means no file at all.
    pub(crate) async fn new(config: &str) -> Self {
        let home = Self { mock: Mock::start().await, dir: tempfile::tempdir().unwrap(), variables: Vec::new() };
        if !config.is_empty() {
            home.write("config.yaml", config);
        }
        home
    }

    /// `${MOCK}` and `${DEAD}` expand here as they do in the config.
    pub(crate) fn env(mut self, name: &str, value: &str) -> Self {
        self.variables
            .push((name.to_owned(), value.replace("${MOCK}", &self.mock.url()).replace("${DEAD}", &dead_url())));
        self
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) async fn run(&self, args: &[&str]) -> Run {
        let output = tokio::time::timeout(Duration::from_secs(60), self.command(args).output()).await.unwrap().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    pub(crate) async fn serve(self) -> Waypost {
        self.start(&["serve", "--listen", "127.0.0.1:0"]).await
    }

    pub(crate) async fn start(self, args: &[&str]) -> Waypost {
        let mut child = self.command(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let output = Arc::<Mutex<String>>::default();
        collect(child.stdout.take().unwrap(), output.clone());
        collect(child.stderr.take().unwrap(), output.clone());
        let mut waypost = Waypost { home: self, url: String::new(), child, output };
        let is_greeting = |line: &&str| line.starts_with("Waypost ");
        eventually("the greeting", async || {
            assert!(waypost.child.try_wait().unwrap().is_none(), "it exited: {}", waypost.output());
            waypost.output().lines().any(|line| is_greeting(&line))
        })
        .await;
        let output = waypost.output();
        let url = output.lines().find(is_greeting).unwrap().rsplit(' ').next().unwrap();
        waypost.url = url.trim_end_matches("/v1").to_owned();
        waypost
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_waypost"));
        command.args(args).env_clear().current_dir(self.dir.path()).stdin(Stdio::null()).kill_on_drop(true);
        command
            .env("WAYPOST_HOME", self.dir.path())
            .env("MOCK", self.mock.url())
            .env("WAYPOST_LOG_FORMAT", "text")
            .env("WAYPOST__SERVER__DRAIN_DELAY", "0")
            .env("AWS_EC2_METADATA_DISABLED", "true");
        for name in ["DEAD", "OLLAMA_HOST", "LM_BASE_URL", "HTTPS_PROXY"] {
            command.env(name, dead_url());
        }
        command.envs(self.variables.iter().cloned());
        command
    }
}

fn collect(pipe: impl AsyncRead + Send + Unpin + 'static, output: Arc<Mutex<String>>) {
    tokio::spawn(async move {
        let mut lines = BufReader::new(pipe).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            output.lock().unwrap().extend([&line, "\n"]);
        }
    });
}

pub(crate) struct Waypost {
    pub(crate) url: String,
    pub(crate) child: Child,
    home: Home,
    output: Arc<Mutex<String>>,
}

impl std::ops::Deref for Waypost {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.home
    }
}

impl Waypost {
    pub(crate) async fn with(config: &str) -> Self {
        Home::new(config).await.serve().await
    }

    pub(crate) fn request(&self, method: Method, path: &str, headers: &[(&str, &str)]) -> RequestBuilder {
        let request = CLIENT.request(method, format!("{}{path}", self.url));
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value))
    }

    pub(crate) fn chat_request(&self, body: impl ToString, headers: &[(&str, &str)]) -> RequestBuilder {
        self.request(Method::POST, "/v1/chat/completions", headers).body(body.to_string())
    }

    /// Returns when the headers arrive, and leaves the body unread.
    pub(crate) async fn open_stream(&self, body: impl ToString, headers: &[(&str, &str)]) -> reqwest::Response {
        self.chat_request(body, headers).send().await.unwrap()
    }

    pub(crate) async fn get(&self, path: &str, headers: &[(&str, &str)]) -> Answer {
        Answer::to(self.request(Method::GET, path, headers)).await
    }

    pub(crate) async fn post(&self, path: &str, body: impl ToString, headers: &[(&str, &str)]) -> Answer {
        Answer::to(self.request(Method::POST, path, headers).body(body.to_string())).await
    }

    pub(crate) async fn send(&self, body: impl ToString, headers: &[(&str, &str)]) -> Answer {
        self.post("/v1/chat/completions", body, headers).await
    }

    pub(crate) async fn chat(&self, model: &str, stream: bool) -> Answer {
        self.send(chat(model, stream), &[]).await
    }

    /// Standard output and the log together.
    pub(crate) fn output(&self) -> String {
        self.output.lock().unwrap().clone()
    }

    pub(crate) async fn printed(&self, text: &str) {
        eventually(text, async || self.output().contains(text)).await;
    }

    pub(crate) async fn stop(&mut self) {
        self.signal("TERM").await;
        let status = self.child.wait().await.unwrap();
        assert!(status.success(), "{status}: {}", self.output());
    }

    /// Everything in the home's files, the database included.
    pub(crate) async fn stop_and_read_files(&mut self) -> String {
        self.stop().await;
        let files =
            std::fs::read_dir(self.path("")).unwrap().filter_map(|file| std::fs::read(file.unwrap().path()).ok());
        files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect()
    }

    pub(crate) async fn restart(mut self) -> Self {
        self.stop().await;
        self.start_again().await
    }

    /// Starts another on the same home, after this one has stopped.
    pub(crate) async fn start_again(self) -> Self {
        self.home.serve().await
    }

    /// Kills it, and starts another on the same home.
    pub(crate) async fn crash(mut self) -> Self {
        self.child.kill().await.unwrap();
        self.home.serve().await
    }

    pub(crate) async fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id().unwrap());
        assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
    }
}

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
}

impl Answer {
    pub(crate) async fn to(request: RequestBuilder) -> Self {
        Self::read(request.send().await.unwrap()).await
    }

    pub(crate) async fn read(response: reqwest::Response) -> Self {
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Self { status, headers, body: String::from_utf8(response.bytes().await.unwrap().into()).unwrap() }
    }

    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    pub(crate) fn events(&self) -> Vec<Value> {
        let data =
            self.body.lines().filter_map(|line| line.strip_prefix("data:")).filter(|data| data.trim() != "[DONE]");
        data.map(|data| serde_json::from_str(data).unwrap()).collect()
    }

    /// The text of a chat answer, streamed or not, however it ended.
    pub(crate) fn text(&self) -> String {
        if self.header("content-type") != "text/event-stream" {
            return self.json()["choices"][0]["message"]["content"].as_str().unwrap_or_default().to_owned();
        }
        self.events().iter().filter_map(|event| event["choices"][0]["delta"]["content"].as_str()).collect()
    }

    pub(crate) fn message(&self) -> String {
        self.json()["error"]["message"].as_str().unwrap_or_else(|| panic!("not an error: {self:?}")).to_owned()
    }

    /// Asserts that the answer succeeded, and returns `provider model source attempts` from its headers.
    #[track_caller]
    pub(crate) fn route(&self) -> String {
        assert_eq!(self.status, 200, "{self:?}");
        assert!(!self.body.contains("\"error\""), "{self:?}");
        ["provider", "model", "source", "attempts"].map(|name| self.header(&format!("x-waypost-{name}"))).join(" ")
    }
}
