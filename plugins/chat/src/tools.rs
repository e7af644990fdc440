//! `session_search` and `skill_view`.

use std::path::{Component, Path};
use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::fs;
use waypost_registry::{Host, Note, Origin, Tool, ToolOutput, ToolProvider};
use waypost_support::{documents::read, search};

use crate::conversation::{self, Conversation, text_of};
use crate::error::Error;

pub(crate) const SKILL_VIEW: &str = "skill_view";
const SESSION_SEARCH: &str = "session_search";
const MAX_FILE_BYTES: u64 = 256 << 10;
const MAX_PASSAGE_CHARS: usize = 1500;

pub(crate) struct Tools {
    pub(crate) host: OnceLock<Arc<dyn Host>>,
    tools: [Arc<Tool>; 2],
}

impl Default for Tools {
    fn default() -> Self {
        let tool = |name: &str, description: &str, required: &str, properties: Value| {
            let parameters = json!({"type": "object", "properties": properties, "required": [required]});
            Arc::new(Tool { name: name.to_owned(), description: description.to_owned(), parameters })
        };
        let (text, limit) = (json!({"type": "string"}), json!({"type": "integer", "minimum": 1, "maximum": 20}));
        let search = "Finds passages of this person's conversations by their words. An empty query gives the latest.";
        let view = "Reads a skill's instructions, or with `file_path`, a file in the skill's folder.";
        let tools = [
            tool(SESSION_SEARCH, search, "query", json!({"query": text, "limit": limit})),
            tool(SKILL_VIEW, view, "name", json!({"name": text, "file_path": text})),
        ];
        Self { host: OnceLock::new(), tools }
    }
}

impl ToolProvider for Tools {
    fn tools(&self) -> Vec<Arc<Tool>> {
        self.tools.to_vec()
    }

    fn call<'a>(&'a self, tool: &'a Tool, arguments: Value, origin: &'a Origin) -> BoxFuture<'a, ToolOutput> {
        Box::pin(async move {
            let outcome = match self.host.get() {
                None => Err(Error::Invalid("Waypost is still starting; try again".to_owned())),
                Some(host) if tool.name == SKILL_VIEW => view_skill(&**host, &arguments, origin).await,
                Some(host) => search_sessions(&**host, &arguments, origin).await,
            };
            outcome
                .map_or_else(|why| ToolOutput::error(json!({"error": why.to_string()}).to_string()), ToolOutput::text)
        })
    }
}

async fn search_sessions(host: &dyn Host, arguments: &Value, origin: &Origin) -> Result<String, Error> {
    let query = arguments["query"].as_str().ok_or_else(|| Error::Invalid("`query` must be a text".to_owned()))?;
    let (query, limit) = (query.to_owned(), arguments["limit"].as_u64().unwrap_or(5).clamp(1, 20) as usize);
    let documents = host.database().ok_or(Error::NoDatabase)?.documents(&conversation::collection(origin)).await?;
    let session = origin.session.clone();
    let search = move || {
        let mut all = documents.iter().map(read).collect::<Result<Vec<Conversation>, _>>()?;
        // A group reads the answer, so from there only the conversations in that same place are searched.
        let current = all.iter().find(|it| Some(&*it.id) == session.as_deref());
        if let Some(key) = current.filter(|it| !it.is_private).map(|it| it.key.clone()) {
            all.retain(|it| it.key == key);
        }
        all.sort_by_key(|it| std::cmp::Reverse(it.updated));
        let found = search::best(all.iter().flat_map(passages).collect(), &query, limit);
        let results: Vec<_> = found.iter().map(|it| json!({"conversation": it.id, "text": it.text})).collect();
        Ok(json!({"results": results}).to_string())
    };
    tokio::task::spawn_blocking(search).await.map_err(|_| Error::Invalid("the search was cut off".to_owned()))?
}

/// What was said in each turn, latest first, in pieces that are short enough to return.
fn passages(conversation: &Conversation) -> Vec<Note> {
    let id = format!("{}, last active {:.0}", conversation.id, conversation.updated);
    let mut passages = Vec::new();
    for turn in conversation.messages.chunk_by(|_, next| next["role"] != "user").rev() {
        let said = turn.iter().filter(|it| it["role"] != "tool" && !text_of(it).is_empty());
        let lines = said.map(|it| format!("{}: {}\n", it["role"].as_str().unwrap_or_default(), text_of(it)));
        let text: Vec<_> = lines.collect::<String>().chars().collect();
        passages.extend(text.chunks(MAX_PASSAGE_CHARS).map(|it| Note { id: id.clone(), text: it.iter().collect() }));
    }
    passages
}

async fn view_skill(host: &dyn Host, arguments: &Value, origin: &Origin) -> Result<String, Error> {
    let (name, registries) = (arguments["name"].as_str().unwrap_or_default(), host.registries());
    let skill = registries.skills.get(name).filter(|_| origin.caller.may_use(name));
    let skill = skill.ok_or_else(|| Error::Invalid(format!("this caller has no skill `{name:.64}`")))?;
    let Some(file) = arguments["file_path"].as_str().filter(|file| !file.is_empty()) else {
        return Ok(skill.instructions(origin).await?);
    };
    let text = async { read_inside(skill.folder()?, file).await }.await;
    text.ok_or_else(|| Error::Invalid("`file_path` must be a text file of up to 256 KiB in the skill's folder".into()))
}

/// Links are resolved first, so that none leads out of the folder or to a hidden file such as `.env`.
async fn read_inside(folder: &Path, file: &str) -> Option<String> {
    let folder = fs::canonicalize(folder).await.ok()?;
    let path = fs::canonicalize(folder.join(file)).await.ok()?;
    let is_hidden = |part: Component<'_>| part.as_os_str().as_encoded_bytes().starts_with(b".");
    let is_small_file = fs::metadata(&path).await.is_ok_and(|it| it.is_file() && it.len() <= MAX_FILE_BYTES);
    if !is_small_file || path.strip_prefix(&folder).ok()?.components().any(is_hidden) {
        return None;
    }
    fs::read_to_string(path).await.ok()
}
