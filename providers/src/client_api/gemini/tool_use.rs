//! Function calls and responses in Gemini's dialect.

use super::GeminiApi;
use super::fields::{contents, get, is_thought, parts};
use crate::client_api::tool_use::{ArgumentsForm, CallAt, FailedCall, ResultAt, TextAt, ToolUse, extended};
use crate::wire::json::{Edits, Json, Out, object};

impl ToolUse for GeminiApi {
    fn turns<'a>(&self, root: Json<'a>) -> Vec<Json<'a>> {
        contents(root).collect()
    }

    fn answers<'a>(&self, reply: Json<'a>) -> Vec<Json<'a>> {
        reply.get("candidates").items().map(|candidate| candidate.get("content")).collect()
    }

    fn texts<'a>(&self, content: Json<'a>) -> Vec<TextAt<'a>> {
        let texts = parts(content).filter(|part| !is_thought(*part)).map(|part| part.get("text"));
        // A part may carry a signature too, so it is emptied and never removed.
        texts.filter(|text| text.is_string()).map(|value| TextAt { value, part: None }).collect()
    }

    fn calls<'a>(&self, content: Json<'a>) -> Vec<CallAt<'a>> {
        let read = |holder: Json<'a>| {
            let name = holder.get("name").str().unwrap_or_default();
            CallAt { id: holder.get("id"), name, holder, field: "args", form: ArgumentsForm::Plain }
        };
        parts(content).filter_map(|part| get(part, "functionCall").some()).map(read).collect()
    }

    fn results<'a>(&self, content: Json<'a>) -> Vec<ResultAt<'a>> {
        let read = |result: Json<'a>| {
            let response = get(result, "response");
            // Clients wrap a plain text in an object of one field, such as `output`.
            let only = response.fields().next().filter(|(_, it)| it.is_string() && response.fields().count() == 1);
            let value = only.map_or(response, |(_, text)| text);
            ResultAt {
                call: result
                    .get("id")
                    .str()
                    .filter(|id| !id.is_empty())
                    .or(result.get("name").str())
                    .unwrap_or_default(),
                texts: value.some().map(|value| TextAt { value, part: None }).into_iter().collect(),
                is_error: !response.get("error").is_null(),
            }
        };
        parts(content).filter_map(|part| get(part, "functionResponse").some()).map(read).collect()
    }

    fn has_call(&self, _: &str, chunk: Json<'_>) -> bool {
        self.answers(chunk).into_iter().any(|content| !self.calls(content).is_empty())
    }

    /// Arguments that come in pieces are not put together.
    fn agrees(&self, _: &[u8], reply: Json<'_>) -> bool {
        let mut calls = self.answers(reply).into_iter().flat_map(|content| self.calls(content));
        calls.all(|call| get(call.holder, "partialArgs").is_empty())
    }

    fn add_failed_calls<'a>(&self, root: Json<'a>, answer: Json<'a>, calls: &[FailedCall<'a>], edits: &mut Edits<'a>) {
        let result = |(call, error): &FailedCall<'a>| {
            let response = object! { "error": *error };
            object! { "functionResponse": object! { "id": call.id, "name": call.holder.get("name"), "response": response } }
        };
        let round = [
            object! { "role": "model", "parts": answer.get("parts") },
            object! { "role": "user", "parts": calls.iter().map(result).collect::<Out<'_>>() },
        ];
        edits.replace(get(root, "contents"), extended(get(root, "contents"), round));
    }

    fn remove_copies_of_text(&self, reply: Json<'_>, edits: &mut Edits<'_>) {
        for candidate in reply.get("candidates").items() {
            edits.remove(candidate, "logprobsResult");
            edits.remove(candidate.get("groundingMetadata"), "groundingSupports");
        }
    }
}
