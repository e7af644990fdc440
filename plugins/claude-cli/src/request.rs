//! Converts a Messages request to the single user message that the CLI accepts.

use serde::Deserialize;
use serde_json::{Value, json};
use waypost_providers::{Failure, ids::stable_hash};

#[derive(Deserialize)]
pub(crate) struct Request {
    pub(crate) model: String,
    #[serde(default)]
    system: Value,
    messages: Vec<Value>,
    #[serde(default)]
    tools: Value,
    #[serde(default)]
    output_config: Value,
    #[serde(default)]
    output_format: Value,
}

impl Request {
    pub(crate) fn read(body: &[u8]) -> Result<Self, Failure> {
        let refuse = |what: &str| Failure::unsupported(format!("the Claude Code CLI cannot {what}"));
        let request: Self = serde_json::from_slice(body).map_err(|_| refuse("take anything but a chat"))?;
        if !request.tools[0].is_null() {
            return Err(refuse("call a request's tools; leave them out, or list its own in claude_cli.tools"));
        }
        if !(request.output_config["format"].is_null() && request.output_format.is_null()) {
            return Err(refuse("hold its answer to a schema; leave that out"));
        }
        if request.split().1.is_empty() {
            return Err(refuse("continue an answer; end with a user's message"));
        }
        Ok(request)
    }

    pub(crate) fn system(&self) -> String {
        text_of(&self.system)
    }

    pub(crate) fn effort(&self) -> Option<&str> {
        self.output_config["effort"].as_str()
    }

    /// Whether the request continues the answer with this fingerprint. One that sends no history is assumed to.
    pub(crate) fn follows(&self, answer: u64) -> bool {
        self.split().0.last().is_none_or(|last| fingerprint(&text_of(&last["content"])) == answer)
    }

    /// The line for stdin. The CLI accepts no assistant messages, so history that is new to it goes as a transcript.
    pub(crate) fn line(&self, is_resumed: bool) -> String {
        let ((history, new), mut content) = (self.split(), Vec::new());
        if !is_resumed && !history.is_empty() {
            content.push(text("The conversation so far:"));
            for message in history {
                content.push(text(&format!("[{}]", message["role"].as_str().unwrap_or_default())));
                content.extend(parts(&message["content"]));
            }
            content.push(text("[user]"));
        }
        content.extend(new.iter().flat_map(|message| parts(&message["content"])));
        format!("{}\n", json!({"type": "user", "message": {"role": "user", "content": content}}))
    }

    /// The messages up to the last answer, and those after it.
    fn split(&self) -> (&[Value], &[Value]) {
        let last_answer = self.messages.iter().rposition(|message| message["role"] == "assistant");
        self.messages.split_at(last_answer.map_or(0, |at| at + 1))
    }
}

/// Hashes an answer without its white space, because clients trim and join the text that they send back.
pub(crate) fn fingerprint(answer: &str) -> u64 {
    stable_hash(&[&answer.split_whitespace().collect::<String>()])
}

fn text_of(content: &Value) -> String {
    let blocks = content.as_array().into_iter().flatten().map(|block| &block["text"]);
    [content].into_iter().chain(blocks).filter_map(Value::as_str).collect::<Vec<_>>().join("\n\n")
}

fn parts(content: &Value) -> Vec<Value> {
    let part = |block: &Value| match block["type"].as_str().unwrap_or_default() {
        "text" => parts(&block["text"]),
        "image" | "document" => vec![json!({"type": block["type"], "source": block["source"]})],
        "tool_use" => vec![text(&format!("[called {} with {}]", block["name"], block["input"]))],
        "tool_result" => [text("[the tool's result]")].into_iter().chain(parts(&block["content"])).collect(),
        "thinking" | "redacted_thinking" => Vec::new(),
        _ => vec![text(&block.to_string())],
    };
    match content {
        Value::String(words) if !words.trim().is_empty() => vec![text(words)],
        Value::Array(blocks) => blocks.iter().flat_map(part).collect(),
        _ => Vec::new(),
    }
}

/// The CLI reads a leading slash as a command even with commands disabled, so a zero-width space goes before it.
fn text(words: &str) -> Value {
    let guard = if words.trim_start().starts_with('/') { "\u{200b}" } else { "" };
    json!({"type": "text", "text": format!("{guard}{words}")})
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(messages: Value) -> Result<Request, Failure> {
        Request::read(json!({"model": "m", "messages": messages}).to_string().as_bytes())
    }

    #[test]
    fn a_history_is_told_only_to_a_cli_that_has_not_seen_it() {
        let call = json!([{"type": "text", "text": "Let me see."}, {"type": "tool_use", "name": "ls", "input": {}}]);
        let result = json!([{"type": "tool_result", "content": "/etc"}]);
        let turns = [("user", json!("Look")), ("assistant", call), ("user", result)];
        let request = read(turns.iter().map(|(role, it)| json!({"role": role, "content": it})).collect()).unwrap();
        let sent =
            |resumed| text_of(&serde_json::from_str::<Value>(&request.line(resumed)).unwrap()["message"]["content"]);
        assert_eq!(sent(true), "[the tool's result]\n\n\u{200b}/etc");
        assert!(sent(false).contains("Look\n\n[assistant]\n\nLet me see.\n\n[called \"ls\" with {}]\n\n[user]"));
        assert!(request.follows(fingerprint(" Let me\nsee.")) && !request.follows(fingerprint("Other")));
    }

    #[test]
    fn there_must_be_something_to_answer() {
        assert!(read(json!([])).is_err() && read(json!([{"role": "assistant", "content": "So"}])).is_err());
    }
}
