//! Tool calls and results in Messages.

use super::MessagesApi;
use crate::client_api::tool_use::{ArgumentsForm, CallAt, FailedCall, ResultAt, TextAt, ToolUse};
use crate::client_api::tool_use::{content_texts, extended, result_texts};
use crate::wire::json::{Edits, Json, Out, object};

impl ToolUse for MessagesApi {
    fn turns<'a>(&self, root: Json<'a>) -> Vec<Json<'a>> {
        root.get("messages").items().collect()
    }

    fn answers<'a>(&self, reply: Json<'a>) -> Vec<Json<'a>> {
        vec![reply]
    }

    fn texts<'a>(&self, message: Json<'a>) -> Vec<TextAt<'a>> {
        content_texts(message.get("content"))
    }

    fn calls<'a>(&self, message: Json<'a>) -> Vec<CallAt<'a>> {
        let has_ended = matches!(message.get("stop_reason").tag(), "tool_use" | "end_turn");
        let read = |holder: Json<'a>| CallAt {
            id: holder.get("id"),
            name: holder.get("name").str().unwrap_or_default(),
            holder,
            field: "input",
            form: if has_ended || !holder.get("input").is_empty() {
                ArgumentsForm::Plain
            } else {
                ArgumentsForm::CutOff
            },
        };
        blocks(message, "tool_use").map(read).collect()
    }

    fn results<'a>(&self, message: Json<'a>) -> Vec<ResultAt<'a>> {
        let read = |block: Json<'a>| ResultAt {
            call: block.get("tool_use_id").str().unwrap_or_default(),
            texts: result_texts(block.get("content")),
            is_error: block.get("is_error").bool() == Some(true),
        };
        blocks(message, "tool_result").map(read).collect()
    }

    fn has_call(&self, _: &str, event: Json<'_>) -> bool {
        event.get("content_block").get("type").is("tool_use") || blocks(event.get("message"), "tool_use").count() > 0
    }

    fn add_failed_calls<'a>(&self, root: Json<'a>, answer: Json<'a>, calls: &[FailedCall<'a>], edits: &mut Edits<'a>) {
        let result = |(call, error): &FailedCall<'a>| {
            object! { "type": "tool_result", "tool_use_id": call.id, "content": *error, "is_error": true }
        };
        let round = [
            object! { "role": "assistant", "content": answer.get("content") },
            object! { "role": "user", "content": calls.iter().map(result).collect::<Out<'_>>() },
        ];
        edits.replace(root.get("messages"), extended(root.get("messages"), round));
    }
}

fn blocks<'a>(message: Json<'a>, kind: &'static str) -> impl Iterator<Item = Json<'a>> {
    message.get("content").items().filter(move |block| block.get("type").is(kind))
}
