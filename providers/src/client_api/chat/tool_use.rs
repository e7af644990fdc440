//! Tool calls and results in OpenAI chat, with custom tools and the older `function_call`.

use super::ChatApi;
use crate::client_api::tool_use::{ArgumentsForm, CallAt, FailedCall, ResultAt, TextAt, ToolUse};
use crate::client_api::tool_use::{all_events, content_texts, extended, result_texts};
use crate::wire::json::{Edits, Json, Out, object};

impl ToolUse for ChatApi {
    fn turns<'a>(&self, root: Json<'a>) -> Vec<Json<'a>> {
        root.get("messages").items().collect()
    }

    fn answers<'a>(&self, reply: Json<'a>) -> Vec<Json<'a>> {
        reply.get("choices").items().map(|choice| choice.get("message")).collect()
    }

    fn texts<'a>(&self, message: Json<'a>) -> Vec<TextAt<'a>> {
        ["content", "refusal"].into_iter().flat_map(|field| content_texts(message.get(field))).collect()
    }

    fn calls<'a>(&self, message: Json<'a>) -> Vec<CallAt<'a>> {
        let read = |call: Json<'a>| {
            let (holder, field, form) = match call.get("custom").some() {
                Some(custom) if call.get("function").is_empty() => (custom, "input", ArgumentsForm::FreeText),
                _ => (call.get("function").or(call), "arguments", ArgumentsForm::Encoded),
            };
            CallAt { id: call.get("id"), name: holder.get("name").str().unwrap_or_default(), holder, field, form }
        };
        let older = Some(message.get("function_call")).filter(|call| !call.is_empty());
        message.get("tool_calls").one_or_many().chain(older).map(read).collect()
    }

    fn results<'a>(&self, message: Json<'a>) -> Vec<ResultAt<'a>> {
        let call = message.get("tool_call_id").or(message.get("name")).str().unwrap_or_default();
        let result = || ResultAt { call, texts: result_texts(message.get("content")), is_error: false };
        matches!(message.get("role").tag(), "tool" | "function").then(result).into_iter().collect()
    }

    fn has_call(&self, _: &str, chunk: Json<'_>) -> bool {
        let mut messages = chunk.get("choices").items().flat_map(|choice| [choice.get("delta"), choice.get("message")]);
        messages.any(|message| !message.get("tool_calls").is_empty() || !message.get("function_call").is_empty())
    }

    fn agrees(&self, events: &[u8], reply: Json<'_>) -> bool {
        // Some servers repeat the answer as a `message`, which is not read into the reply.
        let mut in_messages = Vec::new();
        let shown = |call: &CallAt<'_>| (call.name.to_string(), call.holder.get(call.field).str().map(String::from));
        all_events(events, |_, chunk| {
            in_messages.extend(self.answers(chunk).into_iter().flat_map(|it| self.calls(it)).map(|it| shown(&it)));
            true
        });
        let judged: Vec<_> =
            self.answers(reply).into_iter().flat_map(|it| self.calls(it)).map(|it| shown(&it)).collect();
        in_messages.iter().all(|call| judged.contains(call))
    }

    fn add_failed_calls<'a>(&self, root: Json<'a>, answer: Json<'a>, calls: &[FailedCall<'a>], edits: &mut Edits<'a>) {
        let result = |(call, error): &FailedCall<'a>| match call.id.exists() {
            true => object! { "role": "tool", "tool_call_id": call.id, "content": *error },
            false => object! { "role": "function", "name": call.holder.get("name"), "content": *error },
        };
        // Strict servers refuse a reply's other fields, such as `annotations`, in a request.
        let kept = ["content", "tool_calls", "function_call", "reasoning_content", "reasoning_details"].into_iter();
        let kept = kept.filter(|field| !answer.get(field).is_empty());
        let answer = kept.fold(object! { "role": "assistant" }, |all, field| all.with(field, answer.get(field)));
        let history = root.get("messages");
        edits.replace(history, extended(history, [answer].into_iter().chain(calls.iter().map(result))));
    }

    fn remove_copies_of_text(&self, reply: Json<'_>, edits: &mut Edits<'_>) {
        for choice in reply.get("choices").items() {
            edits.replace(choice.get("logprobs"), Out::Null);
            edits.remove(choice.get("message"), "annotations");
        }
    }
}
